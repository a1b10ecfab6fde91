"""Speed and memory, beside garage 2021.3.0, stock Meta-World and the fastest peers.

    make bench [ARGS="--only iteration run --scale 0.1 --envpool PYTHON --jax PYTHON"]

Times are wall-clock, so use a quiet Linux machine with two cores or more. What runs in a loop is
warmed up first, and model building is left out, except under `run`, `start`, `driver` and `ml45`.

small     Steps a second of the small benchmarks' presets on one core, from the second iteration to
          the seventh, and a whole run. SG-MRL measures its correction in all of these iterations,
          and later in one of four. `--jax` adds MAML compiled whole in JAX, at the same sizes.

These sections take the `ml10` preset, with the peers' objective, baseline and CG steps, from a
trained checkpoint:

iteration On one core, task by task. Our sampling is all that a MAML worker does: resets, policy,
          physics, rewards, advantages and the inner step. Bare `mj_step` ×5 replays every action
          just drawn, from the same reset and on the same trimmed model. Stock Meta-World with one
          call of our policy a step, and garage's `LocalSampler` with our weights, then run one
          episode of each task, scaled up. The update is `train_once`, timed before and after
          garage's `_train_once` on the same episodes. garage's iteration adds its processing and
          inner step during sampling.
run       A seventh of a run, tests included, on one worker and on two, each in a new process.
          Stopwatches on the library's functions say where the time goes. All but the start is
          then multiplied by seven.
peers     `--envpool` and `--jax` name interpreters that can import envpool and
          metaworld_algorithms. Both get our trained weights. EnvPool steps 10 episodes of each
          class on one core, as our engine does, resets included and the policy left out.
          metaworld-algorithms runs MAML-TRPO at our sizes on two cores, as we do; on both sides
          the first iteration, which compiles or builds models, is left out.
start     From launching `metarl train ml10` until a worker has taken one environment step, on the
          second of two starts.

The rest take an untrained 100×100 policy at the Meta-World paper's size: 20 tasks × 10 episodes ×
500 steps × 2 phases. Memory is a process's peak resident size, except under `goals`.

driver    `metarl train ml10` for one iteration on 2 workers, without meta-tests. Memory is the
          main process's, with logging, checkpoint and plot.
ml45      The same command on ML45, which has 2.25 times the steps.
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
from pathlib import Path

import torch

from benchmarks.speed import account, cluster, commands, iteration, peers, scaling, small
from benchmarks.speed.table import HEADER, hardware
from benchmarks.speed.workload import TrainedWorkload, Workload

SECTIONS = (
    *("small", "iteration", "run", "peers", "start"),
    *("driver", "ml45", "tenfold", "goals", "cluster"),
)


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
    for peer in ("envpool", "jax"):
        parser.add_argument(f"--{peer}", type=Path, metavar="PYTHON", help="see `peers`")
    arguments = parser.parse_args()
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    for python in (arguments.envpool, arguments.jax):
        if python and not python.is_file():
            parser.error(f"there is no interpreter at {python}")
    torch.set_num_threads(1)
    trained, paper = TrainedWorkload(arguments.scale), Workload(arguments.scale)
    chosen = set(arguments.only)
    # Sections in a group share measurements.
    groups = {
        ("small",): lambda: small.measure(arguments.jax),
        ("iteration",): lambda: iteration.measure(trained),
        ("run",): lambda: account.measure(trained),
        ("peers",): lambda: peers.measure(trained, arguments.envpool, arguments.jax),
        ("driver", "ml45", "start"): lambda: commands.measure(paper, chosen),
        ("tenfold",): lambda: scaling.tenfold(paper),
        ("goals",): lambda: scaling.memory_against_goals(paper),
        ("cluster",): lambda: cluster.measure(paper),
    }

    sizes = f"Trained: {trained.describe()}\nUntrained: {paper.describe()}"
    print(f"{hardware()}\n\n{sizes}\n\n{HEADER}", flush=True)
    durations = []
    for group, measure in groups.items():
        if names := sorted(chosen.intersection(group)):
            start = time.perf_counter()
            # Printed as they come, so that a late failure loses none of them.
            print(*measure(), sep="\n", flush=True)
            durations.append(f"{'+'.join(names)} {time.perf_counter() - start:.0f} s")
    print(f"\nMeasured in: {', '.join(durations)}.")


if __name__ == "__main__":
    main()
