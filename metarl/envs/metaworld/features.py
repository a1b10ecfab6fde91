"""Meta-World's whole observation, with the previous frame as motion and the way to the object."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from metarl.errors import UsageError
from metarl.policies.normalizer import ObservationNormalizer
from metarl.spec import EnvSpec
from metarl.views import Array, RawView, library_of

# Stored runs rest on these numbers and on `features`, so other ones need a setting of their own.
SIZE = 39
NEAR = 0.03  # metres: a grasp is decided within about this distance
PLACE_WEIGHT, ORIENTATION_WEIGHT = 0.5, 0.3


def require_metaworld(source: EnvSpec, view: str) -> None:
    if source.observation_size < SIZE or source.action_size != 4:
        raise UsageError(
            f"--view {view} needs Meta-World's {SIZE} observations and 4 actions, and this "
            f"environment has {source.observation_size} and {source.action_size}"
        )


def features(observations: Array) -> Array:
    """(..., D) to (..., D), in torch or NumPy. Only the previous frame is replaced.

    A grasp turns on small differences between coordinates that each vary far more, and a network
    is slow to find those by itself.
    """
    library = library_of(observations)
    frame, previous = observations[..., :18], observations[..., 18:36]
    motion = frame - previous
    to_object = frame[..., 4:7] - frame[..., :3]
    parts = [
        frame,
        motion[..., :7],  # of the hand, the gripper and the first object
        to_object,
        library.tanh(to_object / NEAR),
        motion[..., 11:14],  # of the second object
        library.zeros_like(frame[..., :2]),
        observations[..., 36:],
    ]
    return library.concatenate(parts, -1)


class MetaWorldNormalizer(ObservationNormalizer):
    """Standardises `features`, and weighs down those that mostly tell the classes apart."""

    seen: Tensor
    weights: Tensor

    def __init__(self, size: int, ignored: tuple[int, ...] = ()) -> None:
        super().__init__(size, ignored)
        seen, weights = torch.ones(size), torch.ones(size)
        # Ignored coordinates go before any feature is made of them, and not afterwards.
        seen[list(ignored)], self.ignored = 0, ()
        weights[:3] = weights[4:7] = PLACE_WEIGHT
        weights[7:11] = ORIENTATION_WEIGHT
        self.register_buffer("seen", seen, persistent=False)
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        """(..., D) to (..., D)."""
        return super().forward(features(observations * self.seen)) * self.weights

    def frozen(self) -> Callable[[np.ndarray], np.ndarray]:
        standardise, seen, weights = super().frozen(), self.seen.numpy(), self.weights.numpy()
        return lambda values: standardise(features(values * seen)) * weights

    def update(self, observations: Tensor, *, robust: bool = False) -> None:
        super().update(features(observations * self.seen), robust=robust)

    def spreads(self) -> np.ndarray:
        now = super().spreads()
        return np.concatenate([now[:18], now[:18], now[36:]])


class FeaturesView(RawView):
    """For policies that need to know where things are. The features are made when standardising."""

    normalizer = MetaWorldNormalizer

    def __init__(self, source: EnvSpec) -> None:
        require_metaworld(source, "features")
        super().__init__(source)
