"""Ask for one page, to learn whether a site accepts the crawl's new login."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import dataclass
from http.cookiejar import Cookie

from pipeline.core import urls
from pipeline.core.logins import Denial, SetCookie
from pipeline.core.messages import Job, Response
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps import denials
from pipeline.steps.fetch.transport import Transfer
from pipeline.steps.fetch.wire import Wire
from pipeline.steps.render.client import HttpClient

_MAX_BYTES = 1 << 20


@dataclass(frozen=True, repr=False)
class Question:
    url: str
    cookies: list[Cookie]  # of its site


@dataclass(frozen=True, repr=False)
class Answer:
    denial: Denial | None
    cookies: list[SetCookie]  # that the response has set


def ask(question: Question, rules: Rules, secrets: Secrets) -> Answer:
    url = question.url
    wire = Wire(rules, secrets)
    wire.jars.restore(urls.site_of(urls.host_of(url)), question.cookies)
    request = Transfer(url, None, _MAX_BYTES)
    wire.prepare_request(request)
    with contextlib.closing(HttpClient(rules)) as client:
        ended = asyncio.run(client.request(url, request.request_headers, _MAX_BYTES))
    response = Response(Job(0, url, url), ended.status, ended.headers, ended.body)
    cookies = [SetCookie(url, line) for line in ended.set_cookies]
    return Answer(denials.of_response(response, rules.login_urls), cookies)
