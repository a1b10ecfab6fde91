"""Keeping the figures in `results/` small."""

from PIL import Image

from benchmarks.learning.overview import RESULTS


def main() -> None:
    """A palette of 256 colours looks the same, at a third of the size."""
    for path in RESULTS.glob("*/*.png"):
        image = Image.open(path)
        if image.mode != "P":
            image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path)
