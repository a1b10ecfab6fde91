import json
import os
import signal
from pathlib import Path

import pytest

from metarl.experiment import sweeps
from metarl.sampling.mapper import InProcessMapper
from tests.envs.sample_envs import Line
from tests.experiment.outcomes import outcome
from tests.experiment.tiny_runs import ROOT, TINY, metarl, refusal, train, without_curves

pytestmark = pytest.mark.slow


class Fragile(Line):
    def __init__(self, crashes=False):
        super().__init__()
        if crashes:
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_curves():
        yield


@pytest.fixture
def here(monkeypatch):
    """Starting workers costs seconds."""
    monkeypatch.setattr(sweeps, "WorkerMapper", lambda family, _: InProcessMapper(family))


def sweep(*flags):
    return metarl("sweep", "navigation", *TINY, "--out", "out", *flags)


def folders():
    return sorted(path.parent.relative_to("out").as_posix() for path in Path("out").rglob("*.pt"))


def config(name):
    return json.loads(Path("out", name, "config.json").read_text())


def test_folders_are_named_by_what_differs_and_hold_the_runs_that_train_gives(here):
    assert sweep("--algo", "maml,sgmrl", "--inner-lr", "auto,0.5", "--seed", 3) == 0
    assert folders() == [
        f"{algo}/inner_lr={rate}/seed-3" for algo in ("maml", "sgmrl") for rate in (0.5, "auto")
    ]
    alone = train(Path("alone"), "--algo", "maml", "--inner-lr", 0.5, "--seed", 3)
    assert outcome(Path("out/maml/inner_lr=0.5/seed-3")) == outcome(alone)


def test_lists_switches_and_arguments_can_be_swept_from_flags_or_a_file(here):
    assert sweep("--hidden-sizes", "2", "3,5", "--learn-inner-lr", "true,false") == 0
    assert config("hidden_sizes=2x3/learn_inner_lr=True/seed-1")["hidden_sizes"] == [2, 3]
    assert config("hidden_sizes=5/learn_inner_lr=False/seed-1")["learn_inner_lr"] is False
    Path("grid.json").write_text('{"benchmark": "bandit", "hidden_sizes": [3], "seed": [1, 2]}')
    flags = ["--iterations", 1, "--evaluate-every", 0, "--workers", 1, "--out", "out/file"]
    assert metarl("sweep", "--config", "grid.json", *flags) == 0
    assert config("file/seed-2")["hidden_sizes"] == [3]


def test_running_it_again_skips_continues_and_adds(here):
    assert sweep("--seed", "1,2") == 0
    checkpoint = Path("out/seed-1/checkpoint.pt")
    written = checkpoint.stat().st_mtime_ns
    assert sweep("--seed", "1,2") == sweep("--inner-lr", 0.5) == 0
    assert checkpoint.stat().st_mtime_ns == written
    assert folders() == ["inner_lr=0.5/seed-1", "seed-1", "seed-2"]
    assert sweep("--iterations", 3) == 0
    assert outcome(checkpoint.parent) == outcome(train(Path("whole"), "--iterations", 3))


def test_one_failure_stops_no_other_run_and_shows_in_the_status(here, capsys):
    assert sweep("--algo", "promp,maml", "--meta-optimizer", "trpo") == 1
    assert "promp/seed-1 failed: promp is lvc" in capsys.readouterr().err
    assert folders() == ["maml/seed-1"]


def test_a_typo_is_refused_before_any_run(capsys):
    arguments = ["sweep", "navigation", "--out", "out", "--inner-lr", "0.1,O.2"]
    assert "--inner-lr must be a finite number, not 'O.2'" in refusal(capsys, *arguments)
    assert not os.listdir()


def test_resume_takes_a_tree_and_starts_what_a_sweep_had_not_reached(here):
    assert sweep("--seed", "1,2") == 0
    for file in Path("out/seed-2").iterdir():
        file.unlink()
    train("out/by-hand")
    assert metarl("resume", "out", "--iterations", 3, "--workers", 1) == 0
    assert [len(outcome(Path("out", name))["rows"]) for name in folders()] == [3, 3, 3]


def test_a_run_that_kills_its_worker_stops_no_other(monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("metarl.sampling.workers.MAX_ATTEMPTS", 1)
    flags = ["--env-args", "crashes=true,false", "--out", "out", "--workers", 2]
    assert metarl("sweep", f"{__name__}:Fragile", *TINY, *flags) == 1
    assert "died 1 times" in capsys.readouterr().err
    assert folders() == ["env_args=crashes=False/seed-1"]
