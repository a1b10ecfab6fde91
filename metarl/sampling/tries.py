"""Adapting by tries: run deterministic variations of an agent, and keep the best paid.

Where a task fixes its episode, a try that worked works again. This is the hill climbing of
ES-MAML (Song et al., 2020), in the view and not in the weights.
"""

import copy

import numpy as np

from metarl.episodes import EpisodeBatch
from metarl.policies import Policy
from metarl.policies.acting import Actor
from metarl.policies.normalizer import ObservationNormalizer
from metarl.sampling.agent import Agent, Draw


class Tries(Agent):
    """Of each step's episodes, the last `tries` are tries, and `agent` first adapts on the rest.

    The first try is the best variation so far, and at the start no variation.
    """

    sequential = True

    def __init__(self, agent: Agent, tries: int) -> None:
        self._agent, self.tries = copy.deepcopy(agent), tries
        self._view = agent.policy.view
        self._number = self._best = 0  # of the latest variation, and of the best one
        self._scores: dict[int, tuple[float, ...]] = {}  # of this step's tries, by number
        self._trying: list[int] = []
        self._has_unused_episodes = False

    @property
    def policy(self) -> Policy:  # type: ignore[override]
        view = self._view.varied(self._variation(self._best)) if self._best else self._view
        return self._agent.policy.changed(view=view)

    def actor(self, deterministic: bool = False) -> Actor:
        return self._agent.repeatable_actor() if deterministic else self._agent.actor()

    def next_draw(self, left: int, at_once: int) -> Draw:
        if left > self.tries:
            self._trying = []
            return self._agent.next_draw(left - self.tries, at_once)
        self._let_agent_adapt()
        numbers = [] if self._scores else [self._best]
        numbers += range(self._number + 1, self._number + 1 + left)
        self._trying = numbers[: min(left, at_once)]
        variations = np.stack([self._variation(number) for number in self._trying])
        return Draw(len(variations), self._view.varied(variations))

    def observe(self, episodes: EpisodeBatch) -> None:
        if not self._trying:
            self._agent.observe(episodes)
            self._has_unused_episodes = True
            return
        for number, episode in zip(self._trying, episodes.split(), strict=True):
            self._scores[number] = self._view.worth(episode.rewards.numpy())
        self._number = max(self._number, *self._trying)

    def adapt(self) -> None:
        self._let_agent_adapt()
        self._best = max(self._scores, key=self._scores.__getitem__, default=self._best)
        self._scores, self._trying = {}, []

    def _let_agent_adapt(self) -> None:
        if self._has_unused_episodes:
            self._agent.adapt()
            self._has_unused_episodes = False

    def _variation(self, number: int) -> np.ndarray:
        normalizer = getattr(self._agent.policy, "normalizer", None)
        is_known = isinstance(normalizer, ObservationNormalizer)
        spreads = normalizer.spreads() if normalizer and is_known else np.ones(self._view.size)
        return self._view.try_variation(number, spreads)
