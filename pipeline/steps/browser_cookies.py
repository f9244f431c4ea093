"""Convert cookies between the crawl's jars and the form that DevTools and Playwright use."""

from __future__ import annotations

import re
import time
from http.cookiejar import Cookie
from typing import Any

from pipeline.core import urls
from pipeline.core.logins import SetCookie
from pipeline.steps.fetch import cookies

#: The crawl's own jars write "HttpOnly". A cookie from a user's session has its server's spelling,
#: which http.cookiejar compares with regard to case.
_HTTP_ONLY_SPELLINGS = [
    http + only for http in ("Http", "http", "HTTP") for only in ("Only", "only", "ONLY")
]


def value_of(cookie: Cookie) -> str:
    """Return a cookie's value as text. A jar holds the bytes of its header, read as Latin-1."""
    return (cookie.value or "").encode("latin-1", "replace").decode(errors="replace")


def to_browser(cookie: Cookie, page_url: str) -> dict[str, Any]:
    """Return the parameters of `Network.setCookie` for a cookie of the page's site."""
    is_http_only = any(map(cookie.has_nonstandard_attr, _HTTP_ONLY_SPELLINGS))
    fields: dict[str, Any] = {"name": cookie.name, "value": value_of(cookie), "path": cookie.path}
    fields |= {"secure": cookie.secure, "httpOnly": is_http_only}
    if cookies.is_given(cookie):  # so that another site's frame cannot use the login
        fields["sameSite"] = "Lax"
    name = cookie.domain
    page_name = re.sub(r":\d+$", "", urls.host_of(page_url))
    if name.removeprefix(".") == f"{page_name}.local" and "." not in page_name:
        name = page_name  # http.cookiejar adds ".local" to a name without a dot
    if name.startswith("."):
        return fields | {"domain": name}
    return fields | {"url": f"{'https' if cookie.secure else 'http'}://{name}/"}


def from_browser(fields: dict[str, Any], page_url: str) -> SetCookie:
    """Return a browser's cookie as a jar takes it. One that fits `page_url` gets that port."""
    domain, path = fields["domain"], fields.get("path") or "/"
    parts = [f"{fields['name']}={fields['value']}", f"Path={path}"]
    if domain.startswith("."):
        parts.append(f"Domain={domain}")
    if (fields.get("expires") or 0) > 0:
        parts.append(f"Max-Age={int(fields['expires'] - time.time())}")
    parts += [name for name in ("secure", "httpOnly") if fields.get(name)]
    page_name = re.sub(r":\d+$", "", urls.host_of(page_url))
    is_for_page = page_name == domain or (
        domain.startswith(".") and f".{page_name}".endswith(domain)
    )
    origin = urls.origin_of(page_url) if is_for_page else f"https://{domain.lstrip('.')}"
    return SetCookie(origin + path, "; ".join(parts).encode(errors="replace").decode("latin-1"))
