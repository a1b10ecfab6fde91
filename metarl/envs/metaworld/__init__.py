"""Meta-World's meta-learning benchmarks. MuJoCo and Meta-World load when an episode starts."""

from metarl.envs.metaworld.benchmarks import CLASS_NAMES
from metarl.envs.metaworld.family import ENGINES, MetaWorldFamily
from metarl.envs.metaworld.tasks import from_stock_task, to_stock_task

__all__ = ["CLASS_NAMES", "ENGINES", "MetaWorldFamily", "from_stock_task", "to_stock_task"]
