"""`train` and `sweep` take classes and instances in the place of names, as in a notebook."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import metarl
from metarl import MAML, GaussianMLPPolicy, UsageError, as_family, load_run, make_family
from metarl.envs.points import Navigation
from metarl.runs import sweeps
from metarl.sampling.mapper import InProcessMapper
from tests.envs.sample_envs import Line
from tests.experiment import plugins
from tests.experiment.outcomes import read_rows
from tests.experiment.tiny_runs import refusal, without_curves

SIZES = {"meta_batch_size": 2, "episodes_per_task": 2}
RUN = {"iterations": 1, "evaluate_every": 0, "workers": 1}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_curves():
        yield


@pytest.fixture
def local():
    """Classes that no name can import."""

    class Env(Line):
        def __init__(self, length=3):
            super().__init__()
            self.max_episode_length = length

    class Algo(plugins.Dial):
        pass

    class Network(plugins.Linear):
        pass

    return Env, Algo, Network


def figures(rows):
    return [{k: v for k, v in row.items() if not k.startswith("Time/")} for row in rows]


def test_classes_give_the_run_that_their_names_give():
    classes = metarl.train(Line, algo=metarl.RL2, memory_size=4, **SIZES, **RUN)
    names = metarl.train(f"{Line.__module__}:Line", algo="rl2", memory_size=4, **SIZES, **RUN)
    assert classes.config == names.config
    assert figures(classes.history) == figures(names.history)


def test_local_classes_get_their_settings_and_arguments_and_load_again(local):
    env, algo, policy = local
    settings = {"dial": 3, "env_args": {"length": 2}, "policy_args": {"noise": 0.5}}
    run = metarl.train(env, algo=algo, policy=policy, **settings, **SIZES, **RUN)
    for each in (run, load_run(run.folder, env=env, algo=algo, policy=policy)):
        found = each.algo.settings.dial, each.family.spec.max_episode_length, each.policy.noise
        assert found == (3, 2, 0.5) and isinstance(each.algo, algo)


def test_instances_are_trained_as_they_are_and_recorded():
    family = make_family("corners", max_episode_length=3, revision=1)
    algo = plugins.Knob(plugins.Linear(family.spec, 0.25), adapt_layers=2, max_kl=0.3, **SIZES)
    run = metarl.train(family, algo=algo, **RUN)
    loaded = load_run(run.folder)
    assert run.algo is algo and run.config.final_test_goals == 25  # the preset's
    assert (loaded.algo.adapt_layers, loaded.policy.noise, loaded.config.max_kl) == (2, 0.25, 0.3)
    assert (loaded.family.revision, loaded.family.spec.max_episode_length) == (1, 3)


def test_an_environment_instance_is_never_rebuilt_from_its_class(capsys):
    policy = GaussianMLPPolicy(as_family(Line).spec, hidden_sizes=(3,))
    run = metarl.train(Line(), policy=policy, **SIZES, **RUN)
    assert run.policy is policy and run.config.hidden_sizes == (3,)
    assert "cannot be rebuilt" in refusal(capsys, "resume", run.folder)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda algo: {"algo": algo, "inner_lr": 0.3}, "--inner-lr cannot change a MAML"),
        (lambda algo: {"algo": algo, "policy": "mlp"}, "has its policy"),
        (lambda algo: {"policy": algo.policy, "min_std": 0.1}, "--min-std cannot change"),
        (lambda algo: {"env_args": {"size": 1}}, "--env-args cannot change a Line"),
        (lambda algo: {"algo": Line}, "subclass of metarl.MetaAlgorithm"),
    ],
)
def test_what_an_object_cannot_take_is_refused(settings, cause):
    with pytest.raises(UsageError, match=cause):
        metarl.train(Line(), **settings(MAML(GaussianMLPPolicy(as_family(Line).spec))))
    assert not Path("runs").exists()


@pytest.mark.parametrize("is_instance", [False, True])
def test_a_sweep_of_local_classes_continues_exactly(is_instance, local, monkeypatch, capsys):
    monkeypatch.setattr(sweeps, "WorkerMapper", lambda family, _: InProcessMapper(family))
    env, algo, policy = local
    settings = {"benchmark": env(2) if is_instance else env, "algo": algo, "policy": policy}
    settings |= SIZES | {"evaluate_every": 0}
    grid = {name: [value] for name, value in settings.items()}
    for total in (1, 2):
        assert metarl.sweep("out", grid | {"iterations": [total]}, workers=1) == {}
    whole = metarl.train(**settings, iterations=2, workers=1)
    assert figures(read_rows(Path("out/seed-1"))) == figures(read_rows(whole.folder))
    Path("out/seed-1/checkpoint.pt").unlink()
    assert "call metarl.sweep again" in refusal(capsys, "resume", "out")


def test_a_sweep_refuses_objects_that_its_runs_would_share_or_confuse():
    with pytest.raises(UsageError, match="one name"):
        metarl.sweep("out", {"benchmark": [Line(), Line()]})
    with pytest.raises(UsageError, match="give the class"):
        metarl.sweep("out", {"benchmark": [Line], "policy": [plugins.Linear(as_family(Line).spec)]})
    assert not Path("out").exists()


class ReadOnly(metarl.TaskFamily):
    name = "read-only"
    _points = Navigation(max_episode_length=5)

    @property
    def spec(self):
        return replace(self._points.spec)

    def sample_tasks(self, count, rng):
        return self._points.sample_tasks(count, rng)

    def start(self, task, episodes, rng, *, render=False):
        return self._points.start(task, episodes, rng)


def test_a_family_whose_spec_is_a_property_takes_a_horizon_and_a_view():
    run = metarl.train(f"{__name__}:ReadOnly", max_episode_length=2, view="raw", **SIZES, **RUN)
    assert json.loads((run.folder / "config.json").read_text())["max_episode_length"] == 2
    trial = load_run(run.folder).trial(run.tasks()[0])
    assert trial.batches[0].lengths.max() == 2
    assert as_family(ReadOnly()).spec.max_episode_length == 5
