"""An environment from its name: `module:Class`, or the id that Gymnasium has it under."""

import copy
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs import registration

from metarl.envs.adapters.inspection import refuse_vector
from metarl.envs.adapters.user import as_family
from metarl.envs.adapters.vetting import require_environment
from metarl.envs.base import TaskFamily
from metarl.errors import UsageError
from metarl.inputs.arguments import require_arguments
from metarl.inputs.importing import import_module, import_object, import_path, is_definition


def own_family(env: Any, arguments: dict[str, Any], horizon: int | None) -> TaskFamily:
    """`env` is an environment, its `module:Name`, or a Gymnasium id, maybe after `module:`."""
    if isinstance(env, str):
        name, (module, _, rest) = env, env.rpartition(":")
        is_member = bool(module) and hasattr(import_module(module, name), rest)
        if module and rest.isidentifier() and (is_member or not full_id(rest)):
            env = import_object(name)
            require_environment(env, name, has_arguments=bool(arguments))
            env = _with_arguments(env, arguments)
        else:
            env = partial(_make, module, full_id(rest) or rest, arguments)
    elif is_definition(env):
        name, env = import_path(env), _with_arguments(env, arguments)
    elif arguments:
        raise UsageError(f"--env-args goes to a class or a function, not a {type(env).__name__}")
    else:
        return copy.copy(as_family(env, max_episode_length=horizon))
    family = as_family(env, name=name, max_episode_length=horizon)
    family.origin = (name, arguments)
    return family


def _with_arguments(env: Any, arguments: dict[str, Any]) -> Any:
    if not arguments:
        return env
    require_arguments(env, **arguments)
    return partial(env, **arguments)


def full_id(name: str) -> str | None:
    """The id that Gymnasium has `name` under: without a version, the highest."""
    specs = [spec for spec in gymnasium.registry.values() if name in (spec.id, _unversioned(spec))]
    return max(specs, key=lambda spec: spec.version or 0).id if specs else None


def _unversioned(spec: registration.EnvSpec) -> str:
    return registration.get_env_id(spec.namespace, spec.name, None)


def _make(module: str, env_id: str, arguments: dict[str, Any], render_mode: Any = None) -> Any:
    if module:  # in a worker too
        import_module(module, f"{module}:{env_id}")
    make = partial(gymnasium.make, _spec(env_id, arguments), disable_env_checker=True, **arguments)
    if render_mode is None:
        return make()
    # An entry point that takes **kwargs shows only when called whether it takes a mode.
    with suppress(TypeError), warnings.catch_warnings(action="ignore"):
        return make(render_mode=render_mode)
    env = make()
    env.unwrapped.render_mode = render_mode
    return env


def _spec(env_id: str, arguments: dict[str, Any]) -> registration.EnvSpec:
    """What would end `gymnasium.make` in a traceback is refused here."""
    try:
        spec = gymnasium.spec(env_id)
    except gymnasium.error.Error as error:
        raise UsageError(f"{error} For one of your own, write module:{env_id}") from None
    if (entry := spec.entry_point) is None:
        raise UsageError(f"{env_id} is only a vector environment: register a single one")
    factory = registration.load_env_creator(entry) if isinstance(entry, str) else entry
    refuse_vector(factory)
    own = {key: value for key, value in arguments.items() if key != "max_episode_steps"}
    require_arguments(factory, **spec.kwargs | own)
    return spec
