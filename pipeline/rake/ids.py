"""The ids of packages, repositories and people, from the many ways in which they are written."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

#: Pages of npm's website. They serve as ids, and are never requested.
NPM_PAGE, NPM_PROFILE = "https://www.npmjs.com/package/", "https://npmjs.com/~"
GITHUB, GITLAB = "https://github.com/", "https://gitlab.com/"
#: The fields that link to a profile, in the order in which their ids are preferred.
PROFILES = {"npm_url": NPM_PROFILE, "github_url": GITHUB, "gitlab_url": GITLAB}

Person = dict[str, str]

_PART = r"[A-Za-z0-9_~*!'()-][\w.~*!'()-]*"
_NAME = re.compile(rf"(?:@{_PART}/[\w.~*!'()-]*{_PART}|{_PART})", re.ASCII)
_FORGES = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
_SHORT = re.compile(
    r"(?:(github|gitlab|bitbucket):)?((?(1)\w[\w.-]*|\w[\w-]*)(?:/[\w.-]+)+)/?", re.ASCII | re.I
)
_LONG = re.compile(
    r"(?:(?:git\+)?(?:https?|git|ssh)://(?:[^/]*@)?|(?:git\+)?git@|(?=(?:www\.)?git(?:hub|lab)\.com[:/]))"
    r"(?:www\.)?([\w-]+(?:\.[\w-]+)+)(?::\d+(?=/[^/]+/))?[:/]+([^\s?]+)(?:\?.*)?",
    re.ASCII | re.I,
)
_SEGMENT = re.compile(r"(?!\.+$)[\w.~-]+", re.ASCII)
_PERSON = {"name": r"^([^<(]*)", "email": r"<([^<>]*)>", "url": r"\(([^()\s]*[./][^()\s]*)\)"}


def is_name(name: object) -> bool:
    return isinstance(name, str) and len(name) <= 214 and bool(_NAME.fullmatch(name))


def package(name: str, version: str) -> str:
    return f"{NPM_PAGE}{name}/v/{version}"


def repository(written: Any) -> str | None:
    """Takes a string, or a manifest's object."""
    written = written[0] if written and isinstance(written, list) else written
    text = written.get("url") if isinstance(written, dict) else written
    if not isinstance(text, str) or len(text) > 1000:
        return None
    text = text.strip().partition("#")[0]
    if found := _LONG.fullmatch(text):
        host = found[1].lower()
    elif (found := _SHORT.fullmatch(text)) and (found[1] or found[2].count("/") == 1):
        host = _FORGES[(found[1] or "github").lower()]
    else:
        return None
    path = found[2].strip("/")
    if host == _FORGES["github"]:
        path = "/".join(path.split("/")[:2])
    elif host == _FORGES["gitlab"]:
        path = re.sub(r"(/[^/]+?)/(?:-|tree|blob)(?:/.*)?$", r"\1", path)
    segments = path.removesuffix(".git").split("/")
    if len(segments) < 2 or not all(map(_SEGMENT.fullmatch, segments)):
        return None
    return f"git+https://{host}/{'/'.join(segments)}"


def is_on(forge: str, repository: str) -> bool:
    return repository.startswith(f"git+{forge}")


def person(written: Any, *, is_account: bool = False) -> Person:
    """An npm person: ``Name <email> (url)``, or an object. The name of an account is its login."""
    given = texts(written if isinstance(written, dict) else {"name": written}, *_PERSON)
    line = given.pop("name", "")
    parts = {part: found[1] for part, form in _PERSON.items() if (found := re.search(form, line))}
    fields = texts(parts, *_PERSON) | given
    if is_account and "name" in fields:
        fields["npm_url"] = NPM_PROFILE + quote(fields.pop("name"))
    if url := fields.pop("url", None):
        link = _profile(url)
        fields = ({link[0]: link[1]} if link else {"html_url": url}) | fields
    return fields


def person_id(fields: Person) -> str | None:
    if link := next(filter(None, map(fields.get, PROFILES)), None):
        return link
    if email := email_of(fields):
        return f"mailto://{email}"
    return f"name://{quote(fields['name'], errors='replace')}" if "name" in fields else None


def email_of(fields: Person) -> str | None:
    """What people type in place of an address must not make them one person."""
    email = fields.get("email", "").lower()
    return email if re.fullmatch(r"[^@\s]+@[^@\s]+", email) else None


def texts(source: dict[str, Any], *names: str, **renamed: str) -> Person:
    """These members, where they hold text."""
    wanted = {name: name for name in names} | renamed
    values = {name: source.get(theirs) for name, theirs in wanted.items()}
    return {
        name: text.strip()
        for name, text in values.items()
        if isinstance(text, str) and text.strip()
    }


def _profile(url: str) -> tuple[str, str] | None:
    for field, start in PROFILES.items():
        site = re.escape(start.removeprefix("https://"))
        pattern = rf"(?:https?://)?(?:www\.)?{site}(\w[\w.-]*)/?"
        if found := re.fullmatch(pattern, url, re.ASCII | re.I):
            return field, start + found[1]
    return None
