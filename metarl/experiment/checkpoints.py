"""`checkpoint.pt`: all that a run needs to go on, as tensors and plain data."""

import io
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch

from metarl.errors import UsageError
from metarl.experiment.run_folder import CHECKPOINT, write_atomically
from metarl.settings import Config

FORMAT = "metarl checkpoint"
VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """No random state is needed: every stream derives from the seed and the iteration."""

    config: Config
    rebuildable: bool  # False if the config cannot tell how a script set up the environment
    iteration: int  # how many are done
    total_env_steps: int
    algorithm: dict[str, Any]  # its state_dict
    progress: str  # progress.csv as of this iteration; a resume restores the logs from it


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    content = {"format": FORMAT, "version": VERSION, **vars(checkpoint)}
    buffer = io.BytesIO()
    torch.save(content | {"config": checkpoint.config.as_dict()}, buffer)
    write_atomically(folder / CHECKPOINT, buffer.getvalue())


def load_checkpoint(folder: Path) -> Checkpoint:
    path = folder / CHECKPOINT
    if not path.is_file():
        raise UsageError(f"{folder} is not a run folder: it has no {CHECKPOINT}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # a bad file fails in whichever of zip, pickle or torch meets it first
        raise UsageError(
            f"{path} is truncated, damaged or not a metarl checkpoint, which holds only tensors "
            "and plain data"
        ) from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise UsageError(f"{path} is not a metarl checkpoint")
    if content["version"] > VERSION:
        raise UsageError(
            f"{path} has format version {content['version']}, and this metarl reads up to "
            f"{VERSION}: upgrade metarl"
        )
    values = {field.name: content[field.name] for field in fields(Checkpoint)}
    return Checkpoint(**values | {"config": Config.from_mapping(content["config"])})
