"""Policies: modules from (N, D) observations to a distribution over actions."""

from metarl.policies.acting import ListeningActor
from metarl.policies.base import Policy
from metarl.policies.context import ContextPolicy, SquashedPolicy
from metarl.policies.distributions import Categorical, Distribution, Gaussian
from metarl.policies.mlp import CategoricalMLPPolicy, GaussianMLPPolicy, MLPPolicy, PolicySettings
from metarl.policies.recurrent import RecurrentPolicy

__all__ = [
    "Categorical",
    "CategoricalMLPPolicy",
    "ContextPolicy",
    "Distribution",
    "Gaussian",
    "GaussianMLPPolicy",
    "ListeningActor",
    "MLPPolicy",
    "Policy",
    "PolicySettings",
    "RecurrentPolicy",
    "SquashedPolicy",
]
