"""The outer step: which outer loss is used, and how it is lowered."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from metarl.algos.gradient.meta_objective import MetaObjective, surrogate_loss
from metarl.algos.gradient.samples import Phase, Prediction
from metarl.algos.gradient.settings import OuterStepSettings
from metarl.optimizers import ConjugateGradientOptimizer
from metarl.optimizers.conjugate_gradient import LinearMap
from metarl.parameters import assign_flat, flatten, unflatten


class MetaOptimizer(ABC):
    # One task's loss, from the current policies' predictions on each of its phases.
    outer_loss: Any = staticmethod(surrogate_loss)

    def __init__(self, parameters: Sequence[Tensor], settings: OuterStepSettings) -> None:
        self.parameters = parameters
        self.settings = settings

    @abstractmethod
    def step(self, objective: MetaObjective) -> dict[str, float]:
        """Update the parameters, and return any log columns of this optimizer's own."""

    def change(self, **settings: Any) -> None:
        self.settings = replace(self.settings, **settings)

    def metric(self, objective: MetaObjective) -> LinearMap:
        """From a gradient to the direction of its step. x·metric(x) is its squared length."""
        return lambda gradient: gradient

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        pass

    def _set_gradient(self, gradient: Tensor) -> None:
        parts = unflatten(gradient, self.parameters)
        for parameter, part in zip(self.parameters, parts, strict=True):
            parameter.grad = part


class TRPO(MetaOptimizer):
    """A natural-gradient step that keeps the adapted policies' mean KL within `max_kl`.

    Schulman et al. (2015), equation 14 and appendix C.
    """

    def metric(self, objective: MetaObjective) -> LinearMap:
        def solve(gradient: Tensor) -> Tensor:
            for known, direction in objective.solved:
                if torch.equal(known, gradient):
                    return direction
            direction = self._optimizer().solve(self._fisher_product(objective), gradient)
            objective.solved.append((gradient, direction))
            return direction

        return solve

    def step(self, objective: MetaObjective) -> dict[str, float]:
        optimizer, weight = self._optimizer(), self.settings.initial_kl_weight

        def constraint() -> Tensor:
            evaluation = objective.evaluate()
            return evaluation.kl + weight * evaluation.initial_kl

        self._set_gradient(objective.gradient())
        known = self._fisher_product(objective), self.metric(objective)(objective.gradient())
        optimizer.step(lambda: objective.evaluate().loss, constraint, *known)
        optimizer.zero_grad()
        return {}

    def _optimizer(self) -> ConjugateGradientOptimizer:
        settings = self.settings
        return ConjugateGradientOptimizer(self.parameters, settings.max_kl, settings.cg_steps)

    def _fisher_product(self, objective: MetaObjective) -> LinearMap:
        settings = self.settings
        if objective.fisher is None:
            share, weight = settings.fisher_subsample, settings.initial_kl_weight
            objective.fisher = objective.fisher_product(share, weight)
        return objective.fisher


class Adam(MetaOptimizer):
    """One Adam step on each batch."""

    def __init__(self, parameters: Sequence[Tensor], settings: OuterStepSettings) -> None:
        super().__init__(parameters, settings)
        self._adam = torch.optim.Adam(parameters, settings.outer_lr)

    @property
    def steps(self) -> int:
        return 1

    def change(self, **settings: Any) -> None:
        super().change(**settings)
        if "outer_lr" in settings:
            self._adam.param_groups[0]["lr"] = self.settings.outer_lr

    def step(self, objective: MetaObjective) -> dict[str, float]:
        for remaining in reversed(range(self.steps)):
            start, gradient = flatten(self.parameters).detach(), objective.gradient()
            # Adam keeps the square, and one overflow would stay in its state for good.
            if not gradient.square().isfinite().all():
                break
            self._set_gradient(gradient)
            self._adam.step()
            if not objective.evaluate(with_gradient=remaining > 0).loss.isfinite():
                assign_flat(self.parameters, start)
                break
        self._adam.zero_grad()
        return {}

    def state_dict(self) -> dict[str, Any]:
        return self._adam.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state)


class PPO(Adam):
    """ProMP's step: Adam on a clipped outer loss, with a penalty on the KL before adaptation.

    Rothfuss et al. (2019), equation 13.
    """

    @property
    def steps(self) -> int:
        return self.settings.outer_steps

    def outer_loss(self, predictions: Sequence[Prediction], phases: Sequence[Phase]) -> Tensor:
        ratios = (predictions[-1].log_probs - phases[-1].log_probs).exp()
        clipped = ratios.clamp(1 - self.settings.clip_range, 1 + self.settings.clip_range)
        advantages = phases[-1].advantages
        inner_kls = [
            phase.distribution.kl(prediction.distribution).mean()
            for prediction, phase in zip(predictions[:-1], phases[:-1], strict=True)
        ]
        gain = torch.minimum(ratios * advantages, clipped * advantages).mean()
        penalty = torch.stack(inner_kls).mean() if inner_kls else 0.0
        return self.settings.kl_penalty * penalty - gain
