"""Turn a page's visit to the browser into the result that the driver gets.

The links in the page's HTML are stored already, so the result holds only those that scripts added.
"""

from __future__ import annotations

import dataclasses
import re

import pyarrow as pa

from pipeline.core import limits, urls
from pipeline.core.links import Hazards, Links, add_link, hazard_of, hazards_among
from pipeline.core.logins import Denial, SiteSession
from pipeline.core.messages import (
    BrowserError,
    Document,
    Edge,
    Exchange,
    Extras,
    Found,
    Rendered,
    without_token_members,
)
from pipeline.core.rules import Rules
from pipeline.core.secrets import Secrets, redact
from pipeline.core.tasks import digest
from pipeline.steps import browser_cookies, denials
from pipeline.steps.extract import markup, resources, routes
from pipeline.steps.extract.batch import PageLinks, link_rows
from pipeline.steps.extract.page_reader import PageReader, ParsedPage
from pipeline.steps.extract.resources import Loader
from pipeline.steps.render.live_page import Visit

#: A page that reloads or forwards is only a stub if it has no more words than this.
_MAX_STUB_WORDS = 100
_CARRIES_TOKEN = "it carries the token of the crawl's login"
_TOKEN_PARAMETER = re.compile(
    r"((?:token|jwt|session|sid|auth|key)\w*=)([\w.%+=-]{8,})", re.IGNORECASE
)
_TOO_MUCH_JSON = "the page has fetched more JSON than --max-bytes"
#: A value of a cookie or of web storage is taken out of stored text if it looks like a token.
_TOKEN = re.compile(r"[\w.%+=-]{16,}", re.ASCII)


def outcome(
    document: Document,
    visit: Visit,
    page: ParsedPage,
    reader: PageReader,
    rules: Rules,
    secrets: Secrets,
) -> Rendered:
    """Compare what the browser showed in `visit` with `page`, which is the HTML alone."""
    url = document.url
    written: dict[str, str] = {}
    shown, marked, of_content = _shown_links(url, visit, page, reader, written)
    is_logged_in = rules.renews_login or secrets.has_credentials()
    secret_words = _secret_words(document, visit, secrets) if is_logged_in else secrets.words()
    for target in [target for target in shown if _without_tokens(target, secret_words) != target]:
        shown[_without_tokens(target, secret_words)] = shown.pop(target)
        marked[_without_tokens(target, secret_words)] = _CARRIES_TOKEN
    room = max(0, limits.LINKS_PER_PAGE - len(page.links))
    links = dict([link for link in shown.items() if link[0] not in page.links][:room])
    unsafe = reader.policy.hazards(shown, marked)
    readings = visit.readings or [{"title": "", "heading": "", "url": url}]
    titled = readings[-1 if document.actions else 0]  # a list may rename its page as it grows
    title = page_title = markup.tidy(titled["title"]) or None
    if urls.is_route(url) and title == (page.title or None):  # the app does not name its views
        page_title = markup.tidy(titled["heading"])
    last_url = urls.absolute(readings[-1]["url"]) or url
    # A cookie dialog is on every page, so its links say nothing of whether a page needs scripts.
    new_links = len(of_content.intersection(links) - {url})
    is_stub = _is_stub(visit, page)
    watches_login = rules.renews_login and rules.has_session_at(url)
    denial = _denial(document, visit, last_url, rules) if watches_login else None
    if denial and visit.has_written:  # so its actions must not run again unasked
        visit.error = f"the login was lost after its actions had sent a change ({denial.reason})"
        visit.html = denial = None
    extras = None
    if rules.has_handlers:
        followed = [
            each for each in reader.policy.followed(url, shown, unsafe) if each in of_content
        ]
        responses = visit.responses if visit.has_all_responses else _TOO_MUCH_JSON
        own_url = last_url if document.actions else url
        extras = Extras(own_url, followed, visit.results, responses, secret_words)
    dependencies = visit.dependencies
    if dependencies and any(redact(each, secret_words) != each for each in dependencies):
        dependencies = None
    return Rendered(
        id=document.id,
        url=url,
        title=title,
        screenshot=visit.screenshot,
        error=visit.error and redact(visit.error, secret_words),
        links=link_rows([PageLinks(document.id, url, links, unsafe, written)], "dom"),
        found=Found.of([(Edge.LINK, reader.policy.followed(url, links, unsafe))]),
        new_links=new_links,
        dom=visit.html and _without_tokens(visit.html, secret_words),
        extras=extras,
        page_title=None if page_title == page.title else page_title,
        browser_errors=_browser_errors(visit, secret_words),
        resources=_resources(document, visit, page, reader, secret_words)
        if rules.records_resources
        else None,
        exchanges=[_without_secrets(each, secret_words) for each in visit.exchanges],
        dependencies=dependencies,
        reloads=is_stub and urls.document_of(url) in map(urls.document_of, visit.left_at_once),
        session=_changes(document, visit, takes_new_cookies=is_stub),
        denial=denial,
    )


