"""`--render auto` on a site of 601 pages, a fifth of which have links that need a script."""

import json
import random
from pathlib import Path

from benchmarks.measure import UNPACED, WAVECRAWL, column, timed
from benchmarks.sites import scratch, served

_ADD = (
    "const add = h => document.body.append(Object.assign(document.createElement('a'), {href: h}));"
)
#: How many pages each section has, its script, and how many of a page's children are in its HTML.
_SECTIONS = [
    (160, "", 4),
    (320, "localStorage.visits = 1", 4),
    (
        60,
        _ADD + "fetch(location.pathname + '.json').then(r => r.json()).then(l => l.forEach(add))",
        0,
    ),
    (60, _ADD + "setTimeout(() => JSON.parse(document.body.dataset.all).forEach(add), 100)", 2),
]


def build(root: Path, rng: random.Random) -> int:
    """Returns the number of links."""
    fronts, links = [], 0
    for size, script, shown in _SECTIONS:
        name = "".join(rng.choices("bcdfghklmnprstvz", k=5))
        (root / name).mkdir()
        (root / f"{name}.js").write_text(script)
        paths = [f"/{name}/{n}.html" for n in range(size)]
        fronts.append(paths[0])
        for n, path in enumerate(paths):
            targets = [rng.choice(paths[: n + 1]), *paths[4 * n + 1 : 4 * n + 5]]
            plain = targets if shown == 4 else targets[1 : 1 + shown]
            body = f"<body data-all='{json.dumps(targets)}'>{_anchors(plain)}"
            (root / path[1:]).write_text(body + f"<script src=/{name}.js></script>" * bool(script))
            (root / f"{path[1:]}.json").write_text(json.dumps(targets))
            links += len(targets)
    (root / "index.html").write_text(_anchors(fronts))
    return links + len(fronts)


def _anchors(hrefs: list[str]) -> str:
    return "".join(f"<a href={href}>link</a>" for href in hrefs)


def main() -> None:
    for seed, mode in [*((seed, "auto") for seed in range(5)), (0, "all")]:
        with scratch() as root, scratch() as out, served(root) as [front]:
            links = build(root, random.Random(seed))
            seconds = timed([*WAVECRAWL, front, *UNPACED, "--render", mode, "--out", str(out)])
            found = len(column(out, "links", "target")) / links
            rendered = len(column(out, "renders", "url")) / len(column(out, "pages", "url"))
        print(
            f"{mode}, site {seed}: {found:.1%} of links, {rendered:.0%} rendered, {seconds:.1f} s"
        )


if __name__ == "__main__":
    main()
