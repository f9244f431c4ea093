"""What happens to a tab's requests: the page comes from memory, and the tab stays on it."""

from __future__ import annotations

import base64
from typing import Any
from urllib.parse import unquote, urlsplit

from pipeline import urls
from pipeline.model import Document, Rules
from pipeline.steps import addresses
from pipeline.steps.extract.markup import media_type
from pipeline.steps.render.devtools import Channel, Message
from pipeline.steps.render.traffic import AWAITED, Traffic

# The body is decoded and whole, and is to be shown rather than saved.
_WITHHELD = {"content-encoding", "content-length", "transfer-encoding", "content-disposition"}


class Interceptor:
    def __init__(self, channel: Channel, frame: str, rules: Rules) -> None:
        self.left_for: list[str] = []  # where the page tried to send its reader
        self.traffic = Traffic()
        self._channel, self._frame, self._rules = channel, frame, rules
        self._expected: tuple[Document, str] | None = None
        channel.on("Fetch.requestPaused", self._paused)
        channel.on("Fetch.authRequired", self._challenged)

    async def enable(self) -> None:
        """A paused request is slow, so pause only those awaited or in need of a decision."""
        proxied = bool(self._rules.settings.proxy)
        with_secrets = [f"{origin}/*" for origin, headers in self._rules.secrets.items() if headers]
        patterns = [{"urlPattern": each} for each in (["*"] if proxied else with_secrets)]
        patterns += [{"resourceType": kind} for kind in ("Document", *AWAITED)]
        await self._channel.call("Fetch.enable", patterns=patterns, handleAuthRequests=proxied)

    def expect(self, document: Document, encoding: str) -> None:
        self._expected = document, encoding

    def _paused(self, event: Message) -> None:
        request, key = event["request"], event["requestId"]
        url = urls.absolute(request["url"]) or ""
        if "responseStatusCode" in event or "responseErrorReason" in event:
            self.traffic.answered(event)
            self._channel.tell("Fetch.continueRequest", requestId=key)
        elif event["resourceType"] == "Document" and event["frameId"] == self._frame:
            if self._expected:
                self._supply(key, *self._expected)
                self._expected, self.left_for = None, []
                self.traffic.clear()
                return
            if url and request["method"] == "GET" and len(self.left_for) < 100:
                self.left_for.append(url)
            self._channel.tell("Fetch.failRequest", requestId=key, errorReason="Aborted")
        elif url and self._is_refused(urls.host_of(url)):
            self._channel.tell("Fetch.failRequest", requestId=key, errorReason="AccessDenied")
            self.traffic.unanswered.discard(event.get("redirectedRequestId"))
        else:
            self._let_through(event, url)

    def _let_through(self, event: Message, url: str) -> None:
        changes: Message = {}
        if url and (secrets := self._rules.secrets_for(url)):
            # Chromium does not carry these over to a redirect.
            own = {name.title(): value for name, value in event["request"]["headers"].items()}
            changes["headers"] = _entries(own | secrets)
        if event["resourceType"] in AWAITED and event["frameId"] == self._frame:
            self.traffic.asked(event)
            changes["interceptResponse"] = True
        self._channel.tell("Fetch.continueRequest", requestId=event["requestId"], **changes)

    def _is_refused(self, host: str) -> bool:
        return not self._rules.may_be_private(host) and addresses.is_plainly_private(host)

    def _supply(self, key: str, document: Document, encoding: str) -> None:
        headers = {
            name: value
            for name, value in document.headers.items()
            if name not in _WITHHELD and (name + value).isprintable() and _is_token(name)
        }
        if media_type(headers) != "application/xhtml+xml":
            # Left to guess, Chromium would not choose UTF-8 and would spell links differently.
            stated = headers.get("content-type", "").partition(";")[2]
            headers["content-type"] = (
                f"text/html;{'charset=utf-8' if encoding == 'utf-8' else stated}"
            )
        self._channel.tell(
            "Fetch.fulfillRequest",
            requestId=key,
            responseCode=200,
            responseHeaders=_entries(headers),
            body=base64.b64encode(document.body).decode(),
        )

    def _challenged(self, event: Message) -> None:
        proxy = urlsplit(self._rules.settings.proxy or "")
        answer = {"response": "CancelAuth"}
        if event["authChallenge"].get("source") == "Proxy" and proxy.username:
            name, password = unquote(proxy.username), unquote(proxy.password or "")
            answer = {"response": "ProvideCredentials", "username": name, "password": password}
        self._channel.tell(
            "Fetch.continueWithAuth", requestId=event["requestId"], authChallengeResponse=answer
        )


def _is_token(name: str) -> bool:
    return name.isascii() and name.replace("-", "").replace("_", "").isalnum()


def _entries(headers: dict[str, Any]) -> list[Message]:
    return [{"name": name, "value": value} for name, value in headers.items()]