def _shown_links(
    url: str, visit: Visit, page: ParsedPage, reader: PageReader, written: dict[str, str]
) -> tuple[Links, Hazards, set[str]]:
    """Return every link that the browser has seen, the unsafe ones, and those outside dialogs."""
    links: Links = {}
    hazards = []
    of_content = set()
    for reading in visit.readings:
        resolve = reader.policy.resolver(urls.base_of(url, reading["base"]), page.encoding, written)
        is_all_nofollow = page.nofollow or reader.says_nofollow(reading["robots"])
        anchors = reading["links"]
        if reading is visit.readings[-1]:
            anchors = [*anchors, *((target, "", "", [], False) for target in visit.left_for)]
        for href, text, rel, attributes, is_in_dialog in anchors:
            # A link within the page must not be taken for one to the document of its route.
            is_within = href.startswith("#") and not href.startswith(("#/", "#!/"))
            target = (
                url
                if is_within and not urls.without_anchor(href) and urls.is_route(url)
                else resolve(href)
            )
            if target and (page.scripts or urls.document_of(target) != url or target == url):
                hazards.append((target, hazard_of(dict(attributes)) if attributes else None))
                nofollow = is_all_nofollow or markup.rel_says_nofollow(rel)
                add_link(links, target, markup.tidy(text), nofollow)
                if not is_in_dialog:
                    of_content.add(target)
    heading_ids = {each for reading in visit.readings for each in reading["headingIds"]}
    if heading_ids:
        own_url = urls.absolute(visit.readings[0]["url"]) or url
        links = routes.without_heading_anchors(own_url, links, heading_ids)
    return links, hazards_among(hazards), of_content


def _resources(
    document: Document,
    visit: Visit,
    page: ParsedPage,
    reader: PageReader,
    secret_words: frozenset[str],
) -> pa.Table:
    """Return the rows of what the page loads, by its HTML and as the browser has shown it."""
    url = document.url
    of_html = resources.of_page(url, document.headers, document.body, page)
    shown = resources.of_browser(url, visit.resources)
    if visit.html and page.scripts:
        dom = visit.html.encode("utf-8", "replace")
        own_url = urls.absolute(visit.readings[-1]["url"]) or url
        parsed = reader.read(own_url, {"content-type": "text/html; charset=utf-8"}, dom)
        shown |= resources.of_page(own_url, {}, dom, parsed)
    added = {
        each: kind
        for each, kind in shown.items()
        if page.scripts and each not in of_html and redact(each, secret_words) == each
    }
    loaders = [Loader(document.id, url, "html", of_html), Loader(document.id, url, "dom", added)]
    return resources.rows_of(loaders)


