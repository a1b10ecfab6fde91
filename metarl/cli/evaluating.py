"""`metarl evaluate`, `video` and `export`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, get_args

from metarl.cli.flags import add_command, add_settings
from metarl.config.schema import RunSettings
from metarl.envs.settings import Split
from metarl.errors import UsageError

_BEST_HELP = "use the weights that scored highest on val"
_OTHER_TEST = ("best", "benchmark", "env_args", "max_episode_length", "inner_lr")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "evaluate", evaluate)
    _add_adaptation_flags(parser)
    for flag, text in {
        "--goals": "tasks per class",
        "--test-episodes": "episodes that score the adapted policy on a task",
        "--workers": "cores to use: all usable ones by default",
    }.items():
        parser.add_argument(flag, type=int, metavar="N", help=text)
    add_settings(parser, [RunSettings], ["tries", "extra_step_scale", "cut_adaptation"])
    add = parser.add_argument_group("out of distribution").add_argument
    add("--env", dest="benchmark", metavar="NAME", help="another benchmark or module:Class")
    add("--inner-lr", type=float, metavar="X", help="another size of the adaptation step")
    add_settings(parser, [RunSettings], ["env_args", "max_episode_length"])
    parser.add_argument(
        "--untrained", action="store_true", help="test the random weights of the run's seed"
    )
    parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
    parser.add_argument(
        "--save", action="store_true", help="keep the result in DIR, for `metarl report`"
    )
    parser.add_argument(
        "--replace", action="store_true", help="let --save replace another test of these weights"
    )

    parser = add_command(commands, "video", video)
    _add_adaptation_flags(parser)
    parser.add_argument("--task", metavar="NAME", help="a task class: the first by default")
    parser.add_argument("--out", type=Path, metavar="FILE", help="video.gif by default")

    parser = add_command(commands, "export", export)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--best", action="store_true", help=_BEST_HELP)
    parser.add_argument("--out", type=Path, metavar="FILE", help="policy.pt2 by default")


def _add_adaptation_flags(parser: Any) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--split", choices=get_args(Split), help="test by default")
    parser.add_argument("--steps", type=int, metavar="K", help="adaptation steps")
    parser.add_argument("--episodes", type=int, metavar="N", help="episodes per adaptation step")
    parser.add_argument("--seed", type=int, metavar="N", help="draws the tasks and the episodes")
    parser.add_argument("--best", action="store_true", help=_BEST_HELP)
    add_settings(parser, [RunSettings], ["scoring", "memory_gb"])


def _loading(options: dict[str, Any]) -> dict[str, Any]:
    """Take the arguments of `load_run` out of a command's."""
    return {name: options.pop(name) for name in (*_OTHER_TEST, "memory_gb") if name in options}


def evaluate(
    folder: Path,
    as_json: bool = False,
    save: bool = False,
    replace: bool = False,
    untrained: bool = False,
    **options: Any,
) -> None:
    """Measure return and success after 0 to K adaptation steps.

    Whatever is left out is as in the test that ended the run.
    """
    from metarl.evaluation.summary import format_summary
    from metarl.runs.loading import load_run
    from metarl.runs.run_folder import EVALUATION, evaluation_path, stored_evaluation, write_json

    if save and options.keys() & _OTHER_TEST:
        raise UsageError("--save is for the run's own test: keep this one with --json > FILE")
    if save and options.get("steps") == 0 and not untrained:
        raise UsageError("--save keeps a result for reports, which need --steps of at least 1")
    if replace and not save:
        raise UsageError("--replace needs --save")
    path = evaluation_path(folder, options.get("split", "test"), untrained=untrained)
    taken = UsageError(f"{path} holds another test of these weights: add --replace, or drop --save")
    with redirect_stdout(sys.stderr):  # an environment's own prints would spoil the JSON
        run = load_run(folder, untrained=untrained, **_loading(options))
        kept = save and not replace and stored_evaluation(path, run.iterations)
        if kept and path.name == EVALUATION and options.keys() - {"split", "workers"}:
            raise taken
        summary = run.evaluate(**options)
    # Only the result tells whether this was the same test again. It is printed either way.
    print(json.dumps(summary, indent=2) if as_json else format_summary(summary))
    if kept and kept != json.loads(json.dumps(summary)):
        raise taken
    if save:
        write_json(path, summary)
        print(f"Wrote {path}", file=sys.stderr)


def video(folder: Path, out: Path = Path("video.gif"), **options: Any) -> None:
    """Film one task before and after adaptation, side by side. No display is needed."""
    from metarl.analysis.opengl import choose_backend, explaining_missing_gl
    from metarl.analysis.outputs import prepare_output
    from metarl.analysis.video import save_video
    from metarl.runs.loading import load_run

    choose_backend()
    with explaining_missing_gl():
        run = load_run(folder, **_loading(options))
        prepare_output(out, (".gif",))
        save_video(run, out, **options)
    print(f"Wrote {out}")


def export(folder: Path, out: Path = Path("policy.pt2"), best: bool = False) -> None:
    """Write the unadapted policy to a file that runs with torch alone."""
    from metarl.analysis.outputs import prepare_output
    from metarl.policies.export import export_policy
    from metarl.runs.loading import load_run

    run = load_run(folder, best=best, simulator=False)
    prepare_output(out, (".pt2",))
    export_policy(run.policy, out)
    print(f"Wrote {out}")
