"""Random streams. Every one derives from the run's seed, so none has a state to save or share."""

import operator
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch

Seed = tuple[int, ...]

_run_seed = 1


class Stream(IntEnum):
    """The second word of a `Seed`, which keeps the uses of one run seed apart."""

    TRAINING = 1
    META_TEST = 2
    EVALUATION = 3
    VALIDATION = 4
    FIXED_TASKS = 5
    REDRAWN = 6


def generator(seed: Seed) -> np.random.Generator:
    """The generator of a seed such as (run seed, stream, iteration, task slot, phase)."""
    # As a spawn key, unlike as entropy, a trailing zero gives another stream.
    return np.random.default_rng(np.random.SeedSequence(seed[0], spawn_key=seed[1:]))


class _Joined:
    def __init__(self, generators: Sequence[np.random.Generator]) -> None:
        self._generators = generators

    def __getattr__(self, name: str) -> Callable[..., np.ndarray]:
        methods = [getattr(each, name) for each in self._generators]

        def draw(*arguments: Any, size: Any) -> np.ndarray:
            rows, *rest = size if isinstance(size, tuple) else (size,)
            share = (rows // len(methods), *rest)
            return np.concatenate([method(*arguments, size=share) for method in methods])

        return vars(self).setdefault(name, draw)


def joined(generators: Sequence[np.random.Generator]) -> Any:
    """T tasks' generators as one. A draw needs `size=`, and takes equal shares of rows from each.

    So a task draws the same numbers beside others as it does alone.
    """
    return generators[0] if len(generators) == 1 else _Joined(generators)


def set_seed(seed: int) -> None:
    """Seed Python, NumPy and torch, and every runner created from now on."""
    global _run_seed
    _run_seed = operator.index(seed)
    seed_globals(_run_seed)
    torch.cuda.manual_seed_all(_run_seed)  # kept until CUDA starts


def get_seed() -> int:
    """The last seed given to `set_seed`, or 1."""
    return _run_seed


@contextmanager
def seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """Seed the global generators from `rng` for a block of code that may draw from them."""
    with restored_globals():
        seed_globals(int(rng.integers(2**32)))
        yield


@contextmanager
def restored_globals() -> Iterator[None]:
    """Leave the global generators as the block found them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    # Asking for a GPU's state would start CUDA, in workers too.
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus):
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
