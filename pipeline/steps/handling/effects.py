"""Check what a handler yields, and put it in the form in which it is stored."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import can_ada

from pipeline.core import limits, tasks, urls, values
from pipeline.core.errors import InputError
from pipeline.core.handlers import Record, unknown_handler
from pipeline.core.settings import parse_headers, parse_values
from pipeline.core.tasks import DEFAULT_HANDLER, Task

_SECRET_HEADERS = {"Authorization", "Proxy-Authorization", "Cookie"}
_OUR_HEADERS = {"Content-Length", "Transfer-Encoding", "Connection"}
_KINDS: dict[str, Any] = {
    **dict.fromkeys(("url", "key", "method", "referer", "save_as"), str),
    **dict.fromkeys(("priority", "retries"), int),
    **dict.fromkeys(("form", "headers"), dict),
    **dict.fromkeys(("timeout", "lifetime"), int | float),
    **dict.fromkeys(("force", "render", "same_depth"), bool),
}

#: A record's name, the value of its key as JSON, and its fields.
Row = tuple[str, str | None, str]


def stored_task(
    task: Task, resolve: Callable[[str], str | None], known: Collection[str], source: object
) -> str | None:
    """Encode a task, or give None if it is not for the web. `source` names this one yield."""
    if tasks.is_plain(task) and task.url and "@" not in task.url:
        return resolve(task.url)
    _check(task, known)
    url = None if task.url is None else resolve(task.url)
    if task.url is not None:
        if url is None:
            return None
        if "@" in task.url and can_ada.can_parse(task.url) and can_ada.parse(task.url).password:
            raise InputError("a task's URL is stored, so give its password to handlers.host()")
    has_body = task.form is not None or task.json is not None
    method, key = (task.method or ("POST" if has_body else "GET")).upper(), task.key
    if key is None and url is None:
        key = f"{task.handler} {tasks.digest(task.data)}"
    elif key is None and (method != "GET" or has_body):
        key = f"{method} {url} {tasks.digest(task.form, task.json)}"
    if task.force:  # the same yield gives the same key, so a resumed crawl runs it once
        key = f"{key or url} forced {tasks.digest(source)}"
    is_default = task.handler == DEFAULT_HANDLER and not task.save_as and url
    task = replace(
        task,
        url=url,
        same_depth=False,  # that is of the edge
        key=None if key == url else key,
        handler=None if is_default else task.handler,
        method=None if method == "GET" else method,
        headers=_headers(task.headers),
        referer=task.referer and resolve(task.referer),
    )
    if len(text := tasks.encode(task)) > limits.TASK_BYTES and " " in text:
        raise InputError(f"a task is over the limit of {limits.TASK_BYTES:,} bytes")
    return text


def hop(text: str, status: int | None, target: str) -> str:
    """The task that a redirect leads to, which carries on the work of this one."""
    if " " not in text or len(target) > limits.URL_LENGTH:
        return target
    task = tasks.decode(text)
    if task.method != "HEAD" and (
        status == 303 or (status in (301, 302) and task.method == "POST")
    ):
        task = replace(task, method=None, form=None, json=None)
    if task.url and urls.origin_of(task.url) != urls.origin_of(target):
        task = replace(task, headers=None)
    # A task with an identity of its own must reach its handler, even by way of a known URL.
    own = task.key or (task.save_as and task.url)
    return tasks.encode(replace(task, url=target, key=f"{own} > {target}" if own else None))


def stored_record(record: Record) -> Row:
    if not isinstance(record.name, str) or not re.fullmatch(
        r"[^\W_][\w-]{0,99}", record.name, re.A
    ):
        raise InputError(f"{record.name!r} cannot name records; use letters, digits, _ and -")
    if not isinstance(record.fields, Mapping) or not record.fields:
        raise InputError("a record's fields are a dict with at least one member")
    key = None
    if record.key is not None:
        if record.fields.get(record.key) is None:
            raise InputError(f"key={record.key!r} must name a field of the record that has a value")
        key = values.dumps({record.key: record.fields[record.key]})
    if len(fields := values.dumps(record.fields)) > limits.RECORD_BYTES:
        raise InputError(f"a record is over the limit of {limits.RECORD_BYTES:,} bytes")
    return record.name, key, fields


def _check(task: Task, known: Collection[str]) -> None:
    for name, kind in _KINDS.items():
        if (value := getattr(task, name)) is not None and not isinstance(value, kind):
            raise InputError(f"a task's {name} cannot be a {type(value).__name__}")
    if task.handler not in (None, DEFAULT_HANDLER, *known):
        raise InputError(unknown_handler(task.handler, known))
    if task.url is None and (task.handler not in known or task.save_as or task.render):
        raise InputError("a task with no URL only computes, and must name one of your handlers")
    if task.form is not None and task.json is not None:
        raise InputError("a task takes either form or json")
    if task.method is not None and not re.fullmatch("[A-Za-z]+", task.method):
        raise InputError(f"{task.method!r} is not an HTTP method")
    if task.key is not None and not (task.key and task.key.isprintable()):
        raise InputError("a task's key must be one line of text")
    if task.priority is None or abs(task.priority) >= 2**31:
        raise InputError("a task's priority must lie within 2**31 of 0")
    if task.save_as is not None:
        _check_name(task.save_as, task.render)
    own = {"timeout": task.timeout, "retries": task.retries, "cache_lifetime": task.lifetime}
    if given := {name: value for name, value in own.items() if value is not None}:
        parse_values(given, lambda name: f"a task's {name.removeprefix('cache_')}")
    try:
        json.dumps([task.data, task.form, task.json])
        tasks.body_of(task)
    except (TypeError, ValueError) as error:
        raise InputError(f"a task's data, form and json must be JSON values: {error}") from None


def _check_name(name: str, render: bool) -> None:
    if render:
        raise InputError("a download cannot be rendered")
    parts = name.split("/")
    is_odd = not name.isprintable() or "\\" in name or len(name.encode()) > 800
    if is_odd or any(part in ("", ".", "..") or len(part.encode()) > 255 for part in parts):
        raise InputError(f"save_as={name[:100]!r} is not a path within media/, like 'photos/1.jpg'")


def _headers(given: Mapping[str, str] | None) -> dict[str, str] | None:
    if not given:
        return None
    headers = parse_headers(parse_values({"header": given}, lambda _: "a task's header")["header"])
    if secret := _SECRET_HEADERS & headers.keys():
        raise InputError(f"a task's headers are stored, so give {min(secret)} to handlers.host()")
    return {name: value for name, value in headers.items() if name not in _OUR_HEADERS}
