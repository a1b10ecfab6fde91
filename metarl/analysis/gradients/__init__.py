"""Measuring meta-gradient estimators: exactly on a small MDP, or by sampling on a benchmark."""

from metarl.analysis.gradients.exact import ExactGradients, exact_gradients
from metarl.analysis.gradients.mdp import TabularMDP, read_mdp
from metarl.analysis.gradients.sampled import SampledGradients, sampled_gradients

__all__ = [
    "ExactGradients",
    "SampledGradients",
    "TabularMDP",
    "exact_gradients",
    "read_mdp",
    "sampled_gradients",
]
