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


def j_tilde(outer: Phase) -> float:
    """The adapted policy's sampled return, in the outer loss's units.

    That loss is a mean over steps of scaled advantages. The advantages' own mean would not do: it
    is zero.
    """
    return outer.episodes.rewards.mean().item() / outer.advantage_scale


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
        returns = [j_tilde(sample.phases[-1]) for sample in samples]
        terms: list[TaskTerm] = []
        for task, sample in enumerate(samples):
            others = returns[:task] + returns[task + 1 :]
            use_others = others and self.settings.correction_baseline != "none"
            credit = returns[task] - (float(np.mean(others)) if use_others else 0.0)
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
