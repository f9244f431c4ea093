"""A task, and the string in which it travels and is stored.

An *encoded task* is the task's URL, followed by a space and a JSON object if any other field is
set. A stored URL has no spaces. Most tasks are bare URLs, so the functions here read those without
parsing anything.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any
from urllib.parse import urlencode, urlsplit

from xxhash import xxh3_64_hexdigest

from pipeline.core.actions import Action
from pipeline.core.errors import InputError

DEFAULT_HANDLER = "default"
#: The built-in handlers, whose tasks have no row in `pages`.
SITEMAP_LIST = ":sitemaps"  # finds the sitemaps of an origin
SITEMAP = ":sitemap"  # reads one sitemap
CHECK = ":check"  # asks whether a link out of scope works
RESOURCE = ":resource"  # asks whether a file that a page loads works
STYLE = ":style"  # does that for a style sheet, and reads what that loads in turn
ARCHIVE = ":archive"  # does either, and keeps the file
OF_RESOURCES = (RESOURCE, STYLE, ARCHIVE)
BUILT_IN = (SITEMAP_LIST, SITEMAP, CHECK, *OF_RESOURCES)
#: Stands for the URL of a task that only computes, wherever one is needed to queue it.
NO_URL = "task://-/"
_FORM_TYPE = "application/x-www-form-urlencoded"


@dataclass(slots=True)  # a frozen one is slower to make
class Task:
    """Something to fetch, or with no URL, to compute. A crawl runs one task for each key.

    Parameters
    ----------
    url
        Absolute, or relative to the page that yields it. One that is not http(s) is dropped.
    handler
        The name of the handler that gets the response. By default "default"; for a download, none.
    data
        Any JSON value, for the handler to read as ``page.task.data``.
    key
        By default the URL, with the method and a digest of the body if it is no plain GET.
    force
        Run it even if its key is known, and past the cache. It gets a row of its own.
    priority
        Higher goes first among the tasks of its host.
    same_depth
        It is as deep as the task that yields it, as the next page of a list may be.
    method, form, json
        The request's method and body. With a body the method is POST unless it is given.
    headers, referer
        Further request headers. They are stored, so secrets belong in `Handlers.host`.
    timeout, retries
        In place of the crawl's settings.
    render
        Give the handler the page as a browser shows it.
    actions
        Steps to take in the browser first, such as `Click` and `Fill`. They imply `render`.
    save_as
        Download to this path in the crawl folder's ``media/``.
    lifetime
        For how many seconds a response in the cache will do.
    redirected_from
        The crawl sets this to the URL that was first asked for; see `Page.requested_url`.

    Examples
    --------
    >>> search = Task("/search", handler="hits", form={"q": "tides"})
    >>> picture = Task("photo.jpg", save_as="photos/one.jpg")
    """

    url: str | None = None
    _: KW_ONLY
    key: str | None = None
    handler: str | None = None
    priority: int = 0
    data: Any = None
    force: bool = False
    method: str | None = None
    form: Mapping[str, Any] | None = None
    json: Any = None
    headers: Mapping[str, str] | None = None
    referer: str | None = None
    timeout: float | None = None
    retries: int | None = None
    render: bool = False
    save_as: str | None = None
    lifetime: float | None = None
    same_depth: bool = False
    actions: Sequence[Action] | None = None
    redirected_from: str | None = None

    @classmethod
    def from_form(
        cls,
        page: Any,
        values: Mapping[str, Any] | None = None,
        *,
        selector: Any = None,
        button: str | None = None,
        **options: Any,
    ) -> Task:
        """Return the task that submits a form of a `Page`, with its hidden and preset fields.

        Parameters
        ----------
        values
            What to fill in, by the fields' names. True and False tick and clear a box.
        selector
            A CSS selector or an element, if several forms have these fields.
        button
            The name, value or text of the button to press, in place of the first.
        **options
            As for any task, such as `handler`.

        Examples
        --------
        >>> search = Task.from_form(page, {"q": "tides"}, handler="hits")  # doctest: +SKIP
        """
        from pipeline.core import forms  # which needs lxml

        sent = forms.submission(page, values or {}, selector, button)
        url = page.resolve(sent.action) if sent.action else page.url
        if not url.startswith(("http:", "https:")):
            raise InputError(f"the form is sent by a script ({url[:80]!r}); use actions for it")
        task = cls(url, **{"referer": page.url} | options)
        if sent.is_post and page.encoding.startswith("utf"):
            return replace(task, form=sent.fields)
        if sent.is_post:
            legacy = {"Content-Type": f"{_FORM_TYPE}; charset={page.encoding}"}
            return replace(task, form=sent.fields, headers=legacy | dict(task.headers or {}))
        query = _form_encoded(sent.fields, page.encoding)
        return replace(task, url=urlsplit(url)._replace(query=query, fragment="").geturl())


@dataclass(frozen=True)
class Follow:
    """The tasks that `Page.follow` has chosen. A handler yields this as one thing, which is quick.

    Iterating over it gives each `Task`.
    """

    urls: list[str]  # in their stored form
    task: Task  # what the tasks have in common

    def __iter__(self) -> Iterator[Task]:
        return (replace(self.task, url=url) for url in self.urls)

    def __len__(self) -> int:
        return len(self.urls)


#: The name and default of each field but the URL.
_OPTIONS = [(spec.name, spec.default) for spec in fields(Task) if spec.name != "url"]
_options_of = operator.attrgetter(*(name for name, _ in _OPTIONS))
_DEFAULT_OPTIONS = _options_of(Task())


def is_plain(task: Task) -> bool:
    """Say whether a task is a URL and no more, as most are."""
    return type(task.url) is str and task.data is None and _options_of(task) == _DEFAULT_OPTIONS


def is_repeatable(task: Task) -> bool:
    """Say whether a bare GET of the task's URL asks for the same, and may be sent once more."""
    return not (task.method or task.headers or task.save_as or task.force or task.actions)


