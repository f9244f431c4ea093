"""What other parts may ask of a frontier without changing it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from pipeline.core import edges, limits, urls
from pipeline.core.messages import Fingerprints, Found, Ids, fingerprints
from pipeline.core.rules import Orders, Pace
from pipeline.core.settings import Settings
from pipeline.core.state import Trap
from pipeline.core.steering import Steering
from pipeline.core.tasks import NO_URL, name_of
from pipeline.frontier import paths
from pipeline.frontier.admission import Admission
from pipeline.frontier.ids import as_ids
from pipeline.frontier.scheduler import Scheduler
from pipeline.frontier.seen import ABSENT
from pipeline.frontier.states import ENDED, PENDING, TaskState
from pipeline.frontier.task_table import Flag

_SOURCES_AT_ONCE = 50_000


class PathStep(NamedTuple):
    """One task on the shortest path from a seed."""

    name: str  # its URL, or its key if it has none
    is_internal: bool
    is_redirect_target: bool


class HostCount(NamedTuple):
    """How many pages of a host there are in each kind of state."""

    waiting: int
    done: int
    failed: int
    left_out: int
    purged: int  # these are among those that are left out


@dataclass(frozen=True)
class HostCounts:
    """The counts of some hosts, and the number of all hosts with pages that are not left out."""

    by_host: dict[str, HostCount]
    host_count: int


class FrontierView:
    """Answers questions on a frontier's tasks, scope and hosts. `Frontier` adds the changes.

    A task is *internal* if it is a sitemap, a resource or the check of an outside link.
    """

    def __init__(self, settings: Settings, admission: Admission, scheduler: Scheduler) -> None:
        self._settings = settings
        self._admission = admission
        self._scheduler = scheduler
        self._table = admission.table

    # The crawl as a whole

    @property
    def task_count(self) -> int:
        """The number of tasks that are known, which is also the id of the next one."""
        return len(self._table)

    @property
    def page_count(self) -> int:
        """The number of pages that have a row, or are on their way to one."""
        return self._scheduler.page_count

    @property
    def at_page_limit(self) -> bool:
        return self._scheduler.pages_left <= 0

    @property
    def steering(self) -> Steering:
        return self._admission.steering

    @property
    def pace(self) -> Pace:
        return self._admission.pace

    @property
    def given_up(self) -> Mapping[str, str]:
        """The origins that this run has given up, each with the reason."""
        return self._scheduler.given_up

    @property
    def starts(self) -> Set[int]:
        """The seeds, and the pages to which their redirects lead."""
        return self._admission.starts

    def orders(self) -> Orders:
        """Return what the workers must know of the changes that control has made."""
        allowed = [host for host, access in self.steering.access.items() if access == "allowed"]
        return Orders(self.pace, frozenset((*allowed, *self._admission.added_hosts)))

    def is_drained(self) -> bool:
        """Say whether no further job will come unless one that is out comes back."""
        return self._scheduler.is_drained()

    def count(self, *states: TaskState) -> int:
        """Count the pages that are in any of these states."""
        return int(self._table.counts[list(states)].sum())

    def count_among(self, ids: Ids, *states: TaskState) -> int:
        return int(np.count_nonzero(np.isin(self._table.state[ids], states)))

    def counts_by_name(self) -> Counter[str]:
        """Count the pages in each state, under the names that the journal uses."""
        return Counter({state.name.lower(): self.count(state) for state in TaskState})

    def traps(self) -> list[Trap]:
        """Return the families that hold the most URLs back."""
        return self._admission.traps.traps()

    def twins(self, found: Found) -> dict[str, str]:
        """Return the URL that is fetched in place of each held duplicate among these tasks."""
        return self._admission.traps.twins(found)

    # Tasks

    def find(self, key: str) -> int | None:
        """Return the id of the task with this key, if it is known."""
        return self._admission.find(key)

    def pages_in(self, *states: TaskState) -> Ids:
        ids = self._table.in_state(*states)
        return ids[~self._table.has(ids, Flag.INTERNAL)]

    def internal_tasks_in(self, *states: TaskState) -> Ids:
        ids = self._table.in_state(*states)
        return ids[self._table.has(ids, Flag.INTERNAL)]

    def state_of(self, task_id: int) -> TaskState:
        return TaskState(self._table.state[task_id])

    def has_ended(self, task_id: int) -> bool:
        return self._table.state[task_id] in ENDED

    def is_urgent(self, task_id: int) -> bool:
        """Say whether control has added a task that has not ended since."""
        return task_id in self._admission.urgent

    def encoded_tasks(self, ids: Ids) -> list[str]:
        return self._table.encoded_tasks(ids)

    def urls(self, ids: Ids) -> list[str]:
        return self._table.urls(ids)

    def fingerprints(self, ids: Ids) -> Fingerprints:
        """Return the hashes of these tasks' keys, which are the same in every crawl."""
        return self._table.seen.fingerprints[ids]

    def section_of(self, task_id: int) -> str | None:
        """Return the section that a start has brought into scope, if not its whole host."""
        return self._admission.sections.get(task_id)

    def why_left_out(self, task_id: int) -> str | None:
        """Return the reason of the rule that leaves a task out, if one of the frontier's does."""
        state = self.state_of(task_id)
        ids = as_ids([task_id])
        url = self._table.url(task_id)
        if state in (*PENDING, *ENDED, TaskState.UNPLACED, TaskState.REFUSED):
            return None
        if state == TaskState.DENIED:
            return self.steering.denial(url)
        if state == TaskState.UNFOLLOWED:
            return "it was met while link following was off; `control` can set follow=true"
        if state == TaskState.HELD:
            trap = self._admission.traps.describe(task_id)
            return f"it is held back with {trap.pattern} ({trap.evidence()}); `release` frees those"
        if state == TaskState.PURGED:
            return "its host's queue was purged; `control` can restore that"
        if state == TaskState.TOO_DEEP:
            [depth] = self.depths(ids)
            return f"its depth of {depth} is beyond --max-depth {self._settings.max_depth}"
        if state == TaskState.TOO_MANY_HOPS:
            if self._table.has(ids, Flag.INTERNAL)[0]:
                return f"it is nested in more than {limits.SITEMAP_NESTING} sitemaps"
            return f"it lies behind more than {limits.REDIRECTS} redirects"
        verdict = self._admission.url_rules.verdict(url)
        return verdict.reason if verdict else None

    # Paths from the seeds

    def depths(self, ids: Ids) -> npt.NDArray[np.int32]:
        return paths.depth(self._table, ids)

    def parent_ids(self, ids: Ids) -> Ids:
        """Return the task before each on its shortest path. For a seed it is no task's id."""
        return self._table.parent[ids]

    def targets_of(self, sources: Ids) -> Ids:
        """Return the distinct tasks to which any of these tasks has ever led."""
        sources = sources[self._table.edge_count[sources] > 0]
        is_target = np.zeros(len(self._table), np.bool_)
        for some in np.array_split(sources, len(sources) // _SOURCES_AT_ONCE + 1):
            is_target[edges.targets_of(self._table.edges(some))] = True
        return np.flatnonzero(is_target).astype(np.uint32)

    def parents(self, ids: Ids) -> list[str | None]:
        """Return the URL, or else the key, of the task before each. A seed has None."""
        parents = self._table.parent[ids]
        distinct = np.unique(parents[parents != ABSENT])
        names = map(name_of, self._table.encoded_tasks(distinct))
        name_by_id = dict(zip(distinct.tolist(), names, strict=True))
        return list(map(name_by_id.get, parents.tolist()))

    def path_to(self, task_id: int) -> list[PathStep]:
        """Return the shortest path that is known, from a seed to the task itself."""
        table = self._table
        chain = [task_id]
        while table.parent[chain[-1]] != ABSENT:
            chain.append(int(table.parent[chain[-1]]))
        ids = as_ids(reversed(chain))
        names = map(name_of, table.encoded_tasks(ids))
        are_internal = table.has(ids, Flag.INTERNAL).tolist()
        return list(map(PathStep, names, are_internal, (table.hops[ids] > 0).tolist()))

    def may_go_deeper(self, ids: Ids) -> npt.NDArray[np.bool_]:
        """Say for each task whether --max-depth lets its links be followed."""
        if self._settings.max_depth is None:
            return np.ones(len(ids), np.bool_)
        return self.depths(ids) < self._settings.max_depth

    # URLs

    def has_origin_in_scope(self, origin: str) -> bool:
        return self._admission.scope.has_origin(origin)

    def is_in_scope(self, url: str) -> bool:
        return self._admission.scope.has_url(url)

    def is_excluded(self, url: str) -> bool:
        """Say whether a pattern of --exclude is found in a URL."""
        return self._admission.url_rules.patterns.is_excluded(url)

    def unknown_and_wanted(self, targets: list[str]) -> list[str]:
        """Return the URLs that the crawl has not met, and that would be fetched if safe."""
        is_unknown = self._table.seen.find(fingerprints(targets)) == ABSENT
        wanted = []
        for url in itertools.compress(targets, is_unknown):
            verdict = self._admission.url_rules.verdict(url)
            has_passed = verdict is None or verdict.state == TaskState.LOGS_OUT
            if has_passed and not self.steering.denial(url):
                wanted.append(url)
        return wanted

    # Hosts

    def origins_of(self, host: str) -> list[str]:
        """Return the origins of a host, http or https, of which a task is known."""
        return self._admission.queues.origins_of(host)

    def origin_numbers(self, ids: Ids) -> Ids:
        """Return a small number for each task, which the tasks of one origin share."""
        return self._table.origin[ids]

    def origin_numbers_of(self, host: str) -> list[int]:
        return list(map(self._admission.queues.number, self.origins_of(host)))

    def count_waiting_for_lost_hosts(self) -> int:
        """Count the pages that wait because their host was given up."""
        lost = self._admission.queues.numbers(list(self.given_up))
        origins = self.origin_numbers(self.pages_in(TaskState.WAITING))
        return int(np.count_nonzero(np.isin(origins, lost)))

    def count_of_disabled_hosts(self) -> int:
        """Count the pages that are left out because control has disabled their host."""
        hosts = [host for host, access in self.steering.access.items() if access == "disabled"]
        if not hosts:
            return 0
        disabled = [number for host in hosts for number in self.origin_numbers_of(host)]
        origins = self.origin_numbers(self.pages_in(TaskState.DENIED))
        return int(np.count_nonzero(np.isin(origins, disabled)))

    def known_hosts(self) -> set[str]:
        return {urls.host_of(queue.origin) for queue in self._admission.queues.all}

    def count_by_host(self, named: list[str], max_busiest: int) -> HostCounts:
        """Count the pages of the named hosts, and then of those with the most that wait.

        This reads the whole task table.
        """
        table, queues = self._table, self._admission.queues
        width = len(HostCount._fields)
        waiting, done, failed, left_out, purged = range(width)
        column_of_state = np.full(len(TaskState), left_out, np.uint8)
        column_of_state[list(PENDING)] = waiting
        column_of_state[list(ENDED)] = done
        column_of_state[TaskState.FAILED] = failed
        column_of_state[TaskState.PURGED] = purged
        known = slice(len(table))
        cells = table.origin[known] * np.uint32(width) + column_of_state[table.state[known]]
        counts = np.zeros((len(queues.all), width), np.int64)
        np.add.at(counts.ravel(), cells[table.flags[known] & Flag.INTERNAL == 0], 1)
        counts[:, left_out] += counts[:, purged]
        busiest = [queues.all[n].origin for n in np.lexsort(-counts.T[::-1])[:max_busiest]]
        hosts = [*named, *(urls.host_of(origin) for origin in busiest if f"{origin}/" != NO_URL)]
        by_host = {
            host: HostCount(*counts[self.origin_numbers_of(host)].sum(axis=0).tolist())
            for host in hosts
        }
        return HostCounts(by_host, int(np.count_nonzero(counts[:, :left_out].sum(axis=1))))
