"""Each estimator's exact mean, bias and variance on a tabular family."""

import math
import os
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from tqdm import tqdm

from metarl.algos import MAML
from metarl.algos.gradient.leave_one_out import MAX_FOLDS
from metarl.algos.gradient.settings import CORRECTION_SETTINGS, CorrectionSettings
from metarl.algos.gradient.shrinkage import shrunk_weight
from metarl.analysis.gradients.enumeration import Enumeration, count_histories
from metarl.analysis.gradients.estimators import (
    AUTO,
    UNBIASED,
    Choice,
    adapting_alike,
    build_estimators,
    labelled,
    unbiased_label,
)
from metarl.analysis.gradients.linearity import follows_outcomes
from metarl.analysis.gradients.mdp import TabularMDP, read_mdp
from metarl.analysis.gradients.moments import Moments, exact_moments
from metarl.analysis.gradients.outcomes import Outcomes, enumerate_outcomes
from metarl.analysis.gradients.tabular_samples import TabularPolicy, algorithm_settings
from metarl.analysis.gradients.true_gradient import true_gradient
from metarl.errors import UsageError, unknown_choice
from metarl.sampling.mapper import single_threaded
from metarl.scoring.text_tables import align


@dataclass(frozen=True)
class ExactGradients:
    """Gradients of the expected total return by the logits, row by row."""

    exact: Tensor  # (S·A,)
    estimators: dict[str, Moments]
    notes: dict[str, str]  # why an estimator is missing or changed

    def bias(self, name: str) -> float:
        """The distance of an estimator's mean from the exact gradient."""
        return (self.estimators[name].mean - self.exact).norm().item()

    def mean_squared_error(self, name: str) -> float:
        return self.bias(name) ** 2 + self.estimators[name].variance

    def as_dict(self) -> dict[str, Any]:
        estimators = {
            name: {"mean": mean.tolist(), "bias": self.bias(name), "variance": variance}
            | {"mean_squared_error": self.mean_squared_error(name)}
            for name, (mean, variance) in self.estimators.items()
        }
        return {"exact": self.exact.tolist(), "estimators": estimators, "notes": self.notes}

    def __str__(self) -> str:
        def cells(gradient: Tensor) -> list[str]:
            return [f"{value:.5g}" for value in gradient.tolist()]

        means = [f"mean[{i}]" for i in range(len(self.exact))]
        rows = [["estimator", "bias", "variance", "MSE", *means]]
        rows.append(["exact", "", "", "", *cells(self.exact)])
        for name, (mean, variance) in self.estimators.items():
            errors = [f"{variance:.4g}", f"{self.mean_squared_error(name):.4g}"]
            rows.append([name, f"{self.bias(name):.1e}", *errors, *cells(mean)])
        return "\n".join([align(rows), *(f"{name}: {note}" for name, note in self.notes.items())])


def exact_gradients(
    mdp: TabularMDP | str | os.PathLike[str], estimators: Choice | None = None, **correction: Any
) -> ExactGradients:
    """Run the training code of `estimators`, by default all built-in ones, over every batch.

    `correction` holds settings such as `correction_ratios` for the estimator named `sgmrl`.
    `estimators` lists names and subclasses of `MAML`, or maps labels to them or their partials.
    Each must be a mean over its outer episodes, ignore the order of its inner ones, and be linear
    in the other tasks' mean return. ProMP's gradient is LVC's, since no parameter has moved yet.
    """
    if not isinstance(mdp, TabularMDP):
        mdp = read_mdp(mdp)
    chosen = labelled(estimators)
    ends = {"maml": "maml", UNBIASED: UNBIASED} if AUTO in chosen else {}
    algos, notes = _build(mdp, ends | chosen, correction)
    auto = algos.pop(AUTO, None)
    groups = adapting_alike(algos)
    total = count_histories(mdp, len(algos)) * len(groups)
    enumerations = [Enumeration.of(mdp, task) for task in mdp.tasks]

    moments, found = {}, {}
    with single_threaded(), tqdm(total=total, desc="Batches", leave=False, disable=None) as bar:
        for group in groups:
            outcomes = [enumerate_outcomes(mdp, every, group, bar.update) for every in enumerations]
            for name, algo in group.items():
                tasks = found[name] = [task[name] for task in outcomes]
                moments[name] = exact_moments(tasks, mdp.episodes_per_task)
                if not math.isfinite(moments[name].variance):
                    raise UsageError(
                        f"{name}'s gradient is not finite on this MDP: "
                        "are the rewards, the logits or inner_lr too large?"
                    )
                if not follows_outcomes(mdp, algo, enumerations, tasks):
                    raise UsageError(
                        f"{name} cannot be enumerated: its gradient must be a mean over the outer "
                        "episodes, ignore the order of the inner ones, and be linear in the other "
                        "tasks' mean return; measure it on a benchmark instead"
                    )
        if auto and (unbiased := unbiased_label(algos)):
            moments[AUTO], notes[AUTO] = _shrunk(found["maml"], found[unbiased], mdp)
        shown = {name: moments[name] for name in chosen if name in moments}
        return ExactGradients(true_gradient(mdp), shown, notes)


def _shrunk(maml: list[Outcomes], unbiased: list[Outcomes], mdp: TabularMDP) -> tuple[Moments, str]:
    """The default estimator at the weight that the two terms' true reliabilities give it."""

    def mixture(maml_share: float, weight: float) -> Moments:
        tasks = [
            m._replace(
                gradients=maml_share * m.gradients + weight * (whole.gradients - m.gradients),
                slopes=weight * whole.slopes,
            )
            for m, whole in zip(maml, unbiased, strict=True)
        ]
        return exact_moments(tasks, mdp.episodes_per_task)

    def reliability(moments: Moments) -> float:
        signal = moments.mean.square().sum().item()
        return signal and signal / (signal + moments.variance)

    weight = shrunk_weight(reliability(mixture(1, 0)), reliability(mixture(0, 1)))
    return mixture(1, weight), f"the correction has weight {weight:.3g}"


def _build(
    mdp: TabularMDP, estimators: Choice | None, correction: dict[str, Any]
) -> tuple[dict[str, MAML], dict[str, str]]:
    for name in correction.keys() - set(CORRECTION_SETTINGS):
        raise unknown_choice("correction setting", name, CORRECTION_SETTINGS)
    CorrectionSettings.from_mapping(correction)  # a wrong value is an error, not a note
    chosen, changes = labelled(estimators), {}
    # Beyond MAX_FOLDS it leaves out groups, which depend on the order of a batch.
    if not 2 <= mdp.episodes_per_task <= MAX_FOLDS:
        reason = f"leave-one-out is unavailable unless episodes_per_task is from 2 to {MAX_FOLDS}"
        chosen.pop(UNBIASED, None)
        if chosen.pop(AUTO, None):
            changes[AUTO] = reason
        if "sgmrl" in chosen and correction.get("correction_baseline") in (None, "leave-one-out"):
            correction = correction | {"correction_baseline": "none"}
            changes["sgmrl"] = f"shown with no baseline: {reason}"
    algos, notes = build_estimators(chosen, TabularPolicy(mdp), algorithm_settings(mdp), correction)
    return algos, changes | notes
