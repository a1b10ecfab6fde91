"""The meta-optimizer whose trust region is a projection layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from metarl.algos.gradient.inner_objectives import likelihood_ratio
from metarl.algos.gradient.meta_objective import MetaObjective
from metarl.algos.gradient.meta_optimizers import Adam
from metarl.algos.gradient.samples import Phase, Prediction
from metarl.algos.gradient.settings import OuterStepSettings
from metarl.divergences import covariance_kl, mean_kl
from metarl.policies.distributions import Gaussian, detached
from metarl.projections import (
    FrobeniusProjectionLayer,
    KLProjectionLayer,
    WassersteinProjectionLayer,
)

LAYERS: dict[str, Any] = {
    "kl": KLProjectionLayer,
    "wasserstein": WassersteinProjectionLayer,
    "frobenius": FrobeniusProjectionLayer,
}


class ProjectedAdam(Adam):
    """Adam steps on each task's adapted policy, projected against the one that sampled.

    The projection exists only inside the loss. The network samples next, so a penalty pulls it
    towards its projection, and the logs show both.
    """

    def __init__(self, parameters: Sequence[Tensor], settings: OuterStepSettings) -> None:
        super().__init__(parameters, settings)
        self._layer = LAYERS[settings.projection](settings.mean_bound, settings.cov_bound)

    @property
    def steps(self) -> int:
        return self.settings.outer_steps

    def outer_loss(self, predictions: Sequence[Prediction], phases: Sequence[Phase]) -> Tensor:
        network, outer = predictions[-1].distribution, phases[-1]
        if not all(tensor.isfinite().all() for tensor in network):
            return predictions[-1].log_probs.sum() * torch.nan  # `Adam.step` takes the step back
        projected = Gaussian(*self._layer(network, outer.distribution))
        gain = likelihood_ratio(projected.log_prob(outer.episodes.actions), outer)
        gap = sum(part.mean() for part in self._layer.distances(network, detached(projected)))
        return self.settings.projection_penalty * gap - gain

    def step(self, objective: MetaObjective) -> dict[str, float]:
        super().step(objective)
        old = [phases[-1].distribution for phases in objective.phases]
        network = objective.evaluate().adapted
        projected = [Gaussian(*self._layer(p, q)) for p, q in zip(network, old, strict=True)]
        return _kl_columns("Projected", projected, old) | _kl_columns("Network", network, old)


def _kl_columns(prefix: str, new: Sequence[Any], old: Sequence[Any]) -> dict[str, float]:
    """The two terms of `gaussian_kl`, as the KL layer bounds them, but state by state."""
    pairs = list(zip(new, old, strict=True))
    terms = {
        "MeanKL": [mean_kl(p.mean, q.mean, q.scale) for p, q in pairs],
        "CovKL": [covariance_kl(p.scale, q.scale) for p, q in pairs],
    }
    columns = {}
    for name, tasks in terms.items():
        columns[f"{prefix}/{name}"] = torch.stack([task.mean() for task in tasks]).mean().item()
        columns[f"{prefix}/Max{name}"] = torch.cat(tasks).max().item()
    return columns
