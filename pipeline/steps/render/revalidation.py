"""Ask a site whether the files that an earlier render depended on have changed since."""

from __future__ import annotations

import asyncio

from pipeline.core import urls
from pipeline.core.messages import Document, Headers
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets
from pipeline.steps.fetch.cookies import Jars
from pipeline.steps.render.client import HttpClient

_MAX_REMEMBERED = 100_000
_MAX_BYTES = 1024  # of a response whose status is all that matters


class Revalidator:
    """Makes one conditional request for each file, however many pages depend on it."""

    def __init__(self, rules: Rules, secrets: Secrets, client: HttpClient) -> None:
        self._user_agent = rules.settings.user_agent.encode().decode("latin-1")
        self._secrets = secrets
        self._client = client
        self._answers: dict[tuple[str, ...], asyncio.Task[bool]] = {}

    async def is_unchanged(self, document: Document) -> bool:
        """Say whether the server vouches for every one of a document's `dependencies`."""
        if document.dependencies is None:
            return False
        if len(self._answers) > _MAX_REMEMBERED:
            self._answers.clear()
        for url, conditions in document.dependencies.items():
            question = (url, *conditions.values())
            if question not in self._answers:
                self._answers[question] = asyncio.create_task(self._ask(document, url, conditions))
            if not await asyncio.shield(self._answers[question]):
                return False
        return True

    async def _ask(self, document: Document, url: str, conditions: Headers) -> bool:
        headers = {"User-Agent": self._user_agent} | conditions
        if urls.origin_of(url) == urls.origin_of(document.url):
            jars = Jars()
            jars.restore(urls.site_of(urls.host_of(url)), document.cookies)
            cookie = jars.header(url)
            headers |= ({"Cookie": cookie} if cookie else {}) | (
                self._secrets.headers_for(url) or {}
            )
        response = await self._client.request(url, headers, _MAX_BYTES)
        return response.status == 304
