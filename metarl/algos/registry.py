"""The values of `--algo`."""

from metarl.algos.base import MetaAlgorithm
from metarl.algos.gradient.maml import MAML
from metarl.algos.gradient.partial import ANIL, CAVIA
from metarl.algos.gradient.references import MultiTask, Oracle
from metarl.algos.gradient.sgmrl import SGMRL
from metarl.algos.gradient.variants import EMAML, FOMAML, LVC, DiCE, ProMP
from metarl.algos.memory.rl2 import RL2
from metarl.algos.memory.varibad import VariBAD
from metarl.algos.pearl.pearl import PEARL
from metarl.errors import unknown_choice
from metarl.inputs.importing import import_class, import_path

ALGORITHMS: dict[str, type[MetaAlgorithm]] = {
    algorithm.__name__.lower(): algorithm
    for algorithm in (
        *(SGMRL, MAML, FOMAML, EMAML, LVC, DiCE, ProMP, ANIL, CAVIA),
        *(RL2, VariBAD, PEARL, MultiTask, Oracle),
    )
}


def find_algorithm(name: str) -> type[MetaAlgorithm]:
    """The algorithm with a built-in name or a `module:Class` path."""
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    if ":" not in name:
        raise unknown_choice("algorithm", name, [*ALGORITHMS, "module:Class"])
    return import_class(name, MetaAlgorithm, "--algo")


def algorithm_name(algorithm: type) -> str:
    """The inverse of `find_algorithm`."""
    name = algorithm.__name__.lower()
    return name if ALGORITHMS.get(name) is algorithm else import_path(algorithm)
