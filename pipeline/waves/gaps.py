"""Find out what a crawl has not seen of its sites, and whether that makes it incomplete.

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
from pipeline.core.tasks import SITEMAP, SITEMAP_LIST, handler_of
from pipeline.core.wording import counted
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import ENDED, TaskState
from pipeline.frontier.view import FrontierView
from pipeline.store.parts import of_tasks
from pipeline.store.store import Store
from pipeline.waves.logged_out import count_logged_out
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
    frontier: FrontierView,
    failed_renders: Collection[int],
    owed_renders: int,
    cut_renders: int,
    *,
    follows_links: bool,
    has_credentials: bool,
) -> Assessment:
    """Describe the gaps of a crawl that has run out of work, and whose pages are all committed.

    The result has a `shortfall` if the crawl is incomplete. Links count only if it `follows_links`.
    """
    unfollowed = count_unfollowed(store, frontier) if follows_links else Unfollowed()
    gaps = Gaps(
        nofollow=unfollowed.nofollow,
        unsafe=unfollowed.unsafe,
        failed_renders=len(failed_renders),
        owed_renders=owed_renders,
        cut_renders=cut_renders,
        logged_out=count_logged_out(store) if has_credentials else 0,
        failed_sitemaps=len(sitemaps_in(frontier, TaskState.FAILED)),
        disabled=frontier.count_of_disabled_hosts(),
    )
    return Assessment(
        gaps=gaps,
        shortfall=_shortfall(store, frontier, unfollowed, failed_renders, gaps.logged_out),
        moved=_moved_seeds(store, frontier),
        linked_instead=_site_linked_instead(store, frontier) if follows_links else None,
    )


def sitemaps_in(frontier: FrontierView, state: TaskState) -> Ids:
    ids = frontier.internal_tasks_in(state)
    is_sitemap = [
        handler_of(encoded) in (SITEMAP, SITEMAP_LIST) for encoded in frontier.encoded_tasks(ids)
    ]
    return ids.compress(np.array(is_sitemap, np.bool_))


def _shortfall(
    store: Store,
    frontier: FrontierView,
    unfollowed: Unfollowed,
    failed_renders: Collection[int],
    logged_out: int,
) -> Shortfall | None:
    pages = pa.concat_tables(store.read("pages", ["task", "status", "error", "redirect_to"]))
    ids = pages["task"].to_numpy()
    status = pages["status"].fill_null(0).to_numpy()
    has_failed = np.isin(ids, frontier.pages_in(TaskState.FAILED))
    is_computed = (status == 0) & ~has_failed
    good = int(np.count_nonzero(((status >= 200) & (status < 300)) | is_computed))
    is_cut = frontier.at_page_limit and frontier.count(TaskState.WAITING) > 0
    refused = frontier.pages_in(TaskState.REFUSED)
    stranded = 0 if is_cut else frontier.count_waiting_for_lost_hosts()

    is_cut_in_redirects = is_cut and not pages["redirect_to"].null_count
    if not good and (len(ids) or len(refused) or stranded) and not is_cut_in_redirects:
        return _without_any_page(store, frontier, pages, refused)
    if good and not is_cut and all(n in frontier.starts for n in ids.tolist()):
        # A few seeds of a list may be barred, and a page may link to nothing but its login.
        is_seed = np.isin(refused, list(frontier.starts))
        barred = _count_barred(store, refused[~is_seed])
        barred_seeds = _count_barred(store, refused[is_seed])
        nofollow = unfollowed.nofollow - unfollowed.logins
        if nofollow + barred >= good or barred_seeds > good:
            return _stopped_at_seeds(nofollow, barred + barred_seeds)
    if logged_out > _MAX_MISSED * len(ids):
        cause = (
            f"its login was lost, since {logged_out:,} of {counted(len(ids), 'URL')} asked for one"
        )
        return Shortfall(
            cause, "renew it, and the same command crawls them all again", refetch=True
        )

    failed = ids[has_failed & ~np.isin(status, _GONE)]
    unrendered = len(np.setdiff1d(as_ids(failed_renders), failed))
    total = len(np.union1d(ids, frontier.pages_in(TaskState.WAITING))) if stranded else len(ids)
    if len(failed) + unrendered + stranded <= _MAX_MISSED * total:
        return None
    counts = {
        "failed": len(failed),
        "failed to render": unrendered,
        "wait for a host that was given up": stranded,
    }
    missed = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    remedy = "the same command tries them again, and --exclude leaves out those that always fail"
    return Shortfall(f"of {counted(total, 'URL')}, {missed}", remedy)


def _moved_seeds(store: Store, frontier: FrontierView) -> list[MovedSeed]:
    """Return the first few seeds that redirect to another site.

    Each has the `target`, and the `section` of its host if only that came into scope.
    """
    moves = []
    for part in store.read("pages", ["task", "url", "redirect_to"]):
        for row in of_tasks(part, as_ids(frontier.starts)).drop_null().to_pylist():
            seed, target = row["url"], row["redirect_to"]
            if len({urls.without_www(urls.host_of(url)) for url in (seed, target)}) > 1:
                task_id = frontier.find(target)
                section = None if task_id is None else frontier.section_of(task_id)
                moves.append(MovedSeed(seed, target, section))
    return sorted(moves, key=lambda move: (not move.section, move.seed))[:_MAX_NAMED]


def _site_linked_instead(store: Store, frontier: FrontierView) -> str | None:
    """Return the origin that the seeds link to most, if they led to no page of their own site.

    That is how a site looks which has moved and says so by a refresh, a script or a notice.
    """
    left_out = frontier.count(TaskState.EXCLUDED, TaskState.TOO_DEEP, TaskState.UNFOLLOWED)
    known = frontier.count(*ENDED, TaskState.WAITING, TaskState.REFUSED)
    if left_out or known > len(frontier.starts):
        return None
    origins = Counter[str]()
    for part in store.read("links", ["target"]):
        origins.update(map(urls.origin_of, part["target"].to_pylist()))
    outside = (each for each, _ in origins.most_common())
    return next((each for each in outside if not frontier.has_origin_in_scope(each)), None)


def _count_barred(store: Store, refused: Ids) -> int:
    return sum(reason.startswith("robots.txt") for reason in _refusals(store, refused))


def _refusals(store: Store, refused: Ids) -> list[str]:
    """Return why each of these tasks was last refused."""
    reasons: dict[int, str] = {}
    for part in store.read("events", ["task", "event", "note"]) if len(refused) else ():
        rows = of_tasks(part.filter(pc.field("event") == int(Event.REFUSED)), refused)
        reasons.update(zip(rows["task"].to_pylist(), rows["note"].to_pylist(), strict=True))
    return list(reasons.values())


def _without_any_page(
    store: Store, frontier: FrontierView, pages: pa.Table, refused: Ids
) -> Shortfall:
    """Name what has happened most often in a crawl that has no page with a 2xx status."""
    rows = pages.select(["status", "error", "redirect_to"]).to_pylist()
    ends = [row["error"] or f"status {row['status']}" for row in rows if not row["redirect_to"]]
    reasons = Counter([*ends, *_refusals(store, refused), *frontier.given_up.values()])
    reason = reasons.most_common(1)[0][0] if reasons else "redirects that lead to no page"
    remedy = "the same command tries again"
    if reason.startswith("robots.txt disallows"):
        remedy = "if the site is yours, add --ignore-robots"
    elif reason in ("status 401", "status 403"):
        remedy = "the site may want a login (--login, --cookies) or another --user-agent"
    elif "--allow-private" in reason:
        remedy = "add --allow-private if that is meant"
    return Shortfall(f"no page answered with a 2xx status ({reason})", remedy, refetch=True)


def _stopped_at_seeds(nofollow: int, barred: int) -> Shortfall:
    rules = [("nofollow", "--ignore-nofollow", nofollow), ("robots.txt", "--ignore-robots", barred)]
    names = " and ".join(name for name, _, count in rules if count)
    flags = " and ".join(flag for _, flag, count in rules if count)
    cause = f"{names} stopped it at its seeds"
    return Shortfall(cause, f"if the site is yours, add {flags}", refetch=True)
