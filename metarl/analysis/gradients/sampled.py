"""Each estimator's variance, and its agreement with the others, over batches of a benchmark."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor
from tqdm import trange

from metarl.algos import MAML, SGMRL
from metarl.algos.gradient.samples import TaskSample
from metarl.algos.gradient.settings import CORRECTION_SETTINGS, MAMLSettings
from metarl.analysis.gradients.estimators import (
    AUTO,
    UNBIASED,
    Choice,
    adapting_alike,
    build_estimators,
    labelled,
    unbiased_label,
)
from metarl.config.building import build_algorithm, build_family
from metarl.config.resolving import resolve_config
from metarl.config.schema import Config, RunnerSettings
from metarl.envs.base import Task, TaskFamily
from metarl.errors import RunError, UsageError
from metarl.evaluation.memory import require_memory
from metarl.inputs.settings import flag
from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.restoring import rebuild
from metarl.runs.run_folder import CHECKPOINT
from metarl.sampling.choice import make_mapper, usable_cores
from metarl.sampling.mapper import single_threaded
from metarl.scoring.text_tables import align
from metarl.seeding import Seed, Stream, generator

REFERENCE = "maml"


@dataclass(frozen=True)
class SampledGradients:
    config: Config
    iteration: int  # of the weights: 0 before training
    gradients: dict[str, Tensor]  # (batches, P) each: of the meta-loss, on the same batches
    notes: dict[str, str]  # why an estimator is missing, and the weight that sgmrl-auto found
    unbiased: str | None = None  # the row that bias is measured against

    @property
    def title(self) -> str:
        config = self.config
        return (
            f"{config.benchmark} after {self.iteration} iterations: "
            f"{len(self.gradients[REFERENCE])} batches of {config.meta_batch_size} tasks × "
            f"{config.episodes_per_task} episodes, seed {config.seed}"
        )

    def as_dict(self) -> dict[str, Any]:
        """A ratio is None where it would divide by zero."""
        means = {name: rows.double().mean(0) for name, rows in self.gradients.items()}
        variances = {name: rows.double().var(0).sum() for name, rows in self.gradients.items()}
        batches = len(self.gradients[REFERENCE])
        estimators = {
            name: {
                "variance": variances[name].item(),
                "relative_variance": _ratio(variances[name], variances[REFERENCE]),
                **self._errors(name, variances[name].item()),
                "mean_norm": mean.norm().item(),
                "standard_error": (variances[name] / batches).sqrt().item(),
                "cosines": {k: _ratio(mean @ v, mean.norm() * v.norm()) for k, v in means.items()},
            }
            for name, mean in means.items()
        }
        return {
            "benchmark": self.config.benchmark,
            "iteration": self.iteration,
            "batches": batches,
            "estimators": estimators,
            "notes": self.notes,
            "config": self.config.as_dict(),
        }

    def _errors(self, name: str, variance: float) -> dict[str, float | None]:
        """The bias is the mean of the differences from the exact estimator, less their noise."""
        if self.unbiased is None:
            return dict.fromkeys(["mean_squared_error", "bias_resolution"])
        differences = (self.gradients[name] - self.gradients[self.unbiased]).double()
        noise = differences.var(0).sum().item() / len(differences)
        squared_bias = max(0.0, differences.mean(0).square().sum().item() - noise)
        return {"mean_squared_error": variance + squared_bias, "bias_resolution": noise}

    def __str__(self) -> str:
        def cell(value: float | None, style: str) -> str:
            return "-" if value is None else format(value, style)

        keys = {
            "variance": "variance",
            "relative_variance": "/ MAML's",
            "mean_squared_error": "MSE",
            "bias_resolution": "resolution",
            "mean_norm": "norm of mean",
            "standard_error": "standard error",
        }
        sizes = [["estimator", *keys.values()]]
        cosines = [["cosine of means", *(f"({i + 1})" for i in range(len(self.gradients)))]]
        for i, (name, entry) in enumerate(self.as_dict()["estimators"].items(), 1):
            sizes.append([name, *(cell(entry[key], ".4g") for key in keys)])
            cosines.append([f"({i}) {name}", *(cell(c, ".2f") for c in entry["cosines"].values())])
        notes = [f"{name}: {note}" for name, note in self.notes.items()]
        return "\n\n".join([self.title, align(sizes), align(cosines), *notes])


def sampled_gradients(
    source: str | os.PathLike[str],
    estimators: Choice | None = None,
    batches: int = 30,
    **settings: Any,
) -> SampledGradients:
    """Measure at a benchmark's initial weights, or at the weights in a run folder.

    `settings` are those of `Config`. Correction settings apply to the estimator named `sgmrl`.
    """
    if batches < 2:
        raise UsageError(f"--batches must be at least 2 for a variance, not {batches}")
    correction = {name: settings.pop(name) for name in CORRECTION_SETTINGS if name in settings}
    config, weights, family, iteration = _starting_point(source, settings)
    MAMLSettings.from_mapping(correction)  # a wrong value is an error, not a note
    shared = config.as_dict(MAMLSettings)
    ratios = shared["correction_ratios"] if config.correction_weight in (None, "auto") else None
    shared = {k: v for k, v in shared.items() if k not in {"meta_optimizer", *CORRECTION_SETTINGS}}
    chosen = labelled(estimators) | {UNBIASED: UNBIASED, REFERENCE: REFERENCE}
    if chosen.get(AUTO) == AUTO:
        chosen[AUTO] = partial(SGMRL, correction_ratios=ratios)
    algos, notes = build_estimators(chosen, weights.policy, shared, correction)
    cores = config.workers or usable_cores()
    require_memory(config, family.spec)

    rows: dict[str, list[Tensor]] = {name: [] for name in algos}
    terms: list[Tensor] = []  # of sgmrl-auto's correction
    with make_mapper(family, cores, config.ray_address) as mapper, single_threaded():

        def sample(function: Any, batch: int) -> list[Any]:
            seed = (config.seed, Stream.TRAINING, batch, 0)  # training numbers its draws from 1
            tasks = family.sample_tasks(config.meta_batch_size, generator(seed))
            return mapper.map(function, tasks, seed)

        if not weights.is_calibrated:
            weights.calibrate(sample(weights.task_sampler(), batches))
        for algo in algos.values():
            algo.learner.load_state_dict(weights.learner.state_dict())  # with any learned rates
            algo.learner.inner_lr = weights.learner.inner_lr
        groups = adapting_alike({name: algo.for_workers() for name, algo in algos.items()})
        for batch in trange(batches, desc="Batches", leave=False):
            samples = sample(partial(_sample_task, groups), batch)
            for name, algo in algos.items():
                own = [task[name] for task in samples]
                if name == AUTO and isinstance(algo, SGMRL):
                    terms.append(_measure(algo, own, cores))
                else:
                    rows[name].append(_gradient(name, algo, own, cores))
            del samples, own  # before the next batch arrives
    if terms and isinstance(auto := algos[AUTO], SGMRL):
        rows[AUTO] = [m + auto.weight * c for m, c in zip(rows[REFERENCE], terms, strict=True)]
        notes[AUTO] = f"the correction has weight {auto.weight:.3g}, found from these batches"
    gradients = {name: torch.stack(row) for name, row in rows.items()}
    return SampledGradients(config, iteration, gradients, notes, unbiased_label(algos))


def _starting_point(
    source: str | os.PathLike[str], settings: Mapping[str, Any]
) -> tuple[Config, MAML, TaskFamily, int]:
    """The config there, the weights to measure at, their family, and the iterations done."""
    name, folder = os.fspath(source), Path(source)
    if not (isinstance(source, os.PathLike) or os.sep in name or (folder / CHECKPOINT).exists()):
        config = resolve_config({**settings, "benchmark": name, "algo": "sgmrl"})
        family = build_family(config)
        # MAML, since SG-MRL may be unavailable at these batch sizes.
        return config, cast(MAML, build_algorithm(config, family.spec, MAML)), family, 0

    checkpoint = load_checkpoint(folder)
    learned = {"learn_inner_lr", "reward_aware_rate"}
    adjustable = {*MAMLSettings.kinds(), *RunnerSettings.kinds()} - learned
    for fixed in settings.keys() - adjustable:
        raise UsageError(f"{flag(fixed)} is fixed by the run in {folder}")
    algo, family = rebuild(folder, checkpoint)
    if not isinstance(algo, MAML):
        raise UsageError(f"{folder} is a run of {checkpoint.config.algo}, which is no MAML")
    if algo.learner.adapted_names != list(algo.learner.initial_parameters()):
        raise UsageError(
            f"{folder} is a run of {checkpoint.config.algo}, which adapts a part of its policy, "
            "and the estimators compared here adapt all of it"
        )
    config = checkpoint.config.changed(
        **{"workers": None, "ray_address": None, "memory_gb": None, **settings}
    )
    if (rate := MAMLSettings.check("inner_lr", settings.get("inner_lr", "auto"))) != "auto":
        algo.learner.inner_lr = rate
    return config, algo, family, checkpoint.iteration


def _measure(algo: SGMRL, samples: Sequence[TaskSample], threads: int) -> Tensor:
    """The batch's correction, (P,), once the algorithm's shrinkage has seen it."""
    with closing(algo.meta_objective(samples, threads)) as objective:
        return algo.weigh(objective, samples)


def _sample_task(
    groups: Sequence[Mapping[str, MAML]], family: TaskFamily, task: Task, seed: Seed
) -> dict[str, TaskSample]:
    """Every estimator's sample of a task. Those of a group share their episodes."""
    samples: dict[str, TaskSample] = {}
    for group in groups:
        sample = next(iter(group.values())).training_sample(family, task, seed)
        samples |= {name: algo.annotate(sample) for name, algo in group.items()}
    return samples


def _gradient(name: str, algo: MAML, samples: Sequence[TaskSample], threads: int) -> Tensor:
    with closing(algo.meta_objective(samples, threads)) as objective:
        gradient = objective.gradient()
    if not gradient.isfinite().all():
        raise RunError(f"{name}'s gradient is not finite: lower --inner-lr, or leave it out")
    return gradient


def _ratio(numerator: Tensor, denominator: Tensor) -> float | None:
    return (numerator / denominator).item() if denominator > 0 else None
