"""MAML (Finn, Abbeel and Levine, 2017, algorithm 3), on which its relatives build."""

import copy
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch

from metarl.algos.base import MetaAlgorithm, Runner
from metarl.algos.gradient.agent import GradientAgent
from metarl.algos.gradient.inner_objectives import log_likelihood
from metarl.algos.gradient.inner_rate import calibrate, next_rate
from metarl.algos.gradient.learner import Learner
from metarl.algos.gradient.meta_objective import MetaObjective, TaskTerm
from metarl.algos.gradient.meta_optimizers import PPO, TRPO, Adam, MetaOptimizer
from metarl.algos.gradient.projected_adam import ProjectedAdam
from metarl.algos.gradient.samples import TaskSample
from metarl.algos.gradient.settings import CORRECTION_SETTINGS, MAMLSettings
from metarl.algos.gradient.troubles import TroubleWatch
from metarl.baselines import linear_baseline
from metarl.envs.base import TaskFamily
from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError
from metarl.inputs.settings import checked, flag
from metarl.policies import Policy
from metarl.policies.base import require_memoryless
from metarl.sampling.mapper import InProcessMapper, SideBySide, TaskFunction, single_threaded
from metarl.sampling.trials import Trial, trial_function
from metarl.scoring.scores import trial_columns
from metarl.seeding import Seed, generator

UNTRAINED_ROUNDS = 20

META_OPTIMIZERS: dict[str | None, type[MetaOptimizer]] = {
    "trpo": TRPO,
    "adam": Adam,
    "ppo": PPO,
    "projection": ProjectedAdam,
}


