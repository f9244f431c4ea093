"""Read the data that a page holds for machines, and its tables."""

from __future__ import annotations

import json
import logging
from collections import Counter
from typing import Any

from pipeline.steps.extract import tables
from pipeline.steps.extract.markup import Element
from pipeline.steps.handling.text import visible_text


def json_ld(root: Element) -> list[dict[str, Any]]:
    """Return the objects of all JSON-LD scripts, with the members of each ``@graph`` among them."""
    from extruct.jsonld import JsonLdExtractor  # slow to import

    objects = []
    for script in root.iter("script"):
        if script.get("type", "").partition(";")[0].strip().lower() != "application/ld+json":
            continue
        # Each is read alone, so that a broken one costs no other.
        alone = script.makeelement("script", type="application/ld+json")
        alone.text = script.text
        try:
            found = JsonLdExtractor().extract_items(alone) if (script.text or "").strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            logging.getLogger(__name__).warning(
                "the JSON-LD in line %s is left out: %s", script.sourceline, error
            )
            continue
        for each in found:
            graph = each.get("@graph") if isinstance(each, dict) else None
            objects += graph if isinstance(graph, list) else [graph or each]
    return [each for each in objects if isinstance(each, dict)]


def in_attributes(html: str, base_url: str, syntax: str) -> list[dict[str, Any]]:
    """Return a page's "microdata" or "rdfa" in the shape of JSON-LD."""
    import extruct  # slow to import

    found = extruct.extract(
        html.encode("utf-8", "replace"), base_url, "utf-8", [syntax], uniform=True
    )
    return list(found[syntax])


def meta(root: Element) -> dict[str, str]:
    """Return the first `content` of the `meta` elements of each name or property."""
    found: dict[str, str] = {}
    for element in root.iter("meta"):
        for name in filter(None, (element.get("property"), element.get("name"))):
            found.setdefault(name.strip().lower(), element.get("content", ""))
    return found


def rows_of(table: Element) -> list[dict[str, str | None]]:
    """Return the rows below a table's header, each by the names of its columns."""
    grid = tables.grid_of(table)
    texts: dict[Element, str | None] = {None: None}
    texts |= {cell: visible_text(cell) for cell in {each for row in grid for each in row} - {None}}
    header_rows = tables.count_header_rows(grid)
    names, seen = [], Counter[str]()
    for column in range(len(grid[0]) if grid else 0):
        above = dict.fromkeys(row[column] for row in grid[:header_rows])
        words = " ".join(texts[cell] or "" for cell in above).split()
        name = " ".join(words) or f"column {column + 1}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return [dict(zip(names, map(texts.get, row), strict=True)) for row in grid[header_rows:]]
