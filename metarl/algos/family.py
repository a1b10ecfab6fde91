"""The other estimators, each MAML or SG-MRL with one choice made differently."""

from typing import Any, ClassVar

from metarl.algos.inner_objectives import dice, likelihood_ratio
from metarl.algos.maml import MAML
from metarl.algos.sgmrl import SGMRL
from metarl.errors import UsageError, unknown_choice
from metarl.importing import import_object, import_path


class FOMAML(MAML):
    """First-order MAML: no gradient flows through the inner gradient."""

    first_order = True


class EMAML(SGMRL):
    """E-MAML: a down-weighted correction over the other tasks' mean return."""

    defaults: ClassVar[dict[str, Any]] = SGMRL.defaults | {
        "correction_weight": 0.1,
        "correction_baseline": "other-tasks",
    }


class LVC(MAML):
    """Low-variance curvature: the inner objective weights each step by its own ratio."""

    inner_objective = staticmethod(likelihood_ratio)


class DiCE(MAML):
    """DiCE: the inner objective weights each reward by the running product of ratios."""

    inner_objective = staticmethod(dice)


class ProMP(LVC):
    """ProMP: LVC under a clipped outer loss and a penalty on the KL before adaptation."""

    defaults: ClassVar[dict[str, Any]] = {"meta_optimizer": "ppo"}

    def check_settings(self) -> None:
        super().check_settings()
        if self.settings.meta_optimizer != "ppo":
            raise UsageError(
                "promp is lvc with the ppo meta-optimizer; "
                f"for {self.settings.meta_optimizer}, use --algo lvc"
            )


ALGORITHMS: dict[str, type[MAML]] = {
    algorithm.__name__.lower(): algorithm
    for algorithm in (SGMRL, MAML, FOMAML, EMAML, LVC, DiCE, ProMP)
}


def find_algorithm(name: str) -> type[MAML]:
    """The algorithm with a built-in name or a `module:Class` path."""
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    if ":" not in name:
        raise unknown_choice("algorithm", name, [*ALGORITHMS, "module:Class"])
    algorithm = import_object(name)
    if not (isinstance(algorithm, type) and issubclass(algorithm, MAML)):
        raise UsageError(f"--algo {name} is not a subclass of metarl.MAML")
    return algorithm


def algorithm_name(algorithm: type) -> str:
    """The inverse of `find_algorithm`."""
    name = algorithm.__name__.lower()
    return name if ALGORITHMS.get(name) is algorithm else import_path(algorithm)
