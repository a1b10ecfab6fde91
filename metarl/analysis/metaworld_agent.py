"""A trained run as an agent for Meta-World's own evaluator."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from metarl.algos.learner import Learner
from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError
from metarl.experiment.trained_run import TrainedRun
from metarl.seeding import generator

if TYPE_CHECKING:
    from metaworld.evaluation import Timestep

_UNCLIPPED = "unclipped_action"


class MetaWorldAgent:
    """Meta-World's `MetaLearningAgent`: each of the E environments gets a policy of its own.

    The vector environment must reset in the step that ends an episode, as Meta-World's do.
    Evaluation draws its actions, as ours does, unless `deterministic` asks for the likeliest.
    """

    def __init__(
        self, run: TrainedRun, *, seed: int | None = None, deterministic: bool = False
    ) -> None:
        self._initial = run.algo.learner
        self._rng = generator(run.stream(seed))
        self._deterministic = deterministic
        self.init()

    def init(self) -> None:
        """Forget all adaptation."""
        self.learners: list[Learner] = []
        self._timesteps: list[Timestep] = []

    def reset(self, env_mask: np.ndarray) -> None:
        """The policies have no memory to clear."""

    def adapt_action(self, observations: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """(E, D) to (E, A) actions. The inner step needs them as drawn, before clipping."""
        actions = self._act(observations, self._rng)
        return actions.clip(-1, 1), {_UNCLIPPED: actions}

    def eval_action(self, observations: np.ndarray) -> np.ndarray:
        """(E, D) to (E, A)."""
        return self._act(observations, None if self._deterministic else self._rng).clip(-1, 1)

    def step(self, timestep: "Timestep") -> None:
        self._timesteps.append(copy.deepcopy(timestep))  # an environment may reuse its arrays

    def adapt(self) -> None:
        """One inner step for each environment, on the episodes that it has newly finished."""
        for index, learner in enumerate(self.learners):
            _take_inner_step(learner, _finished_episodes(self._timesteps, index, learner))
        self._timesteps = []

    def _act(self, observations: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        self.learners = self.learners or [copy.deepcopy(self._initial) for _ in observations]
        pairs = zip(self.learners, observations, strict=True)
        return np.stack([learner.policy.act(observation, rng) for learner, observation in pairs])


def _take_inner_step(learner: Learner, episodes: EpisodeBatch) -> None:
    # The evaluator draws the next episodes itself, so these also stand in for the last phase's.
    sample = learner.adapt(lambda policy, step: episodes, steps=1)
    learner.policy = learner.policy_with(sample.phases[-1].parameters)


def _finished_episodes(timesteps: Sequence["Timestep"], env: int, learner: Learner) -> EpisodeBatch:
    ends = np.flatnonzero([step.terminated[env] or step.truncated[env] for step in timesteps])
    if not ends.size:
        raise UsageError(f"environment {env} has finished no episode to adapt on")
    steps, dtype = timesteps[: ends[-1] + 1], next(learner.parameters()).dtype
    return EpisodeBatch(
        torch.tensor(np.stack([step.observation[env] for step in steps]), dtype=dtype),
        torch.tensor(np.stack([step.aux_policy_outputs[_UNCLIPPED][env] for step in steps])),
        torch.tensor([step.reward[env] for step in steps], dtype=torch.float64),
        torch.tensor(np.diff(ends, prepend=-1)),
        torch.tensor([bool(steps[end].terminated[env]) for end in ends.tolist()]),
    )
