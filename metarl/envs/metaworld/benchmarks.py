"""The classes and goals of each benchmark's splits."""

from collections.abc import Sequence

from metarl.envs.base import Split
from metarl.envs.metaworld.goals import GOAL_RANGES, Goal, draw_goals
from metarl.errors import UsageError, unknown_choice

CLASS_NAMES = tuple(GOAL_RANGES)
Classes = dict[Split, list[str]]

# Training and test classes, in Meta-World's order: one random stream serves a whole split.
_SUITES = {
    "ml10": (
        """
        reach push pick-place door-open drawer-close button-press-topdown peg-insert-side
        window-open sweep basketball
        """,
        "drawer-open door-close shelf-place sweep-into lever-pull",
    ),
    "ml25": (
        """
        reach push pick-place door-open drawer-open drawer-close button-press-topdown
        peg-insert-side window-open window-close coffee-pull pick-out-of-hole disassemble
        pick-place-wall basketball stick-pull button-press-wall faucet-open door-lock lever-pull
        sweep-into faucet-close coffee-button button-press-topdown-wall dial-turn
        """,
        "basketball door-close shelf-place sweep button-press",
    ),
    "ml45": (
        """
        assembly basketball button-press-topdown button-press-topdown-wall button-press
        button-press-wall coffee-button coffee-pull coffee-push dial-turn disassemble door-close
        door-open drawer-close drawer-open faucet-open faucet-close hammer handle-press-side
        handle-press handle-pull-side handle-pull lever-pull pick-place-wall pick-out-of-hole
        push-back pick-place plate-slide plate-slide-side plate-slide-back plate-slide-back-side
        peg-insert-side peg-unplug-side soccer stick-push stick-pull push-wall push reach-wall
        reach shelf-place sweep-into sweep window-open window-close
        """,
        "bin-picking box-close hand-insert door-lock door-unlock",
    ),
}
_MT10 = """
    reach push pick-place door-open drawer-open drawer-close button-press-topdown peg-insert-side
    window-open window-close
"""
_MT50 = """
    assembly basketball bin-picking box-close button-press-topdown button-press-topdown-wall
    button-press button-press-wall coffee-button coffee-pull coffee-push dial-turn disassemble
    door-close door-lock door-open door-unlock hand-insert drawer-close drawer-open faucet-open
    faucet-close hammer handle-press-side handle-press handle-pull-side handle-pull lever-pull
    pick-place-wall pick-out-of-hole pick-place plate-slide plate-slide-side plate-slide-back
    plate-slide-back-side peg-insert-side peg-unplug-side soccer stick-push stick-pull push
    push-wall push-back reach reach-wall shelf-place sweep-into sweep window-open window-close
"""
MULTITASK = {"mt10": (_MT10, _MT10), "mt50": (_MT50, _MT50)}
_SUITES |= MULTITASK
NEW_CLASS_SUITES = ("ml10", "ml25", "ml45")
# ML10's val by revision. It is ours, to tune on: in neither ML10 nor ML45's test set.
_ML10_VAL = {
    1: ["window-close", "faucet-open", "plate-slide", "coffee-push", "reach-wall"],
    2: [c for c in _SUITES["ml45"][0].split() if c not in " ".join(_SUITES["ml10"]).split()],
}


def check_benchmark(benchmark: str) -> None:
    """Raise `UsageError` unless `benchmark` is a suite or ml1-<class>."""
    if benchmark.startswith("ml1-"):
        if (name := benchmark.removeprefix("ml1-")) not in CLASS_NAMES:
            raise unknown_choice("Meta-World class", name, CLASS_NAMES)
    elif benchmark not in _SUITES:
        raise unknown_choice("Meta-World benchmark", benchmark, [*_SUITES, "ml1-<class>"])


def check_seed(seed: int) -> None:
    """Raise `UsageError` unless NumPy's legacy generator takes `seed` and, for ML1, the next."""
    if not 0 <= seed < 2**32 - 1:
        raise UsageError(f"a Meta-World seed must be from 0 to {2**32 - 2}, not {seed}")


def caveats(benchmark: str, classes: Classes) -> tuple[str, ...]:
    """What a reader of the benchmark's held-out figures must know."""
    if benchmark in MULTITASK:
        return (f"{benchmark.upper()} shows the goal, and tests on its training goals.",)
    if benchmark.startswith("ml1-"):
        return ("ML1's test goals for one seed are its training goals for the next seed.",)
    shared = ", ".join(name for name in classes["test"] if name in classes["train"])
    return (f"This benchmark also trains on {shared}: only its goals are held out.",) * bool(shared)


def require_unseen_test_goals(benchmark: str, seed: int, trained_seed: int) -> None:
    """ML1's test goals for a seed are its training goals for the next."""
    if benchmark.startswith("ml1-") and seed + 1 == trained_seed:
        raise UsageError(
            f"the test goals of {benchmark} for seed {seed} are those that the first run trained "
            f"on: use its --goal-seed, {trained_seed}"
        )


def benchmark_classes(
    benchmark: str, revision: int = 2, **chosen: str | Sequence[str] | None
) -> Classes:
    """Each split's classes: those chosen for it, or else the benchmark's.

    Where there are no other classes to tune on, val has new goals of the training classes.
    """
    train, test = _SUITES.get(benchmark) or [benchmark.removeprefix("ml1-")] * 2
    own = {split: _class_list(names) for split, names in chosen.items() if names is not None}
    train_classes, test_classes = own.get("train", train.split()), own.get("test", test.split())
    spare = [name for name in _ML10_VAL[revision] if name not in {*train_classes, *test_classes}]
    val = own.get("val") or (spare if benchmark == "ml10" else None) or train_classes
    return {"train": train_classes, "val": val, "test": test_classes}


def benchmark_goals(
    benchmark: str, seed: int, classes: Classes | None = None
) -> dict[Split, dict[str, list[Goal]]]:
    """The goals of `metaworld.ML10(seed=seed)` and its like, by split and class."""
    usual = benchmark_classes(benchmark)
    classes = classes or usual
    seeds = dict.fromkeys(classes, seed)
    # One seed would give a class the same goals in two splits.
    if benchmark.startswith("ml1-") or (
        classes["test"] != usual["test"] or classes["train"] != usual["train"]
    ):
        seeds["test"] = seed + 1
    if {*classes["val"]} & {*classes["train"], *classes["test"]}:
        seeds["val"] = (seed + 2**31) % 2**32
    return {split: draw_goals(names, seeds[split]) for split, names in classes.items()}


def _class_list(names: str | Sequence[str]) -> list[str]:
    """From a list, or from text with commas or spaces."""
    words = names.replace(",", " ").split() if isinstance(names, str) else names
    if not (isinstance(words, list | tuple) and words):
        raise UsageError(f"a Meta-World split needs a list of classes, not {names!r}")
    classes = [str(name).removesuffix("-v3") for name in words]
    for name in classes:
        if name not in CLASS_NAMES:
            raise unknown_choice("Meta-World class", name, CLASS_NAMES)
    return list(dict.fromkeys(classes))
