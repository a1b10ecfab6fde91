"""A policy and the rule by which it adapts."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call

from metarl.advantages import AdvantageEstimator
from metarl.algos.gradient.inner_objectives import InnerObjective
from metarl.algos.gradient.reward_aware_rate import RewardAwareRate
from metarl.algos.gradient.samples import Phase, Prediction
from metarl.algos.gradient.settings import MAMLSettings
from metarl.algos.gradient.stacks import (
    MOST_ACTIVATIONS,
    MOST_PARAMETERS,
    Stack,
    Steps,
    chunks,
    for_each_task,
    repeated,
    unstacked,
)
from metarl.algos.value_baselines import named_baseline
from metarl.baselines import Baseline, linear_baseline
from metarl.episodes import EpisodeBatch
from metarl.optimizers import DifferentiableSGD
from metarl.parameters import Parameters, update_module_params
from metarl.policies import Policy
from metarl.policies.distributions import detached

UNCALIBRATED_RATE = 0.1
NARROWEST = 32  # a step costs at least as much memory as in a layer this wide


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
        self.stack_limit = self._stack_limit()
        self.set_advantages(settings, baseline)

    def set_advantages(self, settings: MAMLSettings, baseline: Baseline) -> None:
        outer = settings.discount, settings.normalize_outer_advantages
        discount = settings.discount if settings.inner_discount is None else settings.inner_discount
        inner = discount, settings.normalize_inner_advantages
        self.inner_advantages = _estimator(settings, baseline, *inner)
        self.outer_advantages = _estimator(settings, baseline, *outer)

    def initial_parameters(self) -> Parameters:
        return {name: p for name, p in self.policy.named_parameters() if p.requires_grad}

    def meta_parameters(self) -> list[Tensor]:
        """What the outer step changes: the policy's share first, then any rates."""
        theta = self.initial_parameters()
        slope = [self.reward_aware_rate.slope] if self.reward_aware_rate else []
        return [*(theta[name] for name in self.learned_names), *self.log_rate_factors, *slope]

    def chunks(self, steps: Sequence[int], tasks_each: int = 1) -> Iterator[slice]:
        """Runs of tasks, with so many steps each, that share their passes through the network."""
        theta = list(self.policy.parameters())
        width = max((len(p) for p in theta if p.ndim), default=1)
        most_steps = MOST_ACTIVATIONS.get(theta[0].device.type, 0) // max(width, NARROWEST)
        return chunks(steps, max(1, self.stack_limit // tasks_each), most_steps)

    def predict(self, parameters: Parameters, steps: Steps) -> Prediction:
        """For T tasks, each with its own row of the (T, ...) parameters."""

        def predict(parameters: Parameters, observations: Tensor, actions: Tensor) -> Prediction:
            distribution = functional_call(self.policy, parameters, (observations,))
            return Prediction(distribution, distribution.log_prob(actions))

        return for_each_task(predict, len(steps), parameters, steps.observations, steps.actions)

    def ascend(
        self,
        parameters: Parameters,
        objective: Tensor,
        mean_rewards: Tensor | None = None,
        *,
        create_graph: bool = False,
        retain_graph: bool = False,
    ) -> Parameters:
        """The inner step, θ′ = θ + α ∇θ objective (Finn et al., 2017, algorithm 3, line 7).

        A reward-aware α reads the tasks' (T,) mean rewards.
        """
        gradients = torch.autograd.grad(
            -objective,
            [parameters[name] for name in self.adapted_names],
            create_graph=create_graph,
            retain_graph=retain_graph or create_graph,
            allow_unused=True,
        )
        optimizer = DifferentiableSGD(self.policy, self._rates(mean_rewards))
        return optimizer.descend(parameters, dict(zip(self.adapted_names, gradients, strict=True)))

    def replay_step(
        self, parameters: Parameters, stack: Stack, *, differentiable: bool = True
    ) -> tuple[Parameters, Prediction]:
        """Take the inner step on stored phases again, from parameters that may have moved."""
        prediction = self.predict(parameters, stack)
        adapted = self.ascend(
            parameters,
            stack.total(self.objective, prediction.log_probs),
            stack.mean_rewards,
            create_graph=differentiable and not self.first_order,
            retain_graph=differentiable,
        )
        return adapted, prediction

    def record(
        self, parameters: Parameters, batches: Sequence[EpisodeBatch], estimator: AdvantageEstimator
    ) -> tuple[Stack, Tensor]:
        """The phases that (T, ...) parameters drew, and their live (T, N) log-probabilities."""
        steps = Steps(batches)
        distribution, log_probs = self.predict(parameters, steps)
        predictions = steps.split_prediction(Prediction(detached(distribution), log_probs.detach()))
        values, scales = estimator(EpisodeBatch.concatenate(*batches), tasks=len(batches))
        advantages = values[0].to(log_probs.dtype).split([batch.n_steps for batch in batches])
        columns = (batches, unstacked(parameters), *zip(*predictions, strict=True), advantages)
        return Stack(list(map(Phase, *columns, scales[0].tolist()))), log_probs

    def policy_with(self, parameters: Parameters) -> Policy:
        """A separate policy that has these parameters."""
        fixed = (self.policy.spec, self.policy.view, self.policy.settings)
        policy = copy.deepcopy(
            self.policy, {id(x): x for x in (*fixed, *self.initial_parameters().values())}
        )
        update_module_params(policy, {k: nn.Parameter(v) for k, v in parameters.items()})
        return policy

    def twin(self) -> Self:
        """A learner with the same tensors in modules of its own, for use in another thread.

        `functional_call` puts its arguments into the module for the length of the call.
        """
        return copy.deepcopy(self, {id(x): x for x in (*self.parameters(), *self.buffers())})

    def _stack_limit(self) -> int:
        """How many tasks a stack may hold: one, if the policy branches on its tensors' values."""
        theta = repeated(self.initial_parameters(), 2)
        rows = next(self.parameters()).new_ones(2, 2, self.policy.spec.observation_size)
        try:
            with torch.random.fork_rng([]):
                for_each_task(partial(functional_call, self.policy), 2, theta, (rows,))
        except RuntimeError:
            return 1
        return max(1, MOST_PARAMETERS // sum(p.numel() for p in self.policy.parameters()))

    def _rates(self, mean_rewards: Tensor | None) -> Parameters:
        rates: dict[str, Any] = dict.fromkeys(self.adapted_names, self.inner_lr)
        if self.reward_aware_rate and mean_rewards is not None:
            rate, theta = self.inner_lr * self.reward_aware_rate(mean_rewards), self.policy
            rates = {k: rate[(..., *[None] * theta.get_parameter(k).ndim)] for k in rates}
        for name, factor in zip(self.adapted_names, self.log_rate_factors, strict=False):
            rates[name] = rates[name] * factor.exp()
        return rates


def _estimator(
    settings: MAMLSettings, baseline: Baseline, discount: float, normalize: bool
) -> AdvantageEstimator:
    chosen = named_baseline(settings.value_baseline, discount)
    if chosen and baseline is not linear_baseline:  # a subclass's own wins over a preset's
        chosen = baseline
    return AdvantageEstimator(discount, settings.gae_lambda, chosen or False, normalize)
