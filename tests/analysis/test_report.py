import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metarl import tidy
from metarl.analysis.statistics import interquartile_mean, probability_of_improvement
from metarl.scoring.scores import Scores, performance_columns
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


def save_evaluation(folder, values, iterations, measure="average_return"):
    step = {"goals": 8, "average_return": 0, "success_rate": None, "per_task": {}}
    steps = [step | {measure: value} for value in values]
    (folder / "evaluation-train.json").write_text(
        json.dumps({"steps": steps, "iterations": iterations})
    )


def test_the_last_row_counts_and_never_the_best(tmp_path, report):
    write_log(tmp_path / "a", [0, 99, 20], seed=1)
    write_log(tmp_path / "b", [0, 99, 40], seed=2, workers=8)
    tables = report(tmp_path)
    before, after, gain = "20.00 [10.00, 30.00]", "30.00 [20.00, 40.00]", "+10.00 [+10.00, +10.00]"
    assert tables["Return"] == [
        ["sgmrl", "training", "1", before, after, gain, after, "1: 20.00; 2: 40.00"]
    ]
    assert tables["Runs"][1] == ["sgmrl", "2", "3", "3,000", "15 s", "CSV row of iteration 2", "–"]


def test_a_gain_that_rounds_to_zero_has_no_minus_sign(tmp_path, report):
    run = write_log(tmp_path / "run", [0, 0, 20])
    save_evaluation(run, [0.5, 0.4999, 0.49], iterations=3, measure="success_rate")
    assert [row[5] for row in report(run)["Success"]] == ["+0.0%", "-1.0%"]


