"""The loop that runs a crawl: dispatch, take in results, commit, until nothing is left."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import time
from collections import Counter
from collections.abc import Callable

from pipeline.clusters import metrics
from pipeline.clusters.connection import Connection
from pipeline.control.command_queue import CommandQueue
from pipeline.core import urls
from pipeline.core.errors import WavecrawlError
from pipeline.core.patterns import SlowPatternError
from pipeline.core.progress import Progress
from pipeline.core.rules import WorkerSetup
from pipeline.core.state import CrawlState, Outcome, Totals
from pipeline.core.tasks import DEFAULT_HANDLER
from pipeline.frontier import changes
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.task_table import TaskState
from pipeline.store.store import Store
from pipeline.waves import gaps, stalls, unfollowed
from pipeline.waves.backlog import Backlog
from pipeline.waves.checking import Checking
from pipeline.waves.command_handler import CommandHandler
from pipeline.waves.committing import Committer
from pipeline.waves.downloading import Downloading
from pipeline.waves.extracting import Extracting
from pipeline.waves.fetching import Fetching
from pipeline.waves.leases import Leases
from pipeline.waves.meter import Meter
from pipeline.waves.rendering import Rendering
from pipeline.waves.renders import Renders
from pipeline.waves.response_sources import Sources
from pipeline.waves.results import Results
from pipeline.waves.viewing import Viewing
from pipeline.waves.worker_pool import WorkerPool

DRAIN_SECONDS = 30.0
_TICK = 0.1


class Driver:
    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        connection: Connection,
        setup: WorkerSetup,
        sources: Sources,
        secrets: tuple[str, ...],
        log: logging.Logger,
        command_queue: CommandQueue,
    ) -> None:
        """`secrets` names what this run was given that a resume will need again."""
        rules = setup.rules
        self._settings = settings = rules.settings
        self._store, self._secrets = store, secrets
        self._frontier, self._log, self._before = frontier, log, store.state
        self._command_queue, self._meter = command_queue, (meter := Meter(frontier.task_table))
        log.addHandler(meter)
        self._pool = pool = WorkerPool(connection, setup, log)
        self._leases = leases = Leases(
            rules, setup.secrets.cookies, store.state.pauses, frontier.witness_of
        )
        self._committer = Committer(store, frontier, self._describe, pool.post, meter)
        self._backlog = backlog = Backlog(frontier, self._committer, settings.bodies)
        self._extracting = extracting = Extracting(pool, rules.has_handlers)
        self._downloading = downloading = Downloading(
            store, extracting, settings.max_bytes, pool.post
        )
        self._renders = renders = Renders(
            store, frontier, self._committer, backlog, extracting, sources.earlier, rules, log
        )
        self._results = results = Results(
            store, frontier, self._committer, renders, sources, rules, log, meter
        )
        self._fetching = Fetching(
            pool,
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
            pool,
            backlog,
            leases,
            rules,
            log,
            renders.rendered,
            renders.forgo,
            frontier.admission,
            meter,
        )
        self._command_handler = CommandHandler(
            command_queue, frontier, self._fetching, rules, log, self._publish
        )
        self._viewing = Viewing(
            command_queue, meter, frontier, pool, leases, self._fetching, self.rendering
        )
        checks = settings.check_external and not self._is_mapping
        self._checking = (
            Checking(store, frontier, self._committer, rules.link_policy) if checks else None
        )
        self._grow = connection.grow
        self.outcome, self._phase = Outcome.RUNNING, "crawling"
        self._may_picture, self._had_served, self._rests = True, False, False
        self._stop_by = math.inf
        self._noted: object = None
        self._alone_since = time.monotonic()
        self._stall_watch = stalls.StallWatch()
        self._assessment = gaps.Assessment()

    def run(
        self,
        should_stop: Callable[[], bool],
        watch: Callable[[Progress], None],
        pictures: Callable[[], list[int]],
    ) -> None:
        """`pictures` is asked, after the last page is committed, which pages lack a screenshot."""
        try:
            self._take_up_earlier_gaps()
            self._work(should_stop, watch)
            if self._checking:
                self._checking.conclude()
            self._committer.flush()
            if self._may_picture and (wanted := pictures()):
                self._phase = "taking pictures"
                self._renders.take_pictures(wanted)
                self._work(should_stop, watch)
            self._assess()
            self._publish(final=True)
        except SlowPatternError:  # it has left a batch half taken in, which must not be committed
            raise
        except WavecrawlError:  # a lost scheduler, say: what has arrived is sound
            self.outcome = Outcome.ERROR
            self._committer.flush()
            raise
        finally:
            self._command_queue.close()
            self._committer.close()
            self._downloading.close()
            with contextlib.suppress(OSError):
                self._pool.close()

    @property
    def was_stopped(self) -> bool:
        """Before its work was done. With --serve, a stop is the only way to end."""
        return self._is_stopping and not (self._had_served and self._frontier.is_drained())

    @property
    def _is_stopping(self) -> bool:
        return self._stop_by < math.inf

    def _take_up_earlier_gaps(self) -> None:
        before, settings = self._before, self._settings
        if self._is_mapping or before.is_new:
            return
        if settings.retry_failed or before.outcome == Outcome.INCOMPLETE:
            self._renders.retry_earlier_failures()
        is_new = settings.ignore_nofollow and not before.last_settings().ignore_nofollow
        if is_new and self._follows_links():
            unfollowed.follow_nofollow(self._store, self._frontier, self._rules)

    def _follows_links(self) -> bool:
        """Say whether the crawl goes by its pages' links, and not only by its handlers' choice."""
        return DEFAULT_HANDLER not in self._rules.statuses or self._results.has_read_links

    def _assess(self) -> None:
        """Settle how the run has ended, and what it has missed. All pages are committed."""
        frontier, renders = self._frontier, self._renders
        if self.was_stopped:
            self.outcome = (
                Outcome.STOPPED if self._command_handler.wants_stop else Outcome.INTERRUPTED
            )
            return
        if not self._is_mapping:
            self._assessment = gaps.assess(
                self._store,
                frontier,
                renders.sampler.failed,
                renders.count_owed(),
                follows_links=self._follows_links(),
            )
        if self._before.shortfall if self._is_mapping else self._assessment.shortfall:
            self.outcome = Outcome.INCOMPLETE
        elif frontier.at_page_limit and frontier.task_table.counts[TaskState.WAITING]:
            self.outcome = Outcome.MAPPED if self._is_mapping else Outcome.AT_PAGE_LIMIT
        else:
            self.outcome = Outcome.FINISHED

    def _work(self, should_stop: Callable[[], bool], watch: Callable[[Progress], None]) -> None:
        while time.monotonic() < self._stop_by:
            self._command_handler.tick()
            if (should_stop() or self._command_handler.wants_stop) and not self._is_stopping:
                self._stop()
            if self._is_stopping and (self._phase == "crawling" or not self._may_picture):
                self.rendering.abandon()
            self.rendering.dispatch()
            self._fetching.dispatch()
            if not (self._is_busy() or len(self._command_handler)):
                stays = self._settings.serve or self._command_handler.steering.paused
                if self._is_stopping or (
                    self._frontier.is_drained() and not self._top_up() and not stays
                ):
                    return
                self._mind_the_wait()
            was_idle, self._rests = self._rests, self._settings.serve and self._is_idle()
            if self._rests and not was_idle:  # whoever sees it wait finds the tables complete
                self._publish(final=True)
            news = self._leases.pauses(), len(self._frontier.given_up)
            self._committer.tick(has_changes=news != self._noted)
            watch(progress := self._progress())
            if self._viewing.tick(progress):
                self._pool.announce(metrics.TOPIC, metrics.sample_of(self._command_queue.view))
                self._mind_a_stall(progress)
            self._grow(progress)
            self._pool.wait(_TICK)

    def _stop(self) -> None:
        self._command_handler.may_pause = False
        if (
            self._command_handler.steering.paused
        ):  # the next run is not, and this one leaves the site alone
            changes.steer(
                self._frontier, dataclasses.replace(self._command_handler.steering, paused=False)
            )
            self._may_picture = False
        self._had_served = self._settings.serve and self._is_idle()
        self._stop_by = time.monotonic() + DRAIN_SECONDS
        self._backlog.may_refetch = False
        self._fetching.end()

    def _is_idle(self) -> bool:
        return not self._is_busy() and self._frontier.is_drained()

    def _is_busy(self) -> bool:
        return bool(len(self._fetching) or len(self.rendering) or len(self._renders))

    def _publish(self, *, final: bool = False) -> None:
        if not self._is_stopping:
            self._backlog.reconsider()
        self._committer.flush(final=final)
        self._viewing.renew(self._progress())

    def _top_up(self) -> bool:
        if self._renders.top_up():
            return True
        if self._checking and self._phase == "crawling":
            return self._checking.begin(self._meter.totals["pages"] + self._meter.totals["renders"])
        return False

    def _mind_a_stall(self, progress: Progress) -> None:
        results = int(sum(self._meter.steps[step]["count"] for step in ("extract", "render")))
        is_idle = self._rests or self._command_handler.steering.paused
        if seconds := self._stall_watch.check(results + self._meter.checks, is_idle=is_idle):
            awaited = stalls.awaited(progress, self._command_queue.view, self._extracting.urls())
            self._log.warning("no result for %.0f s; waiting for %s", seconds, awaited)

    def _mind_the_wait(self) -> None:
        if self._pool.sessions:
            self._alone_since = time.monotonic()
        elif time.monotonic() - self._alone_since > 15:
            self._alone_since = time.monotonic() + 45
            self._log.warning("the cluster has no worker; waiting for one")

    def _progress(self) -> Progress:
        counts, pages, phase = (
            self._frontier.task_table.counts,
            self._meter.totals["pages"],
            self._phase,
        )
        totals, outages = self._renders.rows.totals, self._fetching.outages.reasons()
        if self._is_stopping:
            phase = "stopping"
        elif self._command_handler.steering.paused:
            phase = "paused"
        elif self._rests and self._is_idle():
            phase = "at page limit" if self._frontier.at_page_limit else "waiting for URLs"
        return Progress(
            phase=phase,
            done=pages
            if self._is_mapping
            else int(counts[TaskState.DONE] + counts[TaskState.SKIPPED]),
            failed=int(counts[TaskState.FAILED]),
            waiting=int(counts[TaskState.WAITING] + counts[TaskState.RUNNING]),
            rendered=totals["renders"] - totals["failed_renders"],
            to_render=len(self.rendering),
            pages_this_run=pages,
            pauses=self._leases.pauses(),
            outages={urls.host_of(origin): reason for origin, reason in outages.items()},
        )

    def _describe(self) -> CrawlState:
        frontier, before = self._frontier, self._before
        self._noted = pauses, _ = self._leases.pauses(), len(frontier.given_up)
        estimate = self._renders.sampler.estimate() if self.outcome != Outcome.RUNNING else None
        # An origin is tried afresh until a run has had the time to do so.
        has_run_dry = self.outcome in (Outcome.FINISHED, Outcome.INCOMPLETE)
        unsettled = [] if has_run_dry else before.try_again
        checked = self._checking.origins if self._checking else ()
        counts = {state.name.lower(): int(frontier.task_table.counts[state]) for state in TaskState}
        state = dataclasses.replace(
            before,
            outcome=self.outcome,
            updated=time.time(),
            counts=Counter(counts),
            totals=Totals(**self._renders.rows.totals),
            records={},
            has_read_links=self._results.has_read_links,
            answered=self._fetching.answered or before.answered,
            pauses=pauses,
        )
        if self._is_mapping:  # which changes nothing of how the crawl goes on
            return state
        return dataclasses.replace(
            state,
            **vars(self._assessment),
            settings=self._settings.storable(),
            round=before.next_round(),
            has_handlers=self._rules.has_handlers,
            has_proxy=bool(self._settings.proxy),
            secrets=list(self._secrets),
            link_policy=self._rules.link_policy,
            hosts=sorted(self._rules.hosts),
            steering=self._command_handler.steering,
            estimate=estimate,
            given_up={k: why for k, why in frontier.given_up.items() if k not in checked},
            try_again=sorted({*unsettled, *frontier.given_up}),
        )
