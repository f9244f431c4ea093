"""The ways in which an intercepted request can end: it proceeds, fails, or is answered by us.

In each function, `event` is the `Fetch.requestPaused` event by which Chromium told of the request.
"""

from __future__ import annotations

import base64
from collections.abc import Iterable

from pipeline.core.messages import Headers
from pipeline.steps.extract.markup import media_type
from pipeline.steps.render.devtools import Channel, Message
from pipeline.steps.render.frames import Page
from pipeline.steps.render.readonly import headers_of

#: Chromium does not get these headers, since the body is decoded and is to be shown, not saved.
_WITHHELD = {"content-encoding", "content-length", "transfer-encoding", "content-disposition"}
#: Chromium fails a request that is given one of these, or a `Proxy-` header.
_RESERVED = {"Content-Length", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}


def proceed(channel: Channel, event: Message, secrets: Headers, *, is_awaited: bool) -> None:
    """Let Chromium make the request, and report its response if `is_awaited`.

    Chromium does not carry `secrets` over to a redirect.
    """
    changes: Message = {"interceptResponse": True} if is_awaited else {}
    if secrets:
        allowed = {name: value for name, value in secrets.items() if not _is_reserved(name)}
        changes["headers"] = _entries((headers_of(event["request"]) | allowed).items())
    channel.tell("Fetch.continueRequest", requestId=event["requestId"], **changes)


def fail(channel: Channel, event: Message, reason: str) -> None:
    channel.tell("Fetch.failRequest", requestId=event["requestId"], errorReason=reason)


def fulfil(
    channel: Channel, event: Message, status: int, headers: Iterable[tuple[str, str]], body: bytes
) -> None:
    """Answer in the server's place. Header names are in lower case, and `body` is decoded."""
    channel.tell(
        "Fetch.fulfillRequest",
        requestId=event["requestId"],
        responseCode=status,
        responsePhrase="-",  # without one, Chromium refuses a status that it does not know
        responseHeaders=_entries(pair for pair in headers if _may_be_passed_on(*pair)),
        body=base64.b64encode(body).decode(),
    )


def fulfil_with_page(channel: Channel, event: Message, page: Page) -> None:
    """Answer with the document that the crawl has fetched."""
    headers = dict(page.document.headers)
    if media_type(headers) != "application/xhtml+xml":
        # Left to guess, Chromium would not choose UTF-8 and would spell links differently.
        stated = headers.get("content-type", "").partition(";")[2]
        parameters = "charset=utf-8" if page.encoding == "utf-8" else stated
        headers["content-type"] = f"text/html;{parameters if parameters.isprintable() else ''}"
    fulfil(channel, event, 200, headers.items(), page.document.body)


def fulfil_with_nothing(channel: Channel, event: Message) -> None:
    """Answer with a 204 that any origin may read, so that a script that waits for it goes on."""
    headers = headers_of(event["request"])
    permissions = {
        "access-control-allow-origin": headers.get("Origin", "*"),
        "access-control-allow-credentials": "true",
        "access-control-allow-methods": headers.get("Access-Control-Request-Method", "*"),
        "access-control-allow-headers": headers.get("Access-Control-Request-Headers", "*"),
        "access-control-max-age": "0",
        "cache-control": "no-store",
    }
    fulfil(channel, event, 204, permissions.items(), b"")


def _is_reserved(name: str) -> bool:
    return name in _RESERVED or name.startswith("Proxy-")


def _may_be_passed_on(name: str, value: str) -> bool:
    is_token = name.isascii() and name.replace("-", "").replace("_", "").isalnum()
    return is_token and value.isprintable() and name not in _WITHHELD


def _entries(headers: Iterable[tuple[str, str]]) -> list[Message]:
    return [{"name": name, "value": value} for name, value in headers]
