"""From a benchmark's name to its task family, and back. MuJoCo loads only when it is chosen."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from metarl.envs.base import TaskFamily
from metarl.envs.grids import DarkRoom, Gridworld
from metarl.envs.points import Corners, Momentum, Navigation, Semicircle
from metarl.envs.settings import EnvSettings
from metarl.envs.tabular import Bandit, RandomMDPs, UniformArms
from metarl.errors import UsageError, unknown_choice
from metarl.inputs.arguments import arguments_of, construct, plain_share, require_arguments
from metarl.inputs.importing import import_class, import_path
from metarl.inputs.settings import flag
from metarl.spec import EnvSpec
from metarl.views import View

_NUMPY_FAMILIES: dict[str, Callable[..., TaskFamily]] = {
    "navigation": Navigation,
    "corners": Corners,
    "momentum": Momentum,
    "semicircle": Semicircle,
    "gridworld": Gridworld,
    "dark-room": DarkRoom,
    "bandit": Bandit,
    "arms": UniformArms,
    "tabular": RandomMDPs,
}
_LOCOMOTION = {
    "cheetah-dir": "half-cheetah: run forward or backward",
    "cheetah-vel": "half-cheetah: run at a hidden speed",
    "ant-dir": "ant: run forward or backward",
    "ant-vel": "ant: run at a hidden speed",
    "walker-dir": "two-legged walker: run forward or backward",
    "walker-vel": "two-legged walker: run at a hidden speed",
    "hopper-params": "hopper: run with hidden masses, damping and friction",
    "walker-params": "two-legged walker: the same",
}
_METAWORLD = {
    "ml1-<class>": "Meta-World: one class, such as ml1-reach, with held-out goals",
    "ml10": "Meta-World: 10 training classes, 5 held out",
    "ml25": "Meta-World: 25 training classes, 5 held out",
    "ml45": "Meta-World: 45 training classes, 5 held out",
    "mt10": "Meta-World: 10 classes with their goals visible, and none held out",
    "mt50": "Meta-World: the same for all 50",
}
BENCHMARKS: dict[str, str] = {
    "navigation": "the MAML paper's 2D point: reach a hidden goal, with a dense reward",
    "corners": "ProMP's 2D point: explore to find which corner pays",
    "momentum": "ProMP's 2D point with momentum: explore to find which corner pays",
    "semicircle": "PEARL's 2D point: search a half-circle for the goal, with a sparse reward",
    "gridworld": "VariBAD's 5 by 5 grid: search for the hidden goal, and stay on it",
    "dark-room": "the same in a 9 by 9 room, from its centre",
    "bandit": "ten arms: settle for the safe one, or explore for the one that always pays",
    "arms": "RL²'s bandits: five arms of unknown means, and ten pulls",
    "tabular": "random MDPs with 10 states and 5 actions",
    **_LOCOMOTION,
    **_METAWORLD,
}
VIEWS = {
    "scaled": "metarl.views:View",
    "raw": "metarl.views:RawView",
    "hand": "metarl.envs.metaworld.hand_view:HandView",
    "features": "metarl.envs.metaworld.features:FeaturesView",
}
# Settings that some families have, and the attribute and argument that each is to them.
_OPTIONS = {"engine": "engine", "reward_version": "reward_version", "env_revision": "revision"}


def is_users(benchmark: str) -> bool:
    """Whether it is a `module:Class`, or an id in Gymnasium's registry."""
    if benchmark in BENCHMARKS or is_metaworld(benchmark):
        return False
    from metarl.envs.adapters.named import full_id  # late, since it loads Gymnasium

    return bool(re.search(r":|-v\d+$", benchmark) or full_id(benchmark))


def is_metaworld(benchmark: str) -> bool:
    return ":" not in benchmark and (benchmark in _METAWORLD or benchmark.startswith("ml1-"))


