"""The commands `audit` and `diff`, whose --fail-on never passes what a crawl has not seen."""

from __future__ import annotations

import json
import os
from argparse import Namespace
from collections.abc import Collection

import pipeline
from pipeline.cli.parsing_workers import client_for
from pipeline.core.errors import InputError, WavecrawlError
from pipeline.results.analysis.checks import failing_checks
from pipeline.results.analysis.coverage import shortfall
from pipeline.store import dated

#: These tables of a comparison follow from the others, or hold doubts and no changes.
_NO_CHANGES = ("ranks", "unreached_pages", "uncompared_links")


def audit(arguments: Namespace) -> int:
    words = _words(arguments.fail_on)
    names = failing_checks(words)
    crawl = pipeline.open(arguments.folder)
    with client_for(arguments) as client:
        findings = pipeline.audit(crawl, client)
    _print(findings, arguments.json)
    _judge("audit", findings, names, words, {"the site": crawl})
    return 0


def diff(arguments: Namespace) -> int:
    from pipeline.results.analysis.diff import TITLES

    words = _words(arguments.fail_on)
    for word in set(words) - {*TITLES, "any"}:
        raise InputError(f"--fail-on {word} is no table; there are any, {', '.join(TITLES)}")
    names = [
        name for name in TITLES if name in words or ("any" in words and name not in _NO_CHANGES)
    ]
    folders = (
        [arguments.old, arguments.new]
        if arguments.new
        else dated.last_two(os.path.expanduser(arguments.old))
    )
    old, new = map(pipeline.open, folders)
    findings = pipeline.diff(
        old,
        new,
        ignore_urls=arguments.ignore_url,
        ignore_texts=arguments.ignore_text,
        ignore_elements=arguments.ignore_element,
        map=arguments.map,
        report=arguments.report,
        screenshots=arguments.screenshots,
    )
    _print(findings, arguments.json)
    _judge("diff", findings, names, words, {"the old crawl": old, "the new crawl": new})
    return 0


def _words(values: list[str]) -> list[str]:
    return ",".join(values).lower().replace("-", "_").replace(",", " ").split()


def _print(findings: pipeline.Findings, as_json: bool) -> None:
    print(json.dumps(findings.to_json(), indent=2) if as_json else findings.to_text(5))


def _judge(
    command: str,
    findings: pipeline.Findings,
    names: list[str],
    typed: Collection[str],
    crawls: dict[str, pipeline.Crawl],
) -> None:
    """Raise unless the tables with these names are empty. One that was `typed` must also exist."""
    for name in names:
        if name in typed and name not in findings:
            raise InputError(
                f"--fail-on {name}: that cannot be checked in this crawl; see the notes"
            )
    failures = []
    if found := [f"{len(findings[n]):,} {n}" for n in names if n in findings and len(findings[n])]:
        failures.append(f"the {command} has found {', '.join(found)} (--fail-on)")
    for subject, crawl in crawls.items() if names else ():
        if gap := shortfall(crawl.reader):
            failures.append(f"{subject} cannot pass (--fail-on), since {gap.cause}; {gap.remedy}")
    if failures:
        raise WavecrawlError(", and ".join(failures))
