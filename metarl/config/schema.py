"""`config.json`: the run's own settings, and beside them those of its algorithm and policy."""

import functools
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from metarl.config.migrations import VERSION, migrate_config
from metarl.envs.settings import EnvSettings
from metarl.errors import UsageError
from metarl.inputs.json_files import read_json
from metarl.inputs.settings import Settings, setting

# The setting that names each part of a run. Its constructor's arguments are in `<part>_args`.
PARTS = {"env": "benchmark", "algo": "algo", "policy": "policy", "view": "view"}


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings(Settings):
    """What is trained."""

    algo: str = setting("sgmrl", "an algorithm's name or module:Class")
    policy: str = setting("mlp", "a policy's name or module:Class: the algorithm's own by default")
    view: str | None = setting(None, "a view's name or module:Class: the benchmark's by default")
    iterations: int = setting(100, "meta-updates in all", least=1)
    training_tasks: int | None = setting(
        None, "train on a fixed set of this many tasks, and not on new draws", least=1
    )
    init_from: str | None = setting(None, "start from the weights in this run folder")
    algo_args: dict[str, Any] = setting({}, "further arguments of the algorithm's constructor")
    view_args: dict[str, Any] = setting({}, "further arguments of the view's constructor")
    policy_args: dict[str, Any] = setting({}, "further arguments of the policy's constructor")


@dataclass(frozen=True, kw_only=True)
class RunnerSettings(Settings):
    """Where it runs."""

    seed: int = setting(1, "source of all randomness", least=0, most=2**32 - 1)
    workers: int | None = setting(None, "cores to use: by default all usable ones", least=1)
    device: str = setting("cpu", "torch device of the meta-update")
    memory_gb: float | None = setting(
        None, "memory that the run may count on: by default what is free", above=0
    )
    ray_address: str | None = setting(None, "sample on the Ray cluster at this address")


MACHINE = RunnerSettings.kinds().keys() - {"seed"}  # they change no result, and a resume drops them


@dataclass(frozen=True, kw_only=True)
class MetaTestSettings(Settings):
    """Meta-tests."""

    evaluate_every: int = setting(10, "iterations between meta-tests; 0 for none at all", least=0)
    test_goals: int = setting(10, "test tasks per class in a meta-test", least=1)
    final_test_goals: int = setting(40, "the same for the test that ends a run", least=1)
    val_goals: int | None = setting(
        None,
        "the same on val, which chooses best.pt: by default only for a val of your own",
        least=0,
    )
    adaptation_episodes: int | None = setting(
        None, "episodes per adaptation step in a test: as in training by default", least=1
    )
    tries: int = setting(
        0, "adaptation episodes spent on deterministic variations, to keep the best", least=0
    )
    cut_adaptation: bool = setting(
        False, "in a test, adapt on episodes cut to --train-episode-length; whole ones still score"
    )
    test_episodes: int = setting(3, "episodes that score the adapted policy on a task", least=1)
    scoring: Literal["mode", "sample"] | None = setting(
        None, "actions of the episodes that score: the benchmark's own by default"
    )
    extra_step_scale: float = setting(
        1.0, "factor on α in a test's steps beyond those of training", least=0
    )


@dataclass(frozen=True, kw_only=True)
class RunSettings(MetaTestSettings, RunnerSettings, ExperimentSettings, EnvSettings):
    """The settings of any run, whatever its algorithm and policy."""


@dataclass(frozen=True, kw_only=True)
class Config(RunSettings):
    """All that defines a run, as flat attributes. Reading one imports none of the run's classes."""

    parts: Mapping[str, Any] = field(default_factory=dict)  # the algorithm's and the policy's
    unused: tuple[str, ...] = ()  # the settings without effect in this run
    env_digest: str | None = None  # of an environment that these settings cannot build

    @classmethod
    @functools.cache
    def kinds(cls) -> dict[str, Any]:
        return RunSettings.kinds()

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        parts = {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}
        own: dict[str, Any] = {
            k: parts.pop(k) for k in [*cls.kinds(), "unused", "env_digest"] if k in parts
        }
        parts.pop("format", None)
        return cls(**own, parts=parts)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["parts"][name]
        except KeyError:
            raise AttributeError(f"this run has no setting {name!r}") from None

    def as_dict(self, group: type[Settings] | None = None) -> dict[str, Any]:
        """All values, or those that belong to `group`."""
        values = super().as_dict() | dict(self.parts)
        return {k: v for k, v in values.items() if group is None or k in group.kinds()}

    @property
    def goals_seed(self) -> int:
        return self.seed if self.goal_seed is None else self.goal_seed

    def changed(self, **changes: Any) -> Self:
        return self.from_mapping(self.stored() | changes)

    def stored(self) -> dict[str, Any]:
        """What `config.json` and a checkpoint hold."""
        digest = {"env_digest": self.env_digest} if self.env_digest else {}
        return {"format": VERSION, **self.as_dict(), "unused": list(self.unused), **digest}


def differences(
    wanted: Mapping[str, Any], found: Mapping[str, Any], apart_from: Collection[str] = ()
) -> list[str]:
    """The settings in `wanted` that `found` has otherwise, as JSON holds them. Absent is None."""
    names = [name for name in wanted if name not in apart_from]
    pairs = ([wanted[name], found.get(name)] for name in names)
    as_json = (json.loads(json.dumps(pair, default=float), parse_constant=str) for pair in pairs)
    return [name for name, (ours, theirs) in zip(names, as_json, strict=True) if ours != theirs]


def read_config(path: Path) -> Config | None:
    """A run's `config.json` of any format, or None if it is another program's."""

    def interpret(values: Any) -> Config | None:
        if not isinstance(values, dict) or not {"benchmark", "algo"} <= values.keys():
            return None
        if not isinstance(values.get("unused", []), list):
            raise UsageError('"unused" must be a list of names')
        return Config.from_mapping(migrate_config(values))

    return read_json(path, interpret)
