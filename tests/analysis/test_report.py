import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metarl
from metarl import tidy
from metarl.analysis.runs import compare
from metarl.scoring.scores import Scores, performance_columns
from tests.analysis.examples import cli, refusal, write_evaluation, write_log

# Four epochs of MAMLTRPO on PointEnv, as garage 2021.3.0 logged them.
GARAGE_LOG = Path(__file__).parents[1] / "fixtures" / "garage_progress.csv"


@pytest.fixture
def report(capsys):
    def report(*paths):
        """The rows of each table, by the start of its title."""
        assert cli("report", *paths, "--all-tables") == 0
        tables = {}
        for block in capsys.readouterr().out.split("### ")[1:]:
            title, *lines = block.splitlines()
            rows = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")][1:]
            tables[title.partition(" on ")[0]] = [[cell.strip() for cell in row] for row in rows]
        return tables

    return report


def estimates(root, *flags):
    """What `report --out t.json` holds."""
    assert cli("report", root, *flags, "--out", root / "t.json") == 0
    return pd.DataFrame(json.loads((root / "t.json").read_bytes()))


def test_the_last_row_counts_and_never_the_best(tmp_path, report):
    write_log(tmp_path / "a", [0, 99, 20], seed=1)
    write_log(tmp_path / "b", [0, 99, 40], seed=2, workers=8)
    tables = report(tmp_path)
    # The standard error is 10, and t is 12.706 at one degree of freedom.
    figures = ["20.00 [-107.06, 147.06]", "30.00 [-97.06, 157.06]", "+10.00", "30.00"]
    assert tables["Return"] == [
        ["sgmrl", "training", "2", "20", *figures, "1", "1: 20.00; 2: 40.00"]
    ]
    assert tables["Runs"] == [["sgmrl", "2", "3", "3,000", "15 s", "CSV row of iteration 2"]]


def test_a_gain_that_rounds_to_zero_has_no_minus_sign(tmp_path, report):
    run = write_log(tmp_path / "run", [0, 0, 20])
    write_evaluation(run, [0.5, 0.4999, 0.49], "success_rate")
    assert [row[6] for row in report(run)["Success"]] == ["+0.0%", "-1.0%"]


def test_other_settings_make_other_groups_and_a_repeated_seed_counts_once(tmp_path, report):
    write_log(tmp_path / "a", [1, 1, 1], meta_optimizer="trpo")
    write_log(tmp_path / "a-2", [1], meta_optimizer="trpo", iterations=3)
    write_log(tmp_path / "a-3", [1, 1, 1], meta_optimizer="trpo", seed=2, adaptation_episodes=20)
    write_log(tmp_path / "b", [2, 2], meta_optimizer="adam", iterations=3)
    write_log(tmp_path / "c", [3, 3, 3], meta_optimizer="trpo", algo="maml")
    write_log(tmp_path / "just started", [], seed=2)
    assert [row[:3] for row in report(tmp_path, tmp_path / "a")["Runs"]] == [
        ["maml", "1", "3"],
        ["sgmrl, meta_optimizer=adam", "1", "2 of 3"],
        ["sgmrl, meta_optimizer=trpo", "2", "3"],
    ]


def test_a_saved_evaluation_wins_until_the_run_goes_on(tmp_path, report):
    run, name = write_log(tmp_path / "run", [0, 0, 20]), "evaluation-train.json"
    write_evaluation(run, [1, 2, 4], name=name, adaptation_episodes=7)
    tables = report(run)
    assert [row[3:6] for row in tables["Return"]] == [["7", "1.00", "2.00"], ["14", "1.00", "4.00"]]
    assert tables["Runs"][0][5] == "evaluation-train.json, 8 tasks"
    write_evaluation(run, [1, 2, 4], name=name, iterations=2)
    assert [row[3:6] for row in report(run)["Return"]] == [["20", "10.00", "20.00"]]


