"""Meta-learning algorithms: the interface in `base`, then a folder for each family."""

from metarl.algos.base import MetaAlgorithm, Runner, TrialSettings
from metarl.algos.gradient.maml import MAML
from metarl.algos.gradient.partial import ANIL, CAVIA
from metarl.algos.gradient.references import MultiTask, Oracle
from metarl.algos.gradient.settings import MAMLSettings
from metarl.algos.gradient.sgmrl import SGMRL
from metarl.algos.gradient.variants import EMAML, FOMAML, LVC, DiCE, ProMP
from metarl.algos.memory.rl2 import RL2
from metarl.algos.memory.varibad import VariBAD
from metarl.algos.pearl.pearl import PEARL
from metarl.algos.registry import ALGORITHMS, find_algorithm

__all__ = [
    "ALGORITHMS",
    "ANIL",
    "CAVIA",
    "EMAML",
    "FOMAML",
    "LVC",
    "MAML",
    "PEARL",
    "RL2",
    "SGMRL",
    "DiCE",
    "MAMLSettings",
    "MetaAlgorithm",
    "MultiTask",
    "Oracle",
    "ProMP",
    "Runner",
    "TrialSettings",
    "VariBAD",
    "find_algorithm",
]
