import csv
import json
import shutil
from pathlib import Path

import pytest

from tests.analysis.examples import cli, refusal, write_log

# Four epochs of MAMLTRPO on PointEnv, as garage 2021.3.0 logged them.
GARAGE_LOG = Path(__file__).parents[1] / "fixtures" / "garage_progress.csv"


@pytest.fixture
def report(capsys):
    def report(*paths):
        """The rows of each table, by the start of its title."""
        assert cli("report", *paths) == 0
        tables = {}
        for block in capsys.readouterr().out.split("### ")[1:]:
            title, *lines = block.splitlines()
            rows = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")][2:]
            tables[title.partition(" on ")[0]] = [[cell.strip() for cell in row] for row in rows]
        return tables

    return report


def save_evaluation(folder, returns, iterations):
    steps = [
        {"goals": 8, "average_return": value, "success_rate": None, "per_task": {}}
        for value in returns
    ]
    (folder / "evaluation-train.json").write_text(
        json.dumps({"steps": steps, "iterations": iterations})
    )


def test_the_last_row_counts_and_never_the_best(tmp_path, report):
    write_log(tmp_path / "a", [0, 99, 20], seed=1)
    write_log(tmp_path / "b", [0, 99, 40], seed=2, workers=8)
    tables = report(tmp_path)
    before, after, gain = "20.00 [10.00, 30.00]", "30.00 [20.00, 40.00]", "+10.00 [+10.00, +10.00]"
    assert tables["Return"] == [
        ["sgmrl", "training", "1", before, after, gain, "1: 20.00; 2: 40.00"]
    ]
    assert tables["Runs"][1] == ["sgmrl", "2", "3", "3,000", "15 s", "CSV row of iteration 2", "–"]


def test_other_settings_make_other_groups_and_a_repeated_seed_counts_once(tmp_path, report):
    write_log(tmp_path / "a", [1, 1, 1], meta_optimizer="trpo", correction_weight=1.0)
    write_log(tmp_path / "a-2", [1], meta_optimizer="trpo", correction_weight=1.0)
    write_log(tmp_path / "b", [2, 2], meta_optimizer="adam", correction_weight=1.0)
    write_log(tmp_path / "c", [3, 3, 3], meta_optimizer="trpo", algo="maml")
    write_log(tmp_path / "just started", [], seed=2)
    assert [(row[0], row[2]) for row in report(tmp_path, tmp_path / "a")["Runs"]] == [
        ("maml, meta_optimizer=trpo", "3"),
        ("sgmrl, meta_optimizer=adam", "2 of 3"),
        ("sgmrl, meta_optimizer=trpo", "3"),
    ]


def test_a_saved_evaluation_wins_until_the_run_goes_on(tmp_path, report):
    run = write_log(tmp_path / "run", [0, 0, 20])
    save_evaluation(run, [1, 2, 4], iterations=3)
    tables = report(run)
    assert [row[2:5] for row in tables["Return"]] == [["1", "1.00", "2.00"], ["2", "1.00", "4.00"]]
    assert tables["Runs"][0][5] == "evaluation-train.json, 8 goals"
    save_evaluation(run, [1, 2, 4], iterations=2)
    assert [row[2:5] for row in report(run)["Return"]] == [["1", "10.00", "20.00"]]


def test_classes_show_start_before_and_after_under_their_own_names(tmp_path, report):
    columns = {
        "_a|b/c, $é$/SuccessRate": [0, 1, 0.75],
        "PreAdaptation/_a|b/c, $é$/SuccessRate": [0.1, 0, 0.5],
        "'=d/SuccessRate": [0, 0, 0.2],
        "MetaTest/held-out/SuccessRate": [1, 1, 1],
    }
    assert report(write_log(tmp_path / "run", [0, 0, 0], columns))["Success by class"] == [
        ["=d", "– → – → 20%"],
        [r"\_a\|b/c, \$é\$", "10% → 50% → 75%"],
    ]


def test_classes_start_from_the_untrained_policy_once_every_run_has_saved_it(tmp_path, report):
    columns = {
        f"{prefix}{name}/SuccessRate": [0.1, 0, 0.5]
        for prefix in ("", "PreAdaptation/")
        for name in "ab"
    }
    runs = [write_log(tmp_path / str(seed), [0, 0, 0], columns, seed=seed) for seed in (1, 2)]
    for run, rate, expected in zip(runs, (0.2, 0.4), ("10%", "30%"), strict=True):
        entry = {"goals": 1, "success_rate": rate, "average_return": 0}
        summary = {"steps": [entry | {"per_task": {"a": entry, "b": entry}}], "iterations": 0}
        (run / "evaluation-train-untrained.json").write_text(json.dumps(summary))
        assert report(tmp_path)["Success by class"][0] == ["a", f"{expected} → 50% → 50%"]


def test_a_log_that_garage_wrote(tmp_path, report):
    with GARAGE_LOG.open(newline="") as file:
        rows = list(csv.DictReader(file))
    shutil.copy(GARAGE_LOG, tmp_path / "progress.csv")
    assert [(row[1], row[4]) for row in report(tmp_path)["Return"]] == [
        ("training", f"{float(rows[3]['Average/AverageReturn']):.2f}"),
        ("held-out", f"{float(rows[2]['MetaTest/Average/AverageReturn']):.2f}"),
    ]


def test_out_gets_the_table_but_never_replaces_a_run_file(tmp_path, capsys):
    run = write_log(tmp_path / "run", [5])
    for name in ("progress.csv", "config.json", "evaluation-train.json"):
        assert "run's own files" in refusal(capsys, "report", run, "--out", run / name)
    copy = shutil.copy(run / "progress.csv", tmp_path / "copy.csv")
    assert "also an input" in refusal(capsys, "report", copy, "--out", copy)
    assert cli("report", run, "--out", tmp_path / "new" / "table.md") == 0
    assert "1: 5.00 (unfinished)" in (tmp_path / "new" / "table.md").read_text(encoding="utf-8")


def test_a_foreign_evaluation_is_refused(tmp_path, capsys):
    run = write_log(tmp_path / "run", [5])
    (run / "evaluation.json").write_text("[]")
    assert "evaluation.json is not what" in refusal(capsys, "report", run)
