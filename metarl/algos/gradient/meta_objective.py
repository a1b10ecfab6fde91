"""One iteration's meta-loss and KL, as functions of the learner's current parameters."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor

from metarl.algos.gradient.fisher import fisher_product
from metarl.algos.gradient.inner_objectives import PER_STEP_OBJECTIVES, likelihood_ratio
from metarl.algos.gradient.learner import Learner
from metarl.algos.gradient.samples import Phase, Prediction, TaskSample
from metarl.algos.gradient.stacks import Stack, repeated
from metarl.optimizers.conjugate_gradient import LinearMap
from metarl.parameters import compute_flat_grad, flatten
from metarl.policies.distributions import Distribution, detached

# A scalar from one task's phases and the current policies' predictions on them.
TaskTerm = Callable[[Sequence[Prediction], Sequence[Phase]], Tensor]
Result = TypeVar("Result")
FISHER_STEPS = 5000


def surrogate_loss(predictions: Sequence[Prediction], phases: Sequence[Phase]) -> Tensor:
    """−mean(ratio · Â) after adaptation."""
    return -likelihood_ratio(predictions[-1].log_probs, phases[-1])


class Evaluation(NamedTuple):
    """Means over the tasks."""

    loss: Tensor
    kl: Tensor  # KL(stored adapted ‖ newly adapted)
    initial_kl: Tensor  # the same before adaptation
    entropy: Tensor  # before adaptation
    adapted: list[Distribution]  # each task's newly adapted policy, on its last batch
    gradient: Tensor | None  # (P,), of the loss


class _Chunk(NamedTuple):
    """Tasks that share their passes through the network."""

    tasks: range
    stacks: list[Stack]  # one for each phase
    learner: Learner

    @torch.enable_grad()
    def replay(self, differentiable: bool, phases: int | None = None) -> list[Prediction]:
        """The tasks' adaptation from the current parameters: each policy on its phase."""
        learner, predictions, (*inner, last) = self.learner, [], self.stacks[:phases]
        parameters = repeated(learner.initial_parameters(), len(self.tasks))
        for stack in inner:
            parameters, before = learner.replay_step(
                parameters, stack, differentiable=differentiable
            )
            predictions.append(before)
        with torch.set_grad_enabled(differentiable):
            return [*predictions, learner.predict(parameters, last)]

    def total(
        self, terms: Sequence[TaskTerm], predictions: Sequence[Prediction], stacks: Sequence[Stack]
    ) -> Tensor:
        """The sum of each task's term."""
        if terms[0] is surrogate_loss:
            return -stacks[-1].total(likelihood_ratio, predictions[-1].log_probs)
        each = zip(*map(Stack.split_prediction, stacks, predictions), strict=True)
        phases = zip(*(stack.phases for stack in stacks), strict=True)
        rows = zip(self.tasks, each, phases, strict=True)
        return torch.stack([terms[task](*mine) for task, *mine in rows]).sum()


