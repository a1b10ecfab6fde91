"""What the algorithms ask of a policy."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from metarl.errors import UsageError
from metarl.inputs.arguments import RemembersArguments
from metarl.inputs.settings import Settings
from metarl.parameters import Parameters
from metarl.policies.acting import Actor
from metarl.policies.distributions import Distribution, map_tensors
from metarl.spec import EnvSpec
from metarl.views import View

Choice = Callable[[Any], Tensor]  # from an action distribution to actions


class Policy(RemembersArguments, nn.Module, ABC):
    """A network from observations to actions. `settings` are the fields of `settings_class`.

    `forward` is the network alone. `act` goes through the view, and so speaks the environment's
    units.
    """

    settings_class: ClassVar[type[Settings]] = Settings
    recurrent_size = 0  # numbers that `recurrent_step` keeps through an episode

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__()
        if not isinstance(spec, EnvSpec):
            raise UsageError(
                f"a policy needs metarl.as_family(env).spec, not {type(spec).__name__}"
            )
        self.spec = spec
        self.view = View.of(spec)
        self._state: Tensor | None = None  # of the episode that `act` is in
        self.settings: Any = self.settings_class.from_mapping(settings)

    @abstractmethod
    def forward(self, observations: Tensor) -> Distribution:
        """The action distribution for (N, D) observations."""

    def actor(self, deterministic: bool = False, stacked: Parameters | None = None) -> Actor:
        """A function that chooses actions as this policy does now, for one rollout.

        With (T, ...) `stacked` parameters, each of T equal shares of the rows has its own.
        """

        @torch.inference_mode()
        def act(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            rows = torch.from_numpy(observations)
            if stacked:
                rows = rows.unflatten(0, (len(next(iter(stacked.values()))), -1))
                each = torch.vmap(partial(functional_call, self), randomness="different")
                actions = map_tensors(
                    lambda x: x.expand(*rows.shape[:2], *x.shape[2:]).flatten(0, 1),
                    each(stacked, (rows,)),
                )
            else:
                actions = self(rows)
            return (actions.mode() if deterministic else actions.sample(rng)).numpy()

        return act

    def observe(self, observations: Tensor) -> None:
        """Take note of (N, D) training observations. Called between iterations only."""

    @property
    def observes_rewards(self) -> bool:
        return self.view.observes_rewards or self.recurrent_size > 0

    def changed(self, **attributes: Any) -> Self:
        """A policy that shares this one's weights, and has these attributes."""
        policy = copy.copy(self)
        vars(policy).update(attributes, _state=None)
        return policy

    def flat(self, observation: Any) -> Any:
        """An environment's own observation, such as a dict, as a (D,) vector, unless it is one."""
        size = self.view.source.observation_size
        if isinstance(observation, Tensor):
            observation = observation.detach().cpu().numpy()
        is_nested = isinstance(observation, Mapping | tuple)
        is_flat = not is_nested and np.size(observation) == size > 1
        if self.spec.flatten and not is_flat:
            return self.spec.flatten(observation)
        if isinstance(observation, Mapping) or np.size(observation) != size:
            raise UsageError(f"this policy needs {size} numbers in a row, not {observation!r}")
        return np.ravel(observation)

    def reset(self) -> None:
        """Start a new episode of `act`."""
        self._state = None

    @torch.no_grad()
    def act(
        self,
        observation: Any,
        rng: np.random.Generator | None = None,
        *,
        reward: float | None = None,
    ) -> np.ndarray:
        """An unclipped action for one observation: drawn with `rng`, or else deterministic.

        Call `reset` before each episode. A policy that `observes_rewards` needs the `reward` of its
        last action.
        """
        if self.observes_rewards and (reward is None) != (self._state is None):
            raise UsageError(
                "this policy observes rewards: call policy.reset() and act(observation) at the "
                "start of an episode, and act(observation, reward=last_reward) after that"
            )
        numbers = np.append(self.flat(observation), reward or 0.0)
        row = torch.from_numpy(numbers)[None].to(next(self.parameters()).device)
        blank = row.new_zeros(1, self.view.state_size + self.recurrent_size)
        state = blank if self._state is None else self._state
        actions, self._state = self.respond(
            row[:, :-1], row[:, -1], state, lambda d: d.mode() if rng is None else d.sample(rng)
        )
        return actions.cpu().numpy()[0]

    def respond(
        self, observations: Tensor, rewards: Tensor, state: Tensor, choose: Choice
    ) -> tuple[Tensor, Tensor]:
        """One step of K episodes through the view: their actions, and their next (K, S) state."""
        split = self.view.state_size
        seen, kept = self.view.see(observations.double(), rewards.double(), state[:, :split])
        inputs = seen.to(next(self.parameters()).dtype)
        outputs, memory = self.recurrent_step(inputs, rewards, state[:, split:], choose)
        actions = self.view.to_env(outputs, kept).to(outputs.dtype)
        return actions, torch.cat([kept, memory.double()], 1)

    def recurrent_step(
        self, inputs: Tensor, rewards: Tensor, state: Tensor, choose: Choice
    ) -> tuple[Tensor, Tensor]:
        """The same inside the view. A policy with memory replaces it. A state starts at zero."""
        return choose(self(inputs)), state


@torch.no_grad()
def require_memoryless(policy: Policy, algorithm: str) -> None:
    """Refuse a policy whose answer for a row depends on other rows, or on earlier calls."""
    probe = copy.deepcopy(policy).cpu()
    shape, generator = (2, 3, policy.spec.observation_size), torch.Generator().manual_seed(0)
    inputs = torch.rand(shape, generator=generator).to(next(probe.parameters()))
    inputs[1, 1] = inputs[0, 1]
    answers = []
    for rows in inputs:
        with torch.random.fork_rng([]):  # the same dropout both times
            answers.append(probe(rows)[0][1])
    if not torch.allclose(answers[0], answers[1], rtol=1e-4, atol=1e-7, equal_nan=True):
        raise UsageError(
            f"{algorithm} needs a policy without memory, since its rows are not a sequence, but "
            f"{type(policy).__name__}'s output depends on other rows or on earlier calls"
        )
