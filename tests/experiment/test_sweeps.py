import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from metarl.algos import ALGORITHMS
from metarl.runs import sweeps
from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.opening import save_copy
from metarl.sampling.mapper import InProcessMapper
from tests.envs.sample_envs import Line
from tests.experiment.outcomes import outcome
from tests.experiment.tiny_runs import ROOT, TINY, contents, metarl, refusal, train, without_curves

pytestmark = pytest.mark.slow


class Fragile(Line):
    def __init__(self, crashes=False):
        super().__init__()
        if crashes:
            os.kill(os.getpid(), signal.SIGKILL)


class Tagged(Line):
    def __init__(self, tag=None):
        super().__init__()


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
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


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("navigation --inner-lr 0.1,O.2", "--inner-lr must be a finite number, not 'O.2'"),
        ("navigation,bandti", "did you mean 'bandit'"),
        ("navigation --workers 0", "--workers must be at least 1"),
        ("navigation --ray-address no-port", "must be the HOST:PORT"),
        ("navigation --seed {0} --cg-steps {0} --iterations {0}", "997,002,999 runs"),
        ("navigation --env-args a={0} b={0} c={0}", "997,002,999 runs"),
    ],
)
def test_a_refused_sweep_leaves_nothing(flags, cause, capsys):
    flags = flags.format(",".join(map(str, range(1, 1000)))).split()
    assert cause in refusal(capsys, "sweep", *flags, "--out", "a/out")
    assert not os.listdir()


def test_a_run_that_is_compared_by_its_length_keeps_that_length(here):
    def lengths():
        return {name: load_checkpoint(Path("out", name)).iteration for name in folders()}

    assert sweep("--iterations", "1,3") == 0
    before = contents(Path("out"))
    assert sweep("--iterations", 3) == 0
    assert contents(Path("out")) == before
    assert sweep("--iterations", 2) == 0
    assert lengths() == {f"iterations={n}/seed-1": n for n in (1, 2, 3)}


def test_a_longer_run_does_not_pass_for_a_shorter_one(here):
    assert sweep("--iterations", 2) == sweep("--iterations", 1) == 0
    assert folders() == ["iterations=1/seed-1", "seed-1"]


def test_another_run_in_a_cells_folder_is_neither_counted_nor_touched(here, capsys):
    assert sweep() == 0
    shutil.rmtree("out/seed-1")
    before = contents(train(Path("out/seed-1"), "--algo", "maml"))
    assert sweep() == sweep("--iterations", 3) == metarl("resume", "out") == 1
    assert "holds a run with --algo maml" in capsys.readouterr().err
    assert contents(Path("out/seed-1")) == before


def test_every_methods_run_is_taken_for_its_own_cell(here):
    flags = ["--algo", ",".join(ALGORITHMS), "--iterations", 1, "--updates", 1]
    assert sweep(*flags, "--training-tasks", 3) == sweep(*flags, "--training-tasks", 3) == 0


def test_values_that_look_alike_or_are_long_get_a_run_each(here):
    tags = [1, True, 1.0, "1", "é" * 300 + "a", "é" * 300 + "b"]
    values = ",".join(map(json.dumps, tags))
    flags = [f"{__name__}:Tagged", *TINY, "--iterations", 1, "--env-args", f"tag={values}"]
    for _ in range(2):
        assert metarl("sweep", *flags, "--out", "out") == 0
        found = [config(name)["env_args"]["tag"] for name in folders()]
        assert sorted(map(repr, found)) == sorted(map(repr, tags))


@pytest.mark.parametrize("setting", ["benchmark", "algo", "policy"])
def test_resume_names_a_sweeps_modules_first_and_takes_none_from_the_tree(setting, here, capsys):
    def plan(module):
        Path(module).write_text("open('ran', 'w').close()")
        name = module.removesuffix(".py").replace("/", ".")
        cell = {"benchmark": "bandit", setting: f"{name}:Anything"}
        Path("out/sweep.json").write_text(json.dumps({"seed-1": cell}))

    Path("out").mkdir()
    plan("out/inside.py")
    assert "from inside out" in refusal(capsys, "resume", "out")
    assert not Path("ran").exists()
    plan(f"outside_{setting}.py")
    assert metarl("resume", "out") != 0
    assert capsys.readouterr().err.splitlines()[0].endswith(f"outside_{setting}.py")
    assert Path("ran").exists()


def test_resume_passes_on_its_runs_notes_and_leaves_saved_copies(here, capsys):
    train("out/run", benchmark=f"{__name__}:Tagged")
    save_copy(Path("out/copy"), load_checkpoint(Path("out/run")), Path("out/run"))
    before = contents(Path("out/copy"))
    assert metarl("resume", "out", "--iterations", 3) == 0
    assert f"run: importing {__name__}:Tagged" in capsys.readouterr().err
    assert contents(Path("out/copy")) == before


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
