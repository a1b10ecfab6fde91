"""What the sections measure: an untrained iteration of the paper's size, or a trained preset's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.learning.studies import PLAIN
from metarl.algos import MAML
from metarl.config.benchmark_presets import PRESETS
from metarl.config.building import build_algorithm
from metarl.config.resolving import resolve_config
from metarl.config.schema import Config
from metarl.envs.base import Task, TaskFamily
from metarl.envs.metaworld import MetaWorldFamily
from metarl.envs.metaworld.tasks import HORIZON
from metarl.envs.registry import make_family
from metarl.runs.checkpoints import load_checkpoint

SEED = (1,)
TRAINED = Path(__file__).parents[2] / "results/ml10-plain/maml/seed-1"


@dataclass(frozen=True)
class Workload:
    scale: float = 1.0
    benchmark: str = "ml10"

    @property
    def horizon(self) -> int:
        return max(2, round(HORIZON * self.scale))

    @property
    def size(self) -> dict[str, Any]:
        """The settings that stay put when a preset is tuned."""
        return PLAIN | {
            "meta_batch_size": {"ml10": 20, "ml45": 45}[self.benchmark],
            "episodes_per_task": 10,
            "inner_steps": 1,
            "hidden_sizes": (100, 100),
            "max_episode_length": self.horizon,
            "train_episode_length": self.horizon,
            "inner_lr": 0.2,
            "learn_inner_lr": False,
            "gae_lambda": 1.0,
            "max_kl": 0.03,
            "initial_kl_weight": 0.0,
            "fisher_subsample": 0.05,
        }

    @property
    def steps(self) -> int:
        config = self.config()
        return config.meta_batch_size * config.episodes_per_task * self.horizon * 2

    def config(self, **settings: Any) -> Config:
        return resolve_config({"benchmark": self.benchmark} | self.size | settings)

    def family(self) -> TaskFamily:
        return make_family(self.benchmark, max_episode_length=self.horizon, view="raw")

    def tasks(self, family: TaskFamily) -> list[Task]:
        return family.sample_tasks(self.config().meta_batch_size, np.random.default_rng(SEED))

    def algorithm(self, family: TaskFamily, **settings: Any) -> MAML:
        """Untrained, and with the same weights at every call."""
        algo = build_algorithm(self.config(**settings), family.spec)
        assert isinstance(algo, MAML)
        return algo

    def describe(self) -> str:
        config = self.config()
        return (
            f"{config.meta_batch_size} tasks × {config.episodes_per_task} episodes × "
            f"{self.horizon} steps × 2 phases = {self.steps:,} steps; Fisher subsample "
            f"{config.fisher_subsample}."
        ) + (" A trial: these are not the benchmark's figures." if self.scale < 1 else "")


class TrainedWorkload(Workload):
    """The `ml10` preset with the peers' plain MAML, at the end of a run: the arm touches things."""

    @property
    def horizon(self) -> int:
        return max(2, round(PRESETS["ml10"]["train_episode_length"] * self.scale))

    @property
    def size(self) -> dict[str, Any]:
        return PLAIN | {"train_episode_length": self.horizon}

    def algorithm(self, family: TaskFamily, **settings: Any) -> MAML:
        algo = super().algorithm(family, **settings)
        algo.start_from(load_checkpoint(TRAINED).algorithm)
        return algo


@torch.no_grad()
def plain_weights(policy: Any) -> dict[str, np.ndarray]:
    """A tanh MLP for other libraries, with the observations' scale folded into its first layer."""
    layers = [(layer.weight, layer.bias) for layer in (*policy.hidden, policy.head)]
    weight = layers[0][0] * policy.normalizer.inverse_std()
    layers[0] = weight, layers[0][1] - weight @ policy.normalizer.mean
    tensors = {"std": policy(torch.zeros(1, policy.spec.observation_size)).scale[0]}
    for i, (weight, bias) in enumerate(layers):
        tensors |= {f"weight{i}": weight, f"bias{i}": bias}
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def warm_up(family: TaskFamily, task: Task) -> None:
    """Build the task's model. Its own goal stays unset, so that the timed call pays the reset."""
    assert isinstance(family, MetaWorldFamily)
    other = next(t for t in family.tasks("train") if t.name == task.name and t != task)
    env = family.start(other, 1, np.random.default_rng(SEED))
    env.reset()
    env.step(np.zeros((1, family.spec.action_size), dtype=np.float32))
    env.outcomes()


def build_models(family: MetaWorldFamily, *_: Any) -> None:
    """A job that leaves its worker with the model of every class."""
    for split in ("train", "val", "test"):
        for task in family.evaluation_tasks(split, 1, np.random.default_rng(SEED)):
            family.start(task, 1, np.random.default_rng(SEED))
