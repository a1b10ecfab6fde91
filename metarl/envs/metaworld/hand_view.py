"""Meta-World as seen from the hand, with nothing in view that names the class.

Places and orientations tell the training classes apart, so a policy that sees them learns one
trick for each. Without them it must learn one skill: reach the object, and move it up the reward.
"""

from typing import Any, Self

import numpy as np

from metarl.envs.metaworld.features import NEAR, SIZE, require_metaworld
from metarl.errors import UsageError
from metarl.spec import EnvSpec
from metarl.views import UNBOUNDED, Array, View, constant, library_of

# Stored runs rest on these numbers, so other ones need an argument of their own.
CLEAR_CHANGE = 0.05  # a relative change of the reward above which only its sign counts
FORGETTING, FULL_MOVE = 0.12, 0.5  # the share of evidence that a move of so many cm replaces
RIDGE = 0.02  # cm²
FAINT_SLOPE = 0.05  # per cm: a fainter one is shown shorter than a unit vector
GRASP_SPREAD = 0.01  # metres by which a try misplaces the object
# The steps at which a frame is replaced, so that a policy that is stuck tries something else.
ATTEMPT_STARTS = np.array([0, 150, 230, 310, 400])
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))  # any number of its multiples lie evenly on the circle


class HandView(View):
    """Vectors go in through a frame, and the hand's actions come out through its inverse.

    A variation is the frame's turn about the vertical, whether it mirrors, and an (x, y, z) offset
    of the object. Both change a few times in a long episode. `frames` draws a frame for each
    training task, and `slope` shows the reward.
    """

    # The steps taken, the object's first place, the last reward, and two regressions' sums.
    state_size = 1 + 3 + 1 + 2 * 3 * 4

    def __init__(self, source: EnvSpec, frames: bool = True, slope: bool = True) -> None:
        require_metaworld(source, "hand")
        super().__init__(source)
        if not (isinstance(frames, bool) and isinstance(slope, bool)):
            raise UsageError(
                f"frames and slope must be true or false, not {frames!r} and {slope!r}"
            )
        self._draws_frames, self.observes_rewards = frames, slope
        self._plan = _plan(np.zeros((1, 5)))
        self.size = 23 + 8 * slope + source.observation_size - SIZE

    def see(self, observations: Array, rewards: Array, state: Array) -> tuple[Array, Array]:
        xp, steps = library_of(observations), state[:, :1]
        hand, place = observations[:, :3], observations[:, 4:7]
        start = xp.where(steps == 0, place, state[:, 1:4])
        motion = observations[:, :7] - observations[:, 18:25]
        moves = xp.stack([motion[:, :3], motion[:, 4:7]], 1)
        frame, offset, _ = self._attempt(steps)
        ways = xp.stack([place + offset - hand, place - start], 1) @ frame.mT
        vectors = [ways, xp.tanh(ways / NEAR), moves @ frame.mT]
        # No frame changes these, and a grasp turns on them.
        gaps = xp.concatenate([_lengths(ways[:, 0, :2]), _lengths(ways)[..., 0]], 1)
        numbers = [xp.tanh(gaps / (2 * NEAR)), observations[:, 3:4], motion[:, 3:4]]

        reward, last, sums = rewards[:, None] * (steps > 0), state[:, 4:5], state[:, 5:]
        if self.observes_rewards:
            relative = (reward - last) / (abs(reward) + abs(last) + 1e-4)
            change = xp.tanh(relative / CLEAR_CHANGE) * (steps > 1)
            slopes, sums = _slopes(100 * moves, change, sums)
            vectors.append(slopes @ frame.mT)
            numbers += [xp.log1p(reward.clip(min=0)), xp.tanh(3 * change)]
        flat = xp.concatenate(vectors, 1).reshape(-1, 6 * len(vectors))
        seen = xp.concatenate([flat, *numbers, observations[:, SIZE:]], 1)
        return seen, xp.concatenate([steps + 1, start, reward, sums], 1)

    def to_env(self, outputs: Array, state: Array) -> Array:
        xp, (frame, _, limit) = library_of(outputs), self._attempt(state[:, :1] - 1)
        moves = xp.minimum(xp.maximum(outputs[:, :3], -limit), limit)
        return xp.concatenate([(moves[..., None] * frame).sum(1), outputs[:, 3:]], 1)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        frames, *_ = self._attempt(np.arange(len(actions))[:, None])
        return np.hstack([(frames @ actions[:, :3, None])[..., 0], actions[:, 3:]])

    def training_variation(self, rng: np.random.Generator) -> np.ndarray | None:
        if not self._draws_frames:
            return None
        return np.array([rng.uniform(0, 2 * np.pi), rng.integers(2), 0, 0, 0])

    def try_variation(self, number: int, spreads: np.ndarray) -> np.ndarray:
        return _variation(number)

    def worth(self, rewards: np.ndarray) -> tuple[float, ...]:
        """The highest reward first: reaching the goal late beats hovering near it for long."""
        return rewards.max(), rewards.sum()

    def varied(self, variation: np.ndarray) -> Self:
        view = super().varied(variation)
        view._plan = _plan(np.atleast_2d(variation))
        return view

    def _attempt(self, steps: Array) -> tuple[Array, Array, Array]:
        """The (K, 3, 3) frames, (K, 3) offsets and (K, 1) limits after (K, 1) steps."""
        has_begun = steps >= constant(ATTEMPT_STARTS, steps)
        plan = (has_begun[..., None] * constant(self._plan, steps)).sum(1)
        return plan[:, :9].reshape(-1, 3, 3), plan[:, 9:12], plan[:, 12:]


