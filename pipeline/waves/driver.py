"""The loop that runs a crawl: dispatch, take in results, commit, until nothing is left."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterable
from http.cookiejar import Cookie

from pipeline.clusters import board
from pipeline.clusters.connection import Connection
from pipeline.desk import Desk
from pipeline.errors import WavecrawlError
from pipeline.frontier import changes
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ledger import State
from pipeline.model import Rules
from pipeline.progress import Progress
from pipeline.store import journal
from pipeline.store.store import Store
from pipeline.waves.backlog import Backlog
from pipeline.waves.checking import Checking
from pipeline.waves.committing import Committer
from pipeline.waves.downloading import Downloading
from pipeline.waves.extracting import Extracting
from pipeline.waves.fetching import Fetching
from pipeline.waves.helm import Helm
from pipeline.waves.leases import Leases
from pipeline.waves.meter import Meter
from pipeline.waves.rendering import Rendering
from pipeline.waves.results import Results
from pipeline.waves.supply import Sources
from pipeline.waves.team import Team
from pipeline.waves.viewing import Viewing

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
        desk: Desk,
    ) -> None:
        self._settings = settings = rules.settings
        self._frontier, self._log, self._before = frontier, log, store.state
        self._desk, self._meter = desk, (meter := Meter(frontier.ledger))
        log.addHandler(meter)
        self._team = team = Team(connection, rules, log)
        self._leases = leases = Leases(rules, store.state.get("pauses", {}), cookies)
        self._committer = Committer(store, frontier, self._describe, team.post, meter)
        self._backlog = backlog = Backlog(frontier, self._committer, settings.bodies)
        extracting = Extracting(team, rules.handlers is not None)
        self._downloading = downloading = Downloading(
            store, extracting, settings.max_bytes, team.post
        )
        self._results = results = Results(
            store, frontier, self._committer, backlog, extracting, sources, rules, log, meter
        )
        self._fetching = Fetching(
            team,
            frontier,
            leases,
            extracting,
            downloading,
            sources,
            rules,
            log,
            results.extracted,
        )
        self._rules, self._is_mapping = rules, sources.own is not None
        self.rendering = Rendering(
            team, backlog, leases, rules, log, results.rendered, frontier.catalog, meter
        )
        self._helm = Helm(desk, frontier, self._fetching, rules, log, self._publish)
        self._viewing = Viewing(desk, meter, frontier, team, leases, self._fetching, self.rendering)
        checks = settings.check_external and not self._is_mapping
        self._checking = Checking(store, frontier, self._committer) if checks else None
        self._grow = connection.grow
        self.outcome, self._phase = "running", "crawling"
        self._may_picture, self._had_served, self._rests = True, False, False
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
            self._work(should_stop, watch)
            if self._checking:
                self._checking.conclude()
            self._committer.flush()
            if self._may_picture and (wanted := pictures()):
                self._phase = "taking pictures"
                self._results.for_picture.update(wanted)
                self._backlog.add(wanted)
                self._work(should_stop, watch)
            limited = self._frontier.at_page_limit and self._frontier.ledger.counts[State.WAITING]
            stopped = "stopped" if self._helm.wants_stop else "interrupted"
            unfinished = "mapped" if self._is_mapping else "at page limit"
            self.outcome = stopped if self.was_stopped else unfinished if limited else "finished"
            self._publish(final=True)
        except WavecrawlError:  # a lost scheduler, say: what has arrived is sound
            self.outcome = "stopped by an error"
            self._committer.flush()
            raise
        finally:
            self._desk.close()
            self._committer.close()
            self._downloading.close()
            with contextlib.suppress(OSError):
                self._team.close()

    @property
    def was_stopped(self) -> bool:
        """Before its work was done. With --serve, a stop is the only way to end."""
        return self._is_stopping and not (self._had_served and self._frontier.is_drained())

    @property
    def _is_stopping(self) -> bool:
        return self._stop_by < math.inf

    def _work(self, should_stop: Callable[[], bool], watch: Callable[[Progress], None]) -> None:
        while time.monotonic() < self._stop_by:
            self._helm.tick()
            if (should_stop() or self._helm.wants_stop) and not self._is_stopping:
                self._stop()
            if self._is_stopping and (self._phase == "crawling" or not self._may_picture):
                self.rendering.abandon()
            self.rendering.dispatch()
            self._fetching.dispatch()
            if not (len(self._fetching) or len(self.rendering) or len(self._helm)):
                stays = self._settings.serve or self._helm.steering.paused
                if self._is_stopping or (
                    self._frontier.is_drained() and not self._top_up() and not stays
                ):
                    return
                self._mind_the_wait()
            was_idle, self._rests = self._rests, self._settings.serve and self._is_idle()
            if self._rests and not was_idle:  # whoever sees it wait finds the tables complete
                self._publish(final=True)
            news = self._leases.pauses(), len(self._frontier.given_up)
            self._committer.tick(has_news=news != self._noted)
            watch(progress := self._progress())
            if self._viewing.tick(progress):
                self._team.announce(board.TOPIC, board.sample_of(self._desk.view))
            self._grow(progress)
            self._team.wait(_TICK)

    def _stop(self) -> None:
        self._helm.may_pause = False
        if self._helm.steering.paused:  # the next run is not, and this one leaves the site alone
            changes.steer(self._frontier, dataclasses.replace(self._helm.steering, paused=False))
            self._may_picture = False
        self._had_served = self._settings.serve and self._is_idle()
        self._stop_by = time.monotonic() + DRAIN_SECONDS
        self._backlog.may_refetch = False
        self._fetching.end()

    def _is_idle(self) -> bool:
        return not (len(self._fetching) or len(self.rendering)) and self._frontier.is_drained()

    def _publish(self, *, final: bool = False) -> None:
        if not self._is_stopping:
            self._backlog.reconsider()
        self._committer.flush(final=final)
        self._viewing.renew(self._progress())

    def _top_up(self) -> bool:
        self._results.render(sample := self._results.sampler.top_up())
        results = self._meter.totals["pages"] + self._meter.totals["renders"]
        if not sample and self._checking and self._phase == "crawling":
            return self._checking.begin(results)
        return bool(sample)

    def _mind_the_wait(self) -> None:
        if self._team.shifts:
            self._alone_since = time.monotonic()
        elif time.monotonic() - self._alone_since > 15:
            self._alone_since = time.monotonic() + 45
            self._log.warning("the cluster has no worker; waiting for one")

    def _progress(self) -> Progress:
        counts, pages, phase = (
            self._frontier.ledger.counts,
            self._meter.totals["pages"],
            self._phase,
        )
        if self._is_stopping:
            phase = "stopping"
        elif self._helm.steering.paused:
            phase = "paused"
        elif self._rests and self._is_idle():
            phase = "at page limit" if self._frontier.at_page_limit else "waiting for URLs"
        return Progress(
            phase=phase,
            done=pages if self._is_mapping else int(counts[State.DONE] + counts[State.SKIPPED]),
            failed=int(counts[State.FAILED]),
            waiting=int(counts[State.WAITING] + counts[State.RUNNING]),
            rendered=self._results.totals["renders"],
            to_render=len(self.rendering),
            pages_this_run=pages,
            pauses=self._leases.pauses(),
        )

    def _describe(self) -> journal.State:
        frontier, before = self._frontier, self._before
        self._noted = pauses, _ = self._leases.pauses(), len(frontier.given_up)
        estimate = self._results.sampler.estimate() if self.outcome != "running" else None
        # An origin is tried afresh until a run has had the time to do so.
        unsettled = [] if self.outcome == "finished" else before.get("try_again", [])
        checked = self._checking.origins if self._checking else ()
        described = {
            "settings": self._settings.storable(),
            "round": journal.next_round(before),
            "has_handlers": self._rules.handlers is not None,
            "has_proxy": bool(self._settings.proxy),
            "hosts": sorted(self._rules.hosts),
            "steering": dataclasses.asdict(self._helm.steering),
        }
        if self._is_mapping:  # which changes nothing of how the crawl goes on
            described = {name: before[name] for name in described if name in before}
            unsettled, estimate = before["try_again"], None
        return described | {
            "outcome": self.outcome,
            "updated": time.time(),
            "counts": {state.name.lower(): int(frontier.ledger.counts[state]) for state in State},
            "totals": dict(self._results.totals),
            "estimate": estimate and dataclasses.asdict(estimate),
            "answered": self._fetching.answered or before.get("answered", False),
            "pauses": pauses,
            "given_up": {k: why for k, why in frontier.given_up.items() if k not in checked},
            "try_again": sorted({*unsettled, *frontier.given_up}),
        }
