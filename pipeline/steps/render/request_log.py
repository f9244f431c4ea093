"""Note how each request of a page has ended: whether it failed, and which version it got."""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.core import limits, urls
from pipeline.core.messages import BrowserError, Dependencies, Exchange, Headers
from pipeline.steps.render.devtools import Message
from pipeline.steps.render.readonly import body_of, headers_of

CALLS = ("XHR", "Fetch")
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
#: A file of another type, such as a counting pixel, may go unchecked in a recrawl.
_SHAPING_TYPES = ("Script", "Stylesheet", *CALLS)


@dataclass(frozen=True)
class Version:
    """The response that a URL has given."""

    resource_type: str
    conditions: Headers  # which ask whether it is still current; empty if nothing can


class RequestLog:
    """Holds the outcome of the last request of a page's main frame for each URL."""

    def __init__(self) -> None:
        self.versions: dict[str, Version] = {}
        #: With --archive, the last reply to each API call, by its method, URL and body.
        self.exchanges: dict[tuple[str, str, bytes | None], Exchange] = {}
        self._failures: dict[str, str] = {}
        self._unauthorised: dict[str, str] = {}  # the method, by URL

    def answered(
        self, event: Message, status: int, headers: Headers, before: Version | None
    ) -> None:
        """Note a response. `before` is the last one that any page has got for its URL."""
        url, resource_type = event["request"]["url"], event["resourceType"]
        method = event["request"]["method"]
        if method == "OPTIONS":  # a preflight
            return
        is_repeatable = status in (200, 304) and method == "GET"
        conditions = {asks: headers[name] for name, asks in _VALIDATORS.items() if name in headers}
        if status == 304 and before:  # the browser has asked about the copy in its cache
            conditions = conditions or before.conditions
        self.versions[url] = Version(resource_type, conditions if is_repeatable else {})
        self._failures.pop(url, None)  # the page has tried again
        self._unauthorised.pop(url, None)
        if status >= 400:
            self._failures[url] = f"status {status}"
        if status == 401 and resource_type in CALLS:
            self._unauthorised[url] = method

    def keep(self, event: Message, status: int, headers: Headers, body: bytes, room: int) -> None:
        """Keep an API call and its decoded reply, unless the page's would exceed `room` bytes."""
        request = event["request"]
        if len(body) + sum(len(each.body) for each in self.exchanges.values()) > room:
            return
        sent = body_of(request) or None
        self.exchanges[request["method"], request["url"], sent] = Exchange(
            method=request["method"],
            url=urls.absolute(request["url"]) or request["url"],
            request_type=headers_of(request).get("Content-Type"),
            request_body=sent,
            status=status,
            headers={name: value for name, value in headers.items() if name != "set-cookie"},
            body=body,
        )

    def failed(self, event: Message, reason: str) -> None:
        self.versions[event["request"]["url"]] = Version(event["resourceType"], {})
        self._failures[event["request"]["url"]] = reason

    def errors(self) -> list[BrowserError]:
        failures = sorted(self._failures.items())[: limits.ERRORS_PER_PAGE]
        return [BrowserError("request", url, reason) for url, reason in failures]

    def unauthorised_calls(self, page_url: str) -> list[str]:
        """Return the API calls that the page's own site has answered with a 401.

        The URL of a POST does not say what was asked, so the page's own is added to it.
        """
        site = urls.site_of(urls.host_of(page_url))
        return [
            url if method == "GET" else f"{url}?from={page_url}"
            for url, method in self._unauthorised.items()
            if urls.site_of(urls.host_of(url)) == site
        ]

    def failed_calls(self, page_url: str) -> set[str]:
        """Return the API calls to the page's own site that got a server error or no response."""
        site = urls.site_of(urls.host_of(page_url))
        return {
            url
            for url, reason in self._failures.items()
            if self.versions[url].resource_type in CALLS
            and not reason.startswith("status 4")
            and urls.site_of(urls.host_of(url)) == site
        }

    def dependencies(
        self, loaded: list[tuple[str, str]], of_other_pages: dict[str, Version]
    ) -> Dependencies | None:
        """Return what a render depends on, or None if a change in that could not be told.

        `loaded` has the URL and the initiator of all that the page has loaded. The browser takes
        some of that from its memory, without a request, as it was sent to another page.
        """
        versions = {url: of_other_pages[url] for url, _ in loaded if url in of_other_pages}
        versions |= self.versions
        if self._failures or any(kind == "script" and url not in versions for url, kind in loaded):
            return None
        if any(v.resource_type in _SHAPING_TYPES and not v.conditions for v in versions.values()):
            return None
        return {url: version.conditions for url, version in versions.items() if version.conditions}
