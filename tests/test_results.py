"""The runs in results/ open from a clone, and the table is made of them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.learning.classic_bandits import thompson, total_rewards, ucb
from benchmarks.learning.overview import overview
from benchmarks.learning.storage import deflated, store_packed, thinned_log, unpack
from benchmarks.learning.studies import EQUAL, all_runs
from benchmarks.learning.training import Run, finish_all
from metarl import load_run
from metarl.analysis.run_results import cohorts
from metarl.analysis.runs import compare
from metarl.cli import main
from metarl.config.resolving import resolve_config
from metarl.config.schema import read_config
from metarl.runs import sweeps
from metarl.runs.checkpoints import load_tensors
from metarl.runs.logs.csv_reader import read_progress
from metarl.sampling.mapper import InProcessMapper
from tests.experiment.tiny_runs import contents, without_curves

ROOT = Path(__file__).parents[1]
ONE_OF_EACH = {run.folder.parent: run for run in reversed(all_runs())}.values()


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A folder with `results/` in it, and every run there as a folder."""
    root = tmp_path_factory.mktemp("unpacked")
    unpack(root / "results", ROOT / "results")
    return root


def test_every_listed_run_is_there_and_no_other():
    stored = {path.relative_to(ROOT) for path in ROOT.glob("results/*/*/seed-*")}
    assert stored == {run.stored for run in all_runs()}
    files = [path for path in ROOT.glob("results/**/*") if path.is_file()]
    assert len(files) < 600 and sum(path.stat().st_size for path in files) < 15e6


@pytest.mark.parametrize("run", ONE_OF_EACH, ids=lambda run: run.folder.parent.as_posix())
def test_a_run_opens_is_finished_and_has_the_settings_that_its_study_names(run, unpacked):
    folder = unpacked / run.folder
    config = resolve_config({}, folder / "config.json")
    assert {name: getattr(config, name) for name in run.settings} == run.settings
    last_test = "evaluation" if config.evaluate_every else next(iter(run.evaluations))
    assert json.loads((folder / f"{last_test}.json").read_text())["iterations"] == config.iterations
    if run.keeps_weights:
        loaded = load_run(ROOT / run.folder)
        assert {name: getattr(loaded.config, name) for name in run.settings} == run.settings
        assert loaded.iterations == loaded.config.iterations == config.iterations


@pytest.mark.parametrize("run", ONE_OF_EACH, ids=lambda run: run.folder.parent.as_posix())
def test_a_rerun_would_have_the_stored_settings_whatever_the_presets_have_become(run, unpacked):
    stored, rerun = read_config(unpacked / run.folder / "config.json"), resolve_config(run.settings)
    for name, value in stored.as_dict().items():
        again = rerun.as_dict().get(name)
        # Elsewhere None leaves the choice to the algorithm or the benchmark.
        is_left_open = again is None and name not in ("inner_discount", "train_episode_length")
        assert again == value or is_left_open or name in stored.unused, name


def test_the_table_is_that_of_the_runs(unpacked):
    table = (ROOT / "results/README.md").read_text("utf-8")
    assert overview(unpacked / "results") == table, "run `make report`"


def test_the_manuals_table_of_methods_is_of_equal_steps_and_episodes(unpacked):
    page = (ROOT / "docs/methods.md").read_text("utf-8")
    columns = ("sgmrl", "rl2", "varibad", "pearl")
    for benchmark in {name.split("/")[0] for name in EQUAL}:
        (row,) = (line for line in page.splitlines() if f"[`{benchmark}`]" in line)
        cells = dict(zip(columns, row.replace("−", "-").split("|")[5:-1], strict=True))
        steps, episodes = [], set()
        for name in (name for name in EQUAL if name.startswith(benchmark)):
            ((runs,),) = (each.values() for each in compare([unpacked / "results" / name]).values())
            (cohort,) = cohorts({name: runs}, "test")
            steps.append(np.mean([run.progress["TotalEnvSteps"][-1] for run in runs]))
            episodes.add(cohort.protocol.episodes_before(1))
            mean, (_, high) = cohort.mean(1, "AverageReturn")
            shown = cells[runs[0].config.algo].strip()
            assert shown in [f"{mean:.{n}f} ± {high - mean:.{n}f}" for n in range(3)], name
        assert len(episodes) == 1 and max(steps) < 1.1 * min(steps), benchmark


