"""Hold back the families of URLs that grow by their structure and bring nothing new.

suspicion.py says which links are suspects, novelty.py whether a page brings anything new, and
families.py how many suspects may be fetched. Each decision is an event, so a resume makes it again.
"""

from __future__ import annotations

import heapq
from collections import Counter, OrderedDict
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pipeline.core import urls
from pipeline.core.events import Event
from pipeline.core.messages import Edge, Evidence, Found, Ids, fingerprints
from pipeline.core.settings import Settings
from pipeline.core.state import Trap
from pipeline.frontier.families import Family, Finding
from pipeline.frontier.history import History
from pipeline.frontier.ids import as_ids
from pipeline.frontier.novelty import HostMemory
from pipeline.frontier.seen import ABSENT
from pipeline.frontier.states import ENDED, PENDING, TaskState
from pipeline.frontier.suspicion import Link, LinkJudge, Mark, Suspicion, twin_of
from pipeline.frontier.task_table import Flag, TaskTable

TRAP_EVENTS = (Event.SUSPECTED, Event.CLEARED, Event.SAMPLED)
_MAX_FAMILIES = 1000  # of one host; further suspects go free
_MAX_REMEMBERED = 2_000_000  # entries of all hosts; the least recently used are forgotten first
_MAX_LISTED = 50
_EXAMPLES = 3


