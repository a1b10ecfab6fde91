"""The tests that a run makes of itself: on test and val tasks as it trains, and a final one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from metarl.algos import MetaAlgorithm
from metarl.config.schema import Config
from metarl.envs.base import Task, TaskFamily
from metarl.evaluation.meta_evaluator import MetaEvaluator, MetaTestResult
from metarl.sampling.mapper import TaskMapper
from metarl.seeding import Stream


def require_enough_goals(evaluator: MetaEvaluator, family: TaskFamily, config: Config) -> None:
    """Draw each test's goals once, so that too many are refused before training."""
    if config.evaluate_every:
        for goals in (config.test_goals, config.final_test_goals):
            evaluator.draw_tasks(family, (0,), goals)
        if config.val_goals:
            evaluator.draw_tasks(family, (0,), config.val_goals, "val")


@dataclass
class MetaTests:
    algo: MetaAlgorithm
    family: TaskFamily
    evaluator: MetaEvaluator
    mapper: TaskMapper
    config: Config
    trained: Sequence[Task] = ()  # a fixed set, which tests keep apart from

    def test_columns(self, iteration: int) -> dict[str, float]:
        """Log columns, if a test is due after this iteration."""
        if not self.evaluator.is_due(iteration):
            return {}
        seed = (self.config.seed, Stream.META_TEST, iteration)
        tasks = self.evaluator.draw_tasks(
            self.family, seed, self.config.test_goals, "test", self.trained
        )
        return self.evaluator.evaluate(self.algo, self.mapper, tasks, seed).columns()

    def validation(self) -> MetaTestResult:
        """The val split's scores, always on the same tasks."""
        assert self.config.val_goals
        seed = (self.config.seed, Stream.VALIDATION)
        tasks = self.evaluator.draw_tasks(
            self.family, seed, self.config.val_goals, "val", self.trained
        )
        return self.evaluator.evaluate(self.algo, self.mapper, tasks, seed)

    def final(self, iterations: int) -> dict[str, Any]:
        from metarl.evaluation.final_test import final_test

        parts = (self.algo, self.family, self.evaluator, self.mapper, self.config)
        return final_test(*parts, seed=self.config.seed, iterations=iterations)
