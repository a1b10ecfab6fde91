import gc

import numpy as np
import psutil
import pytest

from benchmarks.soak import compare
from metarl import GaussianMLPPolicy, UsageError
from metarl.config.resolving import resolve_config
from metarl.envs.base import Task
from metarl.envs.points import Navigation
from metarl.evaluation.memory import available_memory, least_memory, require_memory
from metarl.runs.runner import LocalRunner
from metarl.sampling.rollout import rollout
from metarl.spec import EnvSpec
from tests.experiment.tiny_runs import train, without_curves

pytestmark = pytest.mark.slow


def test_nothing_piles_up_from_iteration_20_to_200(tmp_path, monkeypatch):
    sample_tasks, process, readings = LocalRunner.sample_tasks, psutil.Process(), []

    def measuring(runner, count):
        if runner.step_itr in (20, 200):
            gc.collect()
            readings.append((len(gc.get_objects()), process.memory_info().rss, process.num_fds()))
        return sample_tasks(runner, count)

    monkeypatch.setattr(LocalRunner, "sample_tasks", measuring)
    monkeypatch.setattr("metarl.runs.logs.run_log.SECONDS_TO_FIRST_CURVES", float("inf"))
    with without_curves():
        train(tmp_path, "--iterations", 201, "--evaluate-every", 5, "--meta-batch-size", 1)
    objects, resident, files = (late - early for early, late in zip(*readings, strict=True))
    assert objects < 180  # fewer than one an iteration: a tiny run's leak would not show in bytes
    assert resident < 10e6
    assert files <= 0


def test_the_soak_tells_growth_from_warm_up_and_spikes():
    samples = [
        {"leak MB": 300 + 2 * i, "warm MB": min(50 * i, 300) + 99 * (i % 9 == 0), "files": i // 20}
        for i in range(40)
    ]
    flat = {name: is_flat for name, (_, _, is_flat) in compare(samples).items()}
    assert flat == {"leak MB": False, "warm MB": True, "files": False}


def test_a_cluster_jobs_limit_counts_as_the_available_memory(tmp_path):
    for name, text in {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/memory.max": "1000\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_memory(tmp_path) == 1000
    assert available_memory(tmp_path / "elsewhere") > 1e6


def test_a_replay_buffer_counts_only_as_far_as_the_run_fills_it():
    small = {"benchmark": "own:Env", "algo": "pearl", "iterations": 3, "memory_gb": 1, "workers": 1}
    require_memory(resolve_config(small), EnvSpec(3000, 2, 10))
    with pytest.raises(UsageError, match="GB are free"):
        require_memory(resolve_config(small | {"iterations": 10**4}), EnvSpec(3000, 2, 10))


def test_the_bound_grows_by_the_bytes_of_the_steps_that_an_iteration_holds():
    def bound(tasks):
        sizes = {"meta_batch_size": tasks, "episodes_per_task": 7, "inner_steps": 1, "workers": 1}
        config = resolve_config({"benchmark": "own:Env", "evaluate_every": 0} | sizes)
        return least_memory(config, Navigation(max_episode_length=5).spec)

    family = Navigation(max_episode_length=5)
    policy, far = GaussianMLPPolicy(family.spec), Task("far", np.array([99.0, 99.0]))
    batch = rollout(family, far, (0,), policy=policy, episodes=2 * 7)
    held = sum(x.nbytes for x in (batch.observations, batch.actions, batch.rewards))
    assert held / 2 < bound(4) - bound(3) <= held