class TrapWatch:
    """Sorts suspects into families, judges their samples, and says which may be fetched."""

    def __init__(self, settings: Settings, table: TaskTable, history: History) -> None:
        self.released: frozenset[str] = frozenset()  # the patterns that the user has set free
        self._is_on = settings.traps == "on"
        self._parameters = settings.parameter_rules()
        self._table = table
        self._history = history
        self._families: list[Family] = []  # `TaskTable.family` counts them from 1
        self._numbers: dict[Suspicion, int] = {}
        self._family_counts = Counter[str]()  # by host
        self._memories: OrderedDict[str, HostMemory] = OrderedDict()
        self._has_twins = False  # some family has one of the marks of duplicates
        self._is_ending = False  # the crawl has once had no page left but suspects
        self._proofs: list[int] = []  # the pages that have just proved a parameter idle
        self._changed: dict[Family, None] = {}  # whose budgets may have room

    def observe(
        self,
        sources: Ids,
        found: Found,
        targets: Ids,
        first_new: int,
        evidence: dict[int, Evidence],
    ) -> Ids:
        """Judge some pages and their links. Return the held tasks that are no longer suspects.

        Tasks from `first_new` on were not known before these pages.
        """
        if not (self._is_on and (evidence or self._families)):
            return targets[:0]
        table = self._table
        source_of = np.repeat(sources, found.counts)
        is_judged = np.isin(source_of, list(evidence)) & (found.kinds != Edge.START)
        is_suspect = table.family[targets] != 0
        # A suspect is cleared by a link from any page that is far from a trap, or from a sitemap.
        cleared = targets[is_suspect & ~is_judged & (found.kinds != Edge.HOP)].tolist()
        table.flags[targets[found.kinds == Edge.START]] &= ~Flag.ONLY_LINKED
        is_open = is_judged & ((targets >= first_new) | (table.state[targets] == TaskState.HELD))
        is_open &= (table.state[targets] == TaskState.UNPLACED) | (
            table.state[targets] == TaskState.HELD
        )
        ends = np.cumsum(found.counts).tolist()
        met: set[int] = set()
        for source, start, end in zip(sources.tolist(), [0, *ends], ends, strict=False):
            if source in evidence:
                own = targets[start:end][is_open[start:end]]
                cleared += self._judge_page(source, evidence[source], own, first_new, met)
        remembered = sum(map(len, self._memories.values()))
        while remembered > _MAX_REMEMBERED:
            remembered -= len(self._memories.popitem(last=False)[1])
        return self.clear(as_ids(set(cleared)))

    def suspect_waiting(self) -> Ids:
        """Return the waiting tasks that a parameter, now known to be idle, makes suspects."""
        table, suspects = self._table, dict[int, Suspicion]()
        while self._proofs:
            page = self._proofs.pop()
            url = table.url(page)
            memory = self._memory_of(urls.host_of(url))
            judge = LinkJudge(Link.of(url), False, memory, self._parameters, self._find)
            ids = table.in_state(TaskState.WAITING)
            ids = ids[(table.origin[ids] == table.origin[page]) & table.has(ids, Flag.ONLY_LINKED)]
            ids = ids[(table.family[ids] == 0) & ~table.has(ids, Flag.COUNTED)]
            for task_id, link in zip(ids.tolist(), map(Link.of, table.urls(ids)), strict=True):
                suspicion = judge.suspect_twin(link, task_id)
                if suspicion and self._join(task_id, suspicion):
                    suspects[task_id] = suspicion
                else:
                    judge.remember(link, task_id)
        self._note_suspects(suspects)
        return as_ids(suspects)

    def twins(self, found: Found) -> dict[str, str]:
        """Return the URL that is fetched in place of each held duplicate among these tasks."""
        if not self._has_twins:
            return {}
        table, twins = self._table, {}
        ids = table.seen.find(found.fingerprints)
        held = ids[table.state[ids] == TaskState.HELD]
        for number, url in zip(table.family[held].tolist(), table.urls(held), strict=True):
            family, link = self._families[number - 1], Link.of(url)
            name = family.pattern.rpartition("?")[2].removesuffix("=*")
            pairs = [pair for pair in link.pairs if pair[0] == name]
            if family.is_of_twins() and pairs:
                twin = twin_of(link, pairs[0], self._memory_of(urls.host_of(url)), self._find)
                if twin is not None and table.state[twin] != TaskState.HELD:
                    twins[url] = table.url(twin)
        return twins

    def note_ended(self, ids: Ids, is_unread: npt.NDArray[np.bool_]) -> None:
        """Count the samples that gave no evidence. A 404 or an export is barren."""
        is_sample = self._table.family[ids] != 0
        is_barren = is_unread & (self._table.edge_count[ids] == 0)
        for task_id in ids[is_sample & is_barren].tolist():
            self._note_finding(task_id, Finding.UNREAD)
        self.refund(ids[is_sample & ~is_barren])

    def refund(self, ids: Ids) -> None:
        """Give the budget back for samples that have said nothing of their family."""
        for number in self._table.family[ids].tolist():
            if number:
                self._families[number - 1].let_out -= 1
                self._changed[self._families[number - 1]] = None
        self._table.family[ids] = 0

    def note_review(self, ids: Ids) -> None:
        """Set the samples among these tasks free, since the rules will judge them anew."""
        self.refund(ids[np.isin(self._table.state[ids], (TaskState.WAITING, TaskState.RUNNING))])

    def clear(self, ids: Ids) -> Ids:
        """Take tasks out of their families, and return those of them that were held."""
        table = self._table
        table.flags[ids] &= ~Flag.ONLY_LINKED
        ids = ids[(table.family[ids] != 0) & ~np.isin(table.state[ids], ENDED)]
        self._history.note(ids, Event.CLEARED)
        self.note_review(ids)
        table.family[ids] = 0
        return np.asarray(ids[table.state[ids] == TaskState.HELD])

    def hold(self, suspects: Ids) -> None:
        """Put suspects that have passed every other rule in their families' lines."""
        numbers = self._table.family[suspects].tolist()
        for task_id, number in zip(suspects.tolist(), numbers, strict=True):
            self._families[number - 1].held.append(task_id)
            self._changed[self._families[number - 1]] = None

    def let_out(self) -> Ids:
        """Return the held tasks for which their families' budgets now have room."""
        samples: dict[int, None] = {}
        if self._families and not (self._is_ending or self._table.counts[list(PENDING)].any()):
            self._is_ending = not any(f.held and f.let_out < self._budget(f) for f in self._changed)
            self._changed = dict.fromkeys(self._families)
        for family in self._changed:
            is_free = family.pattern in self.released
            while family.held and (is_free or family.let_out < self._budget(family)):
                task_id = family.held.pop() if is_free else family.take_sample()
                if self._table.state[task_id] == TaskState.HELD and task_id not in samples:
                    samples[task_id] = None
                    family.let_out += 1
        self._changed.clear()
        return as_ids(samples)

    def release(self, patterns: Iterable[str]) -> None:
        self.released = frozenset(patterns)
        self._changed |= dict.fromkeys(f for f in self._families if f.pattern in self.released)

    def restore(self, events: Iterable[pa.Table]) -> None:
        """Learn the families again from the `TRAP_EVENTS`. The hosts' memories begin empty."""
        for part in events if self._is_on else ():
            rows = part.select(["task", "event", "note", "value"]).to_pydict()
            for task_id, event, note, value in zip(*rows.values(), strict=True):
                if event == Event.SUSPECTED:
                    mark, _, pattern = note.partition(" ")
                    self._join(task_id, Suspicion(Mark[mark], pattern))
                    continue
                if event == Event.SAMPLED and (number := self._table.family[task_id]):
                    self._families[number - 1].note(Finding(value))
                    self._families[number - 1].let_out += 1
                self._table.family[task_id] = 0
        self._table.family[self._table.in_state(*ENDED)] = 0

    def describe(self, task_id: int) -> Trap:
        """Return the family of a held task."""
        number = int(self._table.family[task_id])
        return self._trap(self._families[number - 1])

    def traps(self) -> list[Trap]:
        """Return the families that hold the most URLs back."""
        largest = heapq.nlargest(_MAX_LISTED, self._families, key=lambda family: len(family.held))
        return [trap for trap in map(self._trap, largest) if trap.held]

    def _budget(self, family: Family) -> int:
        return family.budget(is_ending=self._is_ending)

    def _trap(self, family: Family) -> Trap:
        ids = np.unique(as_ids(family.held))
        held = ids[self._table.state[ids] == TaskState.HELD]
        return Trap(
            pattern=family.pattern,
            mark=family.mark.value,
            held=len(held),
            sampled=family.findings.total(),
            with_news=family.findings[Finding.NEW],
            is_decided=family.findings.total() >= family.budget(is_ending=True),
            examples=self._table.urls(held[:_EXAMPLES]),
        )

    def _judge_page(
        self, page: int, evidence: Evidence, targets: Ids, first_new: int, met: set[int]
    ) -> list[int]:
        """Judge a page and its open links, and return those that it clears.

        `met` has the new tasks that the batch's earlier pages have led to.
        """
        table = self._table
        url = table.url(page)
        source, memory = Link.of(url), self._memory_of(urls.host_of(url))
        judge = LinkJudge(source, evidence.deepens, memory, self._parameters, self._find)
        encoded = dict(zip(targets.tolist(), table.encoded_tasks(targets), strict=True))
        named = [
            n for n, task in encoded.items() if " " in task or "#" in task or task in evidence.named
        ]
        links = {n: Link.of(task) for n, task in encoded.items() if n not in named}
        unseen = [n for n in links if n >= first_new and n not in met]
        met.update(encoded)
        judge.remember(source, None)
        if judge.learn_parameters(evidence.signature, page):
            self._proofs.append(page)
        is_news = dict(zip(unseen, judge.find_news([links[n] for n in unseen]), strict=True))
        has_text = memory.learn_text(evidence)
        is_barren = not (has_text or any(is_news.values()) or named or evidence.needs_browser)
        if table.family[page]:
            barren = Finding.DUPLICATE if evidence.has_other_canonical else Finding.BARREN
            self._note_finding(page, barren if is_barren else Finding.NEW)

        cleared = named
        suspects: dict[int, Suspicion] = {}
        for task_id, link in links.items():
            if is_news.get(task_id) or (is_barren and task_id not in is_news):
                continue
            suspicion = judge.suspect(link, is_barren=is_barren)
            if suspicion is None and task_id not in is_news:
                cleared.append(task_id)
            elif suspicion and task_id in is_news and self._join(task_id, suspicion):
                suspects[task_id] = suspicion
        table.flags[as_ids(unseen)] |= Flag.ONLY_LINKED
        for task_id in unseen:
            judge.remember(links[task_id], None if task_id in suspects else task_id)
        self._note_suspects(suspects)
        return cleared

    def _note_suspects(self, suspects: dict[int, Suspicion]) -> None:
        notes = [f"{mark.name} {pattern}" for mark, pattern in suspects.values()]
        self._history.note(as_ids(suspects), Event.SUSPECTED, notes)

    def _join(self, task_id: int, suspicion: Suspicion) -> bool:
        """Make a task a member of a family, unless its host has too many of those."""
        if suspicion not in self._numbers:
            host = urls.host_of(suspicion.pattern)
            if self._family_counts[host] >= _MAX_FAMILIES:
                return False
            self._family_counts[host] += 1
            self._families.append(Family(*suspicion))
            self._has_twins |= suspicion.mark in (Mark.TOKEN, Mark.IDLE)
            self._numbers[suspicion] = len(self._families)
        self._table.family[task_id] = number = self._numbers[suspicion]
        self._families[number - 1].members += 1
        return True

    def _note_finding(self, task_id: int, finding: Finding) -> None:
        family = self._families[self._table.family[task_id] - 1]
        family.note(finding)
        self._table.family[task_id] = 0
        self._changed[family] = None
        self._history.note(as_ids([task_id]), Event.SAMPLED, None, np.array([finding], np.uint64))

    def _memory_of(self, host: str) -> HostMemory:
        self._memories[host] = memory = (
            self._memories.pop(host) if host in self._memories else HostMemory()
        )
        return memory

    def _find(self, url: str) -> int | None:
        [found] = self._table.seen.find(fingerprints([url]))
        return None if found == ABSENT else int(found)
