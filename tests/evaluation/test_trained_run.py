import json
import random
import shutil

import numpy as np
import pytest
import torch

import metarl
from metarl import MAML, CategoricalMLPPolicy, LocalRunner, UsageError, as_family, load_run
from metarl.algos.gradient.agent import GradientAgent
from metarl.sampling.rollout import rollout
from metarl.scoring.scores import Scores
from metarl.seeding import get_seed, set_seed
from tests.analysis.examples import FourDoors, cli, contents, refusal, train
from tests.experiment.tiny_runs import without_curves


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    flags = "--iterations 2 --evaluate-every 5 --normalize-observations --learn-inner-lr --seed 7"
    return train(tmp_path_factory.mktemp("runs") / "é, $1", flags=flags)


@pytest.fixture
def evaluate(capsys):
    def evaluate(folder, flags=""):
        capsys.readouterr()
        assert cli("evaluate", folder, "--json", "--workers", 1, *flags.split()) == 0
        return json.loads(capsys.readouterr().out)

    return evaluate


def same_state(first, second):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def test_the_path_alone_reproduces_the_final_test_and_changes_nothing(folder, evaluate):
    before = contents(folder)
    assert evaluate(folder) == json.loads(before["evaluation.json"])
    assert evaluate(folder, "--seed 8")["steps"] != json.loads(before["evaluation.json"])["steps"]
    assert contents(folder) == before


@pytest.mark.parametrize("steps", [0, 3])
def test_there_is_an_entry_for_each_step(folder, evaluate, steps):
    summary = evaluate(folder, f"--steps {steps} --goals 2 --episodes 4 --test-episodes 5")
    assert [entry["per_task"]["navigation"]["goals"] for entry in summary["steps"]] == [2] * (
        steps + 1
    )
    assert (summary["adaptation_episodes"], summary["test_episodes"]) == (4, 5)


def test_extra_steps_can_take_another_rate(folder, evaluate):
    full, halved = (evaluate(folder, f"--steps 2 --extra-step-scale {x}") for x in (1, 0.5))
    assert halved["steps"][:2] == full["steps"][:2] and halved["steps"][2] != full["steps"][2]
    assert halved["extra_step_scale"] == 0.5


def test_save_adds_one_file_for_the_split(folder, evaluate, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "run")
    summary = evaluate(copy, "--split train --save")
    saved = contents(copy)
    assert json.loads(saved.pop("evaluation-train.json")) == summary
    assert saved == contents(folder)


def test_untrained_is_the_policy_that_training_started_from(folder, evaluate, tmp_path):
    # A step of Adam this small leaves float32 weights as they were, up to the zero biases.
    flags = "--seed 7 --meta-optimizer adam --outer-lr 1e-20"
    unmoved = load_run(train(tmp_path / "unmoved", flags=flags)).policy.head.weight
    assert torch.equal(load_run(folder, untrained=True).policy.head.weight, unmoved)
    assert not torch.equal(load_run(folder).policy.head.weight, unmoved)

    copy = shutil.copytree(folder, tmp_path / "run")
    summary = evaluate(copy, "--untrained --steps 0 --save")
    saved = contents(copy)
    assert json.loads(saved.pop("evaluation-untrained.json")) == summary
    assert summary["iterations"] == 0 and saved == contents(folder)


def test_success_at_step_3_alone_counts_once_and_one_goal_of_four_is_a_quarter(tmp_path, evaluate):
    run = train(tmp_path / "run", "tests.analysis.examples:FourDoors")
    for entry in evaluate(run, "--goals 4")["steps"]:
        assert entry["success_rate"] == 0.25
        assert entry["average_return"] == (4 + 6 + 6 + 6) / 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--steps -1", "steps must be at least 0"),
        ("--goals 0", "goals must be at least 1"),
        ("--workers 0", "workers must be at least 1"),
        ("--split dev", "invalid choice"),
        ("--steps 0 --save", "--steps of at least 1"),
    ],
)
def test_bad_flags_are_refused(folder, capsys, flags, cause):
    assert cause in refusal(capsys, "evaluate", folder, *flags.split())


