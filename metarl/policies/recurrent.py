"""RL²'s policy: a GRU that is fed the last action, reward and done flag."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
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


@dataclass(frozen=True, kw_only=True)
class RecurrentSettings(PolicySettings):
    """The policy of rl2."""

    memory_size: int = setting(128, "units of the GRU", least=1)
    reward_changes: bool = setting(
        False, "also feed it each reward's change, which shows the way up a dense reward"
    )


class Memory(NamedTuple):
    """Where K trials stand."""

    hidden: Tensor  # (K, H)
    feedback: Tensor  # (K, F): the last action, reward and done flag, and maybe the reward's change


class RecurrentPolicy(Policy):
    """An MLP on the GRU's input and its state (Duan et al., 2016, section 2.3)."""

    settings_class = RecurrentSettings

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        size = self.settings.memory_size
        self.normalizer = normalizer_for(spec, self.settings)
        self.reward_normalizer = ObservationNormalizer(1)
        self.feedback_size = spec.action_size + 2 + self.settings.reward_changes
        self.recurrent_size = 1 + size + self.feedback_size + spec.action_size
        self.memory: Memory | None = None  # that `act` starts each episode from
        self.embedding = nn.Linear(spec.observation_size + self.feedback_size, size)
        self.gru = nn.GRU(size, size, batch_first=True)
        self.network = mlp_on_features(spec, 2 * size, self.settings)
        nn.init.xavier_uniform_(self.embedding.weight)
        for name, parameter in self.gru.named_parameters():
            for gate in parameter.data.chunk(3):
                (nn.init.zeros_ if "bias" in name else nn.init.orthogonal_)(gate)
        # Update gates that start nearly shut keep evidence for 2 to 100 steps.
        self.gru.get_parameter("bias_hh_l0").data[size : 2 * size] = torch.linspace(0, 4.6, size)

    def forward(self, observations: Tensor) -> NoReturn:
        raise UsageError(
            "a recurrent policy acts on its trial so far, and not on one observation: train it "
            "with rl2, and use policy.act"
        )

    def blank(self) -> Memory:
        """The memory at the start of a trial, for K = 1."""
        zeros = self.embedding.weight.new_zeros
        return Memory(zeros(1, self.gru.hidden_size), zeros(1, self.feedback_size))

    def feedback(self, actions: Tensor, rewards: Tensor, ends: Tensor) -> Tensor:
        """N steps' actions, (N,) rewards and (N,) done flags as (N, A + 2)."""
        return self._feedback(self._encoded(actions), rewards, ends)

    def _encoded(self, actions: Tensor) -> Tensor:
        """(N, A): choices become one-hot."""
        if not self.spec.discrete:
            return actions
        parts = self.spec.action_parts or (self.spec.action_size,)
        choices = actions.view(-1, len(parts)).T
        return torch.cat([one_hot(c, n) for c, n in zip(choices, parts, strict=True)], 1)

    def _feedback(self, actions: Tensor, rewards: Tensor, ends: Tensor) -> Tensor:
        like = self.embedding.weight
        rewards = self.reward_normalizer(rewards.to(like)[:, None])
        return torch.cat([actions.to(like), rewards, ends.to(like)[:, None]], 1)

    def with_changes(self, feedback: Tensor, first: Tensor) -> Tensor:
        """(K, T, A + 2) `feedback` as (K, T, F), where it follows the (K, F) `first`."""
        if not self.settings.reward_changes:
            return feedback
        reward = self.spec.action_size
        changes = feedback[..., reward].diff(prepend=first[:, reward, None])
        return torch.cat([feedback, (changes / SMALL_CHANGE).asinh()[..., None] / 2], -1)

    def features(
        self, observations: Tensor, feedback: Tensor, hidden: Tensor | None = None
    ) -> Tensor:
        """(K, T, D) observations, each with the feedback before it, to (K, T, 2H).

        The last H features are the GRU's state. It starts from the (K, H) `hidden`, or from zero.
        """
        seen = self.normalizer(observations) if self.normalizer else observations
        embedded = self.embedding(torch.cat([seen, feedback], -1)).tanh()
        states, _ = self.gru(embedded, None if hidden is None else hidden[None].contiguous())
        return torch.cat([embedded, states], -1)

    def inputs(self, trials: EpisodeBatch, ends: Tensor, first: Tensor) -> tuple[Tensor, ...]:
        """The padded observations and feedback of K trials, and the (K, F) feedback after."""
        feedback = self.feedback(trials.actions, trials.rewards, ends)
        observations, padded = (
            trials.pad(x.T).movedim(0, -1) for x in (trials.observations, feedback)
        )
        first = first.expand(len(padded), -1)
        padded = self.with_changes(padded, first)
        before = torch.cat([first[:, None], padded[:, :-1]], 1)
        return observations, before, padded[torch.arange(len(padded)), trials.lengths - 1]

    @torch.no_grad()
    def recall(self, memory: Memory, episodes: EpisodeBatch) -> Memory:
        """The memory of K trials, each after one more episode."""
        observations, before, after = self.inputs(episodes, episodes.ends, memory.feedback)
        features = self.features(observations, before, memory.hidden.expand(len(after), -1))
        last = features[torch.arange(len(after)), episodes.lengths - 1]
        return Memory(last[:, self.gru.hidden_size :], after)

    def recurrent_step(
        self, inputs: Tensor, rewards: Tensor, state: Tensor, choose: Choice
    ) -> tuple[Tensor, Tensor]:
        """The state is whether the episode has begun, a `Memory`, and the last action."""
        size, first = self.gru.hidden_size, self.memory or self.blank()
        sizes = [1, size, self.feedback_size, self.spec.action_size]
        has_begun, hidden, earlier, action = state.to(inputs).split(sizes, 1)
        observed = self._feedback(action, rewards, torch.zeros_like(rewards))
        feedback = self.with_changes(observed[:, None], earlier)[:, 0]
        feedback = torch.where(has_begun > 0, feedback, first.feedback)
        hidden = torch.where(has_begun > 0, hidden, first.hidden)
        features = self.features(inputs[:, None], feedback[:, None], hidden)[:, 0]
        actions = choose(self.network(features))
        kept = [torch.ones_like(has_begun), features[:, size:], feedback]
        return actions, torch.cat([*kept, self._encoded(actions).to(inputs)], 1)

    def actor_from(self, memory: Memory, deterministic: bool) -> ListeningActor:
        is_usual = type(self) is RecurrentPolicy  # a subclass may compute otherwise
        return (_NumPyActor if is_usual else RecurrentActor)(self, memory, deterministic)

    def observe(self, observations: Tensor) -> None:
        if self.normalizer:
            self.normalizer.update(observations, robust=True)


