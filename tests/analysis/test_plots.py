import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import metarl
from metarl import load_run
from tests.analysis.examples import cli, contents, refusal, train, write_evaluation, write_log


@pytest.fixture
def plot(tmp_path, monkeypatch):
    """Runs `metarl plot` in a scratch folder, and returns the figure that it saved."""
    saved, save = [], Figure.savefig

    def spy(figure, *arguments, **options):
        saved.append(figure)
        save(figure, *arguments, **options)

    def plot(*arguments):
        assert cli("plot", *arguments) == 0
        return saved[-1]

    monkeypatch.setattr(Figure, "savefig", spy)
    monkeypatch.chdir(tmp_path)
    return plot


def test_a_tree_and_a_bare_log_are_compared_under_names_that_stay_text(tmp_path, plot):
    for seed, rate in ((1, 0.2), (2, 0.6)):
        classes = {"$\\oops$/SuccessRate": [0, 0, rate], "_b/é/SuccessRate": [0, 0, 1]}
        write_log(tmp_path / "tree" / f"seed {seed}", [0, 1, 2 * seed], classes, seed=seed)
    (tmp_path / "_old, $\\x$.csv").write_text("TotalEnvSteps,Average/AverageReturn\n500,7\n")
    figure = plot("tree", "_old, $\\x$.csv")
    curves, classes = figure.axes
    assert [text.get_text() for text in figure.subfigs[0].legends[0].get_texts()] == [
        "sgmrl (2 seeds)",
        "_old, $\\x$.csv",
        "before adaptation",
        "after adaptation",
    ]
    assert figure.subfigs[1].legends[0].get_texts()[0].get_text() == "sgmrl (2 seeds, 20 episodes)"
    assert [(line.get_linestyle(), line.get_ydata().tolist()) for line in curves.lines] == [
        ("--", [-10, -9, -7]),
        ("-", [0, 1, 3]),
        ("-", [7]),
    ]
    assert [label.get_text() for label in classes.get_yticklabels()] == ["$\\oops$", "_b/é"]
    assert [bar.get_width() for bar in classes.patches] == pytest.approx([0.4, 1])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_benchmarks_get_panels_of_their_own(tmp_path, plot):
    write_log(tmp_path / "a", [1], benchmark="ml10")
    write_log(tmp_path / "b", [2], benchmark="ant-dir")
    figure = plot("a", "b", "--out", "both.svg")
    assert [part.get_suptitle() for part in figure.subfigs] == ["ml10", "ant-dir"]
    assert b"<svg" in (tmp_path / "both.svg").read_bytes()


def test_trajectories_are_the_episodes_of_an_adaptation(tmp_path, plot):
    run = load_run(train(tmp_path / "run", "corners"))
    panels = plot("run", "--trajectories", "--seed", 3).axes
    goals = {tuple(axes.lines[-1].get_xydata()[0]) for axes in panels}
    assert goals == {(2, 2), (-2, 2), (-2, -2), (2, -2)}
    adapted = run.sample((2, 2), test_episodes=10, seed=3).phases[-1].episodes
    np.testing.assert_array_equal(panels[0].lines[-3].get_xydata(), adapted.observations[-6:])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nowhere", "no file or folder nowhere"),
        ("empty", "no run in empty"),
        ("new", "no finished iteration"),
        ("run/config.json", "no column is named Iteration"),
        ("run --out run/curves.png", "run's own files"),
        ("run --out new/curves.png", "run's own files"),
        ("run --out empty", "is a folder"),
        ("run --out plot.docx", "must end in .png"),
        ("run --out run/config.json/plot.png", "cannot write"),
        ("run --panels train-retrun", "did you mean 'train-return'"),
        ("run --seed 2", "only with --trajectories"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    before = contents(write_log(tmp_path / "run", [1]))
    write_log(tmp_path / "new", [])
    (tmp_path / "empty").mkdir()
    assert cause in refusal(capsys, "plot", *arguments.split())
    assert contents(tmp_path / "run") == before


def test_panels_size_and_labels_can_be_chosen_and_a_pdf_embeds_truetype(tmp_path, plot):
    write_log(tmp_path / "run", [1, 2], {"Average/SuccessRate": [0, 1], "InnerKL": [3, 4]})
    flags = ["--panels", "InnerKL", "train-success", "--size", 5.5, 2, "--label", "sgmrl", "ours"]
    figure = plot("run", *flags, "--out", "paper.pdf")
    assert [axes.get_title() for axes in figure.axes] == ["InnerKL", "Success on training tasks"]
    assert figure.get_size_inches().tolist() == [5.5, 2]
    assert figure.subfigs[0].legends[0].get_texts()[0].get_text() == "ours"
    content = (tmp_path / "paper.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content


def test_a_test_curve_ends_with_the_final_test(tmp_path):
    folder = train(tmp_path / "run", flags="--iterations 3 --evaluate-every 5")
    (axes,) = metarl.plot(folder, panels=["test-return"]).axes
    steps = json.loads((folder / "evaluation.json").read_text())["steps"]
    assert [line.get_ydata()[1] for line in axes.lines] == [s["average_return"] for s in steps]


@pytest.mark.parametrize(("episodes", "last"), [(20, 9), (40, 3)])
def test_a_test_on_other_episodes_does_not_join_the_curve(tmp_path, episodes, last):
    run = write_log(tmp_path / "run", [0, 0, 0], {"MetaTest/Average/AverageReturn": [1, 2, 3]})
    write_evaluation(run, [0, 9], adaptation_episodes=episodes)
    (axes,) = metarl.plot(run, panels=["test-return"]).axes
    assert axes.lines[-1].get_ydata().tolist() == [1, 2, last]


def test_a_panel_of_two_points_is_drawn_only_on_request(tmp_path):
    run = write_log(tmp_path / "run", [0, 1, 2], {"MetaTest/Average/AverageReturn": [1, "", 3]})
    assert [axes.get_title() for axes in metarl.plot(run).axes] == ["Return on training tasks"]
    (axes,) = metarl.plot(run, panels=["test-return"]).axes
    assert axes.lines[0].get_ydata().tolist() == [1, 3]


def test_an_unfinished_seed_is_marked_and_has_bars_of_its_own(tmp_path):
    for seed, rates in ((1, [0, 0, 0.8]), (2, [0.2])):
        classes = {"a/SuccessRate": rates, "b/SuccessRate": rates}
        write_log(tmp_path / str(seed), rates, classes, seed=seed, iterations=3)
    figure = metarl.plot(tmp_path)
    curves, bars = ([t.get_text() for t in part.legends[0].get_texts()] for part in figure.subfigs)
    assert "1 unfinished" in curves[0] and "unfinished (1 of 3" in bars[1]
    assert [bar.get_width() for bar in figure.axes[-1].patches] == [0.8, 0.8, 0.2, 0.2]
