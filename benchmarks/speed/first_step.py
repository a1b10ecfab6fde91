"""The usual policy, which also notes when its process has taken one environment step."""

import itertools
import os
import time

from torch import Tensor

from metarl.policies import GaussianMLPPolicy
from metarl.policies.distributions import Gaussian

STAMP_FILE = "FIRST_STEP_FILE"  # an environment variable
_calls = itertools.count()


class StampingPolicy(GaussianMLPPolicy):
    def forward(self, observations: Tensor) -> Gaussian:
        if next(_calls) == 1:  # the second call sees the first step's observations
            with open(os.environ[STAMP_FILE], "a") as file:
                print(time.time(), file=file)
        return super().forward(observations)
