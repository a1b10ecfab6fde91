"""Resolving a run's settings: defaults, then the preset, then a file, then flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metarl.errors import UsageError
from metarl.experiment.presets import preset
from metarl.json_files import read_json
from metarl.settings import CORRECTION_SETTINGS, Config


def resolve_config(flags: Mapping[str, Any], config_file: Path | None = None) -> Config:
    from_file = {} if config_file is None else read_json(config_file, _checked_settings)
    chosen = Config.from_mapping({**from_file, **flags})
    if not chosen.benchmark:
        raise UsageError("name a benchmark; `metarl list` shows them")

    # What a file says about its own algorithm or benchmark does not carry over to another.
    bound_to = {
        "algo": ("meta_optimizer", *CORRECTION_SETTINGS),
        "benchmark": ("engine", "goal_seed", "max_episode_length"),
    }
    for choice, names in bound_to.items():
        if from_file.get(choice) not in (None, getattr(chosen, choice)):
            from_file = {k: v for k, v in from_file.items() if k not in names}
    return Config.from_mapping({**preset(chosen.benchmark, chosen.algo), **from_file, **flags})


def _checked_settings(values: Any) -> dict[str, Any]:
    if not isinstance(values, dict):
        raise UsageError('expected one JSON object, such as {"iterations": 10}')
    Config.from_mapping(values)
    return values
