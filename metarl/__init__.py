"""Gradient-based meta-reinforcement learning: SG-MRL, MAML and their relatives."""

import importlib
from typing import Any

# Imported on first use, so that a worker loads neither the logging nor the plotting stack.
_EXPORTS = {
    "advantages": ["discount_cumsum"],
    "algos": ["DiCE", "EMAML", "FOMAML", "LVC", "MAML", "ProMP", "SGMRL"],
    "analysis.gradients": ["exact_gradients", "sampled_gradients"],
    "analysis.metaworld_agent": ["MetaWorldAgent"],
    "divergences": ["categorical_kl", "gaussian_kl"],
    "envs.registry": ["make_family"],
    "envs.task_update": ["SetTaskUpdate"],
    "envs.user": ["as_family"],
    "episodes": ["EpisodeBatch"],
    "errors": ["RunError", "UsageError"],
    "experiment.context": ["ExperimentContext", "wrap_experiment"],
    "experiment.meta_evaluator": ["MetaEvaluator"],
    "experiment.runner": ["LocalRunner"],
    "experiment.trained_run": ["TrainedRun", "load_run"],
    "optimizers": ["ConjugateGradientOptimizer", "DifferentiableSGD", "cg"],
    "parameters": [
        "compute_flat_grad",
        "get_flat_grad_from",
        "get_flat_params_from",
        "get_gradients",
        "set_flat_params_to",
        "set_gradients",
        "to_device",
        "update_module_params",
    ],
    "policies": ["CategoricalMLPPolicy", "GaussianMLPPolicy", "Policy"],
    "projections": [
        "EntropyProjectionLayer",
        "FrobeniusProjectionLayer",
        "KLProjectionLayer",
        "WassersteinProjectionLayer",
    ],
    "seeding": ["set_seed"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'metarl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"metarl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
