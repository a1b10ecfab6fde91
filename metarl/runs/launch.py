"""Training a run from a benchmark's preset, as `metarl train` does."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metarl.config.building import build_algorithm, build_family
from metarl.config.resolving import resolve_config, warn_of_unused
from metarl.config.schema import MetaTestSettings, RunnerSettings
from metarl.errors import taking_notes
from metarl.evaluation.memory import require_memory
from metarl.evaluation.meta_evaluator import MetaEvaluator
from metarl.evaluation.trained_run import TrainedRun
from metarl.runs.context import ExperimentContext, wrap_experiment
from metarl.runs.devices import find_device
from metarl.runs.run_folder import require_no_run
from metarl.runs.runner import Callback, LocalRunner
from metarl.runs.warm_start import inherited_settings


def train(
    benchmark: str,
    *,
    out: str | os.PathLike[str] | None = None,
    callbacks: Sequence[Callback] = (),
    **settings: Any,
) -> TrainedRun:
    """`metarl train`, preset and all, with its flags as keyword arguments."""
    return launch({"benchmark": benchmark} | settings, None, Path(out) if out else None, callbacks)


def launch(
    flags: Mapping[str, Any],
    config_file: Path | None,
    out: Path | None,
    callbacks: Sequence[Callback] = (),
) -> TrainedRun:
    notes: list[str] = []
    with taking_notes(notes.append):
        config = resolve_config(flags, config_file, inherited_settings)
        find_device(config.device)
        family = build_family(config)
        require_memory(config, family.spec)  # before the policy is allocated
        algo = build_algorithm(config, family.spec)
    evaluator = MetaEvaluator(**config.as_dict(MetaTestSettings))

    @wrap_experiment(name=f"{config.benchmark}/{config.algo}/seed-{config.seed}", log_dir=out)
    def experiment(ctxt: ExperimentContext) -> Any:
        runner = LocalRunner(ctxt, **config.as_dict(RunnerSettings))
        with taking_notes(notes.append):
            runner.setup(algo, family, evaluator, init_from=config.init_from)
            require_no_run(runner.folder)  # a refusal comes before any warning
            warn_of_unused(flags, config_file, algo)
        runner.early_notes = notes
        return runner.train(config.iterations, callbacks)

    return experiment()
