"""An audit makes every registered check on a stored crawl. The checks are in `checks/`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from pipeline.core.errors import InputError, WavecrawlError
from pipeline.results.analysis.checks import CHECKS, SEVERITIES, CannotCheck, Check
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.coverage import coverage_notes
from pipeline.results.analysis.findings import About, Findings


def audit(site: Site, names: Collection[str] | None = None) -> Findings:
    """Return a table for each check that can be made, with notes on what was not checked.

    The most severe checks come first. With `names`, only those checks are made.
    """
    tables, about = {}, {}
    for check in sorted(CHECKS.values(), key=lambda each: SEVERITIES.index(each.severity)):
        if names is not None and check.name not in names:
            continue
        site.skipped.clear()
        try:
            tables[check.name] = _run(check, site)
        except CannotCheck as reason:
            if str(reason):
                site.note(str(reason))
            continue
        unseen = dict(site.unseen(check.needs) + site.skipped)
        about[check.name] = About(check.title, check.severity, check.advice, unseen)
    notes = coverage_notes(site.state) + site.notes + _external_notes(site)
    return Findings(tables, about, notes)


def _run(check: Check, site: Site) -> pd.DataFrame:
    """Return a check's rows as a DataFrame.

    A mistake in a check raises WavecrawlError, so it costs a run only its report.
    """
    try:
        rows = check.function(site)
        if isinstance(rows, pd.DataFrame):
            return rows
        if isinstance(rows, Iterable):
            rows = list(rows)
    except (CannotCheck, WavecrawlError):
        raise
    except Exception as error:
        raise WavecrawlError(f"the check {check.name} raised {error!r}") from error
    if not (isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows)):
        raise InputError(f"the check {check.name} must return a DataFrame, or a dict for each row")
    return pd.DataFrame(rows)


def _external_notes(site: Site) -> list[str]:
    """Return notes on the links to other sites that were not checked, which concern all checks."""
    outcomes = site.outcomes
    notes = []
    if not site.settings.check_external:
        links = "links that the last run found" if outcomes.has_externals else "links"
        notes.append(f"Without --check-external, {links} to other sites are not checked.")
    if outcomes.unverified:
        reasons = "; ".join(f"{why}: {n:,}" for why, n in outcomes.unverified.most_common(5))
        notes.append(f"Some links to other sites could not be checked ({reasons}).")
    return notes
