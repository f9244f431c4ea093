"""This module makes the scene of a comparison: the new crawl, with what is gone put back.

Its marks come from the comparison's tables, so the map claims nothing that the tables do not.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.wording import counted
from pipeline.results.analysis.diff import Comparison
from pipeline.results.analysis.web import Flags, Rows, Web
from pipeline.results.drawing import cards
from pipeline.results.drawing.choice import choose
from pipeline.results.drawing.scene import CHANGED, GONE, MARKS, NEW, UNMARKED, Scene, marks_of

_CHANGES = (
    *("statuses", "indexability", "canonicals", "titles", "descriptions", "headings"),
    *("texts", "looks"),
)


def changed_scene(comparison: Comparison, top: int | None, focus: str | None) -> tuple[Web, Scene]:
    """Return a web that has the pages and links of both crawls, and its marked scene."""
    web, link_marks = _with_old_links(_with_gone_pages(comparison), comparison)
    scene = choose(web, top, focus, link_marks)
    marks = marks_of(web)
    counts = ", ".join(f"{np.count_nonzero(marks == n):,} {name}" for n, name in enumerate(MARKS))
    summary = f"Pages: {counts}."
    if moved := len(comparison.page_changes["moved_pages"]):
        summary += f" Moved behind a redirect: {counted(moved, 'page')}."
    if dead := len(comparison.page_changes["new_dead_urls"]):
        summary += f" New and dead: {counted(dead, 'URL')}."
    only_in = comparison.page_changes["unreached_pages"].only_in
    for own, other, treatment in (("old", "new", "Left out"), ("new", "old", "Unmarked")):
        if number := int((only_in == own).sum()):
            summary += (
                f" {treatment}: {counted(number, 'page')} that the {other} crawl did not reach."
            )
    nodes = [replace(node, colour=cards.UNCHANGED) for node in scene.nodes]
    return web, replace(scene, nodes=nodes, colours={}, summary=f"{summary} {scene.summary}")


def _with_gone_pages(comparison: Comparison) -> Web:
    """Return the new web with a `mark` on each page, and the old row of each that is gone."""
    before, after = comparison.webs
    old_urls, new_urls = comparison.moved(before.pages["url"]), after.pages["url"]

    def is_listed(column: pa.ChunkedArray, *names: str) -> Flags:
        tables = [table for name, table in comparison.page_changes.items() if name in names]
        listed = pa.array([url for table in tables for url in table.url], pa.string())
        return np.asarray(pc.is_in(column, listed).to_numpy(), np.bool_)

    landings = after.find(old_urls)
    marks = np.where(is_listed(new_urls, *_CHANGES), CHANGED, UNMARKED)
    destinations = pa.array(comparison.page_changes["moved_pages"].moved_to, pa.string())
    marks[
        pc.is_in(new_urls, destinations).to_numpy() & ~pc.is_in(new_urls, old_urls).to_numpy()
    ] = CHANGED
    marks[is_listed(new_urls, "new_pages")] = NEW

    is_gone = is_listed(old_urls, "gone_pages")
    url_column = before.pages.column_names.index("url")
    gone = before.pages.set_column(url_column, "url", old_urls).filter(is_gone)
    landings = landings[is_gone]
    gone_rows = len(after) + np.arange(len(gone))
    # The old row takes the place of the 404 that it now ends in, so its card shows what was lost.
    replacement = np.arange(len(after) + len(gone))
    replacement[landings[landings >= 0]] = gone_rows[landings >= 0]
    marks = np.append(marks, np.full(len(gone), GONE))
    pages = pa.concat_tables([after.pages, gone]).append_column("mark", pa.array(marks))
    # Sort by URL, and drop the replaced rows. `place` maps each former row to its new one.
    order = pc.sort_indices(pages["url"]).to_numpy()
    order = order[replacement[order] == order]
    place = np.zeros(len(pages), np.int64)
    place[order] = np.arange(len(order))
    place = place[replacement]

    urls = pa.concat_arrays([gone["url"].combine_chunks(), after.urls])
    page_of = place[np.append(gone_rows, after.page_of)]
    source, target, seeds = place[after.source], place[after.target], place[after.seeds]
    return Web(pages.take(order), seeds, source, target, after.dom_only, urls, page_of)


def _with_old_links(web: Web, comparison: Comparison) -> tuple[Web, Rows]:
    """Return the web with the links that are gone put back, and the mark of each link."""
    before = comparison.webs[0]
    size = max(len(web), 1)

    def codes_of(source: Rows, target: Rows) -> Rows:
        """Return one number for each link, which is -1 if the map lacks one of its ends."""
        return np.where((source < 0) | (target < 0), -1, source * size + target)

    def listed(table: pd.DataFrame) -> Rows:
        ends = (web.find(pa.array(table[end], pa.string())) for end in ("source", "target"))
        return codes_of(*ends)

    place = web.find(comparison.moved(before.pages["url"]))
    now = codes_of(web.source, web.target)
    then = codes_of(place[before.source], place[before.target])
    new = np.setdiff1d(listed(comparison.link_changes["new_links"]), then)
    gone = np.setdiff1d(listed(comparison.link_changes["gone_links"]), now)
    codes = np.union1d(now, gone)
    codes = codes[(codes >= 0) & (codes // size != codes % size)]
    marks = np.select([np.isin(codes, new), np.isin(codes, gone)], [NEW, GONE], UNMARKED)
    dom_only = np.isin(codes, np.append(now[web.dom_only], then[before.dom_only]))
    source, target = np.divmod(codes, size)
    return replace(web, source=source, target=target, dom_only=dom_only), marks
