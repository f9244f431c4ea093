"""Turn a start URL, as a person types it, into its stored form.

A user name and password are taken out of the URL, so that they are neither stored nor shown.
"""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

import can_ada

from pipeline.core import limits, urls
from pipeline.core.errors import InputError

#: A number after the colon is a port, as in "localhost:8000", and what precedes it no scheme.
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)


@dataclass(frozen=True)
class Seed:
    """A start URL in its stored form, and the Authorization header that goes with it, if any."""

    url: str
    authorization: str | None = field(default=None, repr=False)  # from user:password@
    #: The other cells of its row in a seed table, by the names of their columns.
    data: dict[str, str | None] | None = field(default=None, repr=False)


def parse_seed(text: str) -> Seed:
    """Return the seed that a text means, or raise an InputError that repeats no password."""
    typed = text.strip() if isinstance(text, str) else repr(text)
    shown = repr(re.sub(r"[^/]*@", "", typed)[:100])
    full = typed if _SCHEME.match(typed) else f"https://{typed.removeprefix('//')}"
    if not full.lower().startswith(("http:", "https:")):
        raise InputError(f"{shown} is not a web address; it must begin with http:// or https://")
    is_path = typed.startswith((".", "/")) and not typed.startswith("//")
    url = None if is_path or not typed else urls.absolute(full)
    if url is None or not re.fullmatch(r"[\w.:\[\]-]+", urls.host_of(url)):
        raise InputError(f"{shown} is not a valid URL; write it like https://example.org/")
    if len(url) > limits.URL_LENGTH:
        raise InputError(
            f"{shown} is longer than {limits.URL_LENGTH} characters, the limit for a URL"
        )
    parts = can_ada.parse(full)
    if not (parts.username or parts.password):
        return Seed(url)
    pair = unquote_to_bytes(f"{parts.username}:{parts.password}")
    return Seed(url, f"Basic {base64.b64encode(pair).decode()}")
