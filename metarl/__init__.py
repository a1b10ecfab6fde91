"""Meta-reinforcement learning: SG-MRL, MAML and their relatives. docs/api.md lists the exports."""

import os

import lazy_loader

__version__ = "0.3.0"

# The exports are those of `__init__.pyi`. They load on first use, so that `metarl --help` needs no
# torch, and a worker neither the logging nor the plotting stack.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# Results depend on the number of BLAS threads, and Apple's reads it once, when NumPy loads.
os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
