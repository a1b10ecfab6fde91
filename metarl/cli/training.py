"""`metarl train`, `resume` and `list`."""

from pathlib import Path
from typing import Any

from metarl.cli.flags import add_command, add_settings
from metarl.settings import Config, RunnerSettings


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "train", train)
    parser.add_argument("benchmark", nargs="?", help="a name from `metarl list`, or module:Class")
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings in JSON; flags win")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default a new folder in runs/")
    add_settings(parser, Config.kinds().keys() - {"benchmark"})

    parser = add_command(commands, "resume", resume)
    parser.add_argument("folder", type=Path, metavar="DIR")
    add_settings(parser, ["iterations", "workers", "device", "ray_address"])

    add_command(commands, "list", list_choices)


def train(config: Path | None = None, out: Path | None = None, **flags: Any) -> None:
    """Meta-train a policy."""
    from metarl.experiment.components import build, build_family
    from metarl.experiment.config import resolve_config
    from metarl.experiment.context import ExperimentContext, wrap_experiment
    from metarl.experiment.limits import find_device, require_memory
    from metarl.experiment.runner import LocalRunner

    settings = resolve_config(flags, config)
    find_device(settings.device)
    family = build_family(settings)
    require_memory(settings, family.spec)  # before the policy is allocated
    components = build(settings, family)

    @wrap_experiment(name=f"{settings.benchmark}/{settings.algo}/seed-{settings.seed}", log_dir=out)
    def experiment(ctxt: ExperimentContext) -> None:
        runner = LocalRunner(ctxt, **settings.as_dict(RunnerSettings))
        runner.setup(*components, init_from=settings.init_from)
        runner.train(n_epochs=settings.iterations)

    experiment()


def resume(folder: Path, iterations: int | None = None, **flags: Any) -> None:
    """Continue a run exactly, or extend a finished one.

    --workers, --device and --ray-address describe this machine, so the run's own do not carry over.
    """
    from metarl.experiment.runner import LocalRunner

    runner = LocalRunner(folder, **flags)
    runner.restore()
    runner.resume(n_epochs=iterations)


def list_choices() -> None:
    """Show the benchmarks and algorithms."""
    from metarl.algos import ALGORITHMS
    from metarl.algos.maml import META_OPTIMIZERS
    from metarl.envs.metaworld import CLASS_NAMES
    from metarl.envs.registry import BENCHMARKS

    def summaries(classes: dict[Any, Any]) -> dict[str, str]:
        return {name: kind.__doc__.splitlines()[0] for name, kind in classes.items()}

    sections = {
        "Benchmarks": BENCHMARKS | {"module:Class": "your own environment"},
        "Algorithms (--algo)": summaries(ALGORITHMS),
        "Meta-optimizers (--meta-optimizer)": summaries(META_OPTIMIZERS),
    }
    for title, entries in sections.items():
        print(title, *(f"  {name:<14}{text}" for name, text in entries.items()), "", sep="\n")
    print("Classes for ml1-<class>:", ", ".join(CLASS_NAMES))
