"""Refusing, before any work, what would not fit in memory."""

import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from metarl.algos import ALGORITHMS, TrialSettings
from metarl.config.building import POLICIES, policy_for
from metarl.config.schema import Config
from metarl.errors import UsageError
from metarl.inputs.settings import flag
from metarl.sampling.choice import usable_cores
from metarl.spec import EnvSpec

PROCESS_BYTES = 200e6  # an interpreter with torch loaded
TASK_NUMBERS = 20  # that a task of a fixed set weighs as much as
SCORE_BYTES = 500  # of a test's task, at each adaptation step
# What `metarl evaluate` calls the sizes that it has.
_TEST_FLAGS = {
    "workers": "--workers",
    "max_episode_length": "--max-episode-length",
    "inner_steps": "--steps",
    "adaptation_episodes": "--episodes",
    "test_episodes": "--test-episodes",
    "final_test_goals": "--goals",
}


def worker_count(config: Config) -> int:
    tasks = config.parts.get("meta_batch_size", TrialSettings.meta_batch_size)
    return config.workers or min(usable_cores(), tasks)


def least_memory(config: Config, spec: EnvSpec, *, training: bool = True) -> float:
    """A lower bound on the peak bytes of all processes, if every episode runs to the horizon.

    Without `training`, that of a test alone. `benchmarks/memory.py` compares it with real peaks.
    """
    algorithm = ALGORITHMS.get(config.algo) or _if_imported(config.algo)
    group = getattr(algorithm, "settings_class", TrialSettings)
    settings = group(**config.as_dict(group))
    horizon = config.max_episode_length or spec.max_episode_length
    weights, units = _policy_size(config, spec)
    step = spec.observation_size + (1 if spec.discrete else spec.action_size) + 1

    numbers, scores = 0.0, 0
    if training:
        length = min(horizon, settings.train_episode_length or horizon)
        numbers = step * settings.steps_held(length, config.iterations)
        numbers += units * settings.steps_in_update(length) + weights  # and their gradient
        numbers += TASK_NUMBERS * (config.training_tasks or 0)
    if config.evaluate_every or not training:
        episodes = config.adaptation_episodes or settings.episodes_per_task
        steps = (settings.inner_steps * episodes + config.test_episodes) * horizon
        numbers = max(numbers, step * steps)
        tasks = max(config.test_goals, config.final_test_goals, config.val_goals or 0)
        scores = tasks * (settings.inner_steps + 1)
    return 4 * numbers + SCORE_BYTES * scores + worker_count(config) * (PROCESS_BYTES + 4 * weights)


def _if_imported(path: str) -> Any:
    """The class that `module:Class` names, if it is at hand. A size check imports nothing."""
    module, _, name = path.partition(":")
    return getattr(sys.modules.get(module), name, None)


def _policy_size(config: Config, spec: EnvSpec) -> tuple[float, int]:
    """The weights and the units of the built-in policy that the run's is, or extends."""
    own = POLICIES.get(config.policy) or _if_imported(config.policy)
    kind = next((k for k in getattr(own, "__mro__", ()) if k in POLICIES.values()), None)
    if kind is None:
        return 0, 0
    settings = config.as_dict(kind.settings_class)
    try:
        with torch.device("meta"):  # shapes without data
            parameters = list(policy_for(kind, spec)(spec, **settings).parameters())
    except RuntimeError as error:
        if "overflow" not in str(error):
            raise
        return math.inf, 0
    return sum(p.numel() for p in parameters), sum(p.numel() for p in parameters if p.ndim == 1)


def available_memory(system: Path = Path("/")) -> float:
    """Bytes that this process may grow to, within the limits of its container or cluster job."""
    own = psutil.Process().memory_info().rss
    limits = [psutil.virtual_memory().available + own]
    with suppress(OSError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents) if file else ():
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limit = system / "sys/fs/cgroup" / controller / level / str(file)
                    limits.append(int(limit.read_text()))
    if hasattr(psutil, "RLIMIT_AS"):  # ulimit counts what is mapped, and not only what is used
        process = psutil.Process()
        mapped = process.memory_info()
        for kind, used in ((psutil.RLIMIT_AS, mapped.vms), (psutil.RLIMIT_DATA, mapped.data)):
            if (ceiling := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(ceiling - used + own)
    return min(limits)


def require_memory(config: Config, spec: EnvSpec, *, training: bool = True) -> None:
    needed = least_memory(config, spec, training=training)
    available = config.memory_gb * 1e9 if config.memory_gb else available_memory()
    if needed <= available:
        return

    def if_lowered(name: str) -> float:
        """With a size cut to its logarithm, which takes most from the most extreme one."""
        value = sizes[name]
        with suppress(AttributeError, UsageError):  # it is no size, or cannot be so small
            is_list = isinstance(value, tuple)
            lower = [n.bit_length() for n in value] if is_list else value.bit_length()
            return least_memory(config.changed(**{name: lower}), spec, training=training)
        return needed

    sizes = config.as_dict()
    flags = {name: flag(name) for name in sizes} if training else _TEST_FLAGS
    name = min((name for name in flags if name in sizes), key=if_lowered)
    raise UsageError(
        f"{'the run' if training else 'the test'} needs at least {min(needed, 1e19) / 1e9:,.1f} GB "
        f"and {available / 1e9:,.1f} GB are free: set --memory-gb if there is more"
        + f", or lower {flags[name]}"
        * (if_lowered(name) < needed)
    )
