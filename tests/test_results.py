"""The runs in results/ open from a clone, and the table is made of them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.learning.classic_bandits import thompson, total_rewards, ucb
from benchmarks.learning.overview import overview
from benchmarks.learning.studies import all_runs
from benchmarks.learning.training import Run, deflate, finish_all, round_log, shorten_evaluation
from metarl import load_run
from metarl.config.resolving import resolve_config
from metarl.config.schema import read_config
from metarl.runs import sweeps
from metarl.runs.checkpoints import load_tensors
from metarl.sampling.mapper import InProcessMapper
from tests.experiment.tiny_runs import contents, without_curves

ROOT = Path(__file__).parents[1]
ONE_OF_EACH = {run.folder.parent: run for run in reversed(all_runs())}.values()


def test_every_listed_run_is_there_and_no_other():
    def having(name):
        return {path.parent.relative_to(ROOT) for path in ROOT.glob(f"results/**/{name}")}

    assert having("config.json") == {run.folder for run in all_runs()}
    assert having("checkpoint.pt") == {run.folder for run in all_runs() if run.keeps_weights}
    assert sum(path.stat().st_size for path in ROOT.glob("results/**/*")) < 30e6


@pytest.mark.parametrize("run", ONE_OF_EACH, ids=lambda run: run.folder.parent.as_posix())
def test_a_run_opens_is_finished_and_has_the_settings_that_its_study_names(run):
    folder = ROOT / run.folder
    config = resolve_config({}, folder / "config.json")
    assert {name: getattr(config, name) for name in run.settings} == run.settings
    last_test = "evaluation" if config.evaluate_every else next(iter(run.evaluations))
    assert json.loads((folder / f"{last_test}.json").read_text())["iterations"] == config.iterations
    if run.keeps_weights:
        loaded = load_run(folder)
        assert {name: getattr(loaded.config, name) for name in run.settings} == run.settings
        assert loaded.iterations == loaded.config.iterations == config.iterations


@pytest.mark.parametrize("run", ONE_OF_EACH, ids=lambda run: run.folder.parent.as_posix())
def test_a_rerun_would_have_the_stored_settings_whatever_the_presets_have_become(run):
    stored, rerun = read_config(ROOT / run.folder / "config.json"), resolve_config(run.settings)
    for name, value in stored.as_dict().items():
        again = rerun.as_dict().get(name)
        # Elsewhere None leaves the choice to the algorithm or the benchmark.
        is_left_open = again is None and name not in ("inner_discount", "train_episode_length")
        assert again == value or is_left_open or name in stored.unused, name


def test_the_table_is_that_of_the_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert overview() == Path("results/README.md").read_text("utf-8"), "run `make report`"


def test_the_classic_bandits_earn_what_the_rl2_paper_reports():
    means = np.random.default_rng(0).random((5000, 5))
    for rule, pulls, published in [(thompson, 10, 5.7), (thompson, 100, 74.7), (ucb(0.2), 100, 78)]:
        assert total_rewards(rule, means, pulls).mean() == pytest.approx(published, rel=0.03)


@pytest.mark.parametrize("weights", [True, False])
def test_a_run_lands_whole_or_not_at_all_and_is_not_made_twice(weights, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweeps, "WorkerMapper", lambda family, _: InProcessMapper(family))
    settings = {"benchmark": "bandit", "iterations": 1, "meta_batch_size": 2, "evaluate_every": 0}
    run = Run(Path("results/seed-1"), settings, {"evaluation": {"steps": -1}}, weights)
    with without_curves():
        with pytest.raises(SystemExit, match="steps must be at least 0"):
            finish_all([run])
        assert not run.folder.exists()
        finish_all([run._replace(evaluations={"evaluation": {"goals": 2}})])
    files = contents(run.folder)
    names = {"config.json", "metadata.json", "progress.csv", "evaluation.json"}
    assert files.keys() == names | ({"checkpoint.pt"} if weights else set())
    round_log(run.folder / "progress.csv")  # which landing has done, so it changes nothing
    finish_all([run])
    assert contents(run.folder) == files


def test_a_landed_log_is_rounded_but_for_its_counts_and_names(tmp_path):
    log = tmp_path / "progress.csv"
    header = b"Steps,speed-1.23456789/Return,Test,Rate,Loss\r\n"
    log.write_bytes(header + b"20010001,924.032146920709,,1.0,-2.622604355906333e-10\r\n")
    round_log(log)
    assert log.read_bytes() == header + b"20010001,924.032,,1.0,-2.6226e-10\r\n"


def test_a_landed_evaluation_is_rounded_in_its_goals_returns_alone(tmp_path):
    def summary(first_return):
        goals = {"name": ["a", "b"], "average_return": [first_return, 2], "success_rate": None}
        return {"steps": [{"average_return": 5 / 6, "per_goal": goals}], "seed": 123456789}

    path = tmp_path / "evaluation.json"
    path.write_text(json.dumps(summary(-1 / 3), indent=2))
    shorten_evaluation(path)
    assert json.loads(path.read_text()) == summary(-0.333333)
    assert " " not in path.read_text()


def test_a_landed_checkpoint_is_smaller_and_holds_the_same(tmp_path):
    path, weights, log = tmp_path / "checkpoint.pt", torch.arange(999.0).sin(), "0,1.5\n" * 9999
    torch.save({"weights": weights, "log": log}, path)
    size = path.stat().st_size
    deflate(path)
    content = load_tensors(path, "missing")
    assert path.stat().st_size < size / 2
    assert content["log"] == log and torch.equal(content["weights"], weights)


def test_the_bar_keeps_the_iterations_of_a_run_that_has_landed(tmp_path):
    log = tmp_path / "progress.csv"
    log.write_text("Iteration\n0\n1\n")
    with sweeps._progress([sweeps.PlannedRun(tmp_path, {}, 2)]) as bar:
        log.unlink()
    assert bar.n == 2
