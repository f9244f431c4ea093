"""Tell the requests of a page that only read from those that may change a site.

A POST does not say which it is, and many pages get their content with one. So a script's POST
passes unless something in it says that it writes: a GraphQL mutation, a method override, or a
name such as `/cart/add`.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pipeline.core.links import is_logout_url
from pipeline.core.messages import Headers
from pipeline.steps.render.devtools import Message

_SAFE_METHODS = {"GET", "HEAD", "OPTIONS"}
_SCRIPT_REQUESTS = {"XHR", "Fetch"}
_REPORTS = {"Ping", "CSPViolationReport"}
#: The last of these announces the method of the request that follows a CORS preflight.
_METHOD_HEADERS = (
    "X-Http-Method-Override",
    "X-Http-Method",
    "X-Method-Override",
    "Access-Control-Request-Method",
)
#: Where RPC styles name the operation: WordPress, JSON-RPC and GraphQL's persisted queries.
_OPERATION_FIELDS = ("action", "method", "operationName")
_READING_WORDS = frozenset(
    """get list search query find fetch load lookup filter browse count status info
    details""".split()  # noqa: SIM905
)
_WRITING_WORDS = frozenset(
    """add create insert update edit save set delete remove destroy clear reset cancel submit
    send upload publish approve accept reject dismiss mark seen ack toggle increment like unlike
    vote upvote downvote follow unfollow subscribe unsubscribe buy pay purchase revoke logout
    signout beacon collect mutation""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SCRIPT_SUFFIX = re.compile(r"\.(php|aspx?|ashx|jsp|do|cgi|json)$")
_STATIC_SUFFIX = re.compile(r"\.(m?js|css|svg|png|gif|jpe?g|webp|avif|ico|woff2?)$", re.IGNORECASE)
_LOGOUT = re.compile(r"(log|sign)[-_]?(out|off)", re.IGNORECASE)
_PAGING = re.compile(
    "page|offset|cursor|after|limit|skip|start|more|load|query|search|next|list|items|results",
    re.IGNORECASE,
)
_MULTIPART_FIELD = re.compile(r'; name="([^"\r\n]*)"\r\n\r\n([^\r]*)')
_GRAPHQL_TOKEN = re.compile(r'"""[\s\S]*?(?:"""|\Z)|"(?:\\.|[^"\\\n])*"?|#.*|\w+|[{}()]')


def headers_of(request: Message) -> Headers:
    """Return the headers of an intercepted request, with their names in title case."""
    return {name.title(): value for name, value in request["headers"].items()}


def body_of(request: Message) -> bytes | None:
    """Return the body of an intercepted request, or None if Chromium does not show all of it."""
    entries = request.get("postDataEntries", [])
    is_withheld = request.get("hasPostData") and not entries
    if is_withheld or any("bytes" not in entry for entry in entries):
        return None
    return b"".join(base64.b64decode(entry["bytes"]) for entry in entries)


def only_reads(request: Message, resource_type: str) -> bool:
    """Return whether nothing in an intercepted request says that it changes the site."""
    method = request["method"].upper()
    headers = headers_of(request)
    body = body_of(request)
    is_script_post = method == "POST" and resource_type in _SCRIPT_REQUESTS
    if resource_type in _REPORTS or body is None or not (method in _SAFE_METHODS or is_script_post):
        return False
    if any(_is_unsafe_method(headers.get(name)) for name in _METHOD_HEADERS):
        return False
    url = urlsplit(request["url"])
    names = [_endpoint(url.path)]
    for fields in (dict(parse_qsl(url.query)), *_fields(body.decode(errors="replace"))):
        if _is_unsafe_method(fields.get("_method")) or _is_mutation(fields):
            return False
        names += [fields[key] for key in _OPERATION_FIELDS if isinstance(fields.get(key), str)]
    if any(_LOGOUT.fullmatch(name) for name in names) or _is_for_logout(request["url"]):
        return False
    return not (is_script_post and any(map(_names_a_change, names)))


def asks_for_more(request: Message) -> bool:
    """Return whether a request is a GET, or a POST with a word by which lists are paged."""
    said = f"{urlsplit(request['url'])[2:4]} {(body_of(request) or b'').decode(errors='replace')}"
    return request["method"].upper() in _SAFE_METHODS or _PAGING.search(said) is not None


def _is_for_logout(url: str) -> bool:
    """Say whether a URL logs out. A file such as `logout.svg` or `logout.js` does not."""
    is_file = _STATIC_SUFFIX.search(urlsplit(url).path)
    return url.startswith("http") and not is_file and is_logout_url(url)


def _is_unsafe_method(method: object) -> bool:
    return isinstance(method, str) and method.strip().upper() not in (*_SAFE_METHODS, "POST", "")


def _endpoint(path: str) -> str:
    """Return the last segment of a path that is not a number, such as `add` in `/cart/add/7`."""
    segments = [part for part in unquote(path).split("/") if part and not part.isdigit()]
    return _SCRIPT_SUFFIX.sub("", segments[-1]) if segments else ""


def _names_a_change(name: str) -> bool:
    """Return True for `deleteItem`, `add_to_list` and `posts.delete`, but not for `getLastSeen`."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[0] in _READING_WORDS or words[-1] in _READING_WORDS - {"list", "status"}:
        return False
    return words[0] in _WRITING_WORDS or words[-1] in _WRITING_WORDS


def _fields(body: str) -> Iterator[Mapping[str, Any]]:
    """Yield the fields of a body, or of each call in a batch.

    The body's form decides how it is read, because scripts often state a wrong Content-Type.
    """
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        form = dict(_MULTIPART_FIELD.findall(body) if body.startswith("--") else parse_qsl(body))
        yield form
        yield {"query": body}  # application/graphql
        if "operations" in form:  # GraphQL as a multipart request
            yield from _fields(form["operations"])
    else:
        calls = parsed if isinstance(parsed, list) else [parsed]
        yield from (call for call in calls if isinstance(call, dict))


def _is_mutation(fields: Mapping[str, Any]) -> bool:
    """Return whether the fields ask a GraphQL server to run a mutation."""
    document = fields.get("query")
    if not isinstance(document, str) or "mutation" not in document:
        return False
    wanted = fields.get("operationName")
    depth = 0
    heading: list[str] = []  # the words of a definition before its first brace
    for token in _GRAPHQL_TOKEN.findall(document):
        if token in ("{", "("):
            if token == "{" and depth == 0:
                if heading[:1] == ["mutation"] and (not wanted or heading[1:2] == [wanted]):
                    return True
                heading = []
            depth += 1
        elif token in ("}", ")"):
            depth -= 1
        elif depth == 0 and not token.startswith(("#", '"')):
            heading.append(token)
    return False
