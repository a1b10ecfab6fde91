"""Runs garage's own MAML-TRPO on pickled cases, for test_garage.py: `garage_maml IN OUT`.

Each known difference from garage has one repair, which a case can leave out. The inner step, the
losses, the KL, the Hessian product, CG and the step's length are garage's code, unchanged.
"""

import pickle
import sys
from pathlib import Path
from unittest.mock import patch

from tests.reference.garage_bridge import Replay, garage_policy

# isort: split
import numpy as np
import torch
from garage.np.baselines import LinearFeatureBaseline
from garage.torch import filter_valids
from garage.torch.algos import MAMLTRPO
from garage.torch.optimizers import conjugate_gradient_optimizer
from garage.torch.value_functions import GaussianMLPValueFunction
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def fit_the_baseline(algo, case):
    """Its value function is never trained. Fit its own linear baseline to each batch instead."""
    process = algo._process_samples

    def with_baselines(episodes):
        batch = process(episodes)
        values = torch.zeros_like(batch.rewards)
        if case["settings"].value_baseline == "linear":
            baseline = LinearFeatureBaseline(None, reg_coeff=0)
            baseline.fit(batch.paths)
            for row, path in zip(values, batch.paths, strict=True):
                row[: len(path["rewards"])] = torch.from_numpy(baseline.predict(path))
        return batch._replace(baselines=values)

    algo._process_samples = with_baselines


def divide_by_the_deviation(algo, case):
    """It divides advantages by their variance."""
    inner = algo._inner_algo
    inner._center_adv, raw_advantages = False, inner._compute_advantage

    def standardised(*batch):
        advantages = raw_advantages(*batch)
        return (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)

    inner._compute_advantage = standardised


def drop_padding_from_the_kl(algo, case):
    """Its KL is a mean over padded observations."""
    inner, process = algo._inner_algo, algo._process_samples
    kl, lengths = inner._compute_kl_constraint, {}

    def noting_lengths(episodes):
        batch = process(episodes)
        lengths[batch.observations] = batch.valids
        return batch

    algo._process_samples = noting_lengths
    inner._compute_kl_constraint = lambda obs: kl(torch.cat(filter_valids(obs, lengths[obs])))


def take_later_inner_steps(algo, case):
    """Stepped parameters are not leaves and get no `.grad`, so the next step skips them."""
    step = algo._inner_optimizer.step

    def retaining_gradients():
        step()
        for parameter in algo.policy.parameters():
            if parameter.requires_grad:
                parameter.retain_grad()

    algo._inner_optimizer.step = retaining_gradients


REPAIRS = {
    "baseline": fit_the_baseline,
    "variance": divide_by_the_deviation,
    "padding": drop_padding_from_the_kl,
    "later steps": take_later_inner_steps,
}


def build(case, replay):
    ours, settings = case["policy"], case["settings"]
    policy = garage_policy(ours)
    # Its Gaussian has one deviation for all action dimensions. A vector broadcasts just as well.
    policy._module._init_std = torch.nn.Parameter(ours.scale_bias.detach().clone())
    algo = MAMLTRPO(
        env=replay,
        policy=policy,
        value_function=GaussianMLPValueFunction(replay.spec),
        sampler=None,
        task_sampler=replay,
        inner_lr=settings.inner_lr,
        max_kl_step=settings.max_kl,
        discount=settings.discount,
        gae_lambda=settings.gae_lambda,
        meta_batch_size=len(case["samples"]),
        num_grad_updates=settings.inner_steps,
    )
    for fault, repair in REPAIRS.items():
        if fault != case["unrepaired"]:
            repair(algo, case)
    return algo


def measure(case):
    replay = Replay(case["samples"], case["policy"].spec)
    algo = build(case, replay)
    parameters = list(algo.policy.parameters())
    start = parameters_to_vector(parameters).detach()
    assert torch.equal(start, parameters_to_vector(case["policy"].parameters()))

    # The first lines of its `_train_once`.
    batch = algo._obtain_samples(replay)
    loss = algo._compute_meta_loss(*batch)
    algo._meta_optimizer.zero_grad()
    loss.backward()
    figures = {"gradient": parameters_to_vector(p.grad for p in parameters)}

    solve = conjugate_gradient_optimizer._conjugate_gradient

    def noting_the_direction(product, gradient, steps):
        figures["fisher product"] = product(case["move"])
        figures["three cg steps"] = solve(product, gradient, 3)
        figures["direction"] = solve(product, gradient, steps)
        return figures["direction"]

    # The line search is left out: garage's loss has no ratio, so it accepts other steps.
    with (
        patch.object(conjugate_gradient_optimizer, "_conjugate_gradient", noting_the_direction),
        patch.object(algo._meta_optimizer, "_backtracking_line_search") as line_search,
    ):
        algo._meta_optimize(*batch)
    figures["step"] = line_search.call_args.args[1]

    figures["kl"] = algo._compute_kl_constraint(*batch)
    vector_to_parameters(start + case["move"], parameters)
    figures["moved kl"] = algo._compute_kl_constraint(*batch)
    return {name: np.array(value.detach()) for name, value in figures.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    torch.float = torch.float64  # its GAE filter names the type
    torch.manual_seed(0)
    cases = pickle.loads(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[2]).write_bytes(pickle.dumps({key: measure(c) for key, c in cases.items()}))
