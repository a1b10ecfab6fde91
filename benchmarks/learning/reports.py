"""The reports and figures in `results/`, from its runs."""

import shutil
from pathlib import Path

from PIL import Image

from benchmarks.learning import storage
from benchmarks.learning.overview import overview
from benchmarks.learning.storage import RESULTS
from metarl import cli

UNPACKED = Path("runs/reference")
# What the manual shows: each figure in results/, and the runs and flags that draw it.
FIGURES = {
    **{f"{study}/curves.png": [study] for study in ("ml10", "optimizers")},
    "momentum/curves.png": ["momentum", "--panels", "train-return", "Correction/Weight"],
    "navigation/trajectories.png": ["navigation/sgmrl/seed-1", "--trajectories"],
}


def metarl(*arguments: object) -> None:
    if status := cli.main(list(map(str, arguments))):
        raise SystemExit(status)


def unpack() -> None:
    shutil.rmtree(UNPACKED, ignore_errors=True)
    storage.unpack(UNPACKED)
    print(f"Wrote {UNPACKED}")


def report() -> None:
    unpack()
    for study in sorted(UNPACKED.iterdir()):
        metarl("report", study, "--all-tables", "--out", RESULTS / study.name / "report.md")
    for name, (runs, *flags) in FIGURES.items():
        metarl("plot", UNPACKED / runs, *flags, "--out", out := RESULTS / name)
        # A palette looks the same, at a third of the size.
        Image.open(out).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(out)
    (RESULTS / "README.md").write_text(overview(UNPACKED), encoding="utf-8")
