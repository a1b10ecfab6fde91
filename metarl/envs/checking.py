"""Trying an environment out: in full for `metarl check`, and briefly before a new run."""

import copy
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from metarl.envs.adapters.user import GymnasiumFamily
from metarl.envs.base import TaskFamily
from metarl.envs.registry import make_family
from metarl.envs.repeatability import begun, distinct, frozen_draw, unrepeatable
from metarl.envs.task_effect import task_effect
from metarl.errors import Misfits, RunError, UsageError, note, refusing_exit

# A frozen draw with no more different tasks than this is taken for a short list, meant as it is.
_SHORT_LIST = 16
# How many tasks are tried: by `metarl check`, and before a run.
_THOROUGH, _QUICK = 16, 6


def check_environment(benchmark: str, options: Mapping[str, Any]) -> list[str]:
    """Every fault found in whole episodes. `options` are arguments of `make_family`."""
    try:
        family = make_family(benchmark, **options)
    except Misfits as misfits:
        return misfits.each
    faults = [_frozen(family)] if frozen_draw(family) > _SHORT_LIST else []
    try:
        with refusing_exit(family.name):
            faults += unrepeatable(family)
            if isinstance(family, GymnasiumFamily):
                with closing(family):
                    _reset_in_every_split(family, _THOROUGH)
                    fault, doubt = task_effect(family, _THOROUGH)
                faults += [fault] if fault else []
                if doubt:
                    note(f"warning: {doubt}")
    except RunError as error:
        faults.append(str(error))
    return faults


def check_before_training(family: TaskFamily, has_tests: bool) -> None:
    """A quick look at a user's tasks. What may only cost exact repeats is a warning."""
    family = family.unwrapped
    if type(family).__module__.startswith("metarl.") and not isinstance(family, GymnasiumFamily):
        return
    with refusing_exit(family.name):
        frozen = has_tests and frozen_draw(family)
        if frozen > _SHORT_LIST:
            raise UsageError(f"{_frozen(family)}, or train with --evaluate-every 0")
        if frozen:
            note(f"warning: {_frozen(family)}")
        if isinstance(family, GymnasiumFamily):
            with closing(copy.copy(family)) as trial:  # so that the run's environments stay new
                _try_briefly(trial)


def _try_briefly(family: GymnasiumFamily) -> None:
    try:
        _reset_in_every_split(family, _QUICK)
        fault, _ = task_effect(family, _QUICK)
    except RunError as error:
        raise UsageError(str(error)) from None
    if fault:  # it can be trained on all the same, as one task
        note(f"warning: {fault}")
    if not family.copies_agree:
        note(
            f"warning: two copies of {family.name} differ for one task, seed and action, so a "
            "task's episodes may not share a goal: draw from self.np_random alone"
        )


def _reset_in_every_split(family: TaskFamily, count: int) -> None:
    """A reset refuses a space that has changed. About `count` tasks, and one of every class."""
    for split in family.splits:
        tasks = family.evaluation_tasks(split, count, family.split_rng(split, (0,)))
        for task in distinct(tasks[:: max(1, min(count, len(tasks) // count))]):
            with begun(family, task, 1):
                pass


def _frozen(family: TaskFamily) -> str:
    return (
        f"{family.name.rpartition(':')[2]}.sample_tasks returns the same tasks whatever the seed, "
        "so the test tasks are the training tasks: draw them from self.np_random"
    )
