"""Training a run from a benchmark's preset, as `metarl train` does."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metarl.config.building import build_algorithm, build_family, matched, settled
from metarl.config.describing import describe_instances, stand_ins
from metarl.config.resolving import resolve_config, warn_of_unused
from metarl.config.schema import RunnerSettings
from metarl.errors import taking_notes
from metarl.evaluation.memory import require_memory
from metarl.evaluation.trained_run import TrainedRun
from metarl.runs.context import ExperimentContext, wrap_experiment
from metarl.runs.devices import find_device
from metarl.runs.run_folder import require_no_run
from metarl.runs.runner import Callback, LocalRunner
from metarl.runs.warm_start import inherited_settings, load_initial_weights


def train(
    benchmark: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    callbacks: Sequence[Callback] = (),
    **settings: Any,
) -> TrainedRun:
    """`metarl train`, preset and all, with its flags as keyword arguments.

    A class or an instance may stand in for the name of the benchmark, `algo` or `policy`.
    """
    return launch({"benchmark": benchmark} | settings, None, Path(out) if out else None, callbacks)


def launch(
    flags: Mapping[str, Any],
    config_file: Path | None,
    out: Path | None,
    callbacks: Sequence[Callback] = (),
) -> TrainedRun:
    """Resolve one config, build its objects, and hand all of them to a runner."""
    notes: list[str] = []
    with taking_notes(notes.append):
        described, obstacles = describe_instances(flags)
        config = resolve_config(described, config_file, inherited_settings)
        find_device(config.device)
        given = stand_ins(described)
        family = build_family(config, given.get("env"), given.get("view"))
        require_memory(config, family.spec)  # before the policy is allocated
        algo = build_algorithm(config, family.spec, given.get("algo"), given.get("policy"))
        family = matched(family, algo)
        config = settled(config, algo, family)
        load_initial_weights(config, algo, family)

    @wrap_experiment(name=f"{config.benchmark}/{config.algo}/seed-{config.seed}", log_dir=out)
    def experiment(ctxt: ExperimentContext) -> Any:
        runner = LocalRunner(ctxt, **config.as_dict(RunnerSettings))
        with taking_notes(notes.append):
            runner.setup_from(config, algo, family, obstacles)
            require_no_run(runner.folder)  # a refusal comes before any warning
            warn_of_unused(flags, config_file, config, algo)
        runner.early_notes = notes
        return runner.train(config.iterations, callbacks)

    return experiment()
