"""Commands from functions, and flags from settings."""

import argparse
import inspect
import typing
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any, Literal

from metarl.settings import Config
from metarl.validation import flag


def add_command(commands: Any, name: str, function: Callable[..., None]) -> argparse.ArgumentParser:
    """A command that calls `function` with the arguments that were given, and no others."""
    description = inspect.getdoc(function) or ""
    parser = commands.add_parser(
        name,
        help=description.splitlines()[0],
        description=description,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,  # an abbreviation would break when a later flag shares its start
    )
    parser.set_defaults(command=function)
    return parser


def add_settings(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    """A flag for each of these settings. `Config` checks the values."""
    for entry in fields(Config):
        if entry.name not in names:
            continue
        kind, _ = Config.kinds()[entry.name]
        options: dict[str, Any]
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif typing.get_origin(kind) is Literal:
            options = {"metavar": "|".join(typing.get_args(kind))}
        elif typing.get_origin(kind) is tuple:
            options = {"type": int, "nargs": "*", "metavar": "N"}
        else:
            options = {"type": kind, "metavar": {int: "N", float: "X", str: "TEXT"}[kind]}
        default = "" if entry.default is None else f" (without a preset: {entry.default})"
        parser.add_argument(flag(entry.name), help=entry.metadata["help"] + default, **options)
