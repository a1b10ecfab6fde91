"""From a benchmark's name to its task family. MuJoCo and Gymnasium load only when chosen."""

from collections.abc import Callable
from typing import Any

from metarl.envs.base import TaskFamily
from metarl.envs.points import Corners, Navigation
from metarl.envs.tabular import Bandit, RandomMDPs
from metarl.errors import UsageError, unknown_choice
from metarl.importing import import_object

_NUMPY_FAMILIES: dict[str, Callable[..., TaskFamily]] = {
    "navigation": Navigation,
    "corners": Corners,
    "bandit": Bandit,
    "tabular": RandomMDPs,
}
_LOCOMOTION = {
    "cheetah-dir": "half-cheetah: run forward or backward",
    "cheetah-vel": "half-cheetah: run at a hidden speed",
    "ant-dir": "ant: run forward or backward",
    "ant-vel": "ant: run at a hidden speed",
    "walker-dir": "two-legged walker: run forward or backward",
    "walker-vel": "two-legged walker: run at a hidden speed",
}
_METAWORLD = {
    "ml1-<class>": "Meta-World: one class, such as ml1-reach, with held-out goals",
    "ml10": "Meta-World: 10 training classes, 5 held out",
    "ml25": "Meta-World: 25 training classes, 5 held out",
    "ml45": "Meta-World: 45 training classes, 5 held out",
}
BENCHMARKS: dict[str, str] = {
    "navigation": "the MAML paper's 2D point: reach a hidden goal, with a dense reward",
    "corners": "ProMP's 2D point: explore to find which corner pays",
    "bandit": "ten arms: settle for the safe one, or explore for the one that always pays",
    "tabular": "random MDPs with 10 states and 5 actions",
    **_LOCOMOTION,
    **_METAWORLD,
}


def make_family(
    benchmark: str,
    *,
    seed: int = 1,
    engine: str | None = None,
    max_episode_length: int | None = None,
) -> TaskFamily:
    """Build a family from a name in `BENCHMARKS`, or from `module:Class`.

    `seed` fixes Meta-World's goal sets and `engine` picks its simulator loop. Left out,
    `max_episode_length` is the benchmark's own.
    """
    if max_episode_length is not None and max_episode_length < 1:
        raise UsageError(f"--max-episode-length must be at least 1, not {max_episode_length}")
    horizon = {} if max_episode_length is None else {"max_episode_length": max_episode_length}
    is_users = ":" in benchmark
    if not is_users and (benchmark in _METAWORLD or benchmark.startswith("ml1-")):
        return _make_metaworld(benchmark, seed, engine, horizon)
    if not is_users and benchmark not in BENCHMARKS:
        raise unknown_choice("benchmark", benchmark, [*BENCHMARKS, "module:Class"])
    if engine is not None:
        raise UsageError(f"--engine applies only to Meta-World benchmarks, not to {benchmark}")
    if is_users:
        from metarl.envs.user import as_family

        return as_family(
            import_object(benchmark), name=benchmark, max_episode_length=max_episode_length
        )
    if benchmark in _LOCOMOTION:
        from metarl.envs.locomotion import Locomotion

        return Locomotion(benchmark, **horizon)
    return _NUMPY_FAMILIES[benchmark](**horizon)


def _make_metaworld(
    benchmark: str, seed: int, engine: str | None, horizon: dict[str, Any]
) -> TaskFamily:
    from metarl.envs.metaworld import MetaWorldFamily

    # The family itself refuses an unknown engine or ML1 class, and lists the valid ones.
    return MetaWorldFamily(benchmark, seed=seed, engine=engine or "batched", **horizon)
