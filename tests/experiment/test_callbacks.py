"""Training from a notebook, with callbacks and a val split."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import metarl
from metarl.runs.checkpoints import load_checkpoint
from tests.envs.sample_envs import Line
from tests.experiment.outcomes import outcome, read_rows
from tests.experiment.tiny_runs import refusal, without_curves

TINY = {"meta_batch_size": 2, "episodes_per_task": 3, "max_episode_length": 4, "workers": 1}
TINY |= {"hidden_sizes": (4,), "test_goals": 2, "final_test_goals": 2, "fisher_subsample": 1}


class Split(Line):
    def sample_tasks(self, count, split="train"):
        return self.np_random.uniform(0, 1, count) + {"train": 1, "val": 2, "test": 3}[split]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_curves():
        yield


def test_training_gives_its_history_and_a_run_to_evaluate():
    run = metarl.train("navigation", iterations=3, **TINY)
    logged = pd.read_csv(run.folder / "progress.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(run.history), logged)
    assert run.history == metarl.load_run(run.folder).history
    assert run.evaluate(workers=1) == json.loads((run.folder / "evaluation.json").read_text())


def test_a_callback_logs_saves_and_stops():
    def callback(runner, figures):
        runner.record({"Twice": 2 * figures["Average/AverageReturn"]})
        if figures["Iteration"] == 0:
            runner.save("early")
        if figures["Iteration"] == 1:
            runner.stop()

    run = metarl.train("navigation", iterations=9, callbacks=[callback], **TINY)
    assert [row["Twice"] / row["Average/AverageReturn"] for row in run.history] == [2, 2]
    assert (metarl.load_run("early").iterations, metarl.load_run(run.folder).iterations) == (1, 2)
    once = metarl.train("navigation", iterations=1, **TINY)
    assert torch.equal(metarl.load_run("early").policy.head.weight, once.policy.head.weight)


@pytest.mark.parametrize(
    ("optimizer", "rates"),
    [("trpo", {"max_kl": 1e-5}), ("adam", {"outer_lr": 1e-6}), ("trpo", {"inner_lr": 0.0})],
)
def test_a_changed_rate_takes_effect_and_outlasts_a_resume(optimizer, rates):
    def train(out, iterations, callbacks):
        settings = TINY | {"meta_optimizer": optimizer, "evaluate_every": 0}
        return metarl.train(
            "navigation", out=out, iterations=iterations, callbacks=callbacks, **settings
        )

    def change(runner, figures):
        runner.algo.set_rates(**rates)

    first, _, last = train("whole", 3, [change]).history
    column = "InnerKL" if "inner_lr" in rates else "GaussianMLPPolicy/KLAfter"
    assert last[column] < first[column] / 100
    train("run", 1, [change])
    runner = metarl.LocalRunner("run", workers=1)
    runner.restore()
    runner.resume(3)
    assert outcome(Path("run")) == outcome(Path("whole"))


def test_the_best_checkpoint_by_val_is_kept_beside_the_last():
    settings = TINY | {
        "evaluate_every": 1,
        "max_kl": 0.5,
        "test_episodes": 1,
        "max_episode_length": 1,
    }
    name = f"{__name__}:Split"
    run = metarl.train(name, out="run", iterations=6, **settings)
    for split, low in (("train", 1), ("val", 2), ("test", 3)):
        assert all(low < task.value < low + 1 for task in run.tasks(split, goals=9))
    scores = [
        (row["Validation/Average/SuccessRate"], row["Validation/Average/AverageReturn"])
        for row in run.history
    ]
    best = metarl.load_run("run", best=True)
    assert best.iterations == 1 + scores.index(max(scores))
    metarl.train(name, out="resumed", iterations=3, **settings)
    runner = metarl.LocalRunner("resumed", workers=1)
    runner.restore()
    runner.resume(6)
    assert load_checkpoint(Path("resumed"), "best.pt").iteration == best.iterations
    assert read_rows(Path("resumed"))[-1].keys() == read_rows(Path("run"))[-1].keys()


def test_without_a_val_split_there_is_no_best(capsys):
    run = metarl.train("navigation", iterations=1, **TINY)
    assert "--val-goals" in refusal(capsys, "evaluate", run.folder, "--best")
    goals = [run.tasks(split)[0].value for split in ("train", "val", "test")]
    assert len(np.unique(goals, axis=0)) == 3


def test_a_family_that_knows_no_val_is_not_asked_for_it():
    class TwoSplits(type(metarl.make_family("navigation"))):
        def evaluation_tasks(self, split, goals, rng):
            return [self.as_task((0, split == "train"))] * goals

    with pytest.raises(metarl.UsageError, match="TwoSplits has no val split"):
        metarl.MetaEvaluator().draw_tasks(TwoSplits(), (0,), 1, "val")
