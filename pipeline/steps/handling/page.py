"""The `Page` that a handler gets: a response, with selectors and links.

Each part is worked out when a handler first asks for it. The members with an underscore are hidden
from users, and `calling.py` reads some of them.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from lxml import etree

from pipeline.core import tasks, urls
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.links import LinkPolicy
from pipeline.core.messages import NOT_A_PAGE, ApiResponse, Job, Response
from pipeline.core.seeds import parse_seed
from pipeline.core.settings import Settings
from pipeline.core.tasks import Follow, Task
from pipeline.steps.extract import markup, sitemaps
from pipeline.steps.extract.page_reader import PageReader, ParsedPage
from pipeline.steps.handling import selecting, structured
from pipeline.steps.handling.selecting import Selection
from pipeline.steps.text.content import Content, content_of


class BodySkipped(BaseException):
    """Ends a handler that asks for a body which was skipped, so that the task can fetch it."""


class Page:
    """The response to a task.

    Attributes
    ----------
    task : Task
        With its `data`. After a redirect it has the new URL.
    requested_url
        The URL that was asked for, before any redirect.
    url, status
        Both are None for a task with no URL. After actions, `url` is where the browser has
        ended up.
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
        self.requested_url = self.task.redirected_from or self.task.url
        self.results = response.extras.results if response.extras else []
        self.status = response.status
        self.path = response.path
        self._response = response
        self._user_agent = user_agent
        self._policy = policy
        # `Caller` reads these four afterwards, however the handler has ended.
        self._has_read_links = False
        self._has_read_responses = False
        self._lacks_body = False
        self._group = NOT_A_PAGE

    @classmethod
    def from_html(
        cls,
        html: str | bytes,
        url: str = "https://example.org/",
        *,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        data: Any = None,
    ) -> Page:
        """Return a page with this body, for a test of a handler. `data` is that of its task.

        Examples
        --------
        >>> Page.from_html("<h1>Tides</h1>").css("h1::text").get()
        'Tides'
        """
        url = parse_seed(url).url
        own = {name.lower(): value for name, value in (headers or {}).items()}
        own.setdefault("content-type", "text/html")
        if isinstance(html, str):
            own["content-type"] = f"{markup.media_type(own)}; charset=utf-8"
        body = html.encode() if isinstance(html, str) else html
        job = Job(0, url, tasks.encode(Task(url, data=data)))
        policy = LinkPolicy(
            has_login=True, parameters=Settings().parameter_rules()
        )  # as in a crawl
        return cls(Response(job, status, own, body), Settings.user_agent, policy)

    def __repr__(self) -> str:
        return f"<Page {self.url or self.task.key}>"

    @functools.cached_property
    def headers(self) -> Mapping[str, str]:
        """The response's headers, by their names in any case."""
        from requests.structures import CaseInsensitiveDict  # slow to import

        return CaseInsensitiveDict(self._response.headers)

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
    def encoding(self) -> str:
        """The encoding of the HTML that the server sent, in which a browser sends its forms."""
        return self._parsed_body.encoding if self._parsed_body else "utf-8"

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
        return selecting.xpath(self._root, expression, smart_strings=False, **options)

    def css(self, selector: str) -> Selection:
        """Return a list of lxml elements, or of strings for ``::text`` and ``::attr(name)``.

        ``::text`` gives one string for each element, as a browser would show it: with line
        breaks between blocks and tabs between cells, and without scripts or hidden parts.
        The list and its elements have `css` and `xpath` too, and its `get` gives the first.
        """
        return selecting.css(self._root, selector)

    def follow(
        self, selector: str | None = None, *, pattern: str | None = None, **options: Any
    ) -> Follow:
        """Return tasks for some of the page's links, for the handler to yield.

        Parameters
        ----------
        selector
            Follow the links that this CSS selector matches, or that lie within its matches. By
            default they are `links`. One that would log out or change the site is left out.
        pattern
            Follow only the URLs in which this regular expression is found.
        **options
            As for a `Task`, such as `handler` or `same_depth`.

        Examples
        --------
        >>> yield page.follow(".product", handler="product")  # doctest: +SKIP
        """
        targets = self.links if selector is None else self._links_at(selector)
        if pattern is not None:
            targets = list(filter(_compiled(pattern).search, targets))
        return Follow(targets, Task(**options))

    def table(self, selector: Any = "table") -> list[dict[str, str | None]]:
        """Return the rows of the first table that a selector finds, or of a table's element.

        Each row is a dict of its cells' texts, by the headings of their columns.
        """
        matches = [selector] if etree.iselement(selector) else self.css(selector)
        for match in filter(etree.iselement, matches):
            for table in match.iter("table"):
                return structured.rows_of(table)
        raise InputError(f"{selector!r} matches no table")

    @functools.cached_property
    def json_ld(self) -> list[dict[str, Any]]:
        """The objects of the page's JSON-LD. The members of a ``@graph`` stand among them."""
        return structured.json_ld(self._root)

    @functools.cached_property
    def microdata(self) -> list[dict[str, Any]]:
        """The page's microdata items, in the shape of JSON-LD."""
        return self._in_attributes("microdata")

    @functools.cached_property
    def rdfa(self) -> list[dict[str, Any]]:
        """The page's RDFa, as expanded JSON-LD."""
        return self._in_attributes("rdfa")

    @functools.cached_property
    def meta(self) -> dict[str, str]:
        """The `content` of each `meta` element, by its name or property, such as "og:title"."""
        return structured.meta(self._root)

    @property
    def main_text(self) -> str:
        """The page's content as plain text, without navigation and dialogs."""
        return self._content.text

    @property
    def markdown(self) -> str:
        """The same as Markdown, with its headings, lists, tables, code and links."""
        return self._content.markdown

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
                root = etree.fromstring(self.body, selecting.xml_parser())
            else:
                root = etree.fromstring(self.text.encode(), selecting.html_parser(encoding="utf-8"))
        return selecting.html_parser().makeelement("html") if root is None else root

    @functools.cached_property
    def _content(self) -> Content:
        return content_of(str(self.url), self.text) if self._shown else Content("", "")

    def _in_attributes(self, syntax: str) -> list[dict[str, Any]]:
        if not (self._shown and self.text.strip()):
            return []
        return structured.in_attributes(self.text, self._shown.base, syntax)

    def _links_at(self, selector: str) -> list[str]:
        """Return the targets of a selector's matches, as a crawl would fetch them."""
        hrefs = []
        for match in self.css(selector):
            if isinstance(match, str):
                hrefs.append(match)
            elif "href" in match.attrib:
                hrefs.append(match.get("href"))
            else:
                hrefs += [each.get("href") for each in match.iter("a", "area") if each.get("href")]
        policy = self._policy or LinkPolicy()
        unsafe = self._shown.unsafe if self._shown else {}
        targets = map(policy.parameters.cleaned, filter(None, map(self._resolver, hrefs)))
        return [target for target in dict.fromkeys(targets) if target not in unsafe]

    def _reader(self) -> PageReader:
        return PageReader(self._user_agent, self._policy, selecting.html_parser)


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"{pattern!r} is no regular expression: {error}") from None
