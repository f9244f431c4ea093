"""Read the file of --cookies: a Netscape cookies.txt, or the JSON of Playwright or an extension."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from w3lib.encoding import html_to_unicode

from pipeline.core import urls
from pipeline.core.errors import InputError
from pipeline.core.logins import SiteSession, WebStorage
from pipeline.steps import browser_cookies

_HTTP_ONLY = "#httponly_"


def read_cookie_file(path: str, seed_urls: list[str]) -> SiteSession:
    """Return the part of a file that is for the sites of these URLs. No message repeats a value."""
    try:
        text = html_to_unicode(None, Path(path).read_bytes())[1].strip()
    except OSError as error:
        raise InputError(f"--cookies {path} cannot be read: {error.strerror}") from None
    cookies, storage = (
        _from_json(path, text) if text[:1] in ("{", "[") else (_from_lines(path, text), {})
    )
    url_of_site = {urls.site_of(urls.host_of(url)): url for url in reversed(seed_urls)}
    own = [each for each in cookies if _site_of(each) in url_of_site]
    live = [each for each in own if not 0 < each["expires"] < time.time()]
    storage = {
        origin: items
        for origin, items in storage.items()
        if urls.site_of(urls.host_of(origin)) in url_of_site
    }
    if seed_urls and not (live or storage):
        sites = " or ".join(sorted(url_of_site)[:3])
        problem = (
            f"its cookies for {sites} have expired" if own else f"it has no cookie for {sites}"
        )
        raise InputError(f"--cookies {path}: {problem}; log in there, and export it again")
    return SiteSession(
        [browser_cookies.from_browser(each, url_of_site[_site_of(each)]) for each in live], storage
    )


def _site_of(cookie: dict[str, Any]) -> str:
    return urls.site_of(cookie["domain"].lstrip("."))


def _from_lines(path: str, text: str) -> list[dict[str, Any]]:
    cookies = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        is_http_only = line.lower().startswith(_HTTP_ONLY)
        if not line or (line.startswith("#") and not is_http_only):
            continue
        rest = line[len(_HTTP_ONLY) :] if is_http_only else line
        # An editor may have turned the tabs into spaces. An empty value leaves no last field.
        fields = [*map(str.strip, rest.split("\t") if "\t" in rest else rest.split(maxsplit=6)), ""]
        if len(fields) < 7 or not {fields[1].upper(), fields[3].upper()} <= {"TRUE", "FALSE"}:
            raise InputError(
                f"--cookies {path}: line {number} is not a cookie; a cookies.txt has seven "
                "fields between tabs, and a Cookie header goes to --header"
            )
        domain, has_subdomains, cookie_path, secure, expires, name, value = fields[:7]
        dot = "." if has_subdomains.upper() == "TRUE" else ""
        cookies.append(
            {
                "name": name,
                "value": value,
                "domain": dot + _name_of(domain.removeprefix(".") if dot else domain),
                "path": cookie_path,
                "expires": _unix_time(expires),
                "secure": secure.upper() == "TRUE",
                "httpOnly": is_http_only,
            }
        )
    return cookies


def _from_json(path: str, text: str) -> tuple[list[dict[str, Any]], dict[str, WebStorage]]:
    try:
        stored = json.loads(text)
        state = {"cookies": stored} if isinstance(stored, list) else stored
        cookies = [
            each
            | {
                "name": each["name"],
                "value": each["value"],
                "domain": _name_of(each["domain"]),
                "expires": _unix_time(each.get("expires") or each.get("expirationDate")),
            }
            for each in state["cookies"]
        ]
        storage = {
            urls.origin_of(url): {
                "localStorage": {item["name"]: item["value"] for item in each["localStorage"]}
            }
            for each in state.get("origins", [])
            for url in filter(None, [urls.absolute(each["origin"])])
        }
    except json.JSONDecodeError as error:
        raise InputError(f"--cookies {path}: line {error.lineno} is not JSON") from None
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"--cookies {path} is JSON, but neither a Playwright storage state nor a list of "
            "cookies with a name, a value and a domain"
        ) from None
    return cookies, storage


def _name_of(domain: str) -> str:
    """Return a cookie's domain without the port that wget adds, or the suffix that Python does."""
    name = domain.lower() if domain.startswith("[") else domain.lower().partition(":")[0]
    return "localhost" if name == "localhost.local" else name


def _unix_time(value: object) -> float:
    """Return an expiry, or 0 for a cookie that lasts as long as the session."""
    try:
        return min(float(str(value)), 2.0**40)
    except ValueError:
        return 0
