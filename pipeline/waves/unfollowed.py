"""Count, or follow after all, the links that were recorded and not followed.

The frontier never hears of them, so they are read from the table.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import tasks
from pipeline.core.links import is_login_url
from pipeline.core.messages import Edge, Found
from pipeline.core.rules import Rules
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.frontier.view import FrontierView
from pipeline.store.store import Store


@dataclass(frozen=True)
class Unfollowed:
    """How many URLs the crawl would have fetched, but for the marks on all links to them."""

    nofollow: int = 0
    unsafe: int = 0
    logins: int = 0  # those of `nofollow` that only ask for a password


def count_unfollowed(store: Store, frontier: FrontierView) -> Unfollowed:
    """Count them in a crawl whose results are all committed."""
    nofollow, unsafe = set[str](), set[str]()
    for links in _marked_links(store, frontier):
        is_unsafe = links["unsafe"].is_valid()
        unsafe.update(pc.unique(links["target"].filter(is_unsafe)).to_pylist())
        nofollow.update(pc.unique(links["target"].filter(pc.invert(is_unsafe))).to_pylist())
    missed = frontier.unknown_and_wanted
    marked = missed(list(nofollow - unsafe))
    return Unfollowed(len(marked), len(missed(list(unsafe))), sum(map(is_login_url, marked)))


def follow_nofollow(store: Store, frontier: Frontier, rules: Rules) -> None:
    """Apply --ignore-nofollow to the pages that earlier runs have stored."""
    policy, to_refetch = rules.link_policy, dict[str, int]()
    for part in _marked_links(store, frontier):
        by_source: dict[tuple[int, str], dict[str, tuple[str, bool]]] = {}
        for row in part.filter(pc.field("unsafe").is_null()).to_pylist():
            links = by_source.setdefault((row["task"], row["source"]), {})
            links[row["target"]] = row["text"], True
        for (task_id, source), links in by_source.items():
            targets = policy.followed(source, links, policy.hazards(links, {}))
            [encoded] = frontier.encoded_tasks(as_ids([task_id]))
            if tasks.handler_of(encoded) in rules.handler_names:  # only its handler can follow them
                for target in frontier.unknown_and_wanted(targets):
                    to_refetch.setdefault(target, task_id)
            elif targets:
                frontier.add_links(as_ids([task_id]), Found.of([(Edge.LINK, targets)]))
    frontier.retry_ended(as_ids(filter(frontier.has_ended, set(to_refetch.values()))))


def _marked_links(store: Store, frontier: FrontierView) -> Iterator[pa.Table]:
    """Yield the marked links of the pages from which --max-depth allows a further step."""
    is_marked = pc.field("nofollow") | pc.field("unsafe").is_valid()
    for links in store.rows_where("links", ["nofollow", "unsafe"], is_marked):
        yield links.filter(frontier.may_go_deeper(links["task"].to_numpy()))
