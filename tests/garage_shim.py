"""Lets garage 2021.3.0 import on a current stack. It patches modules: use a process of its own."""

import sys
from unittest.mock import MagicMock

import numpy as np


def install():
    """Call before the first `import garage`."""
    for module in ("garage.tf.samplers", "ray", "setproctitle", "cma"):
        sys.modules[module] = MagicMock()
    np.bool8 = np.bool_
