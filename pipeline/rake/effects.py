"""These functions read a service's JSON, and make the tasks and records that the handlers yield.

A task's key is the JSON of `about`, its type and arguments, so a row of `pages` says what went
wrong with what. Only the step to a dependent's own dependents adds depth.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from requests.utils import parse_header_links

from pipeline import Fail, Page, Record, Skip, Task
from pipeline.rake import ids

DAY = 86400.0
#: The handlers are called for these statuses too, so that an error can quote the service's message.
REFUSALS = (400, 401, 403, 404, 409, 410, 422, 451)

Effects = Iterator[Task | Record]


def make_task(
    url: str | None, handler: str, about: dict[str, Any], days: float = 1, *, deeper: bool = False
) -> Task:
    """Return a task that requests JSON. A cached response is used for up to `days` days."""
    return Task(
        url,
        key=json.dumps(about),
        handler=handler,
        data=about,
        headers={"Accept": "application/json"} if url else None,
        lifetime=days * DAY,
        same_depth=not deeper,
    )


def read_json(page: Page, kind: type[list[Any] | dict[str, Any]]) -> Any:
    """Return the response's JSON, which must be of this kind.

    Raise Skip if another attempt would end the same way, and Fail if it might not.
    """
    try:
        value = kind() if page.status == 204 else json.loads(page.body)
    except ValueError:
        value = None
    status = page.status or 0
    if status >= 400:
        messages = ids.texts(value if isinstance(value, dict) else {}, "message", "error").values()
        reason = ": ".join([f"status {status}", *messages][:2])[:300]
        # A 403 without a message is not from the service, but from something in front of it.
        is_blocked = status == 403 and not messages
        is_transient = status == 401 or is_blocked or "rate limit" in reason.lower()
        raise Fail(reason) if is_transient else Skip(reason)
    if not isinstance(value, kind):
        raise Fail(f"the reply is not a JSON {'array' if kind is list else 'object'}")
    return value


def read_objects(page: Page) -> list[dict[str, Any]]:
    """Return the objects in the response's JSON array."""
    return [item for item in read_json(page, list) if isinstance(item, dict)]


def next_page(page: Page) -> Effects:
    """Yield the task for a list's next page, if the `Link` header names one."""
    for link in parse_header_links(page.headers.get("link", "")):
        if "next" in link.get("rel", "").split():
            about = page.task.data | {"page": urlsplit(link["url"]).query}
            days = (page.task.lifetime or 0) / DAY
            task = make_task(page.resolve(link["url"]), str(page.task.handler), about, days)
            yield on_same_host(page, task)


def on_same_host(page: Page, task: Task) -> Task | Record:
    """Return a task whose URL the service has given, or an error if that is on another host.

    The crawl would leave out such a task, and the output would not tell of it.
    """
    host = urlsplit(task.url or "").netloc
    if host == urlsplit(page.url or "").netloc:
        return task
    return error_record(task.data, f"the service points to another host, {host}")


def error_record(about: dict[str, Any], error: str) -> Record:
    """Return a line for `raw/errors.json`, about something that no further attempt can mend."""
    line = json.dumps(about | {"error": error, "unrecoverable": True})
    return Record("faults", {"line": line}, key="line")


def role_record(project: str, person: str, tag: str) -> Record:
    """Return a record that makes a person an "owner" or a "contributor" of a repository."""
    return Record("repos", {"id": project, tag: [person]}, key="id")


def person_record(person: str, fields: ids.Person, *, by_service: bool = False) -> Record:
    """Return a record of what is known of a person.

    `by_service` marks the person's own profile, which takes precedence over what others have
    written.
    """
    row = {"id": person, "profile" if by_service else "mention": fields}
    return Record("people", row | {"emails": [ids.email_of(fields) or ""]}, key="id")
