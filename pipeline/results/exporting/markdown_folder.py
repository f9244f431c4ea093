"""Write a folder with a Markdown file for each page, and an `llms.txt` that lists them.

Sites choose the URLs, so each file's name is made safe, and is unlike every other on any disk.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import tempfile
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from pipeline.core import urls
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.core.schemas import Row
from pipeline.core.tasks import digest
from pipeline.steps.text import markdown

INDEX = "llms.txt"
GONE = "gone.txt"
#: Names the files of the last export, which are the only ones that the next may replace.
_OWN_FILES = ".wavecrawl-export"
_MAX_NAME_BYTES = 120
_MAX_FOLDERS = 6
_MAX_SUMMARY_LENGTH = 200
_ESCAPED_BRACKET = r"\u003c"  # for a reader that takes the front matter for Markdown
_PAGE_ENDING = re.compile(r"\.(?:x?html?|php|aspx?|jsp|md)$", re.IGNORECASE)


def write(rows: Iterator[Row], folder: str, *, is_partial: bool) -> int:
    """Write the folder, or replace the export that it holds. Return the number of rows."""
    path = Path(os.path.expanduser(folder))
    try:
        earlier = _earlier_files(path, folder, is_partial=is_partial)
        path.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=path) as draft:
            names, count = _write_files(rows, Path(draft), is_partial=is_partial)
            for name in names - earlier:
                if (path / name).exists():
                    raise InputError(f"{path / name} is in the way; move it, or name a new folder")
            (path / _OWN_FILES).write_text(json.dumps(sorted(names | earlier)))
            for name in earlier - names:
                (path / name).unlink(missing_ok=True)
            for name in sorted(names, key=lambda name: name == INDEX):
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                Path(draft, name).replace(path / name)
            (path / _OWN_FILES).write_text(json.dumps(sorted(names)))
    except OSError as error:
        raise WavecrawlError(f"cannot write {folder}: {error.strerror}") from None
    return count


def _earlier_files(path: Path, typed: str, *, is_partial: bool) -> set[str]:
    if typed == "-" or path.is_file() or not path.absolute().parent.is_dir():
        raise InputError(f"cannot export to {typed}; name a folder, in one that exists")
    if not (path / _OWN_FILES).exists():
        return set()
    names = json.loads((path / _OWN_FILES).read_text())
    if is_partial and GONE not in names:
        raise InputError(
            f"{typed} holds a whole export, which the changes would replace; name another"
        )
    return {name for name in names if (path / name).resolve().is_relative_to(path.resolve())}


def _write_files(rows: Iterator[Row], folder: Path, *, is_partial: bool) -> tuple[set[str], int]:
    """Write all files into an empty folder. Return their names, and the number of rows."""
    taken: dict[str, str] = {}  # the names, by how a disk that ignores case sees them
    sections: defaultdict[str, list[str]] = defaultdict(list)  # the lines of the index
    front_page: Row = {}
    gone = []
    for row in rows:
        if row.get("change") == "gone":
            gone.append(row["url"])
            continue
        stem = _stem_of(row["url"])
        suffixes = itertools.chain(
            [""], (f"-{digest(row['url'], n)[:8]}" for n in itertools.count())
        )
        name = next(
            n for n in (f"{stem}{each}.md" for each in suffixes) if n.casefold() not in taken
        )
        taken[name.casefold()] = name
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(_page(row), encoding="utf-8")
        title = markdown.escaped(row["title"] or row["url"])
        section = "/".join(name.split("/")[:-1][:2])
        sections[section].append(f"- {markdown.link(title, name)}: {markdown.escaped(row['url'])}")
        front_page = min(front_page or row, row, key=_distance_from_front)
    (folder / INDEX).write_text(_index(front_page, sections, is_partial), encoding="utf-8")
    if is_partial:
        (folder / GONE).write_text("".join(f"{url}\n" for url in gone), encoding="utf-8")
    return {*taken.values(), INDEX, *([GONE] if is_partial else [])}, len(taken) + len(gone)


def _distance_from_front(row: Row) -> tuple[int, bool, int]:
    """Return a key that is lowest for a site's front page, also if that is ``/index.html``."""
    stem = _stem_of(row["url"])
    return stem.count("/"), not stem.endswith("/index"), len(row["url"])


def _stem_of(url: str) -> str:
    """Return the path of a URL's file, without an ending. No folder's name ends in ``.md``."""
    address = url.removeprefix(urls.origin_of(url)).replace("#!", "#")
    before, mark, query = address.partition("?")
    *folders, last = re.sub(r"(?:/index\.\w+|/)?#", "/", before).split("/")
    name = _PAGE_ENDING.sub("", last) or "index"
    folders = [urls.host_of(url), *filter(None, folders)]
    name = "-".join([*folders[_MAX_FOLDERS:], name]) + mark + query
    safe_folders = (re.sub(r"(?i)\.(md)$", r"-\1", _safe(each)) for each in folders[:_MAX_FOLDERS])
    return "/".join([*safe_folders, _safe(name)])


def _safe(segment: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", unquote(segment)))
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").strip(".-") or "_"


def _page(row: Row) -> str:
    """Return a page's file. A string in JSON is one in YAML too."""
    front = (f"{k}: {json.dumps(row[k], ensure_ascii=False)}\n" for k in ("url", "title") if row[k])
    return f"---\n{''.join(front).replace('<', _ESCAPED_BRACKET)}---\n\n{row['markdown']}\n"


def _index(front_page: Row, sections: dict[str, list[str]], is_partial: bool) -> str:
    """Return the index in the shape of llms.txt: a title, a summary, and lists of links."""
    title = front_page.get("title") or front_page.get("url") or "No pages"
    parts = [markdown.heading(1, markdown.escaped(title))]
    paragraphs = (" ".join(each.split()) for each in front_page.get("text", "").split("\n\n"))
    summary = next((each for each in paragraphs if len(each.split()) >= 8), "")
    if is_partial:
        summary = f"Only the pages that are new or have changed. {GONE} lists those that went."
    if summary:
        short = textwrap.shorten(summary, _MAX_SUMMARY_LENGTH, placeholder=" …")
        parts.append(markdown.quotation(markdown.paragraph(markdown.escaped(short))))
    for section, lines in sorted(sections.items()):
        parts += [markdown.heading(2, markdown.escaped(section)), "\n".join(lines)]
    return "\n\n".join(parts) + "\n"
