"""A policy and the rule by which it adapts."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call

from metarl.advantages import AdvantageEstimator
from metarl.algos.inner_objectives import InnerObjective
from metarl.algos.samples import Phase, TaskSample
from metarl.envs.base import Task, TaskFamily
from metarl.episodes import EpisodeBatch
from metarl.optimizers import DifferentiableSGD
from metarl.parameters import Parameters, update_module_params
from metarl.policies import Distribution, Policy
from metarl.policies.distributions import detached
from metarl.sampling.rollout import rollout
from metarl.seeding import Seed
from metarl.settings import AlgorithmSettings

# Draws batch number `step` with a policy.
Draw = Callable[[Policy, int], EpisodeBatch]


class Prediction(NamedTuple):
    """A policy on the N steps of a phase."""

    distribution: Distribution
    log_probs: Tensor  # (N,), of the actions taken


class Learner(nn.Module):
    """Holds the meta-parameters: the policy's θ and, if they are learned, the inner rates α."""

    def __init__(
        self,
        policy: Policy,
        settings: AlgorithmSettings,
        objective: InnerObjective,
        first_order: bool,
    ) -> None:
        super().__init__()
        self.policy = policy
        self.objective = objective
        self.first_order = first_order
        self.inner_lr = settings.inner_lr
        self.trained_steps = settings.inner_steps
        # α = inner_lr · exp(·) stays positive, and moves by factors whatever its size.
        learned = self.initial_parameters().values() if settings.learn_inner_lr else []
        self.log_rate_factors = nn.ParameterList(torch.zeros_like(theta) for theta in learned)
        self.inner_advantages, self.outer_advantages = (
            AdvantageEstimator(
                settings.discount, settings.gae_lambda, settings.value_baseline != "none", normalize
            )
            for normalize in (
                settings.normalize_inner_advantages,
                settings.normalize_outer_advantages,
            )
        )

    def initial_parameters(self) -> Parameters:
        return {name: p for name, p in self.policy.named_parameters() if p.requires_grad}

    def meta_parameters(self) -> list[Tensor]:
        return [p for p in self.parameters() if p.requires_grad]

    def predict(self, parameters: Parameters, episodes: EpisodeBatch) -> Prediction:
        distribution = functional_call(self.policy, parameters, (episodes.observations,))
        return Prediction(distribution, distribution.log_prob(episodes.actions))

    def ascend(
        self,
        parameters: Parameters,
        objective: Tensor,
        *,
        create_graph: bool = False,
        retain_graph: bool = False,
    ) -> Parameters:
        """The inner step, θ′ = θ + α ∇θ objective."""
        gradients = torch.autograd.grad(
            -objective,
            list(parameters.values()),
            create_graph=create_graph,
            retain_graph=retain_graph or create_graph,
            allow_unused=True,
        )
        optimizer = DifferentiableSGD(self.policy, self._rates())
        return optimizer.descend(parameters, dict(zip(parameters, gradients, strict=True)))

    def replay_step(
        self, parameters: Parameters, phase: Phase, *, differentiable: bool = True
    ) -> tuple[Parameters, Prediction]:
        """Take the inner step on a stored phase again, from parameters that may have moved."""
        prediction = self.predict(parameters, phase.episodes)
        adapted = self.ascend(
            parameters,
            self.objective(prediction.log_probs, phase),
            create_graph=differentiable and not self.first_order,
            retain_graph=differentiable,
        )
        return adapted, prediction

    @torch.enable_grad()
    def adapt(
        self, draw: Draw, steps: int, name: str = "", *, extra_step_scale: float = 1.0
    ) -> TaskSample:
        """Draw a batch and step on it, `steps` times; then draw one with the adapted policy.

        Steps beyond those of training have their rate multiplied by `extra_step_scale`.
        """
        parameters, phases = self.initial_parameters(), []
        for step in range(steps + 1):
            is_inner = step < steps
            stored = {key: theta.detach().clone() for key, theta in parameters.items()}
            episodes = draw(self.policy_with(stored), step)
            with torch.set_grad_enabled(is_inner):
                distribution, log_probs = self.predict(parameters, episodes)
            advantages = (self.inner_advantages if is_inner else self.outer_advantages)(episodes)
            phases.append(
                Phase(
                    episodes,
                    stored,
                    detached(distribution),
                    log_probs.detach(),
                    advantages.values[0].to(log_probs.dtype),
                    float(advantages.scale),
                )
            )
            if is_inner:
                scale = 1.0 if step < self.trained_steps else extra_step_scale
                parameters = self.ascend(parameters, scale * self.objective(log_probs, phases[-1]))
        adapted = self.predict(phases[-1].parameters, phases[0].episodes).distribution
        return TaskSample(name, phases, phases[0].distribution.kl(adapted).mean().item())

    def sample_task(
        self,
        family: TaskFamily,
        task: Task,
        seed: Seed,
        *,
        episodes: Sequence[int],
        cut_at: int | None = None,
        extra_step_scale: float = 1.0,
    ) -> TaskSample:
        """`adapt` with real rollouts, of `episodes[i]` episodes in batch i.

        Training, meta-testing and evaluation all map this function over their tasks.
        """

        def draw(policy: Policy, step: int) -> EpisodeBatch:
            return rollout(
                family, task, (*seed, step), policy=policy, episodes=episodes[step], cut_at=cut_at
            )

        return self.adapt(draw, len(episodes) - 1, task.name, extra_step_scale=extra_step_scale)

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

    def _rates(self) -> float | Parameters:
        if not self.log_rate_factors:
            return self.inner_lr
        factors = zip(self.initial_parameters(), self.log_rate_factors, strict=True)
        return {name: self.inner_lr * factor.exp() for name, factor in factors}
