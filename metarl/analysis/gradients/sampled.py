"""Each estimator's variance, and its agreement with the others, over batches of a benchmark."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import trange

from metarl.algos import MAML
from metarl.algos.samples import TaskSample
from metarl.analysis.gradients.estimators import (
    Choice,
    adapting_alike,
    build_estimators,
    labelled,
)
from metarl.envs.base import Task, TaskFamily
from metarl.errors import RunError, UsageError
from metarl.experiment.checkpoints import load_checkpoint
from metarl.experiment.components import Components, build
from metarl.experiment.config import resolve_config
from metarl.experiment.limits import require_memory
from metarl.experiment.presets import preset
from metarl.experiment.restoring import rebuild
from metarl.experiment.run_folder import CHECKPOINT
from metarl.sampling.choice import make_mapper, usable_cores
from metarl.sampling.mapper import single_threaded
from metarl.seeding import Seed, Stream, generator
from metarl.settings import CORRECTION_SETTINGS, AlgorithmSettings, Config, RunnerSettings
from metarl.text_tables import align
from metarl.validation import flag

REFERENCE = "maml"


@dataclass(frozen=True)
class SampledGradients:
    config: Config
    iteration: int  # of the weights: 0 before training
    gradients: dict[str, Tensor]  # (batches, P) each: of the meta-loss, on the same batches
    notes: dict[str, str]  # why an estimator is missing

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

    def __str__(self) -> str:
        def cell(value: float | None, style: str) -> str:
            return "-" if value is None else format(value, style)

        keys = ("variance", "relative_variance", "mean_norm", "standard_error")
        sizes = [["estimator", "variance", "/ MAML's", "norm of mean", "standard error"]]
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
    config, (weights, family, _), iteration = _starting_point(source, settings)
    shared = config.as_dict(AlgorithmSettings)
    correction = {name: shared.pop(name) for name in CORRECTION_SETTINGS}
    del shared["meta_optimizer"]
    chosen = labelled(estimators) | {REFERENCE: REFERENCE}
    algos, notes = build_estimators(chosen, weights.policy, shared, correction)
    for algo in algos.values():
        algo.learner.load_state_dict(weights.learner.state_dict())  # with any learned inner rates
    cores = config.workers or usable_cores()
    require_memory(config, family.spec)

    sampler = partial(_sample_task, adapting_alike({k: v.for_workers() for k, v in algos.items()}))
    rows: dict[str, list[Tensor]] = {name: [] for name in algos}
    with make_mapper(family, cores, config.ray_address) as mapper, single_threaded():
        for batch in trange(batches, desc="Batches", leave=False):
            seed = (config.seed, Stream.TRAINING, batch, 0)  # training numbers its draws from 1
            tasks = family.sample_tasks(config.meta_batch_size, generator(seed))
            samples = mapper.map(sampler, tasks, seed)
            for name, algo in algos.items():
                rows[name].append(_gradient(name, algo, [task[name] for task in samples], cores))
            del samples  # before the next batch arrives
    return SampledGradients(config, iteration, {k: torch.stack(v) for k, v in rows.items()}, notes)


def _starting_point(
    source: str | os.PathLike[str], settings: Mapping[str, Any]
) -> tuple[Config, Components, int]:
    """SG-MRL's config there, objects with the weights to measure at, and the iterations done."""
    name, folder = os.fspath(source), Path(source)
    if not (isinstance(source, os.PathLike) or os.sep in name or (folder / CHECKPOINT).exists()):
        config = resolve_config({**settings, "benchmark": name, "algo": "sgmrl"})
        # MAML, since SG-MRL may be unavailable at these batch sizes.
        plain = config.as_dict() | dict.fromkeys(CORRECTION_SETTINGS) | {"algo": "maml"}
        return config, build(Config.from_mapping(plain)), 0

    checkpoint = load_checkpoint(folder)
    adjustable = {*AlgorithmSettings.kinds(), *RunnerSettings.kinds()} - {"learn_inner_lr"}
    for fixed in settings.keys() - adjustable:
        raise UsageError(f"{flag(fixed)} is fixed by the run in {folder}")
    saved = checkpoint.config.as_dict() | {"workers": None, "ray_address": None}
    if checkpoint.config.algo != "sgmrl":
        sgmrl_preset = preset(checkpoint.config.benchmark, "sgmrl")
        saved |= {key: sgmrl_preset.get(key) for key in CORRECTION_SETTINGS}
    config = Config.from_mapping({**saved, **settings, "algo": "sgmrl"})
    return config, rebuild(checkpoint), checkpoint.iteration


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
