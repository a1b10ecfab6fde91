"""Refusing, before any work, what would not fit in memory."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from metarl.algos.gradient.leave_one_out import MAX_FOLDS
from metarl.algos.gradient.settings import MAMLSettings
from metarl.baselines import RandomFeatureBaseline
from metarl.errors import UsageError
from metarl.inputs.settings import flag
from metarl.policies.mlp import PolicySettings
from metarl.sampling.choice import usable_cores
from metarl.spec import EnvSpec
from metarl.store.config import Config

PROCESS_BYTES = 300e6  # an interpreter with torch loaded
LOGGING_BYTES = 150e6  # the driver's logging and plotting libraries
# How many times over autograd keeps a step's activations: in the Fisher product for each inner
# batch and for a policy's own matrix, for each pair of batches of the task being updated, and in
# RL²'s minibatch.
INNER_GRAPH, OUTER_GRAPH, UPDATE_GRAPH, MINIBATCH_GRAPH = 11, 3, 1.2, 6
FOLDS = 8 * 4 * MAX_FOLDS  # bytes for each step, for leave-one-out's advantages
PARAMETER_COPIES = 4  # for each task and batch: stored, adapted, and the gradients of both
GRU_COPIES = 3  # its gates, for each unit
REPLAY_COPIES = 3  # its segments, their index, and the next index while it is built
GOAL_BYTES = 1000  # a test's task, job and scores, for each stage
# A modest value of each setting that memory grows with, to find the one most worth lowering.
MODEST: dict[str, Any] = {
    "workers": 1,
    "meta_batch_size": 10,
    "episodes_per_task": 5,
    "max_episode_length": 500,
    "hidden_sizes": (100, 100),
    "inner_steps": 1,
    "value_baseline": "none",
    "adaptation_episodes": 10,
    "test_episodes": 3,
    "test_goals": 10,
    "final_test_goals": 10,
    "val_goals": 0,
    "replay_steps": 100_000,
}
# What `metarl evaluate` calls those that it has.
_TEST_FLAGS = {
    "workers": "--workers",
    "max_episode_length": "--max-episode-length",
    "inner_steps": "--steps",
    "adaptation_episodes": "--episodes",
    "test_episodes": "--test-episodes",
    "final_test_goals": "--goals",
}


def worker_count(config: Config) -> int:
    return config.workers or min(usable_cores(), _sizes(config).meta_batch_size)


def _sizes(config: Config) -> Config:
    """The config, with the built-in defaults for sizes that its own classes do not state."""
    return config.changed(
        **MAMLSettings().as_dict() | PolicySettings().as_dict() | config.as_dict()
    )


def estimate_memory(config: Config, spec: EnvSpec, *, training: bool = True) -> float:
    """Peak bytes of all processes, if every episode runs to the horizon.

    Without `training`, those of a test alone. `benchmarks/memory.py` compares it with real peaks.
    """
    own, config, cores = config.parts, _sizes(config), worker_count(config)
    horizon, batches = config.max_episode_length or spec.max_episode_length, config.inner_steps + 1
    widths = (spec.observation_size, *config.hidden_sizes, spec.action_size)
    parameters = 4 * sum((a + 1) * b for a, b in pairwise(widths))

    # Bytes for each step.
    stored = 4 * (spec.observation_size + 3 * spec.action_size + 4)
    activations = 4 * (sum(widths[1:]) + GRU_COPIES * own.get("memory_size", 0))
    features = 8 * 4 * spec.observation_size  # of the baseline
    if config.value_baseline == "random-features":
        features += 8 * 5 * RandomFeatureBaseline.features
    gram = 8 * (2 * spec.observation_size + 4) ** 2 * (config.value_baseline == "linear")

    def in_progress(episodes: int, length: int, for_each_step: float) -> float:
        steps = episodes * length * (batches * stored + features + for_each_step)
        return steps + 2 * gram * (episodes + min(episodes, MAX_FOLDS)) + 4 * batches * parameters

    peak = 0.0
    if training:
        tasks, episodes = config.meta_batch_size, config.episodes_per_task
        length = min(horizon, config.train_episode_length or horizon)
        kept = tasks * batches * (episodes * length * stored + PARAMETER_COPIES * parameters)
        if "replay_steps" in own:
            kept += REPLAY_COPIES * own["replay_steps"] * (stored + 4 * spec.observation_size)
        elif "minibatches" in own:
            steps = tasks * episodes * own["trial_episodes"] * length
            kept += steps * (stored + MINIBATCH_GRAPH * activations / own["minibatches"])
        elif config.meta_optimizer in ("trpo", None) and config.algo != "promp":
            share = config.fisher_subsample
            inner_share = 1.0 if config.algo == "dice" else share
            graphs = config.inner_steps * INNER_GRAPH * inner_share + OUTER_GRAPH * share
            graphs += OUTER_GRAPH * share * bool(config.initial_kl_weight)
            kept += tasks * episodes * length * activations * graphs
        update = UPDATE_GRAPH * batches**2 * activations + FOLDS
        peak = kept + min(cores, tasks) * in_progress(episodes, length, update)
    if config.evaluate_every or not training:
        episodes = max(config.adaptation_episodes or config.episodes_per_task, config.test_episodes)
        goals = max(config.test_goals, config.final_test_goals, config.val_goals or 0)
        test = min(cores, goals) * in_progress(episodes, horizon, batches * activations)
        peak = max(peak, test) + goals * batches * GOAL_BYTES
    return peak + PROCESS_BYTES * (cores + 1 if cores > 1 else 1) + LOGGING_BYTES * training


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
    needed = estimate_memory(config, spec, training=training)
    available = config.memory_gb * 1e9 if config.memory_gb else available_memory()
    if needed <= available:
        return

    def with_modest(name: str) -> float:
        changes = {name: MODEST[name]} if name in _sizes(config).as_dict() else {}
        return estimate_memory(config.changed(**changes), spec, training=training)

    name = min(MODEST if training else _TEST_FLAGS, key=with_modest)
    advice = f"lower {flag(name) if training else _TEST_FLAGS[name]}"
    raise UsageError(
        f"{'an iteration' if training else 'the test'} needs about {needed / 1e9:,.1f} GB and "
        f"{available / 1e9:,.1f} GB are free: set --memory-gb if there is more, or "
        + (f"use {flag(name)} none" if name == "value_baseline" else advice)
    )
