"""The `control` command turns its words into a command for a running crawl, or prints the view."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from pipeline.control import commands
from pipeline.control.client import Remote
from pipeline.core.errors import InputError
from pipeline.core.logs import printable
from pipeline.core.progress import View

_MAX_ROWS = 10  # of hosts, and of errors
#: The actions that take each flag.
_ACTIONS_OF_FLAG = {"force": ["add"], "at": ["allow", "deny"], "json": ["show"]}


def control(arguments: Namespace) -> int:
    action = arguments.action
    words = arguments.words
    for flag, actions in _ACTIONS_OF_FLAG.items():
        if getattr(arguments, flag) not in (None, False) and action not in actions:
            raise InputError(f"--{flag} is for `{actions[0]}`, not `{action}`")
    if words and action in ("show", "page", "pause", "resume", "stop"):
        raise InputError(f"`{action}` takes nothing more; see `wavecrawl control --help`")
    if action in ("show", "page"):
        remote = Remote(arguments.folder)
        if action == "page":
            print(remote.run_info.page)
        elif arguments.json:
            print(json.dumps(remote.view(), indent=2))
        else:
            print(*map(printable, _lines(remote.view())), sep="\n")
        return 0
    name, given = _command(action, words, arguments)
    commands.check(name, given)  # a usage error comes before any error about the folder
    remote = Remote(arguments.folder)
    print(remote.send(name, given), flush=True)
    if action == "stop":
        remote.wait()
    return 0


def _command(action: str, words: list[str], flags: Namespace) -> tuple[str, dict[str, Any]]:
    """Return the name and the unchecked arguments of the command that an action stands for."""
    if action == "add":
        return action, {"url": words, "force": flags.force}
    if action == "set":
        return action, _pairs(words)
    if action == "host":
        plain = [word for word in words[1:] if "=" not in word]
        if not words or len(plain) > 1:
            raise InputError("write `host HOST allow|disable|purge|reset|delay=S`")
        given = _pairs([word for word in words[1:] if "=" in word])
        given["host"] = words[0]
        if plain:
            given["action"] = plain[0]
        return action, given
    if action in ("allow", "deny", "remove"):
        if len(words) != 1:
            raise InputError(f"`{action}` takes one pattern; put one with a * in quotes")
        given = {"action": action, "pattern": words[0]}
        if flags.at is not None:
            given["at"] = flags.at
        return "rule", given
    return action, {}


def _pairs(words: list[str]) -> dict[str, str]:
    pairs = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise InputError(f"{word!r} must look like NAME=VALUE, such as delay=2")
        pairs[name] = value
    return pairs


def _lines(view: View) -> Iterator[str]:
    counts = "{done:,} done, {waiting:,} waiting, {failed:,} failed".format_map(view["counts"])
    yield f"{view['state']}: {counts}, {view['rate']['pages']:,.1f} pages/s"
    yield " ".join(f"{name}={str(value).lower()}" for name, value in view["settings"].items())
    for number, rule in enumerate(view["rules"], 1):
        yield f"rule {number}: {rule['action']} {rule['pattern']}"
    hosts = [host for host in view["hosts"] if host["state"] != "out of scope"][:_MAX_ROWS]
    width = max((len(host["host"]) for host in hosts), default=4)
    yield ""
    yield f"{'host':<{width}}  {'waiting':>9} {'done':>9} {'mean ms':>8} {'delay':>6}  state"
    for host in hosts:
        mean = "" if host["mean_seconds"] is None else f"{host['mean_seconds'] * 1000:,.0f}"
        numbers = f"{host['waiting']:>9,} {host['done']:>9,} {mean:>8} {host['delay']:>6g}"
        yield f"{host['host']:<{width}}  {numbers}  {host['state']}"
    if view["errors"]:
        yield ""
    for error in view["errors"][:_MAX_ROWS]:
        yield f"{error['url']}: {error['error']}"