@pytest.mark.parametrize(
    ("settings", "training", "test"),
    [
        ({"inner_steps": 2}, 40, 40),
        ({"adaptation_episodes": 5}, 20, 5),
        ({"inner_steps": 0}, 0, 0),
        ({"trial_episodes": 3, "adaptation_episodes": 7}, 2, 7),
    ],
)
def test_a_logged_score_comes_with_its_adaptation_episodes(tmp_path, settings, training, test):
    write_log(tmp_path / "run", [1], {"MetaTest/Average/AverageReturn": [2]}, **settings)
    after = estimates(tmp_path).query("statistic == 'after'")
    assert after["adaptation_episodes"].tolist() == [training, test]


@pytest.mark.parametrize(
    "other",
    [
        {"adaptation_episodes": 2},
        {"test_episodes": 50},
        {"scoring": "mode"},
        {"adaptation_length": 5},
        {"extra_step_scale": 0.5},
        {"values": [0, 90]},
    ],
    ids=lambda other: next(iter(other)),
)
def test_seeds_that_were_tested_differently_are_not_pooled(tmp_path, other):
    for seed, value, changes in ((1, 10, {}), (2, 20, {}), (3, 90, other)):
        run = write_log(tmp_path / str(seed), [0], seed=seed)
        write_evaluation(run, **{"values": [0, value, value]} | changes)
    after = estimates(tmp_path).query(
        "split == 'test' and statistic == 'after' and inner_steps == 1"
    )
    assert after[["seeds", "value"]].values.tolist() == [[2, 15], [1, 90]]
    assert after["algorithm"].is_unique


def test_a_logged_test_of_an_earlier_policy_is_not_pooled_with_a_final_one(tmp_path):
    for seed in (1, 2):
        columns = {"MetaTest/Average/AverageReturn": [1, ""]}
        run = write_log(tmp_path / str(seed), [0, 0], columns, seed=seed)
    write_evaluation(run, [0, 9])
    after = estimates(tmp_path).query("split == 'test' and statistic == 'after'")
    assert after[["trained_iterations", "value"]].values.tolist() == [[1, 1], [2, 9]]


def test_an_unfinished_run_stands_apart_and_is_marked_in_every_format(tmp_path):
    for seed, returns in enumerate([[0, 0, 10], [0, 0, 20], [3]]):
        write_log(tmp_path / "runs" / str(seed), returns, seed=seed, iterations=3)
    after = estimates(tmp_path).query("statistic == 'after'")
    assert after[["seeds", "value", "unfinished"]].values.tolist() == [[2, 15, False], [1, 3, True]]
    for name in ("t.md", "t.tex", "t.csv"):
        assert cli("report", tmp_path / "runs", "--out", tmp_path / name) == 0
        assert "sgmrl, unfinished (1 of 3" in (tmp_path / name).read_text("utf-8")
    assert [row["unfinished"] for row in tidy(tmp_path / "runs")][-2:] == [False, True]


@pytest.mark.parametrize("part", ["env_args", "algo_args", "policy_args", "view_args"])
def test_arguments_tell_runs_apart_even_if_named_like_a_setting(tmp_path, part):
    given = [{"discount": 1}, {"discount": 100}, {"discount": "1"}, {"seed": 1}, {}]
    for seed, arguments in enumerate(given):
        write_log(tmp_path / str(seed), [seed], seed=seed, discount=0.99, **{part: arguments})
    after = estimates(tmp_path).query("statistic == 'after'").set_index("algorithm")["value"]
    assert sorted(after) == [0, 1, 2, 3, 4] and after[f"sgmrl, {part}.discount=100"] == 1


def test_an_environment_that_only_one_algorithm_had_is_in_its_label(tmp_path, report):
    write_log(tmp_path / "a", [1], algo="maml", env_args={"mass": 2})
    write_log(tmp_path / "b", [1], algo="promp")
    tables = report(tmp_path)
    assert [row[0] for row in tables["Return"]] == ["maml, env_args.mass=2", "promp"]
    assert ["env_args.mass", "2", "default"] in tables["Settings that differ"]


