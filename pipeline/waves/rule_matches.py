"""Find out which known URLs a rule's pattern covers, and what may be meant if it covers none."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from pipeline.control.commands import Pattern
from pipeline.core.errors import FieldError
from pipeline.core.steering import Rule
from pipeline.core.wording import counted
from pipeline.frontier.states import PENDING, TaskState
from pipeline.frontier.view import FrontierView

#: The crawl waits meanwhile, so of more URLs than this, a sample is tried.
_MAX_TRIED = 30_000


@dataclass(frozen=True)
class Matches:
    """What a pattern covers among the `tried` URLs, each of which stands for `step` known ones."""

    count: int
    waiting: int
    tried: int
    step: int
    example: str | None
    better_pattern: str | None  # which does match, if this one does not

    def sentence(self) -> str:
        if self.count:
            about = "about " if self.step > 1 else ""
            known = counted(self.count * self.step, "known URL")
            waiting = f"{self.waiting * self.step:,} of them waiting"
            return f"It matches {about}{known}, {waiting}, such as {self.example}"
        among = f"in a sample of {self.tried:,}" if self.step > 1 else "that is known so far"
        hint = f"; did you mean {self.better_pattern}?" if self.better_pattern else "."
        return f"It matches no URL {among}{hint}"


def check(frontier: FrontierView, pattern: Pattern) -> Matches:
    """Return what a pattern matches. Raise FieldError if a path has been mistaken for a host."""
    ids = frontier.pages_in(*TaskState)
    step = max(1, math.ceil(len(ids) / _MAX_TRIED))
    ids = ids[::step]
    known = frontier.urls(ids)
    rule = Rule("deny", pattern.text)
    is_covered = np.fromiter(map(rule.covers, known), np.bool_, len(known))
    example = known[int(is_covered.argmax())] if is_covered.any() else None
    better = None if example else _better_pattern(pattern, known)
    host = pattern.text.partition("/")[0]
    is_unknown = host and not (
        pattern.has_scheme or any(map(rule.covers_host, frontier.known_hosts()))
    )
    if is_unknown and (better or not re.search(r"[.:]|^localhost$", host)):
        remedy = f"write {better or '/' + pattern.typed} for a path, or https://{pattern.typed}"
        raise FieldError("pattern", f"names the host {host}, which the crawl has not met; {remedy}")
    waiting = frontier.count_among(ids[is_covered], *PENDING)
    return Matches(int(is_covered.sum()), waiting, len(known), step, example, better)


def _better_pattern(pattern: Pattern, known: list[str]) -> str | None:
    """Return a near spelling that matches: as a path, at any depth, or without a regex's `.*`."""
    if pattern.has_scheme:
        return None
    is_path = pattern.text.startswith("/")
    path = (pattern.text if is_path else pattern.typed).replace(".*", "*").lstrip("/")
    for candidate in (f"/{path}", f"/*/{path}"):
        if any(map(Rule("deny", candidate).covers, known)):
            return candidate
    return None
