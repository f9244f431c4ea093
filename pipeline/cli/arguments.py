"""The flags of each command. Those of `run` derive from the settings."""

from __future__ import annotations

import argparse
import dataclasses
import difflib
from collections.abc import Iterable
from typing import Any, NoReturn

from pipeline.errors import InputError
from pipeline.settings import VERSION, Settings, flag_of

_ACTIONS = {
    "show": "counts, settings, rules, hosts, errors",
    "page": "print the control page's address",
    "pause|resume|stop": "",
    "add URL ...": "put at the front, and into scope",
    "set NAME=VALUE ...": "delay, per_host, concurrency, follow",
    "host HOST allow|disable|purge|reset": "or delay=S, or delay=none",
    "allow|deny|remove PATTERN": "a rule: /path, host or host/path",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def parse(words: list[str]) -> argparse.Namespace:
    top = _Parser(prog="wavecrawl", description="A distributed, rendering web crawler.")
    top.add_argument("--version", action="version", version=f"Wavecrawl {VERSION}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, about: str, *, on_folder: bool = True) -> argparse.ArgumentParser:
        parser = commands.add_parser(
            name, help=about, description=f"{about[0].upper()}{about[1:]}."
        )
        if on_folder:
            parser.add_argument("folder", metavar="DIR", help="a crawl folder")
        return parser

    _add_settings(command("run", "crawl from URLs, or resume a crawl", on_folder=False))
    status = command("status", "say how far a crawl has come")
    status.add_argument("--json", action="store_true", help="print JSON")
    why = command("why", "give the shortest path to a URL, or the rule that left it out")
    why.add_argument("url", metavar="URL")
    _add_control(command("control", "watch or steer a running crawl"))
    again = command("map", "give the stored pages to handlers again, and replace their records")
    again.add_argument("handlers", metavar="FILE", help="sets the name `handlers`")
    _add_flags(again, [spec for spec in dataclasses.fields(Settings) if _is_for_map(spec.name)])
    draw = command("draw", "draw the link graph")
    draw.add_argument(
        "file", metavar="FILE", nargs="?", help="a .pdf, .svg, .png or .dot (default: DIR/graph.*)"
    )
    draw.add_argument("--top", type=int, metavar="N", help="how many pages (default: 100)")

    if not words or words[0] not in commands.choices:
        if words and ("://" in words[0] or "." in words[0].lstrip("-")):
            top.error("a command comes first, as in `wavecrawl run URL`")
        return top.parse_args(words)
    parser = commands.choices[words[0]]
    arguments, unknown = parser.parse_known_intermixed_args(words[1:])
    if unknown:  # name only the first: what follows a misspelt flag may be a secret
        word = unknown[0].partition("=")[0]
        near = difflib.get_close_matches(word, parser._option_string_actions, n=1)
        parser.error(f"{word} is not understood" + "".join(f" (did you mean {n}?)" for n in near))
    arguments.command = words[0]
    return arguments


def _add_settings(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [URL ...] [flags]"
    parser.add_argument("urls", metavar="URL", nargs="*", help="where to start")
    parser.add_argument("--config", metavar="FILE", help="settings as TOML; flags override it")
    _add_flags(parser, dataclasses.fields(Settings))


def _add_control(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "actions:\n" + "\n".join(
        f"  {use:<42}{about}" for use, about in _ACTIONS.items()
    )
    names = [name for use in _ACTIONS for name in use.split()[0].split("|")]
    parser.add_argument("action", metavar="ACTION", choices=names, type=str.lower, help="see below")
    parser.add_argument("words", metavar="WORD", nargs="*", help="what the action takes")
    parser.add_argument("--force", action="store_true", help="with add: fetch it again")
    parser.add_argument("--at", metavar="N", help="a new rule's place (default: 1, the first)")
    parser.add_argument("--json", action="store_true", help="with show: print the whole view")


def _is_for_map(name: str) -> bool:
    own = ("workers", "scheduler", "dashboard", "timeout", "strict", "verbose", "quiet")
    return name in own or name.startswith("mesos")


def _add_flags(parser: argparse.ArgumentParser, specs: Iterable[dataclasses.Field[Any]]) -> None:
    for spec in specs:
        about, default = spec.metadata["about"], spec.default
        options: dict[str, Any] = {"action": "store_const", "const": not default}
        if not isinstance(default, bool):
            action = "append" if isinstance(default, tuple) else "store"
            options = {"action": action, "metavar": spec.metadata["metavar"]}
            about += (
                " (repeatable)" if default == () else f" (default: {default})" if default else ""
            )
        parser.add_argument(
            flag_of(spec.name), dest=spec.name, default=argparse.SUPPRESS, help=about, **options
        )
