"""The projection layers' forward and backward pass, beside a policy's on the same states.

    python benchmarks/projections.py [--states 25000 100000 400000] [--repeats 5] [--full]

Every state has its own scale and lies outside both bounds. Times are the process's CPU time with
one torch thread, the best of the repeats. A constant time per state means linear growth.
"""

import argparse
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from metarl.projections import (
    FrobeniusProjectionLayer,
    KLProjectionLayer,
    ProjectionLayer,
    WassersteinProjectionLayer,
)

OBSERVATION_SIZE, HIDDEN_SIZE, ACTION_SIZE = 39, 100, 4  # a Meta-World policy
MEAN_BOUND, COV_BOUND = 0.03, 1e-3
LAYERS: dict[str, type[ProjectionLayer]] = {
    "KL": KLProjectionLayer,
    "Wasserstein": WassersteinProjectionLayer,
    "Frobenius": FrobeniusProjectionLayer,
}


def best_seconds(run: Callable[[], object], repeats: int) -> float:
    run()  # warm-up
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        run()
        seconds.append(time.process_time() - start)
    return min(seconds)


def policy_pass(states: int) -> Callable[[], object]:
    policy = nn.Sequential(
        nn.Linear(OBSERVATION_SIZE, HIDDEN_SIZE),
        nn.Tanh(),
        nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
        nn.Tanh(),
        nn.Linear(HIDDEN_SIZE, ACTION_SIZE),
    )
    observations = torch.randn(states, OBSERVATION_SIZE)
    return lambda: torch.autograd.grad(policy(observations).sum(), list(policy.parameters()))


def gaussians_apart(states: int, full: bool) -> list[tuple[Tensor, Tensor]]:
    """A new and an old Gaussian whose means and scales differ in every state and dimension."""
    shape = (states, ACTION_SIZE)
    old_mean, old_scale = torch.randn(shape), 0.5 + torch.rand(shape)

    def change() -> Tensor:
        return (0.3 + torch.rand(shape)) * (2 * torch.randint(2, shape) - 1)

    gaussians = [
        (old_mean + old_scale * change(), old_scale * change().exp()),
        (old_mean, old_scale),
    ]
    if not full:
        return gaussians
    return [
        (mean, scale.diag_embed() + 0.05 * torch.randn(*shape, ACTION_SIZE).tril(-1))
        for mean, scale in gaussians
    ]


def layer_pass(layer: ProjectionLayer, states: int, full: bool) -> Callable[[], object]:
    p, q = gaussians_apart(states, full)
    mean_distance, cov_distance = layer.distances(p, q)
    assert mean_distance.min() > layer.mean_bound and cov_distance.min() > layer.cov_bound
    inputs = [part.requires_grad_() for part in p]

    def run() -> object:
        mean, scale = layer(p, q)
        return torch.autograd.grad(mean.sum() + scale.sum(), inputs)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--states", type=int, nargs="+", default=[25_000, 100_000, 400_000])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--full", action="store_true", help="Cholesky factors, not diagonal scales")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    print("| states | pass | ms | µs per state | time / policy's |\n|--:|---|--:|--:|--:|")
    for states in arguments.states:
        seconds = {"policy": best_seconds(policy_pass(states), arguments.repeats)}
        for name, layer_class in LAYERS.items():
            run = layer_pass(layer_class(MEAN_BOUND, COV_BOUND), states, arguments.full)
            seconds[name] = best_seconds(run, arguments.repeats)
        for name, taken in seconds.items():
            print(
                f"| {states:,} | {name} | {1e3 * taken:.1f} | {1e6 * taken / states:.2f} "
                f"| {taken / seconds['policy']:.2f} |"
            )


if __name__ == "__main__":
    main()
