"""The scene of a comparison: the new crawl, with what is gone put back."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.analysis.diff import Comparison
from pipeline.analysis.web import Web
from pipeline.drawing import cards
from pipeline.drawing.choice import choose
from pipeline.drawing.scene import CHANGED, GONE, MARKS, NEW, Scene


def changed_scene(comparison: Comparison, top: int | None, focus: str | None) -> tuple[Web, Scene]:
    before, after = comparison.webs
    old_urls = comparison.moved(before.pages["url"])
    stayed = after.find(old_urls)  # a page that now redirects has moved there
    gone = before.pages.set_column(1, "url", old_urls).filter(stayed < 0)

    tables = (
        comparison.page_changes.get(name) for name in ("statuses", "titles", "texts", "looks")
    )
    changed = pa.array(
        [url for table in tables if table is not None for url in table.url], pa.string()
    )
    marks = np.where(pc.is_in(after.pages["url"], changed).to_numpy(), CHANGED, -1)
    marks[np.setdiff1d(np.arange(len(after)), stayed)] = NEW
    marks = np.append(marks, np.full(len(gone), GONE))
    pages = pa.concat_tables([after.pages, gone]).append_column("mark", pa.array(marks))
    order = pc.sort_indices(pages["url"]).to_numpy()
    place, size = np.argsort(order), max(len(pages), 1)
    stayed[stayed < 0] = len(after) + np.arange(len(gone))

    now = place[after.source] * size + place[after.target]
    then = place[stayed[before.source]] * size + place[stayed[before.target]]
    codes = np.union1d(now, then)
    codes = codes[codes // size != codes % size]
    link_marks = np.select([~np.isin(codes, then), ~np.isin(codes, now)], [NEW, GONE], -1)
    dom_only = np.isin(codes, np.append(now[after.dom_only], then[before.dom_only]))
    link_marks[dom_only] = -1  # the two may have rendered other pages
    urls = pa.concat_arrays([after.urls, gone["url"].combine_chunks()])
    page_of = place[np.append(after.page_of, len(after) + np.arange(len(gone)))]
    source, target = np.divmod(codes, size)
    web = Web(pages.take(order), place[after.seeds], source, target, dom_only, urls, page_of)

    scene = choose(web, top, focus, link_marks)
    counts = ", ".join(f"{np.count_nonzero(marks == n):,} {name}" for n, name in enumerate(MARKS))
    nodes = [replace(node, colour=cards.UNCHANGED) for node in scene.nodes]
    return web, replace(scene, nodes=nodes, colours={}, summary=f"Pages: {counts}. {scene.summary}")
