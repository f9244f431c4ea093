"""Keep a crawl logged in: hold back each page that is denied, log in again, and run it again.

A denial does not say whether the session has ended or the page is closed to this user. So the
pages that were denied go first after a login. If any of them is then let in, the others that are
denied again wait for a further login, since a session can be short. If none is, they are closed.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pipeline.core import urls
from pipeline.core.logins import Denial
from pipeline.core.messages import Document, Rendered, Response
from pipeline.core.rules import Rules
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.ids import as_ids
from pipeline.steps import denials
from pipeline.waves.backlog import RenderBacklog
from pipeline.waves.extracting import ExtractDispatcher
from pipeline.waves.leases import Leases
from pipeline.waves.logging_in import LoginProcedure
from pipeline.waves.rendering import failed_render

#: Each login that lets no page in doubles the wait before the next, up to this many seconds.
_MAX_PATIENCE = 64


@dataclass(frozen=True)
class _Denied:
    """A page that is held back, with the response or the render that was denied."""

    id: int
    url: str
    denial: Denial
    result: Response | tuple[Rendered, Document]
    since: float = dataclasses.field(default_factory=time.monotonic)


class LoginKeeper:
    """Stands between the dispatchers and the results, so that no denial is stored as a page.

    It also gives each render the crawl's session, and takes in what the render has changed of it.
    """

    def __init__(
        self,
        procedure: LoginProcedure,
        frontier: Frontier,
        leases: Leases,
        backlog: RenderBacklog,
        extractor: ExtractDispatcher,
        rules: Rules,
        log: logging.Logger,
        deliver: Callable[[Rendered, Document], None],
    ) -> None:
        self._procedure = procedure
        self._frontier = frontier
        self._leases = leases
        self._backlog = backlog
        self._extractor = extractor
        self._rules = rules
        self._log = log
        self._deliver = deliver
        self._held: list[_Denied] = []  # until the next login
        self._released_at = 0  # the count of logins when pages were last run again
        #: The pages that were run again, of which no result has come and none was let in.
        self._on_trial: set[int] = set()
        self._denied_again: list[_Denied] = []
        self._futile_logins = 0
        self._found_forms: set[str] = set()  # login pages that their URLs did not give away
        self._sent_to_form: set[int] = set()  # pages that were run again for leading to those
        self._harmless: set[Denial] = set()  # API calls that are refused whatever the login

    @property
    def error(self) -> str | None:
        """Why the crawl cannot log in, after which it fetches and renders no more."""
        return self._procedure.error

    @property
    def holds_work(self) -> bool:
        procedure = self._procedure
        is_logged_in = procedure.count and not (procedure.is_running or procedure.error)
        return self._rules.renews_login and not is_logged_in

    @property
    def is_logging_in(self) -> bool:
        return self._procedure.is_running

    def is_busy(self) -> bool:
        return bool(self._procedure.is_running or self._held or self._denied_again)

    def tick(self, *, has_work: bool, is_stopping: bool) -> None:
        """Log in if that is due. `has_work` says whether other pages wait or are under way."""
        procedure, now = self._procedure, time.monotonic()
        if not self._rules.renews_login:
            return
        if is_stopping:
            procedure.abandon()
        procedure.tick()
        if procedure.is_running:
            return
        if self.error or is_stopping or procedure.count > self._released_at:
            self._release()
        elif not procedure.count and has_work:
            procedure.begin(None)
        elif self._denied_again:
            is_overdue = now > self._denied_again[-1].since + 2 * self._rules.settings.timeout
            if not (self._on_trial and has_work) or is_overdue:
                self._close_denied()
        elif self._held:
            first = self._held[0]
            patience = min(_MAX_PATIENCE, 2**self._futile_logins - 1)
            if not has_work or now >= first.since + patience:
                self._log.info(
                    "%s is denied (%s); logging in again", first.url, first.denial.reason
                )
                procedure.begin(self._test_url(first))
        elif self._found_forms and not has_work:
            self._retry_redirects_to_forms()

    def prepare(self, document: Document) -> Document:
        return dataclasses.replace(
            document,
            cookies=self._leases.cookies_for(urls.host_of(document.url)),
            storage=self._procedure.storage.get(urls.origin_of(document.url), {}),
            login_count=self._procedure.count,
        )

    def note_let_in(self, task_ids: Iterable[int]) -> None:
        """Note pages that were not denied. One that was before shows that a login helps."""
        if self._on_trial and not self._on_trial.isdisjoint(task_ids):
            self._on_trial = set()
            self._held += self._denied_again
            self._denied_again = []

    def take_denied(self, response: Response, denial: Denial) -> None:
        job = response.job
        if denial == denials.SHOWS_FORM and self._frontier.path_to(job.id)[-1].is_redirect_target:
            self._note_form(job.url)
        self._hold(_Denied(job.id, job.url, denial, response))

    def take_render(self, page: Rendered, document: Document) -> None:
        procedure = self._procedure
        is_current = document.login_count == procedure.count and not procedure.is_running
        if page.denial is None or page.denial in self._harmless:
            if page.session and is_current:
                procedure.adopt(page.session)
            self.note_let_in([page.id])
            self._deliver(page, document)
        elif document.login_count < procedure.count:
            self._backlog.put(document, first=True)
        else:
            self._hold(_Denied(page.id, page.url, page.denial, (page, document)))

    def _note_form(self, url: str) -> None:
        """Learn that a redirect has led to the login form, as those of other pages will have."""
        form_url = url.partition("?")[0]
        if not any(form_url == each.partition("?")[0] for each in self._rules.login_urls):
            self._found_forms.add(form_url)
            self._rules.login_urls |= {form_url}

    def _retry_redirects_to_forms(self) -> None:
        redirects = self._frontier.redirects()
        sources = {n for n, url in redirects.items() if url.partition("?")[0] in self._found_forms}
        sources = set(filter(self._frontier.has_ended, sources - self._sent_to_form))
        self._sent_to_form |= sources
        if sources:
            self._frontier.retry_ended(as_ids(sorted(sources)))

    def _hold(self, denied: _Denied) -> None:
        if denied.id in self._on_trial:
            self._on_trial.remove(denied.id)
            self._denied_again.append(denied)
        else:
            self._held.append(denied)

    def _release(self) -> None:
        held = [*self._denied_again, *self._held]
        self._released_at = self._procedure.count
        self._held = []
        self._denied_again = []
        self._on_trial = {denied.id for denied in held}
        for denied in held:
            if isinstance(denied.result, Response):
                self._frontier.give_back([denied.id], was_fetched=True)
            else:
                self._backlog.put(denied.result[1], first=True)

    def _close_denied(self) -> None:
        """Pass on the pages that no login opens. One that asks for a login fails."""
        closed = self._denied_again
        self._denied_again = []
        self._on_trial = set()
        self._futile_logins += 1
        for denied in closed:
            error = f"it asks for a login even after a new one ({denied.denial.reason})"
            if isinstance(denied.result, Response):
                response = denied.result
                if denied.denial.asks_for_login:
                    response = dataclasses.replace(response, headers={}, body=b"", error=error)
                self._extractor.add(functools.partial(dataclasses.replace, response))
            elif denied.denial.asks_for_login:
                self._deliver(failed_render(denied.id, denied.url, error), denied.result[1])
            else:
                self._harmless.add(denied.denial)
                self._deliver(*denied.result)

    def _test_url(self, denied: _Denied) -> str | None:
        """Return a page that a good login opens: one that has worked, or else the only seed."""
        worked = self._frontier.probe_url_of(urls.origin_of(denied.url))
        is_only_seed = self._frontier.starts == {denied.id}
        return worked or (urls.document_of(denied.url) if is_only_seed else None)
