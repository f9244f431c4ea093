"""The loop that runs a crawl: dispatch, take in results, commit, until nothing is left."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterable
from http.cookiejar import Cookie

from pipeline.clusters.connection import Connection
from pipeline.errors import WavecrawlError
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ledger import State
from pipeline.model import Rules
from pipeline.progress import Progress
from pipeline.store import journal
from pipeline.store.store import Store
from pipeline.waves.backlog import Backlog
from pipeline.waves.committing import Committer
from pipeline.waves.downloading import Downloading
from pipeline.waves.extracting import Extracting
from pipeline.waves.fetching import Fetching
from pipeline.waves.leases import Leases
from pipeline.waves.rendering import Rendering
from pipeline.waves.results import Results
from pipeline.waves.supply import Sources
from pipeline.waves.team import Team

DRAIN_SECONDS = 30.0
_TICK = 0.1


class Driver:
    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        connection: Connection,
        rules: Rules,
        sources: Sources,
        cookies: Iterable[Cookie],
        log: logging.Logger,
    ) -> None:
        self._settings = settings = rules.settings
        self._frontier, self._log, self._before = frontier, log, store.state
        self._team = team = Team(connection, rules, log)
        self._leases = leases = Leases(rules.delay_of, store.state.get("pauses", {}), cookies)
        self._committer = Committer(store, frontier, self._describe, team.post)
        self._backlog = backlog = Backlog(frontier, self._committer, settings.bodies)
        extracting = Extracting(team, rules.handlers is not None)
        self._downloading = downloading = Downloading(
            store, extracting, settings.max_bytes, team.post
        )
        self._results = results = Results(
            store, frontier, self._committer, backlog, extracting, sources, rules, log
        )
        self._fetching = Fetching(
            team,
            frontier,
            leases,
            extracting,
            downloading,
            sources,
            settings,
            log,
            results.extracted,
        )
        self._rules, self._is_mapping = rules, sources.own is not None
        self.rendering = Rendering(team, backlog, leases, rules, log, results.rendered)
        self._grow = connection.grow
        self._outcome = "running"
        self._stop_by = math.inf
        self._noted: object = None
        self._alone_since = time.monotonic()

    def run(
        self,
        should_stop: Callable[[], bool],
        watch: Callable[[Progress], None],
        pictures: Callable[[], list[int]],
    ) -> None:
        """`pictures` is asked, after the last page is committed, which pages lack a screenshot."""
        try:
            self._work(should_stop, watch, "crawling")
            self._committer.flush()
            if wanted := pictures():
                self._results.for_picture.update(wanted)
                self._backlog.add(wanted)
                self._work(should_stop, watch, "taking pictures")
            limited = self._frontier.at_page_limit and self._frontier.ledger.counts[State.WAITING]
            stopped = self._stop_by < math.inf
            unfinished = "mapped" if self._is_mapping else "at page limit"
            self._outcome = "interrupted" if stopped else unfinished if limited else "finished"
            self._committer.flush()
        except WavecrawlError:  # a lost scheduler, say: what has arrived is sound
            self._outcome = "stopped by an error"
            self._committer.flush()
            raise
        finally:
            self._committer.close()
            self._downloading.close()
            with contextlib.suppress(OSError):
                self._team.close()

    def _work(
        self, should_stop: Callable[[], bool], watch: Callable[[Progress], None], phase: str
    ) -> None:
        while time.monotonic() < self._stop_by:
            if should_stop() and self._stop_by == math.inf:
                self._stop_by = time.monotonic() + DRAIN_SECONDS
                self._backlog.may_refetch = False
                self._fetching.recall()
            stopping = self._stop_by < math.inf
            if stopping and phase == "crawling":
                self.rendering.abandon()
            self.rendering.dispatch()
            self._fetching.dispatch()
            if not (len(self._fetching) or len(self.rendering)):
                if stopping or (self._frontier.is_drained() and not self._top_up()):
                    return
                self._mind_the_wait()
            news = self._leases.pauses(), len(self._frontier.given_up)
            self._committer.tick(has_news=news != self._noted)
            watch(progress := self._progress("stopping" if stopping else phase))
            self._grow(progress)
            self._team.wait(_TICK)

    def _top_up(self) -> bool:
        self._results.render(sample := self._results.sampler.top_up())
        return bool(sample)

    def _mind_the_wait(self) -> None:
        if self._team.shifts:
            self._alone_since = time.monotonic()
        elif time.monotonic() - self._alone_since > 15:
            self._alone_since = time.monotonic() + 45
            self._log.warning("the cluster has no worker; waiting for one")

    def _progress(self, phase: str) -> Progress:
        counts = self._frontier.ledger.counts
        return Progress(
            phase=phase,
            done=self._results.pages_this_run
            if self._is_mapping
            else int(counts[State.DONE] + counts[State.SKIPPED]),
            failed=int(counts[State.FAILED]),
            waiting=int(counts[State.WAITING] + counts[State.RUNNING]),
            rendered=self._results.totals["renders"],
            to_render=len(self.rendering),
            pages_this_run=self._results.pages_this_run,
        )

    def _describe(self) -> journal.State:
        frontier, before = self._frontier, self._before
        self._noted = pauses, _ = self._leases.pauses(), len(frontier.given_up)
        estimate = self._results.sampler.estimate() if self._outcome != "running" else None
        # An origin is tried afresh until a run has had the time to do so.
        unsettled = [] if self._outcome == "finished" else before.get("try_again", [])
        described = {
            "settings": self._settings.storable(),
            "round": journal.next_round(before),
            "has_handlers": self._rules.handlers is not None,
            "hosts": sorted(self._rules.hosts),
        }
        if self._is_mapping:  # which changes nothing of how the crawl goes on
            described = {name: before[name] for name in described}
            unsettled, estimate = before["try_again"], None
        return described | {
            "outcome": self._outcome,
            "updated": time.time(),
            "counts": {state.name.lower(): int(frontier.ledger.counts[state]) for state in State},
            "totals": dict(self._results.totals),
            "estimate": estimate and dataclasses.asdict(estimate),
            "answered": self._fetching.answered or before.get("answered", False),
            "pauses": pauses,
            "given_up": dict(frontier.given_up),
            "try_again": sorted({*unsettled, *frontier.given_up}),
        }