class MAML(MetaAlgorithm):
    """Differentiates the adapted policy's return through the inner steps (Finn et al., 2017).

    A subclass makes another estimator by replacing `inner_objective`, `first_order`, `baseline`,
    `adapts`, `meta_learns` or `corrections`.
    """

    settings_class = MAMLSettings
    settings: MAMLSettings
    defaults: ClassVar[dict[str, Any]] = {"meta_optimizer": "trpo"}
    inner_objective = staticmethod(log_likelihood)
    baseline = staticmethod(linear_baseline)
    first_order = False

    def __init__(self, policy: Policy, **settings: Any) -> None:
        super().__init__(policy, **settings)
        self.check_settings()
        require_memoryless(policy, type(self).__name__)
        rule = (self.inner_objective, self.first_order, self.baseline)
        self.learner = Learner(policy, self.settings, *rule, self.adapts, self.meta_learns)
        if not self.learner.adapted_names:
            raise UsageError(f"no parameter of {type(policy).__name__} would adapt")
        self.meta_optimizer = META_OPTIMIZERS[self.settings.meta_optimizer](
            self.learner.meta_parameters(), self.settings
        )
        self.is_calibrated = self.settings.inner_lr != "auto"
        self._troubles = TroubleWatch()

    def adapts(self, name: str) -> bool:
        """Whether inner steps change the policy's parameter of this name."""
        return True

    def meta_learns(self, name: str) -> bool:
        """Whether the outer step does."""
        return True

    def train_iteration(self, runner: Runner) -> dict[str, float]:
        tasks = runner.sample_tasks(self.settings.meta_batch_size)
        if not self.is_calibrated:
            self.calibrate(runner.map_tasks(self.task_sampler(), tasks))
        samples = runner.map_tasks(self.task_sampler(), tasks)
        with runner.timer("Update"):
            return self.train_once(samples, runner.cores)

    def calibrate(self, samples: Sequence[TaskSample]) -> None:
        """Before any update, fit the observations' scale and α to the unadapted episodes."""
        with single_threaded():
            self._observe([sample.batches[0] for sample in samples])
            learner = self.cpu_learner()
            calibrate(learner, [sample.batches[0] for sample in samples])
        self.learner.inner_lr, self.is_calibrated = learner.inner_lr, True

    def prepare_untrained(self, family: TaskFamily, seed: Seed) -> None:
        """Let an automatic α set itself on training tasks, while the weights stay as they are."""
        if self.is_calibrated:
            return

        def samples(number: int) -> list[TaskSample]:
            tasks = family.sample_tasks(self.settings.meta_batch_size, generator((*seed, number)))
            return InProcessMapper(family).map(self.training_sample, tasks, (*seed, number))

        self.calibrate(samples(0))
        for number in range(1, UNTRAINED_ROUNDS if len(self.settings.batch_sizes) > 1 else 0):
            with single_threaded():
                rate = next_rate(self.learner, samples(number), self.settings.max_inner_kl)
            if rate <= self.learner.inner_lr:
                return
            self.learner.inner_lr = rate

    def train_once(self, samples: Sequence[TaskSample], threads: int = 1) -> dict[str, float]:
        """One meta-update. Returns the iteration's log columns."""
        sample_columns, rate = self.sample_columns(samples), self.learner.inner_lr
        with single_threaded(), closing(self.meta_objective(samples, threads)) as objective:
            if self.settings.inner_lr == "auto":
                rate = next_rate(self.learner, samples, self.settings.max_inner_kl)
            before = objective.evaluate(with_gradient=True)
            self.measure(objective, samples)
            optimizer_columns = self.meta_optimizer.step(objective)
            after = objective.evaluate()
            self._observe([batch for sample in samples for batch in sample.batches])
            if self.learner.reward_aware_rate and len(samples[0].phases) > 1:
                self.learner.reward_aware_rate.observe([b for s in samples for b in s.batches[:-1]])
        self.learner.inner_lr, self.is_calibrated = rate, True
        self._troubles.look(self.policy, samples, has_stepped=bool(after.loss != before.loss))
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
        return columns | optimizer_columns | sample_columns

    def meta_objective(self, samples: Sequence[TaskSample], threads: int = 1) -> MetaObjective:
        return MetaObjective(
            self.learner,
            samples,
            self.meta_optimizer.outer_loss,
            self.corrections(samples),
            self.settings.entropy_weight,
            threads,
            self.settings.pre_adaptation_weight,
        )

    def measure(self, objective: MetaObjective, samples: Sequence[TaskSample]) -> None:
        """Look at a batch's gradient before the step is taken. MAML has no need to."""

    def agent(self) -> GradientAgent:
        return GradientAgent(self.cpu_learner())

    def task_sample(self, trial: Trial) -> TaskSample:
        return _samples([trial])[0]

    @property
    def training_sample(self) -> SideBySide[TaskSample]:
        """The function from a task to its batches, of the sizes that training uses."""
        sizes, cut_at = self.settings.batch_sizes, self.settings.train_episode_length
        return trial_function(GradientAgent(self.learner), sizes, cut_at=cut_at).then(_samples)

    def annotate(self, sample: TaskSample) -> TaskSample:
        """Add to a task's sample, in the worker, whatever `corrections` needs of it alone."""
        return sample

    def annotate_all(self, samples: Sequence[TaskSample]) -> list[TaskSample]:
        return list(map(self.annotate, samples))

    def corrections(self, samples: Sequence[TaskSample]) -> list[TaskTerm] | None:
        """For each task, a term to subtract from its loss. MAML has none."""
        return None

    def task_sampler(self) -> TaskFunction[TaskSample]:
        """The function that workers map over the tasks, at the current parameters."""
        snapshot = self.for_workers()
        return snapshot.training_sample.then(snapshot.annotate_all)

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
        inner_kl = float(np.mean([sample.inner_kl for sample in samples]))
        columns = {"InnerKL": inner_kl} | trial_columns(samples, self.settings.discount)
        if self.settings.inner_lr == "auto":
            columns["InnerRate"] = self.learner.inner_lr
        if self.learner.reward_aware_rate:
            columns["RewardSlope"] = self.learner.reward_aware_rate.slope.item()
        return columns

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
            if getattr(settings, name) is not None and self.inner_objective is not log_likelihood:
                raise UsageError(
                    f"{type(self).__name__} credits the inner episodes already, so a correction "
                    f"would count twice: {flag(name)} is for sgmrl and emaml"
                )

    def unused_settings(self) -> dict[str, str]:
        lacking = [name for name in CORRECTION_SETTINGS if name not in self.defaults]
        reason = f"{type(self).__name__} has no correction"
        return super().unused_settings() | dict.fromkeys(lacking, reason)

    def set_rates(
        self,
        *,
        inner_lr: float | None = None,
        outer_lr: float | None = None,
        max_kl: float | None = None,
    ) -> None:
        """Change step sizes in a run under way. Checkpoints keep them, and `settings` the first."""
        if inner_lr is not None:
            self.learner.inner_lr = checked("inner_lr", inner_lr, float, least=0)
            self.is_calibrated = True
        outer = {"outer_lr": outer_lr, "max_kl": max_kl}
        self.meta_optimizer.change(**{k: v for k, v in outer.items() if v is not None})

    def to(self, device: torch.device) -> None:
        self.learner.to(device)

    def state_dict(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "optimizer": self.meta_optimizer.state_dict(),
            "max_kl": self.meta_optimizer.settings.max_kl,
            "inner_lr": float(self.learner.inner_lr) if self.is_calibrated else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self.learner.set_advantages(self.settings, self.baseline)  # a restore may have changed them
        self.meta_optimizer.load_state_dict(state["optimizer"])
        max_kl = state.get("max_kl", self.settings.max_kl)
        self.meta_optimizer.settings = replace(self.settings, max_kl=max_kl)
        rate = state.get("inner_lr", self.settings.inner_lr)  # format 1 has none
        self.is_calibrated = rate not in (None, "auto")
        if self.is_calibrated:
            self.learner.inner_lr = rate

    def start_from(self, state: dict[str, Any]) -> None:
        """Learned factors come along if both runs have them, and α if this run sets its own."""
        super().start_from(state)
        factors = {k: v for k, v in state.get("learner", {}).items() if not k.startswith("policy.")}
        self.learner.load_state_dict(factors, strict=False)
        if self.learner.reward_aware_rate:  # this run's rewards may lie elsewhere
            self.learner.reward_aware_rate.iterations.zero_()
        if not self.is_calibrated and state.get("inner_lr"):
            self.learner.inner_lr, self.is_calibrated = state["inner_lr"], True

    def _observe(self, batches: Sequence[EpisodeBatch]) -> None:
        device = self.learner.meta_parameters()[0].device
        for batch in batches:
            self.policy.observe(batch.observations.to(device))


def _samples(trials: Sequence[Trial]) -> list[TaskSample]:
    agents = [cast(GradientAgent, trial.agent) for trial in trials]
    return GradientAgent.samples(agents, [trial.name for trial in trials])
