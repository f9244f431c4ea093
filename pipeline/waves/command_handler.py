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
from pipeline.frontier import changes
from pipeline.frontier.frontier import Frontier
from pipeline.waves.fetching import Fetching

#: How long an answer waits for a worker that may have hung. That one starts nothing for long.
_PATIENCE = 10.0


class CommandHandler:
    def __init__(
        self,
        command_queue: CommandQueue,
        frontier: Frontier,
        fetching: Fetching,
        rules: Rules,
        log: logging.Logger,
        publish: Callable[[], None],
    ) -> None:
        """`publish` commits, and renews the view."""
        self.wants_stop, self.may_pause = False, True
        self._command_queue, self._frontier, self._fetching = command_queue, frontier, fetching
        self._rules, self._log, self._publish = rules, log, publish
        self._pending: list[tuple[Request, str]] = []
        self._answer_by = 0.0

    def __len__(self) -> int:
        return len(self._pending)

    @property
    def steering(self) -> Steering:
        return self._frontier.admission.steering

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
            self._rules.orders = self._frontier.admission.orders()
            self._fetching.recall()
            self._answer_by = self._answer_by if before else time.monotonic() + _PATIENCE
        if self._pending and (self._fetching.is_recalled() or time.monotonic() > self._answer_by):
            self._publish()
            for request, answer in self._pending:
                request.answer.set_result(answer)
            self._pending = []

    def _steer(self, **changed: Any) -> str:
        """Returns what that did to the queues, as the end of a sentence."""
        joined, left = changes.steer(self._frontier, replace(self.steering, **changed))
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
            if denial := self.steering.denial(each):
                raise FieldError("url", f"{each} cannot be added: {denial}; change that first")
        outcomes = Counter(changes.add(self._frontier, each, force=force) for each in url)
        endings = {
            "queued": "put at the front",
            "known": "fetched before; force a refetch to get it again",
            "given up": "left waiting, since its host was given up; allow the host to try again",
            "beyond": "left waiting, since the crawl has reached --max-pages",
        }
        return " ".join(
            f"{url[0] if len(url) == 1 else counted(count, 'URL')}: {endings[outcome]}."
            for outcome, count in outcomes.items()
        )

    def _set(self, follow: bool | None = None, **values: Any) -> str:
        flags = self._rules.settings
        settings = {
            name: value
            for name, value in (self.steering.settings | values).items()
            if value != getattr(flags, name)
        }
        start = self.steering.unfollowed_from
        if follow is not None and follow != (start is None):
            start = None if follow else len(self._frontier.task_table)
        given = values | ({} if follow is None else {"follow": follow})
        said = ", ".join(f"{name}={str(value).lower()}" for name, value in given.items())
        return f"Set {said}{self._steer(settings=settings, unfollowed_from=start)}"

    def _host(self, host: str, action: str | None = None, **values: float | None) -> str:
        access, delays, said = dict(self.steering.access), dict(self.steering.delays), []
        if action == "purge":
            waiting, out = changes.purge(self._frontier, host)
            said.append(f"purged of {counted(waiting, 'URL')}")
            said += [f"and of {out:,} with a worker unless they have started"] * bool(out)
        elif action == "reset":
            access.pop(host, None)
            delays.pop(host, None)
            said.append("reset")
        elif action:
            access[host] = {"allow": "allowed", "disable": "disabled"}[action]
            said.append(access[host])
        if (delay := values.get("delay")) is not None:
            delays[host] = delay
            said.append(f"delay={delay:g}")
        elif values:
            delays.pop(host, None)
            said.append("has no delay of its own")
        ending = self._steer(access=access, delays=delays)
        if action == "allow":
            changes.try_again(self._frontier, host)
        doubt = "" if changes.is_known(self._frontier, host) else " No URL of it is known yet."
        return f"{host}: {', '.join(said)}{ending}{doubt}"

    def _rule(self, action: str, pattern: str, at: int = 1) -> str:
        rules = [rule for rule in self.steering.rules if rule.pattern != pattern]
        if action == "remove":
            if len(rules) == len(self.steering.rules):
                raise FieldError("pattern", f"{pattern} is that of no rule")
            return f"Removed the rule for {pattern}{self._steer(rules=tuple(rules))}"
        if len(rules) >= limits.RULES:
            raise FieldError("pattern", f"would make more than {limits.RULES} rules, the limit")
        if at > len(rules) + 1:
            raise FieldError("at", f"must be at most {len(rules) + 1}, not {at}")
        rules.insert(at - 1, Rule(action, pattern))
        return f"Rule {at}: {action} {pattern}{self._steer(rules=tuple(rules))}"
