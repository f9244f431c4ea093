"""Find the words in which two texts differ."""

from __future__ import annotations

import difflib
import itertools
from typing import NamedTuple

from pipeline.core import limits

#: Aligning takes quadratic time. So more words are aligned by their sentences first, and more
#: sentences from the first change to the last count as one change.
_MAX_ALIGNED = 5000
_CONTEXT = 6  # words on each side of a change

#: Where a difference starts and ends in the old text, and in the new one.
_Span = tuple[int, int, int, int]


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
    spans = []
    for old_from, old_to, new_from, new_to in _differing_passages(old_middle, new_middle):
        spans += [
            (old_from + a, old_from + b, new_from + c, new_from + d)
            for a, b, c, d in _differing(old_middle[old_from:old_to], new_middle[new_from:new_to])
        ]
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


def _differing_passages(old: list[str], new: list[str]) -> list[_Span]:
    """Return the stretches of words outside which two texts are the same."""
    if max(len(old), len(new)) <= _MAX_ALIGNED:
        return [(0, len(old), 0, len(new))]
    old_cuts, new_cuts = _sentence_cuts(old), _sentence_cuts(new)
    sentences = (
        [" ".join(words[start:end]) for start, end in itertools.pairwise(cuts)]
        for words, cuts in ((old, old_cuts), (new, new_cuts))
    )
    return [
        (old_cuts[a], old_cuts[b], new_cuts[c], new_cuts[d])
        for a, b, c, d in _differing(*sentences)
    ]


def _sentence_cuts(words: list[str]) -> list[int]:
    """Return the position at which each sentence starts, and that of the text's end."""
    starts = (n for n, word in enumerate(words[:-1], 1) if word.endswith((".", "!", "?", ":")))
    return [0, *starts, len(words)]


def _differing(old: list[str], new: list[str]) -> list[_Span]:
    if max(len(old), len(new)) > _MAX_ALIGNED:
        return [(0, len(old), 0, len(new))]
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return [step[1:] for step in steps if step[0] != "equal"]


def _count_shared(old: list[str], new: list[str]) -> int:
    """Count the words with which both begin."""
    differences = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))


def _cut(text: str) -> str:
    return text if len(text) <= limits.TEXT_LENGTH else f"{text[: limits.TEXT_LENGTH]}…"
