"""The two rows that frame a comparison: no meta-learning, and no need for any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from metarl.algos.gradient.inner_rate import calibrate
from metarl.algos.gradient.maml import MAML
from metarl.algos.gradient.samples import TaskSample
from metarl.algos.gradient.settings import MAMLSettings
from metarl.sampling.mapper import single_threaded


@dataclass(frozen=True, kw_only=True)
class MultiTaskSettings(MAMLSettings):
    @property
    def batch_sizes(self) -> list[int]:
        """As many episodes as MAML's trial has, in one batch."""
        return [sum(super().batch_sizes)]


class MultiTask(MAML):
    """One policy for all tasks, which takes its inner steps in tests only."""

    settings_class = MultiTaskSettings

    def train_once(self, samples: Sequence[TaskSample], threads: int = 1) -> dict[str, float]:
        columns = super().train_once(samples, threads)
        if self.settings.inner_lr == "auto":  # no adapted return shows where α should go
            with single_threaded():
                learner = self.cpu_learner()
                calibrate(learner, [sample.batches[0] for sample in samples[:4]])
            self.learner.inner_lr = learner.inner_lr
        return columns

    def unused_settings(self) -> dict[str, str]:
        names = ("learn_inner_lr", "reward_aware_rate", "pre_adaptation_weight", "max_inner_kl")
        return super().unused_settings() | dict.fromkeys(names, "training takes no inner step")


class Oracle(MultiTask):
    """The ceiling, and no meta-RL method: the policy is told its task."""

    defaults: ClassVar[dict[str, Any]] = MAML.defaults | {"inner_steps": 0}
    sees_task = True
