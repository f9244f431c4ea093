"""The loop that runs a crawl: dispatch, take in results and commit, until nothing is left."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.clusters import metrics
from pipeline.clusters.connection import Connection
from pipeline.control.command_queue import CommandQueue
from pipeline.core import urls
from pipeline.core.errors import WavecrawlError
from pipeline.core.patterns import SlowPatternError
from pipeline.core.progress import Progress
from pipeline.core.rules import WorkerSetup
from pipeline.core.state import CrawlState, Outcome, Shortfall
from pipeline.core.tasks import DEFAULT_HANDLER
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.states import PENDING, TaskState
from pipeline.store.responses import StoredResponses
from pipeline.store.store import Store
from pipeline.waves import gaps, stalls, unfollowed
from pipeline.waves.backlog import RenderBacklog
from pipeline.waves.checking import ExternalChecker
from pipeline.waves.command_effects import CommandEffects
from pipeline.waves.command_handler import CommandHandler
from pipeline.waves.committing import Committer
from pipeline.waves.downloading import DownloadWriter
from pipeline.waves.extracting import ExtractDispatcher
from pipeline.waves.fetching import FetchDispatcher
from pipeline.waves.leases import Leases
from pipeline.waves.logging_in import LoginProcedure, LoginSource
from pipeline.waves.login_keeper import LoginKeeper
from pipeline.waves.meter import Meter
from pipeline.waves.phases import Phase, check_transition
from pipeline.waves.rendering import RenderDispatcher
from pipeline.waves.renders import RenderPlanner
from pipeline.waves.resource_checking import ResourceChecker
from pipeline.waves.response_sources import ResponseSource
from pipeline.waves.results import ResultWriter
from pipeline.waves.route_documents import RouteDocuments
from pipeline.waves.routing import JobRouter
from pipeline.waves.viewing import ViewBuilder
from pipeline.waves.worker_pool import WorkerPool

DRAIN_SECONDS = 30.0
_TICK = 0.1
#: A cluster without workers is reported after the first time, and then each time after the second.
_FIRST_WORKER_NOTICE = 15.0
_FURTHER_WORKER_NOTICES = 60.0


@dataclass(frozen=True)
class Inputs:
    """What a run brings to the driver beside its frontier and its workers."""

    #: Where responses may come from before the network is asked, in order.
    sources: list[ResponseSource]
    earlier: StoredResponses | None  # the crawl of --since, whose renders are reused
    secret_names: tuple[str, ...]  # what this run was given that a resume will need again
    login_source: LoginSource | None = None
    handler_digests: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class _Stop:
    """A request to stop, by a signal or by control."""

    deadline: float
    was_paused: bool  # so the site is to be left alone, and no pictures are taken
    was_idle: bool  # with --serve, a stop is the only way to end, and then it cuts nothing short


class Driver:
    """Runs one crawl. It is the only writer of the folder, and `_enter` alone changes its phase."""

    def __init__(
        self,
        store: Store,
        frontier: Frontier,
        connection: Connection,
        setup: WorkerSetup,
        inputs: Inputs,
        log: logging.Logger,
        command_queue: CommandQueue,
    ) -> None:
        rules = setup.rules
        settings = rules.settings
        self.outcome = Outcome.RUNNING
        self._phase = Phase.CRAWLING
        self._stop: _Stop | None = None
        self._store = store
        self._frontier = frontier
        self._connection = connection
        self._rules = rules
        self._settings = settings
        self._has_credentials = setup.secrets.has_credentials() or rules.renews_login
        self._inputs = inputs
        self._log = log
        self._command_queue = command_queue
        self._before = store.state
        self._assessment = gaps.Assessment()
        self._committed_hosts: object = None  # what the last commit has said of paused hosts
        self._next_worker_notice = time.monotonic() + _FIRST_WORKER_NOTICE
        self._stall_watch = stalls.StallWatch()

        self._meter = meter = Meter(frontier)
        log.addHandler(meter)
        self._pool = pool = WorkerPool(connection, setup, log)
        self._leases = leases = Leases(
            rules, setup.secrets.cookies, store.state.pauses, frontier.probe_url_of
        )
        self._committer = committer = Committer(
            store, frontier, self._state, pool.post, lambda seconds: meter.took("commit", seconds)
        )
        self._backlog = backlog = RenderBacklog(frontier, committer, settings.bodies)
        self._extractor = extractor = ExtractDispatcher(pool, rules.has_handlers)
        self._downloads = DownloadWriter(store, extractor, settings.max_bytes, pool.post)
        sources = [RouteDocuments(frontier, committer), *inputs.sources]
        router = JobRouter(sources, frontier, extractor, self._downloads)
        self._planner = planner = RenderPlanner(
            store,
            frontier,
            committer,
            backlog,
            extractor,
            inputs.earlier,
            rules,
            log,
            router.turn_down,
        )
        self._results = ResultWriter(store, frontier, committer, planner, rules, log, meter)
        self._fetcher = fetcher = FetchDispatcher(
            pool,
            frontier,
            leases,
            extractor,
            self._downloads,
            router,
            rules,
            log,
            self._results.add,
        )
        procedure = LoginProcedure(inputs.login_source, pool, leases, fetcher, rules, log)
        self._logins = logins = LoginKeeper(
            procedure, frontier, leases, backlog, extractor, rules, log, planner.add_render
        )
        fetcher.on_denial = logins.take_denied
        fetcher.on_answers = logins.note_let_in
        self._renderer = renderer = RenderDispatcher(
            pool,
            frontier,
            backlog,
            leases,
            rules,
            log,
            meter,
            prepare=lambda document: logins.prepare(planner.prepare(document)),
            deliver=logins.take_render,
            forgo=planner.forgo,
        )
        self._effects = effects = CommandEffects(frontier, settings, planner.rows.failed)
        self._commands = CommandHandler(
            command_queue, effects, frontier, fetcher, rules, log, self._publish
        )
        self._view = ViewBuilder(command_queue, meter, frontier, pool, leases, fetcher, renderer)
        self._resources = None
        if rules.records_resources:
            self._resources = ResourceChecker(store, frontier, committer, rules)
        self._externals = None
        if settings.check_external:
            self._externals = ExternalChecker(store, frontier, committer, rules)
        self._checkers = [each for each in (self._resources, self._externals) if each]

    def run(
        self,
        should_stop: Callable[[], bool],
        watch: Callable[[Progress], None],
        lacking_pictures: Callable[[], list[int]],
    ) -> None:
        """Crawl to the end. `lacking_pictures` is asked once the last page is committed."""
        try:
            self._take_up_earlier_gaps()
            self._work(should_stop, watch)
            self._committer.flush()
            is_barred = self._logins.error or (self._stop and self._stop.was_paused)
            wanted = [] if is_barred else lacking_pictures()
            if wanted:
                self._enter(Phase.TAKING_PICTURES)
                self._planner.take_pictures(wanted)
                self._work(should_stop, watch)
                self._committer.flush()
            for checker in self._checkers:
                checker.conclude()
            self.outcome = self._assess()
            self._publish(final=True)
            self._enter(Phase.ENDED)
        except SlowPatternError:  # it has left a batch half taken in, which must not be committed
            raise
        except WavecrawlError:  # a lost scheduler, say: what has arrived is sound
            self.outcome = Outcome.ERROR
            self._committer.flush()
            raise
        finally:
            self._command_queue.close()
            self._committer.close()
            self._downloads.close()
            with contextlib.suppress(OSError):
                self._pool.close()

    @property
    def was_stopped(self) -> bool:
        """Whether a stop has ended the run before its work was done."""
        return self._stop is not None and not (self._stop.was_idle and self._frontier.is_drained())

    @property
    def browser_error(self) -> str | None:
        """Why renders were left owed, if no worker had a browser."""
        return self._renderer.browser_error

    @property
    def login_error(self) -> str | None:
        return self._logins.error

    def _enter(self, phase: Phase) -> None:
        check_transition(self._phase, phase)
        self._phase = phase
        if phase is Phase.IDLE:  # whoever sees the crawl wait finds its tables complete
            self._publish(final=True)

    def _work(self, should_stop: Callable[[], bool], watch: Callable[[Progress], None]) -> None:
        """Run ticks until the present phase has no work left, or a stop's time is up."""
        while not self._stop or time.monotonic() < self._stop.deadline:
            self._commands.tick()
            if (should_stop() or self._effects.wants_stop) and not self._stop:
                self._begin_stop()
            self._keep_logged_in()
            is_barred = self._logins.error or (self._stop and self._stop.was_paused)
            if self._phase is Phase.DRAINING or is_barred:
                self._renderer.abandon()
            self._renderer.dispatch()
            self._fetcher.dispatch()
            if not (self._is_busy() or self._commands.has_unanswered()):
                if self._stop or is_barred or not (self._find_more_work() or self._stays_up()):
                    return
                self._report_missing_workers()
            self._follow_idleness()
            self._committer.tick(has_changes=self._host_changes() != self._committed_hosts)
            self._show(watch)
            self._pool.wait(_TICK)

    def _keep_logged_in(self) -> None:
        has_work = (
            bool(len(self._fetcher) or len(self._renderer)) or not self._frontier.is_drained()
        )
        is_paused = self._frontier.steering.paused
        self._logins.tick(
            has_work=has_work and not is_paused, is_stopping=self._phase is Phase.DRAINING
        )
        self._fetcher.is_held = self._renderer.is_held = self._logins.holds_work

    def _begin_stop(self) -> None:
        steering = self._frontier.steering
        self._effects.may_pause = False
        if steering.paused:  # the next run is not to begin paused
            self._frontier.steer(dataclasses.replace(steering, paused=False))
        self._stop = _Stop(
            deadline=time.monotonic() + DRAIN_SECONDS,
            was_paused=steering.paused,
            was_idle=self._settings.serve and self._is_idle(),
        )
        if self._phase is not Phase.TAKING_PICTURES:
            self._enter(Phase.DRAINING)
        self._backlog.may_refetch = False
        self._fetcher.end()

    def _is_busy(self) -> bool:
        is_waiting = self._planner.is_busy() or self._logins.is_busy()
        return bool(len(self._fetcher) or len(self._renderer) or is_waiting)

    def _is_idle(self) -> bool:
        return not self._is_busy() and self._frontier.is_drained()

    def _find_more_work(self) -> bool:
        """Say whether work is left. Samples, retries and checks start last, from here."""
        if not self._frontier.is_drained() or self._planner.top_up():
            return True
        if self._resources and self._resources.begin():
            return True
        tables = ("pages", "renders", "resource_responses")
        results = sum(self._committer.added[table] for table in tables)
        return bool(self._externals and self._externals.begin(results))

    def _stays_up(self) -> bool:
        return self._settings.serve or self._frontier.steering.paused

    def _follow_idleness(self) -> None:
        if self._phase is Phase.CRAWLING and self._settings.serve and self._is_idle():
            self._enter(Phase.IDLE)
        elif self._phase is Phase.IDLE and not self._is_idle():
            self._enter(Phase.CRAWLING)

    def _take_up_earlier_gaps(self) -> None:
        """Queue what the last run has left out, and what this one's settings now ask for."""
        before, settings = self._before, self._settings
        if before.is_new:
            return
        self._frontier.retry_ended(gaps.sitemaps_in(self._frontier, TaskState.FAILED))
        if settings.retry_failed or before.outcome is Outcome.INCOMPLETE:
            self._planner.retry_earlier_failures()
        last = before.last_settings()
        if settings.max_loads > last.max_loads or settings.timeout > last.timeout:
            self._planner.continue_cut_short()
        is_newly_ignored = settings.ignore_nofollow and not last.ignore_nofollow
        if is_newly_ignored and self._follows_links():
            unfollowed.follow_nofollow(self._store, self._frontier, self._rules)

    def _follows_links(self) -> bool:
        """Say whether the crawl goes by its pages' links, and not only by its handlers' choice."""
        return DEFAULT_HANDLER not in self._rules.handler_names or self._results.has_read_links

    def _assess(self) -> Outcome:
        """Find out what the run has missed, and return how it has ended. All is committed."""
        if self.was_stopped:
            return Outcome.STOPPED if self._effects.wants_stop else Outcome.INTERRUPTED
        self._assessment = gaps.assess(
            self._store,
            self._frontier,
            self._planner.sampler.failed,
            self._planner.count_owed(),
            len(self._planner.rows.cut_short),
            follows_links=self._follows_links(),
            has_credentials=self._has_credentials,
        )
        dropped = self._assessment.gaps.disabled + self._frontier.count(TaskState.PURGED)
        if self._effects.has_dropped_last_host and dropped:
            return Outcome.STOPPED
        if self._logins.error:
            cause = f"it could not log in, since {self._logins.error}"
            shortfall = Shortfall(cause, "once that is mended, the same command goes on")
            self._assessment = dataclasses.replace(self._assessment, shortfall=shortfall)
        if self._assessment.shortfall:
            return Outcome.INCOMPLETE
        if self._frontier.at_page_limit and self._frontier.count(TaskState.WAITING):
            return Outcome.AT_PAGE_LIMIT
        return Outcome.FINISHED

    def _publish(self, *, final: bool = False) -> None:
        """Commit all that has arrived, and renew the view."""
        if not self._stop:
            self._backlog.add(self._frontier.take_allowed_renders())
        self._committer.flush(final=final)
        self._view.renew(self._progress())

    def _show(self, watch: Callable[[Progress], None]) -> None:
        progress = self._progress()
        watch(progress)
        if self._view.tick(progress):
            self._pool.announce(metrics.TOPIC, metrics.sample_of(self._command_queue.view))
            self._report_a_stall(progress)
        self._connection.grow(progress)

    def _report_a_stall(self, progress: Progress) -> None:
        is_idle = self._phase is Phase.IDLE or self._frontier.steering.paused
        seconds = self._stall_watch.check(self._meter.count_results(), is_idle=is_idle)
        if seconds:
            awaited = stalls.awaited(progress, self._command_queue.view, self._extractor.urls())
            awaited = "the login" if self._logins.is_logging_in else awaited
            self._log.warning("no result for %.0f s; waiting for %s", seconds, awaited)

    def _report_missing_workers(self) -> None:
        now = time.monotonic()
        if self._pool.sessions:
            self._next_worker_notice = now + _FIRST_WORKER_NOTICE
        elif now > self._next_worker_notice:
            self._next_worker_notice = now + _FURTHER_WORKER_NOTICES
            self._log.warning(
                "the cluster has no worker; waiting for one. Dask's workers exit when they lose "
                "their scheduler, so they may need to be started again"
            )

    def _progress(self) -> Progress:
        frontier = self._frontier
        totals = self._planner.rows.totals()
        outages = self._fetcher.outages.reasons()
        return Progress(
            phase=self._activity(),
            done=frontier.count(TaskState.DONE),
            failed=frontier.count(TaskState.FAILED),
            waiting=frontier.count(*PENDING),
            rendered=totals.renders - totals.failed_renders,
            to_render=len(self._renderer),
            pages_this_run=self._meter.totals["pages"],
            pauses=self._leases.pauses(),
            outages={urls.host_of(origin): reason for origin, reason in outages.items()},
            stays_up=self._stays_up(),
            to_check=sum(checker.requests.count_pending() for checker in self._checkers),
        )

    def _activity(self) -> str:
        """Return what users are told that the crawl is doing."""
        if self._stop:
            return Phase.DRAINING.value
        if self._frontier.steering.paused:
            return "paused"
        if self._phase is Phase.IDLE and not self._is_idle():  # a command has just added work
            return Phase.CRAWLING.value
        if self._phase is Phase.IDLE and self._frontier.at_page_limit:
            return Outcome.AT_PAGE_LIMIT.value
        return self._phase.value

    def _host_changes(self) -> tuple[dict[str, float], int]:
        """Return what must be committed even when no result has arrived."""
        return self._leases.pauses(), len(self._frontier.given_up)

    def _state(self) -> CrawlState:
        """Return the state for the commit that is about to start."""
        frontier, before = self._frontier, self._before
        self._committed_hosts = self._host_changes()
        # The last run's lost origins stay listed until this run has got through all its work.
        has_run_dry = self.outcome in (Outcome.FINISHED, Outcome.INCOMPLETE)
        unsettled = [] if has_run_dry else before.try_again
        outside = set[str]().union(*(each.requests.outside_origins for each in self._checkers))
        return CrawlState(
            outcome=self.outcome,
            updated=time.time(),
            round=before.next_round(),
            settings=self._settings.storable(),
            secrets=list(self._inputs.secret_names),
            has_proxy=bool(self._settings.proxy),
            has_handlers=self._rules.has_handlers,
            handler_digests=self._inputs.handler_digests,
            outdated=before.outdated,
            hosts=sorted(self._rules.hosts),
            link_policy=self._rules.link_policy,
            steering=frontier.steering,
            counts=frontier.counts_by_name(),
            totals=self._planner.rows.totals(),
            answered=self._fetcher.has_answered or before.answered,
            has_read_links=self._results.has_read_links,
            pauses=self._leases.pauses(),
            given_up={
                origin: reason
                for origin, reason in frontier.given_up.items()
                if origin not in outside
            },
            traps=frontier.traps(),
            try_again=sorted({*unsettled, *frontier.given_up}),
            estimate=None if self.outcome is Outcome.RUNNING else self._planner.sampler.estimate(),
            **vars(self._assessment),
        )
