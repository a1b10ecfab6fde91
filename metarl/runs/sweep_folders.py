"""Which folder each of a sweep's runs has, as `sweep.json` records it."""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from metarl.algos import ALGORITHMS
from metarl.config.describing import named, stand_ins
from metarl.config.migrations import VERSION
from metarl.config.schema import MACHINE, PARTS, Config, differences
from metarl.envs.adapters.digest import digest
from metarl.envs.adapters.user import as_family
from metarl.errors import UsageError
from metarl.inputs.importing import is_definition
from metarl.inputs.json_files import read_json
from metarl.inputs.settings import flag
from metarl.runs import run_folder
from metarl.runs.checkpoints import load_checkpoint

MANIFEST = "sweep.json"  # from each run's folder to the settings that it was given
NAME_BYTES = 200  # file systems allow 255


def assign_folders(
    out: Path, cells: Sequence[Mapping[str, Any]], totals: Sequence[int], varied: Collection[str]
) -> list[Path]:
    """A run keeps its folder for good. A new one's is named by what differs from the others."""
    manifest = read_manifest(out / MANIFEST) if (out / MANIFEST).exists() else {}
    cells = json.loads(json.dumps(cells))
    everyone = [*manifest.values(), *cells]
    telling = {k for k in cells[0] if len({_text(cell.get(k)) for cell in everyone}) > 1}
    taken, alike = set(map(str.lower, manifest)), defaultdict(list)
    for name, known in manifest.items():
        alike[_apart_from_iterations(known)].append(name)

    def continues(name: str, settings: Mapping[str, Any], total: int, is_alone: bool) -> bool:
        """Another total continues a run, unless the sweep compares totals or the run is past it."""
        is_same = manifest[name].get("iterations") == settings.get("iterations")
        if "iterations" in varied:
            return is_same and _iterations_done(out / name) <= total
        return is_same or (is_alone and _iterations_done(out / name) <= total)

    folders = []
    for settings, total in zip(cells, totals, strict=True):
        others = alike[_apart_from_iterations(settings)]
        name = next((k for k in others if continues(k, settings, total, len(others) == 1)), "")
        if not name:
            shown = {*varied, *telling - {"iterations"}, *["iterations"] * bool(others)} - {"seed"}
            parts = [_part(k, v) for k, v in settings.items() if k in shown]
            name = "/".join([*parts, f"seed-{settings['seed']}"])
            while name.lower() in taken:  # it differs by a setting left out
                name = f"default/{name}"
            run_folder.require_no_run(out / name)
            taken.add(name.lower())
            others.append(name)
        manifest[name] = settings
        folders.append(out / name)
    for settings in (cell for cell in manifest.values() if "training_tasks" in cell):
        settings["format"] = VERSION  # before it, this setting was PEARL's alone
    run_folder.write_json(out / MANIFEST, manifest)
    return folders


def read_manifest(path: Path) -> dict[str, dict[str, Any]]:
    manifest = read_json(path)
    if not isinstance(manifest, dict) or not all(
        isinstance(settings, dict) and not Path(name).is_absolute() and ".." not in Path(name).parts
        for name, settings in manifest.items()
    ):
        raise UsageError(f"{path} is not what `metarl sweep` writes: choose another --out")
    for cell in manifest.values():
        if cell.pop("format", 2) == 2 and str(cell.get("algo")) in ALGORITHMS.keys() - {"pearl"}:
            cell.pop("training_tasks", None)
    return manifest


def recorded(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings as the manifest has them. An instance's name there builds nothing."""
    values = named(settings)
    for part, value in stand_ins(settings).items():
        if not is_definition(value):
            if part != "env":
                raise UsageError(f"each run of a sweep needs its own {part}: give the class")
            family = as_family(value, max_episode_length=settings.get("max_episode_length"))
            values["benchmark"] = f"<{values['benchmark']} {digest(family)}>"
    return values


def require_run_of(settings: Mapping[str, Any], config: Config) -> None:
    """Refuse the run in a sweep's folder if it contradicts the settings that the folder is for."""
    settings, stored = recorded(settings), config.as_dict() | {"goal_seed": config.goals_seed}
    wanted = {k: v for k, v in settings.items() if k in stored and v is not None}
    found: dict[str, Any] = dict(stored)
    if ":" in config.algo and config.training_tasks is None:  # format 2 gave a plug-in none
        wanted.pop("training_tasks", None)
    for name, value in wanted.items():
        if isinstance(value, dict):  # a run omits arguments that are settings too
            found[name] = value | found[name]
        elif name in PARTS.values() and str(value).startswith("<"):
            found[name] = value
        elif name in PARTS.values() and ":" in str(value):
            # A run names a class by the module that defines it.
            wanted[name], found[name] = (x.rpartition(":")[2].lower() for x in (value, found[name]))
        elif name == "max_episode_length" and ":" in config.benchmark:
            wanted[name] = min(value, found[name])  # the environment's own limit may be lower
    for name in differences(wanted, found, {"iterations", *MACHINE}):
        raise UsageError(
            f"it holds a run with {flag(name)} {stored[name]}, and the sweep wants "
            f"{settings[name]} there: move that run elsewhere"
        )


def _text(value: Any) -> str:
    """Equal for equal values. To a setting 1 is 1.0; to a constructor neither is, nor is true."""
    text = json.dumps(value, sort_keys=True)
    return text if isinstance(value, dict) else repr(json.loads(text, parse_int=float))


def _apart_from_iterations(settings: Mapping[str, Any]) -> frozenset[tuple[str, str]]:
    given = {name: value for name, value in settings.items() if value is not None}
    return frozenset((name, _text(value)) for name, value in given.items() if name != "iterations")


def _iterations_done(folder: Path) -> int:
    try:
        return load_checkpoint(folder).iteration
    except UsageError:  # not started; or damaged, which its turn reports
        return 0


def _part(name: str, value: Any) -> str:
    if isinstance(value, dict):
        text = ",".join(f"{key}={item}" for key, item in value.items())
    else:
        text = "x".join(map(str, value)) if isinstance(value, list) else str(value)
    text = text.replace(":", "-") if name in ("benchmark", "algo") else f"{name}={text}"
    text = re.sub(r'[\\/:*?"<>|%\x00-\x1f\ud800-\udfff]|^\.', lambda c: f"%{ord(c[0]):02X}", text)
    if len(encoded := text.encode()) <= NAME_BYTES:
        return text
    return f"{encoded[:NAME_BYTES].decode(errors='ignore')}~{zlib.crc32(encoded):08x}"
