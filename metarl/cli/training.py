"""`metarl train`, `resume`, `check` and `list`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metarl.cli.flags import Parser, add_command, add_settings
from metarl.config.schema import RunSettings
from metarl.errors import note


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "train", train)
    parser.add_argument("benchmark", nargs="?", help="a name from `metarl list`, or module:Class")
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings in JSON; flags win")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default a new folder in runs/")
    parser.prepare = _add_run_settings

    parser = add_command(commands, "resume", resume)
    parser.add_argument("folder", type=Path, metavar="DIR")
    add_settings(
        parser, [RunSettings], ["iterations", "workers", "device", "ray_address", "memory_gb"]
    )

    parser = add_command(commands, "check", check)
    parser.add_argument("benchmark", metavar="module:Class")
    add_settings(parser, [RunSettings], ["env_args", "max_episode_length"])

    add_command(commands, "list", list_choices)


def _add_run_settings(parser: Parser, arguments: Sequence[str]) -> None:
    """The flags depend on the algorithm and the policy, so those two are read first."""
    from metarl.cli.run_flags import add_run_flags
    from metarl.config.resolving import given_settings, groups_for

    def settings(flags: dict[str, Any]) -> dict[str, Any]:
        file = flags.pop("config", None)
        return given_settings(flags, file and Path(file))

    groups = groups_for(settings(parser.scout(arguments)))
    add_run_flags(parser, arguments, groups, lambda flags: [settings(flags)])


def train(config: Path | None = None, out: Path | None = None, **flags: Any) -> None:
    """Meta-train a policy."""
    from metarl.runs.launch import launch

    launch(flags, config, out)


def resume(folder: Path, iterations: int | None = None, **flags: Any) -> int:
    """Continue a run exactly, or extend a finished one. A tree of runs fills the cores.

    --workers, --device and --ray-address describe this machine, so the run's own do not carry over.
    """
    from metarl.runs.run_folder import CHECKPOINT
    from metarl.runs.runner import LocalRunner
    from metarl.runs.sweeps import resume_tree

    runner = LocalRunner(folder, **flags)
    if folder.is_dir() and not (folder / CHECKPOINT).exists():
        return report_failures(resume_tree(folder, iterations, **flags), folder)
    runner.restore()
    runner.resume(n_epochs=iterations)
    return 0


def report_failures(failures: Mapping[Path, str], root: Path) -> int:
    """The exit status of a tree of runs."""
    for folder, reason in failures.items():
        note(f"{folder} failed: {reason}")
    if not failures:
        print(f"Every run in {root} is finished")
    return 1 if failures else 0


def check(benchmark: str, **options: Any) -> int:
    """List all that keeps an environment from training, and test that tasks and seeds repeat."""
    from metarl.envs.checking import check_environment

    faults = check_environment(benchmark, options)
    passed = f"{benchmark} fits: its tasks vary, each stays fixed, and a seed repeats."
    print("\n".join(f"- {fault}" for fault in faults) or passed)
    return 2 if faults else 0


def list_choices() -> None:
    """Show the benchmarks and algorithms."""
    from metarl.algos import ALGORITHMS
    from metarl.algos.gradient.maml import META_OPTIMIZERS
    from metarl.config.benchmark_presets import UNTUNED, WITHOUT_GAIN
    from metarl.config.building import POLICIES
    from metarl.envs.metaworld import CLASS_NAMES
    from metarl.envs.registry import BENCHMARKS, VIEWS

    def summaries(classes: dict[Any, Any]) -> dict[str, str]:
        return {name: kind.__doc__.splitlines()[0] for name, kind in classes.items()}

    marked = {name: f"{BENCHMARKS[name]} (untuned preset)" for name in UNTUNED}
    marked |= {name: f"{BENCHMARKS[name]} (no gain over a wrong task)" for name in WITHOUT_GAIN}
    sections = {
        "Benchmarks": BENCHMARKS | marked | {"module:Class": "your own environment"},
        "Algorithms (--algo)": summaries(ALGORITHMS),
        "Meta-optimizers (--meta-optimizer)": summaries(META_OPTIMIZERS),
    }
    for title, entries in sections.items():
        print(title, *(f"  {name:<14}{text}" for name, text in entries.items()), "", sep="\n")
    print("Policies (--policy):", ", ".join(POLICIES))
    print("Views (--view):", ", ".join(VIEWS))
    print("Classes for ml1-<class>:", ", ".join(CLASS_NAMES))
