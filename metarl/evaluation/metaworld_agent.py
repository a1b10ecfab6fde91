"""A trained run as an agent for Meta-World's own evaluator."""

import copy
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np
import torch

from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError
from metarl.evaluation.trained_run import TrainedRun
from metarl.policies.acting import ViewedActor
from metarl.sampling.agent import Agent, Draw
from metarl.seeding import generator

if TYPE_CHECKING:
    from metaworld.evaluation import Timestep

# What `recurrent_info_in_obs` appends: the last action, a tenth of its reward, and a done flag.
_EXTRAS, _REWARD, _REWARD_SCALE = 6, -2, 10


class MetaWorldAgent:
    """Meta-World's `MetaLearningAgent`: each of the E environments gets an agent of its own.

    The vector environment must reset in the step that ends an episode, as Meta-World's do. A policy
    that observes rewards needs `recurrent_info_in_obs=True`. Scoring takes deterministic actions,
    as the protocol asks, unless `deterministic` is False.
    """

    def __init__(
        self, run: TrainedRun, *, seed: int | None = None, deterministic: bool = True
    ) -> None:
        evaluator = run.evaluator
        self._initial, self._rng = evaluator.agent(run.algo), generator(run.stream(seed))
        self._sizes = evaluator.adaptation_episodes(run.algo), evaluator.adaptation_length(run.algo)
        self._deterministic, self._adapts = deterministic, run.algo.settings.inner_steps > 0
        self.init()

    @property
    def learners(self) -> list[Agent]:
        """Each environment's agent, with its adapted `policy`."""
        return [seat.agent for seat in self._seats.values()]

    def init(self) -> None:
        """Forget all adaptation."""
        self._seats: dict[int, _Seat] = defaultdict(lambda: _Seat(self._initial, *self._sizes))

    def reset(self, env_mask: np.ndarray) -> None:
        """These environments start a new episode."""
        for env in np.flatnonzero(env_mask).tolist():
            self._seats[env].actor = None

    def adapt_action(self, observations: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """(E, D) to (E, A) actions."""
        return self._act(observations, None if self._adapts else False), {}

    def eval_action(self, observations: np.ndarray) -> np.ndarray:
        """(E, D) to (E, A)."""
        return self._act(observations, self._deterministic)

    def step(self, timestep: "Timestep") -> None:
        if self._adapts:
            for env, seat in self._seats.items():
                seat.record(timestep.reward[env], timestep.terminated[env], timestep.truncated[env])
        self.reset(np.logical_or(timestep.terminated, timestep.truncated))

    def adapt(self) -> None:
        """One step for each environment, on the episodes that it has newly finished."""
        for seat in self._seats.values() if self._adapts else ():
            seat.adapt()

    def _act(self, observations: np.ndarray, deterministic: bool | None) -> np.ndarray:
        rows = enumerate(observations.astype(float)[:, None])
        actions = [self._seats[env].act(row, deterministic, self._rng) for env, row in rows]
        return np.concatenate(actions).clip(-1, 1).astype(np.float32)


class _Seat:
    """One environment's agent, which is shown its episodes as `run_trials` would show them."""

    def __init__(self, agent: Agent, episodes: int, length: int | None) -> None:
        self.agent, self._episodes, self._length = copy.deepcopy(agent), episodes, length
        self.actor: ViewedActor | None = None  # of the episode under way
        self._draw, self._observed = Draw(0), 0
        self._finished: list[EpisodeBatch] = []
        self._rewards: list[float] = []

    def act(
        self, row: np.ndarray, deterministic: bool | None, rng: np.random.Generator
    ) -> np.ndarray:
        """An action for a (1, D) observation. With `deterministic` None, the agent explores."""
        size = self.agent.policy.view.source.observation_size
        if row.shape[1] not in (size, size + _EXTRAS):
            raise UsageError(f"the run takes {size} observations, and not {row.shape[1]}")
        if self.actor is None:
            self.actor, self._rewards = self._new_actor(deterministic), []
            if self.actor.observes_rewards and row.shape[1] == size:
                raise UsageError(
                    "this run's policy observes rewards, so make the environments with "
                    "recurrent_info_in_obs=True"
                )
        elif self.actor.observes_rewards:
            self.actor.hear(_REWARD_SCALE * row[:, _REWARD], np.zeros(1, dtype=bool))
        self.actor.see(row[:, :size])
        return self.actor.act(rng)

    def record(self, reward: float, terminated: bool, truncated: bool) -> None:
        self._rewards.append(float(reward))
        if not (self.actor and (terminated or truncated)):
            return
        steps = (
            torch.from_numpy(np.concatenate(x)) for x in (self.actor.inputs, self.actor.outputs)
        )
        rewards = torch.tensor(self._rewards, dtype=torch.float64)
        ending = torch.tensor([len(rewards)]), torch.tensor([bool(terminated)])
        episode = EpisodeBatch(next(steps), next(steps), rewards, *ending)
        self._finished.append(episode if self._draw.tries else episode.cut(self._length))
        if self.agent.sequential and len(self._finished) == self._draw.episodes:
            self._show_finished()

    def adapt(self) -> None:
        if self._finished:
            self._show_finished()
        if not self._observed:
            raise UsageError("an environment has finished no episode to adapt on")
        self.agent.adapt()
        self.actor, self._observed = None, 0

    def _new_actor(self, deterministic: bool | None) -> ViewedActor:
        view = None
        if deterministic is None:
            if not self._finished:
                left = max(1, self._episodes - self._observed)
                self._draw = self.agent.next_draw(left, left)
                if self._draw.tries:  # each needs a view of its own
                    self._draw = self.agent.next_draw(left, 1)
            view, deterministic = self._draw.tries, self._draw.tries is not None
        return ViewedActor(self.agent.actor(deterministic), self.agent.policy, 1, view)

    def _show_finished(self) -> None:
        self.agent.observe(EpisodeBatch.concatenate(*self._finished))
        self._observed, self._finished = self._observed + len(self._finished), []
