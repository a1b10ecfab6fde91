"""`metarl train` and `resume` as a user meets them."""

import io
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import torch

from metarl import MAMLSettings, PolicySettings, load_run
from metarl.config.schema import Config
from metarl.inputs.settings import alternatives, flag
from metarl.runs.logs.csv_writer import unescape
from tests.experiment.faulty_envs import OddlyNamed
from tests.experiment.outcomes import outcome, read_events, read_rows
from tests.experiment.tiny_runs import (
    TINY,
    contents,
    metarl,
    refusal,
    train,
    train_arguments,
    without_curves,
)

DOORS = """
import gymnasium as gym

class Doors(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(3)
    max_episode_length = 1

    def sample_tasks(self, count):
        return self.np_random.integers(3, size=count)

    def set_task(self, door):
        self.door = door

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action == self.door), True, False, {"success": action == self.door}
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "COMMAND"),
        ("train", "name a benchmark"),
        ("train navigaton", "did you mean 'navigation'"),
        ("train absent_module:Env", "no module 'absent_module'"),
        ("train navigation --algo sgmlr", "did you mean 'sgmrl'"),
        ("train navigation --meta-optimizer sgd", "choose from: trpo, adam"),
        ("train navigation --policy pathlib:Path", "not a subclass of metarl.Policy"),
        ("train navigation --iter 3", "unrecognized arguments: --iter"),
        ("train navigation --iterations 2.5", "--iterations must be a whole number"),
        ("train navigation --init-std 0.1 --min-std 0.2", "must be above --min-std"),
        ("train navigation --engine stock", "only to Meta-World"),
        ("train navigation --config absent.json", "cannot read absent.json"),
        ("train navigation --init-from absent", "absent is not a run folder"),
        ("train navigation --init-from absent --out a/b", "absent is not a run folder"),
        ("train navigation --device gpu", "choose from: cpu, cuda"),
        ("train navigation --out " + "x" * 300, "as a run folder"),
        ("train bandit --meta-optimizer projection", "discrete"),
        ("resume absent", "absent is not a run folder"),
        ("resume 'two\nlines'", "not a run folder"),
        ("resume absent --workers 0", "--workers must be at least 1"),
    ],
)
def test_a_users_error_is_one_line_and_leaves_no_folder(arguments, cause, capsys):
    assert cause in refusal(capsys, *shlex.split(arguments))
    assert not os.listdir()


def test_every_numeric_setting_has_both_bounds(capsys):
    kinds = Config.kinds() | MAMLSettings.kinds() | PolicySettings.kinds()
    for name, kind in kinds.items():
        if {int, float, tuple[int, ...]} & set(alternatives(kind)):
            for value in ("-1", "9" * 40, "nan"):
                assert flag(name) in refusal(capsys, "train", "navigation", flag(name), value)


@pytest.mark.parametrize(
    "name",
    [
        "--hidden-sizes",
        "--episodes-per-task",
        "--meta-batch-size",
        "--max-episode-length",
        "--inner-steps",
        "--workers",
        "--adaptation-episodes",
        "--test-episodes",
        "--test-goals",
        "--final-test-goals",
    ],
)
def test_an_absurd_size_gets_the_estimate_and_its_flag(name, capsys):
    line = refusal(capsys, "train", "navigation", name, 10**15)
    assert "GB are free" in line
    assert line.endswith(f"lower {name}")
    assert not os.listdir()


@pytest.mark.parametrize("size", [10**9, 10**18])
@pytest.mark.parametrize(
    "flags",
    [
        "rl2 --memory-size",
        "rl2 --hidden-sizes",
        "rl2 --trial-episodes",
        "pearl --training-tasks",
        "pearl --update-steps",
        "pearl --context-size",
        "pearl --hidden-sizes",
        "cavia --context-size",
    ],
)
def test_an_absurd_size_of_any_method_is_refused_with_its_flag(flags, size, capsys):
    line = refusal(capsys, "train", "navigation", "--memory-gb", 4, "--algo", *flags.split(), size)
    assert line.endswith(f"lower {flags.split()[1]}")


def test_weights_count_as_memory_even_in_a_tiny_batch(capsys):
    line = refusal(capsys, *train_arguments("run", "--hidden-sizes", 2 * 10**6, 2 * 10**6))
    assert line.endswith("lower --hidden-sizes")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu(capsys):
    assert "use --device cpu" in refusal(capsys, "train", "navigation", "--device", "cuda")


def test_an_existing_run_is_never_overwritten(capsys):
    with without_curves():
        assert metarl("train", "bandit", *TINY) == 0
        first = Path("runs/bandit/sgmrl/seed-1")
        before = contents(first)
        assert metarl("train", "bandit", *TINY) == 0
    assert outcome(first.with_name("seed-1-2")) == outcome(first)
    assert "metarl resume" in refusal(capsys, *train_arguments(first))
    assert contents(first) == before


def test_other_peoples_files_are_left_alone(capsys):
    Path("progress.csv").write_text("mine")
    assert "already holds progress.csv" in refusal(capsys, *train_arguments("."))
    assert "as a run folder" in refusal(capsys, *train_arguments("progress.csv"))
    assert contents(Path()) == {"progress.csv": b"mine"}


def test_odd_folder_and_task_names(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    folder = Path("s3:my runs, [é] $HOME 100%")
    flags = ["--meta-batch-size", len(OddlyNamed.NAMES), "--iterations", 1, "--evaluate-every", 9]
    train(folder, *flags, benchmark="tests.experiment.faulty_envs:OddlyNamed")
    with without_curves():
        assert metarl("resume", folder, "--iterations", 2, "--workers", 1) == 0
    rows, events = read_rows(folder), read_events(folder)
    assert len(rows) == 2
    assert not any(column.startswith("=") for column in rows[0])  # a spreadsheet would run it
    for name in OddlyNamed.NAMES:
        assert f"{name}/AverageReturn" in map(unescape, rows[1])
        assert [step for step, tag, _ in events if tag == f"{name}/AverageReturn"] == [0, 1]
    assert (folder / "curves.png").stat().st_size > 0


def test_a_closed_pipe_does_not_end_the_run(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb", buffering=0) as pipe, without_curves():
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe, write_through=True))
        assert len(read_rows(train(Path("run")))) == 2


def test_a_short_discrete_environment_trains_by_name():
    Path("three_doors.py").write_text(DOORS)
    flags = ["--episodes-per-task", 20, "--inner-lr", 3, "--iterations", 3, "--workers", 1]
    with without_curves():
        assert metarl("train", "three_doors:Doors", *TINY, *flags) == 0
    last = read_rows(Path("runs/three_doors-Doors/sgmrl/seed-1"))[-1]
    assert (
        float(last["Average/SuccessRate"]) > 0.6 > float(last["PreAdaptation/Average/SuccessRate"])
    )


def test_a_missing_set_task_is_refused_by_name(capsys):
    Path("no_tasks.py").write_text(DOORS.replace("set_task", "choose"))
    assert "Doors has no set_task" in refusal(capsys, "train", "no_tasks:Doors")
    assert not Path("runs").exists()


def test_an_error_in_the_users_module_keeps_its_traceback():
    Path("broken_module.py").write_text("import absent_dependency")
    with pytest.raises(ModuleNotFoundError) as caught:
        metarl("train", "broken_module:Env")
    assert caught.traceback[-1].path.name == "broken_module.py"


def test_the_list_marks_the_presets_that_the_manual_calls_untuned(capsys):
    metarl("list")
    marked = {line.split()[0] for line in capsys.readouterr().out.splitlines() if "untuned" in line}
    manual = (Path(__file__).parents[2] / "docs/tuning.md").read_text("utf-8")
    cells = re.findall(r"\| (.*) \| \*\*untuned", manual)
    assert marked and marked == set(re.findall(r"`(.*?)`", " ".join(cells)))


def help_of(capsys, command):
    """Each flag that the help shows, with its default."""
    with pytest.raises(SystemExit):
        metarl(*command.split(), "--help")
    entries = re.findall(r"^  (--[\w-]+)(.*(?:\n   +.*)*)", capsys.readouterr().out, re.M)
    return {k: "".join(re.findall(r"\(default: (.*)\)", " ".join(v.split()))) for k, v in entries}


@pytest.mark.parametrize(
    ("command", "shown", "hidden"),
    [
        ("train", "--max-kl --correction-weight", "--memory-size --outer-lr --env-revision"),
        ("train --algo promp", "--outer-lr", "--max-kl --correction-weight"),
        ("train --algo rl2", "--memory-size --gae-lambda", "--inner-lr --replay-steps"),
        ("sweep --algo rl2,pearl", "--memory-size --replay-steps", "--inner-lr"),
    ],
)
def test_the_help_shows_the_flags_of_the_chosen_method(command, shown, hidden, capsys):
    assert help_of(capsys, command).keys() & {*shown.split(), *hidden.split()} == {*shown.split()}


@pytest.mark.parametrize("benchmark", ["", "bandit"])
def test_the_help_shows_the_defaults_that_a_run_gets(benchmark, capsys):
    shown = help_of(capsys, f"train --seed 3 {benchmark}")
    with without_curves():
        name = benchmark or "tests.envs.sample_envs:Line"
        config = load_run(train("run", benchmark=name)).config
    assert shown["--max-kl"] == str(config.max_kl) and shown["--inner-lr"] == str(config.inner_lr)
    assert shown["--normalize-observations"] == ("on" if config.normalize_observations else "off")
