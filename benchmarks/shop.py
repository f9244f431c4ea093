"""A site of 50,000 pages and 2 million links, whose sections look and link like real ones."""

from __future__ import annotations

import random
from collections.abc import Iterator
from pathlib import Path

_GOODS = "boats sails ropes anchors charts lamps"
#: Each branch's hue, its folders, and its pages.
_BRANCHES = {
    "shop": (210, _GOODS.split(), 26_000),
    "docs": (150, ["v1", "v2", "v3"], 7_500),
    "blog": (25, [str(year) for year in range(2022, 2027)], 6_000),
    "forum": (280, ["help", "racing", "repairs", "trade"], 9_000),
    "harbours": (185, ["north", "south", "islands"], 1_440),
    "about": (340, [""], 30),
}


def write(root: Path) -> int:
    """Returns the number of pages. Some of /docs/v1/ are linked to, but missing."""
    rng = random.Random(1)
    words = ["".join(rng.choices("aeioulnrstmdk", k=rng.randint(2, 9))) for _ in range(5000)]
    folders = dict(_folders())
    navigation = ["/", *(f"/{branch}/" for branch in _BRANCHES), *folders["/about/"][:5]]
    pages = {"/": navigation}
    for branch in _BRANCHES:
        pages[f"/{branch}/"] = [name for name in folders if name.startswith(f"/{branch}/")]
    for folder, own in folders.items():
        pages[folder] = own[:40]
        related = folders[
            rng.choice([name for name in folders if name.startswith(("/shop", "/docs/v3"))])
        ]
        for n, path in enumerate(own):
            across = rng.choices(related[:50], k=3 * folder.startswith(("/blog", "/forum")))
            pages[path] = [folder, *own[8 * n + 1 : 8 * n + 9], *rng.choices(own, k=26), *across]
    for path, targets in pages.items():
        if path.startswith("/docs/v1/") and path.endswith("77.html"):
            continue
        hue = _BRANCHES.get(path.split("/")[1], (220,))[0]
        title = (
            " ".join(reversed(path.removesuffix(".html").strip("/").split("/"))).title()
            or "Chandlery"
        )
        links = "".join(f'<a href="{each}">{each}</a> ' for each in (*navigation, *targets))
        (file := root / (path[1:] + "index.html" * path.endswith("/"))).parent.mkdir(
            parents=True, exist_ok=True
        )
        file.write_text(
            f'<!doctype html><title>{title}</title><meta name=description content="{title}">'
            f'<body style="margin:0;font:24px sans-serif"><h1 style="margin:0;padding:110px 50px;'
            f'font-size:100px;color:white;background:hsl({hue} 60% 45%)">{title}</h1>'
            f'<p style="margin:50px">{" ".join(rng.choices(words, k=1500))}</p><nav>{links}</nav>'
        )
    return len(pages)


def _folders() -> Iterator[tuple[str, list[str]]]:
    for branch, (_, names, count) in _BRANCHES.items():
        weights = [1 / (n + 1) for n in range(len(names))]
        for name, weight in zip(names, weights, strict=True):
            folder = f"/{branch}/{name}/".replace("//", "/")
            yield folder, [f"{folder}{n}.html" for n in range(round(count * weight / sum(weights)))]
