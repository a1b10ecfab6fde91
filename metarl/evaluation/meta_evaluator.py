"""Meta-testing: adapt to each goal from scratch, and score the agent at every step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from metarl.algos import MetaAlgorithm
from metarl.config.schema import MetaTestSettings
from metarl.config.training_set import drawn_apart
from metarl.envs.base import Split, Task, TaskFamily
from metarl.errors import UsageError, note
from metarl.evaluation.curve import curve_point, short_curve
from metarl.inputs.arguments import RemembersArguments
from metarl.sampling.agent import Agent
from metarl.sampling.mapper import SideBySide, TaskMapper
from metarl.sampling.trials import Trial, run_trials, score_agents, trial_function
from metarl.sampling.tries import Tries
from metarl.scoring.columns import PREFIXES
from metarl.scoring.scores import Scores, performance_columns
from metarl.seeding import Seed


@dataclass(frozen=True)
class MetaTestResult:
    """`scores[goal][step]`, step 0 being the unadapted policy, and each goal's class name."""

    names: list[str]
    scores: list[list[Scores]]
    # Each goal's last scores, had each step only had so many episodes.
    curve: dict[int, list[Scores]] = field(default_factory=dict)
    wrong: dict[int, Scores] = field(default_factory=dict)  # by goal, after adapting on another

    @property
    def steps(self) -> int:
        return len(self.scores[0]) - 1

    def stage(self, step: int) -> list[Scores]:
        return [goal[step] for goal in self.scores]

    def returns(self, step: int) -> np.ndarray:
        """Each goal's mean return: (goals,)."""
        return np.array([scores.returns.mean() for scores in self.stage(step)])

    def score(self) -> tuple[float, float]:
        """What checkpoints are chosen by: success after adaptation, and on a tie the return."""
        rates = [scores.success_rate for scores in self.stage(-1)]
        return float(np.mean(rates)), float(self.returns(-1).mean())

    def columns(self, split: Split = "test") -> dict[str, float]:
        columns = performance_columns(self.names, self.stage(0), self.stage(-1))
        return {PREFIXES[split] + name: value for name, value in columns.items()}


class _Outcome(NamedTuple):
    """What a worker sends back of a trial."""

    stages: list[Scores]
    curve: dict[int, Scores | str]
    agent: Agent | None  # if another task is to score it


