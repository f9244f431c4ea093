"""What a crawl knows: its tasks, the shortest path to each, and the rule that leaves one out."""

from __future__ import annotations

import itertools

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pipeline.core import limits, urls
from pipeline.core.events import Event
from pipeline.core.messages import Fingerprints, Found, Ids, fingerprints
from pipeline.core.rules import HostRule, Orders
from pipeline.core.settings import Settings
from pipeline.core.steering import Steering
from pipeline.core.tasks import (
    BUILT_IN,
    NO_URL,
    SITEMAP_LIST,
    Task,
    decode,
    encode,
    internal,
    key_of,
)
from pipeline.frontier import cycles, forwarding, paths
from pipeline.frontier.history import History
from pipeline.frontier.queues import WIDEST_WINDOW, Queues
from pipeline.frontier.scope import Scope
from pipeline.frontier.seen import ABSENT
from pipeline.frontier.task_table import UNREACHED, Flag, SpillFile, TaskState, TaskTable

_FOR_PATH_TO_DECIDE = np.isin(
    list(TaskState),
    (TaskState.UNPLACED, TaskState.TOO_DEEP, TaskState.TOO_MANY_HOPS, TaskState.UNFOLLOWED),
)


class Admission:
    """Admits tasks to the queues. A task that is left out stays known, and can be let in later."""

    def __init__(
        self, settings: Settings, spill_file: SpillFile, hosts: dict[str, HostRule]
    ) -> None:
        self.task_table = TaskTable(spill_file)
        self.history = History()
        self.scope = Scope(settings, hosts)
        self.queues = Queues(self._least_window)
        self.pace = self.scope.steering.pace(settings, hosts)
        self.starts: set[int] = set()  # the seeds, and where their redirects lead
        #: The starts that bring only a section of their host into scope, with that section.
        self.sections: dict[int, str] = {}
        self.stale: set[int] = set()  # tasks whose row has an outdated depth or parent
        self.urgent: set[int] = set()  # what control has added, until it is done
        self.added_hosts: set[str] = set()  # of the seeds that control has added
        self._settings, self._hosts = settings, hosts
        self._in_scope = bytearray()  # by origin number

    @property
    def steering(self) -> Steering:
        return self.scope.steering

    def adopt(self, steering: Steering) -> None:
        """For tasks to come. `review` applies it to known ones."""
        before, self.pace = self.pace, steering.pace(self._settings, self._hosts)
        was_alike, self.scope.steering = steering.admits_as(self.steering), steering
        if self.pace != before:
            self.queues.resize()
        if not was_alike:
            self._survey_origins()

    def review(self, ids: Ids) -> None:
        """Judge anew these distinct tasks, whose paths are known. None is queued or dequeued."""
        named = np.isin(ids, list(self.starts | self.urgent))
        self.task_table.move(ids[named], TaskState.UNPLACED)
        self._judge(ids[~named], self.task_table.urls(ids[~named]))
        self._admit(ids)

    def orders(self) -> Orders:
        allowed = (host for host, access in self.steering.access.items() if access == "allowed")
        return Orders(self.pace, frozenset((*allowed, *self.added_hosts)))

    def find(self, key: str) -> int | None:
        found = self.task_table.seen.find(fingerprints([key]))[0]
        return None if found == ABSENT else int(found)

    def unknown_in_scope(self, targets: list[str]) -> list[str]:
        """Return the URLs that the crawl has not met, and that no rule on URLs would leave out."""
        is_unknown = self.task_table.seen.find(fingerprints(targets)) == ABSENT
        return [
            url
            for url in itertools.compress(targets, is_unknown)
            if self.scope.has_origin(urls.origin_of(url))
            and self.scope.judge(url) == TaskState.UNPLACED
            and not self.steering.denial(url)
        ]

    def may_go_deeper(self, ids: Ids) -> npt.NDArray[np.bool_]:
        """Say for each task whether --max-depth lets its links be followed."""
        if self._settings.max_depth is None:
            return np.ones(len(ids), np.bool_)
        return paths.depth(self.task_table, ids) < self._settings.max_depth

    def seed(self, tasks: list[Task]) -> None:
        encoded = list(map(encode, tasks))
        ids = np.unique(
            self._identify(pa.array(encoded, pa.string()), fingerprints(map(key_of, encoded)))
        )
        ids = ids[self.task_table.label[ids] != 0]
        if len(ids):
            self.history.note(ids, Event.SEED, self.task_table.urls(ids))
            changed = paths.start(self.task_table, ids)
            seeds = ids[~self.task_table.has(ids, Flag.INTERNAL)].tolist()
            self._start_from({task: 0 for task in seeds if not self._is_whole_start(task)})
            self.land(seeds)
            self.place(changed)

    def land(self, starts: list[int]) -> None:
        """Bring into scope all that the redirects of these starts are known to lead to."""
        for start in starts:
            for source, target in cycles.redirects_after(self.task_table, start):
                if target not in self.starts:
                    self._start_from({target: self._section_length(source, target)})

    def _is_whole_start(self, task: int) -> bool:
        return task in self.starts and task not in self.sections

    def _section_length(self, source: int, target: int) -> int:
        """Return how much of the target's URL is to be in scope, or 0 for its whole host."""
        before, after = self.task_table.urls(np.array([source, target], np.uint32))
        if self._settings.scope == "any":
            return 0
        is_known = self.scope.has_origin(urls.origin_of(after))
        if not self.scope.is_partial(after) and (
            is_known or forwarding.is_whole_site(before, after)
        ):
            return 0
        return forwarding.section_length(before, after)

    def _start_from(self, lengths: dict[int, int]) -> None:
        """Make these tasks starts. Each has the length of its section, or 0."""
        if not lengths:
            return
        ids = np.array(list(lengths), np.uint32)
        landed = self.task_table.urls(ids)
        self.history.note(ids, Event.LANDING, landed, np.array(list(lengths.values()), np.uint64))
        if sum(map(self.add_start, lengths, landed, lengths.values())):
            self._reconsider_scope()
        self.exempt(ids)
        self.place(ids)
        self.seed_sitemaps([url for url, n in zip(landed, lengths.values(), strict=True) if not n])

    def add_start(self, task: int, url: str, section_length: int) -> bool:
        """Note a start, and say whether it has widened the scope."""
        self.starts.add(task)
        if section_length:
            self.sections[task] = url[:section_length]
            return self.scope.widen_to_section(url[:section_length])
        self.sections.pop(task, None)
        return self.scope.widen(url)

    def seed_sitemaps(self, starts: list[str]) -> None:
        if self._settings.sitemaps and (starts := [url for url in starts if url != NO_URL]):
            origins = dict.fromkeys(map(urls.origin_of, starts))
            self.seed([internal(SITEMAP_LIST, f"{origin}/robots.txt") for origin in origins])

    def exempt(self, starts: Ids) -> None:
        """The user's patterns are about links; a start is fetched whatever they say."""
        ruled_out = np.isin(
            self.task_table.state[starts], (TaskState.OUT_OF_SCOPE, TaskState.EXCLUDED)
        )
        self.task_table.move(starts[ruled_out], TaskState.UNPLACED)

    def connect(self, sources: Ids, found: Found) -> Ids:
        """Add the edges of a batch and queue what they reach. Returns the packed edges."""
        targets = self._identify(found.tasks, found.fingerprints)[found.targets]
        edges = paths.pack(targets, found.kinds)
        self.task_table.add_edges(sources, found.counts, edges)
        self.place(paths.extend(self.task_table, sources, found.counts, edges))
        return edges

    def enter(self, tasks: pa.StringArray, keys: Fingerprints) -> Ids:
        """Give ids to new tasks and judge their URLs."""
        texts: list[str] = tasks.to_pylist()
        flags = np.zeros(len(texts), np.uint8)
        for n in [n for n, text in enumerate(texts) if " " in text]:
            task = decode(texts[n])
            texts[n], flags[n] = task.url or NO_URL, Flag.RICH
            if task.handler in BUILT_IN:
                flags[n] |= Flag.INTERNAL
            elif len(texts[n]) <= limits.URL_LENGTH and (task.save_as or not task.url):
                flags[n] |= Flag.UNSCOPED
        ids = self.task_table.add(tasks, keys, flags)
        self.task_table.origin[ids] = self.queues.numbers(list(map(urls.origin_of, texts)))
        new = self.queues.all[len(self._in_scope) :]
        self._in_scope.extend(self.scope.has_origin(queue.origin) for queue in new)
        self._judge(ids, texts)
        return ids

    def place(self, ids: Ids) -> None:
        """These distinct tasks have a new path: queue those that are now within the limits."""
        self.stale.update(ids[self.task_table.has(ids, Flag.HAS_ROW)].tolist())
        self.enqueue(self._admit(ids))

    def enqueue(self, ids: Ids) -> None:
        task_table = self.task_table
        counted = task_table.has(ids, Flag.COUNTED)
        for task in ids[counted].tolist():
            self.enqueue_first(task)
        ids = ids[~counted]
        rich = task_table.has(ids, Flag.RICH)
        priorities = np.zeros(len(ids), np.int64)
        priorities[rich] = [decode(text).priority for text in task_table.tasks(ids[rich])]
        for priority in {0, *priorities[rich].tolist()}:
            alike = ids[priorities == priority]
            self.queues.push(alike, task_table.origin[alike], priority)

    def enqueue_first(self, task: int) -> None:
        queue = self.queues.all[self.task_table.origin[task]]
        queue.again.append(task)
        if task in self.urgent:
            queue.again.sort(key=lambda each: each not in self.urgent)
        self.queues.line_up(queue)

    def is_in_scope(self, ids: Ids) -> npt.NDArray[np.bool_]:
        """As far as their origins tell."""
        return np.frombuffer(self._in_scope, np.bool_)[self.task_table.origin[ids]]

    def _least_window(self, origin: str) -> int:
        if f"{origin}/" == NO_URL:
            return WIDEST_WINDOW
        slots = self.pace.slots_of(host := urls.host_of(origin))
        return slots + (1 if self.pace.delay_of(host) >= 0.5 else slots)

    def _admit(self, ids: Ids) -> Ids:
        """The last step, for tasks whose URLs have passed. Returns those that now wait."""
        task_table, steering = self.task_table, self.steering
        ids = ids[_FOR_PATH_TO_DECIDE[task_table.state[ids]] & (task_table.label[ids] != UNREACHED)]
        states = np.full(len(ids), TaskState.WAITING, np.uint8)
        depth, hops = paths.depth(task_table, ids), paths.hops(task_table, ids)
        if steering.unfollowed_from is not None:
            states[(ids >= steering.unfollowed_from) & paths.is_linked(task_table, ids)] = (
                TaskState.UNFOLLOWED
            )
        if self._settings.max_depth is not None:
            states[depth > self._settings.max_depth] = TaskState.TOO_DEEP
        most = np.where(
            task_table.has(ids, Flag.INTERNAL), limits.SITEMAP_NESTING, limits.REDIRECTS
        )
        states[hops > most] = TaskState.TOO_MANY_HOPS
        if steering.may_deny:
            denials = map(
                steering.denial, task_table.urls(ids), task_table.has(ids, Flag.INTERNAL).tolist()
            )
            states[np.fromiter(map(bool, denials), np.bool_)] = TaskState.DENIED
        task_table.move(ids, states)
        return np.asarray(ids[states == TaskState.WAITING])

    def _identify(self, tasks: pa.StringArray, keys: Fingerprints) -> Ids:
        ids = self.task_table.seen.find(keys)
        absent = np.flatnonzero(ids == ABSENT)
        if len(absent):
            # Two different tasks of one batch may share a key; the first one stands.
            fresh = absent[np.sort(np.unique(keys[absent], return_index=True)[1])]
            new = tasks.take(fresh)
            self.history.met(new, keys[fresh])
            self.enter(new, keys[fresh])
            ids[absent] = self.task_table.seen.find(keys[absent])
        return ids

    def _judge(self, ids: Ids, texts: list[str]) -> None:
        inside = self.is_in_scope(ids)
        states = np.where(inside, TaskState.UNPLACED, TaskState.OUT_OF_SCOPE).astype(np.uint8)
        doubtful = np.flatnonzero(inside & self.scope.may_object(texts))
        states[doubtful] = [self.scope.judge(texts[n]) for n in doubtful.tolist()]
        # Sitemaps and a page's files may lie elsewhere.
        states[self.task_table.has(ids, Flag.INTERNAL | Flag.UNSCOPED)] = TaskState.UNPLACED
        self.task_table.move(ids, states)

    def _reconsider_scope(self) -> None:
        self._survey_origins()
        ids = self.task_table.in_state(TaskState.OUT_OF_SCOPE)
        ids = ids[self.is_in_scope(ids)]
        self._judge(ids, self.task_table.urls(ids))
        self.place(ids)

    def _survey_origins(self) -> None:
        self._in_scope = bytearray(self.scope.has_origin(queue.origin) for queue in self.queues.all)
