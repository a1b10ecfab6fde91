import io
import os
import pickle

import pytest
import torch

from metarl.config.schema import Config
from metarl.errors import UsageError
from metarl.runs.checkpoints import VERSION, Checkpoint, load_checkpoint, save_checkpoint
from tests.experiment.tiny_runs import contents, refusal

WEIGHTS = torch.arange(1.0, 9.0)


@pytest.fixture
def path(tmp_path):
    checkpoint = Checkpoint(Config(benchmark="navigation"), {}, 1, 10, {"w": WEIGHTS}, "a\n1\n")
    save_checkpoint(tmp_path, checkpoint)
    return tmp_path / "checkpoint.pt"


def saved(content):
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


def edited(data, **changes):
    return saved(torch.load(io.BytesIO(data), weights_only=True) | changes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: pickle.dumps({"algo": 1}), "not a metarl checkpoint"),
        (lambda data: saved(torch.nn.Linear(1, 1).state_dict()), "not a metarl checkpoint"),
        (lambda data: saved(WEIGHTS), "not a metarl checkpoint"),
        (lambda data: saved({"format": "metarl checkpoint", "version": 1}), "lacks 'config'"),
        (lambda data: edited(data, version=VERSION + 1), "upgrade metarl"),
        (lambda data: edited(data, version="2.0"), "upgrade metarl"),
        (lambda data: edited(data, config={"engine": "new"}), "may be from a newer metarl"),
        (lambda data: data, "does not fit this policy"),
    ],
)
def test_an_unusable_checkpoint_is_refused_and_left_alone(path, capsys, change, cause):
    path.write_bytes(change(path.read_bytes()))
    before = contents(path.parent)
    assert cause in refusal(capsys, "resume", path.parent)
    assert contents(path.parent) == before


def test_a_flipped_bit_is_refused_or_changes_nothing(path):
    data, original = path.read_bytes(), vars(load_checkpoint(path.parent))
    weights_at, entry_at = data.index(WEIGHTS.numpy().tobytes()), data.rindex(b"archive/data/0")
    # Every bit of the weights and of their entry in the zip directory, and a spread of the rest.
    bytes_in_full = [*range(weights_at, weights_at + 32), *range(entry_at - 46, entry_at)]
    bits = [8 * byte + bit for byte in bytes_in_full for bit in range(8)]
    for bit in [*bits, *range(0, 8 * len(data), 61)]:
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:
            loaded = vars(load_checkpoint(path.parent))
        except UsageError:
            continue
        assert torch.equal(loaded["algorithm"]["w"], WEIGHTS), bit
        assert loaded | {"algorithm": None} == original | {"algorithm": None}, bit


def test_loading_runs_no_code(path, capsys):
    marker = path.with_name("ran")

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    path.write_bytes(edited(path.read_bytes(), algorithm=Payload()))
    assert "only tensors and plain data" in refusal(capsys, "resume", path.parent)
    assert not marker.exists()
    torch.load(path, weights_only=False)
    assert marker.exists()
