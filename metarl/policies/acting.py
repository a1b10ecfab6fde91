"""Choosing actions for K episodes in lockstep, in NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from metarl.views import View

# From a policy's (K, D) inputs to its (K, A) outputs or (K,) choices.
Actor = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class ListeningActor(ABC):
    """An actor that observes each step's reward, as recurrent and context methods need."""

    @abstractmethod
    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """As an `Actor`."""

    @abstractmethod
    def hear(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        """The (K,) rewards of the last actions, and which episodes are over. Those earn 0."""


class ViewedActor:
    """An actor inside its policy's view, or the given one. It keeps the inputs and outputs."""

    def __init__(self, actor: Actor, policy: Any, episodes: int, view: View | None = None) -> None:
        self._actor, self._view = actor, (view := view or policy.view)
        self._dtype = next(policy.parameters()).detach().numpy().dtype
        self._state, self._rewards = np.zeros((episodes, view.state_size)), np.zeros(episodes)
        self.observes_rewards = view.observes_rewards or isinstance(actor, ListeningActor)
        self.inputs: list[np.ndarray] = []
        self.outputs: list[np.ndarray] = []

    def see(self, observations: np.ndarray) -> None:
        """Take in the environment's (K, D) observations."""
        seen, self._state = self._view.see(observations, self._rewards, self._state)
        self.inputs.append(seen.astype(self._dtype))

    def act(self, rng: np.random.Generator) -> np.ndarray:
        """Actions in the environment's units, for the observations last seen."""
        self.outputs.append(self._actor(self.inputs[-1], rng))
        return self._view.to_env(self.outputs[-1], self._state)

    def hear(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        self._rewards = rewards
        if isinstance(self._actor, ListeningActor):
            self._actor.hear(rewards, ended)
