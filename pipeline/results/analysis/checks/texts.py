"""These checks look at what the pages say: their titles, descriptions, headings and text."""

from __future__ import annotations

import re

import pandas as pd

from pipeline.results.analysis import likeness
from pipeline.results.analysis.checks.registry import check
from pipeline.results.analysis.checks.site import Site

#: Search engines cut what is longer, and seldom use what is shorter. Both count characters.
_TITLE_LENGTHS = (10, 60)
_DESCRIPTION_LENGTHS = (50, 160)
_MIN_WORDS = 100
#: A longer page that says "Not found" may be an article on that, or an error page full of menus and
#: offers. It is taken for the latter if its title and H1 agree, and do not name the status.
_MAX_NOT_FOUND_WORDS = 200
_NOT_FOUND = (
    r"(?:(?:the |this |that )?(?:requested )?"
    r"(?:page|file|url|resource|product|article|post|content)"
    r"(?: (?:you|that you)(?: \S+){1,4})? (?:was |is )?(?:not found|does ?n.t exist|does not exist"
    r"|(?:can.?t|cannot|could ?n.t|could not) be found)|not found|nothing found|no such page"
    r"|(?:we )?(?:can.?t|cannot|could ?n.t|could not) find (?:that|this|the) page"
    r"|(?:seite )?nicht gefunden|page (?:introuvable|non trouvée)|página n(?:o|ão) encontrada"
    r"|pagina (?:non trovata|niet gevonden)|nie znaleziono strony|страница не найдена"
    r"|ページが見つかりません(?:でした)?|页面(?:未找到|不存在)|找不到页面)"
)
_IS_NOT_FOUND = re.compile(
    rf"\W*(?:(?:oops|sorry|error|fehler|erreur)\W*)*"
    rf"(?:404(?: error)?\W*(?:{_NOT_FOUND})?|{_NOT_FOUND}"
    r"\W*(?:404)?)\W*",
    re.IGNORECASE,
)
_PHRASE_ENDS = re.compile(r" [|\u2013\u2014·»-] |[.!:] ")


@check(
    "soft_404s",
    title="Error pages that answer as if found",
    advice="Answer these URLs with status 404, and mend the links to them.",
)
def soft_404s(site: Site) -> pd.DataFrame:
    facts = site.parsed.facts
    rows = []
    columns = (facts.title, facts.h1s, facts.opening, facts.words, facts.is_blank & facts.has_dom)
    for page, title, h1s, opening, words, is_blank in zip(facts.index, *columns, strict=True):
        of_title = _PHRASE_ENDS.split(title) if isinstance(title, str) else []
        if words <= _MAX_NOT_FOUND_WORDS:
            phrases = [*h1s, *_PHRASE_ENDS.split(opening)[:1], *of_title]
        else:
            phrases = [h1 for h1 in h1s if h1 in of_title and "404" not in h1]
        if phrase := next(filter(_IS_NOT_FOUND.fullmatch, phrases), None):
            rows.append((page, f"it says {phrase!r}"))
        elif is_blank:
            rows.append((page, "the browser shows nothing"))
    found = pd.DataFrame(rows, columns=["page", "fault"]).astype({"page": int})
    return pd.DataFrame(
        {
            "url": site.pages.url.to_numpy()[found.page],
            "fault": found.fault,
            "source": site.pages.parent.to_numpy()[found.page],
        }
    )


@check(
    "missing_titles", title="Missing titles", advice="Give each page a <title>.", needs="response"
)
def missing_titles(site: Site) -> pd.DataFrame:
    return _missing(site.html_pages, "title")


@check(
    "repeated_titles",
    title="Repeated titles",
    advice="Give each page a title of its own.",
    severity="warning",
    needs="response",
)
def repeated_titles(site: Site) -> pd.DataFrame:
    return _repeated(site.html_pages, "title")


@check(
    "title_length",
    title="Titles that are too short or too long",
    severity="warning",
    advice="Give each title {} to {} characters.".format(*_TITLE_LENGTHS),
    needs="response",
)
def title_length(site: Site) -> pd.DataFrame:
    return _out_of_bounds(site.html_pages, "title", *_TITLE_LENGTHS)