def test_adapt_gives_a_separate_policy_that_heads_for_the_goal(folder):
    run = load_run(folder)

    def heading(policy):
        return policy.act(np.zeros(2))[0]

    right, left = (run.adapt((x, 0.0), episodes=50) for x in (0.5, -0.5))
    assert heading(left) < heading(run.policy) < heading(right)
    assert all(isinstance(p, torch.nn.Parameter) and p.is_leaf for p in right.parameters())
    assert same_state(run.policy, load_run(folder).policy)
    assert same_state(run.adapt((0.5, 0.0), steps=0), run.policy)
    assert same_state(run.adapt((0.5, 0.0), episodes=50), right)
    assert not same_state(run.adapt((0.5, 0.0), episodes=50, seed=2), right)


def test_the_callers_random_state_is_left_alone(folder):
    def draws():
        return random.random(), np.random.rand(), torch.rand(1).item(), get_seed()

    callers_seed = get_seed()
    set_seed(123)
    expected = draws(), draws()
    set_seed(123)
    first = draws()
    load_run(folder).adapt((0.1, 0.1))
    assert (first, draws()) == expected
    set_seed(callers_seed)


def test_an_environment_without_a_name_is_passed_in(tmp_path):
    family = as_family(FourDoors(), max_episode_length=5)
    algo = MAML(CategoricalMLPPolicy(family.spec), meta_batch_size=2, episodes_per_task=2)
    runner = LocalRunner(tmp_path / "run", workers=1)
    runner.setup(algo, family)
    runner.train(n_epochs=1)
    with pytest.raises(UsageError, match="env="):
        load_run(tmp_path / "run")
    run = load_run(tmp_path / "run", env=FourDoors())
    assert same_state(run.policy, algo.policy)
    assert run.sample(1).phases[-1].episodes.lengths.tolist() == [5, 5, 5]


def test_init_from_starts_at_the_saved_weights(folder, tmp_path, capsys):
    barely_moving = "--normalize-observations --meta-optimizer adam --outer-lr 1e-9"
    train(tmp_path / "fresh", flags=barely_moving)
    shutil.copytree(folder, tmp_path / "source")
    train(tmp_path / "warm", flags=f"{barely_moving} --init-from {tmp_path / 'source'}")
    source, warm, fresh = (load_run(tmp_path / name).policy for name in ("source", "warm", "fresh"))
    torch.testing.assert_close(list(warm.parameters()), list(source.parameters()))
    assert not torch.allclose(fresh.head.weight, source.head.weight)
    assert warm.normalizer.count > source.normalizer.count > fresh.normalizer.count
    misfit = ("train", "navigation", "--init-from", folder, "--out", tmp_path / "misfit")
    assert "does not fit" in refusal(capsys, *misfit, "--hidden-sizes", 5)


@pytest.mark.parametrize("scoring", ["sample", "mode"])
def test_a_cut_test_adapts_on_the_first_steps_and_scores_whole_episodes(
    scoring, tmp_path, monkeypatch
):
    sizes = {"iterations": 1, "meta_batch_size": 2, "episodes_per_task": 3, "evaluate_every": 0}
    lengths = {"max_episode_length": 9, "train_episode_length": 4}
    with without_curves():
        run = metarl.train(
            "corners", out=tmp_path, workers=1, cut_adaptation=True, **sizes | lengths
        )
    observed, scored = [], []
    observe, score = GradientAgent.observe, Scores.of
    monkeypatch.setattr(
        GradientAgent, "observe", lambda a, b: observed.append(b.lengths.max()) or observe(a, b)
    )
    monkeypatch.setattr(
        Scores, "of", lambda b, discount: scored.append(b.lengths.min()) or score(b, 1)
    )
    summary = run.evaluate(goals=1, episodes=[3], scoring=scoring, workers=1)
    assert (summary["adaptation_length"], observed, scored) == (4, [4] * 4, [9] * 12)
    observed.clear()
    run.evaluate(goals=1, scoring=scoring, workers=1, cut_adaptation=False)
    assert set(map(int, observed)) == {9}

    observed.clear()
    drawn = rollout(run.family, run.family.as_task("top-left"), (0,), policy=run.policy, episodes=3)
    keys = ("observations", "actions", "rewards")
    run.adapt_from([{key: getattr(episode, key) for key in keys} for episode in drawn.split()])
    assert observed == [4]
