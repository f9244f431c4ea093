"""This module gives each package, repository and person one id, however a manifest writes it."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

#: Ids begin with these addresses of websites, which are never requested.
NPM_PAGE = "https://www.npmjs.com/package/"
NPM_PROFILE = "https://npmjs.com/~"
GITHUB = "https://github.com/"
GITLAB = "https://gitlab.com/"
#: The fields that link to a profile, in the order in which their ids are preferred.
PROFILES = {"npm_url": NPM_PROFILE, "github_url": GITHUB, "gitlab_url": GITLAB}

Person = dict[str, str]

_PART = r"[A-Za-z0-9_~*!'()-][\w.~*!'()-]*"
_NAME = re.compile(rf"(?:@{_PART}/[\w.~*!'()-]*{_PART}|{_PART})", re.ASCII)
_FORGES = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
#: This matches a repository such as `owner/name` or `gitlab:owner/name`.
_SHORT = re.compile(
    r"(?:(github|gitlab|bitbucket):)?((?(1)\w[\w.-]*|\w[\w-]*)(?:/[\w.-]+)+)/?", re.ASCII | re.I
)
#: This matches a repository's URL or SSH address, and captures its host and its path.
_LONG = re.compile(
    r"(?:(?:git\+)?(?:https?|git|ssh)://(?:[^/]*@)?|(?:git\+)?git@|(?=(?:www\.)?git(?:hub|lab)\.com[:/]))"
    r"(?:www\.)?([\w-]+(?:\.[\w-]+)+)(?::\d+(?=/[^/]+/))?[:/]+([^\s?]+)(?:\?.*)?",
    re.ASCII | re.I,
)
_SEGMENT = re.compile(r"(?!\.+$)[\w.~-]+", re.ASCII)
_PERSON = {"name": r"^([^<(]*)", "email": r"<([^<>]*)>", "url": r"\(([^()\s]*[./][^()\s]*)\)"}
#: These are the names of GitHub's apps and GitLab's tokens, and npm's one trusted publisher.
_BOT = re.compile(
    r"(?i).*\[bot\](?:@.*)?|(?:project|group)_\d+_bot\w*(?:@.*)?|npm-oidc-no-reply@.*"
)


def is_bot(written: Any) -> bool:
    """Say whether an account of any service, or an npm person, stands for a program."""
    source = written if isinstance(written, dict) else {}
    if source.get("type") == "Bot" or source.get("bot") or source.get("trustedPublisher"):
        return True
    names = texts(source, "login", "username") | person(written)
    return any(map(_BOT.fullmatch, names.values()))


def is_name(name: object) -> bool:
    return isinstance(name, str) and len(name) <= 214 and bool(_NAME.fullmatch(name))


def package(name: str, version: str) -> str:
    return f"{NPM_PAGE}{name}/v/{version}"


def repository(written: Any) -> str | None:
    """Return the id for a manifest's `repository`, be that text or an object, or else None."""
    written = written[0] if written and isinstance(written, list) else written
    text = written.get("url") if isinstance(written, dict) else written
    if not isinstance(text, str) or len(text) > 1000:
        return None
    text = text.strip().partition("#")[0]
    found = _LONG.fullmatch(text) or _SHORT.fullmatch(text)
    if found is None:
        return None
    if found.re is _LONG:
        host = found[1].lower()
    elif found[1] or found[2].count("/") == 1:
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
    """Return the fields of an npm person, who is ``Name <email> (url)`` or an object.

    With `is_account`, the name is a login on npm.
    """
    given = texts(written if isinstance(written, dict) else {"name": written}, *_PERSON)
    line = given.pop("name", "")
    parts = {}
    for part, pattern in _PERSON.items():
        if found := re.search(pattern, line):
            parts[part] = found[1]
    fields = texts(parts, *_PERSON) | given
    if is_account and "name" in fields:
        fields["npm_url"] = NPM_PROFILE + quote(fields.pop("name"))
    if url := fields.pop("url", None):
        link = _profile(url)
        fields = ({link[0]: link[1]} if link else {"html_url": url}) | fields
    return fields


def person_id(fields: Person) -> str | None:
    """Return a person's id: a link to a profile, else the email address, else the name."""
    for field in PROFILES:
        if link := fields.get(field):
            return link
    if email := email_of(fields):
        return f"mailto://{email}"
    return f"name://{quote(fields['name'], errors='replace')}" if "name" in fields else None


def email_of(fields: Person) -> str | None:
    """Return a person's email address, or None if it does not look like one.

    What several people type in place of an address, such as "none", must not make them one person.
    """
    email = fields.get("email", "").lower()
    return email if re.fullmatch(r"[^@\s]+@[^@\s]+", email) else None


def texts(source: dict[str, Any], *names: str, **renamed: str) -> Person:
    """Return the named members of `source` that hold text. `ours="theirs"` renames a member."""
    wanted = {name: name for name in names} | renamed
    values = {name: source.get(theirs) for name, theirs in wanted.items()}
    return {
        name: text.strip()
        for name, text in values.items()
        if isinstance(text, str) and text.strip()
    }


def _profile(url: str) -> tuple[str, str] | None:
    """Return the field and the id for a URL, if it is a profile on npm, GitHub or GitLab."""
    for field, start in PROFILES.items():
        site = re.escape(start.removeprefix("https://"))
        pattern = rf"(?:https?://)?(?:www\.)?{site}(\w[\w.-]*)/?"
        if found := re.fullmatch(pattern, url, re.ASCII | re.I):
            return field, start + found[1]
    return None
