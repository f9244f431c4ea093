"""What all of rake's tasks and handlers share.

A task's key is the JSON of its type and arguments, so a row of `pages` says what went wrong with
what. Only the step to a dependent's own dependents adds depth.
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
#: The handlers take these, to pass on the service's own words.
REFUSALS = (400, 401, 403, 404, 409, 410, 422, 451)

Effects = Iterator[Task | Record]


def ask(
    url: str | None, handler: str, about: dict[str, Any], days: float = 1, *, deeper: bool = False
) -> Task:
    """`days` is how long the cache's response will do."""
    return Task(
        url,
        key=json.dumps(about),
        handler=handler,
        data=about,
        headers={"Accept": "application/json"} if url else None,
        lifetime=days * DAY,
        same_depth=not deeper,
    )


def answer(page: Page, kind: type[list[Any] | dict[str, Any]]) -> Any:
    """A task that is skipped would end the same another time; one that fails may not."""
    try:
        value = kind() if page.status == 204 else json.loads(page.body)
    except ValueError:
        value = None
    if (status := page.status or 0) >= 400:
        words = ids.texts(value if isinstance(value, dict) else {}, "message", "error").values()
        reason = ": ".join([f"status {status}", *words][:2])[:300]
        # A 403 without the service's words is from something in front of it.
        may_pass = status == 401 or (status == 403 and not words) or "rate limit" in reason.lower()
        raise Fail(reason) if may_pass else Skip(reason)
    if not isinstance(value, kind):
        raise Fail(f"the reply is not a JSON {'array' if kind is list else 'object'}")
    return value


def items(page: Page) -> list[dict[str, Any]]:
    return [item for item in answer(page, list) if isinstance(item, dict)]


def next_page(page: Page) -> Effects:
    links = parse_header_links(page.headers.get("link", ""))
    for link in (link for link in links if "next" in link.get("rel", "").split()):
        about = page.task.data | {"page": urlsplit(link["url"]).query}
        days = (page.task.lifetime or 0) / DAY
        yield onward(page, ask(page.resolve(link["url"]), str(page.task.handler), about, days))


def onward(page: Page, task: Task) -> Task | Record:
    """For a URL that the service has given. The crawl would leave out one on another host."""
    if (host := urlsplit(task.url or "").netloc) == urlsplit(page.url or "").netloc:
        return task
    return fault(task.data, f"the service points to another host, {host}")


def fault(about: dict[str, Any], error: str) -> Record:
    line = json.dumps(about | {"error": error, "unrecoverable": True})
    return Record("faults", {"line": line}, key="line")


def role(project: str, person: str, tag: str) -> Record:
    """Of a repository."""
    return Record("repos", {"id": project, tag: [person]}, key="id")


def describe(person: str, fields: ids.Person, *, by_service: bool = False) -> Record:
    """What the person's own profile says stands over what others have written."""
    row = {"id": person, "profile" if by_service else "mention": fields}
    return Record("people", row | {"emails": [ids.email_of(fields) or ""]}, key="id")