class MetaObjective:
    """loss = mean over tasks of [outer loss − entropy bonus − correction].

    `pre_adaptation_weight` adds the same outer loss on the first batch, under θ itself.

    Each thread works through one stack of tasks at a time, so memory does not grow with their
    number. Stacks are summed in order, so the result does not depend on `threads`.
    """

    def __init__(
        self,
        learner: Learner,
        samples: Sequence[TaskSample],
        outer_loss: TaskTerm = surrogate_loss,
        corrections: Sequence[TaskTerm] | None = None,
        entropy_weight: float = 0.0,
        threads: int = 1,
        pre_adaptation_weight: float = 0.0,
    ) -> None:
        self.parameters = learner.meta_parameters()
        device = self.parameters[0].device
        self.phases = [[phase.to(device) for phase in sample.phases] for sample in samples]
        self._learner = learner
        self._outer_losses = [outer_loss] * len(samples)
        self._corrections = corrections
        self._entropy_weight = entropy_weight
        # Without an inner step, the outer loss is the unadapted one already.
        self._pre_adaptation_weight = pre_adaptation_weight if len(self.phases[0]) > 1 else 0.0
        if self._pre_adaptation_weight:
            self._unadapted = [_as_outer(learner, sample).to(device) for sample in samples]
        self._pool = None
        if threads > 1:  # torch's thread limit is not inherited by a new thread's first product
            self._pool = ThreadPoolExecutor(threads, initializer=partial(torch.set_num_threads, 1))
        self._latest: tuple[Tensor, Evaluation] | None = None
        # What TRPO has worked out before its step: F, and pairs of g and F⁻¹g.
        self.fisher: LinearMap | None = None
        self.solved: list[tuple[Tensor, Tensor]] = []

    def evaluate(self, *, with_gradient: bool = False) -> Evaluation:
        """Everything at the current parameters, from one replay of each task's adaptation."""
        point = flatten(self.parameters).detach()
        if self._latest is not None:
            latest_point, latest = self._latest
            complete = latest.gradient is not None or not with_gradient
            if complete and torch.equal(point, latest_point):
                return latest
        parts = self._map(partial(self._evaluate, with_gradient=with_gradient), self._chunks)
        loss, kl, initial_kl, entropy, adapted, gradient = zip(*parts, strict=True)
        evaluation = Evaluation(
            self._mean(loss),
            self._mean(kl),
            self._mean(initial_kl),
            self._mean(entropy),
            [distribution for part in adapted for distribution in part],
            self._mean(gradient) if with_gradient else None,
        )
        self._latest = point, evaluation
        return evaluation

    def gradient(self) -> Tensor:
        """The loss's gradient, (P,)."""
        gradient = self.evaluate(with_gradient=True).gradient
        assert gradient is not None
        return gradient

    def task_gradient(self, task: int) -> Tensor:
        """One task's term in that mean, (P,). The other tasks enter only through its correction."""
        stacks = [Stack([phase]) for phase in self.phases[task]]
        gradient = self._evaluate(
            _Chunk(range(task, task + 1), stacks, self._learner), True
        ).gradient
        assert gradient is not None
        return gradient

    def gradient_of(self, corrections: Sequence[TaskTerm]) -> Tensor:
        """What corrections that read the inner batches alone would add to the gradient, (P,)."""

        @torch.enable_grad()
        def gradient(chunk: _Chunk) -> Tensor:
            outer = Prediction(chunk.stacks[-1].distribution, chunk.stacks[-1].log_probs)
            predictions = [*chunk.replay(differentiable=True, phases=-1), outer]
            total = chunk.total(corrections, predictions, chunk.stacks)
            return compute_flat_grad(-total, self.parameters)

        return self._mean(self._map(gradient, self._chunks))

    def fisher_product(
        self, subsample: float | Literal["auto"] = 1.0, initial_weight: float = 0.0
    ) -> LinearMap:
        """v ↦ Fv, F being the Hessian of kl + initial_weight · initial_kl where both are zero.

        It looks at a `subsample` share of the steps, or at about `FISHER_STEPS` of each phase.
        """
        sizes = [sum(p.episodes.n_steps for p in tasks) for tasks in zip(*self.phases, strict=True)]
        shares = [min(1.0, FISHER_STEPS / n) if subsample == "auto" else subsample for n in sizes]
        rest = 1.0
        if self._learner.objective not in PER_STEP_OBJECTIVES and len(shares) > 1:
            rest, shares[:-1] = shares[0], [1.0] * (len(shares) - 1)
        products = self._map(
            lambda chunk: fisher_product(chunk.learner, chunk.stacks, initial_weight, rest),
            self._chunks if min(shares) == 1 else self._chunked(shares),
        )
        return lambda vector: self._mean(self._map(lambda product: product(vector), products))

    def close(self) -> None:
        self.fisher = None  # it refers to this object, so its graphs would wait for the collector
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    @torch.enable_grad()
    def _evaluate(self, chunk: _Chunk, with_gradient: bool) -> Evaluation:
        """Sums over the chunk's tasks."""
        predictions, first, last = chunk.replay(with_gradient), chunk.stacks[0], chunk.stacks[-1]
        with torch.set_grad_enabled(with_gradient):
            loss = self._loss(chunk, predictions)
        initial, adapted = (detached(predictions[i].distribution) for i in (0, -1))
        kind = type(initial)
        return Evaluation(
            loss.detach(),
            last.mean(kind.kl, last.distribution, adapted).sum(),
            first.mean(kind.kl, first.distribution, initial).sum(),
            first.mean(kind.entropy, initial).sum(),
            list(map(kind, *map(last.split, adapted))),
            compute_flat_grad(loss, self.parameters) if with_gradient else None,
        )

    def _loss(self, chunk: _Chunk, predictions: Sequence[Prediction]) -> Tensor:
        loss = chunk.total(self._outer_losses, predictions, chunk.stacks)
        if self._pre_adaptation_weight:
            first = [Stack([self._unadapted[task] for task in chunk.tasks])]
            unadapted_loss = chunk.total(self._outer_losses, predictions[:1], first)
            loss = loss + self._pre_adaptation_weight * unadapted_loss
        if self._entropy_weight:
            adapted = predictions[-1].distribution
            entropies = chunk.stacks[-1].mean(type(adapted).entropy, adapted)
            loss = loss - self._entropy_weight * entropies.sum()
        if self._corrections is not None:
            loss = loss - chunk.total(self._corrections, predictions, chunk.stacks)
        return loss

    @cached_property
    def _chunks(self) -> list[_Chunk]:
        return self._chunked([1.0] * len(self.phases[0]))

    def _chunked(self, shares: Sequence[float]) -> list[_Chunk]:
        """With these shares of each phase's steps."""
        steps = [
            math.ceil(
                max(p.episodes.n_steps * share for p, share in zip(phases, shares, strict=True))
            )
            for phases in self.phases
        ]
        return [
            _Chunk(
                range(len(steps))[part],
                list(map(Stack, zip(*self.phases[part], strict=True), shares)),
                self._learner.twin() if self._pool else self._learner,
            )
            for part in self._learner.chunks(steps)
        ]

    def _map(self, function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        return list((self._pool.map if self._pool and len(items) > 1 else map)(function, items))

    def _mean(self, sums: Iterable[Tensor]) -> Tensor:
        return torch.stack(list(sums)).sum(0) / len(self.phases)


def _as_outer(learner: Learner, sample: TaskSample) -> Phase:
    """The first batch, with advantages in the outer loss's units."""
    first = sample.phases[0]
    if learner.inner_advantages == learner.outer_advantages:
        return first
    advantages = learner.outer_advantages(first.episodes).values[0]
    return replace(first, advantages=advantages.to(first.advantages))
