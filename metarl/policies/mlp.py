"""Gaussian and categorical policies over a multilayer perceptron."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from metarl.errors import UsageError
from metarl.inputs.settings import Settings, setting
from metarl.parameters import Parameters
from metarl.policies.acting import Actor
from metarl.policies.base import Policy
from metarl.policies.distributions import Categorical, Gaussian
from metarl.policies.normalizer import ObservationNormalizer
from metarl.spec import EnvSpec

# An inner step may throw the log-scale far up; its exponential must stay finite when squared.
MAX_LOG_STD = 20.0
_GAUSSIAN = {"the action space": ["continuous"]}


@dataclass(frozen=True, kw_only=True)
class PolicySettings(Settings):
    """The multilayer perceptron."""

    hidden_sizes: tuple[int, ...] = setting((100, 100), "widths of the hidden layers", least=1)
    activation: Literal["tanh", "relu"] = setting("tanh", "nonlinearity of the hidden layers")
    normalize_observations: bool = setting(
        False, "standardise observations by running statistics, frozen within an iteration"
    )
    ignore_observations: tuple[int, ...] = setting(
        (),
        "coordinates, counted from 0, that the policy does not see",
        least=0,
        when={"normalize_observations": [True]},
    )
    init_std: float = setting(
        1.0, "initial standard deviation of a Gaussian policy", above=0, when=_GAUSSIAN
    )
    min_std: float = setting(1e-6, "floor under that standard deviation", least=0, when=_GAUSSIAN)
    state_dependent_std: bool = setting(
        False, "let the network output the Gaussian's scale", when=_GAUSSIAN
    )
    covariance: Literal["diagonal", "full"] = setting(
        "diagonal", "form of the Gaussian's scale", when=_GAUSSIAN
    )


class MLPPolicy(Policy):
    """The trunk that both kinds share."""

    settings_class = PolicySettings
    settings: PolicySettings

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        self.normalizer = normalizer_for(spec, self.settings)
        sizes = (spec.observation_size, *self.settings.hidden_sizes)
        self.hidden = nn.ModuleList(_layer(*pair, gain=1.0) for pair in pairwise(sizes))
        # A small last layer starts every state at nearly the same, unbiased distribution.
        self.head = _layer(sizes[-1], spec.action_size, gain=0.1)
        self._activation = {"tanh": torch.tanh, "relu": torch.relu}[self.settings.activation]

    def features(self, observations: Tensor) -> Tensor:
        """(N, D) to the last hidden layer, (N, H)."""
        values = observations if self.normalizer is None else self.normalizer(observations)
        for layer in self.hidden:
            values = self._activation(layer(values))
        return values

    def observe(self, observations: Tensor) -> None:
        if self.normalizer is not None:
            self.normalizer.update(observations, robust=True)

    def _for_tasks(self, stacked: Parameters | None) -> Parameters:
        """(T, ...) parameters, or (1, ...) where all tasks share them."""
        return {name: theta[None] for name, theta in self.named_parameters()} | (stacked or {})

    def _in_numpy(self, parameters: Parameters, by_row: bool) -> Callable[[np.ndarray], np.ndarray]:
        """(K, D) to the head's (K, A), in calls that cost a fraction of torch's on a few rows.

        A product's rounding depends on its number of rows. `by_row` makes each row its own, so
        that a deterministic episode repeats exactly, alone or beside others.
        """
        names = [*(f"hidden.{i}" for i in range(len(self.hidden))), "head"]
        layers = [
            (_array(parameters[f"{name}.weight"].mT), _array(parameters[f"{name}.bias"][:, None]))
            for name in names
        ]
        tasks, is_tanh = max(map(len, parameters.values())), self._activation is torch.tanh
        standardise = np.asarray if self.normalizer is None else self.normalizer.frozen()

        def outputs(observations: np.ndarray) -> np.ndarray:
            shape = (tasks, -1, 1) if by_row else (tasks, 1, -1)
            values = standardise(observations).reshape(*shape, observations.shape[1])
            for depth, (weight, bias) in enumerate(layers):
                if depth:
                    values = np.tanh(values) if is_tanh else np.maximum(values, 0)
                values = values @ weight[:, None] + bias[:, None]
            return values.reshape(len(observations), -1)

        return outputs


class CategoricalMLPPolicy(MLPPolicy):
    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        if not spec.discrete:
            raise UsageError("CategoricalMLPPolicy needs discrete actions; use GaussianMLPPolicy")

    def forward(self, observations: Tensor) -> Categorical:
        logits = self.head(self.features(observations))
        if parts := self.spec.action_parts:  # a shorter choice is filled up with impossible options
            rows = logits.split(parts, dim=1)
            logits = torch.stack(
                [pad(x, (0, max(parts) - x.shape[1]), value=-1e30) for x in rows], 1
            )
        return Categorical(logits.log_softmax(-1))

    def actor(self, deterministic: bool = False, stacked: Parameters | None = None) -> Actor:
        if self.spec.action_parts or type(self) is not CategoricalMLPPolicy:
            return super().actor(deterministic, stacked)
        logits = self._in_numpy(self._for_tasks(stacked), by_row=deterministic)

        def act(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            scores = logits(observations)
            return (scores if deterministic else scores + rng.gumbel(size=scores.shape)).argmax(1)

        return np.errstate(all="ignore")(act)


class GaussianMLPPolicy(MLPPolicy):
    """The scale is diagonal or a full Cholesky factor, and may depend on the state.

    Its diagonal is min_std + exp(·): a floor without the kink of a clamp.
    """

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        if spec.discrete:
            raise UsageError("GaussianMLPPolicy needs continuous actions; use CategoricalMLPPolicy")
        init_std, min_std = self.settings.init_std, self.settings.min_std
        if init_std <= min_std:
            raise UsageError(f"--init-std ({init_std}) must be above --min-std ({min_std})")
        size = spec.action_size
        below_diagonal = size * (size - 1) // 2 if self.settings.covariance == "full" else 0
        self.scale_bias = nn.Parameter(
            torch.tensor([math.log(init_std - min_std)] * size + [0.0] * below_diagonal)
        )
        self.scale_weight = None
        if self.settings.state_dependent_std:
            self.scale_weight = nn.Parameter(
                torch.zeros(len(self.scale_bias), self.head.in_features)
            )

    def forward(self, observations: Tensor) -> Gaussian:
        features = self.features(observations)
        if self.scale_weight is None:
            raw_scale = self.scale_bias[None]
        else:
            raw_scale = linear(features, self.scale_weight, self.scale_bias)
        return Gaussian(self.head(features), self._scale(raw_scale))

    def actor(self, deterministic: bool = False, stacked: Parameters | None = None) -> Actor:
        is_usual = self.scale_weight is None and self.settings.covariance == "diagonal"
        if not is_usual or type(self) is not GaussianMLPPolicy:  # a subclass may compute otherwise
            return super().actor(deterministic, stacked)
        parameters = self._for_tasks(stacked)
        means = self._in_numpy(parameters, by_row=deterministic)
        stds = _array(self._scale(parameters["scale_bias"]))

        def act(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            actions = means(observations)
            if not deterministic:
                noise = rng.standard_normal(size=actions.shape).astype(actions.dtype)
                actions += stds.repeat(len(actions) // len(stds), 0) * noise
            return actions

        return np.errstate(all="ignore")(act)  # the rollout reports a NaN, with its task

    def _scale(self, raw: Tensor) -> Tensor:
        size = self.spec.action_size
        stds = raw[:, :size].clamp(max=MAX_LOG_STD).exp() + self.settings.min_std
        if self.settings.covariance == "diagonal":
            return stds
        rows, columns = torch.tril_indices(size, size, offset=-1, device=raw.device)
        unit_lower = torch.diag_embed(torch.ones_like(stds))
        unit_lower[:, rows, columns] = raw[:, size:]
        return stds[:, :, None] * unit_lower


def normalizer_for(spec: EnvSpec, settings: PolicySettings) -> ObservationNormalizer | None:
    own = spec.view and spec.view.normalizer
    if not settings.normalize_observations:
        if own:
            raise UsageError(f"{type(spec.view).__name__} needs --normalize-observations")
        return None
    return (own or ObservationNormalizer)(spec.observation_size, settings.ignore_observations)


def mlp_on_features(spec: EnvSpec, size: int, settings: PolicySettings) -> MLPPolicy:
    """The MLP for an action space, on `size` features that need no normalising."""
    kind = CategoricalMLPPolicy if spec.discrete else GaussianMLPPolicy
    own = {name: getattr(settings, name) for name in PolicySettings.kinds()}
    inner = replace(spec, observation_size=size, view=None)
    return kind(inner, **own | {"normalize_observations": False})


def _array(tensor: Any) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _layer(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer
