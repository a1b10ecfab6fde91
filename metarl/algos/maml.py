"""MAML, and with it the one training loop that every algorithm here runs."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch

from metarl.algos.inner_objectives import log_likelihood
from metarl.algos.learner import Learner
from metarl.algos.meta_objective import MetaObjective, TaskTerm
from metarl.algos.meta_optimizers import PPO, TRPO, Adam, MetaOptimizer
from metarl.algos.projected_adam import ProjectedAdam
from metarl.algos.samples import TaskSample
from metarl.envs.base import Task, TaskFamily
from metarl.errors import UsageError
from metarl.performance import Scores, performance_columns
from metarl.policies import Policy
from metarl.sampling.mapper import TaskFunction, single_threaded
from metarl.seeding import Seed
from metarl.settings import CORRECTION_SETTINGS, AlgorithmSettings
from metarl.validation import flag

META_OPTIMIZERS: dict[str | None, type[MetaOptimizer]] = {
    "trpo": TRPO,
    "adam": Adam,
    "ppo": PPO,
    "projection": ProjectedAdam,
}


class Runner(Protocol):
    """What an algorithm uses of `LocalRunner`."""

    cores: int

    def step_epochs(self) -> Iterator[int]: ...
    def sample_tasks(self, count: int) -> list[Task]: ...
    def map_tasks(self, function: TaskFunction[Any], tasks: Sequence[Task]) -> list[Any]: ...
    def record(self, columns: Mapping[str, float]) -> None: ...
    def timer(self, name: str) -> AbstractContextManager[None]: ...


class MAML:
    """Differentiates the adapted policy's return through the inner steps (Finn et al., 2017).

    `settings` are those of `AlgorithmSettings`. A subclass makes another estimator by replacing
    `inner_objective`, `first_order` or `corrections`.
    """

    inner_objective = staticmethod(log_likelihood)
    first_order = False
    defaults: ClassVar[dict[str, Any]] = {"meta_optimizer": "trpo"}

    def __init__(self, policy: Policy, **settings: Any) -> None:
        given = {k: v for k, v in settings.items() if v is not None or k not in self.defaults}
        self.settings = AlgorithmSettings.from_mapping(self.defaults | given)
        self.policy = policy
        self.check_settings()
        self.learner = Learner(policy, self.settings, self.inner_objective, self.first_order)
        self.meta_optimizer = META_OPTIMIZERS[self.settings.meta_optimizer](
            self.learner.meta_parameters(), self.settings
        )

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            tasks = runner.sample_tasks(self.settings.meta_batch_size)
            samples = runner.map_tasks(self.task_sampler(), tasks)
            with runner.timer("Update"):
                runner.record(self.train_once(samples, runner.cores))

    def train_once(self, samples: Sequence[TaskSample], threads: int = 1) -> dict[str, float]:
        """One meta-update. Returns the iteration's log columns."""
        with single_threaded(), closing(self.meta_objective(samples, threads)) as objective:
            before = objective.evaluate(with_gradient=True)
            optimizer_columns = self.meta_optimizer.step(objective)
            after = objective.evaluate()
            for sample in samples:
                for phase in sample.phases:
                    self.policy.observe(phase.episodes.observations)
        update = {
            "LossBefore": before.loss,
            "LossAfter": after.loss,
            "dLoss": before.loss - after.loss,
            "KLBefore": before.kl,
            "KLAfter": after.kl,
            "PreAdaptationKL": after.initial_kl,
            "Entropy": after.entropy,
        }
        columns = {f"{type(self.policy).__name__}/{k}": v.item() for k, v in update.items()}
        return columns | optimizer_columns | self.sample_columns(samples)

    def meta_objective(self, samples: Sequence[TaskSample], threads: int = 1) -> MetaObjective:
        return MetaObjective(
            self.learner,
            samples,
            self.meta_optimizer.outer_loss,
            self.corrections(samples),
            self.settings.entropy_weight,
            threads,
        )

    def training_sample(self, family: TaskFamily, task: Task, seed: Seed) -> TaskSample:
        """One task's batches, of the sizes that training uses."""
        episodes = [self.settings.episodes_per_task] * (self.settings.inner_steps + 1)
        cut_at = self.settings.train_episode_length
        return self.learner.sample_task(family, task, seed, episodes=episodes, cut_at=cut_at)

    def annotate(self, sample: TaskSample) -> TaskSample:
        """Add to a task's sample, in the worker, whatever `corrections` needs of it alone."""
        return sample

    def corrections(self, samples: Sequence[TaskSample]) -> list[TaskTerm] | None:
        """For each task, a term to subtract from its loss. MAML has none."""
        return None

    def task_sampler(self) -> TaskFunction[TaskSample]:
        """The function that workers map over the tasks, at the current parameters."""
        return partial(type(self)._sample_task, self.for_workers())

    def for_workers(self) -> Self:
        """A copy on the CPU that can adapt and annotate, without the optimizer's state."""
        snapshot = copy.copy(self)
        snapshot.learner = self.cpu_learner()
        snapshot.policy = snapshot.learner.policy
        del snapshot.meta_optimizer
        return snapshot

    def cpu_learner(self) -> Learner:
        return copy.deepcopy(self.learner).cpu()

    def sample_columns(self, samples: Sequence[TaskSample]) -> dict[str, float]:
        before, after = (
            [Scores.of(sample.phases[i].episodes, self.settings.discount) for sample in samples]
            for i in (0, -1)
        )
        inner_kl = float(np.mean([sample.inner_kl for sample in samples]))
        names = [sample.name for sample in samples]
        return {"InnerKL": inner_kl} | performance_columns(names, before, after)

    def check_settings(self) -> None:
        """Refuse combinations that make no sense, with the reason."""
        settings = self.settings
        if settings.meta_optimizer == "projection" and self.policy.spec.discrete:
            raise UsageError(
                "--meta-optimizer projection bounds a Gaussian's mean and covariance, and this "
                "policy is discrete; choose from: trpo, adam, ppo"
            )
        if settings.learn_inner_lr and settings.inner_lr == 0:
            raise UsageError("--learn-inner-lr learns factors on --inner-lr, so that cannot be 0")
        for name in CORRECTION_SETTINGS:
            if getattr(settings, name) is not None and name not in self.defaults:
                reason = (
                    "has no correction"
                    if self.inner_objective is log_likelihood
                    else "credits the inner episodes already, so a correction would count twice"
                )
                raise UsageError(
                    f"{type(self).__name__} {reason}: {flag(name)} is for sgmrl and emaml"
                )

    def to(self, device: torch.device) -> None:
        self.learner.to(device)

    def state_dict(self) -> dict[str, Any]:
        return {"learner": self.learner.state_dict(), "optimizer": self.meta_optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self.meta_optimizer.load_state_dict(state["optimizer"])

    def _sample_task(self, family: TaskFamily, task: Task, seed: Seed) -> TaskSample:
        return self.annotate(self.training_sample(family, task, seed))
