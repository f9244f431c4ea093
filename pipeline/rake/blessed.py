"""Read blessed.json."""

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


@dataclass(frozen=True)
class Entry:
    written: str
    repository: str | None = None
    name: str = ""
    wanted: str = "*"


def read(path: str) -> list[Entry]:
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
        if entry := isinstance(written, str) and _entry(written):
            parsed.append(entry)
        elif not isinstance(written, str) or written.strip():
            shown = re.sub(r"//[^/]*@", "//", json.dumps(written))[:200]
            raise InputError(
                f"{path}: entry {number}, {shown}, is not an npm package's page or name, "
                "nor a repository on GitHub or GitLab"
            )
    if not parsed:
        raise InputError(f"{path} names no package or repository")
    return parsed


def _entry(written: str) -> Entry | None:
    text = written.strip()
    if page := _PAGE.fullmatch(text):
        name, _, wanted = re.sub(r"^((?:@[^/]+/)?[^/]+)/v/", "\\1\n", unquote(page[1])).partition(
            "\n"
        )
    elif repository := ids.repository(text):
        is_read = ids.is_on(ids.GITHUB, repository) or ids.is_on(ids.GITLAB, repository)
        has_secret = re.search(r"//(?!git@)[^/]*@", text)  # the entry is written to the output
        return Entry(written, repository) if is_read and not has_secret else None
    else:
        name, _, wanted = text[1:].partition("@")
        name = text[:1] + name
    target = versions.target(name, wanted)
    return Entry(written, None, *target) if target else None
