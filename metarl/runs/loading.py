"""`load_run`: from a run folder to a `TrainedRun`."""

import copy
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from metarl.config.building import as_seen_by, build_family
from metarl.config.schema import Config, MetaTestSettings
from metarl.envs.base import TaskFamily
from metarl.envs.registry import family_origin
from metarl.envs.settings import EnvSettings
from metarl.errors import UsageError, unknown_choice
from metarl.evaluation.meta_evaluator import MetaEvaluator
from metarl.evaluation.trained_run import TrainedRun
from metarl.inputs.importing import is_definition
from metarl.inputs.settings import flag
from metarl.runs.checkpoints import Checkpoint, load_best, load_checkpoint
from metarl.runs.logs.csv_writer import ProgressCsv
from metarl.runs.metadata import warn_of_other_versions
from metarl.runs.restoring import adopt_stored_defaults, rebuild
from metarl.seeding import Stream, generator, get_seed, seeded_globals, set_seed
from metarl.spec import EnvSpec


def load_run(
    folder: str | os.PathLike[str],
    *,
    env: Any = None,
    algo: Any = None,
    policy: Any = None,
    view: Any = None,
    untrained: bool = False,
    best: bool = False,
    simulator: bool = True,
    **changes: Any,
) -> TrainedRun:
    """Load a run on the CPU: its last weights, its `best` on val, or its seed's `untrained` ones.

    `env`, and the classes `algo`, `policy` and `view`, stand in for those that cannot be imported.
    A `functools.partial` of a class brings the arguments that are not plain data. Without a
    `simulator` no environment is built. `changes` are settings to test under, such as `env_args`.
    A run of format 1 always builds its environment, since its checkpoint lacks the sizes.
    """
    folder, shift = Path(folder), None
    checkpoint = load_best(folder) if best else load_checkpoint(folder)
    config, callers_seed = _changed(checkpoint.config, changes), get_seed()
    # Building a run seeds the global generators, which belong to the caller.
    with seeded_globals(generator((config.seed,))):
        try:
            if not simulator and checkpoint.spec:
                env = _NoSimulator(EnvSpec(**checkpoint.spec))
            elif env is not None:
                env, shift = _given_family(env, checkpoint, config, changes)
                env = as_seen_by(config, env)
            elif "benchmark" in changes:
                env = build_family(config.changed(view=None, view_args={}))
            parts = {"env": env, "algo": algo, "policy": policy, "view": view}
            built, family = rebuild(folder, checkpoint, config, **parts, untrained=untrained)
        finally:
            set_seed(callers_seed)
    if "inner_lr" in changes:
        built.set_rates(inner_lr=changes["inner_lr"])
    if untrained and simulator:
        built.prepare_untrained(family, (config.seed, Stream.TRAINING, 0))
    warn_of_other_versions(folder)
    evaluator = MetaEvaluator(**config.as_dict(MetaTestSettings))
    iterations = 0 if untrained else checkpoint.iteration
    history = ProgressCsv(checkpoint.progress).values()
    changes |= {"untrained": untrained, "best": best} | ({"env": shift} if shift else {})
    return TrainedRun(config, iterations, built, family, evaluator, folder, history, changes)


class _NoSimulator(TaskFamily):
    name = "the run"

    def __init__(self, spec: EnvSpec) -> None:
        from metarl.envs.adapters.spaces import flatten, space_of  # late, since it loads Gymnasium

        self.spec = replace(spec, flatten=spec.layout and partial(flatten, space_of(spec.layout)))

    def sample_tasks(self, *args: Any, **kwargs: Any) -> Any:
        raise UsageError("the run was loaded with simulator=False: use run.adapt_from(episodes)")

    start = sample_tasks


def _changed(config: Config, changes: Mapping[str, Any]) -> Config:
    free = [*EnvSettings.kinds(), "inner_lr", "memory_gb"]
    for name in changes.keys() - free:
        raise unknown_choice("setting to test under", name, free)
    if changes.get("benchmark", config.benchmark) != config.benchmark:
        config = config.changed(**EnvSettings().as_dict(), scoring=None)
    arguments = {"env_args": config.env_args | changes.get("env_args", {})}
    return config.changed(**{"memory_gb": None, **changes, **arguments})


def _given_family(
    env: Any, checkpoint: Checkpoint, config: Config, changes: Mapping[str, Any]
) -> tuple[TaskFamily, str | None]:
    """`env` as a family, and a name for it if it is not the one that the run trained on."""
    from metarl.envs.adapters.digest import digest  # late, since these load Gymnasium
    from metarl.envs.adapters.inspection import is_factory
    from metarl.envs.adapters.user import as_family

    def family_of(env: Any, arguments: Mapping[str, Any]) -> TaskFamily:
        env = partial(env, **arguments) if arguments else env
        family = copy.copy(as_family(env, max_episode_length=config.max_episode_length))
        adopt_stored_defaults(config, family)
        return family

    taken = {"max_episode_length", *["env_args"] * is_factory(env)}
    for name in sorted(EnvSettings.kinds().keys() - taken):
        if changes.get(name) not in (None, {}):
            raise UsageError(f"{flag(name)} cannot change the environment that is given as env=")
    trained, kind = checkpoint.config, env if is_definition(env) else type(env)
    is_namesake = re.split("[:.]", trained.benchmark)[-1] == kind.__name__
    is_bare = is_namesake and kind is env
    family = family_of(env, config.env_args if is_bare else changes.get("env_args", {}))
    if trained.env_digest:
        is_same = digest(family) == trained.env_digest
        if is_bare and not (is_same or changes.get("env_args")):
            raise UsageError(
                f"the run did not train on a plain {kind.__name__}(), and "
                f"{checkpoint.obstacles['env']}: give env= as it was then"
            )
    elif is_bare or "env" in checkpoint.obstacles:  # formats 1 and 2 have nothing to compare with
        is_same = True
    elif is_namesake:
        is_same = digest(family) == digest(family_of(kind, trained.env_args))
    else:
        is_same = family_origin(family) == (trained.benchmark, trained.env_args, "")
    return family, None if is_same else f"{family.name.rpartition(':')[2]} {digest(family)}"
