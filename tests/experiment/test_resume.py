"""Four iterations equal two, a new process, and two more."""

import json

import pytest

from metarl.runs.run_folder import EVENTS
from tests.experiment.outcomes import outcome, read_events, read_rows
from tests.experiment.stateful_cases import CASES, STATEFUL
from tests.experiment.tiny_runs import (
    metarl,
    python,
    refusal,
    train,
    train_arguments,
    without_curves,
)

pytestmark = pytest.mark.slow

# Starting workers costs seconds, so here --workers sets only the threads of the update.
RESUME_ALL = """
import sys
from metarl.runs import runner
from metarl.sampling.mapper import InProcessMapper
from tests.experiment.tiny_runs import metarl, without_curves

runner.make_mapper = lambda family, *_: InProcessMapper(family)
with without_curves():
    sys.exit(max(metarl("resume", f, "--iterations", 4, "--workers", 3) for f in sys.argv[1:]))
"""


@pytest.fixture(autouse=True)
def quick():
    with without_curves():
        yield


def test_every_algorithm_and_optimizer_resumes_exactly(tmp_path):
    for name, flags in CASES.items():
        train(tmp_path / "whole" / name, *flags, "--iterations", 4)
        train(tmp_path / name, *flags)
    halfway = {name: outcome(tmp_path / name) for name in CASES}
    with python("-c", RESUME_ALL, *CASES, cwd=tmp_path) as process:
        pass
    assert process.returncode == 0, process.output
    for name in CASES:
        resumed = outcome(tmp_path / name)
        assert resumed == outcome(tmp_path / "whole" / name), name
        assert len(resumed["rows"]) == 4
        assert resumed["state"] != halfway[name]["state"], name


def test_fresh_processes_agree_whatever_their_workers(tmp_path):
    flags = [*STATEFUL, "--meta-batch-size", 4, "--episodes-per-task", 1100]  # two jobs of two
    flags += ["--adaptation-episodes", 3]
    for workers in ("1", "2"):
        arguments = train_arguments(workers, *flags, "--workers", workers, benchmark="corners")
        with python("-m", "metarl", *arguments, cwd=tmp_path, PYTHONHASHSEED=workers) as process:
            pass
        assert process.returncode == 0, process.output
    assert outcome(tmp_path / "1") == outcome(tmp_path / "2")
    other_seed = train(tmp_path / "other", *flags, "--seed", 2, benchmark="corners")
    assert outcome(other_seed)["state"] != outcome(tmp_path / "1")["state"]


def test_meta_testing_does_not_change_training(tmp_path):
    tested = train(tmp_path / "tested", "--evaluate-every", 1)
    assert outcome(tested)["state"] == outcome(train(tmp_path / "plain"))["state"]


@pytest.mark.parametrize("damage", [b"", b"torn"])
def test_resume_restores_each_row_once_to_the_csv_and_tensorboard(tmp_path, damage):
    train(tmp_path)
    for path in [tmp_path / "progress.csv", *tmp_path.glob(EVENTS)]:
        path.write_bytes(damage)
    assert metarl("resume", tmp_path, "--iterations", 3, "--workers", 1) == 0
    rows = read_rows(tmp_path)
    assert [row["Iteration"] for row in rows] == ["0", "1", "2"]
    cells = [(step, *cell) for step, row in enumerate(rows) for cell in row.items()]
    assert read_events(tmp_path) == [(s, tag, pytest.approx(float(v))) for s, tag, v in cells]


def test_iterations_is_the_total(tmp_path, capsys):
    finished = outcome(train(tmp_path, "--evaluate-every", 1))
    assert metarl("resume", tmp_path, "--workers", 1) == 0
    assert outcome(tmp_path) == finished
    assert "has done 2 already" in refusal(capsys, "resume", tmp_path, "--iterations", 1)
    assert metarl("resume", tmp_path, "--iterations", 3, "--workers", 1) == 0
    assert outcome(tmp_path)["rows"][:2] == finished["rows"]
    assert json.loads((tmp_path / "config.json").read_text())["iterations"] == 3
