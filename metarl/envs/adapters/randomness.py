"""Reaching every generator that an environment may draw from."""

import random
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding

from metarl.envs.adapters.inspection import layers
from metarl.seeding import seeded_globals

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, gymnasium.Space)
_SEEDED_BELOW = ("_np_random", "observation_space", "action_space")


@contextmanager
def repeatable_construction() -> Iterator[None]:
    """Give every copy of an environment the same draws in its constructor.

    `np_random` cannot be set before there is an object, so its source of seeds is replaced.
    """
    seeds, unseeded = np.random.default_rng(1), seeding.np_random

    def seeded(seed: int | None = None) -> Any:
        return unseeded(int(seeds.integers(2**31)) if seed is None else seed)

    seeding.np_random = seeded
    try:
        with seeded_globals(np.random.default_rng(0)):
            yield
    finally:
        seeding.np_random = unseeded


def draw_seeds(rng: np.random.Generator, count: int = 1) -> list[list[int]]:
    """For each of `count` environments, the seeds of `np_random` and of its two spaces."""
    return rng.integers(2**31, size=(count, 3)).tolist()


def seed_environment(env: Any, seeds: Sequence[int]) -> None:
    """Seed `np_random`, and in every wrapper too the spaces and any generator in an attribute."""
    own_seed, observation_seed, action_seed = seeds
    core = getattr(env, "unwrapped", env)
    for depth, layer in enumerate(layers(env)):
        for name, value in list(getattr(layer, "__dict__", {}).items()):
            if isinstance(value, _GENERATORS) and not (layer is core and name in _SEEDED_BELOW):
                _reseed(value, [own_seed, depth, zlib.crc32(name.encode())])
        if not isinstance(layer, gymnasium.Env) and hasattr(type(layer), "np_random"):  # old gym
            layer.np_random = np.random.default_rng([own_seed, depth])
    core.np_random = _LazyGenerator(own_seed)
    for name, seed in (("observation_space", observation_seed), ("action_space", action_seed)):
        if isinstance(space := getattr(core, name, None), gymnasium.Space):
            if type(space).seed is gymnasium.Space.seed:
                space._np_random = _LazyGenerator(seed)
            else:
                space.seed(seed)


class _Generator(np.random.Generator):
    """An object's class can be changed to one written in Python, but not to NumPy's own."""


class _LazyGenerator(_Generator):
    """`default_rng(seed)`, built at its first use.

    An episode gets six and seldom uses one, and building them takes longer than a short episode.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def __getattribute__(self, name: str) -> Any:
        self.__class__ = _Generator  # type: ignore[assignment]
        _Generator.__init__(self, np.random.PCG64(self._seed))
        return getattr(self, name)


def _reseed(value: Any, seed: list[int]) -> None:
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = type(value.bit_generator)(seed).state
    else:
        value.seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
