"""Our MAML-TRPO against garage 2021.3.0's, in float64, on fixed episodes of unequal length."""

import pickle
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import torch

from metarl import (
    FOMAML,
    LVC,
    MAML,
    ConjugateGradientOptimizer,
    GaussianMLPPolicy,
    cg,
    get_flat_params_from,
    make_family,
    set_flat_params_to,
    set_seed,
)
from metarl.algos.gradient.agent import sample_from
from metarl.parameters import unflatten
from metarl.sampling.rollout import rollout

pytestmark = pytest.mark.slow

LENGTHS = torch.tensor([12, 5, 9, 12, 3, 8])
COMMON = {"inner_lr": 0.1, "discount": 0.95, "gae_lambda": 0.9}
SETTINGS = {
    "one step": {"value_baseline": "none"},
    "two steps": {"value_baseline": "none", "inner_steps": 2},
    "linear baseline": {"value_baseline": "linear"},
}
# Relative errors. Our baseline's ridge, which garage's fit lacks here, sets the last one.
TOLERANCES = {"one step": 1e-11, "two steps": 1e-11, "linear baseline": 1e-6}
# Ten CG steps magnify rounding from 1e-16 to about 1e-6. Three do not, and are held to the above.
SOLVED_TOLERANCE = 1e-4
COMPARED = ["gradient", "moved kl", "fisher product", "three cg steps", "direction", "step"]
# Each of garage's faults, with a case and a figure that show it.
FAULTS = {
    "baseline": ("linear baseline", "gradient"),
    "variance": ("one step", "gradient"),
    "padding": ("one step", "moved kl"),
    "later steps": ("two steps", "gradient"),
}


def make_case(name, unrepaired=None):
    set_seed(3)
    family = make_family("navigation", max_episode_length=int(LENGTHS.max()))
    policy = GaussianMLPPolicy(family.spec, hidden_sizes=(8, 6), init_std=0.7, min_std=0).double()
    rng = np.random.default_rng(0)

    def noise(scale):
        return scale * torch.from_numpy(rng.standard_normal(len(get_flat_params_from(policy))))

    # Zero biases and equal deviations could hide a mix-up.
    set_flat_params_to(policy, get_flat_params_from(policy) + noise(0.1))
    algo = MAML(policy, **COMMON, **SETTINGS[name])

    def sample(slot, task):
        def draw(policy, step):
            episodes = rollout(family, task, (1, slot, step), policy=policy, episodes=len(LENGTHS))
            kept = torch.arange(episodes.mask.shape[1]) < LENGTHS.roll(slot + step)[:, None]
            return episodes.select(episodes.unpad(kept).nonzero()[:, 0])

        return sample_from(algo.learner, draw, algo.settings.inner_steps)

    samples = [sample(*numbered) for numbered in enumerate(family.sample_tasks(3, rng))]
    case = {"policy": policy, "settings": algo.settings, "samples": samples}
    return case | {"move": noise(0.05), "unrepaired": unrepaired}


def our_figures(name, algorithm=MAML):
    case = make_case(name)
    policy, settings = case["policy"], case["settings"]
    objective = algorithm(policy, **settings.as_dict()).meta_objective(case["samples"])
    gradient, fisher = objective.gradient(), objective.fisher_product()
    optimizer = ConjugateGradientOptimizer(objective.parameters, settings.max_kl)
    for parameter, part in zip(
        optimizer.params, unflatten(gradient, optimizer.params), strict=True
    ):
        parameter.grad = part

    def damped(vector):
        return fisher(vector) + optimizer.hvp_reg_coeff * vector

    figures = {
        "gradient": gradient,
        "fisher product": damped(case["move"]),
        "three cg steps": cg(damped, gradient, 3),
        "direction": cg(damped, gradient, settings.cg_steps),
        "step": optimizer.full_step(fisher),
        "kl": objective.evaluate().kl,
    }
    set_flat_params_to(policy, get_flat_params_from(policy) + case["move"])
    figures["moved kl"] = objective.evaluate().kl
    return {name: value.detach().numpy() for name, value in figures.items()}


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.fixture(scope="module")
def garage(tmp_path_factory):
    """garage's figures: by case with every fault repaired, and by fault with that one left in."""
    assert version("garage") == "2021.3.0"
    cases = {name: make_case(name) for name in SETTINGS}
    cases |= {fault: make_case(name, fault) for fault, (name, _) in FAULTS.items()}
    folder = tmp_path_factory.mktemp("garage")
    (folder / "cases").write_bytes(pickle.dumps(cases))
    result = subprocess.run(
        [sys.executable, "-m", "tests.reference.garage_maml", folder / "cases", folder / "figures"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return pickle.loads((folder / "figures").read_bytes())


@pytest.mark.parametrize("name", SETTINGS)
def test_gradient_kl_and_direction_are_garages(garage, name):
    ours, theirs = our_figures(name), garage[name]
    assert abs(ours["kl"]) < 1e-14 and abs(theirs["kl"]) < 1e-14 and theirs["moved kl"] > 1e-3
    for figure in COMPARED:
        tolerance = SOLVED_TOLERANCE if figure in ("direction", "step") else TOLERANCES[name]
        assert relative_error(ours[figure], theirs[figure]) < tolerance, figure


def test_each_fault_left_in_garage_breaks_the_agreement(garage):
    for fault, (name, figure) in FAULTS.items():
        error = relative_error(our_figures(name)[figure], garage[fault][figure])
        assert error > 1e4 * TOLERANCES[name], fault


def test_other_second_derivatives_break_the_agreement(garage):
    """These two adapt exactly as MAML does."""
    for algorithm in (FOMAML, LVC):
        ours = our_figures("one step", algorithm)
        for figure in ("gradient", "fisher product", "direction", "step"):
            assert relative_error(ours[figure], garage["one step"][figure]) > 1e-2, figure
