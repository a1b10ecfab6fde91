"""`--training-tasks` gives every method the same fixed set of tasks."""

import pytest

import metarl
from metarl import LocalRunner, UsageError
from metarl.config.resolving import resolve_config
from tests.experiment.outcomes import outcome
from tests.experiment.tiny_runs import metarl as command
from tests.experiment.tiny_runs import train, without_curves

FLAGS = ["--training-tasks", 4, "--updates", 1, "--memory-size", 4, "--iterations", 3]


@pytest.fixture(autouse=True)
def quick():
    with without_curves():
        yield


def test_every_method_trains_on_the_same_set_and_is_tested_apart_from_it(tmp_path, monkeypatch):
    goals, map_tasks = {}, LocalRunner.map_tasks

    def watching(runner, function, tasks, *args, **kwargs):
        batch = {tuple(task.value) for task in tasks}
        assert len(batch) == len(tasks)
        goals.setdefault(runner.config.algo, set()).update(batch)
        return map_tasks(runner, function, tasks, *args, **kwargs)

    monkeypatch.setattr(LocalRunner, "map_tasks", watching)
    for algo in ("sgmrl", "rl2", "pearl"):
        run = metarl.load_run(train(tmp_path / algo, "--algo", algo, *FLAGS))
    assert goals["sgmrl"] == goals["rl2"] == goals["pearl"] and len(goals["pearl"]) == 4
    assert not goals["pearl"] & {tuple(task.value) for task in run.tasks(goals=20)}


def test_a_resume_keeps_the_set(tmp_path):
    train(tmp_path / "run", *FLAGS, "--iterations", 1)
    assert command("resume", tmp_path / "run", "--iterations", 3, "--workers", 1) == 0
    assert outcome(tmp_path / "run") == outcome(train(tmp_path / "whole", *FLAGS))


def test_the_caveat_on_overlap_is_about_the_set_itself(tmp_path):
    flags = ["--training-tasks", 1, "--iterations", 1]
    run = metarl.load_run(train(tmp_path, *flags, benchmark="bandit"))
    runner = LocalRunner(tmp_path)
    runner.restore()
    (trained,), overlaps = runner.fixed_tasks(1), set()
    for seed in range(12):
        overlap = any(
            str(task.value) == str(trained.value) for task in run.tasks(goals=3, seed=seed)
        )
        caveats = run.evaluate(goals=3, steps=0, seed=seed, workers=1)["caveats"]
        assert any("not held out" in caveat for caveat in caveats) == overlap
        overlaps.add(overlap)
    assert overlaps == {True, False}


def test_a_method_that_needs_a_set_keeps_its_default(tmp_path):
    flags = {"benchmark": "corners", "algo": "pearl"}
    stored = train(tmp_path, "--iterations", 1) / "config.json"
    assert resolve_config({}, stored).training_tasks is None
    assert (
        resolve_config(flags).training_tasks == resolve_config(flags, stored).training_tasks == 100
    )
    family = metarl.make_family("corners")
    with pytest.raises(UsageError, match="give training_tasks to PEARL"):
        algo = metarl.PEARL(metarl.SquashedPolicy(family.spec))
        LocalRunner(tmp_path).setup(algo, family, training_tasks=20)
