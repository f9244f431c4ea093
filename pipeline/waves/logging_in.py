"""Log in once for all workers: stop the fetching, get a session, hand it out and try it."""

from __future__ import annotations

import enum
import logging
import threading
import time
from collections.abc import Callable

from pipeline.core import urls
from pipeline.core.logins import Login, LoginError, SiteSession, WebStorage
from pipeline.core.rules import Rules
from pipeline.steps import resident
from pipeline.steps.login_check import Answer, Question
from pipeline.steps.render.locate import not_found
from pipeline.waves.fetching import FetchDispatcher
from pipeline.waves.leases import Leases
from pipeline.waves.worker_pool import WorkerPool, WorkerSession

#: Gives what can be had without a browser, and what a browser must do for the rest. It may run the
#: user's code and take long, and raises LoginError.
LoginSource = Callable[[], tuple[SiteSession, Login | None]]

_HOOK_TIMEOUTS = 10  # a hook has this many times --timeout, since it may ask for a code
_MAX_LOST_WORKERS = 3  # during one login


class _Step(enum.Enum):
    NONE = enum.auto()
    #: A late response to the old session could delete the new one's cookie, so all must be back.
    DRAINING = enum.auto()
    ASKING_SOURCE = enum.auto()
    AWAITING_BROWSER = enum.auto()
    IN_BROWSER = enum.auto()
    HANDING_OUT = enum.auto()
    CHECKING = enum.auto()


class LoginProcedure:
    """Takes one login through its steps. Nothing may be fetched while it `is_running`."""

    def __init__(
        self,
        source: LoginSource | None,
        pool: WorkerPool,
        leases: Leases,
        fetcher: FetchDispatcher,
        rules: Rules,
        log: logging.Logger,
    ) -> None:
        self.count = 0  # of the logins that have worked
        self.error: str | None = None  # why the last one has failed
        self.storage: dict[str, WebStorage] = {}  # by origin
        self._source = source
        self._pool = pool
        self._leases = leases
        self._fetcher = fetcher
        self._rules = rules
        self._settings = rules.settings
        self._log = log
        self._step = _Step.NONE
        self._deadline = 0.0
        self._test_url: str | None = None
        self._in_browser: Login | None = None
        self._worker: WorkerSession | None = None  # that is taking a step
        self._lost_workers = 0
        pool.on_end.append(self._lose_worker)

    @property
    def is_running(self) -> bool:
        return self._step is not _Step.NONE

    def begin(self, test_url: str | None) -> None:
        """Start a login. It fails if the page at `test_url` still asks for one afterwards."""
        self._step = _Step.DRAINING
        self._deadline = time.monotonic() + self._settings.timeout
        self._test_url = test_url
        self._lost_workers = 0
        self._fetcher.recall()

    def tick(self) -> None:
        """Take the next step if the last one has ended."""
        if self._step is _Step.DRAINING:
            if not self._fetcher.count_at_workers() or time.monotonic() > self._deadline:
                self._step = _Step.ASKING_SOURCE
                self._deadline = time.monotonic() + _HOOK_TIMEOUTS * self._settings.timeout
                threading.Thread(
                    target=self._ask_source, name="wavecrawl-login", daemon=True
                ).start()
        elif self._step is _Step.ASKING_SOURCE and time.monotonic() > self._deadline:
            seconds = _HOOK_TIMEOUTS * self._settings.timeout
            self._fail(f"the on_login hook took more than {seconds:g} s")
        elif self._step is _Step.AWAITING_BROWSER and self._pool.is_assembled():
            self._send_to_browser()
        elif (
            self._step is _Step.HANDING_OUT and self._pool.sessions and self._fetcher.is_recalled()
        ):
            self._check()

    def abandon(self) -> None:
        """Wait no longer for a hook, since the run is stopping."""
        if self._step is _Step.ASKING_SOURCE:
            self._fail("the run was stopped")

    def adopt(self, session: SiteSession) -> None:
        """Give a session, or a change in it, to all later fetches and renders."""
        self._leases.add_cookies(session.cookies)
        for origin, storage in session.storage.items():
            known = self.storage.get(origin, {})
            self.storage[origin] = known | {
                kind: known.get(kind, {}) | items for kind, items in storage.items() if items
            }
        self._fetcher.login_headers = self._fetcher.login_headers | session.headers

    def _ask_source(self) -> None:
        assert self._source
        try:
            session, login = self._source()
        except LoginError as error:
            reason = str(error)
            self._pool.post(lambda: self._fail(reason))
        else:
            self._pool.post(lambda: self._take_from_source(session, login))

    def _take_from_source(self, session: SiteSession, login: Login | None) -> None:
        if self.error:  # it has come too late
            return
        self.adopt(session)
        self._in_browser = login
        if login:
            self._rules.login_urls |= {str(login.url)}
            self._step = _Step.AWAITING_BROWSER
        else:
            self._hand_out()

    def _send_to_browser(self) -> None:
        self._worker = next((each for each in self._pool.sessions if each.has_browser), None)
        if self._worker is None:
            self._fail(not_found(self._settings.browser))
            return
        self._step = _Step.IN_BROWSER
        future = self._pool.submit(self._worker, resident.log_in, self._in_browser, priority=1)
        self._pool.then(self._worker, future, self._take_from_browser)

    def _take_from_browser(self, outcome: SiteSession | str) -> None:
        if isinstance(outcome, str):
            self._fail(outcome)
        else:
            self.adopt(outcome)
            self._hand_out()

    def _hand_out(self) -> None:
        self._step = _Step.HANDING_OUT
        self._fetcher.recall()

    def _check(self) -> None:
        if self._test_url is None:
            self._succeed()
            return
        self._step = _Step.CHECKING
        self._worker = self._pool.sessions[0]
        question = Question(self._test_url, self._leases.cookies_for(urls.host_of(self._test_url)))
        future = self._pool.submit(self._worker, resident.check_login, question, priority=1)
        self._pool.then(self._worker, future, self._take_answer)

    def _take_answer(self, answer: Answer) -> None:
        self._leases.add_cookies(answer.cookies)
        if answer.denial and answer.denial.asks_for_login:
            self._fail(f"{self._test_url} still asks for a login ({answer.denial.reason})")
        else:
            self._succeed()

    def _succeed(self) -> None:
        self._step = _Step.NONE
        self.count += 1
        self._log.info("logged in")

    def _fail(self, reason: str) -> None:
        self._step = _Step.NONE
        self.error = reason

    def _lose_worker(self, session: WorkerSession, has_died: bool) -> None:
        if session is not self._worker or self._step not in (_Step.IN_BROWSER, _Step.CHECKING):
            return
        self._lost_workers += 1
        if self._lost_workers == _MAX_LOST_WORKERS:
            self._fail("its workers kept dying")
        elif self._step is _Step.IN_BROWSER:
            self._step = _Step.AWAITING_BROWSER
        else:
            self._step = _Step.HANDING_OUT
