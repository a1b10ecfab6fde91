"""Flags for each method and meta-optimizer, with all that a checkpoint has to hold turned on."""

from metarl.algos import ALGORITHMS
from metarl.algos.gradient.maml import META_OPTIMIZERS

STATEFUL = ["--learn-inner-lr", "--normalize-observations", "--evaluate-every", "3"]
STATEFUL += ["--meta-batch-size", "2", "--test-goals", "1", "--final-test-goals", "1"]
SMALL_REPLAY = ["--updates", "3", "--replay-steps", "150", "--training-tasks", "6"]
CASES = {
    **{algo: ["--algo", algo, *STATEFUL] for algo in ALGORITHMS},
    "pearl": ["--algo", "pearl", *SMALL_REPLAY, *STATEFUL],
    "varibad": [
        "--algo",
        "varibad",
        "--decode-transitions",
        "--belief-updates",
        "2",
        *SMALL_REPLAY[2:4],
        *STATEFUL,
    ],
    "transformer": ["--algo", "rl2", "--policy", "transformer", "--chunk-steps", "5", *STATEFUL],
    **{name: ["--meta-optimizer", name, *STATEFUL] for name in META_OPTIMIZERS if name != "trpo"},
    "two-steps": ["--inner-steps", "2", "--fisher-subsample", "0.5", "--covariance", "full"],
    # Large enough for torch to split a sum between threads, if it were allowed to.
    "wide": ["--hidden-sizes", "64", "--episodes-per-task", "400", "--algo", "maml"],
}
