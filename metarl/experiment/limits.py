"""Refusing, before any work, what this machine cannot run."""

import psutil
import torch

from metarl.algos.leave_one_out import MAX_FOLDS
from metarl.errors import UsageError
from metarl.settings import Config
from metarl.spec import EnvSpec

PROCESS_BYTES = 300e6  # an interpreter with torch loaded
# float32 values that autograd keeps for each step and hidden unit, averaged over the batches.
GRAPH_VALUES = 6


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(
            f"unknown --device {name!r}; choose from: cpu, cuda, cuda:<index>"
        ) from None
    if device.type not in ("cpu", "cuda"):
        raise UsageError(f"unsupported --device {name!r}; choose from: cpu, cuda, cuda:<index>")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"--device {name}: torch {torch.__version__} sees {torch.cuda.device_count()} CUDA "
            "devices here; use --device cpu"
        )
    return device


def estimate_memory(config: Config, spec: EnvSpec, cores: int) -> float:
    """Bytes for one iteration, if every episode runs to the horizon."""
    task_steps = config.episodes_per_task * spec.max_episode_length * (config.inner_steps + 1)
    stored = 4 * (spec.observation_size + 3 * spec.action_size + 4)
    graph = 4 * GRAPH_VALUES * (sum(config.hidden_sizes) + spec.action_size)
    fisher = graph * config.fisher_subsample if config.meta_optimizer == "trpo" else 0
    baseline_fit = 8 * (4 * spec.observation_size + 4 * MAX_FOLDS)
    at_once = min(cores, config.meta_batch_size)
    return (
        PROCESS_BYTES * (cores + 1 if cores > 1 else 1)
        + task_steps * config.meta_batch_size * (stored + fisher)
        + task_steps * at_once * (graph + baseline_fit)
    )


def require_memory(config: Config, spec: EnvSpec, cores: int) -> None:
    needed, available = estimate_memory(config, spec, cores), psutil.virtual_memory().available
    if needed > available:
        flags = "--meta-batch-size, --episodes-per-task or --fisher-subsample"
        raise UsageError(
            f"an iteration needs about {needed / 1e9:,.1f} GB and {available / 1e9:,.1f} GB are "
            f"free: lower {'--workers' if PROCESS_BYTES * cores > needed / 2 else flags}"
        )
