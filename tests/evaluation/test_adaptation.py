"""Adaptation curves, the wrong-task control, chosen tasks and named evaluations."""

import json
import shutil
from collections import Counter
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch

import metarl
from metarl import MAML, Agent, GaussianMLPPolicy, MetaAlgorithm, MetaEvaluator, Task, make_family
from metarl.errors import UsageError
from metarl.evaluation.summary import format_summary, summarize
from metarl.evaluation.task_values import parameters, plain
from metarl.evaluation.wrong_tasks import MOST_TASKS, wrong_tasks
from metarl.runs import sweeps
from metarl.sampling.mapper import InProcessMapper
from tests.analysis.examples import cli, contents, refusal
from tests.experiment.tiny_runs import without_curves
from tests.sampling.test_tries import Aim

TINY = {"iterations": 1, "meta_batch_size": 2, "episodes_per_task": 3, "hidden_sizes": [4]}
TINY |= {"workers": 1, "test_goals": 1, "final_test_goals": 4}


class Weights(gymnasium.Env):
    """Pays the mass, whatever the action."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    max_episode_length = 1

    def __init__(self, lo=0.0):
        self.lo = lo

    def sample_tasks(self, n):
        return [{"mass": mass} for mass in self.lo + self.np_random.random(n)]

    def set_task(self, task):
        self.mass = task["mass"]

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.mass, True, False, {}


class Guesser(Agent):
    """On `Aim`, it plays 0 until it adapts, and then `guess(target, episodes seen)`."""

    def __init__(self, policy, guess):
        self.policy, self.guess, self.action, self.seen = policy, guess, 0.0, []

    def actor(self, deterministic=False):
        return lambda observations, rng: np.full((len(observations), 1), self.action, np.float32)

    def observe(self, episodes):
        self.seen += [-episode.rewards[0].item() for episode in episodes.split()]

    def adapt(self):
        self.action = self.guess(self.seen[0], len(self.seen))


def guessing(guess, targets, **options):
    class Guessing(MetaAlgorithm):
        train_iteration = None

        def agent(self):
            return Guesser(self.policy, guess)

    algo, tasks = Guessing(GaussianMLPPolicy(Aim.spec)), [Task("aim", x) for x in targets]
    evaluator, wrong = MetaEvaluator(adaptation_episodes=4), wrong_tasks(tasks)
    result = evaluator.evaluate(algo, InProcessMapper(Aim()), tasks, (0,), wrong=wrong, **options)
    return summarize(result, 4)


def train(folder, benchmark, **settings):
    with without_curves():
        return metarl.train(benchmark, out=folder, **TINY | settings)


def returns(entries):
    return [entry["average_return"] for entry in entries]


def test_a_point_of_the_curve_has_had_that_many_episodes():
    curve = guessing(lambda target, seen: target * seen / 4, [1.0], curve=[1, 3])["curve"]
    assert [point["episodes"] for point in curve] == [0, 1, 3, 4]
    assert returns(curve) == [-4, -3, -1, 0]  # an episode has four steps


def test_a_method_that_needs_more_episodes_loses_that_point_alone(capsys):
    curve = guessing(lambda target, seen: 1 / (seen - 1), [1.0], curve=[1, 2])["curve"]
    assert [point["episodes"] for point in curve] == [0, 2, 4]
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(("guess", "lead"), [(lambda target, _: target, 8), (lambda *_: 2.0, 0)])
def test_the_control_tells_identifying_a_task_from_a_gain_on_all(guess, lead):
    summary = guessing(guess, [1.0, 3.0, 2.0, 4.0])
    before, after = returns(summary["steps"])
    assert after >= before + 6
    assert summary["wrong_task"]["own_minus_wrong"]["average_return"] == lead
    assert summary["wrong_task"]["average_return"] == after - lead


@pytest.mark.parametrize("cut", [False, True])  # a cut test scores on episodes of their own
def test_the_control_shares_the_scoring_seeds_even_on_some_of_the_tasks(cut):
    family = make_family("navigation", max_episode_length=4)
    policy = GaussianMLPPolicy(family.spec, hidden_sizes=(4,))
    algo = MAML(policy, inner_lr=0, episodes_per_task=2, train_episode_length=2)
    tasks, wrong = family.sample_tasks(5, np.random.default_rng(0)), {1: 4, 4: 2}
    evaluator = MetaEvaluator(cut_adaptation=cut)
    result = evaluator.evaluate(algo, InProcessMapper(family), tasks, (0,), wrong=wrong)
    for goal in wrong:
        own = result.scores[goal][-1].returns
        assert np.ptp(own) > 1e-4 and result.wrong[goal].returns == pytest.approx(own, abs=1e-5)


@pytest.mark.parametrize(
    "values", [[0, 0, 1, 1, 2, 2, 3], [0.3, 0.31, 0.9, 0.91], [0] * 9 + [1], [*range(1000)]]
)
def test_a_wrong_task_really_differs(values):
    pairs = wrong_tasks([Task("a", value) for value in values])
    assert len(pairs) == min(len(values), MOST_TASKS)
    assert min(abs(values[i] - values[j]) for i, j in pairs.items()) > np.ptp(values) / 4
    if max(Counter(values).values()) <= len(values) / 2:
        assert sorted(pairs.values()) == sorted(pairs)


def test_a_wrong_task_is_of_another_class_and_equal_tasks_have_none():
    tasks = [Task(name, goal) for name in "abc" for goal in range(3)]
    assert all(tasks[i].name != tasks[j].name for i, j in wrong_tasks(tasks).items())
    assert wrong_tasks([Task("a", np.ones(2)) for _ in range(3)]) == {}


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"algo": "rl2", "trial_episodes": 4}, {}),
        ({}, {"tries": 3}),
        ({}, {"tries": 1}),
        ({}, {"steps": 2}),
    ],
    ids=["memory", "tries", "some tries", "two steps"],
)
def test_a_point_is_the_test_on_that_many_episodes_and_changes_no_other(
    tmp_path, settings, options
):
    run = train(tmp_path, "navigation", max_episode_length=4, evaluate_every=0, **settings)
    whole = run.evaluate(episodes=[3, 1, 2], workers=1, **options)
    alone = [run.evaluate(episodes=[n], workers=1, **options) for n in (1, 2, 3)]
    assert whole["steps"] == alone[-1]["steps"]
    expected = returns(summary["steps"][-1] for summary in alone)
    assert len(set(expected)) > 1 and returns(whole["curve"][1:]) == pytest.approx(expected)
    assert ("episode 4" in format_summary(whole)) == bool(settings)


def test_the_curve_of_tries_costs_one_scoring_episode_a_point():
    family = Aim()
    algo = MAML(GaussianMLPPolicy(family.spec, hidden_sizes=(4,)), episodes_per_task=10)
    evaluator, tasks = MetaEvaluator(tries=10, scoring="mode"), [Task("aim", 0.5)]
    curve = evaluator.short_curve(algo)
    result = evaluator.evaluate(algo, InProcessMapper(family), tasks, (0,), curve=curve)
    assert [batch.episodes for batch in family.batches] == [1, 10, 1, 1, 1, 1]
    tried = family.batches[1].outcomes().rewards.sum(1)
    best = {n: pytest.approx(tried[:n].max()) for n in (1, 2, 5)}
    assert {n: scores.returns.item() for n, (scores,) in result.curve.items()} == best


def test_any_task_is_kept_as_plain_data():
    value = {"goal": np.float32([1, 2]), "wind": Task("a", np.int64(3)), "maze": np.eye(9)}
    kept = json.loads(json.dumps(plain(value | {"odd": [object(), np.nan]}), allow_nan=False))
    assert dict(parameters(kept)) == {"goal[0]": 1, "goal[1]": 2, "wind.value": 3}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    for seed in (1, 2):
        train(root / f"seed-{seed}", f"{__name__}:Weights", seed=seed)
    return root


@pytest.fixture
def study(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "study")


def test_chosen_tasks_are_scored_and_kept(trained):
    run = metarl.load_run(trained / "seed-1")
    summary = run.evaluate(tasks=({"mass": m} for m in np.arange(2.0)), goals=2, workers=1)
    assert summary["steps"][1]["per_goal"]["average_return"] == [0, 0, 1, 1]
    assert summary["tasks"] == [{"mass": m} for m in (0, 0, 1, 1)]
    assert summary["wrong_task"]["per_goal"]["adapted_on"] == [2, 3, 0, 1]


def test_a_named_evaluation_of_a_tree_reaches_the_table_and_the_plot(study):
    assert cli("evaluate", study, "--name", "heavy", "--env-args", "lo=5", "--workers", 1) == 0
    saved = [json.loads(path.read_text()) for path in study.glob("*/evaluation-heavy.json")]
    assert [summary["changes"] for summary in saved] == [{"env_args": {"lo": 5}}] * 2
    mean = np.mean([task["mass"] for summary in saved for task in summary["tasks"]])
    report = metarl.report(study)
    heavy = pd.DataFrame(report).query("evaluation == 'heavy'").set_index("statistic")
    assert heavy.loc["after", ["seeds", "value"]].tolist() == [2, pytest.approx(mean)] and mean > 5
    assert heavy.loc["over wrong task", "value"] == 0
    assert f"{mean:.2f}" in report._repr_markdown_() and "env_args.lo=5" in str(report)
    assert {row["evaluation"] for row in metarl.tidy(study, final=True)} == {"train", "test"}
    assert len(metarl.tidy(study, names=["heavy"])) == 4

    (axes,) = metarl.plot(study, panels=["tasks-return"], names=["heavy"]).axes
    x, y = axes.collections[0].get_offsets().T
    (shade,) = axes.patches
    assert axes.get_xlabel() == "mass" and x.tolist() == pytest.approx(y.tolist()) and x.min() > 5
    assert (shade.get_x(), shade.get_width()) == pytest.approx((0, 1), abs=0.1)


def test_several_numbers_of_episodes_are_kept_as_the_curve(study):
    def points():
        (axes,) = metarl.plot(study, panels=["adaptation-return"]).axes
        rows = pd.DataFrame(metarl.report(study)).query("statistic == 'curve'")
        assert rows["value"].tolist() == pytest.approx(axes.lines[0].get_ydata())
        return rows["adaptation_episodes"].tolist()

    assert points() == [0, 1, 2, 3]
    before = contents(study / "seed-1")
    for look in ({"goals": 2}, {"split": "train"}, {"untrained": True}):
        metarl.evaluate(study / "seed-1", episodes=[4, 7], workers=1, **look)
    assert contents(study / "seed-1") == before
    metarl.evaluate(study / "seed-1", episodes=[4, 5], workers=1)
    assert points() == [0, 1, 2, 3]  # the other seed has none
    assert cli("evaluate", study, "--episodes", "4,7", "--workers", 1) == 0
    assert points() == [0, 4, 7]


def test_seeds_under_other_changes_or_of_earlier_weights_are_not_pooled(study, capsys):
    def values():
        rows = pd.DataFrame(metarl.report(study, names=["x"])).query("statistic == 'after'")
        return rows["value"].astype(int).tolist()

    for seed, lo in ((1, 5), (2, 9)):
        metarl.evaluate(study / f"seed-{seed}", name="x", env_args={"lo": lo}, workers=1)
    assert values() == [5, 9]
    with without_curves():
        assert cli("resume", study / "seed-2", "--iterations", 2, "--workers", 1) == 0
    (study / "seed-1/evaluation-notes.json").write_text("[]")
    assert values() == [5] and "has trained on since 'x'" in capsys.readouterr().err
    assert cli("report", study) == 0


def test_a_run_that_fails_stops_no_other(study, capsys):
    (study / "seed-1/checkpoint.pt").write_text("spoilt")
    assert cli("evaluate", study, "--name", "x", "--json", "--workers", 1) == 1
    assert list(json.loads(capsys.readouterr().out)) == [str(study / "seed-2")]
    assert (study / "seed-2/evaluation-x.json").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--name ../x", "--name must be"),
        ("--name Test", "stands for another test"),
        ("--name test --inner-lr 1", "stands for another test"),
        ("--name x --seed 3", "add --replace"),
        ("--name x --untrained", "add --replace"),
        ("--name curve --episodes 1,2 --goals 2", "stands for another test"),
        ("--episodes 1,0", "at least 1"),
        ("--episodes 1,x", "invalid counts"),
        ("--replace", "needs --name"),
    ],
)
def test_bad_flags_are_refused_and_lose_nothing(study, capsys, flags, cause):
    run = study / "seed-1"
    shutil.copy(run / "evaluation.json", run / "evaluation-x.json")
    before = contents(run)
    assert cli("evaluate", run, *flags.split()) == 2
    assert cause in capsys.readouterr().err and contents(run) == before


def test_an_unknown_name_is_refused(trained, capsys):
    assert "unknown evaluation 'hevy'" in refusal(capsys, "report", trained, "--name", "hevy")


def test_an_unknown_option_is_refused(trained):
    with pytest.raises(UsageError, match="episodes"):
        metarl.evaluate(trained, episode=3)


def test_an_agent_may_keep_a_tensor_with_a_graph(monkeypatch):
    def adapt(agent):
        agent.loss = torch.ones(1, requires_grad=True) * agent.seen[0]
        agent.action = agent.loss.item()

    monkeypatch.setattr(Guesser, "adapt", adapt)
    summary = guessing(None, [1.0, 3.0], curve=[1])
    assert returns([*summary["curve"], summary["wrong_task"]]) == [-8, 0, 0, -8]


def test_a_curve_hides_no_fault_but_the_methods_own(monkeypatch):
    curve = guessing(lambda target, seen: target if seen > 1 else np.nan, [1.0], curve=[1])["curve"]
    assert [point["episodes"] for point in curve] == [0, 4]
    for ours in ("metarl.evaluation.curve.score_agents", "metarl.episodes.EpisodeBatch.span"):
        with monkeypatch.context() as patch, pytest.raises(TypeError):
            patch.setattr(ours, len)
            guessing(max, [1.0], curve=[1])


def test_an_old_test_is_saved_again_only_as_it_was(study):
    path = study / "seed-1/evaluation.json"
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "changes"})
    )
    with pytest.raises(UsageError, match="another test"):
        metarl.evaluate(path.parent, save=True, goals=2, workers=1)
    metarl.evaluate(path.parent, save=True, workers=1)
    assert json.loads(path.read_text())["changes"] == {}


def test_memory_beyond_its_trials_has_a_caveat_and_a_warm_start_names_its_policy(tmp_path):
    settings = {"algo": "rl2", "trial_episodes": 3}
    run = train(tmp_path / "run", Weights, policy="transformer", **settings)
    for episodes, is_beyond in ((2, False), (3, True)):
        caveats = run.evaluate(episodes=episodes, workers=1)["caveats"]
        assert any("beyond" in caveat for caveat in caveats) == is_beyond
    metarl.evaluate(run.folder, episodes=[1, 3], workers=1)
    assert "beyond" in str(metarl.report(run.folder))
    with pytest.raises(UsageError, match="--policy transformer"):
        train(tmp_path / "next", Weights, init_from=str(run.folder), **settings)


def test_another_environment_is_a_shift_of_a_run(tmp_path, study):
    used = Weights(3)
    used.set_task({"mass": 0.0})  # what episodes leave behind makes no other environment
    for folder, own in ((train(tmp_path / "run", used).folder, 3), (study / "seed-1", 0.0)):
        evaluate = partial(metarl.evaluate, folder, workers=1)
        assert evaluate(env=Weights(own), save=True)[folder]["changes"] == {}
        with pytest.raises(UsageError, match="--name"):
            evaluate(env=Weights(8), save=True)
        shifted = evaluate(env=Weights(8), name="heavy")[folder]
        assert [*shifted["changes"]] == ["env"] and not shifted["training_range"]
        with pytest.raises(UsageError, match="--env-args"):
            evaluate(env=Weights(own), env_args={"lo": 8})
    with pytest.raises(UsageError, match="plain Weights"):
        metarl.load_run(tmp_path / "run", env=Weights)
    with pytest.raises(UsageError, match="set up differently"):
        metarl.LocalRunner(tmp_path / "run").restore(env=make_family(Weights(8)))
    used.log_path = "today"
    metarl.LocalRunner(tmp_path / "run").restore(env=make_family(used))
    assert "env" in metarl.load_run(tmp_path / "run", env=used).changes


def test_instances_that_differ_are_not_pooled_and_each_has_its_range(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeps, "WorkerMapper", lambda family, _: InProcessMapper(family))
    grid = {name: [value] for name, value in TINY.items() if name != "workers"}
    with without_curves():
        for lo, seeds in ((0, [1]), (8, [1, 2])):
            cells = grid | {"benchmark": [Weights(lo)], "seed": seeds}
            assert metarl.sweep(tmp_path, cells, workers=1) == {}
    rows = pd.DataFrame(metarl.report(tmp_path)).query("statistic == 'after' and split == 'test'")
    assert dict(zip(rows["value"].astype(int), rows["seeds"], strict=True)) == {0: 1, 8: 2}
    (axes,) = metarl.plot(tmp_path, panels=["tasks-return"]).axes
    shades = sorted((round(shade.get_x()), round(shade.get_width())) for shade in axes.patches)
    assert shades == [(0, 1), (8, 1)]
