"""The `control` command turns its words into a command for a crawl, or prints how that stands."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from pipeline.control.client import Remote, reader_of
from pipeline.core.errors import InputError
from pipeline.core.logs import printable
from pipeline.core.progress import View
from pipeline.run import steering

_MAX_ROWS = 10  # of hosts, and of errors
#: The actions that take each flag.
_ACTIONS_OF_FLAG = {
    "force": ["add"],
    "at": ["allow", "deny"],
    "json": ["show", "list"],
    "search": ["list"],
}


def control(arguments: Namespace) -> int:
    action = arguments.action
    words = arguments.words
    for flag, actions in _ACTIONS_OF_FLAG.items():
        if getattr(arguments, flag) not in (None, False) and action not in actions:
            raise InputError(f"--{flag} is for `{actions[0]}`, not `{action}`")
    if words and action in ("show", "page", "pause", "resume", "stop"):
        raise InputError(f"`{action}` takes nothing more; see `wavecrawl control --help`")
    if action == "page":
        print(Remote(arguments.folder).run_info.page)
    elif action == "show":
        _show(arguments.folder, as_json=arguments.json)
    elif action == "list":
        _list(arguments)
    elif action == "stop":
        remote = Remote(arguments.folder)
        print(remote.send("stop", {}), flush=True)
        remote.wait()
    else:
        print(printable(steering.send(arguments.folder, *_command(action, words, arguments))))
    return 0


def _show(folder: str, *, as_json: bool) -> None:
    reader = reader_of(folder)
    if reader.is_running():
        view = Remote(folder).view()
        print(json.dumps(view, indent=2) if as_json else "\n".join(map(printable, _lines(view))))
        return
    from pipeline.results.analysis.status import status, summary

    facts = status(reader)
    print(json.dumps(facts, indent=2) if as_json else summary(facts, str(reader.files)))


def _list(arguments: Namespace) -> None:
    from pipeline.results.analysis.listing import listing

    if len(arguments.words) > 1:
        raise InputError("`list` takes one outcome; give a text to look for as --search TEXT")
    [outcome] = arguments.words or ["problems"]
    rows = listing(reader_of(arguments.folder), outcome, arguments.search or "")["rows"]
    if arguments.json:
        print(json.dumps(rows, indent=2))
        return
    for row in rows:
        print(*(printable(row[name]) for name in ("outcome", "key", "reason")), sep="\t")


def _command(action: str, words: list[str], flags: Namespace) -> tuple[str, dict[str, Any]]:
    """Return the name and the unchecked arguments of the command that an action stands for."""
    if action == "add":
        return action, {"url": words, "force": flags.force}
    if action == "retry":
        return action, {"url": words} if words else {}
    if action == "set":
        return action, _pairs(words)
    if action == "host":
        plain = [word for word in words[1:] if "=" not in word]
        if not words or len(plain) > 1:
            raise InputError("write `host HOST allow|disable|purge|restore|reset|delay=S`")
        given = _pairs([word for word in words[1:] if "=" in word])
        given["host"] = words[0]
        if plain:
            given["action"] = plain[0]
        return action, given
    if action in ("allow", "deny", "remove", "match"):
        if len(words) != 1:
            raise InputError(f"`{action}` takes one pattern; put one with a * in quotes")
        if action == "match":
            return action, {"pattern": words[0]}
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
    row = "{:<{width}}  {:>9} {:>9} {:>7} {:>8} {:>6}  {}"
    yield row.format("host", "waiting", "done", "failed", "mean ms", "delay", "state", width=width)
    for host in hosts:
        mean = "" if host["mean_seconds"] is None else f"{host['mean_seconds'] * 1000:,.0f}"
        numbers = [f"{host[name]:,}" for name in ("waiting", "done", "failed")]
        delay = f"{host['delay']:g}"
        yield row.format(host["host"], *numbers, mean, delay, host["state"], width=width)
    if view["errors"]:
        yield ""
    for error in view["errors"][:_MAX_ROWS]:
        yield f"{error['url']}: {error['error']}"
