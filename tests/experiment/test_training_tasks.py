"""`--training-tasks` gives every method the same fixed set of tasks."""

import json
from dataclasses import replace

import pytest

import metarl
from metarl import LocalRunner, MetaEvaluator, UsageError
from metarl.config.building import build_algorithm, build_family
from metarl.config.resolving import resolve_config
from metarl.config.training_set import training_set
from metarl.envs.points import Navigation
from metarl.envs.repeatability import fingerprints
from metarl.runs.sweep_folders import MANIFEST, assign_folders, read_manifest
from metarl.views import View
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


def keys(tasks):
    return set(fingerprints(tasks))


def set_of(benchmark, **settings):
    config = resolve_config({"benchmark": benchmark, **settings})
    family = build_family(config)
    return training_set(family, config, build_algorithm(config, family.spec))


def test_the_set_is_distinct_or_refused():
    assert len(keys(set_of("corners", training_tasks=4))) == 4
    grid = set_of("gridworld", training_tasks=15)
    assert len(keys(grid)) == len(grid) == 15
    with pytest.raises(UsageError, match="only 4 distinct"):
        set_of("corners", training_tasks=5)
    pool = set_of("corners", algo="pearl")
    assert (len(pool), len(keys(pool))) == (100, 4)
    assert not set_of("corners", algo="pearl", pearl_revision=1)  # it keeps its plain draw


@pytest.mark.parametrize(("benchmark", "size"), [("gridworld", 15), ("corners", 3), ("corners", 4)])
def test_tests_keep_apart_from_the_set_unless_it_has_every_task(
    tmp_path, monkeypatch, benchmark, size
):
    tested, evaluate = [], MetaEvaluator.evaluate

    def watching(evaluator, algo, mapper, tasks, *args, **kwargs):
        tested.append(keys(tasks))
        return evaluate(evaluator, algo, mapper, tasks, *args, **kwargs)

    monkeypatch.setattr(MetaEvaluator, "evaluate", watching)
    flags = ["--training-tasks", size, "--iterations", 1, "--val-goals", 3, "--test-goals", 3]
    run = metarl.load_run(train(tmp_path, *flags, "--evaluate-every", 1, benchmark=benchmark))
    caveats = run.evaluate(steps=0, workers=1)["caveats"]
    trained = keys(set_of(benchmark, training_tasks=size, seed=run.config.seed))
    assert len(tested) == 4 and all(tested)
    overlaps = {bool(tasks & trained) for tasks in [*tested, keys(run.tasks(goals=20))]}
    assert overlaps == {size == 4} == {any("not held out" in caveat for caveat in caveats)}


def test_a_frame_is_drawn_afresh(tmp_path, monkeypatch):
    frames, draw = [], Navigation.sample_tasks

    class Framed(View):
        def training_variation(self, rng):
            return rng.random()

    class Looking(metarl.MAML):
        def train_iteration(self, runner):
            frames.extend(task.variation for task in runner.sample_tasks(1))
            return {}

    def framed(family, count, rng):
        return [replace(task, variation=0.5) for task in draw(family, count, rng)]

    monkeypatch.setattr(Navigation, "sample_tasks", framed)
    settings = {"training_tasks": 1, "iterations": 3, "evaluate_every": 0, "workers": 1}
    metarl.train("navigation", algo=Looking, view=Framed, out=tmp_path, **settings)
    assert len(set(frames)) == 3


def test_pearls_set_reaches_no_other_method(tmp_path):
    stored = tmp_path / "config.json"
    stored.write_text('{"benchmark": "corners", "algo": "pearl", "training_tasks": 20}')
    assert resolve_config({}, stored).training_tasks == 20
    assert resolve_config({"algo": "maml"}, stored).training_tasks is None
    assert command("sweep", "--config", stored, "--algo", "pearl,maml", "--out", tmp_path) == 2


def test_an_old_sweep_gave_a_set_to_pearl_alone(tmp_path):
    cells = [{"algo": algo, "training_tasks": 5, "seed": 1} for algo in ("pearl", "maml")]
    (tmp_path / MANIFEST).write_text(json.dumps({cell["algo"]: cell for cell in cells}))
    assign_folders(tmp_path, [cells[1] | {"algo": "rl2"}], [1], ())
    sizes = {
        c["algo"]: c.get("training_tasks") for c in read_manifest(tmp_path / MANIFEST).values()
    }
    assert sizes == {"pearl": 5, "maml": None, "rl2": 5}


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
