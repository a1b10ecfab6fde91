"""`metarl sweep`."""

import itertools
import json
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metarl.cli.flags import Parser, add_command, parse_datum, parse_value
from metarl.cli.training import report_failures
from metarl.errors import UsageError
from metarl.inputs.json_files import read_json
from metarl.inputs.settings import alternatives

_MACHINE = ("workers", "ray_address")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "sweep", sweep)
    parser.add_argument("benchmark", nargs="?", help="one or more, as for `metarl train`")
    parser.add_argument("--config", type=Path, metavar="FILE", help="JSON; a list is swept over")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="the runs' folder")
    parser.prepare = _add_swept_settings


def sweep(out: Path, config: Path | None = None, **flags: Any) -> int:
    """Train every combination of settings, such as --algo maml,sgmrl --seed 1,2,3.

    Commas separate the values of any setting. The same command continues an interrupted sweep,
    and skips what is finished. --workers is the cores for all runs together.
    """
    from metarl.runs import sweeps

    grid = _grid(flags, config)
    machine = {name: grid.pop(name) for name in _MACHINE if name in grid}
    if any(len(values) > 1 for values in machine.values()):
        raise UsageError("--workers and --ray-address take one value: they change no result")
    return report_failures(sweeps.sweep(out, grid, **{k: v[0] for k, v in machine.items()}), out)


def _add_swept_settings(parser: Parser, arguments: Sequence[str]) -> None:
    from metarl.cli.run_flags import add_run_flags
    from metarl.runs.sweeps import combinations_of

    def runs(flags: dict[str, Any]) -> list[dict[str, Any]]:
        file = flags.pop("config", None)
        return combinations_of(_grid(flags, file and Path(file)))

    found = parser.scout(arguments)
    file = found.pop("config", None)
    add_run_flags(parser, arguments, _groups(found, file and Path(file)), runs, as_text=True)


def _grid(flags: Mapping[str, Any], file: Path | None) -> dict[str, list[Any]]:
    from metarl.config.resolving import BUILT_IN, is_set_foreign

    groups = [*BUILT_IN, *_groups(flags, file)]
    kinds = {name: kind for group in groups for name, kind in group.kinds().items()}
    grid = _read_grid(file, kinds) if file else {}
    given = {name: _split(text, kinds[name]) for name, text in flags.items()}
    single = {name: values[0] for name, values in grid.items() if len(values) == 1}
    foreign = [is_set_foreign(single, algo) for algo in given.get("algo", ())]
    if any(foreign) and "training_tasks" not in given:
        if not all(foreign):
            raise UsageError(
                f"{file} has PEARL's training_tasks: give --training-tasks to train every method "
                "on that set, or sweep PEARL by itself"
            )
        del grid["training_tasks"]
    return grid | given


def _groups(flags: Mapping[str, Any], file: Path | None) -> list[Any]:
    """The settings of every algorithm and policy in the sweep."""
    from metarl.config.resolving import groups_for

    names = _read_grid(file, {}) if file else {}
    names |= {key: flags[key].split(",") for key in ("algo", "policy") if key in flags}
    found = [groups_for({key: name}) for key in ("algo", "policy") for name in names.get(key, ())]
    return list(itertools.chain(*found or [groups_for({})]))


def _read_grid(file: Path, kinds: Mapping[str, Any]) -> dict[str, list[Any]]:
    from metarl.config.resolving import stored_settings

    def is_swept(name: str, value: Any) -> bool:
        if typing.get_origin(kinds.get(name)) is tuple:  # whose single value is a list already
            return isinstance(value, list) and any(isinstance(item, list) for item in value)
        return isinstance(value, list)

    values = read_json(file, stored_settings)
    return {name: value if is_swept(name, value) else [value] for name, value in values.items()}


def _split(given: Any, kind: Any) -> list[Any]:
    """A flag's words as the list of its values."""
    kinds = alternatives(kind)
    origin = typing.get_origin(kinds[0])
    if origin is dict:
        from metarl.runs.sweeps import combinations_of

        return combinations_of({name: _split_data(text) for name, text in given.items()})
    if origin is tuple:
        item = typing.get_args(kinds[0])[:1]
        return [[parse_value(w, item) for w in text.split()] for text in " ".join(given).split(",")]
    return [parse_value(text.strip(), kinds) for text in given.split(",")]


def _split_data(text: str) -> list[Any]:
    try:
        return list(json.loads(f"[{text}]"))
    except ValueError:
        return [parse_datum(part) for part in text.split(",")]
