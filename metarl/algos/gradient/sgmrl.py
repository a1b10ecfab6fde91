"""SG-MRL (Fallah, Georgiev, Mokhtari and Ozdaglar, 2021): MAML plus one term.

The parameters θ decide the adapted parameters θ′, and also which inner episodes get drawn. MAML
differentiates the first part, and the j-tilde correction adds the second:

    ∇V = E[ (∂θ′/∂θ)ᵀ ∇J(θ′)  +  Σ_k c_k Σ_t ∇ log π(a_kt | s_kt) ],      c_k = J̃ − b_k

The baseline b_k is our addition. The term is often mostly noise, so by default it gets the weight
that `shrinkage` finds for it. At weight 1 the estimator is exact.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from metarl.algos.gradient.leave_one_out import linear_credits, reweighted_credits
from metarl.algos.gradient.maml import MAML
from metarl.algos.gradient.meta_objective import MetaObjective, TaskTerm
from metarl.algos.gradient.samples import Phase, Prediction, TaskSample
from metarl.algos.gradient.shrinkage import Shrinkage
from metarl.errors import UsageError
from metarl.policies import Policy

# Over more steps than this, products of ratios have tails too heavy to be of any use.
LONGEST_REWEIGHTED = 10


def j_tilde_credits(outer: Sequence[Phase], baseline: str | None) -> np.ndarray:
    """J̃ − b for each task, b being 0 or the other tasks' mean J̃, in the outer loss's units.

    J̃ is the adapted policy's sampled return. Its advantages would not do: their mean is zero.
    """
    returns = [phase.episodes.sum_per_episode(phase.episodes.rewards).numpy() for phase in outer]
    j_tilde = np.array([task.mean() for task in returns])
    use_others = baseline != "none" and len(outer) > 1
    others = (j_tilde.sum() - j_tilde) / (len(outer) - 1) if use_others else 0.0

    # The outer loss is a mean over steps of scaled advantages.
    episode_length = np.concatenate([phase.episodes.lengths.numpy() for phase in outer]).mean()
    scales = np.array([phase.advantage_scale for phase in outer])
    # Where all episodes earned the same, the scale is mere rounding: take the other tasks'.
    varied = np.array([np.ptp(task) > 0 for task in returns])
    scales[~varied] = scales[varied].mean() if varied.any() else 1.0
    return (j_tilde - others) / (episode_length * scales)


def mean_reward_credits(outer: Sequence[Phase], centre: bool, scale: bool) -> np.ndarray:
    """E-MAML's credit: each task's mean reward, standardised over the steps of all tasks."""
    rewards = [phase.episodes.rewards.numpy() for phase in outer]
    pooled = np.concatenate(rewards)
    credits = np.array([task.mean() for task in rewards]) - centre * pooled.mean()
    return credits / (pooled.std() + 1e-8) if scale else credits


def correction(
    credits: Sequence[Tensor], predictions: Sequence[Prediction], phases: Sequence[Phase]
) -> Tensor:
    """Σ over inner batches and their episodes of c_k Σ_t (log π − log π_sampling).

    `credits` holds a (K,) tensor for each inner batch. The term is zero where the batches were
    drawn, so a line search starts from MAML's loss.
    """
    terms = []
    for credit, prediction, phase in zip(credits, predictions[:-1], phases[:-1], strict=True):
        scores, episodes = prediction.log_probs - phase.log_probs, phase.episodes
        per_step = credit.to(scores).repeat_interleave(episodes.lengths, output_size=len(scores))
        terms.append(per_step @ scores)
    return torch.stack(terms).sum()


class SGMRL(MAML):
    """MAML plus credit for the episodes that it adapts on, as far as the data supports it."""

    defaults: ClassVar[dict[str, Any]] = MAML.defaults | {
        "correction_weight": "auto",
        "correction_baseline": "leave-one-out",
        "correction_ratios": "cumulative",
        "correction_scores": "sum",
    }

    def __init__(self, policy: Policy, **settings: Any) -> None:
        super().__init__(policy, **settings)
        self.shrinkage = Shrinkage()
        is_long = policy.spec.max_episode_length > LONGEST_REWEIGHTED
        is_free = settings.get("correction_ratios") is None and self._is_shrunk
        if is_free and (is_long or self.settings.inner_steps > 1):
            self.settings = replace(self.settings, correction_ratios="linear")

    @property
    def weight(self) -> float:
        weight = self.settings.correction_weight
        return weight if isinstance(weight, float) else self.shrinkage.weight

    def annotate(self, sample: TaskSample) -> TaskSample:
        return self._credited([sample])[0]

    def annotate_all(self, samples: Sequence[TaskSample]) -> list[TaskSample]:
        if type(self).annotate is not SGMRL.annotate:
            return super().annotate_all(samples)
        parts = self.learner.chunks([max(b.n_steps for b in s.batches) for s in samples])
        return [sample for part in parts for sample in self._credited(samples[part])]

    def _credited(self, samples: Sequence[TaskSample]) -> list[TaskSample]:
        if self.settings.correction_baseline != "leave-one-out" or not self._needs_credits:
            return list(samples)
        tasks, ratios = [sample.phases for sample in samples], self.settings.correction_ratios
        sizes: list[float | None] = [None] * len(samples)
        if ratios == "linear":
            credits = linear_credits(self.learner, tasks)
        else:
            *_, inner, outer = zip(*tasks, strict=True)
            last, shares = reweighted_credits(
                self.learner, inner, outer, per_step=ratios == "per-step"
            )
            credits, sizes = last[:, None], shares.tolist()
        each = zip(samples, credits, sizes, strict=True)
        return [replace(s, credits=c, effective_sample_size=size) for s, c, size in each]

    def corrections(self, samples: Sequence[TaskSample]) -> list[TaskTerm] | None:
        is_present = self.weight and self.settings.inner_steps
        return self.weighted_corrections(samples, self.weight) if is_present else None

    def weighted_corrections(self, samples: Sequence[TaskSample], weight: float) -> list[TaskTerm]:
        settings, outer = self.settings, [sample.phases[-1] for sample in samples]
        is_mean = settings.correction_scores == "mean"
        if is_mean:
            centre = settings.correction_baseline != "none"
            task_credits = mean_reward_credits(outer, centre, settings.normalize_outer_advantages)
        else:
            task_credits = j_tilde_credits(outer, settings.correction_baseline)
        terms: list[TaskTerm] = []
        for sample, credit in zip(samples, task_credits, strict=True):
            inner = sample.batches[:-1]
            credits = [torch.full(b.lengths.shape, credit, dtype=torch.float64) for b in inner]
            if sample.credits is not None:  # reweighting is exact for the last inner step only
                credits[-len(sample.credits) :] = sample.credits.unbind()
            if is_mean:
                credits = [c / batch.n_steps for c, batch in zip(credits, inner, strict=True)]
            terms.append(partial(correction, [weight * credit for credit in credits]))
        return terms

    def measure(self, objective: MetaObjective, samples: Sequence[TaskSample]) -> None:
        if self._is_shrunk and self.shrinkage.is_due and self.settings.inner_steps:
            self.weigh(objective, samples)
        else:
            self.shrinkage.skip()

    def weigh(self, objective: MetaObjective, samples: Sequence[TaskSample]) -> Tensor:
        """Show a batch's two terms to the shrinkage, for later batches. Returns the correction."""
        term = objective.gradient_of(self.weighted_corrections(samples, 1.0))
        maml = objective.gradient() - self.weight * term
        has_ratios = self.settings.correction_ratios != "linear"
        self.shrinkage.measure(maml, term, self.meta_optimizer.metric(objective), has_ratios)
        return term

    def sample_columns(self, samples: Sequence[TaskSample]) -> dict[str, float]:
        sizes = [s.effective_sample_size for s in samples if s.effective_sample_size is not None]
        columns = {"Correction/EffectiveSampleSize": float(np.mean(sizes))} if sizes else {}
        if self._is_shrunk:
            columns["Correction/Weight"] = self.weight
            columns["Correction/Reliability"] = self.shrinkage.correction.estimate()
            columns["Correction/MAMLReliability"] = self.shrinkage.maml.estimate()
        return columns | super().sample_columns(samples)

    def for_workers(self) -> Self:
        snapshot = super().for_workers()
        snapshot.shrinkage = Shrinkage(self.shrinkage.batches, self.shrinkage.weight)
        return snapshot

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        return state | {"shrinkage": self.shrinkage.state_dict()} if self._is_shrunk else state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self._is_shrunk:
            self.shrinkage.load_state_dict(state["shrinkage"])

    @property
    def _is_shrunk(self) -> bool:
        return self.settings.correction_weight == "auto"

    @property
    def _needs_credits(self) -> bool:
        is_idle = not (self.weight or (self._is_shrunk and self.shrinkage.is_due))
        return self.settings.inner_steps > 0 and not is_idle

    def check_settings(self) -> None:
        super().check_settings()
        settings = self.settings
        if settings.correction_baseline == "leave-one-out" and settings.episodes_per_task < 2:
            raise UsageError("the leave-one-out baseline needs --episodes-per-task of 2 or more")
        if settings.correction_baseline == "other-tasks" and settings.meta_batch_size < 2:
            raise UsageError("the other-tasks baseline needs --meta-batch-size of 2 or more")
