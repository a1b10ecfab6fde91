"""The flags of `train` and `sweep`. All are accepted, and the help shows those that apply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from metarl.algos import find_algorithm
from metarl.cli.flags import Parser, add_settings
from metarl.config.resolving import BUILT_IN, OWN_CHOICES, groups_for, resolve_config
from metarl.inputs.settings import Settings

EVERYDAY = (
    *("algo", "seed", "iterations", "workers"),
    *("meta_batch_size", "episodes_per_task", "inner_steps", "inner_lr", "hidden_sizes"),
)
_OWN_ENVIRONMENT = "module:Class"


def add_run_flags(
    parser: Parser,
    arguments: Sequence[str],
    groups: Sequence[type[Settings]],
    runs: Callable[[dict[str, Any]], Sequence[Mapping[str, Any]]],
    *,
    as_text: bool = False,
) -> None:
    """`groups` are the chosen classes' settings. `runs` gives each run's from the parsed flags."""
    accepted, helps = [*BUILT_IN, *groups], {}
    if {"-h", "--help"} & set(arguments):
        scout = parser.blank()
        scout.add_argument("benchmark", nargs="?")
        scout.add_argument("--config")
        scout.add_argument("--out")
        names = {name for group in accepted for name in group.kinds()} - {"benchmark"}
        add_settings(scout, accepted, names, as_text=as_text)
        flags = vars(scout.parse_known_args(arguments)[0])
        flags.pop("out", None)
        chosen = runs(flags)
        helps = _helps(chosen)
        subject = ", ".join(
            sorted({run.get("benchmark", "your own environment") for run in chosen})
        )
        parser.epilog = (
            f"These are the settings and defaults for {subject}. "
            "Give a benchmark, --algo, --policy or --meta-optimizer with --help to see theirs."
        )
    parser.usage = "%(prog)s BENCHMARK [options]"

    def add_section(title: str, names: Sequence[str]) -> None:
        section = parser.add_argument_group(title)
        add_settings(section, accepted, names, as_text=as_text, helps=helps)

    add_section("everyday", EVERYDAY)
    done = {*EVERYDAY, "benchmark"}
    # The rest go under the dataclass that declares them.
    for owner in (base for group in (*groups, *BUILT_IN) for base in reversed(group.__mro__[:-2])):
        if new := [name for name in getattr(owner, "kinds", dict)() if name not in done]:
            add_section((owner.__doc__ or "").partition("\n")[0].partition("(")[0].rstrip("."), new)
            done.update(new)


def _helps(runs: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The help of each setting that affects one of these runs, with its value if they share it."""
    texts: dict[str, str] = {}
    values: dict[str, set[str]] = {}
    for run in runs:
        config = resolve_config({"benchmark": _OWN_ENVIRONMENT, **run})
        own = find_algorithm(config.algo).defaults
        for group in groups_for(run):
            settings = {k: own.get(k) if v is None else v for k, v in config.as_dict(group).items()}
            hidden = set(group(**settings).without_effect())
            hidden |= {name for name in settings if name.endswith("_revision")}  # for stored runs
            hidden |= OWN_CHOICES - own.keys()
            for entry in (entry for entry in fields(group) if entry.name not in hidden):
                texts[entry.name] = entry.metadata.get("help", "")
                values.setdefault(entry.name, set()).add(_as_typed(settings[entry.name]))
    shared = {name: seen.pop() for name, seen in values.items() if len(seen) == 1}
    return {
        k: f"{text} (default: {shared[k]})" if shared.get(k) else text for k, text in texts.items()
    }


def _as_typed(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return "" if value in (None, {}) else str(value)
