"""A policy and the rule by which it adapts."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call

from metarl.advantages import AdvantageEstimator
from metarl.algos.gradient.inner_objectives import InnerObjective
from metarl.algos.gradient.reward_aware_rate import RewardAwareRate
from metarl.algos.gradient.samples import Phase, TaskSample
from metarl.algos.gradient.settings import MAMLSettings
from metarl.baselines import Baseline, RandomFeatureBaseline, linear_baseline
from metarl.episodes import EpisodeBatch
from metarl.optimizers import DifferentiableSGD
from metarl.parameters import Parameters, update_module_params
from metarl.policies import Distribution, Policy
from metarl.policies.distributions import detached

UNCALIBRATED_RATE = 0.1


class Prediction(NamedTuple):
    """A policy on the N steps of a phase."""

    distribution: Distribution
    log_probs: Tensor  # (N,), of the actions taken


class Learner(nn.Module):
    """Holds the meta-parameters: the policy's θ and, if they are learned, the inner rates α."""

    def __init__(
        self,
        policy: Policy,
        settings: MAMLSettings,
        objective: InnerObjective,
        first_order: bool,
        baseline: Baseline = linear_baseline,
        adapts: Callable[[str], bool] = lambda name: True,
        meta_learns: Callable[[str], bool] = lambda name: True,
    ) -> None:
        super().__init__()
        self.policy = policy
        self.objective = objective
        self.first_order = first_order
        self.inner_lr = UNCALIBRATED_RATE if settings.inner_lr == "auto" else settings.inner_lr
        self.trained_steps = settings.inner_steps
        theta = self.initial_parameters()
        self.adapted_names = list(filter(adapts, theta))
        self.learned_names = list(filter(meta_learns, theta))
        # α = inner_lr · exp(·) stays positive, and moves by factors whatever its size.
        rated = self.adapted_names if settings.learn_inner_lr else []
        self.log_rate_factors = nn.ParameterList(torch.zeros_like(theta[name]) for name in rated)
        self.reward_aware_rate = (
            RewardAwareRate(next(policy.parameters())) if settings.reward_aware_rate else None
        )
        inner_discount = settings.inner_discount
        self.inner_advantages = _estimator(
            settings,
            baseline,
            settings.discount if inner_discount is None else inner_discount,
            settings.normalize_inner_advantages,
        )
        self.outer_advantages = _estimator(
            settings, baseline, settings.discount, settings.normalize_outer_advantages
        )

    def initial_parameters(self) -> Parameters:
        return {name: p for name, p in self.policy.named_parameters() if p.requires_grad}

    def meta_parameters(self) -> list[Tensor]:
        """What the outer step changes: the policy's share first, then any rates."""
        theta = self.initial_parameters()
        slope = [self.reward_aware_rate.slope] if self.reward_aware_rate else []
        return [*(theta[name] for name in self.learned_names), *self.log_rate_factors, *slope]

    def predict(self, parameters: Parameters, episodes: EpisodeBatch) -> Prediction:
        distribution = functional_call(self.policy, parameters, (episodes.observations,))
        return Prediction(distribution, distribution.log_prob(episodes.actions))

    def ascend(
        self,
        parameters: Parameters,
        objective: Tensor,
        episodes: EpisodeBatch | None = None,
        *,
        create_graph: bool = False,
        retain_graph: bool = False,
    ) -> Parameters:
        """The inner step, θ′ = θ + α ∇θ objective (Finn et al., 2017, algorithm 3, line 7).

        A reward-aware α reads the objective's `episodes`, and without them stays as it is.
        """
        gradients = torch.autograd.grad(
            -objective,
            [parameters[name] for name in self.adapted_names],
            create_graph=create_graph,
            retain_graph=retain_graph or create_graph,
            allow_unused=True,
        )
        optimizer = DifferentiableSGD(self.policy, self._rates(episodes))
        return optimizer.descend(parameters, dict(zip(self.adapted_names, gradients, strict=True)))

    def replay_step(
        self, parameters: Parameters, phase: Phase, *, differentiable: bool = True
    ) -> tuple[Parameters, Prediction]:
        """Take the inner step on a stored phase again, from parameters that may have moved."""
        prediction = self.predict(parameters, phase.episodes)
        adapted = self.ascend(
            parameters,
            self.objective(prediction.log_probs, phase),
            phase.episodes,
            create_graph=differentiable and not self.first_order,
            retain_graph=differentiable,
        )
        return adapted, prediction

    def phase(
        self, parameters: Parameters, episodes: EpisodeBatch, estimator: AdvantageEstimator
    ) -> tuple[Phase, Tensor]:
        """The record of a batch that these parameters drew, and its live (N,) log-probabilities."""
        distribution, log_probs = self.predict(parameters, episodes)
        advantages = estimator(episodes)
        phase = Phase(
            episodes,
            {name: theta.detach() for name, theta in parameters.items()},
            detached(distribution),
            log_probs.detach(),
            advantages.values[0].to(log_probs.dtype),
            float(advantages.scale),
        )
        return phase, log_probs

    def adapt(
        self, draw: Callable[[Policy, int], EpisodeBatch], steps: int, name: str = ""
    ) -> TaskSample:
        """Adapt on batches that come from `draw(policy, step)`, and not from a task family."""
        from metarl.algos.gradient.agent import GradientAgent  # which imports this module

        agent = GradientAgent(self)
        for step in range(steps + 1):
            agent.observe(draw(agent.policy, step))
            if step < steps:
                agent.adapt()
        return agent.sample(name)

    def policy_with(self, parameters: Parameters) -> Policy:
        """A separate policy that has these parameters."""
        policy = copy.deepcopy(self.policy)
        update_module_params(policy, {k: nn.Parameter(v) for k, v in parameters.items()})
        return policy

    def twin(self) -> Self:
        """A learner with the same tensors in modules of its own, for use in another thread.

        `functional_call` puts its arguments into the module for the length of the call.
        """
        return copy.deepcopy(self, {id(x): x for x in (*self.parameters(), *self.buffers())})

    def _rates(self, episodes: EpisodeBatch | None) -> float | Parameters:
        rate: float | Tensor = self.inner_lr
        if self.reward_aware_rate and episodes is not None:
            rate = rate * self.reward_aware_rate(episodes.rewards.mean())
        if self.log_rate_factors:
            factors = zip(self.adapted_names, self.log_rate_factors, strict=True)
            return {name: rate * factor.exp() for name, factor in factors}
        return dict.fromkeys(self.adapted_names, rate) if isinstance(rate, Tensor) else rate


def _estimator(
    settings: MAMLSettings, baseline: Baseline, discount: float, normalize: bool
) -> AdvantageEstimator:
    # A subclass's own baseline wins over a preset's.
    if settings.value_baseline == "random-features" and baseline is linear_baseline:
        baseline = RandomFeatureBaseline(discount)
    has_baseline = settings.value_baseline != "none"
    return AdvantageEstimator(discount, settings.gae_lambda, has_baseline and baseline, normalize)