def test_the_classic_bandits_earn_what_the_rl2_paper_reports():
    means = np.random.default_rng(0).random((5000, 5))
    for rule, pulls, published in [(thompson, 10, 5.7), (thompson, 100, 74.7), (ucb(0.2), 100, 78)]:
        assert total_rewards(rule, means, pulls).mean() == pytest.approx(published, rel=0.03)


@pytest.mark.parametrize("weights", [True, False])
def test_a_run_lands_whole_or_not_at_all_and_is_not_made_twice(weights, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweeps, "WorkerMapper", lambda family, _: InProcessMapper(family))
    settings = {"benchmark": "bandit", "iterations": 1, "meta_batch_size": 2, "evaluate_every": 0}
    folder, tests = Path("results/bandit/sgmrl/seed-1"), ("evaluation", "evaluation-whole")
    run = Run(folder, settings, {"evaluation": {"steps": -1}}, weights, per_goal=tests[1:])
    with without_curves():
        with pytest.raises(SystemExit, match="steps must be at least 0"):
            finish_all([run])
        assert not run.stored.exists()
        finish_all([run._replace(evaluations={name: {"goals": 2} for name in tests})])
    before = run.stored.stat().st_mtime_ns
    finish_all([run])
    assert run.stored.stat().st_mtime_ns == before and not any(Path("runs").rglob("*.*"))
    unpack(Path("again"))
    files = contents(Path("again/bandit/sgmrl/seed-1"))
    names = {"config.json", "metadata.json", "progress.csv", *(f"{name}.json" for name in tests)}
    assert files.keys() == names | ({"checkpoint.pt"} if weights else set())
    thin, whole = (json.loads(files[f"{name}.json"])["steps"][-1] for name in tests)
    assert thin["goals"] == len(whole["per_goal"]["average_return"]) == 2
    assert "per_goal" not in thin


def test_a_stored_run_resumes_with_its_whole_log(tmp_path):
    folder = shutil.copytree(ROOT / "results/bandit/sgmrl/seed-1", tmp_path / "run")
    iterations = read_config(folder / "config.json").iterations + 1
    with without_curves():
        assert main(["resume", str(folder), "--iterations", str(iterations), "--workers", "1"]) == 0
    assert len(read_progress(folder / "progress.csv").rows_with("Average/MaxReturn")) == iterations


def test_a_stored_evaluation_keeps_six_digits_and_its_integers(tmp_path):
    folder = shutil.copytree(ROOT / "results/bandit/sgmrl/seed-1", tmp_path / "run")
    (folder / "evaluation.json").write_text(json.dumps({"return": -1 / 3, "seed": 123456789}))
    store_packed(folder, tmp_path / "run.json", per_goal=())
    stored = json.loads((tmp_path / "run.json").read_text())["evaluation.json"]
    assert stored == {"return": -0.333333, "seed": 123456789}


def test_a_thinned_log_keeps_the_curves_and_its_counts_exact():
    names = "TotalEnvSteps,MetaTest/PreAdaptation/Average/AverageReturn,left/SuccessRate,InnerKL"
    log = f"{names}\r\n20010001,924.032146920709,0.5,-2.622604355906333e-10\r\n2,,1,1.0\r\n"
    kept = names.replace("left/SuccessRate,", "")
    assert thinned_log(log) == f"{kept}\n20010001,924,-2.623e-10\n2,,1\n"


def test_a_landed_checkpoint_is_smaller_and_holds_the_same(tmp_path):
    path, weights, log = tmp_path / "checkpoint.pt", torch.arange(999.0).sin(), "0,1.5\n" * 9999
    torch.save({"weights": weights, "log": log}, path)
    size = path.stat().st_size
    path.write_bytes(deflated(path))
    content = load_tensors(path, "missing")
    assert path.stat().st_size < size / 2
    assert content["log"] == log and torch.equal(content["weights"], weights)


def test_the_bar_keeps_the_iterations_of_a_run_that_has_landed(tmp_path):
    log = tmp_path / "progress.csv"
    log.write_text("Iteration\n0\n1\n")
    with sweeps._progress([sweeps.PlannedRun(tmp_path, {}, 2)]) as bar:
        log.unlink()
    assert bar.n == 2
