"""The inner step's optimizer and TRPO's, free of anything about reinforcement learning."""

from metarl.optimizers.conjugate_gradient import ConjugateGradientOptimizer, cg
from metarl.optimizers.differentiable_sgd import DifferentiableSGD

__all__ = ["ConjugateGradientOptimizer", "DifferentiableSGD", "cg"]