def make_family(
    benchmark: Any,
    *,
    seed: int = 1,
    engine: str | None = None,
    max_episode_length: int | None = None,
    reward_version: str | None = None,
    revision: int | None = None,
    env_args: Mapping[str, Any] | None = None,
    log_info: Sequence[str] = (),
    view: str | type[View] | None = None,
    view_args: Mapping[str, Any] | None = None,
) -> TaskFamily:
    """Build a family from a name in `BENCHMARKS`, a `module:Class`, or an environment itself.

    `seed` fixes Meta-World's goal sets. The other arguments are settings of a run.
    """
    chosen = {"engine": engine, "reward_version": reward_version, "env_revision": revision}
    shared = {"max_episode_length": max_episode_length, "log_info": log_info}
    settings = EnvSettings.from_mapping(chosen | shared | {"env_args": dict(env_args or {})})
    arguments, is_own = (
        dict(settings.env_args),
        not isinstance(benchmark, str) or is_users(benchmark),
    )
    if max_episode_length is not None and not is_own:
        arguments["max_episode_length"] = settings.max_episode_length

    if is_own:
        from metarl.envs.adapters.named import own_family

        family = own_family(benchmark, arguments, settings.max_episode_length)
    elif is_metaworld(benchmark):
        from metarl.envs.metaworld import MetaWorldFamily

        options = {name: chosen.pop(name) for name in ("engine", "reward_version")}
        arguments = {"seed": seed} | {k: v for k, v in options.items() if v} | arguments
        family = construct(MetaWorldFamily, benchmark, **arguments)
    elif benchmark in _LOCOMOTION:
        from metarl.envs.locomotion import HiddenDynamics, Locomotion

        kind = HiddenDynamics if benchmark.endswith("-params") else Locomotion
        family = construct(kind, benchmark, **arguments)
    elif benchmark in _NUMPY_FAMILIES:
        family = construct(_NUMPY_FAMILIES[benchmark], **arguments)
    else:
        raise unknown_choice("benchmark", benchmark, [*BENCHMARKS, "module:Class"])

    for name, value in chosen.items():
        if value is not None:
            if getattr(family, _OPTIONS[name]) is None:
                owners = "corners, ml10 and the walkers" if name == "env_revision" else "Meta-World"
                raise UsageError(f"{flag(name)} applies only to {owners}, not to {family.name}")
            setattr(family, _OPTIONS[name], value)
    if settings.log_info:
        if not (is_own or family.engine == "stock"):
            raise UsageError(
                f"{benchmark} has no info entries: --log-info is for your own environment, and "
                "for Meta-World with --engine stock"
            )
        family.logged_info = settings.log_info
    set_view(family, view, view_args)
    return family


def set_view(
    family: TaskFamily, view: str | type[View] | None, arguments: Mapping[str, Any] | None
) -> None:
    """Replace the family's own view by a class, a name in `VIEWS` or a `module:Class`."""
    if view is None and not arguments:
        return
    kind: Any = view or view_name(family.spec)
    if isinstance(kind, str):
        if kind not in VIEWS and ":" not in kind:
            raise unknown_choice("view", kind, [*VIEWS, "module:Class"])
        kind = import_class(VIEWS.get(kind, kind), View, "--view")
    require_arguments(kind, family.spec, **arguments or {})
    spec = family.spec.through(kind, **arguments or {})
    shapes = [(1, spec.source.observation_size), (1,), (1, spec.view.state_size)]
    answer = spec.view.see(*map(np.zeros, shapes))
    expected = [(1, spec.observation_size), shapes[2]]
    if not isinstance(answer, tuple) or list(map(np.shape, answer)) != expected:
        raise UsageError(
            f"{kind.__name__}.see must return (K, size) inputs and a (K, state_size) state, and "
            f"its size is {spec.observation_size} and its state_size {spec.view.state_size}"
        )
    family.spec = spec


def view_name(spec: EnvSpec) -> str:
    """The inverse. Without bounds to scale to, the default view is the raw one."""
    if spec.view is None:
        return "scaled" if spec.action_bounds else "raw"
    return name_of_view(type(spec.view))


def name_of_view(kind: type) -> str:
    path = import_path(kind)
    return next((name for name in VIEWS if VIEWS[name] == path), path)


def family_origin(family: TaskFamily) -> tuple[str, dict[str, Any], str]:
    """The benchmark and the arguments that build `family` again, and what they leave out."""
    family = family.unwrapped
    kind, name, arguments = type(family), family.name, arguments_of(family)
    if family.origin is not None:
        name, arguments = family.origin
    elif kind.__module__.startswith("metarl."):
        arguments = own_arguments(name, arguments)
    else:  # a subclass may have inherited the name of a benchmark that it is not
        name = import_path(kind)
    arguments, obstacle = plain_share(kind.__name__, arguments)
    if not family.rebuilt_by_name:
        obstacle = f"nothing records how the script set up its {name.rpartition(':')[2]}"
    return name, arguments, obstacle


def own_arguments(benchmark: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A built-in family's arguments without those that are settings of a run."""
    stated = ("benchmark", "name", "seed", "max_episode_length", *_OPTIONS.values())
    return {k: v for k, v in arguments.items() if k not in stated or is_users(benchmark)}


def family_settings(family: TaskFamily, run_seed: int) -> dict[str, Any]:
    """The settings that a family decides, unless it is told."""
    spec, family = family.spec, family.unwrapped
    return {setting: getattr(family, key) for setting, key in _OPTIONS.items()} | {
        "log_info": family.logged_info,
        "view": view_name(spec),
        "view_args": View.of(spec).arguments,
        "goal_seed": None if family.seed == run_seed else family.seed,
        "max_episode_length": family.spec.max_episode_length,
    }


def seeds_share_goals(benchmark: str) -> bool:
    """Whether one seed's test goals may be another's training goals."""
    return benchmark.startswith("ml1-")


def require_unseen_goals(family: TaskFamily, benchmark: str, trained_seed: int) -> None:
    """Refuse weights that have trained on this family's test goals."""
    if benchmark == family.name and family.seed is not None and seeds_share_goals(benchmark):
        from metarl.envs.metaworld.benchmarks import require_unseen_test_goals

        require_unseen_test_goals(benchmark, family.seed, trained_seed)
