"""What one ML45 task costs a worker, the network and the driver."""

from dataclasses import replace
from statistics import mean, median

import cloudpickle

from benchmarks.speed.instruments import timed
from benchmarks.speed.table import Row, seconds
from benchmarks.speed.workload import SEED, Workload, warm_up
from metarl.sampling.mapper import Job, answer, read_answer


def measure(workload: Workload) -> list[Row]:
    workload = replace(workload, benchmark="ml45")
    family = workload.family()
    function = workload.algorithm(family).task_sampler()
    sending, working, receiving, samples = [], [], [], []
    for slot, task in enumerate(workload.tasks(family)[::9]):
        warm_up(family, task)
        took, request = timed(cloudpickle.dumps, Job(function, task, (*SEED, slot)))
        sending.append(took)
        took, reply = timed(answer, lambda: family, request)
        working.append(took)
        took, sample = timed(read_answer, reply)
        receiving.append(took)
        samples.append(sample)
    updates = [timed(workload.algorithm(family).train_once, samples)[0] for _ in range(3)]

    worker, update = mean(working), median(updates) / len(samples)
    pickling = median(sending) + median(receiving)
    return [
        Row("ML45 family, sent once to each node", _kilobytes(cloudpickle.dumps(family))),
        Row("ML45 task: request", _kilobytes(request)),
        Row("ML45 task: answer", _kilobytes(reply)),
        Row("ML45 task: a worker's time", seconds(worker)),
        Row("ML45 task: the driver pickles the request", seconds(median(sending))),
        Row("ML45 task: the driver unpickles the answer", seconds(median(receiving))),
        Row("ML45 task: its share of the update, one core", seconds(update)),
        Row(
            "ML45 workers at which a one-core driver takes half the iteration",
            f"{worker / (update + pickling):.0f}",
        ),
    ]


def _kilobytes(message: bytes) -> str:
    return f"{len(message) / 1e3:,.0f} kB"
