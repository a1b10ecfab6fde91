"""The test that ends a run, which `metarl evaluate` repeats."""

from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from metarl.algos import MetaAlgorithm
from metarl.config.building import fixed_tasks
from metarl.config.schema import Config
from metarl.envs.base import Split, Task, TaskFamily
from metarl.envs.repeatability import fingerprints
from metarl.envs.revealed import CAVEAT
from metarl.evaluation.meta_evaluator import MetaEvaluator
from metarl.evaluation.summary import summarize
from metarl.policies.acting import ViewedActor
from metarl.sampling.mapper import TaskMapper
from metarl.seeding import Stream, generator

_MOST_SURVEYED = 4096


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
) -> dict[str, Any]:
    """`summarize`'s result, and how it was measured. `iterations` dates the policy."""
    stream = (seed, Stream.EVALUATION)
    tasks = evaluator.draw_tasks(family, stream, evaluator.settings.final_test_goals, split)
    with tqdm(total=len(tasks), desc=f"Goals ({split})", leave=False) as bar:
        result = evaluator.evaluate(algo, mapper, tasks, stream, steps=steps, on_result=bar.update)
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
    if fixed := fixed_tasks(family, config.seed, config.training_tasks):
        seen = set(fingerprints(fixed))
        known = [key in seen for key in fingerprints(tasks)]
        if split == "train" and not all(known):
            caveats.append(f"These are new draws, and not the {len(fixed)} tasks of training.")
        elif split != "train" and any(known):
            caveats.append(f"The training set holds {split} tasks too, so they are not held out.")
    elif split != "train" and _trains_on(family, tasks, algo.settings.meta_batch_size, iterations):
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


def _trains_on(family: TaskFamily, tasks: Sequence[Task], batch: int, iterations: int) -> bool:
    """Whether about as many batches as training drew hold any of these tasks."""
    rng, tested = generator((0,)), set(fingerprints(tasks))
    batches = range(-(-min(max(batch * iterations, 64), _MOST_SURVEYED) // batch))
    return any(tested.intersection(fingerprints(family.sample_tasks(batch, rng))) for _ in batches)
