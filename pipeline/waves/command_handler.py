"""Carry out control's commands during a run. Each is answered once it holds and is committed."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from pipeline.control.command_queue import CommandQueue, Request
from pipeline.control.commands import COMMANDS
from pipeline.core.errors import WavecrawlError
from pipeline.core.rules import Rules
from pipeline.frontier.frontier import Frontier
from pipeline.waves.command_effects import Answer, CommandEffects
from pipeline.waves.fetching import FetchDispatcher

#: How long an answer waits for a worker that may have hung. That one starts nothing for long.
_PATIENCE = 10.0


class CommandHandler:
    """Takes commands between two ticks, and recalls the workers' jobs after each."""

    def __init__(
        self,
        command_queue: CommandQueue,
        effects: CommandEffects,
        frontier: Frontier,
        fetcher: FetchDispatcher,
        rules: Rules,
        log: logging.Logger,
        publish: Callable[[], None],
    ) -> None:
        """`publish` commits, and renews the view."""
        self._command_queue = command_queue
        self._effects = effects
        self._frontier = frontier
        self._fetcher = fetcher
        self._rules = rules
        self._log = log
        self._publish = publish
        self._pending: list[tuple[Request, Answer]] = []  # carried out, with the answer to give
        self._answer_by = 0.0

    def has_unanswered(self) -> bool:
        return bool(self._pending)

    def tick(self) -> None:
        before = len(self._pending)
        for request in self._command_queue.take():
            self._carry_out(request)
        if len(self._pending) > before:
            self._rules.orders = self._frontier.orders()
            self._fetcher.recall()
            if not before:
                self._answer_by = time.monotonic() + _PATIENCE
        if self._pending and (self._fetcher.is_recalled() or time.monotonic() > self._answer_by):
            self._answer()

    def _carry_out(self, request: Request) -> None:
        try:
            answer = self._effects.carry_out(request.name, request.arguments)
        except WavecrawlError as error:
            request.answer.set_exception(error)
            return
        if COMMANDS[request.name].only_reads:
            request.answer.set_result(answer({}))
            return
        if request.name == "add":
            self._fetcher.robots_verdicts |= dict.fromkeys(request.arguments["url"])
        self._pending.append((request, answer))

    def _answer(self) -> None:
        texts = [answer(self._fetcher.robots_verdicts) for _, answer in self._pending]
        for text in texts:
            self._log.info("control: %s", text)
        self._publish()
        for (request, _), text in zip(self._pending, texts, strict=True):
            request.answer.set_result(text)
        self._pending = []
        self._fetcher.robots_verdicts = {}
