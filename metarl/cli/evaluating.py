"""`metarl evaluate`, `video` and `export`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, get_args

from metarl.cli.flags import add_command, add_settings, parse_datum
from metarl.config.schema import RunSettings
from metarl.envs.settings import Split

_BEST_HELP = "use the weights that scored highest on val"


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "evaluate", evaluate)
    _add_adaptation_flags(parser)
    episodes = "episodes per adaptation step; several give an adaptation curve"
    parser.add_argument("--episodes", type=counts, metavar="N,N", help=episodes)
    for flag, text in {
        "--goals": "tasks per class, or repeats of each of --tasks",
        "--test-episodes": "episodes that score the adapted policy on a task",
        "--workers": "cores to use: all usable ones by default",
    }.items():
        parser.add_argument(flag, type=int, metavar="N", help=text)
    add_settings(parser, [RunSettings], ["tries", "extra_step_scale", "cut_adaptation"])
    add = parser.add_argument_group("out of distribution").add_argument
    add("--env", dest="benchmark", metavar="NAME", help="another benchmark or module:Class")
    add("--tasks", type=parse_datum, nargs="+", metavar="TASK", help="these, as text or JSON")
    add("--inner-lr", type=float, metavar="X", help="another size of the adaptation step")
    add_settings(parser, [RunSettings], ["env_args", "max_episode_length"])
    parser.add_argument(
        "--untrained", action="store_true", help="test the random weights of the run's seed"
    )
    parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
    add = parser.add_argument_group("keeping the result beside each run").add_argument
    add("--name", help="for `metarl report` and `plot`, which gather it over seeds")
    add("--save", action="store_true", help="as the run's own test of this split")
    add("--replace", action="store_true", help="in place of another test under that name")

    parser = add_command(commands, "video", video)
    _add_adaptation_flags(parser)
    parser.add_argument("--episodes", type=int, metavar="N", help="episodes per adaptation step")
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
    parser.add_argument("--seed", type=int, metavar="N", help="draws the tasks and the episodes")
    parser.add_argument("--best", action="store_true", help=_BEST_HELP)
    add_settings(parser, [RunSettings], ["scoring", "memory_gb"])


def counts(text: str) -> int | list[int]:
    return [int(part) for part in text.split(",")] if "," in text else int(text)


def evaluate(folder: Path, as_json: bool = False, **options: Any) -> int:
    """Measure how a run adapts, or each run in a tree.

    Whatever is left out is as in the test that ended the run.
    """
    from metarl.evaluation.summary import format_summaries, format_summary
    from metarl.runs import evaluating

    with redirect_stdout(sys.stderr):  # an environment's own prints would spoil the JSON
        results = evaluating.evaluate(folder, **options)
    if summary := results.get(folder):
        print(json.dumps(summary, indent=2) if as_json else format_summary(summary))
    elif as_json:
        print(json.dumps({str(run): summary for run, summary in results.items()}, indent=2))
    else:
        print(format_summaries(results))
    return int(len(results) < len(evaluating.runs_at(folder)))


def video(folder: Path, out: Path = Path("video.gif"), **options: Any) -> None:
    """Film one task before and after adaptation, side by side. No display is needed."""
    from metarl.analysis.opengl import choose_backend, explaining_missing_gl
    from metarl.analysis.outputs import prepare_output
    from metarl.analysis.video import save_video
    from metarl.runs.loading import load_run

    choose_backend()
    with explaining_missing_gl():
        loading = {name: options.pop(name) for name in ("best", "memory_gb") if name in options}
        run = load_run(folder, **loading)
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
