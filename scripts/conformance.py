"""conformance.py FOLDER: hold link resolution, robots.txt and sitemaps to public test sets.

FOLDER has wpt-url/ (web-platform-tests), google-robotstxt-spec/ and crawler-commons/. They name
real hosts; nothing here opens a connection.
"""

import ast
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pipeline.core import urls
from pipeline.steps.extract import sitemaps
from pipeline.steps.fetch.robots import Robots

Verdicts = Iterator[tuple[bool, str]]
#: The cases in which Wavecrawl is known to differ, and why. docs/promises.md lists them too.
_KNOWN = {
    r"(?i)xn--(pokxncvks|/)": "a host whose xn-- label is not valid IDNA gives no link",
    r"under b'.xef(.xbb)?User": "a part of a byte order mark spoils the first line",
    r"^non-ascii-paths: \S+/(ツ|baz) ": "paths are compared after RFC 9309's percent-encoding",
}
_FIELD = re.compile(r'(\w+):\s*((?:"(?:\\.|[^"\\])*"\s*)+|[A-Z_]+)')


def links(folder: Path, *, of_web: bool) -> Verdicts:
    """Either the cases that give an http(s) URL, or the others, which must give no link."""
    for case in json.loads((folder / "wpt-url/urltestdata.json").read_text()):
        if isinstance(case, str) or (case.get("protocol") in ("http:", "https:")) != of_web:
            continue
        wanted = None
        if of_web:  # stored without credentials; a fragment is not compared
            rest = case["href"].partition("#")[0].split("/", 3)[3]
            wanted = f"{case['protocol']}//{case['host']}/{rest}"
        found = urls.resolver(case["base"] or "about:blank")(case["input"])
        found = found and urls.document_of(found)
        yield found == wanted, f"{case['input']!r} gives {found!r}, not {wanted!r}"


def robots(folder: Path) -> Verdicts:
    for path in sorted(folder.glob("google-robotstxt-spec/correctness/*.textproto")):
        cases: list[dict[str, bytes]] = []
        for name, written in _FIELD.findall(path.read_text("latin-1")):
            pieces = re.findall(r'"(?:\\.|[^"\\])*"', written) or [repr(written)]
            value = "".join(map(ast.literal_eval, pieces)).encode("latin-1")
            if name == "robotstxt":
                rules = value
            elif name == "testurl":
                cases.append({"rules": rules, name: value})
            elif cases:
                cases[-1][name] = value
        for case in cases:
            if case.get("test_type") != b"GOOGLE_SPECIFIC":
                url, agent = case["testurl"].decode(), case["useragent"].decode()
                allowed = Robots(url, case["rules"], agent).allows(urls.absolute(url) or url)
                wanted = case["expected_outcome"] == b"ALLOWED"
                yield allowed == wanted, f"{path.stem}: {url} for {agent} under {case['rules']!r}"


def sitemap_files(folder: Path) -> Verdicts:
    for path in sorted(folder.glob("crawler-commons/sitemaps/*")):
        sitemap = sitemaps.read("http://www.example.com/sitemap", path.read_bytes())
        yield bool(sitemap.urls) and not sitemap.error, f"{path.name}: {sitemap}"


def _reason(error: str) -> str | None:
    return next((reason for mark, reason in _KNOWN.items() if re.search(mark, error)), None)


def main(folder: Path) -> bool:
    checks = {
        "http(s) URLs resolve as specified": links(folder, of_web=True),
        "other or invalid URLs give no link": links(folder, of_web=False),
        "robots.txt verdicts agree": robots(folder),
        "sitemaps are read without a fault": sitemap_files(folder),
    }
    holds = True
    for claim, check in checks.items():
        verdicts = list(check)
        faults = [error for right, error in verdicts if not right]
        known = Counter(filter(None, map(_reason, faults)))
        unknown = [error for error in faults if not _reason(error)]
        lines = [*(f"{count} known: {reason}" for reason, count in known.items()), *unknown]
        print(f"{len(verdicts) - len(faults)} of {len(verdicts)} {claim}", *lines, sep="\n  ")
        holds &= bool(verdicts) and not unknown
    return holds


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
