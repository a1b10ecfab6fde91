"""The test that ends a run, which `metarl evaluate` repeats."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm

from metarl.algos import MetaAlgorithm
from metarl.config.schema import Config
from metarl.config.training_set import plain_draw, training_set
from metarl.envs.base import Split, Task, TaskFamily
from metarl.envs.repeatability import fingerprints
from metarl.envs.revealed import CAVEAT
from metarl.evaluation.meta_evaluator import MetaEvaluator
from metarl.evaluation.summary import summarize
from metarl.evaluation.task_values import plain, ranges
from metarl.evaluation.wrong_tasks import wrong_tasks
from metarl.policies.acting import ViewedActor
from metarl.sampling.mapper import TaskMapper
from metarl.seeding import Stream, generator

_MOST_SURVEYED = 4096
_MOST_IN_SHORT_CURVE = 1000  # tasks: it can triple the time of a test
# Arguments of `load_run` and of `evaluate` that change no result, or that only stand in for names.
_NOT_CHANGES = ("workers", "memory_gb", "algo", "policy", "view")
# After these changes, the environment cannot tell which tasks the run trained on.
OTHER_TASKS = {"benchmark", "env", "env_args", "goal_seed"}


def final_test(
    algo: MetaAlgorithm,
    family: TaskFamily,
    evaluator: MetaEvaluator,
    mapper: TaskMapper,
    config: Config,
    *,
    seed: int,
    iterations: int,
    split: Split = "test",
    steps: int | None = None,
    tasks: Sequence[Task] | None = None,
    curve: Sequence[int] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`summarize`'s result, and how it was measured. `iterations` dates the policy.

    `tasks` and `curve` replace the drawn tasks and the short curve. `changes` are only recorded.
    """
    stream, changes = (seed, Stream.EVALUATION), dict(changes or {})
    steps = algo.settings.inner_steps if steps is None else steps
    is_shifted = bool(changes.keys() & OTHER_TASKS)
    fixed = [] if is_shifted else training_set(family, config, algo)
    tasks = tasks or evaluator.draw_tasks(
        family, stream, evaluator.settings.final_test_goals, split, fixed
    )
    if curve is None:
        curve = evaluator.short_curve(algo, steps) if len(tasks) <= _MOST_IN_SHORT_CURVE else []
    wrong = wrong_tasks(tasks) if steps else {}
    with tqdm(total=len(tasks), desc=f"Goals ({split})", leave=False) as bar:
        extras: dict[str, Any] = {"curve": curve, "wrong": wrong} if steps else {}
        result = evaluator.evaluate(
            algo, mapper, tasks, stream, steps=steps, on_result=bar.update, **extras
        )
    episodes = evaluator.adaptation_episodes(algo)
    tries, caveats = min(evaluator.settings.tries, episodes), []
    agent = algo.agent()
    if ViewedActor(agent.actor(), agent.policy, 1).observes_rewards:
        caveats.append("The policy observes rewards, also while it is scored.")
    if tries and result.steps:
        caveats.append(
            f"Of a step's adaptation episodes, {tries} are whole, deterministic tries, which rely "
            "on a task fixing its start."
        )
        if tries == episodes:
            caveats.append("No episode is left for the method's own adaptation step.")
    trial = getattr(algo.settings, "trial_episodes", None)
    if trial and result.steps * episodes >= trial:
        caveats.append(f"Scores after episode {trial} lie beyond the trials that it trained on.")
    trained_on = []
    if not is_shifted:
        fixed = fixed or plain_draw(family, config.seed, config.training_tasks)
        trained_on = fixed or _training_draws(family, algo.settings.meta_batch_size, iterations)
        seen = set(fingerprints(trained_on))
        known = [key in seen for key in fingerprints(tasks)]
        if fixed and split == "train" and not all(known):
            caveats.append(f"These are new draws, and not the {len(fixed)} tasks of training.")
        elif split != "train" and any(known):
            holds = "The training set holds" if fixed else "Training draws"
            caveats.append(f"{holds} {split} tasks too, so they are not held out.")
    summary = summarize(result, episodes)
    if wrong:
        summary["wrong_task"]["per_goal"] |= {"goal": [*wrong], "adapted_on": [*wrong.values()]}
    return summary | {
        "tasks": [plain(task.value) for task in tasks],
        "training_range": ranges([plain(task.value) for task in trained_on]),
        "changes": changes,
        "sequential": agent.sequential,
        "split": split,
        "seed": seed,
        "iterations": iterations,
        "inner_steps": algo.settings.inner_steps,
        "adaptation_episodes": episodes,
        "adaptation_length": evaluator.adaptation_length(algo),
        "test_episodes": evaluator.settings.test_episodes,
        "tries": tries,
        "caveats": [*caveats, *(c for c in family.caveats if split == "test" or c == CAVEAT)],
        "scoring": evaluator.scoring(family),
        "extra_step_scale": evaluator.settings.extra_step_scale,
    }


def as_changes(options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that set an evaluation apart from the run's own test, as JSON holds them."""
    unset = {"split": "test", "best": False, "untrained": False, "env_args": {}}
    given = {k: v for k, v in options.items() if v is not None and k not in _NOT_CHANGES}
    if (tasks := given.pop("tasks", None)) is not None:
        tasks = [plain(task.value if isinstance(task, Task) else task) for task in tasks]
    given = json.loads(json.dumps(given, default=plain)) | {"tasks": tasks}
    return {name: value for name, value in sorted(given.items()) if value != unset.get(name)}


def _training_draws(family: TaskFamily, batch: int, iterations: int) -> list[Task]:
    """About as many batches as training drew."""
    rng, batches = generator((0,)), -(-min(max(batch * iterations, 64), _MOST_SURVEYED) // batch)
    return [task for _ in range(batches) for task in family.sample_tasks(batch, rng)]