@check(
    "missing_descriptions",
    title="Missing descriptions",
    advice='Give each page a <meta name="description">.',
    severity="warning",
)
def missing_descriptions(site: Site) -> pd.DataFrame:
    return _missing(site.content, "description")


@check(
    "repeated_descriptions",
    title="Repeated descriptions",
    advice="Give each page a description of its own.",
    severity="warning",
)
def repeated_descriptions(site: Site) -> pd.DataFrame:
    return _repeated(site.content, "description")


@check(
    "description_length",
    title="Descriptions that are too short or too long",
    severity="warning",
    advice="Give each description {} to {} characters.".format(*_DESCRIPTION_LENGTHS),
)
def description_length(site: Site) -> pd.DataFrame:
    return _out_of_bounds(site.content, "description", *_DESCRIPTION_LENGTHS)


@check(
    "missing_h1", title="Pages without an H1", severity="warning", advice="Give each page one <h1>."
)
def missing_h1(site: Site) -> pd.DataFrame:
    pages = _filled(site)
    return pages.loc[pages.h1s.map(len) == 0, ["url"]]


@check(
    "several_h1",
    title="Pages with several H1s",
    severity="warning",
    advice="Keep one <h1> on each page, and make the others <h2>.",
)
def several_h1(site: Site) -> pd.DataFrame:
    pages = site.content[site.content.h1s.map(len) > 1]
    return pages[["url"]].assign(count=pages.h1s.map(len), h1=pages.h1s.map(" | ".join))


@check(
    "thin_pages",
    title=f"Pages with under {_MIN_WORDS} words",
    severity="warning",
    advice="Add to each page, merge it with another, or make it noindex.",
)
def thin_pages(site: Site) -> pd.DataFrame:
    pages = _filled(site)
    return pages.loc[pages.words < _MIN_WORDS, ["url", "words"]].sort_values(["words", "url"])


@check(
    "duplicates",
    title="Exact duplicates",
    advice="Keep one copy, and redirect the others to it or name it as their canonical.",
    severity="warning",
)
def duplicates(site: Site) -> pd.DataFrame:
    # Pages that only a script fills may differ, although their bodies are the same.
    copies = _repeated(site.content[~site.content.is_shell.astype(bool)], "body_hash")
    groups = copies.groupby("body_hash", sort=False).url
    first = groups.transform("first")
    second = groups.transform(lambda urls: urls.iloc[1])
    same_as = first.where(first != copies.url, second)
    return copies[["url"]].assign(same_as=same_as, pages=copies.pages)


@check(
    "near_duplicates",
    title="Near duplicates",
    advice="Merge the pages, or name one as the canonical of the other.",
    severity="warning",
)
def near_duplicates(site: Site) -> pd.DataFrame:
    is_distinct = ~site.content.body_hash.duplicated().to_numpy(bool)
    one, other, scores = likeness.near_pairs(site.sketches[is_distinct])
    urls = site.content.url.to_numpy()[is_distinct]
    return pd.DataFrame({"url": urls[one], "like": urls[other], "similarity": scores.round(2)})


def _filled(site: Site) -> pd.DataFrame:
    """Return the pages without the shells whose scripts have not run."""
    return site.content[site.content.has_dom | ~site.content.is_shell]


def _out_of_bounds(pages: pd.DataFrame, column: str, low: int, high: int) -> pd.DataFrame:
    pages = pages.loc[_is_filled(pages[column]), ["url", column]]
    pages.insert(1, "length", pages[column].map(len).astype(int))
    return pages[~pages.length.between(low, high)]


def _is_filled(column: pd.Series) -> pd.Series:
    return column.notna() & (column != "")


def _missing(pages: pd.DataFrame, column: str) -> pd.DataFrame:
    return pages.loc[~_is_filled(pages[column]), ["url"]]


def _repeated(pages: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the pages that share their value of `column`, with the largest groups first."""
    pages = pages.loc[_is_filled(pages[column]), ["url", column]]
    pages = pages.assign(pages=pages.groupby(column).url.transform("size"))
    repeated = pages[pages.pages > 1]
    return repeated.sort_values(["pages", column, "url"], ascending=[False, True, True])
