"""Policies: modules from (N, D) observations to a distribution over actions."""

from metarl.policies.acting import ListeningActor
from metarl.policies.base import Policy
from metarl.policies.context import ContextPolicy, SquashedPolicy
from metarl.policies.distributions import Categorical, Distribution, Gaussian
from metarl.policies.memory import MemoryPolicy
from metarl.policies.mlp import CategoricalMLPPolicy, GaussianMLPPolicy, MLPPolicy, PolicySettings
from metarl.policies.recurrent import BeliefPolicy, RecurrentPolicy
from metarl.policies.transformer import TransformerPolicy

__all__ = [
    "BeliefPolicy",
    "Categorical",
    "CategoricalMLPPolicy",
    "ContextPolicy",
    "Distribution",
    "Gaussian",
    "GaussianMLPPolicy",
    "ListeningActor",
    "MLPPolicy",
    "MemoryPolicy",
    "Policy",
    "PolicySettings",
    "RecurrentPolicy",
    "SquashedPolicy",
    "TransformerPolicy",
]
