"""One iteration's sampling and update, beside garage, stock Meta-World and the bare physics."""

from collections import defaultdict
from functools import partial

import numpy as np

from benchmarks.speed.baselines import physics_seconds, stock_episode_seconds
from benchmarks.speed.instruments import FreshProcess, timed
from benchmarks.speed.table import Row, cost, megabytes, speedup
from benchmarks.speed.workload import SEED, Workload, warm_up
from metarl.algos.gradient.samples import TaskSample
from metarl.algos.memory.agent import MemoryAgent
from metarl.config.presets import preset_for
from metarl.policies import ListeningActor, Policy
from metarl.policies.base import Actor
from metarl.policies.recurrent import RecurrentPolicy
from metarl.sampling.mapper import Job
from metarl.sampling.rollout import rollout

GARAGE = "benchmarks.speed.garage_side"


def measure(workload: Workload) -> list[Row]:
    iteration = Iteration(workload)
    iteration.sample()
    iteration.sample_with_peers()
    return [
        *iteration.sampling_rows(),
        *iteration.update_rows(),
        iteration.listening_row(),
        iteration.threads_row(),
    ]


class Iteration:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.family = workload.family()
        self.tasks = workload.tasks(self.family)
        self.maml = workload.algorithm(self.family, algo="maml")
        self.samples: list[TaskSample] = []
        self.sampling = 0.0
        self.baselines: dict[str, float] = defaultdict(float)  # seconds, scaled to all the steps

    def sample(self) -> None:
        sample_task = self.maml.task_sampler()
        sample_task(self.family, self.tasks[-1], SEED)
        for slot, task in enumerate(self.tasks):
            warm_up(self.family, task)
            seconds, sample = timed(Job(sample_task, task, (*SEED, slot)).run, self.family)
            self.sampling += seconds
            self.samples.append(sample)
            self.baselines["physics"] += physics_seconds(task, sample)

    def sample_with_peers(self) -> None:
        """In a pass of their own, so that building and freeing their models disturbs no other."""
        policy, episodes = self.maml.policy, 2 * self.maml.settings.episodes_per_task
        with FreshProcess(GARAGE) as garage:
            for task in self.tasks:
                self.baselines["stock"] += episodes * stock_episode_seconds(task, policy)
                self.baselines["garage"] += episodes * garage.call("episode_seconds", task, policy)

    def sampling_rows(self) -> list[Row]:
        ours, others = self.sampling, self.baselines
        per_step = {name: f"{s / self.workload.steps * 1e6:.0f} µs" for name, s in others.items()}
        return [
            speedup("sampling, one core", ours, others["stock"], "stock Meta-World"),
            speedup("sampling, one core", ours, others["garage"], "garage"),
            cost("sampling, one core", ours, others["physics"], "bare `mj_step` ×5"),
            Row(
                "sampling, per step",
                f"{ours / self.workload.steps * 1e6:.0f} µs",
                ", ".join(f"{figure} ({name})" for name, figure in per_step.items()),
            ),
        ]

    def update_rows(self) -> list[Row]:
        self._update_seconds()
        before = self._update_seconds()
        with FreshProcess(GARAGE) as garage:
            costs = garage.call("update_costs", self.samples, self.maml.policy)
        processing, update, trials, peak = costs
        ours = (before + self._update_seconds()) / 2
        theirs = self.baselines["garage"] + processing + update
        return [
            speedup("MAML meta-update, one core", ours, update, "garage"),
            speedup("MAML iteration, one core", self.sampling + ours, theirs, "garage"),
            Row("garage's update", "", f"peak {megabytes(peak)}, line-search trials: {trials}"),
        ]

    def listening_row(self) -> Row:
        """The same episodes with and without RL²'s GRU and its reward at every step."""
        policy, episodes = self.maml.policy, self.maml.settings.episodes_per_task
        play = partial(rollout, self.family, seed=SEED, episodes=episodes)
        plain = listening = 0.0
        for task in self.tasks:
            self.family.start(task, 1, np.random.default_rng(SEED))  # the reset, for both
            plain += timed(partial(play, task, policy=policy))[0]
            listening += timed(partial(play, task, policy=_Listener(policy)))[0]
        return cost("RL²'s rollouts", listening, plain, "MAML's, same actions")

    def threads_row(self) -> Row:
        """What a second core gives one task, where cores outnumber tasks."""
        sample_task, seconds = self.maml.task_sampler(), [0.0, 0.0]
        for task in self.tasks:
            self.family.start(task, 1, np.random.default_rng(SEED))
            for threads in (2, 1):
                job = Job(sample_task, task, SEED, threads)
                seconds[threads - 1] += timed(job.run, self.family)[0]
        return speedup("sampling, task by task on 2 threads", seconds[1], seconds[0], "1 thread")

    def _update_seconds(self) -> float:
        return timed(self.workload.algorithm(self.family, algo="maml").train_once, self.samples)[0]


class _Listener(MemoryAgent):
    """Does all the work of RL²'s actor, but takes the policy's actions, and so has its contacts."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(RecurrentPolicy(policy.spec, **preset_for(RecurrentPolicy, "ml10")))
        self._guide = policy

    def actor(self, deterministic: bool = False) -> Actor:
        return _Guided(super().actor(), self._guide.actor())


class _Guided(ListeningActor):
    def __init__(self, recurrent: ListeningActor, guide: Actor) -> None:
        self._recurrent, self._guide, self._rng = recurrent, guide, np.random.default_rng(SEED)

    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self._recurrent(observations, self._rng)
        return self._guide(observations, rng)

    def hear(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        self._recurrent.hear(rewards, ended)
