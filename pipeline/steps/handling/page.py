"""The `Page` that a handler gets: a response, with selectors and links.

Each part is worked out when a handler first asks for it. The members with an underscore are hidden
from users, and `calling.py` reads some of them.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import lxml.html
from cssselect import HTMLTranslator
from lxml import etree
from requests.structures import CaseInsensitiveDict

from pipeline.core import tasks, urls
from pipeline.core.errors import WavecrawlError
from pipeline.core.links import LinkPolicy
from pipeline.core.messages import NOT_A_PAGE, ApiResponse, Response
from pipeline.core.selectors import PSEUDO_ELEMENT
from pipeline.steps.extract import markup, sitemaps
from pipeline.steps.extract.page_reader import PageReader, ParsedPage
from pipeline.steps.handling.text import visible_text


class BodySkipped(BaseException):
    """Ends a handler that asks for a body which was skipped, so that the task can fetch it."""


class Page:
    """The response to a task.

    Attributes
    ----------
    task : Task
        With its `data`. After a redirect it has the new URL.
    url, status, headers
        For a task with no URL: None, None and empty. Header names are in any case. After
        actions, `url` is where the browser has ended up.
    results : list
        The result of each of the task's actions.
    path
        Where a download lies, as the driver sees it.
    """

    def __init__(
        self, response: Response, user_agent: str, policy: LinkPolicy | None = None
    ) -> None:
        self.task = tasks.decode(response.job.encoded_task)
        self.url = response.extras.url if response.extras else self.task.url
        self.results = response.extras.results if response.extras else []
        self.status = response.status
        self.path = response.path
        self.headers: Mapping[str, str] = CaseInsensitiveDict(response.headers)
        self._response = response
        self._user_agent = user_agent
        self._policy = policy
        # `Caller` reads these four afterwards, however the handler has ended.
        self._has_read_links = False
        self._has_read_responses = False
        self._lacks_body = False
        self._group = NOT_A_PAGE

    def __repr__(self) -> str:
        return f"<Page {self.url or self.task.key}>"

    @functools.cached_property
    def body(self) -> bytes:
        """The bytes of the response. A download has them if it is within ``--max-bytes``."""
        if self._response.is_body_skipped:
            self._lacks_body = True  # in case the handler catches everything
            raise BodySkipped
        return self._response.body

    @functools.cached_property
    def size(self) -> int:
        """The length of the body or the download."""
        length = self._response.length()
        return len(self.body) if length is None else length

    @functools.cached_property
    def text(self) -> str:
        """The body, decoded; of a page that was rendered, the DOM as HTML."""
        return self._response.dom or markup.decode(self._response.headers, self.body)[1]

    @property
    def title(self) -> str | None:
        """The title of an HTML page, or None if there is none."""
        return self._shown.title if self._shown else None

    @property
    def links(self) -> list[str]:
        """The URLs that a crawl without handlers would follow from here, or a sitemap's."""
        self._has_read_links = True
        if not (self._shown and self._shown.links) and sitemaps.is_sitemap(self._response.body):
            return sitemaps.read(self._response.job.url, self._response.body).urls
        seen_in_browser = self._response.extras.links if self._response.extras else []
        return list(
            dict.fromkeys([*(self._shown.followed if self._shown else []), *seen_in_browser])
        )

    @property
    def responses(self) -> list[ApiResponse]:
        """The JSON that the page has fetched in the browser, in the order in which it arrived.

        Each has a `method`, `url`, `status`, `text` and `json()`. Without a render there is none.
        """
        self._has_read_responses = True
        responses = self._response.extras.responses if self._response.extras else []
        if isinstance(responses, str):
            raise WavecrawlError(f"page.responses is not at hand, since {responses}")
        return responses

    def json(self) -> Any:
        """Return the body parsed as JSON."""
        return json.loads(self.text)

    def xpath(self, expression: str, **options: Any) -> Any:
        """Return a list of lxml elements or strings, or the one value of, say, ``string(//h1)``."""
        return self._root.xpath(expression, smart_strings=False, **options)

    def css(self, selector: str) -> list[Any]:
        """Return a list of lxml elements, or of strings for ``::text`` and ``::attr(name)``.

        ``::text`` gives one string for each element, as a browser would show it: with line
        breaks between blocks and tabs between cells, and without scripts or hidden parts.
        """
        elements = list(self.xpath(_css_to_xpath(PSEUDO_ELEMENT.sub("", selector))))
        endings = set(PSEUDO_ELEMENT.findall(selector))  # an attribute's name, or "" for ::text
        if not endings:
            return elements
        if len(endings) > 1:
            raise ValueError("the selectors of one list must agree in ::text or ::attr(name)")
        if name := endings.pop():
            return [each.get(name) for each in elements if name in each.attrib]
        return [visible_text(each) for each in elements]

    def resolve(self, href: str) -> str:
        """Return the URL that a link on this page leads to, or `href` if that is not http(s)."""
        if not isinstance(href, str):
            raise TypeError(f"resolve takes a link's text, not a {type(href).__name__}")
        return self._resolver(href) or href

    @functools.cached_property
    def _parsed_body(self) -> ParsedPage | None:
        """The body as the server sent it, if that is HTML."""
        response = self._response
        content_type = markup.media_type(response.headers)
        if response.is_body_skipped or not markup.is_html(content_type, response.body):
            return None
        return self._reader().read(response.job.url, response.headers, response.body)

    @functools.cached_property
    def _shown(self) -> ParsedPage | None:
        """The page that the handler sees, which is the DOM if it was rendered."""
        if self._response.dom is None:
            return self._parsed_body
        headers = self._response.headers | {"content-type": "text/html; charset=utf-8"}
        return self._reader().read(str(self.url), headers, self._response.dom.encode())

    @functools.cached_property
    def _resolver(self) -> Callable[[str], str | None]:
        if self._shown:
            return urls.resolver(self._shown.base, self._shown.encoding)
        return urls.resolver(self.url or "about:blank")

    @functools.cached_property
    def _root(self) -> Any:
        """The tree that selectors search. XML is parsed as such, and all else as HTML."""
        root: Any = self._shown.root if self._shown else None
        if root is None and self._response.body.strip():
            if (markup.media_type(self._response.headers) or "").endswith("xml"):
                parser = etree.XMLParser(resolve_entities=False, recover=True, huge_tree=True)
                root = etree.fromstring(self.body, parser)
            else:
                root = etree.fromstring(self.text.encode(), lxml.html.HTMLParser(encoding="utf-8"))
        return lxml.html.HTMLParser().makeelement("html") if root is None else root

    def _reader(self) -> PageReader:
        return PageReader(self._user_agent, self._policy, lxml.html.HTMLParser)


@functools.lru_cache(maxsize=1024)
def _css_to_xpath(selector: str) -> str:
    return HTMLTranslator().css_to_xpath(selector)