class MetaEvaluator(RemembersArguments):
    """`settings` are those of `MetaTestSettings`."""

    settings_class = MetaTestSettings

    def __init__(self, **settings: Any) -> None:
        self.settings = MetaTestSettings.from_mapping(settings)

    def is_due(self, iteration: int) -> bool:
        return self.settings.evaluate_every > 0 and iteration % self.settings.evaluate_every == 0

    def draw_tasks(
        self,
        family: TaskFamily,
        seed: Seed,
        goals: int,
        split: Split = "test",
        trained: Sequence[Task] = (),
    ) -> list[Task]:
        """Test and val tasks keep apart from the `trained` ones."""
        is_ours = type(family.unwrapped).evaluation_tasks.__module__.startswith("metarl.")
        if split == "val" and not (is_ours or split in family.splits):  # it might give test tasks
            raise UsageError(f"{type(family).__name__} has no val split: add it to its `splits`")
        rng = family.split_rng(split, seed)
        draw = partial(family.for_tests().evaluation_tasks, split, goals, rng)
        return drawn_apart(draw, () if split == "train" else trained)

    def adaptation_episodes(self, algo: MetaAlgorithm) -> int:
        """For each step. By default an agent is tested as it was trained."""
        given = self.settings.adaptation_episodes or algo.agent().adaptation_episodes
        return given or algo.settings.episodes_per_task

    def adaptation_length(self, algo: MetaAlgorithm) -> int | None:
        """The steps of an episode that a test adapts on, if not all."""
        return algo.settings.train_episode_length if self.settings.cut_adaptation else None

    def scoring(self, family: TaskFamily) -> str:
        return self.settings.scoring or family.scoring

    def agent(self, algo: MetaAlgorithm) -> Agent:
        """The agent that a test adapts, with what the algorithm has learned so far."""
        agent = algo.agent()
        agent.extra_step_scale = self.settings.extra_step_scale
        return Tries(agent, self.settings.tries) if self.settings.tries else agent

    def trial_runner(self, algo: MetaAlgorithm, steps: int | None = None) -> SideBySide[Trial]:
        """A trial as a test runs it."""
        return trial_function(self.agent(algo), **self._sizes(algo, steps))

    def short_curve(self, algo: MetaAlgorithm, steps: int | None = None) -> list[int]:
        """The numbers of episodes of a curve that was not asked for."""
        return short_curve(self.agent(algo), self._sizes(algo, steps)["episodes"])

    def evaluate(
        self,
        algo: MetaAlgorithm,
        mapper: TaskMapper,
        tasks: Sequence[Task],
        seed: Seed,
        *,
        steps: int | None = None,
        curve: Sequence[int] = (),
        wrong: Mapping[int, int] | None = None,
        on_result: Callable[[], object] = lambda: None,
    ) -> MetaTestResult:
        """Take `steps` adaptation steps on each task, by default as many as in training.

        `curve` has other numbers of episodes for a step. With `wrong`, task i also scores the
        agent that adapted on task `wrong[i]`.
        """
        discount, wrong = algo.settings.discount, wrong or {}
        agent, test = self.agent(algo), self._sizes(algo, steps)
        function = partial(self._score, agent, test, curve, discount, set(wrong.values()))
        trials = trial_function(agent, **test)
        sizes = (trials.most_tasks, trials.episodes)
        outcomes = mapper.map(SideBySide(function, *sizes), tasks, seed, on_result)
        result = MetaTestResult([task.name for task in tasks], [o.stages for o in outcomes])
        for count in curve:
            points: list[Any] = [outcome.curve[count] for outcome in outcomes]
            if reason := next((point for point in points if isinstance(point, str)), None):
                note(f"warning: the adaptation curve has no point at {count}, because of {reason}")
            else:
                result.curve[count] = points
        if wrong:
            pairs = [
                Task(tasks[i].name, (i, tasks[i], outcomes[j].agent)) for i, j in wrong.items()
            ]
            control = partial(self._score_wrong, test, discount)
            scores = mapper.map(SideBySide(control, *sizes), pairs, seed)
            result.wrong.update(zip(wrong, scores, strict=True))
        return result

    def _sizes(self, algo: MetaAlgorithm, steps: int | None) -> dict[str, Any]:
        steps = algo.settings.inner_steps if steps is None else steps
        episodes = [self.adaptation_episodes(algo)] * steps + [self.settings.test_episodes]
        return {"episodes": episodes, "cut_at": self.adaptation_length(algo)}

    def _score(
        self,
        agent: Agent,
        sizes: dict[str, Any],
        curve: Sequence[int],
        discount: float,
        kept: set[int],
        family: TaskFamily,
        tasks: Sequence[Task],
        seeds: Sequence[Seed],
    ) -> list[_Outcome]:
        test: dict[str, Any] = sizes | {"agent": agent, "scoring": self.scoring(family)}
        trials = run_trials(family := family.for_tests(), tasks, seeds, **test)
        points = {n: curve_point(family, tasks, seeds, trials, n, **test) for n in curve}
        of = partial(Scores.of, discount=discount)
        return [
            _Outcome(
                [of(batch) for batch in trial.batches],
                {n: x if isinstance(x, str) else of(x) for n, x in zip(points, own, strict=True)},
                trial.agent if seed[-1] in kept else None,  # a seed ends in its task's slot
            )
            for trial, seed, *own in zip(trials, seeds, *points.values(), strict=True)
        ]

    def _score_wrong(
        self,
        sizes: dict[str, Any],
        discount: float,
        family: TaskFamily,
        pairs: Sequence[Task],
        seeds: Sequence[Seed],
    ) -> list[Scores]:
        slots, tasks, agents = zip(*(pair.value for pair in pairs), strict=True)
        seeds = [(*seed[:-1], slot) for seed, slot in zip(seeds, slots, strict=True)]
        test: dict[str, Any] = sizes | {"scoring": self.scoring(family)}
        batches = score_agents(family.for_tests(), tasks, seeds, agents, **test)
        return [Scores.of(batch, discount) for batch in batches]
