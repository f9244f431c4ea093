"""Find the links that a script replaces before anyone can click them. They are not broken."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from pipeline.core.schemas import Row
from pipeline.results.analysis.content import shown_bodies, tasks_with_dom
from pipeline.steps.extract.page_reader import PageReader
from pipeline.store.reader import FolderReader

#: Cloudflare puts this in place of each e-mail address, so it is known without a render.
_HIDDEN_ADDRESS = "/cdn-cgi/l/email-protection"


def without_replaced(reader: FolderReader, links: list[Row]) -> list[Row]:
    """Return those of these rows of `links` that a reader can come upon.

    A rendered page shows which of its links are left. Any other page with scripts is taken to
    replace a link if every rendered page with that link has done so.
    """
    links = [link for link in links if not link["target"].endswith(_HIDDEN_ADDRESS)]
    by_task = defaultdict(list)
    for link in links:
        if link.get("task") is not None:
            by_task[link["task"]].append(link)
    rendered = np.intersect1d(list(by_task), tasks_with_dom(reader)).astype(np.uint32)
    policy = reader.state().link_policy
    page_reader = PageReader("", policy)
    replaced, kept_targets = set(), set()
    for batch in shown_bodies(reader, rendered):
        for row in batch:
            headers = dict(row["headers"]) | {"content-type": "text/html; charset=utf-8"}
            shown = page_reader.read(row["url"], headers, (row["dom"] or "").encode()).links
            for link in by_task[row["task"]]:
                written = policy.parameters.cleaned(link["written"] or link["target"])
                if (
                    link["found_in"] == "dom"
                    or written in shown
                    or b"<script" not in row["body"].lower()
                ):
                    kept_targets.add(link["target"])
                else:
                    replaced.add((row["task"], link["target"]))
    always = {target for _, target in replaced} - kept_targets
    others = [n for n, own in by_task.items() if any(link["target"] in always for link in own)]
    for batch in shown_bodies(reader, np.setdiff1d(others, rendered).astype(np.uint32)):
        scripted = (row["task"] for row in batch if b"<script" in row["body"].lower())
        replaced |= {(task_id, target) for task_id in scripted for target in always}
    return [link for link in links if (link.get("task"), link["target"]) not in replaced]
