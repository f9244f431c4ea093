"""Recognise the signs that a site does not take the crawl for logged in."""

from __future__ import annotations

import re
from collections.abc import Collection

from pipeline.core import urls
from pipeline.core.links import is_login_url, is_logout_url
from pipeline.core.logins import Denial
from pipeline.core.messages import Response
from pipeline.steps.extract import markup
from pipeline.steps.extract.markup import Element

#: The label of a button that logs in has these words. login_form.js uses the pattern too.
LOGIN_LABEL = (
    r"(log|sign)[ -]?[io]n\b|anmeld|einlogg|connexion|connecter|iniciar ses|acceder|entrar|accedi"
    r"|inloggen|aanmelden|logga in|zaloguj|přihlás|giriş|войти|вход|登录|登入|ログイン|로그인"
)
_LOGIN_LABEL = re.compile(LOGIN_LABEL, re.IGNORECASE)
_PASSWORD_FIELD = re.compile(r"""type\s*=\s*["']?password""", re.IGNORECASE)
#: A page with more words than this has content of its own beside its login form.
_MAX_WORDS = 300
SHOWS_FORM = Denial("it shows a login form")


def is_login_page(url: str, login_urls: Collection[str]) -> bool:
    """Say whether a URL is known to be that of a login, or else looks like one."""
    if url in login_urls or url.partition("?")[0] in login_urls:
        # A site's front page may hold the form, and be the content once the crawl is logged in.
        return not _is_front_page(url) or ("?" in url and url in login_urls)
    return is_login_url(url)


def of_move(url: str, target: str, login_urls: Collection[str]) -> Denial | None:
    """Judge a page that sends the reader on, by a redirect or by a script."""
    if is_login_page(target, login_urls) and not is_login_page(url, login_urls):
        return Denial(f"it leads to {target.partition('?')[0]}")
    return None


def of_html(url: str, html: str, login_urls: Collection[str]) -> Denial | None:
    """Judge a page by its HTML or its DOM, which may be a login form in place of the content."""
    if not _PASSWORD_FIELD.search(html) or is_login_page(url, login_urls):
        return None
    root = markup.parse(html.encode("utf-8", "replace"), markup.new_parser())
    fields = [each for each in root.iter("input") if each.get("type", "").lower() == "password"]
    targets = map(urls.resolver(url), root.xpath("//a/@href | //form/@action"))
    if any(is_logout_url(target) for target in targets if target):
        return None
    is_bare = len(fields) == 1 and markup.has_at_most_words(root, _MAX_WORDS)
    return SHOWS_FORM if is_bare and _logs_in(fields[0], url, login_urls) else None


def of_response(response: Response, login_urls: Collection[str]) -> Denial | None:
    url, status, headers = response.job.url, response.status, response.headers
    if status == 401:
        return Denial("status 401")
    if status == 403:
        return Denial("status 403", asks_for_login=False)
    if status in urls.REDIRECTS:
        target = urls.from_header(url, headers.get("location", ""))
        if target and (denial := of_move(url, target, login_urls)):
            return denial
        if (
            target
            and target != url
            and _is_front_page(target)
            and target.partition("?")[0] in login_urls
        ):
            # Pages lead there for other reasons too.
            return Denial(f"it leads to {target.partition('?')[0]}", asks_for_login=False)
    may_have_form = response.is_2xx() and b"assword" in response.body
    if may_have_form and markup.is_html(markup.media_type(headers), response.body):
        return of_html(url, markup.decode(headers, response.body)[1], login_urls)
    return None


def _is_front_page(url: str) -> bool:
    return url.partition("?")[0] == f"{urls.origin_of(url)}/"


def _logs_in(password: Element, url: str, login_urls: Collection[str]) -> bool:
    """Say whether a password field is there to log in, and not to confirm some change."""
    boxes = list(password.iterancestors())
    if any(_is_hidden(box) for box in boxes):
        return False
    form = next(password.iterancestors("form"), boxes[-1])
    action = urls.resolver(url)(form.get("action", ""))
    labels = [
        *map(markup.text_of, form.iter("button")),
        *form.xpath(".//input[@type='submit']/@value"),
    ]
    return bool(action and is_login_page(action, login_urls)) or any(
        map(_LOGIN_LABEL.search, labels)
    )


def _is_hidden(box: Element) -> bool:
    style = box.get("style", "").replace(" ", "")
    is_closed = box.tag == "template" or (box.tag == "dialog" and box.get("open") is None)
    return is_closed or "display:none" in style or box.get("hidden") is not None
