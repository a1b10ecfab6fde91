"""The values of `--value-baseline`."""

from typing import Literal

from metarl.baselines import Baseline, RandomFeatureBaseline, linear_baseline

BaselineName = Literal["linear", "random-features", "none"]


def named_baseline(name: BaselineName, discount: float) -> Baseline | None:
    if name == "none":
        return None
    return linear_baseline if name == "linear" else RandomFeatureBaseline(discount)
