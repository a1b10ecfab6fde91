"""What a test with no flags measures, and what it says of itself."""

import pytest

import metarl
from metarl import load_run
from tests.experiment.tiny_runs import without_curves

TINY = {"iterations": 1, "meta_batch_size": 4, "hidden_sizes": [8], "workers": 1}
TINY |= {"evaluate_every": 0, "final_test_goals": 10, "memory_size": 4}


def train(folder, benchmark, **settings):
    with without_curves():
        return metarl.train(benchmark, out=folder, **TINY | settings)


@pytest.mark.parametrize("trial_episodes", [1, 2, 4])
def test_a_method_with_memory_is_scored_on_the_last_episode_of_a_trial(trial_episodes, tmp_path):
    run = train(tmp_path, "tests.views.dial:Dial", algo="rl2", trial_episodes=trial_episodes)
    summary = run.evaluate(workers=1, goals=1)
    assert (len(summary["steps"]) - 1) * summary["adaptation_episodes"] == trial_episodes - 1
    assert any("observes rewards" in caveat for caveat in summary["caveats"])


def test_untrained_weights_get_a_rate_that_sets_itself(tmp_path):
    run = train(tmp_path, "benchmarks.defaults.environments:Line", meta_batch_size=8)
    untrained, fixed = (load_run(tmp_path, untrained=True, **x) for x in ({}, {"inner_lr": 0.1}))
    assert untrained.algo.learner.inner_lr >= 0.8 * run.history[0]["InnerRate"] > 0.2
    ours, flattering = (r.evaluate(workers=1, goals=5)["steps"][1] for r in (untrained, fixed))
    assert ours["success_rate"] > flattering["success_rate"] + 0.2


@pytest.mark.parametrize(
    ("benchmark", "is_held_out"),
    [("tests.views.dial:Table", False), ("tests.views.dial:Dial", True), ("bandit", False)],
)
def test_tasks_that_training_draws_are_not_called_held_out(benchmark, is_held_out, tmp_path):
    summary = train(tmp_path, benchmark, episodes_per_task=2).evaluate(workers=1, steps=0)
    assert any("not held out" in caveat for caveat in summary["caveats"]) != is_held_out
