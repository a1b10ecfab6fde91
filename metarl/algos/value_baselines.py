"""The values of `--value-baseline`."""

from typing import Literal

from metarl.baselines import Baseline, RandomFeatureBaseline, cautious_baseline, linear_baseline

BaselineName = Literal["auto", "linear", "random-features", "none"]


def named_baseline(name: BaselineName, discount: float) -> Baseline | None:
    if name == "random-features":
        return RandomFeatureBaseline(discount)
    return {"auto": cautious_baseline, "linear": linear_baseline, "none": None}[name]
