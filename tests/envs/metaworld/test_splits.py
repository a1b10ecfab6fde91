"""The val split, chosen classes, and the benchmarks that show their goals."""

import metaworld
import numpy as np
import pytest

from metarl import MetaEvaluator, RunError, UsageError, make_family
from metarl.envs.metaworld import family as family_module
from metarl.envs.metaworld import from_stock_task, to_stock_task
from metarl.envs.metaworld.benchmarks import benchmark_classes
from tests.envs.metaworld.episodes import LONG, expert_actor, replay, stock_episodes


def names(family, split):
    return list(dict.fromkeys(task.name for task in family.tasks(split)))


def test_ml10s_val_classes_are_in_neither_ml10_nor_ml45s_test_set():
    suites = metaworld.env_dict
    tested = {name for s in (suites.ML10_V3, suites.ML45_V3) for name in s["test"]}
    val = names(make_family("ml10"), "val")
    assert len(val) == 30 and not {*val} & {*tested, *suites.ML10_V3["train"]}


@pytest.mark.parametrize(
    ("benchmark", "chosen"),
    [("ml1-push", {}), ("ml45", {}), ("ml10", {"train": "push", "val": "push", "test": ["push"]})],
)
def test_no_goal_is_in_two_splits(benchmark, chosen):
    family = make_family(benchmark, env_args=chosen)
    train, val, test = ({*family.tasks(split)} for split in ("train", "val", "test"))
    assert val and not (train & val or train & test or val & test)


def test_classes_can_be_chosen_for_each_split():
    family = make_family("ml10", env_args={"train": "reach, push-v3", "test": ["faucet-open"]})
    assert (names(family, "train"), names(family, "test")) == (
        ["reach-v3", "push-v3"],
        ["faucet-open-v3"],
    )
    assert "faucet-open-v3" not in names(family, "val")
    with pytest.raises(UsageError, match="did you mean 'push'"):
        make_family("ml10", env_args={"train": "psuh"})


def test_overlaps_are_printed_with_the_figures_and_scoring_takes_the_mode():
    assert "basketball" in make_family("ml25").caveats[0]
    assert "next seed" in make_family("ml1-reach").caveats[0]
    assert not make_family("ml10").caveats
    assert MetaEvaluator().scoring(make_family("ml10")) == "mode"


def test_the_multitask_classes_are_metaworlds():
    assert names(make_family("mt10"), "train") == list(metaworld.env_dict.MT10_V3)
    assert names(make_family("mt50"), "train") == list(metaworld.env_dict.MT50_V3)


@pytest.mark.slow
@pytest.mark.parametrize("name", benchmark_classes("mt50" if LONG else "mt10")["train"])
def test_a_visible_goal_is_where_stock_shows_it(name):
    family = make_family("mt50", env_args={"train": name})
    task = from_stock_task(to_stock_task(family.tasks("train")[0]))
    stock = stock_episodes(
        task, [expert_actor(task, np.random.default_rng(0), 0.1)], 120 if LONG else 20
    )
    assert stock.observations[..., -3:].any(-1).all()
    ours = replay(family, task, stock.actions)
    np.testing.assert_allclose(ours.observations, stock.observations, rtol=0, atol=1e-6)


def test_a_task_is_never_run_with_its_goal_zeroed_or_leaked():
    hiding, showing = make_family("ml10"), make_family("mt10")
    for family, other in ((hiding, showing), (showing, hiding)):
        task = family.as_task(to_stock_task(other.tasks("train")[0]))
        with pytest.raises(UsageError, match=r"reach-v3 task \w+ its goal"):
            family.start(task, 1, np.random.default_rng(0))


def test_the_stock_engine_shows_a_goal_from_its_first_task_on():
    family = make_family("mt10", engine="stock")
    env = family.start(family.tasks("train")[0], 1, np.random.default_rng(0))
    assert env.reset()[0, -3:].any()


@pytest.mark.pinned("mujoco")
def test_a_node_with_another_mujoco_says_so(monkeypatch):
    family, version = make_family("ml1-reach"), family_module.version
    monkeypatch.setattr(family_module, "version", lambda p: "3.9" if p == "mujoco" else version(p))
    with pytest.raises(RunError, match=r"has mujoco 3\.9 \(only 3\.3\.0\)"):
        family.start(family.tasks("train")[0], 1, np.random.default_rng(0))
