"""Commands from functions, and flags from settings."""

import argparse
import inspect
import json
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal, NoReturn

from metarl.errors import UsageError
from metarl.inputs.settings import Settings, alternatives, flag


class Parser(argparse.ArgumentParser):
    # Adds flags from the command's arguments, and only if it is the one run: it may import torch.
    prepare: Callable[["Parser", Sequence[str]], None] | None = None

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")

    def scout(self, arguments: Sequence[str]) -> dict[str, Any]:
        """The flags that decide which other flags there are."""
        scout = self.blank()
        for name in ("--algo", "--policy", "--config"):
            scout.add_argument(name)
        return vars(scout.parse_known_args(arguments)[0])

    def blank(self) -> "Parser":
        return Parser(
            self.prog, add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS
        )

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if prepare := vars(self).pop("prepare", None):
            prepare(self, args)
        return super().parse_known_args(args, namespace)


def add_command(commands: Any, name: str, function: Callable[..., Any]) -> Parser:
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


def add_settings(
    parser: Any,
    groups: Iterable[type[Settings]],
    names: Collection[str] | None = None,
    *,
    as_text: bool = False,
    helps: Mapping[str, str] | None = None,
) -> None:
    """A flag for each setting of these groups, or for the named ones. The groups check values.

    `as_text` leaves the words as they are, for a sweep to split. With `helps`, the help shows
    those flags alone, with those texts.
    """
    entries = {entry.name: (entry, group) for group in groups for entry in fields(group)}
    for name in entries if names is None else names:
        entry, group = entries[name]
        kinds = [k for k in alternatives(group.kinds()[name]) if k is not types.NoneType]
        options = _options(kinds)
        if as_text:
            options.pop("type", None)
            if kinds == [bool]:
                off = {"dest": name, "action": "store_const", "const": "false"}
                parser.add_argument(flag(f"no_{name}"), help=argparse.SUPPRESS, **off)
                options = {"nargs": "?", "const": "true", "metavar": "true,false"}
        text = entry.metadata.get("help", "") if helps is None else helps.get(name)
        shown = argparse.SUPPRESS if text is None else text.replace("%", "%%")
        parser.add_argument(flag(name), help=shown, **options)


def parse_value(text: str, kinds: Sequence[Any]) -> Any:
    """The first of these types that the text can be. The setting itself refuses the rest."""
    for kind in kinds:
        for choice in typing.get_args(kind) if typing.get_origin(kind) is Literal else ():
            if str(choice) == text:
                return choice
        if kind is bool and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if kind in (int, float):
            try:
                return kind(text)
            except ValueError:
                continue
    return text


def parse_datum(text: str) -> Any:
    """JSON if it can be, and otherwise text. Nothing is evaluated."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


class _NamedValues(argparse.Action):
    """NAME=VALUE pairs."""

    def __init__(self, *args: Any, type: Any = str, **options: Any) -> None:
        super().__init__(*args, **options)
        self._parse = type

    def __call__(self, parser: Any, namespace: Any, pairs: Any, option: str | None = None) -> None:
        values = dict(getattr(namespace, self.dest, {}))
        for pair in pairs:
            name, is_pair, text = pair.partition("=")
            if not (is_pair and name.isidentifier()):
                parser.error(f"{option} takes NAME=VALUE, not {pair!r}")
            values[name] = self._parse(text)
        setattr(namespace, self.dest, values)


def _options(kinds: Sequence[Any]) -> dict[str, Any]:
    origin = typing.get_origin(kinds[0]) or kinds[0]
    if origin is bool:
        return {"action": argparse.BooleanOptionalAction}
    if origin is dict:
        return {"action": _NamedValues, "type": parse_datum, "nargs": "+", "metavar": "NAME=VALUE"}
    if origin is tuple:
        return _options(typing.get_args(kinds[0])[:1]) | {"nargs": "*"}
    words = {int: ["N"], float: ["X"]}
    shown = [word for kind in kinds for word in typing.get_args(kind) or words.get(kind, ["TEXT"])]
    return {"type": lambda text: parse_value(text, kinds), "metavar": "|".join(map(str, shown))}
