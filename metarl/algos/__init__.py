"""Meta-learning algorithms: an inner objective, a correction and a meta-optimizer each."""

from metarl.algos.family import ALGORITHMS, EMAML, FOMAML, LVC, DiCE, ProMP, find_algorithm
from metarl.algos.maml import MAML
from metarl.algos.sgmrl import SGMRL

__all__ = [
    "ALGORITHMS",
    "EMAML",
    "FOMAML",
    "LVC",
    "MAML",
    "SGMRL",
    "DiCE",
    "ProMP",
    "find_algorithm",
]