def test_a_caveat_reaches_every_format_with_the_group_that_it_is_about(tmp_path, capsys):
    runs, caveat = tmp_path / "runs", "It observes rewards."
    write_evaluation(write_log(runs / "a", [1], algo="rl2"), [0, 1], caveats=[caveat])
    write_evaluation(write_log(runs / "b", [1], algo="maml"), [0, 1])
    for name in ("t.md", "t.tex"):
        assert cli("report", runs, "--out", tmp_path / name) == 0
        assert f"rl2: {caveat}" in (tmp_path / name).read_text("utf-8")
    assert set(estimates(runs).query("caveats == @caveat")["algorithm"]) == {"rl2"}
    assert {row["algo"] for row in tidy(runs, final=True) if row["caveats"] == caveat} == {"rl2"}


def test_classes_show_before_and_after_under_their_own_names(tmp_path, report):
    columns = {
        "_a|b/c, $é$/SuccessRate": [0, 1, 0.75],
        "PreAdaptation/_a|b/c, $é$/SuccessRate": [0.1, 0, 0.5],
        "'=d/SuccessRate": [0, 0, 0.2],
        "MetaTest/held-out/SuccessRate": [1, 1, 1],
    }
    assert report(write_log(tmp_path / "run", [0, 0, 0], columns))["Success by class"] == [
        ["=d", "– → 20%"],
        [r"\_a\|b/c, \$é\$", "50% → 75%"],
    ]


def test_classes_start_from_the_untrained_policy_once_every_seed_was_scored_alike(tmp_path, report):
    runs = [write_log(tmp_path / str(seed), [0], seed=seed) for seed in (1, 2)]
    for run in runs:
        write_evaluation(run, [0.5, 1], "success_rate")
    for run, rate, scoring, start in [
        (runs[0], 0.2, "sample", ""),
        (runs[1], 0.4, "mode", ""),
        (runs[1], 0.4, "sample", "30% → "),
    ]:
        write_evaluation(run, [rate], "success_rate", "evaluation-untrained.json", scoring=scoring)
        # Wilson's interval for 16 of 16 starts at 16 / (16 + 1.96²).
        assert report(tmp_path)["Success by class"][0] == ["a", f"{start}50% → 100% [81%, 100%]"]


def test_a_log_that_garage_wrote(tmp_path, report):
    with GARAGE_LOG.open(newline="") as file:
        rows = list(csv.DictReader(file))
    shutil.copy(GARAGE_LOG, tmp_path / "progress.csv")
    assert [(row[1], row[5]) for row in report(tmp_path)["Return"]] == [
        ("training", f"{float(rows[3]['Average/AverageReturn']):.2f}"),
        ("test", f"{float(rows[2]['MetaTest/Average/AverageReturn']):.2f}"),
    ]


def test_out_gets_the_table_but_never_replaces_a_run_file(tmp_path, capsys):
    run = write_log(tmp_path / "run", [5])
    for name in ("progress.csv", "config.json", "evaluation-train.json"):
        assert "run's own files" in refusal(capsys, "report", run, "--out", run / name)
    copy = shutil.copy(run / "progress.csv", tmp_path / "copy.csv")
    assert "also an input" in refusal(capsys, "report", copy, "--out", copy)
    assert cli("report", run, "--out", tmp_path / "new" / "table.md") == 0
    assert "1: 5.00" in (tmp_path / "new" / "table.md").read_text(encoding="utf-8")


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
        assert (
            cli("report", two_methods, "--against", "sgmrl", "--out", tmp_path / f"t.{suffix}") == 0
        )
    rows, table = json.loads((tmp_path / "t.json").read_bytes()), pd.read_csv(tmp_path / "t.csv")
    assert table["value"].tolist() == pytest.approx([row["value"] for row in rows])
    assert ODD in {row["class"] for row in rows} and f"'{ODD}" in set(table["class"])
    by_class = table.query("algorithm == 'maml' and statistic == 'after' and `class` == 'a'")
    assert by_class[["value", "low", "high"]].values.tolist() == [
        pytest.approx([0.2, 0, 0.712], abs=1e-3)
    ]
    (chance,) = [row for row in rows if row["against"]]
    assert chance["value"] == pytest.approx((0.5 + 0) / 2)
    assert "must end in .md or .tex" in refusal(capsys, "report", two_methods, "--out", "t.docx")
    assert "unknown label 'ours'" in refusal(capsys, "report", two_methods, "--against", "ours")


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


