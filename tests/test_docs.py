"""The docs are run and compared with the code."""

import contextlib
import csv
import functools
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from metarl.cli import main
from metarl.config.resolving import BUILT_IN
from metarl.config.schema import RunSettings
from metarl.inputs.settings import flag
from tests.experiment.processes import wait_until
from tests.experiment.tiny_runs import python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TINY = "--iterations 1 --meta-batch-size 2 --episodes-per-task 3 --workers 1 --final-test-goals 2"
RUN_ALL = """
import sys
from metarl.cli import main

sys.exit(max(main(command.split()) for command in sys.argv[1:]))
"""


def read(page):
    return page.read_text(encoding="utf-8")


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def tiny_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    flags = [*TINY.split(), "--meta-optimizer", "projection", "--correction-ratios", "cumulative"]
    flags += ["--inner-lr", "auto", "--val-goals", "1"]
    assert main(["train", "navigation", *flags, "--out", str(folder)]) == 0
    return folder


def has_a_script(page):
    return any(not re.match(r"# \w+\.py\n", block) for block in python_blocks(page))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_a_script, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "runs/navigation/sgmrl/seed-1")
    shutil.copytree(ROOT / "tests/fixtures", tmp_path / "tests/fixtures")
    script = []
    for block in python_blocks(page):
        if name := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / name[1]).write_text(block, encoding="utf-8")
        else:
            script.append(block)
    (tmp_path / "example.py").write_text("\n".join(script), encoding="utf-8")
    result = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", read(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)", read(ROOT / "docs/README.md")))
    assert listed == {page.name for page in PAGES} - {"README.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_flag_that_a_page_names_exists(page):
    of_other_programs = {"--constraint", "--generate", "--head", "--port", "--address", "--logdir"}
    of_examples = {"--pull", "--only", "--full", "--benchmark", "--envpool", "--jax"}
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+[a-z]", read(page)))
    assert named - all_flags() - of_other_programs - of_examples == set()


@functools.cache
def all_flags():
    text = io.StringIO()
    commands = "train sweep resume check evaluate video export plot report gradients"
    for command in ["", *commands.split()]:
        with contextlib.redirect_stdout(text), contextlib.suppress(SystemExit):
            main([*command.split(), "--help"])
    # The help shows only the settings that apply.
    names = {name for group in (RunSettings, *BUILT_IN) for name in group.kinds()}
    settings = {flag(prefix + name) for name in names for prefix in ("", "no_")}
    return settings | set(re.findall(r"--[a-z-]+", text.getvalue()))


@pytest.mark.slow
def test_the_commands_lead_from_an_environment_through_a_killed_sweep_to_a_paper(tmp_path):
    page = ROOT / "docs/to-a-paper.md"
    (tmp_path / "throw.py").write_text(python_blocks(page)[0], encoding="utf-8")
    (block,) = re.findall(r"^```sh\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)
    commands = [shlex.split(line, comments=True)[1:] for line in block.splitlines()]
    small = TINY.replace("--episodes-per-task 3", "--seed 1,2 --test-goals 1 --hidden-sizes 4")
    small += " --iterations 2"
    commands[0] += [*small.split(), "--algo", "sgmrl"]
    commands[1] += small.split()
    with python("-m", "metarl", *commands[0], cwd=tmp_path) as process:
        wait_until(lambda: any(tmp_path.rglob("checkpoint.pt")))
        process.kill()
    assert len(list(tmp_path.rglob("evaluation.json"))) < 4
    with python("-c", RUN_ALL, *map(shlex.join, commands[1:]), cwd=tmp_path) as process:
        pass
    assert process.returncode == 0, process.output
    assert len(list(tmp_path.rglob("evaluation*.json"))) == 4 * 3
    logs = (csv.DictReader(read(log).splitlines()) for log in tmp_path.rglob("progress.csv"))
    steps = ([int(row["TotalEnvSteps"]) for row in log] for log in logs)
    assert len({second - first for first, second in steps}) == 1  # the first also calibrates α
    table = read(tmp_path / "table.tex")
    rows = re.findall(r"(?m)^(\w+) & (\w+) & 2 & \d+(?: & \S*\d\S*){4} ", re.sub("[{}]", "", table))
    assert rows == [(algo, tasks) for tasks in ("test", "heavy") for algo in ("rl2", "sgmrl")]
    assert table.count(r"\toprule") == 1 and "Over wrong task" in table
    for figure in ("adaptation.pdf", "mass.pdf"):
        assert (tmp_path / figure).read_bytes().startswith(b"%PDF")


def test_every_logged_column_is_documented(tiny_run):
    words = set(re.findall(r"\w+", read(ROOT / "docs/logged-columns.md")))
    columns = next(csv.reader(read(tiny_run / "progress.csv").splitlines()))
    assert {part for column in columns for part in column.split("/")} - words == {"navigation"}
