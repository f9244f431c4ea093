"""Find out whether a handler gets more from a rendered page than from its HTML.

`--render auto` renders a whole group of pages only if that pays for the handler. A browser also
reshapes markup, so a selector may match less in the DOM. The result is therefore never poorer than
that of the HTML.
"""

from __future__ import annotations

import json
import re
from dataclasses import replace

from pipeline.core.tasks import key_of
from pipeline.steps.handling.effects import StoredRecord
from pipeline.steps.handling.handled import Handled

_WORD = re.compile(r"\w+")


def combine(on_html: Handled, on_dom: Handled, dom: str) -> Handled:
    """Join the results of one handler on a page's HTML and on its DOM, and count the gain."""
    if not _has_succeeded(on_dom):
        return replace(on_html, gain=0, prefers_html=True)
    known = set(map(key_of, on_html.tasks))
    new_tasks = [encoded for encoded in on_dom.tasks if key_of(encoded) not in known]
    has_better_records = _are_richer(on_dom.records, on_html.records, dom)
    # A task that was skipped for its empty HTML stays skipped if the DOM gives nothing either.
    has_recovered = on_html.error is not None
    if not (new_tasks or has_better_records or has_recovered):
        return replace(on_html, gain=0, prefers_html=True)
    records = on_dom.records if has_better_records or has_recovered else on_html.records
    return replace(
        on_dom,
        tasks=[*on_dom.tasks, *on_html.tasks],
        same_depth=on_dom.same_depth | on_html.same_depth,
        records=records,
        gain=max(1, len(new_tasks)),
        prefers_html=records != on_dom.records,
    )


def _has_succeeded(handled: Handled) -> bool:
    return not (handled.error or handled.skipped) and handled.retry_after is None


def _are_richer(on_dom: list[StoredRecord], on_html: list[StoredRecord], dom: str) -> bool:
    """Say whether there are more records, or they hold further words of the page.

    A word that is not on the page, such as the time of day, differs between any two runs.
    """
    if len(on_dom) != len(on_html):
        return len(on_dom) > len(on_html)
    new_words = _words(on_dom) - _words(on_html)
    return bool(new_words) and not new_words.isdisjoint(_WORD.findall(dom.lower()))


def _words(records: list[StoredRecord]) -> set[str]:
    return _words_in([json.loads(record.fields) for record in records])


def _words_in(value: object) -> set[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return set().union(*map(_words_in, value))
    if isinstance(value, bool) or value is None:
        return set()
    return set(_WORD.findall(str(value).lower()))
