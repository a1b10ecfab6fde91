"""Our launchers, and garage's once ported as docs/from-garage.md says."""

import importlib.util
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from metarl import load_run
from metarl.config.benchmark_presets import PRESETS
from metarl.config.method_presets import BY_ALGORITHM
from tests.experiment.tiny_runs import metarl, without_curves

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("launcher", "benchmark"),
    [
        ("navigation", "navigation"),
        ("corners", "corners"),
        ("bandits", "bandit"),
        ("bandits", "tabular"),
        ("grids", "gridworld"),
        ("locomotion", "cheetah-vel"),
        ("ml10", "ml1-reach"),
        ("ml10", "bandit"),
    ],
)
def test_a_launcher_sets_up_what_the_command_does(launcher, benchmark, monkeypatch, tmp_path):
    small = {"iterations": 1, "meta_batch_size": 1, "episodes_per_task": 2}
    small |= {"train_episode_length": 3, "evaluate_every": 0, "hidden_sizes": (4,), "cg_steps": 1}
    monkeypatch.setitem(PRESETS, benchmark, PRESETS[benchmark] | small)
    monkeypatch.chdir(tmp_path)
    flags = []
    if launcher == "grids":
        monkeypatch.setitem(BY_ALGORITHM[benchmark], "varibad", small)
        flags = ["--algo", "varibad"]
    choice = [] if launcher == benchmark else ["--benchmark", benchmark]
    monkeypatch.setattr(sys, "argv", [launcher, "--seed", "3", *choice])
    with without_curves():
        runpy.run_path(str(ROOT / f"launchers/{launcher}.py"), run_name="__main__")
        assert metarl("train", benchmark, "--seed", 3, "--out", "command", *flags) == 0
    (ours,), theirs = Path("runs").rglob("config.json"), Path("command/config.json")
    assert (
        ours.read_text() == theirs.read_text() and '"train_episode_length": 3' in ours.read_text()
    )
    assert load_run(ours.parent).iterations == 1


def ported(name, diff):
    """garage's installed example, with our imports and with a diff block of the page applied."""
    garage = Path(importlib.util.find_spec("garage").submodule_search_locations[0])
    source = (garage / "examples/torch" / f"maml_trpo_{name}.py").read_text()
    source = re.sub(
        r"^(from garage.* import (\([^)]*\)|.*)|import metaworld)\n", "", source, flags=re.M
    )
    changed = 0
    for hunk in diff.split("@@\n")[1:]:
        old, new = ([x[1:] for x in hunk.splitlines() if x[0] == sign] for sign in "-+")
        assert "\n".join(old) in source
        source = source.replace("\n".join(old), "\n".join(new))
        changed += max(len(old), len(new))
    assert changed <= 10
    return source


@pytest.mark.slow
@pytest.mark.parametrize(("number", "name"), [(0, "half_cheetah_dir"), (1, "metaworld_ml10")])
def test_garages_launchers_port_with_the_imports_and_ten_lines(number, name, tmp_path):
    page = (ROOT / "docs/from-garage.md").read_text("utf-8")
    (imports,) = re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)
    source = ported(name, re.findall(r"^```diff\n(.*?)^```", page, re.S | re.M)[number])
    source = source.replace('"ml10"', '"ml10", max_episode_length=4').replace(
        "length = 100", "length = 4"
    )
    (tmp_path / "launcher.py").write_text(
        imports + source.replace("sampler=sampler", "sampler=RaySampler(n_workers=1)")
    )
    sizes = ["--epochs", "2", "--episodes_per_task", "3", "--meta_batch_size", "2"]
    subprocess.run([sys.executable, "launcher.py", *sizes], cwd=tmp_path, check=True)
    folder = tmp_path / "runs" / f"maml_trpo_{name}"
    config = json.loads((folder / "config.json").read_text())
    assert (config["algo"], config["episodes_per_task"], config["inner_lr"]) == ("maml", 3, 0.1)
    assert [load_run(folder / f"itr_{n}").iterations for n in (0, 1)] == [1, 2]
