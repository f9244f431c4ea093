"""This module reads blessed.json, the list of packages and repositories at which a rake starts."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from pipeline import InputError
from pipeline.rake import ids, versions

_MAX_BYTES = 10_000_000
_PAGE = re.compile(
    r"(?:https?://)?(?:www\.)?"
    + re.escape(ids.NPM_PAGE.partition("www.")[2])
    + r"([^?#]+?)/?(?:[?#].*)?",
    re.I,
)
_VERSIONED = re.compile(r"((?:@[^/]+/)?[^/]+)/v/(.*)", re.S)  # as in @scope/name/v/range


@dataclass(frozen=True)
class Entry:
    """One entry, as it was `written`. It is a repository, or a package's name and wanted range."""

    written: str
    repository: str | None = None
    name: str = ""
    wanted: str = "*"


def read(path: str) -> list[Entry]:
    """Return the file's entries. Raise InputError if any is unusable, or if there are none."""
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is larger than 10 MB, the limit")
        entries = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it as that") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(entries, list):
        raise InputError(f'{path} must hold an array of strings, such as ["a-package"]')
    parsed = []
    for number, written in enumerate(entries, 1):
        entry = _entry(written) if isinstance(written, str) else None
        if entry:
            parsed.append(entry)
        elif not isinstance(written, str) or written.strip():
            shown = re.sub(r"//[^/]*@", "//", json.dumps(written))[:200]  # without a password
            raise InputError(
                f"{path}: entry {number}, {shown}, is not an npm package's page or name, "
                "nor a repository on GitHub or GitLab"
            )
    if not parsed:
        raise InputError(f"{path} names no package or repository")
    return parsed


def _entry(written: str) -> Entry | None:
    """Parse a package's page, a repository, or `name@range`. Return None for anything else."""
    text = written.strip()
    if page := _PAGE.fullmatch(text):
        path = unquote(page[1])
        versioned = _VERSIONED.fullmatch(path)
        name, wanted = (versioned[1], versioned[2]) if versioned else (path, "")
    elif repository := ids.repository(text):
        is_read = ids.is_on(ids.GITHUB, repository) or ids.is_on(ids.GITLAB, repository)
        has_secret = re.search(r"//(?!git@)[^/]*@", text)  # the entry is written to the output
        return Entry(written, repository) if is_read and not has_secret else None
    else:
        name, _, wanted = text[1:].partition("@")  # the first character may be a scope's @
        name = text[:1] + name
    target = versions.target(name, wanted)
    return Entry(written, None, *target) if target else None
