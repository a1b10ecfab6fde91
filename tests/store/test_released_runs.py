"""Run folders written by each format version open, whole. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from metarl import SGMRL, GaussianMLPPolicy, LocalRunner, load_run, make_family, train
from metarl.algos.pearl.replay import Transitions
from metarl.cli import main
from metarl.config.resolving import resolve_config
from metarl.runs.checkpoints import VERSION, load_checkpoint
from tests.experiment.outcomes import read_rows
from tests.experiment.tiny_runs import without_curves

RUNS = Path(__file__).parents[1] / "fixtures" / "runs"


@pytest.fixture(params=range(1, VERSION + 1))
def folder(request, tmp_path):
    return Path(shutil.copytree(RUNS / f"format-{request.param}", tmp_path / "run"))


def test_it_scores_what_it_scored(folder):
    saved = json.loads((folder / "evaluation.json").read_text())["steps"]
    now = load_run(folder).evaluate(workers=1)["steps"]
    returns = [[step["average_return"] for step in steps] for steps in (saved, now)]
    assert returns[1] == pytest.approx(returns[0], rel=1e-4)


def test_it_resumes_with_its_rows_and_its_optimizer(folder):
    rows = (folder / "progress.csv").read_text().splitlines()
    assert main(["resume", str(folder), "--iterations", "3", "--workers", "1"]) == 0
    assert (folder / "progress.csv").read_text().splitlines()[:-1] == rows
    assert load_checkpoint(folder).algorithm["optimizer"]["state"][0]["step"] == 3


def test_its_config_and_log_are_read(folder, tmp_path):
    assert main(["plot", str(folder), "--out", str(tmp_path / "plot.png")]) == 0
    config = str(folder / "config.json")
    assert main(["train", "--config", config, "--out", str(tmp_path / "again")]) == 0


def test_it_keeps_one_discount_where_the_preset_has_two(folder, capsys):
    assert resolve_config({"benchmark": "ml1-push"}).inner_discount is not None
    assert resolve_config({"benchmark": "ml1-push"}, folder / "config.json").inner_discount is None
    assert load_run(folder).algo.settings.inner_discount is None
    assert "older" not in capsys.readouterr().err


def test_it_sees_every_coordinate_where_the_preset_ignores_some(folder):
    reach = {"benchmark": "ml1-reach"}
    assert resolve_config(reach).ignore_observations
    assert resolve_config(reach, folder / "config.json").ignore_observations == ()
    assert load_run(folder).config.ignore_observations == ()


def test_an_older_rl2_run_takes_none_of_the_settings_that_its_preset_has_gained(tmp_path):
    earlier = {"value_baseline": "linear", "reward_changes": False, "learning_rate_decay": 0}
    earlier |= {"view": "raw", "tries": 0, "env_revision": 1, "equal_periods": False}
    today = resolve_config({"benchmark": "ml10", "algo": "rl2"}).as_dict()
    assert all(today.pop(name) != value for name, value in earlier.items())
    (tmp_path / "config.json").write_text(json.dumps(today | {"format": 2}))
    assert resolve_config({}, tmp_path / "config.json").as_dict() == today | earlier


def assert_continued_as_it_did(folder):
    """`expected.json` has the third row as the release of that format logged it."""
    record, logged = json.loads((folder / "expected.json").read_text()), read_rows(folder)[2]
    assert {name: float(logged[name]) for name in record} == pytest.approx(record, 2e-3, 1e-6)


@pytest.mark.parametrize("name", ["emaml", "promp", "corners", "walker", "metaworld", "own"])
@pytest.mark.pinned("torch", "mujoco")  # two updates magnify other rounding
def test_a_format_1_run_goes_on_with_its_own_environment_and_settings(name, tmp_path):
    folder = Path(shutil.copytree(RUNS / "format-1-continued" / name, tmp_path / "run"))
    again = tmp_path / "again"
    flags = ["--iterations", "3", "--workers", "1"]
    with without_curves():
        assert (
            main(["train", "--config", str(folder / "config.json"), *flags, "--out", str(again)])
            == 0
        )
        assert main(["resume", str(folder), *flags]) == 0
    shutil.copy(folder / "expected.json", again)
    assert_continued_as_it_did(folder)
    assert_continued_as_it_did(again)


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_a_script_that_relied_on_the_defaults_of_format_1_resumes_with_them(tmp_path, float64):
    """The release went on in float64 too, since this run's CG magnifies float32's rounding."""
    folder = Path(shutil.copytree(RUNS / "format-1-continued/script", tmp_path / "run"))
    env, runner = make_family("corners", max_episode_length=20), LocalRunner(folder, workers=1)
    policy = GaussianMLPPolicy(env.spec, hidden_sizes=(4,))
    runner.setup(SGMRL(policy, meta_batch_size=3, episodes_per_task=3), env)
    runner.restore()
    runner.resume(3)
    assert_continued_as_it_did(folder)
    assert load_run(folder).family.revision == 1


@pytest.mark.parametrize("name", ["features", "features-pearl", "bounds", "bounds-rl2"])
@pytest.mark.pinned("torch", "mujoco")
def test_a_format_2_run_is_tested_and_goes_on_as_it_was_trained(name, tmp_path):
    folder = Path(shutil.copytree(RUNS / "format-2-continued" / name, tmp_path / "run"))
    for split, expected in json.loads((folder / "scores.json").read_text()).items():
        steps = load_run(folder).evaluate(split, workers=1)["steps"]
        assert [step["average_return"] for step in steps] == pytest.approx(expected, rel=1e-4)
    with without_curves():
        assert main(["resume", str(folder), "--iterations", "3", "--workers", "1"]) == 0
    assert_continued_as_it_did(folder)


def test_a_warm_start_feeds_an_old_encoder_the_inputs_that_it_was_trained_on(tmp_path):
    source = load_run(RUNS / "format-2-continued/features-pearl")
    flags = {"updates": 1, "learning_rate": 1e-12, "training_tasks": 2, "meta_batch_size": 2}
    flags |= {"episodes_per_task": 1, "max_episode_length": 3, "evaluate_every": 0, "workers": 1}
    with without_curves():
        run = train(
            source.config.benchmark,
            algo="pearl",
            init_from=str(source.folder),
            iterations=1,
            out=tmp_path / "run",
            **flags,
        )
    ours, theirs = load_run(run.folder).algo.encoder, source.algo.encoder
    ours.normalizer = theirs.normalizer  # the new run has added its first episodes
    size = source.policy.spec.observation_size
    context = Transitions(*(torch.randn(1, 5, *shape) for shape in ([size], [4], [], [size], [])))
    assert run.config.pearl_revision == 2
    torch.testing.assert_close(ours(context), theirs(context))
