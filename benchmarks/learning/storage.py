"""How `results/` stays small: a run that keeps its weights is a folder, and any other one file."""

import csv
import io
import json
import re
import shutil
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from metarl.inputs.json_files import read_json
from metarl.runs import run_folder

RESULTS = Path("results")
KEPT_COLUMNS = re.compile(
    r"Iteration|TotalEnvSteps|InnerKL|Correction/Weight|Time/.*"
    r"|(.*/)?Average/(AverageReturn|SuccessRate|NumEpisodes)"
)
# Most of an evaluation. Its means, intervals and classes stay.
OF_EACH_GOAL = ("per_goal", "tasks", "training_range")


def store_with_weights(run: Path, folder: Path, per_goal: Collection[str]) -> None:
    """As a run folder, without any replay buffer. Its checkpoint holds the whole log."""
    draft = run / "stored"
    draft.mkdir(exist_ok=True)
    for name, content in _records(run, per_goal).items():
        _write(draft / name, content)
    (draft / run_folder.CHECKPOINT).write_bytes(deflated(run / run_folder.CHECKPOINT))
    folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(draft, folder)


def store_packed(run: Path, file: Path, per_goal: Collection[str]) -> None:
    """As one JSON object, by file name."""
    lines = [f"{json.dumps(k)}:{_compact(v)}" for k, v in _records(run, per_goal).items()]
    file.parent.mkdir(parents=True, exist_ok=True)
    run_folder.write_atomically(file, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def unpack(target: Path, source: Path = RESULTS) -> None:
    """Write every stored run as a run folder, at its own path below `target`."""
    for path in source.glob("*/*/seed-*"):
        folder = target / path.relative_to(source).with_suffix("")
        if path.is_dir():
            shutil.copytree(path, folder)
        else:
            folder.mkdir(parents=True)
            for name, content in read_json(path).items():
                _write(folder / name, content)


def deflated(checkpoint: Path) -> bytes:
    """torch writes a zip file without compression, and reads one with it."""
    packed = io.BytesIO()
    with zipfile.ZipFile(checkpoint) as source, zipfile.ZipFile(packed, "w") as target:
        for entry in source.infolist():
            target.writestr(entry, source.read(entry), zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def thinned_log(text: str) -> str:
    """The columns that curves and reports read, to four digits."""
    columns = zip(*csv.reader(io.StringIO(text)), strict=True)
    kept = [[name, *map(_short, cells)] for name, *cells in columns if KEPT_COLUMNS.fullmatch(name)]
    return "".join(",".join(row) + "\n" for row in zip(*kept, strict=True))


def _short(cell: str) -> str:
    return cell if not cell or cell.isdigit() else f"{float(cell):.4g}"


def _records(run: Path, per_goal: Collection[str]) -> dict[str, Any]:
    """By file name. Only the evaluations in `per_goal` keep each goal's scores."""
    files = {name: read_json(run / name) for name in (run_folder.CONFIG, run_folder.METADATA)}
    for path in sorted(run.glob("evaluation*.json")):
        files[path.name] = _evaluation(path, () if path.stem in per_goal else OF_EACH_GOAL)
    return files | {
        run_folder.PROGRESS: thinned_log((run / run_folder.PROGRESS).read_text("utf-8"))
    }


def _evaluation(path: Path, left_out: Collection[str]) -> Any:
    return json.loads(
        path.read_text("utf-8"),
        parse_float=lambda number: float(f"{float(number):.6g}"),
        object_hook=lambda entry: {k: v for k, v in entry.items() if k not in left_out},
    )


def _compact(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"))


def _write(path: Path, content: Any) -> None:
    if path.name == run_folder.CONFIG:
        run_folder.write_json(path, content)
    else:
        text = content if isinstance(content, str) else _compact(content) + "\n"
        path.write_text(text, "utf-8", newline="")
