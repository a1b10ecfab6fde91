"""Finding the preset of a method on a benchmark."""

from typing import Any

from metarl.algos.registry import algorithm_name
from metarl.config.benchmark_presets import PRESETS, USERS, Preset
from metarl.config.method_presets import BY_ALGORITHM, BY_POLICY, ON_EVERY_BENCHMARK
from metarl.envs.registry import BENCHMARKS, is_metaworld, is_users
from metarl.errors import unknown_choice


def preset(
    benchmark: str,
    algo: str,
    env_args: Any = None,
    view: str | None = None,
    policy: str | None = None,
) -> Preset:
    """An `ml1-<class>` without a preset takes `ml1`'s. Users' environments share one too."""
    method = ON_EVERY_BENCHMARK.get(algo, {})
    if is_users(benchmark):
        # Nothing pays CAVIA for the noise that it explores with, and a context cannot raise it.
        return USERS | method | ({"min_std": 0.15} if algo == "cavia" else {})
    name = "ml1" if benchmark.startswith("ml1-") and benchmark not in PRESETS else benchmark
    own = BY_ALGORITHM.get(name, {})
    if algo == "varibad":  # it shares RL²'s PPO, and so starts from its settings
        dynamics_differ = name == "tabular" or name.endswith("-params") or is_metaworld(benchmark)
        method = method | own.get("rl2", {}) | {"decode_transitions": dynamics_differ}
    values = PRESETS.get(name, {}) | method | own.get(algo, {}) | BY_POLICY.get((name, policy), {})
    # Other classes may need what is idle in the benchmark's own, and a view renumbers it.
    if env_args or view not in (None, "raw", "scaled", "features"):
        values.pop("ignore_observations", None)
    return values


def preset_for(kind: Any, benchmark: str, algo: type | None = None, **changes: Any) -> Preset:
    """The share of a benchmark's preset that a policy, an algorithm or `MetaEvaluator` takes.

    With `algo`, a policy or an evaluator gets that algorithm's own values.
    """
    if not (benchmark in BENCHMARKS or is_metaworld(benchmark) or is_users(benchmark)):
        raise unknown_choice("benchmark", benchmark, [*BENCHMARKS, "module:Class"])
    values = preset(benchmark, algorithm_name(algo or kind))
    return {k: v for k, v in values.items() if k in kind.settings_class.kinds()} | changes
