"""Where the meta-update takes place."""

import re

import torch

from metarl.errors import UsageError


def find_device(name: str) -> torch.device:
    if not re.fullmatch(r"(cpu|cuda)(:(0|[1-9]\d?))?", name):
        raise UsageError(f"unknown --device {name!r}; choose from: cpu, cuda, cuda:<index>")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"--device {name}: torch {torch.__version__} sees {torch.cuda.device_count()} CUDA "
            "devices here; use --device cpu"
        )
    return device
