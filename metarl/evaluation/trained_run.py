"""A run's last checkpoint, ready to adapt and evaluate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metarl.algos import MetaAlgorithm
from metarl.config.schema import Config
from metarl.config.training_set import training_set
from metarl.envs.base import Split, Task, TaskFamily
from metarl.errors import UsageError
from metarl.evaluation.collected import read_episodes, require_drawn_by
from metarl.evaluation.memory import require_memory
from metarl.evaluation.meta_evaluator import MetaEvaluator
from metarl.inputs.settings import checked
from metarl.policies import Policy
from metarl.sampling.agent import Agent, copied
from metarl.sampling.choice import make_mapper, usable_cores
from metarl.sampling.mapper import single_threaded
from metarl.sampling.trials import Trial
from metarl.seeding import Seed, Stream

_FEW_STEPS = 3e5  # tasks that run side by side take these in less time than a worker needs to start


@dataclass(frozen=True)
class TrainedRun:
    """What `load_run` returns. An argument left as None takes the run's own setting."""

    config: Config
    iterations: int  # how many the checkpoint has done
    algo: MetaAlgorithm
    family: TaskFamily
    evaluator: MetaEvaluator
    folder: Path = Path()
    # Each iteration's figures, as in `progress.csv`. `pandas.DataFrame` takes them.
    history: list[dict[str, Any]] = field(default_factory=list, repr=False)
    changes: dict[str, Any] = field(default_factory=dict)  # what `load_run` was asked to change

    @property
    def policy(self) -> Policy:
        """The meta-trained policy, before any adaptation."""
        return self.algo.policy

    def tasks(
        self, split: Split = "test", *, goals: int = 1, seed: int | None = None
    ) -> list[Task]:
        """`goals` tasks of each class in a split."""
        from metarl.evaluation.final_test import OTHER_TASKS, as_changes  # late: it loads SciPy

        _check_arguments(split, goals=goals, seed=seed)
        is_shifted = as_changes(self.changes).keys() & OTHER_TASKS
        fixed = [] if is_shifted else training_set(self.family, self.config, self.algo)
        return self.evaluator.draw_tasks(self.family, self.stream(seed), goals, split, fixed)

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
        return self.adapted_agent(task, steps=steps, episodes=episodes, seed=seed).policy.changed()

    def adapt_from(self, *batches: Sequence[Mapping[str, Any]]) -> Policy:
        """A new policy, after one step on each batch of episodes that you collected.

        An episode is a dict of `observations` (T, D), `actions` (T, A) and `rewards` (T,). Each
        batch must have been drawn by the policy that the batches before it give.
        """
        return self.agent_from(*batches).policy.changed()

    def agent_from(self, *batches: Sequence[Mapping[str, Any]]) -> Agent:
        """The same as an agent."""
        agent = copied(self.algo.agent())
        agent.extra_step_scale = self.evaluator.settings.extra_step_scale
        with single_threaded():
            for episodes in batches:
                batch = read_episodes(episodes, agent.policy)
                batch = batch.cut(self.evaluator.adaptation_length(self.algo))
                if agent.is_on_policy:
                    require_drawn_by(agent.policy, batch)
                agent.observe(batch)
                agent.adapt()
        return copied(agent)

    def adapted_agent(self, task: Any, **options: int | None) -> Agent:
        """`adapt`, as an agent."""
        return copied(self.trial(task, test_episodes=1, **options).agent)

    def sample(self, task: Any, **options: int | None) -> Any:
        """The algorithm's record of a `trial`. MAML's has each stage's parameters in `.phases`."""
        with single_threaded():
            return self.algo.task_sample(self.trial(task, tries=0, **options))

    def trial(
        self,
        task: Any,
        *,
        steps: int | None = None,
        episodes: int | None = None,
        test_episodes: int | None = None,
        tries: int | None = None,
        seed: int | None = None,
    ) -> Trial:
        """The episodes of every stage of one adaptation, all with drawn actions."""
        _check_arguments(steps=steps, episodes=episodes, test_episodes=test_episodes, seed=seed)
        evaluator = self._evaluator(
            adaptation_episodes=episodes, test_episodes=test_episodes, tries=tries
        )
        self._require_memory(evaluator, steps, workers=1, final_test_goals=1)
        stream = (*self.stream(seed), 0)  # as the first goal of an evaluation
        with single_threaded():
            run = evaluator.trial_runner(self.algo, steps)
            scoring = "sample" if evaluator.agent(self.algo).sequential else None
            return run(self.family, self.family.as_task(task), stream, scoring=scoring)

    def evaluate(
        self,
        split: Split = "test",
        *,
        steps: int | None = None,
        goals: int | None = None,
        tasks: Iterable[Any] | None = None,
        episodes: int | Sequence[int] | None = None,
        test_episodes: int | None = None,
        tries: int | None = None,
        extra_step_scale: float | None = None,
        scoring: str | None = None,
        cut_adaptation: bool | None = None,
        seed: int | None = None,
        workers: int | None = None,
    ) -> dict[str, Any]:
        """What `metarl evaluate --json` prints. The defaults repeat the run's own final test.

        Each of `tasks` is tested `goals` times. Several numbers of `episodes` make a curve.
        """
        from metarl.evaluation.final_test import as_changes, final_test  # late: it loads SciPy

        counts = {"goals": goals, "test_episodes": test_episodes}
        _check_arguments(split, steps=steps, seed=seed, workers=workers, **counts)
        chosen = None if tasks is None else [self.family.as_task(task) for task in tasks]
        is_curve = isinstance(episodes, Iterable)
        sizes: Any = [*episodes] if isinstance(episodes, Iterable) else [episodes]
        if chosen == [] or not sizes:
            raise UsageError("tasks and episodes must not be empty")
        if episodes is not None:
            sizes = sorted(set(checked("episodes", sizes, tuple[int, ...], least=1)))
        settings = {
            "test_episodes": test_episodes,
            "tries": tries,
            "extra_step_scale": extra_step_scale,
            "scoring": scoring,
            "cut_adaptation": cut_adaptation,
        }
        given = {"split": split, "steps": steps, "goals": goals, "episodes": episodes, "seed": seed}
        changes = as_changes(self.changes | settings | given | {"tasks": chosen})
        evaluator = self._evaluator(
            final_test_goals=goals, adaptation_episodes=sizes[-1], **settings
        )
        count = len(chosen) * (goals or 1) if chosen else evaluator.settings.final_test_goals
        workers = workers or (1 if self._is_quick(evaluator, count * (steps or 1)) else None)
        self._require_memory(
            evaluator, steps, workers=workers or usable_cores(), final_test_goals=count
        )
        with make_mapper(self.family, workers) as mapper:
            return final_test(
                *(self.algo, self.family, evaluator, mapper, self.config),
                seed=self.stream(seed)[0],
                iterations=self.iterations,
                split=split,
                steps=steps,
                tasks=chosen and [task for task in chosen for _ in range(goals or 1)],
                curve=sizes[:-1] if is_curve else None,
                changes=changes,
            )

    def stream(self, seed: int | None = None) -> Seed:
        """The random stream of an evaluation, which training never draws from."""
        return (self.config.seed if seed is None else seed, Stream.EVALUATION)

    def _is_quick(self, evaluator: MetaEvaluator, batches: int) -> bool:
        size = evaluator.adaptation_episodes(self.algo) * self.family.spec.max_episode_length
        is_stacked = self.family.is_stacked and evaluator.agent(self.algo).most_side_by_side > 1
        return is_stacked and not self.family.most_episodes and batches * size < _FEW_STEPS

    def _require_memory(self, evaluator: MetaEvaluator, steps: int | None, **sizes: int) -> None:
        test = evaluator.settings.as_dict() | {"test_goals": 1} | sizes
        config = self.config.changed(**test | ({} if steps is None else {"inner_steps": steps}))
        require_memory(config, self.family.spec, training=False)

    def _evaluator(self, **changes: Any) -> MetaEvaluator:
        given = {name: value for name, value in changes.items() if value is not None}
        return MetaEvaluator(**self.evaluator.settings.as_dict() | given)


def _check_arguments(split: str = "test", **counts: int | None) -> None:
    checked("split", split, Split)
    for name, count in counts.items():
        checked(name, count, int | None, least=0 if name in ("steps", "seed") else 1)
