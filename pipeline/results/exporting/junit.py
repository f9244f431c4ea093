"""Write the audit as JUnit XML, which CI servers show as one test for each check."""

from __future__ import annotations

from typing import IO

from lxml import etree

from pipeline.results.analysis.audit import audit
from pipeline.results.analysis.checks import CHECKS
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.coverage import shortfall
from pipeline.results.analysis.findings import Findings
from pipeline.results.analysis.network import for_xml

_MAX_ROWS = 200


def write_junit(site: Site, out: IO[bytes]) -> int:
    """Write the tests, and return their number. Errors fail, as does a crawl that is cut short."""
    findings = audit(site)
    suite = etree.Element("testsuite", name="Wavecrawl audit")
    whole = etree.SubElement(suite, "testcase", classname="crawl", name="is_whole")
    if gap := shortfall(site.reader):
        etree.SubElement(whole, "failure", message=for_xml(f"{gap.cause}; {gap.remedy}"))
    for name, check in CHECKS.items():
        if check.severity == "info":
            continue
        case = etree.SubElement(suite, "testcase", classname=f"audit.{check.severity}s", name=name)
        if name not in findings:
            etree.SubElement(case, "skipped", message="This crawl lacks what the check needs.")
        elif len(findings[name]) and check.severity == "error":
            message = for_xml(f"{check.title}: {len(findings[name]):,}")
            etree.SubElement(case, "failure", message=message).text = _details(findings, name)
        else:
            etree.SubElement(case, "system-out").text = _details(findings, name)
    tests = len(suite)
    for attribute, tag in (("failures", "failure"), ("skipped", "skipped"), ("errors", "error")):
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    suite.set("tests", str(tests))
    etree.SubElement(suite, "system-out").text = for_xml("\n".join(findings.notes))
    root = etree.Element("testsuites")
    root.append(suite)
    out.write(etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True))
    return tests


def _details(findings: Findings, name: str) -> str:
    alone = Findings({name: findings[name]}, findings.about, [])
    return for_xml(alone.to_text(_MAX_ROWS))
