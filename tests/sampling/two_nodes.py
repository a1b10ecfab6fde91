"""Starts a two-node Ray cluster, uses it, and prints what happened as JSON, for test_cluster.py.

It runs only under `loopback.run_isolated`. One script does it all, because each connection to the
cluster costs every node a new worker process.
"""

import contextlib
import csv
import hashlib
import json
import os
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch

from metarl import SGMRL, GaussianMLPPolicy, RunError, UsageError, make_family, set_seed
from metarl.cli import main
from metarl.sampling.cluster import RayMapper
from metarl.sampling.mapper import InProcessMapper, WorkerError
from tests.sampling.loopback import require_isolation

HOST, PORT = "127.0.0.1", 6379
ADDRESS = f"{HOST}:{PORT}"
SEED = (7, 1)
# A loaded machine must not make Ray give up on a node's start, or starve or kill a worker.
PATIENCE = {
    "RAY_worker_niceness": "0",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_memory_monitor_refresh_ms": "0",
}
OWN_ENVIRONMENT = """
from metarl.envs.points import Navigation

class Own(Navigation):
    name = "{module}:Own"
"""


def start_node(cluster, name, **options):
    os.environ["NODE_NAME"] = name  # its workers inherit this
    with contextlib.chdir("/"):  # so that they find the user's module only by way of the driver
        return cluster.add_node(node_ip_address=HOST, num_cpus=1, **options)


def kill_node(node):
    """As in a power cut: none of its processes gets to say goodbye."""
    services = [psutil.Process(process.pid) for _, process in node.live_processes()]
    processes = services + [child for s in services for child in s.children(recursive=True)]
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(process)


def wait_for(path):
    while not path.exists():
        time.sleep(0.05)


def digest(sample):
    tensors = [sample.credits]
    for phase in sample.phases:
        episodes = phase.episodes
        tensors += [episodes.observations, episodes.actions, episodes.rewards, phase.advantages]
        tensors += phase.parameters.values()
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()


def on_both_nodes(sample_task, family, task, seed):
    """Holds each node's first job until the other has one too, and counts the family's uses."""
    node = os.environ["NODE_NAME"]
    (Path.home() / f"{node}-busy").touch()
    for name in ("head", "second"):
        wait_for(Path.home() / f"{name}-busy")
    family.uses = getattr(family, "uses", 0) + 1
    return sample_task(family, task, seed), [node, os.getpid(), family.uses]


def stuck_on_second_node(sample_task, family, task, seed):
    node = os.environ["NODE_NAME"]
    with (Path.home() / "attempts").open("a") as attempts:
        print(node, seed[-1], file=attempts)
    if node == "second":
        (Path.home() / "stuck").touch()
        threading.Event().wait()
    wait_for(Path.home() / "stuck")
    return sample_task(family, task, seed)


def fail(family, task, seed):
    raise KeyError("no such goal")


def error_of(action):
    try:
        action()
    except (UsageError, RunError, WorkerError) as error:
        return f"{type(error).__name__}: {error}"
    return None


def train(folder, *flags, command="train"):
    """The exit status, and progress.csv without its wall-clock columns."""
    settings = """own_environment:Own --iterations 2 --meta-batch-size 4 --episodes-per-task 3
        --max-episode-length 10 --hidden-sizes 8 --test-goals 2 --final-test-goals 2 --workers 1"""
    status = main([command, *settings.split(), "--out", folder, *flags])
    with min(Path(folder).rglob("progress.csv")).open() as file:
        rows = list(csv.DictReader(file))
    return status, [{k: v for k, v in row.items() if not k.startswith("Time/")} for row in rows]


def use_the_command():
    Path("own_environment.py").write_text(OWN_ENVIRONMENT.format(module="own_environment"))
    return {
        "local run": train("local"),
        "ray run": train("on-ray", "--ray-address", ADDRESS),
        "ray sweep": train("swept", "--ray-address", ADDRESS, "--seed", "1,2", command="sweep"),
    }


def family_that_nodes_cannot_import():
    Path("private").mkdir()
    Path("private/driver_only.py").write_text(OWN_ENVIRONMENT.format(module="driver_only"))
    sys.path.append(os.path.abspath("private"))
    return make_family("driver_only:Own")


def use_the_mapper(second_node):
    set_seed(1)
    family = make_family("navigation", max_episode_length=20)
    tasks = family.sample_tasks(6, np.random.default_rng(0))
    # With this policy an answer is too large to travel inline, as in a real run.
    algo = SGMRL(GaussianMLPPolicy(family.spec, hidden_sizes=(128, 128)), episodes_per_task=3)
    sample_task = partial(algo.task_sampler())  # a job for each task
    seen = {"local": [digest(s) for s in InProcessMapper(family).map(sample_task, tasks, SEED)]}

    with RayMapper(family, ADDRESS) as mapper:
        results = mapper.map(partial(on_both_nodes, sample_task), tasks, SEED)
        seen["ray"] = [digest(sample) for sample, _ in results]
        seen["uses"] = [use for _, use in results]
        seen["task error"] = error_of(lambda: mapper.map(fail, tasks[:1], SEED))
        seen["other cluster"] = error_of(lambda: RayMapper(family, f"{HOST}:{PORT + 1}"))
        with RayMapper(family_that_nodes_cannot_import(), ADDRESS) as guest:
            seen["missing module"] = error_of(lambda: guest.map(sample_task, tasks[:1], SEED))

        with ThreadPoolExecutor(1) as thread:
            function = partial(stuck_on_second_node, sample_task)
            iteration = thread.submit(mapper.map, function, tasks, SEED)
            while not (Path("stuck").exists() or iteration.done()):
                time.sleep(0.05)
            kill_node(second_node)
            seen["after loss"] = [digest(sample) for sample in iteration.result()]
    seen["attempts"] = [line.split() for line in Path("attempts").read_text().splitlines()]
    return seen


def run():
    require_isolation()
    torch.set_num_threads(1)
    os.environ |= PATIENCE
    # Ray's own test cluster: `ray start` adds no second node while Ray is kept to loopback.
    from ray.cluster_utils import Cluster

    cluster = Cluster(shutdown_at_exit=False)  # the namespace's end stops it
    with contextlib.redirect_stdout(sys.stderr):
        start_node(cluster, "head", gcs_server_port=PORT, include_dashboard=False)
        second = start_node(cluster, "second")
        seen = use_the_command() | use_the_mapper(second)
        with socket.socket() as probe:
            seen["head lives"] = probe.connect_ex((HOST, PORT)) == 0
    print(json.dumps(seen))


if __name__ == "__main__":
    run()
