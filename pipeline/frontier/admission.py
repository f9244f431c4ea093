"""Admit tasks to the queues, or note the rule that leaves each out."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pipeline.core import limits, urls
from pipeline.core.edges import pack_edges
from pipeline.core.events import Event
from pipeline.core.messages import Evidence, Fingerprints, Found, Ids, fingerprints
from pipeline.core.rules import HostRule
from pipeline.core.settings import VERSION, Settings
from pipeline.core.steering import Steering
from pipeline.core.tasks import (
    BUILT_IN,
    NO_URL,
    SITEMAP_LIST,
    Task,
    decode,
    digest,
    encode,
    internal,
    key_of,
)
from pipeline.frontier import cycles, forwarding, paths, plainness
from pipeline.frontier.history import History
from pipeline.frontier.ids import as_ids
from pipeline.frontier.queues import WIDEST_WINDOW, Queues
from pipeline.frontier.scope import Scope
from pipeline.frontier.seen import ABSENT
from pipeline.frontier.states import TaskState
from pipeline.frontier.task_table import UNREACHED, Flag, SpillFile, TaskTable
from pipeline.frontier.traps import TrapWatch
from pipeline.frontier.url_rules import UrlRules

#: For each state, whether the path to a task in it decides if the task is fetched.
_PATH_DECIDES = np.isin(
    list(TaskState),
    (TaskState.UNPLACED, TaskState.TOO_DEEP, TaskState.TOO_MANY_HOPS, TaskState.UNFOLLOWED),
)
_ONLY_FOR_LINKS = (TaskState.OUT_OF_SCOPE, TaskState.EXCLUDED, TaskState.LOGS_OUT)
#: With a delay of this many seconds, one job in reserve keeps a host's slots busy.
_LONG_DELAY = 0.5


class Admission:
    """Gives each task an id, and judges it first by its URL and then by the path to it.

    A task that is left out stays known, so a wider scope or a shorter path can let it in later.
    A *start* is a seed, or a page to which a seed's redirects lead. Starts set the scope.
    """

    def __init__(
        self,
        settings: Settings,
        spill_file: SpillFile,
        hosts: dict[str, HostRule],
        steering: Steering,
        guards_login: bool,
    ) -> None:
        self.table = TaskTable(spill_file)
        self.history = History()
        self.traps = TrapWatch(settings, self.table, self.history)
        self.traps.release(steering.released)
        self.scope = Scope(settings, hosts, steering)
        self.url_rules = UrlRules(settings, self.scope, guards_login)
        self.queues = Queues(self._min_window)
        self.pace = steering.pace(settings, hosts)
        self.starts: set[int] = set()
        #: The starts that bring only a section of their host into scope, with that section.
        self.sections: dict[int, str] = {}
        self.stale: set[int] = set()  # tasks whose row has an outdated depth or parent
        self.urgent: set[int] = set()  # tasks that control has added, until they end
        self.added_hosts: set[str] = set()  # of the seeds that control has added
        self._settings = settings
        self._hosts = hosts
        self._origin_is_in_scope = bytearray()  # by origin number

    @property
    def steering(self) -> Steering:
        return self.scope.steering

    def adopt(self, steering: Steering) -> None:
        """Apply what control has changed to the tasks to come. `review` does so for known ones."""
        admits_the_same = steering.admits_as(self.steering)
        self.scope.steering = steering
        self.traps.release(steering.released)
        pace = steering.pace(self._settings, self._hosts)
        if pace != self.pace:
            self.pace = pace
            self.queues.resize()
        if not admits_the_same:
            self.survey_origins()

    def review(self, ids: Ids) -> None:
        """Judge again these distinct tasks, whose paths are known. None is queued or dequeued."""
        is_named = np.isin(ids, list(self.starts | self.urgent))
        self.traps.note_review(ids)
        self.table.move(ids[is_named], TaskState.UNPLACED)
        self._judge_urls(ids[~is_named], self.table.urls(ids[~is_named]))
        self._judge_paths(ids)

    def judge_again(self, ids: Ids) -> None:
        """Put tasks in the state that the rules give their URLs, whatever has become of them."""
        self.table.restore_states(ids, np.full(len(ids), TaskState.UNPLACED, np.uint8))
        self._judge_urls(ids, self.table.urls(ids))

    def rules_digest(self) -> str:
        """Return a hash of all that the verdicts on URLs depend on."""
        settings, steering = self._settings, self.steering
        patterns = settings.scope, settings.include, settings.exclude, self.url_rules.names()
        controlled = steering.access, [(rule.action, rule.pattern) for rule in steering.rules]
        starts = sorted(self.starts), sorted(self.sections.items()), sorted(self._hosts)
        return digest(VERSION, patterns, controlled, starts)

    def find(self, key: str) -> int | None:
        found = self.table.seen.find(fingerprints([key]))[0]
        return None if found == ABSENT else int(found)

    def seed(self, tasks: list[Task]) -> None:
        """Put tasks at depth 0, and bring their hosts into scope. A known seed changes nothing."""
        encoded = list(map(encode, tasks))
        keys = fingerprints(map(key_of, encoded))
        ids = np.unique(self._identify(pa.array(encoded, pa.string()), keys))
        ids = ids[~paths.is_seed(self.table, ids)]
        if not len(ids):
            return
        self.history.note(ids, Event.SEED, self.table.urls(ids))
        self.table.move(self.traps.clear(ids), TaskState.UNPLACED)
        changed = paths.start(self.table, ids)
        pages = ids[~self.table.has(ids, Flag.INTERNAL)].tolist()
        self._add_starts({seed: 0 for seed in pages if not self._is_whole_start(seed)})
        self.follow_starts(pages)
        self.place(changed)

    def follow_starts(self, starts: list[int]) -> None:
        """Bring into scope all that the redirects of these starts are known to lead to."""
        for start in starts:
            for source, target in cycles.redirects_after(self.table, start):
                if target not in self.starts:
                    self._add_starts({target: self._section_length(source, target)})

    def note_start(self, task_id: int, url: str, section_length: int) -> bool:
        """Note a start, and say whether it has widened the scope."""
        self.starts.add(task_id)
        if section_length:
            self.sections[task_id] = url[:section_length]
            return self.scope.widen_to_section(url[:section_length])
        self.sections.pop(task_id, None)
        return self.scope.widen(url)

    def seed_sitemaps(self, start_urls: list[str]) -> None:
        """With --sitemaps, ask each of these URLs' origins which sitemaps it has."""
        if not self._settings.sitemaps:
            return
        origins = dict.fromkeys(urls.origin_of(url) for url in start_urls if url != NO_URL)
        if origins:
            self.seed([internal(SITEMAP_LIST, f"{origin}/robots.txt") for origin in origins])

    def exempt(self, starts: Ids) -> None:
        """Let starts pass the rules that are about links, since the user has asked for them."""
        states = self.table.state[starts]
        is_ruled_out = np.isin(states, _ONLY_FOR_LINKS)
        self.table.move(starts[is_ruled_out], TaskState.UNPLACED)

    def connect(
        self, sources: Ids, found: Found, evidence: dict[int, Evidence] | None = None
    ) -> Ids:
        """Add the edges of a batch, queue what they reach, and return the packed edges."""
        first_new = len(self.table)
        targets = self._identify(found.tasks, found.fingerprints)[found.targets]
        edges = pack_edges(targets, found.kinds)
        self.table.add_edges(sources, found.counts, edges)
        changed = paths.extend(self.table, sources, found.counts, edges)
        cleared = self.traps.observe(sources, found, targets, first_new, evidence or {})
        self.table.move(cleared, TaskState.UNPLACED)
        self.place(np.union1d(changed, cleared) if len(cleared) else changed)
        return edges

    def enter(self, encoded_tasks: pa.StringArray, keys: Fingerprints) -> Ids:
        """Give ids to new tasks, and judge their URLs."""
        # Most tasks are encoded as their bare URL. The others have a space, and are decoded.
        task_urls: list[str] = encoded_tasks.to_pylist()
        flags = np.zeros(len(task_urls), np.uint8)
        for n in [n for n, encoded in enumerate(task_urls) if " " in encoded]:
            task = decode(task_urls[n])
            task_urls[n] = task.url or NO_URL
            flags[n] = _flags_of(task)
        ids = self.table.add(encoded_tasks, keys, flags)
        self.table.origin[ids] = self.queues.numbers(list(map(urls.origin_of, task_urls)))
        bare_urls = pa.array(task_urls, pa.string()) if flags.any() else encoded_tasks
        self.table.rank[ids] = plainness.ranks(bare_urls)
        new_queues = self.queues.all[len(self._origin_is_in_scope) :]
        self._origin_is_in_scope.extend(self.scope.has_origin(each.origin) for each in new_queues)
        self._judge_urls(ids, task_urls)
        return ids

    def place(self, ids: Ids) -> None:
        """Queue those of these distinct tasks that their new path brings within the limits."""
        self.stale.update(ids[self.table.has(ids, Flag.HAS_ROW)].tolist())
        self.enqueue(self._judge_paths(ids))
        self.queue_samples()

    def queue_samples(self) -> int:
        """Queue the suspects that their families now let out, and return their number."""
        samples = self.traps.let_out()
        if len(samples):
            self.table.move(samples, TaskState.WAITING)
            self.enqueue(samples)
        return len(samples)

    def enqueue(self, ids: Ids) -> None:
        """Queue waiting tasks by priority and plainness, after those that --max-pages counts."""
        table = self.table
        is_counted = table.has(ids, Flag.COUNTED)
        for task_id in ids[is_counted].tolist():
            self.enqueue_first(task_id)
        ids = ids[~is_counted]
        has_options = table.has(ids, Flag.HAS_OPTIONS)
        priorities = np.zeros(len(ids), np.int64)
        priorities[has_options] = [
            decode(encoded).priority for encoded in table.encoded_tasks(ids[has_options])
        ]
        priorities = priorities * plainness.RANKS - table.rank[ids]
        are_alike = not len(ids) or priorities.min() == priorities.max()  # as they mostly are
        for priority in (priorities[:1] if are_alike else np.unique(priorities)).tolist():
            alike = ids[priorities == priority]
            self.queues.push(alike, table.origin[alike], priority)

    def enqueue_first(self, task_id: int) -> None:
        queue = self.queues.all[self.table.origin[task_id]]
        queue.front.append(task_id)
        if task_id in self.urgent:
            queue.front.sort(key=lambda each: each not in self.urgent)
        self.queues.line_up(queue)

    def has_origin_in_scope(self, ids: Ids) -> npt.NDArray[np.bool_]:
        return np.frombuffer(self._origin_is_in_scope, np.bool_)[self.table.origin[ids]]

    def _is_whole_start(self, task_id: int) -> bool:
        return task_id in self.starts and task_id not in self.sections

    def _section_length(self, source: int, target: int) -> int:
        """Return how much of the target's URL is to be in scope, or 0 for its whole host."""
        if self._settings.scope == "any":
            return 0
        before, after = self.table.urls(as_ids([source, target]))
        is_known = self.scope.has_origin(urls.origin_of(after))
        is_whole = is_known or forwarding.is_whole_site(before, after)
        if is_whole and not self.scope.has_only_sections_of(after):
            return 0
        return forwarding.section_length(before, after)

    def _add_starts(self, section_lengths: dict[int, int]) -> None:
        """Make these tasks starts. Each has the length of its section, or 0 for its whole host."""
        if not section_lengths:
            return
        ids = as_ids(section_lengths)
        lengths = list(section_lengths.values())
        start_urls = self.table.urls(ids)
        self.history.note(ids, Event.LANDING, start_urls, np.array(lengths, np.uint64))
        widenings = list(map(self.note_start, section_lengths, start_urls, lengths))
        if any(widenings):
            self._reconsider_scope()
        self.exempt(ids)
        self.place(ids)
        self.seed_sitemaps([url for url, n in zip(start_urls, lengths, strict=True) if not n])

    def _min_window(self, origin: str) -> int:
        """Return how many jobs of an origin a worker needs in order to use all of its slots."""
        if f"{origin}/" == NO_URL:
            return WIDEST_WINDOW
        host = urls.host_of(origin)
        slots = self.pace.slots_of(host)
        return slots + (1 if self.pace.delay_of(host) >= _LONG_DELAY else slots)

    def _identify(self, encoded_tasks: pa.StringArray, keys: Fingerprints) -> Ids:
        """Return the id of each task, and enter those that are new."""
        ids = self.table.seen.find(keys)
        absent = np.flatnonzero(ids == ABSENT)
        if len(absent):
            # Two different tasks of one batch may share a key; the first one stands.
            firsts = absent[np.sort(np.unique(keys[absent], return_index=True)[1])]
            new = encoded_tasks.take(firsts)
            self.history.note_tasks(new, keys[firsts])
            self.enter(new, keys[firsts])
            ids[absent] = self.table.seen.find(keys[absent])
        return ids

    def _judge_urls(self, ids: Ids, task_urls: list[str]) -> None:
        is_exempt = self.table.has(ids, Flag.INTERNAL | Flag.UNSCOPED)
        states = self.url_rules.states(task_urls, self.has_origin_in_scope(ids) & ~is_exempt)
        states[is_exempt] = TaskState.UNPLACED  # sitemaps and a page's files may lie elsewhere
        self.table.move(ids, states)

    def _judge_paths(self, ids: Ids) -> Ids:
        """Give the last verdict on tasks whose URLs have passed, and return those that now wait."""
        table, steering = self.table, self.steering
        ids = ids[_PATH_DECIDES[table.state[ids]] & (table.label[ids] != UNREACHED)]
        is_internal = table.has(ids, Flag.INTERNAL)
        states = np.full(len(ids), TaskState.WAITING, np.uint8)
        if steering.unfollowed_from is not None:
            is_unfollowed = (ids >= steering.unfollowed_from) & paths.is_linked(table, ids)
            states[is_unfollowed] = TaskState.UNFOLLOWED
        if self._settings.max_depth is not None:
            states[paths.depth(table, ids) > self._settings.max_depth] = TaskState.TOO_DEEP
        max_hops = np.where(is_internal, limits.SITEMAP_NESTING, limits.REDIRECTS)
        states[table.hops[ids] > max_hops] = TaskState.TOO_MANY_HOPS
        if steering.may_deny:
            denials = map(steering.denial, table.urls(ids), is_internal.tolist())
            states[np.fromiter(map(bool, denials), np.bool_)] = TaskState.DENIED
        states[(states == TaskState.WAITING) & (table.family[ids] != 0)] = TaskState.HELD
        table.move(ids, states)
        self.traps.hold(ids[states == TaskState.HELD])
        return np.asarray(ids[states == TaskState.WAITING])

    def _reconsider_scope(self) -> None:
        """Let in the known tasks that a wider scope now covers."""
        self.survey_origins()
        ids = self.table.in_state(TaskState.OUT_OF_SCOPE)
        ids = ids[self.has_origin_in_scope(ids)]
        self._judge_urls(ids, self.table.urls(ids))
        self.place(ids)

    def survey_origins(self) -> None:
        origins = (queue.origin for queue in self.queues.all)
        self._origin_is_in_scope = bytearray(map(self.scope.has_origin, origins))


def _flags_of(task: Task) -> np.uint8:
    """Return the flags of a task that is more than a URL."""
    if task.handler in BUILT_IN:
        return Flag.HAS_OPTIONS | Flag.INTERNAL
    if not task.url or (task.save_as and len(task.url) <= limits.URL_LENGTH):
        return Flag.HAS_OPTIONS | Flag.UNSCOPED
    return Flag.HAS_OPTIONS
