"""The test that ends a run, which `metarl evaluate` repeats."""

import copy
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from metarl.algos import MetaAlgorithm
from metarl.envs.base import Split, Task, TaskFamily
from metarl.envs.revealed import CAVEAT
from metarl.evaluation.meta_evaluator import MetaEvaluator
from metarl.evaluation.summary import summarize
from metarl.inputs.pickling import pickled
from metarl.policies import ListeningActor
from metarl.sampling.mapper import TaskMapper
from metarl.seeding import Stream, generator

_MOST_SURVEYED = 4096


def final_test(
    algo: MetaAlgorithm,
    family: TaskFamily,
    evaluator: MetaEvaluator,
    mapper: TaskMapper,
    *,
    seed: int,
    iterations: int,
    split: Split = "test",
    steps: int | None = None,
) -> dict[str, Any]:
    """`summarize`'s result, and how it was measured. `iterations` dates the policy."""
    stream = (seed, Stream.EVALUATION)
    tasks = evaluator.draw_tasks(family, stream, evaluator.settings.final_test_goals, split)
    with tqdm(total=len(tasks), desc=f"Goals ({split})", leave=False) as bar:
        result = evaluator.evaluate(algo, mapper, tasks, stream, steps=steps, on_result=bar.update)
    episodes = evaluator.adaptation_episodes(algo)
    tries, caveats = min(evaluator.settings.tries, episodes), []
    agent = algo.agent()
    if agent.policy.view.observes_rewards or isinstance(agent.actor(), ListeningActor):
        caveats.append("The policy observes rewards, also while it is scored.")
    if tries and result.steps:
        caveats.append(
            f"Of a step's adaptation episodes, {tries} are whole, deterministic tries, which rely "
            "on a task fixing its start."
        )
        if tries == episodes:
            caveats.append("No episode is left for the method's own adaptation step.")
    if split != "train" and _also_train(family, tasks, algo.settings.meta_batch_size, iterations):
        caveats.append(f"Training draws {split} tasks too, so they are not held out.")
    return summarize(result) | {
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


def _also_train(family: TaskFamily, tasks: Sequence[Task], batch: int, iterations: int) -> bool:
    """Whether about as many batches as training drew hold any of these tasks."""

    def values(tasks: Sequence[Task]) -> set[bytes]:
        return {pickled((task.name, copy.deepcopy(task.value)), "a task") for task in tasks}

    rng, tested = generator((0,)), values(tasks)
    batches = range(-(-min(max(batch * iterations, 64), _MOST_SURVEYED) // batch))
    return any(tested & values(family.sample_tasks(batch, rng)) for _ in batches)
