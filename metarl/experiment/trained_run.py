"""A run's last checkpoint, ready to adapt and evaluate."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from metarl.algos import MAML
from metarl.algos.samples import TaskSample
from metarl.envs.base import Split, Task, TaskFamily
from metarl.errors import UsageError, unknown_choice
from metarl.experiment.checkpoints import load_checkpoint
from metarl.experiment.meta_evaluator import MetaEvaluator
from metarl.experiment.restoring import rebuild
from metarl.policies import Policy
from metarl.sampling.choice import make_mapper
from metarl.sampling.mapper import single_threaded
from metarl.seeding import Seed, Stream, generator, get_seed, seeded_globals, set_seed
from metarl.settings import Config


@dataclass(frozen=True)
class TrainedRun:
    """What `load_run` returns. An argument left as None takes the run's own setting."""

    config: Config
    iterations: int  # how many the checkpoint has done
    algo: MAML
    family: TaskFamily
    evaluator: MetaEvaluator

    @property
    def policy(self) -> Policy:
        """The meta-trained policy, before any adaptation."""
        return self.algo.policy

    def tasks(
        self, split: Split = "test", *, goals: int = 1, seed: int | None = None
    ) -> list[Task]:
        """`goals` tasks of each class in a split."""
        _check_arguments(split, goals=goals, seed=seed)
        return self.evaluator.draw_tasks(self.family, self.stream(seed), goals, split)

    def adapt(
        self,
        task: Any,
        *,
        steps: int | None = None,
        episodes: int | None = None,
        seed: int | None = None,
    ) -> Policy:
        """A new policy, after `steps` inner steps on `episodes` episodes each.

        `task` is a `Task`, or a raw value such as a goal.
        """
        sample = self.sample(task, steps=steps, episodes=episodes, test_episodes=1, seed=seed)
        return self.algo.learner.policy_with(sample.phases[-1].parameters)

    def sample(
        self,
        task: Any,
        *,
        steps: int | None = None,
        episodes: int | None = None,
        test_episodes: int | None = None,
        seed: int | None = None,
    ) -> TaskSample:
        """The episodes and parameters of every stage of one adaptation."""
        _check_arguments(steps=steps, episodes=episodes, test_episodes=test_episodes, seed=seed)
        evaluator = self._evaluator(adaptation_episodes=episodes, test_episodes=test_episodes)
        sampler = evaluator.task_sampler(self.algo, steps)
        stream = (*self.stream(seed), 0)  # as the first goal of an evaluation
        with single_threaded():
            return sampler(self.family, self.family.as_task(task), stream)

    def evaluate(
        self,
        split: Split = "test",
        *,
        steps: int | None = None,
        goals: int | None = None,
        episodes: int | None = None,
        test_episodes: int | None = None,
        extra_step_scale: float | None = None,
        seed: int | None = None,
        workers: int | None = None,
    ) -> dict[str, Any]:
        """What `metarl evaluate --json` prints. The defaults repeat the run's own final test."""
        from metarl.experiment.evaluation import final_test  # late, since it loads SciPy

        counts = {"goals": goals, "episodes": episodes, "test_episodes": test_episodes}
        _check_arguments(split, steps=steps, seed=seed, workers=workers, **counts)
        evaluator = self._evaluator(
            final_test_goals=goals,
            adaptation_episodes=episodes,
            test_episodes=test_episodes,
            extra_step_scale=extra_step_scale,
        )
        with make_mapper(self.family, workers) as mapper:
            return final_test(
                self.algo,
                self.family,
                evaluator,
                mapper,
                seed=self.stream(seed)[0],
                iterations=self.iterations,
                split=split,
                steps=steps,
            )

    def stream(self, seed: int | None = None) -> Seed:
        """The random stream of an evaluation, which training never draws from."""
        return (self.config.seed if seed is None else seed, Stream.EVALUATION)

    def _evaluator(self, **changes: float | None) -> MetaEvaluator:
        given = {name: value for name, value in changes.items() if value is not None}
        return MetaEvaluator(**self.evaluator.settings.as_dict() | given)


def load_run(
    folder: str | os.PathLike[str], *, env: Any = None, untrained: bool = False
) -> TrainedRun:
    """Load a run on the CPU. `env` stands in for an environment that has no importable name.

    `untrained` gives the random weights of the run's seed in place of the checkpoint's.
    """
    checkpoint = load_checkpoint(Path(folder))
    config, callers_seed = checkpoint.config, get_seed()
    # Building a run seeds the global generators, which belong to the caller.
    with seeded_globals(generator((config.seed,))):
        try:
            if env is not None:
                from metarl.envs.user import as_family

                env = as_family(env, max_episode_length=config.max_episode_length)
            algo, family, evaluator = rebuild(checkpoint, env, untrained=untrained)
        finally:
            set_seed(callers_seed)
    return TrainedRun(config, 0 if untrained else checkpoint.iteration, algo, family, evaluator)


def _check_arguments(split: str = "test", **counts: int | None) -> None:
    if split not in get_args(Split):
        raise unknown_choice("split", split, get_args(Split))
    for name, count in counts.items():
        least = 0 if name in ("steps", "seed") else 1
        if count is not None and count < least:
            raise UsageError(f"{name.replace('_', ' ')} must be at least {least}, not {count}")