def test_latex_is_one_table_of_the_test_tasks_unless_all_are_asked_for(two_methods, tmp_path):
    for run in two_methods.glob("*/*"):
        write_evaluation(run, [0, 1], "success_rate")

    def tables_and_rows(*flags):
        assert cli("report", two_methods, *flags, "--out", tmp_path / "t.tex") == 0
        text = (tmp_path / "t.tex").read_text("utf-8")
        return [text.count(part) for part in (r"\toprule", "{test} & {3} & {20}", "{training}")]

    assert tables_and_rows() == [1, 2, 0]
    assert tables_and_rows("--all-tables") == [4, 4, 4]


def test_latex_escapes_what_it_would_run(two_methods, tmp_path):
    assert cli("report", two_methods, "--all-tables", "--out", tmp_path / "t.tex") == 0
    text = (tmp_path / "t.tex").read_text("ascii")
    assert r"=a\_b \& 50\%" in text and r"\x" not in text and r"\toprule" in text


def test_a_group_is_not_told_apart_by_a_setting_that_it_has_no_use_for(tmp_path):
    write_log(tmp_path / "a", [1], meta_optimizer="adam")
    write_log(tmp_path / "b", [1], meta_optimizer="trpo", cg_steps=3)
    write_log(tmp_path / "c", [1], meta_optimizer="trpo", cg_steps=4)
    (groups,) = compare([tmp_path]).values()
    assert [set(label.split(", ")[1:]) for label in groups] == [
        {"meta_optimizer=adam"},
        {"meta_optimizer=trpo", "cg_steps=3"},
        {"meta_optimizer=trpo", "cg_steps=4"},
    ]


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
    assert "| 1: -1.00; 2: -2.00 " in printed.out


def test_a_tree_is_a_tidy_table(two_methods):
    logs, final = (pd.DataFrame(tidy(two_methods, final=flag)) for flag in (False, True))
    assert logs.groupby("algo")["Average/SuccessRate"].max().to_dict() == {
        "maml": 0.4,
        "sgmrl": 0.3,
    }
    adapted = final.query("algo == 'maml' and adaptation_episodes == 20 and `class` == 'a'")
    assert adapted["success"].tolist() == [0, 0.2, 0.4]


@pytest.mark.parametrize("name", ["Average", "MetaTest", "PreAdaptation/Average", "(task) x"])
def test_a_class_keeps_its_figures_whatever_it_is_called(name, tmp_path, report):
    scores = [Scores(*np.ones((2, 1)), np.zeros(1), np.array([won])) for won in (True, False)]
    columns = performance_columns([name, "other"], scores, scores)
    tables = report(write_log(tmp_path / "run", [1], {k: [v] for k, v in columns.items()}))
    assert [name, "100% → 100%"] in tables["Success by class"]
    assert [(row[1], row[5]) for row in tables["Success"]] == [("training", "50.0%")]


def test_the_default_report_is_the_test_tasks_in_the_chosen_measures(two_methods):
    for run in two_methods.glob("*/*"):
        write_evaluation(run, [0, 1], "success_rate")
    for measure, tables in ((None, 2), ("return", 1)):
        lines = str(metarl.report(two_methods, measure=measure)).splitlines()
        rows = [line.split("|")[2].strip() for line in lines if line.startswith("| maml")]
        assert rows == ["test"] * tables


def test_a_method_with_memory_has_numbered_episodes(tmp_path):
    write_log(tmp_path / "run", [1], algo="rl2", trial_episodes=3)
    text = str(metarl.report(tmp_path))
    assert "| Episode 1 " in text and "| Episode 3 " in text and "Before" not in text


def test_tiny_returns_keep_their_digits(tmp_path, report):
    assert report(write_log(tmp_path / "run", [-1.25e-8]))["Return"][0][5] == "-1.25e-08"
