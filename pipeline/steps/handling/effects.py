"""Check the tasks and records that a handler yields, and put them in their stored form.

Whatever cannot be stored, or would put a secret in the crawl's folder, raises InputError here. So
it fails the task that yielded it, and never the commit of a whole batch.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import can_ada

from pipeline.core import limits, tasks, urls, values
from pipeline.core.actions import Action
from pipeline.core.errors import InputError
from pipeline.core.handlers import Record, unknown_handler
from pipeline.core.settings import parse_headers, parse_values
from pipeline.core.tasks import DEFAULT_HANDLER, Follow, Task

_SECRET_HEADERS = {"Authorization", "Proxy-Authorization", "Cookie"}
_TRANSPORT_HEADERS = {"Content-Length", "Transfer-Encoding", "Connection"}
_FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("url", "key", "method", "referer", "save_as"), str),
    **dict.fromkeys(("priority", "retries"), int),
    **dict.fromkeys(("form", "headers"), dict),
    **dict.fromkeys(("timeout", "lifetime"), int | float),
    **dict.fromkeys(("force", "render", "same_depth"), bool),
}
_EXAMPLE_URL = "http://example.org/"
_RECORD_NAME = re.compile(r"[^\W_][\w-]{0,99}", re.ASCII)


class StoredRecord(NamedTuple):
    """A record as the table of records holds it."""

    name: str
    key: str | None  # the field by which records are merged, with its value, as JSON
    fields: str  # as JSON


def stored_task(
    task: Task, resolve: Callable[[str], str | None], known: Collection[str], source: object
) -> str | None:
    """Check and encode a task. Return None if its URL is not http(s).

    `known` has the names of the user's handlers. `source` identifies this one yield, and goes into
    the key of a forced task.
    """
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
    method = (task.method or ("POST" if has_body else "GET")).upper()
    key = task.key
    if key is None and url is None:
        key = f"{task.handler} {tasks.digest(task.data)}"
    elif key is None and (method != "GET" or has_body):
        key = f"{method} {url} {tasks.digest(task.form, task.json)}"
    if task.key is None and task.actions:
        key = f"{key or url} actions {tasks.digest(*(each.to_json() for each in task.actions))}"
    if task.force:  # the same yield gives the same key, so a resumed crawl runs it once
        key = f"{key or url} forced {tasks.digest(source)}"
    is_default = task.handler == DEFAULT_HANDLER and not task.save_as and url
    task = replace(
        task,
        url=url,
        render=task.render or bool(task.actions),
        actions=task.actions or None,
        same_depth=False,  # the edge to the task carries this
        redirected_from=None,
        key=None if key == url else key,
        handler=None if is_default else task.handler,
        method=None if method == "GET" else method,
        headers=_headers(task.headers),
        referer=task.referer and resolve(task.referer),
    )
    encoded_task = tasks.encode(task)
    is_bare_url = " " not in encoded_task  # the frontier judges the length of those
    if len(encoded_task) > limits.TASK_BYTES and not is_bare_url:
        raise InputError(f"a task is over the limit of {limits.TASK_BYTES:,} bytes")
    return encoded_task


def stored_tasks(
    follow: Follow, resolve: Callable[[str], str | None], known: Collection[str], source: object
) -> list[str]:
    """Check and encode the tasks of `Page.follow`. What they have in common is encoded once."""
    task = follow.task
    if task.key is not None or task.save_as is not None:
        raise InputError("follow takes no key or save_as, which each task needs of its own")
    has_own_keys = task.force or task.actions or task.method or task.form or task.json
    if has_own_keys:
        return list(filter(None, (stored_task(each, resolve, known, source) for each in follow)))
    example = stored_task(replace(task, url=_EXAMPLE_URL), resolve, known, source)
    options = str(example).removeprefix(_EXAMPLE_URL)
    return [url + options for url in follow.urls] if options else follow.urls


def redirected_task(
    encoded_task: str, status: int | None, target: str, *, has_handlers: bool
) -> str:
    """Return the encoded task that a redirect leads to, which carries on the work of this one."""
    if (" " not in encoded_task and not has_handlers) or len(target) > limits.URL_LENGTH:
        return target
    task = tasks.decode(encoded_task)
    task = replace(task, redirected_from=task.redirected_from or task.url)
    becomes_get = status == 303 or (status in (301, 302) and task.method == "POST")
    if becomes_get and task.method != "HEAD":
        task = replace(task, method=None, form=None, json=None)
    if task.url and urls.origin_of(task.url) != urls.origin_of(target):
        task = replace(task, headers=None)
    # A task with an identity of its own must reach its handler, even by way of a known URL.
    identity = task.key or (task.url if task.save_as else None)
    key = f"{identity} > {target}" if identity else None
    return tasks.encode(replace(task, url=target, key=key))


def stored_record(record: Record) -> StoredRecord:
    """Check and encode a record."""
    if not isinstance(record.name, str) or not _RECORD_NAME.fullmatch(record.name):
        raise InputError(f"{record.name!r} cannot name records; use letters, digits, _ and -")
    if not isinstance(record.fields, Mapping) or not record.fields:
        raise InputError("a record's fields are a dict with at least one member")
    key = None
    if record.key is not None:
        if record.fields.get(record.key) is None:
            raise InputError(f"key={record.key!r} must name a field of the record that has a value")
        key = values.dumps({record.key: record.fields[record.key]})
    fields = values.dumps(record.fields)
    if len(fields) > limits.RECORD_BYTES:
        raise InputError(f"a record is over the limit of {limits.RECORD_BYTES:,} bytes")
    return StoredRecord(record.name, key, fields)


def _check(task: Task, known: Collection[str]) -> None:
    for name, expected in _FIELD_TYPES.items():
        value = getattr(task, name)
        if value is not None and not isinstance(value, expected):
            raise InputError(f"a task's {name} cannot be a {type(value).__name__}")
    if task.handler not in (None, DEFAULT_HANDLER, *known):
        raise InputError(unknown_handler(task.handler, known))
    if task.url is None and (
        task.handler not in known or task.save_as or task.render or task.actions
    ):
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
        _check_save_as(task.save_as, task.render or bool(task.actions))
    if task.actions is not None:
        check_actions(task.actions)
    own = {"timeout": task.timeout, "retries": task.retries, "cache_lifetime": task.lifetime}
    given = {name: value for name, value in own.items() if value is not None}
    if given:
        parse_values(given, lambda name: f"a task's {name.removeprefix('cache_')}")
    try:
        json.dumps([task.data, task.form, task.json])
        tasks.body_of(task)
    except (TypeError, ValueError, LookupError) as error:
        raise InputError(f"a task's data, form and json must be JSON values: {error}") from None


def check_actions(actions: object) -> None:
    if not isinstance(actions, list | tuple) or not all(isinstance(a, Action) for a in actions):
        raise InputError("actions are a list such as [Fill('#q', 'tides'), Press('Enter')]")
    if len(actions) > limits.ACTIONS_PER_TASK:
        raise InputError(f"there are more than {limits.ACTIONS_PER_TASK} actions, the limit")


def _check_save_as(name: str, render: bool) -> None:
    if render:
        raise InputError("a download cannot be rendered")
    parts = name.split("/")
    is_odd = not name.isprintable() or "\\" in name or len(name.encode()) > 800
    if is_odd or any(part in ("", ".", "..") or len(part.encode()) > 255 for part in parts):
        raise InputError(f"save_as={name[:100]!r} is not a path within media/, like 'photos/1.jpg'")


def _headers(given: Mapping[str, str] | None) -> dict[str, str] | None:
    """Check the headers of a task, and drop those that the transport sets itself."""
    if not given:
        return None
    headers = parse_headers(parse_values({"header": given}, lambda _: "a task's header")["header"])
    if secret := _SECRET_HEADERS & headers.keys():
        raise InputError(f"a task's headers are stored, so give {min(secret)} to handlers.host()")
    return {name: value for name, value in headers.items() if name not in _TRANSPORT_HEADERS}
