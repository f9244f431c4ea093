"""What a crawl has not seen of its sites, and whether that makes it incomplete.

A limit that the user set and a 404 are no gap. docs/promises.md states the rules.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.messages import Ids
from pipeline.core.state import Gaps, MovedSeed, Shortfall
from pipeline.core.wording import counted
from pipeline.frontier.frontier import Frontier, as_ids
from pipeline.frontier.task_table import Flag, TaskState
from pipeline.store.parts import of_tasks
from pipeline.store.store import Store
from pipeline.waves.unfollowed import Unfollowed, count_unfollowed

#: A crawl is incomplete if more than this share of its URLs failed or wait for a lost host.
_MAX_MISSED = 0.1
_GONE = (404, 410)
_MAX_NAMED = 20


@dataclass(frozen=True)
class Assessment:
    """What a crawl has missed. These are the fields of `CrawlState` with the same names."""

    gaps: Gaps = field(default_factory=Gaps)
    shortfall: Shortfall | None = None
    moved: list[MovedSeed] = field(default_factory=list)
    linked_instead: str | None = None


def assess(
    store: Store,
    frontier: Frontier,
    failed_renders: Collection[int],
    owed_renders: int,
    *,
    follows_links: bool,
) -> Assessment:
    """Describe the gaps of a crawl that has run out of work, and whose pages are all committed.

    The result has a `shortfall` if the crawl is incomplete. Links count only if it `follows_links`.
    """
    unfollowed = count_unfollowed(store, frontier) if follows_links else Unfollowed()
    return Assessment(
        gaps=Gaps(unfollowed.nofollow, unfollowed.unsafe, len(failed_renders), owed_renders),
        shortfall=_shortfall(store, frontier, unfollowed, failed_renders),
        moved=_moved_seeds(store, frontier),
        linked_instead=_site_linked_instead(store, frontier) if follows_links else None,
    )


def _shortfall(
    store: Store, frontier: Frontier, unfollowed: Unfollowed, failed_renders: Collection[int]
) -> Shortfall | None:
    pages = pa.concat_tables(store.read("pages", ["task", "status", "error", "redirect_to"]))
    task_table, status = frontier.task_table, pages["status"].fill_null(0).to_numpy()
    ids, is_redirect = pages["task"].to_numpy(), pages["redirect_to"].is_valid().to_numpy()
    is_computed = (status == 0) & (task_table.state[ids] != TaskState.FAILED)
    good = int(np.count_nonzero(((status >= 200) & (status < 300)) | is_computed))
    is_cut = frontier.at_page_limit and bool(task_table.counts[TaskState.WAITING])
    refused = _pages_in_state(frontier, TaskState.REFUSED)
    stranded = 0 if is_cut else _count_stranded(frontier)
    if not good and (len(ids) or len(refused) or stranded) and not (is_cut and is_redirect.all()):
        return _without_any_page(store, frontier, pages, refused)
    if not is_cut and frontier.admission.starts.issuperset(ids.tolist()):
        barred = sum(reason.startswith("robots.txt") for reason in _refusals(store, refused))
        if good and unfollowed.nofollow + barred >= good:
            return _stopped_at_seeds(unfollowed.nofollow, barred)
    failed = ids[(task_table.state[ids] == TaskState.FAILED) & ~np.isin(status, _GONE)]
    unrendered = len(np.setdiff1d(as_ids(failed_renders), failed))
    total = (
        len(np.union1d(ids, _pages_in_state(frontier, TaskState.WAITING))) if stranded else len(ids)
    )
    if len(failed) + unrendered + stranded <= _MAX_MISSED * total:
        return None
    counts = {
        "failed": len(failed),
        "failed to render": unrendered,
        "wait for a host that was given up": stranded,
    }
    missed = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return Shortfall(f"of {counted(total, 'URL')}, {missed}", "the same command tries them again")


def _moved_seeds(store: Store, frontier: Frontier) -> list[MovedSeed]:
    """Return the first few seeds that redirect to another site.

    Each has the `target`, and the `section` of its host if only that came into scope.
    """
    admission, moves = frontier.admission, []
    for part in store.read("pages", ["task", "url", "redirect_to"]):
        for row in of_tasks(part, as_ids(admission.starts)).drop_null().to_pylist():
            seed, target = row["url"], row["redirect_to"]
            if len({urls.without_www(urls.host_of(url)) for url in (seed, target)}) > 1:
                task = admission.find(target)
                section = None if task is None else admission.sections.get(task)
                moves.append(MovedSeed(seed, target, section))
    return sorted(moves, key=lambda move: (not move.section, move.seed))[:_MAX_NAMED]


def _site_linked_instead(store: Store, frontier: Frontier) -> str | None:
    """Return the origin that the seeds link to most, if they led to no page of their own site.

    That is how a site looks which has moved and says so by a refresh, a script or a notice.
    """
    counts = frontier.task_table.counts
    left_out = (
        counts[TaskState.EXCLUDED] + counts[TaskState.TOO_DEEP] + counts[TaskState.UNFOLLOWED]
    )
    known = counts[
        [TaskState.DONE, TaskState.FAILED, TaskState.SKIPPED, TaskState.WAITING, TaskState.REFUSED]
    ].sum()
    if left_out or known > len(frontier.admission.starts):
        return None
    origins = Counter[str]()
    for part in store.read("links", ["target"]):
        origins.update(map(urls.origin_of, part["target"].to_pylist()))
    outside = (each for each, _ in origins.most_common())
    return next((each for each in outside if not frontier.admission.scope.has_origin(each)), None)


def _pages_in_state(frontier: Frontier, state: TaskState) -> Ids:
    ids = frontier.task_table.in_state(state)
    return ids[~frontier.task_table.has(ids, Flag.INTERNAL)]


def _count_stranded(frontier: Frontier) -> int:
    """Count the pages that wait because their host was given up."""
    lost = list(map(frontier.admission.queues.number, frontier.given_up))
    origins = frontier.task_table.origin[_pages_in_state(frontier, TaskState.WAITING)]
    return int(np.count_nonzero(np.isin(origins, lost)))


def _refusals(store: Store, refused: Ids) -> list[str]:
    """Return why each of these tasks was last refused."""
    reasons: dict[int, str] = {}
    for part in store.read("events", ["task", "event", "note"]) if len(refused) else ():
        rows = of_tasks(part.filter(pc.field("event") == int(Event.REFUSED)), refused)
        reasons.update(zip(rows["task"].to_pylist(), rows["note"].to_pylist(), strict=True))
    return list(reasons.values())


def _without_any_page(store: Store, frontier: Frontier, pages: pa.Table, refused: Ids) -> Shortfall:
    """Name what has happened most often in a crawl that has no page with a 2xx status."""
    rows = pages.select(["status", "error", "redirect_to"]).to_pylist()
    ends = [row["error"] or f"status {row['status']}" for row in rows if not row["redirect_to"]]
    reasons = Counter([*ends, *_refusals(store, refused), *frontier.given_up.values()])
    reason = reasons.most_common(1)[0][0] if reasons else "redirects that lead to no page"
    remedy = "the same command tries again"
    if reason.startswith("robots.txt disallows"):
        remedy = "if the site is yours, add --ignore-robots"
    elif reason in ("status 401", "status 403"):
        remedy = "the site may want a login (--header) or another --user-agent"
    elif "--allow-private" in reason:
        remedy = "add --allow-private if that is meant"
    return Shortfall(f"no page answered with a 2xx status ({reason})", remedy, refetch=True)


def _stopped_at_seeds(nofollow: int, barred: int) -> Shortfall:
    rules = [("nofollow", "--ignore-nofollow", nofollow), ("robots.txt", "--ignore-robots", barred)]
    names = " and ".join(name for name, _, count in rules if count)
    flags = " and ".join(flag for _, flag, count in rules if count)
    cause = f"{names} stopped it at its seeds"
    return Shortfall(cause, f"if the site is yours, add {flags}", refetch=True)
