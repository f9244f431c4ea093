"""Which of a page's links a crawl follows.

A crawl only reads, so it leaves out the links that could change the site or end the user's login.
It also leaves out those that the site marks nofollow, unless the site is the user's own.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from pipeline.core import urls
from pipeline.core.parameters import ParameterRules

#: Each target, with the link's text and whether it is marked nofollow.
Links = dict[str, tuple[str, bool]]
#: Why each of some targets is unsafe to follow.
Hazards = dict[str, str]

LOGS_OUT = "it would log out"
HAS_TOKEN = "it carries a token against forgery, as actions do"
ASKS_FIRST = "the page asks for a confirmation first"

#: With these, Rails, Turbo, Unpoly and ASP.NET send another request than the link's GET.
METHOD_ATTRIBUTES = ("data-method", "data-turbo-method", "up-method", "data-ajax-method")
HTMX_ATTRIBUTES = ("hx-delete", "hx-post", "hx-put", "hx-patch")
CONFIRM_ATTRIBUTES = (
    *("data-confirm", "data-turbo-confirm", "data-ajax-confirm"),
    *("hx-confirm", "up-confirm", "wire:confirm"),
)
#: All the attributes that `hazard_of` looks at.
HAZARD_ATTRIBUTES = (*METHOD_ATTRIBUTES, *HTMX_ATTRIBUTES, *CONFIRM_ATTRIBUTES, "onclick")
_METHODS = ("post", "put", "patch", "delete")
_CONFIRMING_SCRIPT = re.compile(r"\bconfirm\w*\s*\(", re.IGNORECASE)

_LOGOUT_WORD = (
    r"(?:log[-_]?(?:out|off)|sign[-_]?(?:out|off)|end[-_]?session|sessions?/destroy"
    r"|abmelden|ausloggen|d[eé]connexion|cerrar[-_]sesion|uitloggen|wyloguj)"
)
# A whole segment, parameter or value must be the word, so `/help/how-to-log-out` is no match.
_LOGOUT_URL = re.compile(
    r"(?:[/?&=:._!]|%3a|%2f)(?:(?:user|customer|account|member|admin|do)[-_]?)?"
    rf"{_LOGOUT_WORD}(?:[-_]?(?:user|all|now))?(?:\.\w+)?(?:$|[/?&=;#])",
    re.IGNORECASE,
)
#: Each of those words has one of these in it. Looking for them is far quicker than the pattern.
_LOGOUT_STEMS = ("log", "sign", "sion", "abmelden", "connexion")
_LOGOUT_TEXT = re.compile(
    r"\W*(?:log ?-?(?:out|off)|sign ?-?(?:out|off)|abmelden|ausloggen|(?:se )?déconne(?:xion|cter)"
    r"|cerrar (?:la )?sesión|terminar sessão|sair|esci|disconnetti|uitloggen|afmelden|logga ut"
    r"|logg ut|log ud|wyloguj(?: się)?|odhlásit(?: se)?|çıkış yap|выйти|выход|退出登录|登出|注销"
    r"|ログアウト|로그아웃)\W*(?:\(.*\))?"
    r"|\W*(?:log|sign) (?:out|off)(?: \S+){1,3}",  # with the user's name
    re.IGNORECASE,
)
_LOGIN_URL = re.compile(
    r"[/?&=:._!-](?:user)?(?:log[-_]?[io]n|sign[-_]?in|sso|authorize|authenticate|sessions?/new"
    r"|anmelden|connexion)(?:\.\w+)?(?:$|[/?&;#])",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    r"[?&](?:_wpnonce|_?csrf[-_]?(?:middleware)?(?:token)?|authenticity_token|sesskey|sectok)=[^&]",
    re.IGNORECASE,
)


def add_link(links: Links, target: str, text: str, nofollow: bool) -> None:
    """Add a link. Links to one target become one, with the first text, and followed if any is."""
    if target in links:
        known_text, known_nofollow = links[target]
        links[target] = known_text or text, known_nofollow and nofollow
    else:
        links[target] = text, nofollow


def is_logout_url(url: str) -> bool:
    return _LOGOUT_URL.search(url, url.index("/", len("https://"))) is not None


@functools.lru_cache(maxsize=32_768)  # a site's pages repeat most of their links
def _says_log_out(text: str) -> bool:
    return _LOGOUT_TEXT.fullmatch(text) is not None


def is_login_url(url: str) -> bool:
    """Say whether a URL looks like that of a page which asks for a password."""
    return _LOGIN_URL.search(url, url.index("/", len("https://"))) is not None


def hazard_of(attributes: Mapping[str, str]) -> str | None:
    """Return why a link with these attributes is unsafe to follow, if they say so."""
    methods = [attributes.get(name, "").strip().lower() for name in METHOD_ATTRIBUTES]
    methods += [name.removeprefix("hx-") for name in HTMX_ATTRIBUTES if name in attributes]
    for method in methods:
        if method in _METHODS:
            return f"it is marked as a {method.upper()} request"
    has_attribute = any(name in attributes for name in CONFIRM_ATTRIBUTES)
    if has_attribute or _CONFIRMING_SCRIPT.search(attributes.get("onclick", "")):
        return ASKS_FIRST
    return None


def hazards_among(anchors: Iterable[tuple[str | None, str | None]]) -> Hazards:
    """Decide for each target, given every link to it on one page with its `hazard_of`.

    A link that is marked with a method often has the address of an ordinary page, which a plain
    link beside it shows. A confirmation guards the address itself, so it holds for all links.
    """
    links = [(target, hazard) for target, hazard in anchors if target]
    plain = {target for target, hazard in links if hazard is None}
    return {
        target: hazard
        for target, hazard in links
        if hazard == ASKS_FIRST or (hazard and target not in plain)
    }


@dataclass(frozen=True)
class LinkPolicy:
    """The part of a crawl's rules that says which links are followed."""

    has_login: bool = False
    #: The hosts, without "www.", within which nofollow is disregarded.
    own_hosts: frozenset[str] = frozenset()
    parameters: ParameterRules = field(default_factory=ParameterRules)

    def resolver(
        self, base: str, encoding: str, written: dict[str, str]
    ) -> Callable[[str], str | None]:
        """Return a function that gives a link's target, without the parameters that are dropped.

        It notes in `written` how each target that it has changed was first written.
        """
        resolve, cleaned = urls.resolver(base, encoding), self.parameters.cleaned

        def resolve_and_clean(href: str) -> str | None:
            url = resolve(href)
            if url is None or not ("=" in url or "(" in url):
                return url
            target = cleaned(url)
            if target != url:
                written.setdefault(target, url)
            return target

        return resolve_and_clean

    def hazards(self, links: Links, marked: Hazards) -> Hazards:
        """Add to the links that their page has `marked` those that would harm a login."""
        if not self.has_login:
            return marked
        found = dict(marked)
        all_targets = " ".join(links).lower()
        may_log_out = any(stem in all_targets for stem in _LOGOUT_STEMS)
        for target, (text, _) in links.items():
            if (may_log_out and is_logout_url(target)) or _says_log_out(text):
                found[target] = LOGS_OUT
            elif "?" in target and _TOKEN.search(target):
                found.setdefault(target, HAS_TOKEN)
        return found

    def followed(self, source: str, links: Links, hazards: Hazards) -> list[str]:
        if self.own_hosts:
            targets = [
                target
                for target, (_, nofollow) in links.items()
                if not nofollow or self.ignores_nofollow(source, target)
            ]
        else:
            targets = [target for target, (_, nofollow) in links.items() if not nofollow]
        return [target for target in targets if target not in hazards] if hazards else targets

    def ignores_nofollow(self, source: str, target: str) -> bool:
        return all(
            urls.without_www(urls.host_of(url)) in self.own_hosts for url in (source, target)
        )
