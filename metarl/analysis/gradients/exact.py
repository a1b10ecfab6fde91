"""Each estimator's exact mean, bias and variance on a tabular family."""

import math
import os
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from tqdm import tqdm

from metarl.algos import MAML
from metarl.algos.leave_one_out import MAX_FOLDS
from metarl.analysis.gradients.enumeration import Enumeration, count_histories
from metarl.analysis.gradients.estimators import (
    Choice,
    adapting_alike,
    build_estimators,
    labelled,
)
from metarl.analysis.gradients.linearity import follows_outcomes
from metarl.analysis.gradients.mdp import TabularMDP, read_mdp
from metarl.analysis.gradients.moments import Moments, exact_moments
from metarl.analysis.gradients.outcomes import enumerate_outcomes
from metarl.analysis.gradients.tabular_samples import TabularPolicy, algorithm_settings
from metarl.analysis.gradients.true_gradient import true_gradient
from metarl.errors import UsageError, unknown_choice
from metarl.sampling.mapper import single_threaded
from metarl.settings import CORRECTION_SETTINGS, AlgorithmSettings
from metarl.text_tables import align


@dataclass(frozen=True)
class ExactGradients:
    """Gradients of the expected total return by the logits, row by row."""

    exact: Tensor  # (S·A,)
    estimators: dict[str, Moments]
    notes: dict[str, str]  # why an estimator is missing or changed

    def bias(self, name: str) -> float:
        """The distance of an estimator's mean from the exact gradient."""
        return (self.estimators[name].mean - self.exact).norm().item()

    def as_dict(self) -> dict[str, Any]:
        estimators = {
            name: {"mean": mean.tolist(), "bias": self.bias(name), "variance": variance}
            for name, (mean, variance) in self.estimators.items()
        }
        return {"exact": self.exact.tolist(), "estimators": estimators, "notes": self.notes}

    def __str__(self) -> str:
        def cells(gradient: Tensor) -> list[str]:
            return [f"{value:.5g}" for value in gradient.tolist()]

        rows = [
            ["estimator", "bias", "variance", *(f"mean[{i}]" for i in range(len(self.exact)))],
            ["exact", "", "", *cells(self.exact)],
        ]
        for name, (mean, variance) in self.estimators.items():
            rows.append([name, f"{self.bias(name):.1e}", f"{variance:.4g}", *cells(mean)])
        return "\n".join([align(rows), *(f"{name}: {note}" for name, note in self.notes.items())])


def exact_gradients(
    mdp: TabularMDP | str | os.PathLike[str], estimators: Choice | None = None, **correction: Any
) -> ExactGradients:
    """Run the training code of `estimators`, by default all built-in ones, over every batch.

    `correction` holds settings such as `correction_ratios` for the estimator named `sgmrl`.
    """
    if not isinstance(mdp, TabularMDP):
        mdp = read_mdp(mdp)
    algos, notes = _build(mdp, estimators, correction)
    groups = adapting_alike(algos)
    total = count_histories(mdp, len(algos)) * len(groups)
    enumerations = [Enumeration.of(mdp, task) for task in mdp.tasks]

    moments = {}
    with single_threaded(), tqdm(total=total, desc="Batches", leave=False, disable=None) as bar:
        for group in groups:
            outcomes = [enumerate_outcomes(mdp, every, group, bar.update) for every in enumerations]
            for name, algo in group.items():
                tasks = [task[name] for task in outcomes]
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
        return ExactGradients(true_gradient(mdp), {name: moments[name] for name in algos}, notes)


def _build(
    mdp: TabularMDP, estimators: Choice | None, correction: dict[str, Any]
) -> tuple[dict[str, MAML], dict[str, str]]:
    for name in correction.keys() - set(CORRECTION_SETTINGS):
        raise unknown_choice("correction setting", name, CORRECTION_SETTINGS)
    AlgorithmSettings.from_mapping(correction)  # a wrong value is an error, not a note
    chosen, changes = labelled(estimators), {}
    # Beyond MAX_FOLDS it leaves out groups, which depend on the order of a batch.
    if not 2 <= mdp.episodes_per_task <= MAX_FOLDS:
        reason = f"leave-one-out is unavailable unless episodes_per_task is from 2 to {MAX_FOLDS}"
        chosen.pop("sgmrl-unbiased", None)
        if "sgmrl" in chosen and correction.get("correction_baseline") in (None, "leave-one-out"):
            correction = correction | {"correction_baseline": "none"}
            changes["sgmrl"] = f"shown with no baseline: {reason}"
    algos, notes = build_estimators(chosen, TabularPolicy(mdp), algorithm_settings(mdp), correction)
    return algos, changes | notes
