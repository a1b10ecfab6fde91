"""`metarl gradients`."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from json import dumps
from pathlib import Path
from typing import Any

from metarl.cli.flags import Parser, add_command, add_settings
from metarl.errors import UsageError
from metarl.inputs.settings import flag


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "gradients", gradients)
    add = parser.add_argument
    add("source", nargs="?", metavar="BENCHMARK", help="a benchmark, or a run folder")
    add("--mdp", type=Path, metavar="FILE", help="tabular tasks in JSON, to enumerate exactly")
    add("--json", action="store_true", help="print JSON instead of a table")
    add("--estimators", nargs="+", metavar="NAME", help="those to compare: all by default")
    add("--algo", action="append", metavar="module:Class", help="add your own estimator")
    add("--batches", type=int, metavar="N", help="meta-batches to sample: 30 by default")
    add("--out", type=Path, metavar="FILE", help="the plot: gradients.png by default")
    parser.prepare = _add_sampling_settings


def _add_sampling_settings(parser: Parser, arguments: Sequence[str]) -> None:
    from metarl.algos.gradient.settings import MAMLSettings, OuterStepSettings
    from metarl.config.schema import RunSettings
    from metarl.envs.settings import EnvSettings
    from metarl.policies.mlp import PolicySettings

    names = [*EnvSettings.kinds(), *MAMLSettings.kinds(), *PolicySettings.kinds()]
    names = [name for name in names if name not in {"benchmark", *OuterStepSettings.kinds()}]
    groups = [RunSettings, MAMLSettings, PolicySettings]
    add_settings(parser, groups, ["seed", "workers", "ray_address", "memory_gb", "policy", *names])


def gradients(
    source: str | None = None,
    mdp: Path | None = None,
    json: bool = False,
    estimators: Sequence[str] | None = None,
    algo: Sequence[str] = (),
    **flags: Any,
) -> None:
    """Compare the meta-gradient estimators.

    With --mdp: the true gradient, and each one's exact mean, bias and variance. With a benchmark
    or a run folder: variances and cosines over sampled batches. The --correction flags configure
    the row named sgmrl.
    """
    from metarl.algos.gradient.settings import CORRECTION_SETTINGS

    if (source is None) == (mdp is None):
        raise UsageError("give one of a benchmark, a run folder and --mdp FILE")
    if mdp is not None and (unused := [name for name in flags if name not in CORRECTION_SETTINGS]):
        raise UsageError(f"{flag(unused[0])} is for a benchmark; with --mdp the file sets it all")

    from metarl.analysis.gradients import exact_gradients, sampled_gradients
    from metarl.analysis.gradients.estimators import ESTIMATORS

    names = [*(estimators or ESTIMATORS), *algo]
    if mdp is not None:
        exact = exact_gradients(mdp, names, **flags)
        print(dumps(exact.as_dict()) if json else exact)
    elif source is not None:
        from metarl.analysis.gradients.plot import SUFFIXES, save_plot
        from metarl.analysis.outputs import prepare_output

        out = flags.pop("out", Path("gradients.png"))
        prepare_output(out, SUFFIXES)
        with redirect_stdout(sys.stderr):  # an environment's own prints would spoil the JSON
            sampled = sampled_gradients(source, names, **flags)
        print(dumps(sampled.as_dict()) if json else sampled)
        save_plot(sampled, out)
        print(f"Plot: {out}", file=sys.stderr)
