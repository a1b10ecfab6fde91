"""EnvPool and metaworld-algorithms, each in an interpreter of its own."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.speed.instruments import timed
from benchmarks.speed.table import Row, speedup
from benchmarks.speed.workload import SEED, Workload, build_models, plain_weights, warm_up
from metarl.envs.base import Task
from metarl.sampling.mapper import Job
from metarl.sampling.workers import WorkerMapper

SCRIPTS = Path(__file__).with_name("peer_scripts")
ITERATIONS = 2  # that are timed, after a first one


def measure(workload: Workload, envpool: Path | None, jax: Path | None) -> list[Row]:
    def compare(
        what: str, peer: str, python: Path | None, script: str, ours: Callable, cores: int
    ) -> Row:
        if python is None:
            return Row(what, "", f"{peer}: no interpreter given")
        with on_cores(cores):
            before, theirs = ours(workload), _run_script(python, script, workload)
            return speedup(what, mean([before, ours(workload)]), theirs, peer)

    return [
        compare("engine, one core", "EnvPool", envpool, "with_envpool.py", _engine_seconds, 1),
        compare("MAML iteration, two cores", "metaworld-algorithms", jax, "with_jax.py", _maml, 2),
    ]


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Child processes inherit the limit."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _run_script(python: Path, script: str, workload: Workload) -> float:
    family, config = workload.family(), workload.config()
    sizes = {
        "classes": [task.name for task in workload.tasks(family)],
        "episodes": config.episodes_per_task,
        "horizon": workload.horizon,
        "iterations": ITERATIONS,
    }
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "policy.npz"), **plain_weights(workload.algorithm(family).policy))
        command = [python.absolute(), SCRIPTS / script, json.dumps(sizes)]
        output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    return float(output.splitlines()[-1])


def _engine_seconds(workload: Workload) -> float:
    family, rng, seconds = workload.family(), np.random.default_rng(SEED), 0.0
    act = workload.algorithm(family).policy.actor()
    for task in workload.tasks(family):
        warm_up(family, task)
        start = time.perf_counter()
        env = family.start(task, workload.config().episodes_per_task, rng)
        observations = env.reset()
        for _ in range(workload.horizon):
            thinking, actions = timed(act, observations.astype(np.float32), rng)
            observations, seconds = env.step(actions).observations, seconds - thinking
        env.outcomes()
        seconds += time.perf_counter() - start
    return seconds


def _maml(workload: Workload) -> float:
    family = workload.family()
    algo, tasks = workload.algorithm(family, algo="maml"), workload.tasks(family)

    def iterate(seed: int) -> None:
        algo.train_once(pool.map(algo.task_sampler(), tasks, (seed,)), threads=2)

    with WorkerMapper(family, 2) as pool:
        list(pool.run([Job(build_models, Task("", 0), SEED)] * 2))
        return mean([timed(iterate, seed)[0] for seed in range(1 + ITERATIONS)][1:])
