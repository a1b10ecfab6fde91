"""A causal transformer over a trial's steps, whose state is its cache of keys and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from metarl.inputs.settings import setting
from metarl.policies.memory import MemoryPolicy, MemorySettings, Stepper
from metarl.spec import EnvSpec

HEADS, FREQUENCIES = 2, 8


@dataclass(frozen=True, kw_only=True)
class TransformerSettings(MemorySettings):
    """The transformer."""

    transformer_width: int = setting(32, "numbers that stand for a step", least=1)
    layers: int = setting(2, "layers of attention", least=1, most=1000)
    context_steps: int | None = setting(
        None, "earlier steps that a layer attends to: by default 4 episodes, up to 256", least=1
    )


class TransformerPolicy(MemoryPolicy):
    """An MLP on a step's embedding and the transformer's output.

    The state is the number of steps so far, then each layer's latest keys and values, oldest first.
    """

    settings_class = TransformerSettings

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        width, layers = HEADS * -(-self.settings.transformer_width // HEADS), self.settings.layers
        self.window = self.settings.context_steps or min(4 * spec.max_episode_length, 256)
        self.embedding = nn.Linear(self.input_size, width)
        self.clock = nn.Linear(2 * FREQUENCIES, width, bias=False)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.add_head(2 * width, 1 + layers * self.window * 2 * width)
        nn.init.xavier_uniform_(self.embedding.weight)
        nn.init.zeros_(self.clock.weight)  # or the time would drown a step's content at first

    def remember(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        count, caches = self._unpacked(state)
        features, caches = self._attend(inputs, count, caches)
        filled = [pad(x, (0, 0, self.window - x.shape[1], 0)).flatten(1) for x in caches]
        return features, torch.cat([count + inputs.shape[1], *filled], 1)

    def stepper(self) -> Stepper:
        """It holds the caches itself, since packing them at each step would take longest."""
        if type(self) is not TransformerPolicy:  # a subclass may compute otherwise
            return super().stepper()
        held: list[Any] = []

        @torch.inference_mode()
        def step(inputs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            count, caches = held or self._unpacked(torch.from_numpy(state))
            features, caches = self._attend(torch.from_numpy(inputs)[:, None], count, caches)
            held[:] = count + 1, caches
            return features[:, 0].numpy(), state

        return step

    def _unpacked(self, state: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """The (K, 1) steps so far, and each layer's (K, C, 2H) cache, as far as any row has one."""
        count, window = state[:, :1], self.window
        # An exported program's shapes cannot depend on its data.
        empty = 0 if torch.compiler.is_exporting() else max(0, window - int(count.max()))
        caches = state[:, 1:].unflatten(1, (len(self.blocks), window, -1))
        return count, caches[:, :, empty:].unbind(1)

    def _attend(
        self, inputs: Tensor, count: Tensor, caches: Sequence[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        length, cached, window = inputs.shape[1], caches[0].shape[1], self.window
        times = torch.arange(-cached, length, dtype=inputs.dtype, device=inputs.device)
        angles = (count + times[cached:])[..., None] * _powers(0.5, FREQUENCIES, inputs)
        embedded = self.embedding(inputs).tanh()
        stream = embedded + self.clock(torch.cat([angles.sin(), angles.cos()], -1))

        # Each head discounts a step by its age, at a rate of its own (Press et al., 2022).
        ages = times[cached:, None] - times
        bias = -ages * _powers(2 ** (-8 / HEADS), HEADS, inputs)[None, :, None, None]
        bias = bias.masked_fill((ages < 0) | (ages > window), -torch.inf)
        if cached:
            bias = torch.where((count + times < 0)[:, None, None], -torch.inf, bias)

        kept = []
        for block, cache in zip(self.blocks, caches, strict=True):
            stream, longer = block(stream, cache, bias)
            kept.append(longer[:, -window:])
        return torch.cat([embedded, self.norm(stream)], -1), kept


class _Block(nn.Module):
    """Attention and an MLP, each after a layer norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.merge = nn.LayerNorm(width), nn.Linear(width, width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        layers = nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), *layers)

    def forward(self, stream: Tensor, cache: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """(K, T, H) after (K, C, 2H) keys and values. Also returns those with the T steps' own."""
        normed = self.norm(stream)
        cache = torch.cat([cache, self.key_value(normed)], 1)
        parts = self.query(normed), *cache.chunk(2, -1)
        query, keys, values = (x.unflatten(-1, (HEADS, -1)).transpose(1, 2) for x in parts)
        attended = scaled_dot_product_attention(query, keys, values, bias)
        stream = stream + self.merge(attended.transpose(1, 2).flatten(2))
        return stream + self.mlp(stream), cache


def _powers(base: float, count: int, like: Tensor) -> Tensor:
    return base ** torch.arange(1, count + 1, dtype=like.dtype, device=like.device)
