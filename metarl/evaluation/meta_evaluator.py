"""Meta-testing: adapt to each goal from scratch, and score the agent at every step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from metarl.algos import MetaAlgorithm
from metarl.config.schema import MetaTestSettings
from metarl.envs.base import Split, Task, TaskFamily
from metarl.errors import UsageError
from metarl.inputs.arguments import RemembersArguments
from metarl.sampling.agent import Agent
from metarl.sampling.mapper import SideBySide, TaskMapper
from metarl.sampling.trials import Trial, trial_function
from metarl.sampling.tries import Tries
from metarl.scoring.columns import PREFIXES
from metarl.scoring.scores import Scores, performance_columns
from metarl.seeding import Seed


@dataclass(frozen=True)
class MetaTestResult:
    """`scores[goal][step]`, step 0 being the unadapted policy, and each goal's class name."""

    names: list[str]
    scores: list[list[Scores]]

    @property
    def steps(self) -> int:
        return len(self.scores[0]) - 1

    def returns(self, step: int) -> np.ndarray:
        """Each goal's mean return: (goals,)."""
        return np.array([goal[step].returns.mean() for goal in self.scores])

    def success_rates(self, step: int) -> np.ndarray | None:
        """Each goal's share of successful episodes, (goals,), or None if success is undefined."""
        if all(scores.successes is None for goal in self.scores for scores in goal):
            return None
        successes = [goal[step].successes for goal in self.scores]
        return np.array([0.0 if flags is None else flags.mean() for flags in successes])

    def score(self) -> tuple[float, float]:
        """What checkpoints are chosen by: success after adaptation, and on a tie the return."""
        rates = self.success_rates(-1)
        return 0.0 if rates is None else float(rates.mean()), float(self.returns(-1).mean())

    def columns(self, split: Split = "test") -> dict[str, float]:
        before, after = ([goal[step] for goal in self.scores] for step in (0, -1))
        columns = performance_columns(self.names, before, after)
        return {PREFIXES[split] + name: value for name, value in columns.items()}


class MetaEvaluator(RemembersArguments):
    """`settings` are those of `MetaTestSettings`."""

    settings_class = MetaTestSettings

    def __init__(self, **settings: Any) -> None:
        self.settings = MetaTestSettings.from_mapping(settings)

    def is_due(self, iteration: int) -> bool:
        return self.settings.evaluate_every > 0 and iteration % self.settings.evaluate_every == 0

    def draw_tasks(
        self, family: TaskFamily, seed: Seed, goals: int, split: Split = "test"
    ) -> list[Task]:
        is_ours = type(family.unwrapped).evaluation_tasks.__module__.startswith("metarl.")
        if split == "val" and not (is_ours or split in family.splits):  # it might give test tasks
            raise UsageError(f"{type(family).__name__} has no val split: add it to its `splits`")
        return family.for_tests().evaluation_tasks(split, goals, family.split_rng(split, seed))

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
        steps, agent = algo.settings.inner_steps if steps is None else steps, self.agent(algo)
        episodes = [self.adaptation_episodes(algo)] * steps + [self.settings.test_episodes]
        return trial_function(agent, episodes, cut_at=self.adaptation_length(algo))

    def evaluate(
        self,
        algo: MetaAlgorithm,
        mapper: TaskMapper,
        tasks: Sequence[Task],
        seed: Seed,
        *,
        steps: int | None = None,
        on_result: Callable[[], object] = lambda: None,
    ) -> MetaTestResult:
        """Take `steps` adaptation steps on each task, by default as many as in training."""
        trials = self.trial_runner(algo, steps)
        function = partial(self._score, trials.function, algo.settings.discount)
        scoring = SideBySide(function, trials.most_tasks, trials.episodes)
        scores = mapper.map(scoring, tasks, seed, on_result)
        return MetaTestResult([task.name for task in tasks], scores)

    def _score(
        self, run: Callable[..., list[Trial]], discount: float, family: TaskFamily, *tasks: Any
    ) -> list[list[Scores]]:
        trials = run(family.for_tests(), *tasks, scoring=self.scoring(family))
        return [[Scores.of(batch, discount) for batch in trial.batches] for trial in trials]
