"""Decide on each request of a browser, so that a page comes from memory, stays put and only reads.

Requests are intercepted for the browser as a whole. A tab's own interception would miss the
frames that run in other processes, and would let go of what a page sends as its tab closes.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
from collections.abc import Coroutine
from urllib.parse import unquote, urlsplit

from pipeline.core import urls
from pipeline.core.messages import Headers
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps import addresses
from pipeline.steps.render import answers
from pipeline.steps.render.client import HttpClient
from pipeline.steps.render.devtools import Channel, Message, ProtocolError
from pipeline.steps.render.frames import Frame, Frames, Page
from pipeline.steps.render.readonly import asks_for_more, body_of, headers_of, only_reads
from pipeline.steps.render.request_log import CALLS, Version
from pipeline.steps.render.robots import RobotsCache
from pipeline.steps.render.traffic import AWAITED, Traffic

_MAX_LEFT_FOR = 100
_PROBE_BYTES = 1024  # of a response whose status is all that matters


class Interceptor:
    """Decides on every request of one browser. A request of no known page does not go out."""

    def __init__(
        self,
        channel: Channel,
        rules: Rules,
        secrets: Secrets,
        client: HttpClient,
        robots: RobotsCache,
    ) -> None:
        self.frames = Frames()
        self.pages: dict[str, Page] = {}  # by browser context
        self.versions: dict[str, Version] = {}  # the latest that any page got, by URL
        self._channel = channel
        self._rules = rules
        self._secrets = secrets
        self._client = client
        self._robots = robots
        self._not_in_ca_file: set[str] = set()  # origins that --ca-file does not vouch for
        self._tasks: set[asyncio.Task[None]] = set()
        self._channel.on("Fetch.requestPaused", self._on_paused)
        self._channel.on("Fetch.authRequired", self._on_auth_required)
        self._channel.tell("Fetch.enable", handleAuthRequests=bool(rules.settings.proxy))

    def _on_paused(self, event: Message) -> None:
        """Take a request that is about to go out, or the start of an awaited response."""
        if "responseStatusCode" in event or "responseErrorReason" in event:
            if self._is_archived(event) and "responseStatusCode" in event:
                self._spawn(self._keep_and_pass_on(event))
            else:
                self._pass_on(event)
        else:
            self._spawn(self._decide_or_refuse(event))

    def _pass_on(self, event: Message) -> None:
        self._note_response(event)
        self._channel.tell("Fetch.continueRequest", requestId=event["requestId"])

    def _is_archived(self, event: Message) -> bool:
        """Say whether a request is an API call that only reads, in a crawl with --archive."""
        request, resource_type = event["request"], event["resourceType"]
        is_call = resource_type in CALLS and request["method"] != "OPTIONS"
        return self._rules.settings.archive and is_call and only_reads(request, resource_type)

    async def _keep_and_pass_on(self, event: Message) -> None:
        """Copy a reply before the page gets it. A stream has no end, so it is not copied."""
        status, headers = event["responseStatusCode"], _response_headers(event)
        frame = self.frames.get(event["frameId"])
        with contextlib.suppress(ProtocolError):
            if frame and "event-stream" not in headers.get("content-type", "") and status != 304:
                body = b""
                if status not in urls.REDIRECTS:
                    sent = await self._channel.call(
                        "Fetch.getResponseBody", requestId=event["requestId"]
                    )
                    text = sent["body"]
                    body = base64.b64decode(text) if sent["base64Encoded"] else text.encode()
                frame.page.requests.keep(
                    event, status, headers, body, self._rules.settings.max_bytes
                )
        self._pass_on(event)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        """Run a coroutine in a task, and hold the task, since asyncio does not."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _note_response(self, event: Message) -> None:
        request_id = event["requestId"]
        frame = self.frames.get(event["frameId"])
        if frame is None:
            return
        traffic = frame.page.traffic
        reason = event.get("responseErrorReason")
        if reason is None:
            self._note_answer(
                event, frame.page, event["responseStatusCode"], _response_headers(event)
            )
            return
        if reason != "Aborted":
            frame.page.requests.failed(event, f"no usable reply ({reason})")
        if reason == "Aborted" or not traffic.is_own_script(request_id):
            traffic.dropped(request_id)
        else:
            self._spawn(self._explain_failure(event, frame))

    def _note_answer(self, event: Message, page: Page, status: int, headers: Headers) -> None:
        page.traffic.answered(event["requestId"], status, headers.get("content-type", ""))
        url = event["request"]["url"]
        page.requests.answered(event, status, headers, self.versions.get(url))
        if url in page.requests.versions:
            self.versions[url] = page.requests.versions[url]

    async def _explain_failure(self, event: Message, frame: Frame) -> None:
        """Ask again for a script that did not load, to learn whether that is a failure.

        Chromium gives one and the same reason for a lost connection, for an address that the
        guard refused, and for another origin's 404 page, which it hides from the page.
        """
        request_id = event["requestId"]
        traffic = frame.page.traffic
        url = urls.absolute(event["request"]["url"]) or ""
        secrets = self._secret_headers(url, frame.authors() | frame.page.routes[request_id])
        response = await self._client.request(url, _wire_headers(event) | secrets, _PROBE_BYTES)
        status, content_type = response.status, response.headers.get("content-type", "")
        if response.refused:
            traffic.dropped(request_id)
        elif status is None:
            traffic.failed(request_id, response.error or "no reply")
        elif status < 400 and (status in urls.REDIRECTS or "html" not in content_type):
            traffic.failed(request_id, "a network or TLS error in the browser")
        else:
            traffic.answered(request_id, status, content_type)

    async def _decide_or_refuse(self, event: Message) -> None:
        try:
            await self._decide(event)
        except Exception:  # a request that stayed paused would hold up its page
            self._refuse(event)
            raise

    async def _decide(self, event: Message) -> None:
        request, resource_type = event["request"], event["resourceType"]
        url = urls.absolute(request["url"])
        headers = headers_of(request)
        is_prefetch = "prefetch" in headers.get("Sec-Purpose", headers.get("Purpose", ""))
        frame = None if is_prefetch else await self._frame_of(event)
        if frame is None or frame.page.is_over or url is None or "Service-Worker" in headers:
            self._refuse(event)
        elif resource_type == "Document" and frame.parent is None:
            await self._navigate(event, frame, url)
        elif not frame.page.is_supplied:  # the request is from the tab's previous page
            self._refuse(event)
        elif not (frame.page.is_steered or only_reads(request, resource_type)):
            self._drop_redirect(event)
            answers.fulfil_with_nothing(self._channel, event)
        elif frame.page.is_pressed and not asks_for_more(request):
            if urls.origin_of(url) == urls.origin_of(frame.page.document.url):
                frame.page.withheld_post = url.partition("?")[0]
            answers.fulfil_with_nothing(self._channel, event)
        elif await self._may_load(url, resource_type, headers):
            await self._send(event, frame, url)
        else:
            self._refuse(event)

    async def _may_load(self, url: str, resource_type: str, headers: Headers) -> bool:
        """Say whether the address guard allows a URL and, for a frame, robots.txt does too."""
        host = urls.host_of(url)
        if not self._rules.may_be_private(host) and addresses.is_plainly_private(host):
            return False
        return resource_type != "Document" or await self._robots.allows(url, headers.get("Cookie"))

    async def _frame_of(self, event: Message) -> Frame | None:
        """Return the frame that has made a request, or None if it belongs to no open page."""
        frame_id = event["frameId"]
        if frame := self.frames.get(frame_id):
            return frame
        try:
            answer = await self._channel.call("Target.getTargetInfo", targetId=frame_id)
        except ProtocolError:  # a frame that shares its parent's process is no target
            answer = {}
        target = answer.get("targetInfo")
        if target is None or target["type"] == "iframe":
            return await self.frames.wait_for(frame_id, self._rules.settings.timeout)
        page = self.pages.get(target["browserContextId"])
        if page and target["type"] == "shared_worker":
            page.is_alone = False
            # Any frame may have started it, so it counts as a frame of an opaque origin.
            return Frame(page, parent=Frame(page), origins={"null"})
        return None

    async def _navigate(self, event: Message, frame: Frame, url: str) -> None:
        """Supply the document to its main frame, which only the user's actions lead away."""
        page, request = frame.page, event["request"]
        if not page.is_supplied:
            page.is_supplied = True
            answers.fulfil_with_page(self._channel, event, page)
        elif not page.is_steered:
            if request["method"] == "GET" and len(page.left_for) < _MAX_LEFT_FOR:
                page.left_for.append(urls.without_anchor(url + request.get("urlFragment", "")))
            self._refuse(event)
        elif not await self._may_load(url, "Other", {}):
            page.refusal = f"it leads to {urls.origin_of(url)}, but {addresses.REFUSAL}"
            self._refuse(event)
        elif page.obeys_robots and not await self._may_load(url, "Document", headers_of(request)):
            page.refusal = f"it leads to {url.partition('?')[0]}, which robots.txt disallows"
            self._refuse(event)
        else:
            page.traffic = Traffic(url)
            await self._send(event, frame, url)

    async def _send(self, event: Message, frame: Frame, url: str) -> None:
        """Let a request go out, with the secret headers that its authors may use."""
        page = frame.page
        origin = urls.origin_of(url)
        page.has_written |= page.is_steered and not only_reads(
            event["request"], event["resourceType"]
        )
        route = page.routes.get(event.get("redirectedRequestId", ""), set()) | {origin}
        page.routes[event["requestId"]] = route
        if event["resourceType"] == "Document":
            frame.origins.add(origin)
        headers = headers_of(event["request"])
        authors = frame.authors() | route
        if frame.parent and "Origin" in headers:  # "null" gives away a sandboxed frame
            authors.add(headers["Origin"])
        secrets = self._secret_headers(url, authors)
        is_awaited = event["resourceType"] in AWAITED and frame.parent is None
        is_logged = event["resourceType"] in (*CALLS, "Document") and frame.parent is None
        if is_awaited:
            page.traffic.asked(event, url)
        elif event["resourceType"] == "Other":
            page.traffic.may_be_worker(url)
        needs_relay = "Host" in secrets or self._may_need_ca_file(origin)
        if needs_relay and event["resourceType"] == "Media":  # it would be downloaded whole
            self._refuse(event)
            return
        if needs_relay and await self._relay(event, page, url, secrets):
            return
        answers.proceed(self._channel, event, secrets, is_awaited=is_awaited or is_logged)

    def _may_need_ca_file(self, origin: str) -> bool:
        has_file = bool(self._rules.settings.ca_file)
        return has_file and origin.startswith("https:") and origin not in self._not_in_ca_file

    def _secret_headers(self, url: str, authors: set[str]) -> Headers:
        """Return the secret headers for `url`, unless a third party is among the authors."""
        seed_hosts = self._rules.seed_hosts
        for origin in authors - {urls.origin_of(url)}:
            if origin not in self._secrets.headers or urls.host_of(origin) not in seed_hosts:
                return {}
        return self._secrets.headers_for(url) or {}

    async def _relay(self, event: Message, page: Page, url: str, secrets: Headers) -> bool:
        """Make a request in place of Chromium, which takes neither a CA file nor a Host header.

        Return False if the CA file does not vouch for the server, so that Chromium should try
        its own authorities.
        """
        request_id, request = event["requestId"], event["request"]
        headers = _wire_headers(event) | secrets
        max_bytes = self._rules.settings.max_bytes
        body = body_of(request) or b""
        response = await self._client.request(url, headers, max_bytes, request["method"], body)
        is_untrusted = response.error and response.status is None and not response.transient
        if is_untrusted and "Host" not in secrets:
            self._not_in_ca_file.add(urls.origin_of(url))
            return False
        if response.too_large:
            response.fail(f"larger than {max_bytes:,} bytes (--max-bytes)", transient=False)
        if response.error or response.status is None:
            if response.error:
                page.traffic.failed(request_id, response.error)
                page.requests.failed(event, response.error)
            page.traffic.dropped(request_id)
            self._refuse(event, "Failed")
        else:
            if event["resourceType"] in (*AWAITED, *CALLS):
                self._note_answer(event, page, response.status, response.headers)
            if self._is_archived(event):
                page.requests.keep(
                    event, response.status, response.headers, response.body, max_bytes
                )
            cookies = [("set-cookie", value) for value in response.set_cookies]
            pairs = [*response.headers.items(), *cookies]
            answers.fulfil(self._channel, event, response.status, pairs, response.body)
        return True

    def _refuse(self, event: Message, reason: str = "Aborted") -> None:
        self._drop_redirect(event)
        answers.fail(self._channel, event, reason)

    def _drop_redirect(self, event: Message) -> None:
        """Stop waiting for the request that was redirected to this one, if there is one."""
        if frame := self.frames.get(event["frameId"]):
            frame.page.traffic.dropped(event.get("redirectedRequestId", ""))

    def _on_auth_required(self, event: Message) -> None:
        """Give the proxy its credentials, and cancel any login that a site asks for."""
        frame = self.frames.get(event.get("frameId", ""))
        proxy = urlsplit(frame.page.proxy if frame else "")
        answer = {"response": "CancelAuth"}
        if event["authChallenge"].get("source") == "Proxy" and proxy.username:
            name, password = unquote(proxy.username), unquote(proxy.password or "")
            answer = {"response": "ProvideCredentials", "username": name, "password": password}
        self._channel.tell(
            "Fetch.continueWithAuth", requestId=event["requestId"], authChallengeResponse=answer
        )


def _response_headers(event: Message) -> Headers:
    return {each["name"].lower(): each["value"] for each in event.get("responseHeaders", ())}


def _wire_headers(event: Message) -> Headers:
    """Return a request's headers as a transport takes them, with their UTF-8 read as Latin-1."""
    headers = headers_of(event["request"])
    return {name: value.encode().decode("latin-1") for name, value in headers.items()}