class RecurrentActor(ListeningActor):
    """K episodes that go on from a memory of one trial, or of K."""

    def __init__(self, policy: RecurrentPolicy, memory: Memory, deterministic: bool) -> None:
        self._policy, self.memory = policy, memory
        self._draw = policy.network.actor(deterministic)

    @torch.inference_mode()
    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        hidden, feedback = (x.expand(len(observations), -1) for x in self.memory)
        seen = torch.from_numpy(observations).to(hidden)
        features = self._policy.features(seen[:, None], feedback[:, None], hidden)[:, 0]
        self.memory = Memory(features[:, hidden.shape[1] :], feedback)
        self._actions = self._draw(features.numpy(), rng)
        return self._actions

    @torch.inference_mode()
    def hear(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        heard = (torch.from_numpy(np.asarray(x)) for x in (self._actions, rewards, ended))
        hidden, last = self.memory
        feedback = self._policy.with_changes(self._policy.feedback(*heard)[:, None], last)
        self.memory = Memory(hidden, feedback[:, 0])


class _NumPyActor(ListeningActor):
    """The same without torch, whose calls on a few rows cost several times as much."""

    def __init__(self, policy: RecurrentPolicy, memory: Memory, deterministic: bool) -> None:
        self._draw = policy.network.actor(deterministic)
        self._hidden, self._feedback = (x.numpy() for x in memory)
        self._scale_rewards = policy.reward_normalizer.frozen()
        self._scale = policy.normalizer.frozen() if policy.normalizer else np.asarray
        weights = (*policy.embedding.parameters(), *policy.gru.parameters())
        self._weights = [np.ascontiguousarray(x.detach().numpy().T) for x in weights]
        spec, self._hears_changes = policy.spec, policy.settings.reward_changes
        self._parts = (spec.action_parts or (spec.action_size,)) if spec.discrete else ()

    @np.errstate(all="ignore")  # the rollout reports a NaN, with its task
    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        weight, bias, input_weight, hidden_weight, input_bias, hidden_bias = self._weights
        width, size = observations.shape[1], len(bias)
        embedded = self._scale(observations) @ weight[:width] + self._feedback @ weight[width:]
        embedded = np.tanh(embedded + bias)
        new, old = embedded @ input_weight + input_bias, self._hidden @ hidden_weight + hidden_bias
        gates = 1 / (1 + np.exp(-new[:, :-size] - old[:, :-size]))
        candidate = np.tanh(new[:, -size:] + gates[:, :size] * old[:, -size:])
        self._hidden = candidate + gates[:, size:] * (self._hidden - candidate)
        self._actions = self._draw(np.concatenate([embedded, self._hidden], 1), rng)
        return self._actions

    def hear(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        actions, dtype = self._actions.reshape(len(rewards), -1), self._hidden.dtype
        choices = [actions[:, i, None] == np.arange(n) for i, n in enumerate(self._parts)]
        scaled = self._scale_rewards(rewards.astype(dtype)[:, None])
        columns = [*(choices or [actions]), scaled, ended[:, None]]
        if self._hears_changes:
            columns.append(np.arcsinh((scaled - self._feedback[:, -3, None]) / SMALL_CHANGE) / 2)
        self._feedback = np.concatenate(columns, 1, dtype=dtype)
