"""The frontier's interface: results go in, and jobs come out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pipeline.core import urls
from pipeline.core.edges import targets_of
from pipeline.core.events import Event
from pipeline.core.messages import NOT_A_PAGE, Edge, Extracted, Found, Ids, Job
from pipeline.core.rules import HostRule
from pipeline.core.settings import Settings
from pipeline.core.snapshots import Snapshot, StoredSnapshot
from pipeline.core.steering import Steering
from pipeline.core.tasks import Task, decode, is_repeatable
from pipeline.frontier import commands, replay, seed_rows, snapshots
from pipeline.frontier.admission import Admission
from pipeline.frontier.commands import Added
from pipeline.frontier.cycles import Cycles
from pipeline.frontier.ids import as_ids
from pipeline.frontier.queues import WIDEST_WINDOW
from pipeline.frontier.replay import ReadParts, Retries
from pipeline.frontier.scheduler import Scheduler
from pipeline.frontier.states import TaskState
from pipeline.frontier.task_table import Flag, SpillFile
from pipeline.frontier.view import FrontierView

__all__ = ["WIDEST_WINDOW", "Added", "Frontier", "ReadParts", "Retries"]


class Frontier(FrontierView):
    """Every task that a crawl knows, and the order in which they are fetched.

    Each job that `take` gives out comes back exactly once: through `retry`, `refuse` or
    `give_back`, or through `note_fetched` and then `finish`, `postpone` or `give_back`. Whatever
    a resume needs to know is collected as rows, which `take_history` hands over for a commit.
    """

    def __init__(
        self,
        settings: Settings,
        spill_file: SpillFile,
        clock: Callable[[], float],
        hosts: dict[str, HostRule] | None = None,
        steering: Steering | None = None,
        *,
        guards_login: bool = False,
    ) -> None:
        """With `guards_login`, no URL that logs out is fetched unless it is a seed."""
        admission = Admission(
            settings, spill_file, hosts or {}, steering or Steering(), guards_login
        )
        super().__init__(settings, admission, Scheduler(admission, settings.max_pages, clock))
        self._cycles = Cycles()
        self._last_answered: dict[int, int] = {}  # a task id, by the number of its origin

    # Starting

    def restore(
        self,
        read: ReadParts,
        retries: Retries | None = None,
        snapshot: StoredSnapshot | None = None,
        *,
        places_all: bool = True,
    ) -> list[str]:
        """Fill an empty frontier from the stored history, under the settings of this run.

        Returns the URLs of the seeds, but for those that control has added. Without `retries`,
        every task stays as it ended, which suits a frontier that will not fetch. Unless it
        `places_all`, a task has its final state only after `place`.
        """
        parts = self._admission, self._scheduler, self._cycles
        restored = replay.replay(*parts, read, retries, snapshot, places_all)
        self._note_answered(restored.last_answered)
        return restored.seed_urls

    def place(self, task_id: int) -> None:
        """Judge the path to a task, if `restore` has not."""
        self._admission.place(as_ids([task_id]))

    def seed(self, tasks: list[Task]) -> None:
        """Start from these tasks as well."""
        self._admission.seed(tasks)

    # Jobs

    def take(self, max_jobs: int) -> list[Job]:
        """Give out jobs, with the origins taking turns."""
        return self._scheduler.take(max_jobs)

    def note_fetched(self, task_ids: list[int]) -> None:
        """Note that these jobs need their host no longer, so that it can be given others."""
        self._scheduler.release(task_ids, served=True)

    def retry(self, task_id: int) -> None:
        """Use up one attempt of a job, and give it out again after a backoff."""
        self._scheduler.retry(task_id)

    def postpone(self, task_id: int, seconds: float) -> None:
        """Give out a fetched job again after some seconds. No attempt is used."""
        self._scheduler.postpone(task_id, seconds)

    def give_back(self, task_ids: list[int], *, was_fetched: bool = False) -> None:
        """Queue again jobs that came to nothing through no fault of theirs, using no attempt."""
        if not was_fetched:
            self._scheduler.release(task_ids, served=False)
        self._scheduler.requeue(as_ids(task_ids))

    def refuse(self, refusals: list[tuple[int, str]]) -> None:
        """Leave out jobs that robots.txt or the guard on addresses has refused, with the reason."""
        self._scheduler.refuse(refusals)

    def finish(self, batch: Extracted) -> list[int]:
        """Take in a batch of results, and return the tasks whose earlier rows these replace."""
        table, ids = self._table, batch.ids
        task_ids = ids.tolist()
        refetched = [response.job.id for response in batch.refetched]
        self._scheduler.for_render.difference_update(refetched)
        self._scheduler.forget_attempts([*task_ids, *refetched])
        self._scheduler.purged_while_out.difference_update(task_ids)
        self._admission.urgent.difference_update(task_ids)
        replaced: list[int] = ids[table.has(ids, Flag.HAS_ROW)].tolist()
        for task_id in replaced:
            self._cycles.forget(task_id)

        endings = [np.isin(ids, batch.skipped), batch.failed]
        states = np.select(endings, [TaskState.SKIPPED, TaskState.FAILED], TaskState.DONE)
        events = np.select(endings, [Event.SKIPPED, Event.FAILED], Event.DONE).tolist()
        table.move(ids, states.astype(np.uint8))
        self._note_answered(ids[states == TaskState.DONE])
        found = seed_rows.kept_apart(self._admission, ids, batch.found)
        edges = self._admission.connect(ids, found, batch.evidence)
        self._watch_traps(ids, (states == TaskState.DONE) & (batch.groups == NOT_A_PAGE))
        self._admission.history.note(ids, events, None, batch.groups, (batch.found.counts, edges))
        table.flags[ids[~table.has(ids, Flag.INTERNAL)]] |= Flag.HAS_ROW
        self._follow_redirects(batch, edges)
        return replaced

    # Stored pages

    def reopen(self, ids: Ids) -> None:
        """Run tasks first and past --max-pages. Unlike `retry_ended`, this leaves no record."""
        self._scheduler.dequeue(ids[self._table.state[ids] == TaskState.WAITING])
        self._scheduler.requeue(ids)

    def retry_ended(self, ids: Ids) -> None:
        """Run ended tasks again. A later run takes them up if this one does not come to them."""
        self._scheduler.retry_ended(ids)

    def redirects(self) -> dict[int, str]:
        """Return the URL to which each stored page redirects, by the page's id."""
        targets = self._cycles.redirects()
        return dict(zip(targets, self._table.urls(as_ids(targets.values())), strict=True))

    def add_links(self, sources: Ids, found: Found) -> None:
        """Follow further links of pages that are stored."""
        edges = self._admission.connect(sources, found)
        self._admission.history.note(sources, Event.LINKED, edges=(found.counts, edges))

    # Renders

    def note_render(
        self, task_id: int, event: Event, found: Found | None = None, new_links: int = 0
    ) -> None:
        """Note a render, and follow the links that it has found."""
        ids = as_ids([task_id])
        edges = (found.counts, self._admission.connect(ids, found)) if found else None
        self._admission.history.note(ids, event, None, np.array([new_links], np.uint64), edges)

    def refetch_for_render(self, task_id: int) -> None:
        """Fetch a page again only for its body, which was not stored."""
        self._scheduler.for_render.add(task_id)
        self._scheduler.requeue(as_ids([task_id]))

    @property
    def refetch_count(self) -> int:
        return len(self._scheduler.for_render)

    @property
    def denied_renders(self) -> Set[int]:
        """The pages that are owed a render, but that control denies."""
        return self._scheduler.denied_renders

    def deny_render(self, task_id: int) -> None:
        self._scheduler.denied_renders.add(task_id)

    def take_allowed_renders(self) -> list[int]:
        """Return those of `denied_renders` that control has ceased to deny, and forget them."""
        denied = sorted(self.denied_renders)
        allowed = [n for n in denied if not self.steering.denial(self._table.url(n))]
        self._scheduler.denied_renders.difference_update(allowed)
        return allowed

    # Hosts

    def hold(self, origin: str, is_held: bool) -> None:
        """Keep an origin from starting new tasks, or let it again."""
        self._scheduler.hold(origin, is_held)

    def give_up(self, origin: str, reason: str) -> None:
        """Leave an origin's tasks waiting for another run."""
        self._scheduler.give_up(origin, reason)

    def refund_attempts(self, origin: str) -> None:
        """Give the tasks of an origin that is down the attempts back that they have used."""
        self._scheduler.forget_attempts_on(origin)

    def probe_url_of(self, origin: str) -> str | None:
        """Return a URL by which to test whether an origin is up, if it has ever answered."""
        queues = self._admission.queues
        task_id = self._last_answered.get(queues.number(origin)) if queues.get(origin) else None
        if task_id is None:
            return None
        [encoded] = self.encoded_tasks(as_ids([task_id]))
        task = decode(encoded)
        return urls.document_of(str(task.url)) if is_repeatable(task) else f"{origin}/robots.txt"

    # Control

    def steer(self, steering: Steering) -> tuple[int, int]:
        """Apply what control has set. Return how many tasks joined and left the queues."""
        return commands.steer(self._admission, self._scheduler, steering)

    def add(self, url: str, *, force: bool) -> Added:
        """Put a URL at the front. One that the crawl would not reach becomes a seed."""
        return commands.add(self._admission, self._scheduler, url, force=force)

    def purge_host(self, host: str) -> tuple[int, int]:
        """Leave out a host's tasks. Return how many were waiting, and how many were out."""
        return commands.purge_host(self._admission, self._scheduler, host)

    def restore_host(self, host: str) -> int:
        """Undo `purge_host`, and return the number of tasks that had been purged."""
        return commands.restore_host(self._admission, self._scheduler, host)

    def retry_pages(self, ids: Ids) -> None:
        """Run ended pages again, even if their hosts were given up."""
        commands.retry(self._admission, self._scheduler, ids)

    def retry_host(self, host: str) -> None:
        """Try a host again that was given up, with its failed pages, or refused for its address."""
        commands.retry_host(self._admission, self._scheduler, host)

    # Commits

    def has_history(self) -> bool:
        """Say whether anything has happened since the last `take_history`."""
        return bool(self._admission.history)

    def take_history(self) -> dict[str, list[pa.Table]]:
        """Return the new rows of the tables `tasks` and `events`, and forget them."""
        return self._admission.history.drain()

    def take_snapshot(self, *, is_ending: bool) -> Snapshot | None:
        """Return a snapshot if one is due. Call it right after `take_history`."""
        is_due = snapshots.is_due(self._admission, is_ending=is_ending)
        return snapshots.take(self._admission, self._cycles) if is_due else None

    @property
    def stale(self) -> Set[int]:
        """The pages whose stored depth or parent a shorter path has outdated."""
        return self._admission.stale

    def mark_stale(self, task_ids: Iterable[int]) -> None:
        self._admission.stale.update(task_ids)

    def unmark_stale(self, task_ids: Iterable[int]) -> None:
        self._admission.stale.difference_update(task_ids)

    def _watch_traps(self, ended: Ids, is_unread: npt.NDArray[np.bool_]) -> None:
        """Count these tasks as samples, and hold back or let out what follows from that."""
        traps = self._admission.traps
        traps.note_ended(ended, is_unread)
        suspects = traps.suspect_waiting()
        if len(suspects):
            self._scheduler.dequeue(suspects)
            self._table.move(suspects, TaskState.UNPLACED)
            self._admission.place(suspects)
        self._admission.queue_samples()

    def _note_answered(self, ids: Ids) -> None:
        """Remember one of these pages for each of their origins, for `probe_url_of`."""
        ids = ids[~self._table.has(ids, Flag.INTERNAL | Flag.UNSCOPED)]
        origins = self._table.origin[ids].tolist()
        self._last_answered.update(zip(origins, ids.tolist(), strict=True))

    def _follow_redirects(self, batch: Extracted, edges: Ids) -> None:
        """Widen the scope to where seeds lead, and go round a cycle again that has set a cookie."""
        is_hop = batch.found.kinds == Edge.HOP
        sources = np.repeat(batch.ids, batch.found.counts)[is_hop]
        is_page = ~self._table.has(sources, Flag.INTERNAL)
        page_ids = sources[is_page].tolist()
        for source, target in zip(
            page_ids, targets_of(edges[is_hop][is_page]).tolist(), strict=True
        ):
            goes_round = self._cycles.follow_again(source, target, source in batch.changed_cookies)
            if goes_round and self._table.state[target] == TaskState.DONE:
                self.retry_ended(as_ids([target]))
        self._admission.follow_starts([source for source in page_ids if source in self.starts])
