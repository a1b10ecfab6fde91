"""The comparison of a Meta-World policy with the scripted expert."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import stalls

RUN = Path(__file__).parents[1] / "results/ml1-pick-place/sgmrl/seed-1"


def test_progress_is_the_mean_of_each_episodes_best_moment_in_centimetres():
    observations = np.zeros((2, 3, 39))
    observations[:, :, 4] = 0.5  # both objects start 50 cm from a hand at the origin
    observations[0, 1, 4:7] = 0.8, 0, 0.4  # the first is carried 50 cm, 40 of them up, and back
    observations[1, 1, 0] = 0.4  # the second hand comes within 10 cm, and leaves
    rewards, successes = np.array([[1, 2, 3], [0, 0, 2]]), np.array([True, False])
    assert stalls.progress(observations, rewards, successes) == pytest.approx([50, 4, 30, 25, 20])


def test_a_trained_policy_and_the_expert_both_solve_pick_place(monkeypatch, capsys):
    monkeypatch.setattr(stalls, "GOALS", 1)
    stalls.main(str(RUN))
    name, success, *_ = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    policy, expert = map(float, success.split(" / "))
    assert name == "pick-place-v3" and policy >= 50 and expert == 100
