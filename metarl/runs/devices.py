"""Where a run and its meta-update take place."""

import torch

from metarl.config.schema import RunnerSettings
from metarl.errors import UsageError

MACHINE = RunnerSettings.kinds().keys() - {"seed"}  # settings that a resume does not carry over


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(
            f"unknown --device {name!r}; choose from: cpu, cuda, cuda:<index>"
        ) from None
    if device.type not in ("cpu", "cuda"):
        raise UsageError(f"unsupported --device {name!r}; choose from: cpu, cuda, cuda:<index>")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"--device {name}: torch {torch.__version__} sees {torch.cuda.device_count()} CUDA "
            "devices here; use --device cpu"
        )
    return device
