"""What the runner, the tests and the tools ask of any meta-RL method."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import torch

from metarl.envs.base import Task, TaskFamily
from metarl.errors import UsageError
from metarl.inputs.arguments import RemembersArguments
from metarl.inputs.settings import Settings, setting
from metarl.policies import Policy
from metarl.sampling.agent import Agent
from metarl.sampling.mapper import TaskFunction
from metarl.sampling.trials import Trial
from metarl.seeding import Seed


@dataclass(frozen=True, kw_only=True)
class TrialSettings(Settings):
    """The settings that every algorithm has."""

    meta_batch_size: int = setting(20, "tasks per iteration", least=1)
    episodes_per_task: int = setting(20, "episodes per task and batch", least=1)
    inner_steps: int = setting(1, "adaptation steps", least=0)
    train_episode_length: int | None = setting(
        None, "cut training episodes to this many steps; tests still score whole ones", least=1
    )
    discount: float = setting(0.99, "discount γ", least=0, most=1)

    @property
    def batch_sizes(self) -> list[int]:
        """The episodes of a training trial, after 0, 1, ... adaptation steps."""
        return [self.episodes_per_task] * (self.inner_steps + 1)

    def steps_held(self, length: int, iterations: int) -> int:
        """The fewest steps that a run holds at its peak, if episodes have this `length`."""
        return self.meta_batch_size * self.episodes_per_task * (self.inner_steps + 1) * length

    def steps_in_update(self, length: int) -> int:
        """The fewest steps that an update passes through the policy at once."""
        return self.episodes_per_task * length


class Shelf(Protocol):
    """Files in the run's folder, for data too large for `state_dict`, which need only name them."""

    def put(self, name: str, tensors: dict[str, torch.Tensor]) -> None: ...
    def get(self, name: str) -> dict[str, torch.Tensor]: ...
    def keep_only(self, names: Iterable[str]) -> None: ...


class Runner(Protocol):
    """What an algorithm uses of `LocalRunner`."""

    @property
    def cores(self) -> int: ...
    @property
    def shelf(self) -> Shelf: ...
    def step_epochs(self) -> Iterator[int]: ...
    def sample_tasks(self, count: int) -> list[Task]: ...
    def fixed_tasks(self, count: int) -> list[Task]: ...
    def run_trials(self, agent: Agent, tasks: Sequence[Task]) -> list[Trial]: ...
    def map_tasks(self, function: TaskFunction[Any], tasks: Sequence[Task]) -> list[Any]: ...
    def record(self, columns: Mapping[str, float]) -> None: ...
    def timer(self, name: str) -> AbstractContextManager[None]: ...


class MetaAlgorithm(RemembersArguments, ABC):
    """Lives in the driver: learns from sampled tasks, saves and loads, and hands out agents.

    `settings` are the fields of `settings_class`, and `defaults` replaces their default values.
    """

    settings_class: ClassVar[type[TrialSettings]] = TrialSettings
    defaults: ClassVar[dict[str, Any]] = {}
    default_policy: ClassVar[str] = "mlp"  # the value of --policy, unless one is given
    sees_task: ClassVar[bool] = False  # only the oracle does
    settings: Any

    def __init__(self, policy: Policy, **settings: Any) -> None:
        given = {k: v for k, v in settings.items() if v is not None or k not in self.defaults}
        self.settings = self.settings_class.from_mapping(self.defaults | given)
        self.policy = policy

    def train(self, runner: Runner) -> None:
        """The one training loop."""
        for _ in runner.step_epochs():
            runner.record(self.train_iteration(runner))

    @abstractmethod
    def train_iteration(self, runner: Runner) -> Mapping[str, float]:
        """Sample and learn once. Returns log columns."""

    @abstractmethod
    def agent(self) -> Agent:
        """An agent on the CPU, with what has been learned so far and no experience of any task."""

    def task_sample(self, trial: Trial) -> Any:
        """What this algorithm makes of a trial, with its `name` and `batches` at least."""
        return trial

    def prepare_untrained(self, family: TaskFamily, seed: Seed) -> None:
        """Before a test of the untrained weights, set whatever sets itself in training."""

    def unused_settings(self) -> dict[str, str]:
        """The settings that have no effect here, each with the reason."""
        return dict(self.settings.without_effect())

    def set_rates(
        self,
        *,
        inner_lr: float | None = None,
        outer_lr: float | None = None,
        max_kl: float | None = None,
    ) -> None:
        """Change the size of an adaptation step or of an outer one, if there is one."""
        raise UsageError(f"{type(self).__name__} has no inner rate, outer rate or KL bound to set")

    def to(self, device: torch.device) -> None:
        self.policy.to(device)

    def state_dict(self) -> dict[str, Any]:
        """All that an exact resume needs, as tensors and plain data."""
        return {"policy": self.policy.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.policy.load_state_dict(state["policy"])

    def start_from(self, state: dict[str, Any]) -> None:
        """Take the policy in another run's `state_dict`, for `--init-from`."""
        weights = state.get("policy") or {
            name.removeprefix("policy."): tensor
            for name, tensor in state["learner"].items()
            if name.startswith("policy.")
        }
        self.policy.load_state_dict(weights)
