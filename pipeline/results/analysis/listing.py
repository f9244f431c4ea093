"""List a crawl's pages by what has become of them, each with its reason.

The pages that have a row are read from the tables. Only those that wait or are left out need the
frontier, which costs far more to rebuild.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import FieldError
from pipeline.core.events import Event
from pipeline.core.messages import Ids, is_failed_render
from pipeline.core.tasks import name_of
from pipeline.frontier.states import LEFT_OUT, PENDING, TaskState
from pipeline.results.analysis.stored_frontier import stored_frontier
from pipeline.results.analysis.why import standing
from pipeline.store.reader import FolderReader

_PROBLEMS = ("failed", "4xx", "render_failed")
_WITH_A_ROW = (*_PROBLEMS, "ok", "redirected", "skipped")
#: "problems" and "fetched" each stand for several of the others.
OUTCOMES = ("problems", "fetched", *_WITH_A_ROW, "waiting", "left_out")
_ENDINGS = (Event.DONE, Event.FAILED, Event.SKIPPED)
_REOPENINGS = (Event.REOPENED, Event.ADDED, Event.REFUSED, Event.PURGED)
_MAX_REASON_LENGTH = 400
_URLS_AT_ONCE = 100_000


def listing(
    reader: FolderReader, outcome: str, search: str = "", start: int = 0, count: int | None = None
) -> dict[str, Any]:
    """Return the `total` of the pages that have an outcome and a text, and some of their `rows`.

    The text is looked for in any letter case: in the URL, and in the reason of a page with a row.
    """
    outcome = outcome.strip().lower().replace("-", "_")
    if outcome not in OUTCOMES:
        raise FieldError("outcome", f"must be one of {', '.join(OUTCOMES)}")
    wanted = slice(start, None if count is None else start + count)
    if outcome in ("waiting", "left_out"):
        return _unfetched(reader, outcome, search.strip(), wanted)
    outcomes = {"problems": _PROBLEMS, "fetched": _WITH_A_ROW}.get(outcome, (outcome,))
    total = 0
    rows: list[dict[str, Any]] = []
    for part in _classified(reader):
        part = part.filter(pc.field("outcome").isin(outcomes) & _mentions(search.strip()))
        first = max(0, start - total)
        rows += part.slice(first, None if count is None else count - len(rows)).to_pylist()
        total += len(part)
    return {"total": total, "rows": rows}


def _mentions(text: str) -> pc.Expression:
    in_key = pc.match_substring(pc.field("key"), text, ignore_case=True)
    return in_key | pc.match_substring(pc.field("reason"), text, ignore_case=True)


def _classified(reader: FolderReader) -> Iterator[pa.Table]:
    """Yield the `key`, `outcome` and `reason` of each page that has ended, part by part."""
    last_events = _last_events(reader)
    renders = reader.table("renders", ["task", "error"]).drop_null()
    renders = renders.filter(pa.array(map(is_failed_render, renders["error"].to_pylist()), "bool"))
    for part in reader.parts("pages", ["task", "key", "status", "error", "skipped", "redirect_to"]):
        # A row does not count if its task is queued again, or has ended since the events were read.
        last = last_events.take(part["task"].to_numpy(), mode="clip")
        has_ended = np.isin(last, _ENDINGS)
        part = part.filter(has_ended)
        status = part["status"].fill_null(0).to_numpy()
        render_error = renders["error"].take(pc.index_in(part["task"], renders["task"]))
        conditions = {
            "failed": last[has_ended] == Event.FAILED,
            "render_failed": render_error.is_valid().to_numpy(),
            "skipped": part["skipped"].is_valid().to_numpy(),
            "4xx": status >= 400,
            "redirected": status >= 300,
        }
        reason = pc.coalesce(
            part["error"],
            render_error,
            part["skipped"],
            pc.binary_join_element_wise("to", part["redirect_to"], " "),
            pc.binary_join_element_wise("status", part["status"].cast(pa.string()), " "),
            "",
        )
        yield pa.table(
            {
                "key": part["key"],
                "outcome": np.select(list(conditions.values()), list(conditions), "ok"),
                "reason": pc.utf8_slice_codeunits(reason, 0, _MAX_REASON_LENGTH),
            }
        )


def _last_events(reader: FolderReader) -> npt.NDArray[np.uint8]:
    """Return, by task id, the event that has last ended or reopened a task, or SEED if none has.

    The array ends with a spare SEED, which a clipped lookup finds for every higher id.
    """
    events = reader.table("events", ["task", "event"])
    events = events.filter(pc.field("event").isin(list(map(int, (*_ENDINGS, *_REOPENINGS)))))
    ids, newest = np.unique(events["task"].to_numpy()[::-1], return_index=True)
    last = np.full(int(ids.max(initial=0)) + 2, Event.SEED, np.uint8)
    last[ids] = events["event"].to_numpy()[::-1][newest]
    return last


def _unfetched(reader: FolderReader, outcome: str, search: str, wanted: slice) -> dict[str, Any]:
    state = reader.state()
    with stored_frontier(reader, state) as frontier:
        ids = frontier.pages_in(*(PENDING if outcome == "waiting" else LEFT_OUT))
        if search:
            batches = np.array_split(ids, len(ids) // _URLS_AT_ONCE + 1)
            known = (url for batch in batches for url in frontier.urls(batch))
            ids = ids[np.fromiter((search.lower() in url.lower() for url in known), np.bool_)]
        shown = ids[wanted]
        refusals = (
            _refusals(reader, shown) if frontier.count_among(shown, TaskState.REFUSED) else {}
        )
        rows = []
        for task_id, encoded in zip(shown.tolist(), frontier.encoded_tasks(shown), strict=True):
            if frontier.state_of(task_id) == TaskState.REFUSED:
                reason = refusals[task_id]
            else:
                reason = standing(state, frontier, task_id).partition(": ")[2]
            rows.append({"key": name_of(encoded), "outcome": outcome, "reason": reason})
    return {"total": len(ids), "rows": rows}


def _refusals(reader: FolderReader, ids: Ids) -> dict[int, str]:
    is_wanted = (pc.field("event") == int(Event.REFUSED)) & pc.field("task").isin(ids)
    rows = reader.table("events", ["task", "event", "note"]).filter(is_wanted)
    return dict(zip(rows["task"].to_pylist(), rows["note"].to_pylist(), strict=True))
