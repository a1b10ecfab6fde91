"""What all policies with memory share: each step is fed the last action, reward and done flag."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError
from metarl.inputs.settings import setting
from metarl.policies.acting import ListeningActor
from metarl.policies.base import Choice, Policy
from metarl.policies.mlp import PolicySettings, mlp_on_features, normalizer_for
from metarl.policies.normalizer import ObservationNormalizer
from metarl.spec import EnvSpec

# In the rewards' standard deviations. A change is fed in proportion below this, and by its
# logarithm above, so that a grasp or a reset does not drown a slope.
SMALL_CHANGE = 0.01

# `remember` for one step in NumPy: (K, I) inputs and (K, S) states to (K, F) features and states.
Stepper = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class MemorySettings(PolicySettings):
    """A policy with memory."""

    reward_changes: bool = setting(
        False, "also feed it each reward's change, which shows the way up a dense reward"
    )


class Memory(NamedTuple):
    """Where K trials stand."""

    state: Tensor  # (K, S)
    feedback: Tensor  # (K, ·): the last action, reward and done flag, and maybe the reward's change


class MemoryPolicy(Policy):
    """An MLP on features of the trial so far.

    A subclass builds layers for `input_size` numbers a step, calls `add_head`, and defines
    `remember`.
    """

    settings_class: ClassVar[type[MemorySettings]] = MemorySettings
    critic_size = 64  # hidden units of RL²'s critic, which reads the features too

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        self.normalizer = normalizer_for(spec, self.settings)
        self.reward_normalizer = ObservationNormalizer(1)
        self.feedback_size = spec.action_size + 2 + self.settings.reward_changes
        self.input_size = spec.observation_size + self.feedback_size
        self.memory: Memory | None = None  # that `act` starts each episode from

    def add_head(self, feature_size: int, state_size: int) -> None:
        """Build the MLP from features to actions. The sizes are `remember`'s F and S."""
        self.feature_size, self.state_size = feature_size, state_size
        self.recurrent_size = 1 + state_size + self.feedback_size + self.spec.action_size
        self.network = mlp_on_features(self.spec, feature_size, self.settings)

    @abstractmethod
    def remember(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """(K, T, I) inputs that follow a (K, S) state, to (K, T, F) features and the state after.

        A trial starts from zeros. A step's features must not depend on later steps or other rows.
        """

    def forward(self, observations: Tensor) -> NoReturn:
        raise UsageError(
            "a policy with memory acts on its trial so far, and not on one observation: train it "
            "with rl2, and use policy.act"
        )

    def blank(self) -> Memory:
        """The memory at the start of a trial, for K = 1."""
        zeros = self.reward_normalizer.mean.new_zeros
        return Memory(zeros(1, self.state_size), zeros(1, self.feedback_size))

    def standardised(self, observations: Tensor) -> Tensor:
        return self.normalizer(observations) if self.normalizer else observations

    def encoded(self, actions: Tensor) -> Tensor:
        """N actions as (N, A): choices become one-hot."""
        if not self.spec.discrete:
            return actions
        parts = self.spec.action_parts or (self.spec.action_size,)
        choices = actions.view(-1, len(parts)).T
        return torch.cat([one_hot(c, n) for c, n in zip(choices, parts, strict=True)], 1)

    def inputs(self, trials: EpisodeBatch, ends: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        """K trials as (K, T, I) inputs that follow the feedback `first`, and the feedback after.

        `ends` flags the (N,) steps that end an episode.
        """
        steps = (self.standardised(trials.observations), self.encoded(trials.actions))
        seen, actions = (trials.pad(x.T).movedim(0, -1) for x in steps)
        first = first.expand(len(seen), -1)
        feedback = self._feedback(actions, trials.pad(trials.rewards), trials.pad(ends), first)
        before = torch.cat([first[:, None], feedback[:, :-1]], 1)
        rows = torch.arange(len(seen), device=seen.device)
        return torch.cat([seen, before], -1), feedback[rows, trials.lengths - 1]

    def _feedback(self, actions: Tensor, rewards: Tensor, ends: Tensor, first: Tensor) -> Tensor:
        """(K, T, ·), from (K, T, A) actions, (K, T) rewards and flags, and the feedback before."""
        rewards = self.reward_normalizer(rewards.to(first))
        columns = [rewards, ends.to(first)]
        if self.settings.reward_changes:
            changes = rewards.diff(prepend=first[:, self.spec.action_size, None])
            columns.append((changes / SMALL_CHANGE).asinh() / 2)
        return torch.cat([actions.to(first), torch.stack(columns, -1)], -1)

    @torch.no_grad()
    def recall(self, memory: Memory, episodes: EpisodeBatch) -> Memory:
        """The memory of K trials, each after one more episode."""
        inputs, feedback = self.inputs(episodes, episodes.ends, memory.feedback)
        state = memory.state.expand(len(inputs), -1).clone()
        for start, stop in pairwise([0, *episodes.lengths.unique().tolist()]):
            going = episodes.lengths >= stop
            state[going] = self.remember(inputs[going, start:stop], state[going])[1]
        return Memory(state, feedback)

    def recurrent_step(
        self, inputs: Tensor, rewards: Tensor, state: Tensor, choose: Choice
    ) -> tuple[Tensor, Tensor]:
        """The state is whether the episode has begun, a `Memory`, and the last action."""
        first = self.memory or self.blank()
        sizes = [1, self.state_size, self.feedback_size, self.spec.action_size]
        has_begun, state, earlier, action = state.to(inputs).split(sizes, 1)
        rewards = rewards[:, None]
        feedback = self._feedback(action[:, None], rewards, torch.zeros_like(rewards), earlier)
        feedback = torch.where(has_begun > 0, feedback[:, 0], first.feedback)
        step = torch.cat([self.standardised(inputs), feedback], 1)[:, None]
        features, state = self.remember(step, torch.where(has_begun > 0, state, first.state))
        actions = choose(self.network(features[:, 0]))
        kept = [torch.ones_like(has_begun), state, feedback, self.encoded(actions).to(inputs)]
        return actions, torch.cat(kept, 1)

    def stepper(self) -> Stepper:
        """What rollouts call. A subclass may replace it by the same in NumPy, for speed."""

        @torch.inference_mode()
        def step(inputs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            answer = self.remember(torch.from_numpy(inputs)[:, None], torch.from_numpy(state))
            return answer[0][:, 0].numpy(), answer[1].numpy()

        return step

    def observe(self, observations: Tensor) -> None:
        if self.normalizer:
            self.normalizer.update(observations, robust=True)


class MemoryActor(ListeningActor):
    """K episodes, of which an equal share goes on from each row of a memory."""

    def __init__(self, policy: MemoryPolicy, memory: Memory, deterministic: bool) -> None:
        self._step, self._draw = policy.stepper(), policy.network.actor(deterministic)
        self._state, self._feedback = (x.numpy() for x in memory)
        self._scale_rewards = policy.reward_normalizer.frozen()
        self._scale = policy.normalizer.frozen() if policy.normalizer else np.asarray
        spec, self._feeds_changes = policy.spec, policy.settings.reward_changes
        self._parts = (spec.action_parts or (spec.action_size,)) if spec.discrete else ()

    @np.errstate(all="ignore")  # the rollout reports a NaN, with its task
    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if (share := len(observations) // len(self._state)) > 1:
            self._state = self._state.repeat(share, 0)
            self._feedback = self._feedback.repeat(share, 0)
        inputs = np.concatenate([self._scale(observations), self._feedback], 1)
        features, self._state = self._step(inputs, self._state)
        self._actions = self._draw(features, rng)
        return self._actions

    def hear(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        actions, dtype = self._actions.reshape(len(rewards), -1), self._feedback.dtype
        choices = [actions[:, i, None] == np.arange(n) for i, n in enumerate(self._parts)]
        scaled = self._scale_rewards(rewards.astype(dtype)[:, None])
        columns = [*(choices or [actions]), scaled, ended[:, None]]
        if self._feeds_changes:
            columns.append(np.arcsinh((scaled - self._feedback[:, -3, None]) / SMALL_CHANGE) / 2)
        self._feedback = np.concatenate(columns, 1, dtype=dtype)
