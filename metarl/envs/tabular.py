"""Task families with finitely many states and actions. Observations are one-hot states."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from metarl.envs.base import BatchedEnv, Outcomes, StackedFamily, Step, Task
from metarl.errors import UsageError
from metarl.inputs.settings import checked
from metarl.spec import EnvSpec


class MDP(NamedTuple):
    transitions: np.ndarray  # (S, A, S): the probability of each next state
    mean_rewards: np.ndarray  # (S, A)


class TabularBatch(BatchedEnv):
    """Episodes that start in state 0 and never terminate. A subclass adds the reward's noise."""

    def __init__(self, mdps: Sequence[MDP], episodes: int, rng: np.random.Generator) -> None:
        transitions, self._mean_rewards = map(np.stack, zip(*mdps, strict=True))
        self._tasks = np.arange(len(mdps)).repeat(episodes)
        # Without the last sum, which may round to below 1, no draw falls past the last state.
        self._thresholds = transitions.cumsum(axis=-1)[..., :-1]
        self._one_hot = np.eye(transitions.shape[1])
        self._rng = rng
        self._states = np.zeros_like(self._tasks)
        self._never = np.zeros_like(self._tasks, dtype=bool)
        self._rewards: list[np.ndarray] = []

    @abstractmethod
    def _draw_rewards(self, means: np.ndarray) -> np.ndarray:
        """(K,) -> (K,)."""

    def reset(self) -> np.ndarray:
        return self._one_hot[self._states]

    def step(self, actions: np.ndarray) -> Step:
        choices = (self._tasks, self._states, actions)
        self._rewards.append(self._draw_rewards(self._mean_rewards[choices]))
        draws = self._rng.random(size=(len(actions), 1))
        self._states = (draws >= self._thresholds[choices]).sum(axis=-1)
        return Step(self._one_hot[self._states], self._never, self._never)

    def last_rewards(self) -> np.ndarray:
        return self._rewards[-1]

    def outcomes(self) -> Outcomes:
        return Outcomes(np.stack(self._rewards, axis=1), None)


class _BernoulliBatch(TabularBatch):
    def _draw_rewards(self, means: np.ndarray) -> np.ndarray:
        return (self._rng.random(size=len(means)) < means).astype(float)


class _GaussianBatch(TabularBatch):
    def _draw_rewards(self, means: np.ndarray) -> np.ndarray:
        return means + self._rng.standard_normal(size=len(means))


class Bandit(StackedFamily):
    """Bernoulli arms: a safe one, four of which one pays, and five that never do.

    With interchangeable arms the untrained, uniform policy would already explore best. Here the
    safe arm earns most before adaptation and teaches nothing. `Task.value` is the means, (arms,).
    """

    name = "bandit"
    arms = 10
    risky_arms = 4

    def __init__(self, max_episode_length: int = 1) -> None:
        self.spec = EnvSpec(1, self.arms, max_episode_length, discrete=True)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        tasks = np.eye(self.arms)[1 + rng.integers(self.risky_arms, size=count)]
        tasks[:, 0] = 0.5
        return [Task(self.name, means) for means in tasks]

    def as_task(self, value: Any) -> Task:
        if isinstance(value, Task):
            return value
        means = np.array(value, dtype=float)
        if means.shape != (self.arms,) or not ((means >= 0) & (means <= 1)).all():
            raise UsageError(f"a bandit task is {self.arms} means in [0, 1], not {value!r}")
        return Task(self.name, means)

    def start_rows(self, values: Sequence[Any], episodes: int, rng: Any) -> BatchedEnv:
        stay = np.ones((1, self.arms, 1))
        return _BernoulliBatch([MDP(stay, means[None]) for means in values], episodes, rng)


class UniformArms(Bandit):
    """RL²'s bandits: each arm's mean is uniform in [0, 1], and an episode is all the pulls."""

    name = "arms"

    def __init__(self, max_episode_length: int = 10, arms: int = 5) -> None:
        self.arms = checked("arms", arms, int, least=2)
        super().__init__(max_episode_length)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        return [Task(self.name, means) for means in rng.random((count, self.arms))]


class RandomMDPs(StackedFamily):
    """Flat-Dirichlet transitions, mean rewards from N(1, 1). `Task.value` is an `MDP`."""

    name = "tabular"
    states = 10
    actions = 5

    def __init__(self, max_episode_length: int = 10) -> None:
        self.spec = EnvSpec(self.states, self.actions, max_episode_length, discrete=True)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        shape = (count, self.states, self.actions)
        transitions = rng.dirichlet(np.ones(self.states), size=shape)
        mean_rewards = rng.normal(1.0, 1.0, size=shape)
        return [Task(self.name, MDP(*pair)) for pair in zip(transitions, mean_rewards, strict=True)]

    def as_task(self, value: Any) -> Task:
        if isinstance(value, Task):
            return value
        shapes = [(self.states, self.actions, self.states), (self.states, self.actions)]
        if not isinstance(value, tuple | list) or [np.shape(table) for table in value] != shapes:
            raise UsageError(f"a tabular task is (transitions, mean rewards), of shapes {shapes}")
        mdp = MDP(*(np.array(table, dtype=float) for table in value))
        if (mdp.transitions < 0).any() or not np.allclose(mdp.transitions.sum(axis=-1), 1):
            raise UsageError("each transitions[state, action] must be a probability distribution")
        return Task(self.name, mdp)

    def start_rows(self, values: Sequence[Any], episodes: int, rng: Any) -> BatchedEnv:
        return _GaussianBatch(values, episodes, rng)
