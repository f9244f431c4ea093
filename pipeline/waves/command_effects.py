"""What each command of control does to a frontier, be its crawl running or stopped."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

from pipeline.control.commands import Pattern
from pipeline.core import limits, tasks, urls
from pipeline.core.errors import FieldError, WavecrawlError
from pipeline.core.settings import Settings
from pipeline.core.steering import Rule, Steering
from pipeline.core.wording import counted
from pipeline.frontier.frontier import Added, Frontier
from pipeline.frontier.ids import as_ids
from pipeline.frontier.states import PENDING, TaskState
from pipeline.waves import rule_matches

#: Gives a command's answer, from whether robots.txt allows each added URL, where that is known.
Answer = Callable[[Mapping[str, bool | None]], str]

_WHAT_BECAME_OF_IT = {
    Added.FETCHED_BEFORE: "fetched before; force a refetch to get it again",
    Added.HOST_GIVEN_UP: "left waiting, since its host was given up; allow the host to try again",
    Added.PAST_PAGE_LIMIT: "left waiting, since the crawl has reached --max-pages",
}
_BY_ROBOTS_VERDICT = {
    True: "put at the front",
    False: "left out, since robots.txt disallows it",
    None: "put at the front, to be fetched if robots.txt allows it",
}


class CommandEffects:
    """Changes a frontier as commands ask. Each is the method with its name behind an underscore."""

    def __init__(
        self, frontier: Frontier, settings: Settings, failed_renders: Callable[[], list[int]]
    ) -> None:
        self.wants_stop = False
        self.may_pause = True
        #: Whether a host was disabled or purged while no other had work, which ends the run.
        self.has_dropped_last_host = False
        self._frontier = frontier
        self._settings = settings
        self._failed_renders = failed_renders

    def carry_out(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        """Apply a checked command, or raise WavecrawlError and change nothing."""
        answer = getattr(self, f"_{name}")(**arguments)
        return (lambda _: answer) if isinstance(answer, str) else answer

    @property
    def _steering(self) -> Steering:
        return self._frontier.steering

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

    def _add(self, url: list[str], force: bool = False) -> Answer:
        for each in url:
            if denial := self._steering.denial(each):
                raise FieldError("url", f"{each} cannot be added: {denial}; change that first")
        self.has_dropped_last_host = False
        added = {each: self._frontier.add(each, force=force) for each in url}
        return functools.partial(_answer_to_add, added)

    def _set(self, follow: bool | None = None, **values: Any) -> str:
        settings = {
            name: value
            for name, value in (self._steering.settings | values).items()
            if value != getattr(self._settings, name)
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
        if action and not self._settings.serve:
            pending = self._frontier.count_by_host([host], 0).by_host[host].waiting
            is_last = 0 < pending == self._frontier.count(*PENDING)
            self.has_dropped_last_host = is_last and action in ("disable", "purge")
        if action == "purge":
            waiting, out = self._frontier.purge_host(host)
            said.append(f"purged of {counted(waiting, 'URL')}")
            if out:
                said.append(f"and of {out:,} with a worker unless they have started")
        elif action == "restore":
            said.append(f"{counted(self._frontier.restore_host(host), 'purged URL')} restored")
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

    def _rule(self, action: str, pattern: Pattern, at: int = 1) -> str:
        text = pattern.text
        rules = [rule for rule in self._steering.rules if rule.pattern != text]
        if action == "remove":
            if len(rules) == len(self._steering.rules):
                raise FieldError("pattern", f"{text} is that of no rule")
            return f"Removed the rule for {text}{self._steer(rules=tuple(rules))}"
        if len(rules) >= limits.RULES:
            raise FieldError("pattern", f"would make more than {limits.RULES} rules, the limit")
        if at > len(rules) + 1:
            raise FieldError("at", f"must be at most {len(rules) + 1}, not {at}")
        is_new = len(rules) == len(self._steering.rules)
        matches = rule_matches.check(self._frontier, pattern) if is_new else None
        doubt = f" {matches.sentence()}" if matches and not matches.count else ""
        rules.insert(at - 1, Rule(action, text))
        return f"Rule {at}: {action} {text}{self._steer(rules=tuple(rules))}{doubt}"

    def _match(self, pattern: Pattern) -> str:
        return rule_matches.check(self._frontier, pattern).sentence()

    def _retry(self, url: list[str] | None = None) -> str:
        frontier = self._frontier
        if url:
            ids = as_ids(dict.fromkeys(map(self._page_to_retry, url)))
            frontier.retry_pages(ids)
            return f"{url[0] if len(url) == 1 else counted(len(ids), 'page')}: queued again."
        # To render a page again is to send its request again, which only a plain one allows.
        unrendered = [n for n in self._failed_renders() if frontier.has_ended(n)]
        encoded = frontier.encoded_tasks(as_ids(unrendered))
        plain = (tasks.is_repeatable(tasks.decode(each)) for each in encoded)
        failed = {*frontier.pages_in(TaskState.FAILED).tolist(), *compress(unrendered, plain)}
        ids = as_ids(sorted(failed))
        ids = ids[[not self._steering.denial(each) for each in frontier.urls(ids)]]
        frontier.retry_pages(ids)
        barred = len(failed) - len(ids)
        rest = f", but not {barred:,} that a rule or a disabled host leaves out" if barred else ""
        if not failed:
            return "No page has failed."
        return f"{counted(len(ids), 'failed page')} queued again{rest}."

    def _page_to_retry(self, key: str) -> int:
        frontier = self._frontier
        task_id = frontier.find(key)
        if task_id is None:
            task_id = frontier.find(urls.absolute(key) or key)
        if task_id is None or not frontier.has_ended(task_id):
            is_pending = task_id is not None and frontier.state_of(task_id) in PENDING
            cause = "is queued already" if is_pending else "has not been fetched; add it"
            raise FieldError("url", f"{key} {cause}")
        if denial := self._steering.denial(frontier.urls(as_ids([task_id]))[0]):
            raise FieldError("url", f"{key} cannot be tried again: {denial}; change that first")
        return task_id


def _answer_to_add(added: Mapping[str, Added], verdicts: Mapping[str, bool | None]) -> str:
    fates = Counter(
        _WHAT_BECAME_OF_IT.get(outcome) or _BY_ROBOTS_VERDICT[verdicts.get(url)]
        for url, outcome in added.items()
    )
    return " ".join(
        f"{next(iter(added)) if len(added) == 1 else counted(count, 'URL')}: {fate}."
        for fate, count in fates.items()
    )
