"""How time and memory grow with the batch, and a worker's memory with the goals it has seen."""

import pickle
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.speed.instruments import FreshProcess, current_memory, peak_memory, timed
from benchmarks.speed.table import Row, cost, memory
from benchmarks.speed.workload import SEED, Workload, warm_up
from metarl.envs.base import Task, TaskFamily
from metarl.sampling.workers import WorkerMapper
from metarl.seeding import Seed


class Costs(NamedTuple):
    sampling: float  # of one task
    update: float
    peak: int
    growth: int  # of the peak, over the warmed-up process


def tenfold(workload: Workload) -> list[Row]:
    tasks, episodes = workload.size["meta_batch_size"], workload.size["episodes_per_task"]

    def costs(tasks: int, episodes: int) -> Costs:
        with FreshProcess(__name__) as process:
            return process.call("batch_costs", workload, tasks, episodes)

    few, many = costs(tasks, episodes), costs(10 * tasks, episodes)
    label, other = f"{10 * tasks} tasks", f"{tasks} tasks"
    rows = [
        cost(f"{label}: update", many.update, few.update, other),
        memory(f"{label}: peak memory", many.peak, few.peak, other),
        memory(f"{label}: memory growth", many.growth, few.growth, other),
    ]
    few, many = costs(1, episodes), costs(1, 10 * episodes)
    label, other = f"{10 * episodes} episodes of one task", f"{episodes} episodes"
    return [
        *rows,
        cost(f"{label}: sampling", many.sampling, few.sampling, other),
        cost(f"{label}: update", many.update, few.update, other),
        memory(f"{label}: peak memory", many.peak, few.peak, other),
        memory(f"{label}: memory growth", many.growth, few.growth, other),
    ]


def batch_costs(workload: Workload, tasks: int, episodes: int) -> Costs:
    torch.set_num_threads(1)
    family = workload.family()
    task = workload.tasks(family)[0]
    brief = replace(workload, scale=0).family()
    warming = workload.algorithm(brief, episodes_per_task=2)
    warming.train_once([warming.task_sampler()(brief, task, SEED)])
    warm_up(family, task)

    algo, start = workload.algorithm(family, episodes_per_task=episodes), current_memory()
    sampling, sample = timed(algo.task_sampler(), family, task, SEED)
    answer = pickle.dumps(sample)
    update, _ = timed(algo.train_once, [pickle.loads(answer) for _ in range(tasks)])
    return Costs(sampling, update, peak_memory(), peak_memory() - start)


def memory_against_goals(workload: Workload) -> list[Row]:
    family = workload.family()
    goals = max(2, round(50 * workload.scale))
    tasks = family.evaluation_tasks("train", goals, np.random.default_rng(SEED))
    classes = len(tasks) // goals
    in_rounds = [task for goal in range(goals) for task in tasks[goal::goals]]
    with WorkerMapper(family, 1) as worker:
        sizes = worker.map(_memory_after_starting, in_rounds, SEED)

    def after(rounds: int) -> int:
        return max(sizes[(rounds - 1) * classes : rounds * classes])

    first = f"after {classes}, one of each class"
    return [
        memory(f"a worker's memory after {rounds * classes} goals", after(rounds), after(1), first)
        for rounds in sorted({max(2, goals // 5), goals})
    ]


def _memory_after_starting(family: TaskFamily, task: Task, seed: Seed) -> int:
    episodes = 10
    env = family.start(task, episodes, np.random.default_rng(seed))
    env.reset()
    env.step(np.zeros((episodes, family.spec.action_size), dtype=np.float32))
    env.outcomes()
    return current_memory()
