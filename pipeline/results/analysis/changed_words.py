"""Find the words in which two texts differ."""

from __future__ import annotations

import difflib
from typing import NamedTuple

from pipeline.core import limits

#: Aligning takes quadratic time, so more words from the first change to the last count as one.
_MAX_ALIGNED = 5000
_CONTEXT = 6  # words on each side of a change


class Change(NamedTuple):
    """One stretch of words that was replaced, with the words around it."""

    before: str
    removed: str
    added: str
    after: str


def changes(old_text: str, new_text: str) -> list[Change]:
    old, new = old_text.split(), new_text.split()
    start = _count_shared(old, new)
    tail = _count_shared(old[start:][::-1], new[start:][::-1])
    old_middle, new_middle = old[start : len(old) - tail], new[start : len(new) - tail]
    spans = [(0, len(old_middle), 0, len(new_middle))] if old != new else []
    if max(len(old_middle), len(new_middle)) <= _MAX_ALIGNED:
        steps = difflib.SequenceMatcher(None, old_middle, new_middle).get_opcodes()
        spans = [step[1:] for step in steps if step[0] != "equal"]
    return [
        Change(
            before=" ".join(new[max(0, start + new_from - _CONTEXT) : start + new_from]),
            removed=_cut(" ".join(old_middle[old_from:old_to])),
            added=_cut(" ".join(new_middle[new_from:new_to])),
            after=" ".join(new[start + new_to : start + new_to + _CONTEXT]),
        )
        for old_from, old_to, new_from, new_to in spans
    ]


def in_one_cell(stretches: list[str]) -> str | None:
    return _cut(" … ".join(filter(None, stretches))) or None


def _count_shared(old: list[str], new: list[str]) -> int:
    """Count the words with which both begin."""
    differences = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))


def _cut(text: str) -> str:
    return text if len(text) <= limits.TEXT_LENGTH else f"{text[: limits.TEXT_LENGTH]}…"
