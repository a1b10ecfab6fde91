"""Speed and memory at full ML10 size, beside garage 2021.3.0 and stock Meta-World.

    make bench [ARGS="--only sampling update --scale 0.02"]

The workload is a first ML10 iteration of the usual size, with a 100×100 policy: 20 tasks × 10
episodes × 500 steps × 2 phases. Times are wall-clock, so use a quiet Linux machine with two cores
or more. Memory is a process's peak resident size, except under `goals`. What runs in a loop is
warmed up first, and model building is left out, except under `start`, `driver` and `ml45`.

sampling  On one core, task by task. Ours is all that a MAML worker does: resets,
          policy, physics, rewards, advantages and the inner step. Bare `mj_step` ×5 replays every
          action just drawn, from the same reset and on the same trimmed model. Stock Meta-World
          with one call of our policy a step, and garage's `LocalSampler` with its own policy, then
          run one episode of each task: 5% of the steps, all ten classes, scaled up.
update    On one core, from the same episodes and weights. Ours is `train_once`, timed before and
          after garage's `_train_once`, which runs once at full size; both include their log
          columns. An iteration is sampling plus update. garage's adds its processing and inner
          step during sampling, timed at full size on those episodes. SG-MRL draws the episodes that
          MAML does, so its iteration is MAML's sampling, plus its own work in the worker on each
          task, plus its own update.
workers   The same tasks on 2 worker processes, before and after `sampling`, whose own time is that
          of 1 worker.
driver    `metarl train ml10` for one iteration on 2 workers, without meta-tests. Memory is the
          main process's, with logging, checkpoint and plot.
ml45      The same command on ML45, which has 2.25 times the steps.
start     From launching `metarl train ml10` until a worker has taken one environment step, on the
          second of two starts.
tenfold   Ten times the batch, in both ways, each size in a new process on one core. Tasks: the
          update on 20 and on 200 tasks, which are copies of one sampled task; sampling is one
          independent call for each task. Episodes: one task sampled and updated with 10 and with
          100. Growth is the peak less the warmed-up process.
goals     One worker's resident size as it starts 10 episodes on each of ML10's 500 training goals.
cluster   For five ML45 tasks: the bytes each way, a worker's time, and the driver's time to pickle,
          unpickle and update on one core. No Ray is involved, so its transport is left out.
"""

import argparse
import time
from collections.abc import Callable

import torch

from benchmarks.speed import cluster, commands, iteration, scaling
from benchmarks.speed.table import HEADER, Row, hardware
from benchmarks.speed.workload import Workload

# Sections in a group share measurements. Each function is told which of its own were chosen.
GROUPS: dict[tuple[str, ...], Callable[[Workload, set[str]], list[Row]]] = {
    ("sampling", "update", "workers"): iteration.measure,
    ("driver", "ml45", "start"): commands.measure,
    ("tenfold",): lambda workload, _: scaling.tenfold(workload),
    ("goals",): lambda workload, _: scaling.memory_against_goals(workload),
    ("cluster",): lambda workload, _: cluster.measure(workload),
}
SECTIONS = [section for group in GROUPS for section in group]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, metavar="SECTION")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="share of the horizon and the goals, for a trial"
    )
    arguments = parser.parse_args()
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    torch.set_num_threads(1)
    workload = Workload(arguments.scale)

    print(f"{hardware()}\n\n{workload.describe()}\n\n{HEADER}", flush=True)
    durations = []
    for group, measure in GROUPS.items():
        if chosen := set(group) & set(arguments.only):
            start = time.perf_counter()
            # Printed as they come, so that a late failure loses none of them.
            print(*measure(workload, chosen), sep="\n", flush=True)
            durations.append(f"{'+'.join(sorted(chosen))} {time.perf_counter() - start:.0f} s")
    print(f"\nMeasured in: {', '.join(durations)}.")


if __name__ == "__main__":
    main()