def _variation(number: int) -> np.ndarray:
    offset = GRASP_SPREAD * np.random.RandomState(number).standard_normal(3)
    return np.array([GOLDEN_ANGLE * number, number % 2, *offset * (number > 0)])


def _plan(variations: np.ndarray) -> np.ndarray:
    """For (K, 5) variations, what each attempt adds to the frame, offset and limit: (K, ·, 13)."""
    rows = variations[:, None] + [_variation(17 * i) for i in range(len(ATTEMPT_STARTS))]
    cos, sin, sign = np.cos(rows[..., 0]), np.sin(rows[..., 0]), 1 - 2 * (rows[..., 1] % 2)
    zero = np.zeros_like(cos)
    frames = [sign * cos, -sin, zero, sign * sin, cos, zero, zero, zero, zero + 1]
    # Moves are clipped before a frame turns them, or what the environment's clipping leaves would
    # depend on the frame. Without a variation they stay whole, so that `from_env` can undo them.
    limits = zero + np.where(variations.any(1), 1, UNBOUNDED)[:, None]
    plan = np.concatenate([np.stack(frames, -1), rows[..., 2:], limits[..., None]], -1)
    return np.diff(plan, axis=1, prepend=0)


def _slopes(moves: Array, change: Array, sums: Array) -> tuple[Array, Array]:
    """The way up the reward for the hand and for the object, (K, 2, 3), and the next sums.

    Each is a ridge regression of the reward's (K, 1) `change` on its (K, 2, 3) `moves`. It forgets
    by the distance moved, so that what rests keeps its direction. `sums` is [XᵀX | Xᵀy], flat.
    """
    xp: Any = library_of(moves)
    kept = 1 - FORGETTING * (_lengths(moves) / FULL_MOVE).clip(max=1)
    row = xp.concatenate([moves, xp.stack([change, change], 1)], 2)
    sums = kept[..., None] * sums.reshape(-1, 2, 3, 4) + moves[..., None] * row[:, :, None]
    gram = sums[..., :3] + constant(RIDGE * np.eye(3), moves)
    slopes = xp.linalg.solve(gram, sums[..., 3:])[..., 0]
    return slopes / (_lengths(slopes) + FAINT_SLOPE), sums.reshape(-1, 24)


def _lengths(vectors: Array) -> Array:
    return (vectors * vectors).sum(-1)[..., None] ** 0.5
