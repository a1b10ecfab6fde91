"""SG-MRL (Fallah, Georgiev, Mokhtari and Ozdaglar, 2021): MAML plus one term.

The parameters θ decide the adapted parameters θ′, and also which inner episodes get drawn. MAML
differentiates the first part, and the j-tilde correction adds the second:

    ∇V = E[ (∂θ′/∂θ)ᵀ ∇J(θ′)  +  Σ_k c_k Σ_t ∇ log π(a_kt | s_kt) ],      c_k = J̃ − b_k
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from metarl.algos.inner_objectives import log_likelihood
from metarl.algos.learner import Prediction
from metarl.algos.leave_one_out import linear_credits, reweighted_credits
from metarl.algos.maml import MAML
from metarl.algos.meta_objective import TaskTerm
from metarl.algos.samples import Phase, TaskSample
from metarl.errors import UsageError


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


def correction(
    credits: Sequence[Tensor], predictions: Sequence[Prediction], phases: Sequence[Phase]
) -> Tensor:
    """Σ over inner batches and their episodes of c_k Σ_t (log π − log π_sampling).

    `credits` holds a (K,) tensor for each inner batch. The term is zero where the batches were
    drawn, so a line search starts from MAML's loss.
    """
    terms = []
    for credit, prediction, phase in zip(credits, predictions[:-1], phases[:-1], strict=True):
        scores = phase.episodes.sum_per_episode(prediction.log_probs - phase.log_probs)
        terms.append(credit.to(scores) @ scores)
    return torch.stack(terms).sum()


class SGMRL(MAML):
    """MAML plus credit for the episodes that it adapts on: by default, without bias."""

    defaults: ClassVar[dict[str, Any]] = MAML.defaults | {
        "correction_weight": 1.0,
        "correction_baseline": "leave-one-out",
        "correction_ratios": "cumulative",
    }

    def annotate(self, sample: TaskSample) -> TaskSample:
        if self.settings.correction_baseline != "leave-one-out":
            return sample
        if self.settings.correction_ratios == "linear":
            return replace(sample, credits=linear_credits(self.learner, sample.phases))
        per_step = self.settings.correction_ratios == "per-step"
        credits, size = reweighted_credits(self.learner, *sample.phases[-2:], per_step=per_step)
        return replace(sample, credits=credits[None], effective_sample_size=size)

    def corrections(self, samples: Sequence[TaskSample]) -> list[TaskTerm]:
        outer = [sample.phases[-1] for sample in samples]
        task_credits = j_tilde_credits(outer, self.settings.correction_baseline)
        terms: list[TaskTerm] = []
        for sample, credit in zip(samples, task_credits, strict=True):
            credits = [
                torch.full(phase.episodes.lengths.shape, credit, dtype=torch.float64)
                for phase in sample.phases[:-1]
            ]
            if sample.credits is not None:  # reweighting is exact for the last inner step only
                credits[-len(sample.credits) :] = sample.credits.unbind()
            weight = self.settings.correction_weight
            assert weight is not None
            terms.append(partial(correction, [weight * credit for credit in credits]))
        return terms

    def sample_columns(self, samples: Sequence[TaskSample]) -> dict[str, float]:
        sizes = [s.effective_sample_size for s in samples if s.effective_sample_size is not None]
        columns = {"Correction/EffectiveSampleSize": float(np.mean(sizes))} if sizes else {}
        return columns | super().sample_columns(samples)

    def check_settings(self) -> None:
        super().check_settings()
        settings = self.settings
        if self.inner_objective is not log_likelihood:
            raise UsageError(
                "the correction needs the log-likelihood inner objective: LVC and DiCE credit the "
                "inner episodes already, so it would count twice"
            )
        if settings.correction_baseline == "leave-one-out" and settings.episodes_per_task < 2:
            raise UsageError("the leave-one-out baseline needs --episodes-per-task of 2 or more")
        if settings.correction_baseline == "other-tasks" and settings.meta_batch_size < 2:
            raise UsageError("the other-tasks baseline needs --meta-batch-size of 2 or more")
