"""Carry out control's commands. Each is answered once it is in effect and committed."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pipeline.control.command_queue import CommandQueue, Request
from pipeline.core import limits
from pipeline.core.errors import FieldError, WavecrawlError
from pipeline.core.rules import Rules
from pipeline.core.steering import Rule, Steering
from pipeline.core.wording import counted
from pipeline.frontier.frontier import Added, Frontier
from pipeline.waves.fetching import FetchDispatcher

#: How long an answer waits for a worker that may have hung. That one starts nothing for long.
_PATIENCE = 10.0
_WHAT_BECAME_OF_IT = {
    Added.QUEUED: "put at the front",
    Added.FETCHED_BEFORE: "fetched before; force a refetch to get it again",
    Added.HOST_GIVEN_UP: "left waiting, since its host was given up; allow the host to try again",
    Added.PAST_PAGE_LIMIT: "left waiting, since the crawl has reached --max-pages",
}


class CommandHandler:
    """Takes commands between two ticks, and recalls the workers' jobs after each.

    Each command is the method with its name behind an underscore, and returns its answer.
    """

    def __init__(
        self,
        command_queue: CommandQueue,
        frontier: Frontier,
        fetcher: FetchDispatcher,
        rules: Rules,
        log: logging.Logger,
        publish: Callable[[], None],
    ) -> None:
        """`publish` commits, and renews the view."""
        self.wants_stop = False
        self.may_pause = True
        self._command_queue = command_queue
        self._frontier = frontier
        self._fetcher = fetcher
        self._rules = rules
        self._log = log
        self._publish = publish
        self._pending: list[tuple[Request, str]] = []  # carried out, with the answer to give
        self._answer_by = 0.0

    def has_unanswered(self) -> bool:
        return bool(self._pending)

    @property
    def _steering(self) -> Steering:
        return self._frontier.steering

    def tick(self) -> None:
        before = len(self._pending)
        for request in self._command_queue.take():
            try:
                answer = getattr(self, f"_{request.name}")(**request.arguments)
            except WavecrawlError as error:
                request.answer.set_exception(error)
            else:
                self._log.info("control: %s", answer)
                self._pending.append((request, answer))
        if len(self._pending) > before:
            self._rules.orders = self._frontier.orders()
            self._fetcher.recall()
            if not before:
                self._answer_by = time.monotonic() + _PATIENCE
        if self._pending and (self._fetcher.is_recalled() or time.monotonic() > self._answer_by):
            self._publish()
            for request, answer in self._pending:
                request.answer.set_result(answer)
            self._pending = []

    def _steer(self, **changed: Any) -> str:
        """Apply a change, and return what it did to the queues, as the end of a sentence."""
        joined, left = self._frontier.steer(replace(self._steering, **changed))
        effects = [
            f"; {counted(n, 'URL')} {what}"
            for n, what in ((joined, "queued"), (left, "left out"))
            if n
        ]
        return "".join(effects) + "."

    def _pause(self) -> str:
        if not self.may_pause:
            raise WavecrawlError("the crawl is stopping")
        return f"Paused{self._steer(paused=True)}"

    def _resume(self) -> str:
        return f"Resumed{self._steer(paused=False)}"

    def _stop(self) -> str:
        self.wants_stop = True
        return "Stopping."

    def _add(self, url: list[str], force: bool = False) -> str:
        for each in url:
            if denial := self._steering.denial(each):
                raise FieldError("url", f"{each} cannot be added: {denial}; change that first")
        outcomes = Counter(self._frontier.add(each, force=force) for each in url)
        return " ".join(
            f"{url[0] if len(url) == 1 else counted(count, 'URL')}: {_WHAT_BECAME_OF_IT[outcome]}."
            for outcome, count in outcomes.items()
        )

    def _set(self, follow: bool | None = None, **values: Any) -> str:
        flags = self._rules.settings
        settings = {
            name: value
            for name, value in (self._steering.settings | values).items()
            if value != getattr(flags, name)
        }
        start = self._steering.unfollowed_from
        if follow is not None and follow != (start is None):
            start = None if follow else self._frontier.task_count
        given = values | ({} if follow is None else {"follow": follow})
        said = ", ".join(f"{name}={str(value).lower()}" for name, value in given.items())
        return f"Set {said}{self._steer(settings=settings, unfollowed_from=start)}"

    def _host(self, host: str, action: str | None = None, **values: float | None) -> str:
        access = dict(self._steering.access)
        delays = dict(self._steering.delays)
        said = []
        if action == "purge":
            waiting, out = self._frontier.purge_host(host)
            said.append(f"purged of {counted(waiting, 'URL')}")
            if out:
                said.append(f"and of {out:,} with a worker unless they have started")
        elif action == "reset":
            access.pop(host, None)
            delays.pop(host, None)
            said.append("reset")
        elif action:
            access[host] = {"allow": "allowed", "disable": "disabled"}[action]
            said.append(access[host])
        delay = values.get("delay")
        if delay is not None:
            delays[host] = delay
            said.append(f"delay={delay:g}")
        elif values:
            delays.pop(host, None)
            said.append("has no delay of its own")
        ending = self._steer(access=access, delays=delays)
        if action == "allow":
            self._frontier.retry_host(host)
        doubt = "" if self._frontier.origins_of(host) else " No URL of it is known yet."
        return f"{host}: {', '.join(said)}{ending}{doubt}"

    def _release(self, pattern: str) -> str:
        patterns = [trap.pattern for trap in self._frontier.traps()]
        released = self._steering.releasing(pattern, patterns).released
        return f"Released {pattern}{self._steer(released=released)}"

    def _rule(self, action: str, pattern: str, at: int = 1) -> str:
        rules = [rule for rule in self._steering.rules if rule.pattern != pattern]
        if action == "remove":
            if len(rules) == len(self._steering.rules):
                raise FieldError("pattern", f"{pattern} is that of no rule")
            return f"Removed the rule for {pattern}{self._steer(rules=tuple(rules))}"
        if len(rules) >= limits.RULES:
            raise FieldError("pattern", f"would make more than {limits.RULES} rules, the limit")
        if at > len(rules) + 1:
            raise FieldError("at", f"must be at most {len(rules) + 1}, not {at}")
        rules.insert(at - 1, Rule(action, pattern))
        return f"Rule {at}: {action} {pattern}{self._steer(rules=tuple(rules))}"
