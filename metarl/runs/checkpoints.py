"""`checkpoint.pt`: all that a run needs to go on, as tensors and plain data."""

import io
import zipfile
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

import torch

from metarl.config.migrations import VERSION, migrate_checkpoint
from metarl.config.schema import Config
from metarl.errors import UsageError
from metarl.runs.run_folder import BEST, CHECKPOINT, write_atomically

FORMAT = "metarl checkpoint"
_DIRECTORY_FLAG = 0x10


@dataclass(frozen=True)
class Checkpoint:
    """No random state is needed: every stream derives from the seed and the iteration."""

    config: Config
    obstacles: dict[str, str]  # for env, algo and policy: what the config cannot tell of it
    iteration: int  # how many are done
    total_env_steps: int
    algorithm: dict[str, Any]  # its state_dict
    progress: str  # progress.csv as of this iteration; a resume restores the logs from it
    best: tuple[float, float] | None = None  # the highest score on the val split so far
    spec: dict[str, Any] | None = None  # the policy's EnvSpec, for a machine without the simulator
    version: int = VERSION  # of the file that this was read from
    beats_best: bool = False  # the run ended here, between two val tests, with a higher score


def save_checkpoint(folder: Path, checkpoint: Checkpoint, name: str = CHECKPOINT) -> None:
    content = {"format": FORMAT, **vars(checkpoint), "version": VERSION}
    buffer = io.BytesIO()
    torch.save(content | {"config": checkpoint.config.stored()}, buffer)
    buffer.seek(0)
    if others := torch.serialization.get_unsafe_globals_in_checkpoint(buffer):
        raise UsageError(
            "a checkpoint holds only tensors and plain Python data, but the algorithm's "
            f"state_dict needs {', '.join(sorted(others))}: convert with torch.as_tensor or float"
        )
    write_atomically(folder / name, buffer.getvalue())


def load_tensors(path: Path, if_missing: str) -> Any:
    """What `torch.save` wrote, if it is whole and holds only tensors and plain data."""
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(if_missing) from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    try:
        _verify(data)
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception:  # a bad file fails in whichever of zip, pickle or torch meets it first
        raise UsageError(
            f"{path} is truncated, damaged or not a metarl checkpoint, which holds only tensors "
            "and plain data"
        ) from None


def load_checkpoint(folder: Path, name: str = CHECKPOINT) -> Checkpoint:
    path = folder / name
    content = load_tensors(path, f"{folder} is not a run folder: it has no {name}")
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise UsageError(f"{path} is not a metarl checkpoint")
    if content.get("version") not in range(1, VERSION + 1):
        raise UsageError(
            f"{path} has format version {content.get('version')}, and this metarl reads up to "
            f"{VERSION}: upgrade metarl"
        )
    try:
        content = migrate_checkpoint(content)
        content["config"] = Config.from_mapping(content["config"])
        names = [f.name for f in fields(Checkpoint) if f.name in content or f.default is MISSING]
        return Checkpoint(**{name: content[name] for name in names})
    except KeyError as error:
        raise UsageError(f"{path} is not a whole metarl checkpoint: it lacks {error}") from None
    except UsageError as error:
        raise UsageError(f"{path} may be from a newer metarl: {error}") from None


def load_best(folder: Path) -> Checkpoint:
    """The weights that scored highest on val: `best.pt`, or the last ones if they beat it."""
    if (last := load_checkpoint(folder)).beats_best:
        return last
    if not (folder / BEST).exists():
        raise UsageError(f"{folder} has no {BEST}: that needs training with --val-goals")
    return load_checkpoint(folder, BEST)


def _verify(data: bytes) -> None:
    """torch writes each entry's CRC but never checks it, so a flipped bit would load."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # For an entry marked as a directory, torch returns uninitialised memory.
        if archive.testzip() or any(e.external_attr & _DIRECTORY_FLAG for e in archive.infolist()):
            raise zipfile.BadZipFile