def _without_secrets(exchange: Exchange, secret_words: frozenset[str]) -> Exchange:
    def cleaned(body: bytes) -> bytes:
        return redact(without_token_members(body.decode("latin-1")), secret_words).encode("latin-1")

    return dataclasses.replace(
        exchange,
        url=redact(exchange.url, secret_words),
        request_body=exchange.request_body and cleaned(exchange.request_body),
        headers={name: redact(value, secret_words) for name, value in exchange.headers.items()},
        body=cleaned(exchange.body),
    )


def _is_stub(visit: Visit, page: ParsedPage) -> bool:
    """Say whether a page only sets a cookie, and then reloads or forwards the reader."""
    is_leaving = bool(visit.left_at_once and visit.cookies)
    return is_leaving and markup.has_at_most_words(page.root, _MAX_STUB_WORDS)


def _changes(document: Document, visit: Visit, *, takes_new_cookies: bool) -> SiteSession | None:
    """Return the cookies and the stored items of the crawl's session that the page has renewed."""
    site = urls.site_of(urls.host_of(document.url))
    given = {(cookie.name, browser_cookies.value_of(cookie)) for cookie in document.cookies}
    names = {name for name, _ in given}
    cookies = [
        browser_cookies.from_browser(cookie, document.url)
        for cookie in visit.cookies
        if (cookie["name"], cookie["value"]) not in given
        and (takes_new_cookies or cookie["name"] in names)
        and urls.site_of(cookie["domain"].lstrip(".")) == site
    ]
    storage = {
        kind: {
            key: value
            for key, value in visit.storage.get(kind, {}).items()
            if items.get(key, value) != value
        }
        for kind, items in document.storage.items()
    }
    has_stayed = visit.readings and visit.readings[-1]["url"].startswith(
        f"{urls.origin_of(document.url)}/"
    )
    if has_stayed and any(storage.values()):
        return SiteSession(cookies, {urls.origin_of(document.url): storage})
    return SiteSession(cookies) if cookies else None


def _denial(document: Document, visit: Visit, last_url: str, rules: Rules) -> Denial | None:
    """Return the first sign that the browser was not logged in."""
    url, login_urls = document.url, rules.login_urls
    for target in filter(None, map(urls.resolver(url), [last_url, *visit.left_for])):
        if denial := denials.of_move(url, target, login_urls):
            return denial
    if denial := denials.of_html(url, visit.html or "", login_urls):
        return denial
    if visit.unauthorised_calls and not denials.is_login_page(url, login_urls):
        called = ", ".join(sorted({each.partition("?")[0] for each in visit.unauthorised_calls}))
        calls = digest(sorted(visit.unauthorised_calls))
        return Denial(f"{called} gave it status 401", asks_for_login=False, calls=calls)
    return None


def _secret_words(document: Document, visit: Visit, secrets: Secrets) -> frozenset[str]:
    """Return the user's secrets, and the tokens in the page's cookies and web storage."""
    values = [cookie.value or "" for cookie in document.cookies]
    values += [cookie["value"] for cookie in visit.cookies]
    for storage in (document.storage, visit.storage):
        values += [value for items in storage.values() for value in items.values()]
    words = _TOKEN.findall(" ".join(values))
    return secrets.words().union(
        word for word in words if re.search("[0-9]", word) and re.search("[A-Za-z]", word)
    )


def _without_tokens(text: str, secret_words: frozenset[str]) -> str:
    """Take out the secrets that a script has put in URLs. An id that is also stored stays."""
    if not any(word in text for word in secret_words):
        return text
    return _TOKEN_PARAMETER.sub(lambda m: f"{m[1]}secret" if m[2] in secret_words else m[0], text)


def _browser_errors(visit: Visit, secret_words: frozenset[str]) -> list[BrowserError]:
    errors = []
    for kind, resource, message in dict.fromkeys(visit.browser_errors):
        named = redact(resource or "", secret_words)[: limits.URL_LENGTH]
        errors.append(BrowserError(kind, named or None, markup.tidy(redact(message, secret_words))))
    return errors
