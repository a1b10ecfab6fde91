import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from metarl import LocalRunner
from metarl.cli import main

LAUNCHERS = Path(__file__).parents[1] / "launchers"


@pytest.mark.parametrize("path", sorted(LAUNCHERS.glob("*.py")), ids=lambda path: path.stem)
def test_a_launcher_sets_up_what_the_command_does(path, monkeypatch, tmp_path):
    configs = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LocalRunner, "_run", lambda runner, config, _: configs.append(config))
    runpy.run_path(str(path))["main"](seed=3)
    assert main(["train", configs[0].benchmark, "--seed", "3"]) == 0
    assert configs[0] == configs[1]


def test_a_launcher_trains_as_a_script(tmp_path):
    command = [sys.executable, LAUNCHERS / "bandit.py", "--seed", "2", "--iterations", "2"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    evaluation = tmp_path / "runs/bandit/sgmrl/seed-2/evaluation.json"
    before, after = json.loads(evaluation.read_text())["steps"]
    assert after["average_return"] > before["average_return"] + 0.3
