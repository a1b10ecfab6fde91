"""Tiny real runs, written logs with known figures, and environments with known outcomes."""

import csv
import json

import gymnasium
import numpy as np

from metarl.cli import main
from metarl.config.schema import Config

TINY = (
    "--workers 1 --iterations 1 --meta-batch-size 2 --episodes-per-task 3 --hidden-sizes 8 "
    "--max-episode-length 6 --evaluate-every 0 --test-goals 1 --final-test-goals 3"
)


def cli(*arguments):
    return main([str(argument) for argument in arguments])


def train(folder, benchmark="navigation", flags=""):
    assert cli("train", benchmark, *TINY.split(), *flags.split(), "--out", folder) == 0
    return folder


def refusal(capsys, *arguments):
    """The one line with which a command is refused."""
    capsys.readouterr()
    assert cli(*arguments) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.count("\n") == 1
    return printed.err.rpartition("\r")[2]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def write_log(folder, returns, columns=None, **settings):
    """A run's config and CSV. Before adaptation, each return is lower by 10."""
    folder.mkdir(parents=True)
    table = {
        "Iteration": range(len(returns)),
        "TotalEnvSteps": range(1000, 1000 * len(returns) + 1, 1000),
        "Average/AverageReturn": returns,
        "PreAdaptation/Average/AverageReturn": [value - 10 for value in returns],
        "Time/Sampling": [4] * len(returns),
        "Time/Update": [1] * len(returns),
    } | (columns or {})
    with (folder / "progress.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
    config = Config.from_mapping(
        {"benchmark": "ml10", "iterations": len(returns) or 1, "scoring": "sample"}
        | {"inner_steps": 1, "episodes_per_task": 20}
        | settings
    )
    (folder / "config.json").write_text(json.dumps(config.as_dict()))
    return folder


def write_evaluation(folder, values, measure="average_return", name="evaluation.json", **protocol):
    """A saved test of a finished `write_log`, with one of `values` for each step."""
    entry = {"goals": 8, "average_return": 0, "success_rate": None}
    entries = [entry | {measure: value} for value in values]
    summary = {
        "steps": [entry | {"per_task": {"a": entry, "b": entry}} for entry in entries],
        "iterations": json.loads((folder / "config.json").read_text())["iterations"],
        "adaptation_episodes": 20,
        "test_episodes": 3,
    }
    (folder / name).write_text(json.dumps(summary | protocol))


class FourDoors(gymnasium.Env):
    """Whatever the actions, one door of four succeeds, at step 3 alone, and ends early."""

    max_episode_length = 6
    observation_space = gymnasium.spaces.Box(0, 10, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def sample_tasks(self, count):
        return [index % 4 for index in range(count)]

    def set_task(self, task):
        self.door = task

    def reset(self, *, seed=None, options=None):
        print("a chatty environment")
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        info = {"success": self.door == 0 and self.time == 3}
        return np.float32([self.time]), 1.0, self.door == 0 and self.time == 4, False, info


class PaintedDoors(FourDoors):
    """Its picture grows redder with time, in one reused buffer."""

    picture = np.zeros((20, 40, 3), np.uint8)

    def render(self):
        self.picture[..., 0] = 40 * self.time
        return self.picture