def test_other_settings_make_other_groups_and_a_repeated_seed_counts_once(tmp_path, report):
    write_log(tmp_path / "a", [1, 1, 1], meta_optimizer="trpo", correction_weight=1.0)
    write_log(tmp_path / "a-2", [1], meta_optimizer="trpo", correction_weight=1.0)
    write_log(tmp_path / "b", [2, 2], meta_optimizer="adam", correction_weight=1.0)
    write_log(tmp_path / "c", [3, 3, 3], meta_optimizer="trpo", algo="maml")
    write_log(tmp_path / "just started", [], seed=2)
    assert [(row[0], row[2]) for row in report(tmp_path, tmp_path / "a")["Runs"]] == [
        ("maml", "3"),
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
        assert report(tmp_path)["Success by class"][0] == [
            "a",
            f"{expected} → 50% → 50% [50%, 50%]",
        ]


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


ODD = r"=a_b & 50% {é} #1 $\x$ ~^ <α> --[*]"


@pytest.fixture
def two_methods(tmp_path):
    """By seed, class a succeeds 1, 2 and 3 times in ten for one, and 0, 2 and 4 for the other."""
    for algo, rates in (("sgmrl", (0.1, 0.2, 0.3)), ("maml", (0.0, 0.2, 0.4))):
        for seed, rate in enumerate(rates):
            columns = {
                "Average/SuccessRate": [rate],
                "a/SuccessRate": [rate],
                "a/AverageReturn": [-1],
            }
            columns[f"'{ODD}/SuccessRate"] = [float(algo == "sgmrl")]
            write_log(tmp_path / "runs" / algo / str(seed), [-seed], columns, algo=algo, seed=seed)
    return tmp_path / "runs"


def test_the_extension_decides_the_format_and_names_stay_text(two_methods, tmp_path, capsys):
    for suffix in ("csv", "json", "md"):
        assert cli("report", two_methods, "--out", tmp_path / f"t.{suffix}") == 0
    rows, table = json.loads((tmp_path / "t.json").read_bytes()), pd.read_csv(tmp_path / "t.csv")
    assert table["value"].tolist() == pytest.approx([row["value"] for row in rows])
    assert ODD in {row["class"] for row in rows} and f"'{ODD}" in set(table["class"])
    by_class = table.query("algorithm == 'maml' and statistic == 'after' and `class` == 'a'")
    assert by_class[["value", "low", "high"]].values.tolist() == [pytest.approx([0.2, 0, 0.4])]
    (chance,) = [row for row in rows if row["against"] == "sgmrl"]
    assert chance["value"] == pytest.approx((0.5 + 0) / 2)
    assert "must end in .md or .tex" in refusal(capsys, "report", two_methods, "--out", "t.docx")


@pytest.mark.slow
@pytest.mark.skipif(
    not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs pdflatex and pdftotext"
)
def test_the_latex_compiles_to_the_names_as_they_are(two_methods, tmp_path):
    assert cli("report", two_methods, "--out", tmp_path / "t.tex", "--label", "maml", ODD) == 0
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{times,booktabs}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{t}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, input=b"")
    text = subprocess.check_output(
        ["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path
    ).decode()
    assert "=a_b & 50% {é} #1 $\\x$" in text and "--[*]" in text


def test_latex_escapes_what_it_would_run(two_methods, tmp_path):
    assert cli("report", two_methods, "--out", tmp_path / "t.tex") == 0
    text = (tmp_path / "t.tex").read_text("ascii")
    assert r"=a\_b \& 50\%" in text and r"\x" not in text and r"\toprule" in text


def test_the_aggregates_are_rliables():
    """The fixture has its inputs and its outputs: each an estimate, then its interval."""
    stored = json.loads(GARAGE_LOG.with_name("rliable.json").read_bytes())
    ours, theirs = np.array(stored["ours"]), np.array(stored["theirs"])
    found = {
        "iqm": interquartile_mean(ours),
        "improvement": probability_of_improvement(ours, theirs),
    }
    for name, (value, bounds) in found.items():
        assert value == pytest.approx(stored[name][0])
        assert bounds == pytest.approx(stored[name][1:], abs=0.015)


def test_labels_are_as_short_as_tells_runs_apart_and_can_be_set(tmp_path, report, capsys):
    write_log(tmp_path / "a", [1], inner_lr=0.1, max_kl=0.01, discount=0.9)
    write_log(tmp_path / "b", [2], inner_lr=0.2, max_kl=0.02, discount=0.99)
    tables = report(tmp_path, "--label", tmp_path / "b", "α = 0.2")
    assert [row[0] for row in tables["Return"]] == ["sgmrl, inner_lr=0.1", "α = 0.2"]
    assert ["max_kl", "0.01", "0.02"] in tables["Settings that differ"]
    assert "unknown label 'c'" in refusal(capsys, "report", tmp_path, "--label", "c", "d")
    assert "different settings" in refusal(capsys, "report", tmp_path, "--label", tmp_path, "d")


def test_a_broken_config_or_a_repeated_seed_is_left_out_with_a_warning(two_methods, capsys):
    (two_methods / "maml/0/config.json").write_text("{")
    shutil.copytree(two_methods / "maml/1", two_methods / "copy")
    assert cli("report", two_methods) == 0
    printed = capsys.readouterr()
    assert "not valid JSON" in printed.err and "settings and seed of" in printed.err
    assert "| 1: -1.00 (unfinished); 2: -2.00 (unfinished) " in printed.out


def test_a_tree_is_a_tidy_table(two_methods):
    logs, final = (pd.DataFrame(tidy(two_methods, final=flag)) for flag in (False, True))
    assert logs.groupby("algo")["Average/SuccessRate"].max().to_dict() == {
        "maml": 0.4,
        "sgmrl": 0.3,
    }
    assert final.query("algo == 'maml' and steps == 1")["success"].tolist() == [0, 0.2, 0.4]


@pytest.mark.parametrize("name", ["Average", "MetaTest", "PreAdaptation/Average", "(task) x"])
def test_a_class_keeps_its_figures_whatever_it_is_called(name, tmp_path, report):
    scores = [Scores(*np.ones((2, 1)), np.zeros(1), np.array([won])) for won in (True, False)]
    columns = performance_columns([name, "other"], scores, scores)
    tables = report(write_log(tmp_path / "run", [1], {k: [v] for k, v in columns.items()}))
    assert [name, "100% → 100% → 100%"] in tables["Success by class"]
    assert [(row[1], row[4]) for row in tables["Success"]] == [("training", "50.0%")]


def test_tiny_returns_keep_their_digits(tmp_path, report):
    assert report(write_log(tmp_path / "run", [-1.25e-8]))["Return"][0][4] == "-1.25e-08"
