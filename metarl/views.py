"""What a policy sees, and what its output means.

    observation, last reward -> view -> policy -> view -> action in the environment's units

A view has no learned weights. Its methods take NumPy arrays in a rollout, and torch tensors in a
deployed or exported policy.
"""

import copy
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
import torch

from metarl.spec import EnvSpec

Array = Any  # of NumPy or torch

UNBOUNDED = 1e30  # float32's largest number often stands for infinity
TRY_SPREAD = 0.4  # of a try's offsets: in standard deviations of an input, and in a policy's units


def library_of(values: Array) -> ModuleType:
    return torch if isinstance(values, torch.Tensor) else np


def constant(values: Any, like: Array) -> Array:
    """`values` in the library, and on the device, of `like`."""
    return torch.tensor(values, device=like.device) if isinstance(like, torch.Tensor) else values


class View:
    """Observations as they are, and a policy's ±1 as the bounds of each action that has two.

    A *variation* is a (V,) vector, or (K, V) for K episodes, that changes a view a little. It is
    the frame of a training task, or a try.
    """

    state_size = 0  # numbers kept through an episode, which start at zero
    observes_rewards = False
    normalizer: ClassVar[Any] = None  # a subclass of `ObservationNormalizer`, if it needs its own
    variation: np.ndarray | None = None

    def __init__(self, source: EnvSpec) -> None:
        self.source = source
        self.size = source.observation_size  # of what the policy sees
        self.arguments: dict[str, Any] = {}  # of a subclass's constructor, for the run's config
        low, high = np.array(source.action_bounds or [-1.0, 1.0]).reshape(2, -1)
        is_bounded = (np.maximum(-low, high) < UNBOUNDED) & (low < high)
        low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
        self._centre, self._radius = (high + low) / 2, (high - low) / 2
        self._rescales = bool((low != -1).any() or (high != 1).any())

    @staticmethod
    def of(spec: EnvSpec) -> "View":
        """The view that a spec carries, or else the default one."""
        return spec.view or View(spec)

    def see(self, observations: Array, rewards: Array, state: Array) -> tuple[Array, Array]:
        """(K, D) observations, the (K,) rewards that came with them and the (K, S) state.

        Returns the policy's (K, size) inputs and the next state.
        """
        if self.variation is not None:
            observations = observations + constant(self.variation[..., : self.size], observations)
        return observations, state

    def to_env(self, outputs: Array, state: Array) -> Array:
        """A policy's (K, A) outputs as actions, unclipped. `state` is what `see` returned."""
        if self.variation is not None and not self.source.discrete:
            outputs = outputs + constant(self.variation[..., self.size :], outputs)
        if self._rescales:
            return constant(self._centre, outputs) + constant(self._radius, outputs) * outputs
        return outputs

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        """The inverse of `to_env` for one episode's (T, A) actions, without a variation."""
        return (actions - self._centre) / self._radius if self._rescales else actions

    def training_variation(self, rng: np.random.Generator) -> np.ndarray | None:
        """The variation of one training task, if this view has such."""
        return None

    def try_variation(self, number: int, spreads: np.ndarray) -> np.ndarray:
        """That of a try, and zeros for number 0. `spreads` are the inputs' (size,) deviations."""
        scales = np.append(spreads, np.ones(0 if self.source.discrete else self.source.action_size))
        offsets = np.random.RandomState(number).standard_normal(len(scales))
        return TRY_SPREAD * scales * offsets * (number > 0)

    def worth(self, rewards: np.ndarray) -> tuple[float, ...]:
        """What tries are ranked by, from one's (T,) rewards."""
        return (rewards.sum(),)

    def varied(self, variation: np.ndarray) -> Self:
        view = copy.copy(self)
        view.variation = variation
        return view


class RawView(View):
    """Observations and actions as they are, whatever the bounds."""

    def __init__(self, source: EnvSpec) -> None:
        super().__init__(source)
        self._rescales = False