def internal(handler: str, url: str) -> Task:
    """Return a task for one of the built-in handlers."""
    return Task(
        url,
        key=f"{handler} {url}",
        handler=handler,
        priority=1,
        retries=0 if handler == CHECK else None,
    )


def options_of(task: Task) -> dict[str, Any]:
    """Return the fields of a task, but for its URL, that differ from their defaults."""
    values = zip(_OPTIONS, _options_of(task), strict=True)
    return {name: value for (name, default), value in values if value != default}


def encode(task: Task) -> str:
    """Return the string in which a task is stored."""
    options = options_of(task)
    if task.actions:
        options["actions"] = [action.to_json() for action in task.actions]
    return f"{task.url or NO_URL} {json.dumps(options)}" if options else str(task.url)


def decode(encoded_task: str) -> Task:
    url, _, options = encoded_task.partition(" ")
    if not options:
        return Task(url)
    values = json.loads(options)
    if "actions" in values:
        values["actions"] = list(map(Action.from_json, values["actions"]))
    return Task(None if url == NO_URL else url, **values)


def key_of(encoded_task: str) -> str:
    """Return the key by which a crawl tells a task from all others."""
    if " " not in encoded_task:
        return encoded_task
    url, _, options = encoded_task.partition(" ")
    has_key = options.startswith('{"key": ')  # `encode` writes the key first
    return json.loads(options)["key"] if has_key else url


def row_key(url: str, data: object) -> str:
    """Return the key of a seed with data, for when the key of its URL is another task's."""
    return f"{url} with {digest(data)}"


def name_of(encoded_task: str) -> str:
    """Return the URL of a task or, if it has none, its key."""
    if encoded_task.startswith(NO_URL):
        return key_of(encoded_task)
    return encoded_task.partition(" ")[0]


def handler_of(encoded_task: str) -> str | None:
    """Return the name of a task's handler, or None for a download that names none."""
    if " " not in encoded_task:
        return DEFAULT_HANDLER
    task = decode(encoded_task)
    return task.handler or (None if task.save_as else DEFAULT_HANDLER)


def body_of(task: Task) -> tuple[str, bytes] | None:
    """Return the content type and the body of a task's request, or None if it has no body."""
    if task.form is not None:
        charset = (task.headers or {}).get("Content-Type", "").partition("; charset=")[2]
        return _FORM_TYPE, _form_encoded(task.form, charset or "utf-8").encode()
    return None if task.json is None else ("application/json", json.dumps(task.json).encode())


def _form_encoded(form: Mapping[str, Any], encoding: str) -> str:
    """Encode fields as a browser does, which uses UTF-8 for a page in UTF-16 too."""
    encoding = "utf-8" if encoding.lower().startswith("utf") else encoding
    errors = "strict" if encoding == "utf-8" else "xmlcharrefreplace"
    return urlencode(form, doseq=True, encoding=encoding, errors=errors)


def digest(*values: object) -> str:
    """Return a hash of JSON values that is the same in every process."""
    return xxh3_64_hexdigest(json.dumps(values, sort_keys=True).encode())
