"""Write a sitemap of the pages that a search engine would list."""

from __future__ import annotations

import contextlib
import logging
from collections import Counter
from collections.abc import Callable
from datetime import UTC
from email.utils import parsedate_to_datetime
from html import escape
from typing import IO
from urllib.parse import quote

from pipeline.core import urls
from pipeline.core.errors import InputError
from pipeline.results.analysis.audit import audit
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.coverage import warn_of_shortfall
from pipeline.results.analysis.indexing import obstacles

#: The protocol allows 50,000 URLs of 2,047 characters in a file, but no more than 50 MB.
_MAX_URLS = 20_000
_MAX_URL_LENGTH = 2047
_NAMESPACE = "http://www.sitemaps.org/schemas/sitemap/0.9"


def write_sitemap(site: Site, out: IO[bytes], write_further: Callable[[str, bytes], str]) -> int:
    """Write the sitemap or, for a large site, an index. Return the number of URLs.

    `write_further` takes an ending for a file's stem and its content, and returns the file's name.
    """
    if not site.settings.bodies:
        raise InputError("a crawl with --no-bodies does not show which pages can be indexed")
    content = site.all_content.facts
    reasons, _ = obstacles(site.pages, content)
    pages = content[content.is_html & reasons[content.index].isna()].join(site.pages.url)
    is_unfit = pages.url.str.contains("#") | (pages.url.str.len() > _MAX_URL_LENGTH)
    pages = pages[~is_unfit & ~pages.url.isin(audit(site, ["soft_404s"])["soft_404s"].url)]
    origins = Counter(map(urls.origin_of, pages.url))
    if not origins:
        raise InputError("no page of the crawl can be indexed; `export --table facts` says why")
    [(origin, count)] = origins.most_common(1)
    if count < len(pages):
        logging.getLogger(__name__).warning(
            "A sitemap is for one host, so %s pages beside %s are left out.",
            len(pages) - count,
            origin,
        )
    warn_of_shortfall(site.reader)
    own = pages[pages.url.str.startswith(f"{origin}/")]
    entries = [_entry("url", *each) for each in zip(own.url, own.last_modified, strict=True)]
    files = [_file("urlset", entries[n : n + _MAX_URLS]) for n in range(0, count, _MAX_URLS)]
    if len(files) == 1:
        out.write(files[0])
    else:
        names = [write_further(f"-{number}", each) for number, each in enumerate(files, 1)]
        out.write(_file("sitemapindex", [_entry("sitemap", f"{origin}/{quote(n)}") for n in names]))
    return count


def _entry(tag: str, url: str, last_modified: object = None) -> str:
    date = ""
    with contextlib.suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(str(last_modified)).astimezone(UTC)
        date = f"<lastmod>{moment.date().isoformat()}</lastmod>"
    return f"<{tag}><loc>{escape(url)}</loc>{date}</{tag}>\n"


def _file(tag: str, entries: list[str]) -> bytes:
    head = f'<?xml version="1.0" encoding="UTF-8"?>\n<{tag} xmlns="{_NAMESPACE}">\n'
    return f"{head}{''.join(entries)}</{tag}>\n".encode()
