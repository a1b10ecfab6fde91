import gc

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from metarl.runs.logs.csv_reader import Progress
from metarl.runs.logs.curves import draw_curves, save_run_curves


def log(returns, name="Average/AverageReturn", steps_per_row=100):
    rows = np.arange(len(returns), dtype=float)
    return Progress(
        {"Iteration": rows, "TotalEnvSteps": steps_per_row * (rows + 1), name: np.array(returns)}
    )


def drawn(groups):
    figure = Figure()
    draw_curves(figure, groups)
    return figure.axes


def test_seeds_share_a_band_as_far_as_the_shortest_goes():
    (axes,) = drawn({"maml": [log([0.0, 2.0]), log([4.0, 8.0, 9.0], steps_per_row=200)]})
    mean, longer_seed = (line.get_xydata().tolist() for line in axes.lines)
    assert mean == [[150, 2], [300, 5]]
    assert longer_seed == [[400, 8], [600, 9]]
    corners = {tuple(point) for point in axes.collections[0].get_paths()[0].vertices}
    assert corners == {(150, 0), (150, 4), (300, 2), (300, 8)}


def test_meta_tests_are_joined_across_the_rows_without_one():
    (axes,) = drawn({"": [log([1.0, np.nan, 3.0], "MetaTest/Average/AverageReturn")]})
    assert axes.get_title() == "Return on test tasks"
    assert axes.lines[0].get_xydata().tolist() == [[100, 1], [300, 3]]


def test_an_own_algorithm_gets_its_own_columns_by_iteration():
    (axes,) = drawn({"": [log([5.0, 6.0], "Loss", steps_per_row=0)]})
    assert (axes.get_title(), axes.get_xlabel()) == ("Loss", "iteration")
    assert axes.lines[0].get_xydata().tolist() == [[0, 5], [1, 6]]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Iteration,TotalEnvSteps\n",
        "Iteration,$\\broken$,Mood\n0,inf,calm\n1,2,1.5\n",
        "Iteration,Average/SuccessRate\n0,high\n",
    ],
)
def test_any_log_gives_a_picture_and_leaves_no_figure(tmp_path, text):
    def figures():
        gc.collect()
        return sum(type(thing) is Figure for thing in gc.get_objects())

    (tmp_path / "progress.csv").write_text(text)
    before = figures()
    save_run_curves(tmp_path)
    assert figures() <= before
    assert {path.name for path in tmp_path.iterdir()} == {"progress.csv", "curves.png"}
    with Image.open(tmp_path / "curves.png") as picture:
        assert np.asarray(picture).std() > 0
