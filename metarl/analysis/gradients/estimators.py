"""The estimators to compare, by name."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from metarl.algos import ALGORITHMS, MAML, SGMRL, find_algorithm
from metarl.errors import UsageError, unknown_choice
from metarl.policies import Policy
from metarl.settings import CORRECTION_SETTINGS

# Called with a policy and settings: a subclass of MAML, or a `partial` of one.
Estimator = Callable[..., MAML]
# Names or `module:Class` paths and classes, or any of those under labels.
Choice = Sequence[str | type[MAML]] | Mapping[str, str | Estimator]

_unbiased = partial(SGMRL, correction_weight=1.0, correction_ratios="cumulative")
ESTIMATORS: dict[str, Estimator] = {
    "sgmrl": SGMRL,
    "sgmrl-unbiased": partial(_unbiased, correction_baseline="leave-one-out"),
    "sgmrl-no-baseline": partial(_unbiased, correction_baseline="none"),
    "sgmrl-other-tasks": partial(_unbiased, correction_baseline="other-tasks"),
    **ALGORITHMS,
}


def build_estimators(
    choice: Choice | None,
    policy: Policy,
    settings: Mapping[str, Any],
    correction: Mapping[str, Any],
) -> tuple[dict[str, MAML], dict[str, str]]:
    """The chosen estimators on one policy, and the reasons for those that these settings rule out.

    `correction` configures `sgmrl` alone, and `sgmrl-unbiased` is dropped where it repeats that.
    """
    algos, notes = {}, {}
    for label, estimator in labelled(choice).items():
        if isinstance(estimator, str):
            own = correction if estimator == "sgmrl" else {}
            estimator = partial(_find(estimator), **own)
        try:
            algos[label] = estimator(policy, **settings)
        except UsageError as error:
            notes[label] = f"unavailable: {error}"
    if not algos:
        reasons = "; ".join(f"{label} is {note}" for label, note in notes.items())
        raise UsageError(reasons or "choose at least one estimator")
    both = [algos[name].settings for name in ("sgmrl", "sgmrl-unbiased") if name in algos]
    if len(both) == 2 and both[0] == both[1]:
        del algos["sgmrl-unbiased"]
    return algos, notes


def labelled(choice: Choice | None) -> dict[str, str | Estimator]:
    if isinstance(choice, Mapping):
        return dict(choice)
    entries = list(ESTIMATORS) if choice is None else choice
    return {entry if isinstance(entry, str) else entry.__name__: entry for entry in entries}


def adapting_alike(algos: Mapping[str, MAML]) -> list[dict[str, MAML]]:
    """Groups that can share their samples. A user's estimator may take another inner step."""
    groups: dict[Any, dict[str, MAML]] = {}
    for label, algo in algos.items():
        adaptation = tuple(
            value
            for name, value in algo.settings.as_dict().items()
            if name not in (*CORRECTION_SETTINGS, "meta_optimizer")
        )
        key = adaptation if type(algo) in ALGORITHMS.values() else label
        groups.setdefault(key, {})[label] = algo
    return list(groups.values())


def _find(name: str) -> Estimator:
    if ":" in name:
        return find_algorithm(name)
    if name not in ESTIMATORS:
        raise unknown_choice("estimator", name, [*ESTIMATORS, "module:Class"])
    return ESTIMATORS[name]
