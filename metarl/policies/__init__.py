"""Policies: modules from (N, D) observations to a distribution over actions."""

from metarl.policies.base import Policy
from metarl.policies.distributions import Categorical, Distribution, Gaussian
from metarl.policies.mlp import CategoricalMLPPolicy, GaussianMLPPolicy, MLPPolicy

__all__ = [
    "Categorical",
    "CategoricalMLPPolicy",
    "Distribution",
    "Gaussian",
    "GaussianMLPPolicy",
    "MLPPolicy",
    "Policy",
]
