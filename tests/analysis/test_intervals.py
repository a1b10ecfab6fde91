"""A 95% interval covers the truth 95% of the time, on as few values as users have."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from metarl.analysis.statistics import interquartile_mean, probability_of_improvement
from metarl.evaluation.intervals import student, success_over_seeds, wilson
from metarl.evaluation.meta_evaluator import MetaTestResult
from metarl.evaluation.summary import summarize
from metarl.scoring.scores import Scores
from metarl.scoring.text_tables import align, markdown_table

# Of 1,000 draws, a true 95% gives from 93% to 97%: three standard errors.
DRAWS, LEAST, MOST = 1000, 0.93, 0.97


def coverage(estimate, truth):
    rng = np.random.default_rng(0)
    low, high = np.array([estimate(rng).interval for _ in range(DRAWS)]).T
    return np.mean((low <= truth) & (truth <= high))


def class_scores(rng, seeds):
    """(seeds, 6), symmetric about 2.5. A seed that is good at one class is good at the others."""
    return np.arange(6) + rng.normal(size=(seeds, 1)) + 0.5 * rng.normal(size=(seeds, 6))


def test_the_intervals_are_scipys():
    values = np.array([1.0, 4.0, 2.5])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert student(values).interval == pytest.approx(expected)
    for wins in (0, 3, 10):
        expected = stats.binomtest(wins, 10).proportion_ci(method="wilson")
        assert wilson(wins / 10, 10).interval == pytest.approx(expected)


@pytest.mark.parametrize("values", [[3.0], [0.0, 0.0], [0.3 - 0.2, 0.2 - 0.1]])
def test_values_without_a_spread_get_no_interval(values):
    assert student(np.array(values)).interval is None


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_a_mean_is_covered(seeds):
    assert LEAST < coverage(lambda rng: student(rng.normal(7, 3, seeds)), 7) < MOST


@pytest.mark.parametrize("episodes", [1, 3])
@pytest.mark.parametrize(("tasks", "rate"), [(5, 0.5), (10, 0.97), (40, 0.2)])
def test_success_over_tasks_is_covered(tasks, rate, episodes):
    def estimate(rng):
        chances = rng.beta(2 * rate, 2 * (1 - rate), tasks)
        return wilson(rng.binomial(episodes, chances).mean() / episodes, tasks)

    assert coverage(estimate, rate) > LEAST


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(("wins", "losses"), [(2, 2), (30, 1), (0.2, 4)])
def test_success_over_seeds_is_covered_within_its_bounds(seeds, wins, losses):
    def estimate(rng):
        rates = rng.binomial(10, rng.beta(wins, losses, seeds)) / 10
        found = success_over_seeds(rates, 10 * seeds)
        assert 0 <= found.interval[0] < found.interval[1] <= 1
        return found

    assert coverage(estimate, wins / (wins + losses)) > LEAST


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_the_interquartile_mean_is_covered(seeds):
    assert coverage(lambda rng: interquartile_mean(class_scores(rng, seeds)), 2.5) > LEAST


@pytest.mark.parametrize("seeds", [2, 5, 10])
@pytest.mark.parametrize("lead", [0, 1.5])
def test_the_probability_of_improvement_is_covered(seeds, lead):
    def estimate(rng):
        return probability_of_improvement(class_scores(rng, seeds) + lead, class_scores(rng, seeds))

    assert coverage(estimate, stats.norm.cdf(lead / 2.5**0.5)) > LEAST


def test_five_seeds_that_all_win_show_an_improvement_and_two_do_not():
    def least_chance(seeds):
        return probability_of_improvement(np.ones((seeds, 1)), np.zeros((seeds, 1))).interval[0]

    assert least_chance(2) < 0.5 < least_chance(5)


def test_the_aggregates_are_rliables():
    stored = json.loads((Path(__file__).parents[1] / "fixtures" / "rliable.json").read_bytes())
    ours, theirs = np.array(stored["ours"]), np.array(stored["theirs"])
    assert interquartile_mean(ours).value == pytest.approx(stored["iqm"][0])
    assert probability_of_improvement(ours, theirs).value == pytest.approx(stored["improvement"][0])


def test_a_summary_has_these_intervals_and_counts_the_adaptation_episodes():
    def scores(value):
        return Scores(*np.full((2, 2), value), np.zeros(2), np.ones(2, dtype=bool))

    summary = summarize(MetaTestResult(["a", "a"], [[scores(20.0)] * 3, [scores(40.0)] * 3]), 7)
    last = summary["steps"][-1]
    assert last["average_return_interval"] == pytest.approx([30 - 127.06, 30 + 127.06], abs=0.01)
    assert last["success_rate_interval"] == pytest.approx([2 / (2 + 1.96**2), 1], abs=1e-4)
    assert [point["episodes"] for point in summary["curve"]] == [0, 7, 14]


def test_cells_that_look_like_numbers_stay_text():
    rows = [["1e3", "007"], ["1.50", "+2.0"]]
    assert align(rows).split() == ["1e3", "007", "1.50", "+2.0"]
    assert markdown_table("", ["a", "b"], rows).replace("|", "").split()[-4:] == align(rows).split()
