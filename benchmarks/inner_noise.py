"""How alike two inner steps on the same goal are, by the inner discount.

python -m benchmarks.inner_noise results/ml10-features/sgmrl/seed-1 push-v3 pick-place-v3
"""

import sys
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from metarl import MAML, load_run
from metarl.algos.gradient.agent import GradientAgent
from metarl.episodes import EpisodeBatch
from metarl.parameters import flatten
from metarl.sampling.mapper import single_threaded
from metarl.scoring.text_tables import markdown_table

DISCOUNTS = (0.99, 0.95, 0.9, 0.8, 0.6)
GOALS = 12


def step_on(algo: MAML, batch: EpisodeBatch) -> Tensor:
    """θ′ − θ, (P,)."""
    agent = GradientAgent(algo.learner)
    before = flatten(agent.parameters.values())
    agent.observe(batch)
    agent.adapt()
    return flatten(agent.parameters.values()) - before


def agreement(algo: MAML, discount: float, pairs: Sequence[Sequence[EpisodeBatch]]) -> float:
    """The mean cosine between the steps on a pair's two batches."""
    algo = MAML(algo.policy, **replace(algo.settings, inner_discount=discount).as_dict())
    steps = torch.stack([torch.stack([step_on(algo, batch) for batch in pair]) for pair in pairs])
    return torch.cosine_similarity(steps[:, 0], steps[:, 1]).mean().item()


def main(folder: str, *classes: str) -> None:
    run, rows = load_run(folder), []
    tasks = run.tasks("train", goals=GOALS)
    for name in classes or sorted({task.name for task in tasks}):
        pairs = [
            [run.algo.training_sample(run.family, task, (goal, k)).batches[0] for k in range(2)]
            for goal, task in enumerate(tasks)
            if task.name == name
        ]
        rows.append([name, *(f"{agreement(run.algo, gamma, pairs):.2f}" for gamma in DISCOUNTS)])
    print(markdown_table("Cosine of two inner steps", ["γ", *map(str, DISCOUNTS)], rows))


if __name__ == "__main__":
    with single_threaded():
        main(*sys.argv[1:])
