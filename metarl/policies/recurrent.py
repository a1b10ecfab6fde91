"""Policies on a GRU: RL²'s, and VariBAD's."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from metarl.inputs.settings import setting
from metarl.policies.gru import Cell, run_gru
from metarl.policies.memory import MemoryPolicy, MemorySettings, Stepper
from metarl.policies.normalizer import ObservationNormalizer
from metarl.spec import EnvSpec


@dataclass(frozen=True, kw_only=True)
class RecurrentSettings(MemorySettings):
    """The GRU."""

    memory_size: int = setting(128, "units of the GRU", least=1)


class RecurrentPolicy(MemoryPolicy):
    """An MLP on the GRU's input and its state (Duan et al., 2016, section 2.3)."""

    settings_class: ClassVar[type[RecurrentSettings]] = RecurrentSettings

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        size = self.critic_size = self.settings.memory_size
        self.embedding = nn.Linear(self.input_size, size)
        self.gru = nn.GRU(size, size, batch_first=True)
        self.add_head(2 * size, size)
        nn.init.xavier_uniform_(self.embedding.weight)
        for name, parameter in self.gru.named_parameters():
            for gate in parameter.data.chunk(3):
                (nn.init.zeros_ if "bias" in name else nn.init.orthogonal_)(gate)
        # Update gates that start nearly shut keep evidence for 2 to 100 steps.
        self.gru.get_parameter("bias_hh_l0").data[size : 2 * size] = torch.linspace(0, 4.6, size)

    def remember(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        embedded, states = self._states(inputs, state)
        return torch.cat([embedded, states], -1), states[:, -1]

    def _states(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The GRU's inputs and its states, (K, T, H) each."""
        embedded = self.embedding(inputs).tanh()
        return embedded, run_gru(self.gru, embedded, state)

    def stepper(self) -> Stepper:
        if type(self) is not RecurrentPolicy:  # a subclass may compute otherwise
            return super().stepper()
        embed, cell = _in_numpy(self.embedding), Cell(*self.gru.parameters())

        def step(inputs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            embedded = np.tanh(embed(inputs))
            state = cell.step(embedded, state)[0]
            return np.concatenate([embedded, state], 1), state

        return step


@dataclass(frozen=True, kw_only=True)
class BeliefSettings(RecurrentSettings):
    """The policy of varibad."""

    latent_size: int = setting(8, "length of the vector that stands for the task", least=1)


class BeliefPolicy(RecurrentPolicy):
    """π(a | s, q(m | τ)): an MLP on the observation and on a Gaussian belief about the task m.

    The GRU is the belief's encoder (Zintgraf et al., 2020, section 3.2).
    """

    settings_class = BeliefSettings

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        size = 2 * self.settings.latent_size
        self.posterior = nn.Linear(self.state_size, size)
        self.embedding.weight.data *= 3  # so that tanh mixes a reward with where it was paid
        # The noise of a belief that starts as wide as the prior drowns what its mean has to say.
        self.posterior.bias.data[size // 2 :] = -2
        self.belief_normalizer = ObservationNormalizer(size)
        self.add_head(spec.observation_size + size, self.state_size)

    def beliefs(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """As `remember`, with (K, T, 2M) means and log standard deviations for features."""
        states = self._states(inputs, state)[1]
        return self.posterior(states), states[:, -1]

    def remember(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        beliefs, state = self.beliefs(inputs, state)
        seen = inputs[..., : self.spec.observation_size]
        return torch.cat([seen, self.belief_normalizer(beliefs)], -1), state

    def stepper(self) -> Stepper:
        if type(self) is not BeliefPolicy:
            return super().stepper()
        embed, cell = _in_numpy(self.embedding), Cell(*self.gru.parameters())
        believe, standardise = _in_numpy(self.posterior), self.belief_normalizer.frozen()

        def step(inputs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            state = cell.step(np.tanh(embed(inputs)), state)[0]
            seen = inputs[:, : self.spec.observation_size]
            return np.concatenate([seen, standardise(believe(state))], 1), state

        return step


def _in_numpy(layer: nn.Linear) -> Any:
    weight, bias = (x.detach().numpy().T.copy() for x in layer.parameters())
    return lambda inputs: inputs @ weight + bias
