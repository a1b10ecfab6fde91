"""How far a Meta-World policy gets on training classes, beside the scripted expert.

python -m benchmarks.stalls results/ml45/sgmrl/seed-1 assembly-v3 push-back-v3

Episodes are as long as training's, and the policy is the adapted one, with its noise. The expert
has none and is told the goal, so it shows what that length allows, and what success would pay.
"""

import sys

import numpy as np

from metarl import load_run
from metarl.envs.base import Task
from metarl.evaluation.trained_run import TrainedRun
from metarl.sampling.mapper import single_threaded
from metarl.scoring.text_tables import markdown_table
from tests.envs.metaworld.episodes import expert_actor, stock_episodes

GOALS = 8
HAND, OBJECT = slice(0, 3), slice(4, 7)
COLUMNS = ["success %", "return", "nearest cm", "moved cm", "lifted cm"]


def progress(observations: np.ndarray, rewards: np.ndarray, successes: np.ndarray) -> list[float]:
    """COLUMNS, as means over (K, T, 39) observations, (K, T) rewards and (K,) successes."""
    places = 100 * observations[..., OBJECT]
    distances = np.linalg.norm(places - 100 * observations[..., HAND], axis=-1)
    shifts = places - places[:, :1]
    moved, lifted = np.linalg.norm(shifts, axis=-1), shifts[..., 2]
    episodes = 100 * successes, rewards.sum(1), distances.min(1), moved.max(1), lifted.max(1)
    return [column.mean() for column in episodes]


def compare(run: TrainedRun, task: Task, seed: int) -> list[list[float]]:
    """The policy's COLUMNS on one goal, then the expert's."""
    batch = run.algo.training_sample(run.family, task, (seed,)).batches[-1]
    count = len(batch.lengths)
    observations = batch.observations.unflatten(0, (count, -1)).numpy()
    policy = progress(observations, batch.rewards.view(count, -1).numpy(), batch.successes.numpy())

    expert = expert_actor(task, np.random.default_rng(seed), noise=0)
    shown = stock_episodes(task, [expert], steps=observations.shape[1])
    return [policy, progress(shown.observations, shown.rewards, shown.successes.any(1))]


def main(folder: str, *classes: str) -> None:
    run, rows = load_run(folder), []
    tasks = run.tasks("train", goals=GOALS)
    for name in classes or sorted({task.name for task in tasks}):
        goals = [compare(run, task, seed) for seed, task in enumerate(tasks) if task.name == name]
        rows.append([name, *(f"{a:.0f} / {b:.0f}" for a, b in np.mean(goals, 0).T)])
    print(markdown_table("Policy / expert", ["class", *COLUMNS], rows))


if __name__ == "__main__":
    with single_threaded():
        main(*sys.argv[1:])
