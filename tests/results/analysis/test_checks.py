"""One registered function is all that a check takes."""

import json
import re
from pathlib import Path

import pytest

import pipeline
from pipeline.cli import commands
from pipeline.cli.arguments import parse
from pipeline.results.analysis.audit import audit
from pipeline.results.analysis.checks import CHECKS, failing_checks
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.web import read_web
from tests.results.conftest import SITE
from tests.support.web import anchors, reply

MANUAL = Path(__file__).parents[3] / "docs" / "analysis.md"


@pytest.fixture(autouse=True)
def forget_added_checks():
    built_in = set(CHECKS)
    yield
    for name in CHECKS.keys() - built_in:
        del CHECKS[name]


@pytest.fixture
def small(make_crawl):
    return make_crawl({"/": {"size": 9}, "/a": {"size": 9, "handler": "h"}}, [("/", "/a")])


def test_the_manuals_example(crawl, host, tmp_path, monkeypatch):
    host.routes = {
        "/": reply(f"<title>Home</title><h1>Home</h1>{anchors('/long', '/blank')}"),
        "/long": reply(f"<title>{'long ' * 20}</title>"),
        "/blank": reply("<!-- nothing -->"),
    }
    crawl(out=tmp_path / "site")
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)
    names = {}
    exec(example, names)
    findings = names["findings"]
    assert list(findings["long_titles"].url) == [f"{host.url}/long"]
    assert sorted(findings["no_heading"].url) == [f"{host.url}/blank", f"{host.url}/long"]


def test_a_check_shows_in_the_command_and_the_report(small, capsys, tab, tmp_path):
    @pipeline.check("handled", title="Handled pages", advice="Look at <each>.")
    def handled(site):
        return site.pages.loc[site.pages.handler == "h", ["url"]]

    commands.audit(parse(["audit", small.path]))
    assert "1  Handled pages [handled]" in capsys.readouterr().out
    with pytest.raises(pipeline.WavecrawlError, match="has found 1 handled"):
        commands.audit(parse(["audit", small.path, "--json", "--fail-on", "handled"]))
    assert json.loads(capsys.readouterr().out)["handled"] == [{"url": f"{SITE}/a"}]

    tab.go(Path(pipeline.report(small, tmp_path / "r.html", screenshots=False)).as_uri())
    tab.until_text("#check-handled summary", "Handled pages")
    tab.click("#check-handled summary")
    tab.until_text("#check-handled", "Look at <each>.")


def test_a_check_that_cannot_be_made_leaves_a_note_and_no_table(small):
    @pipeline.check("logins", title="Logins")
    def logins(site):
        raise pipeline.CannotCheck("There was no login.")

    pipeline.check("words", title="Words")(lambda site: site.content)
    pipeline.check("nothing", title="Nothing")(lambda site: [])
    findings = pipeline.audit(small)
    assert "logins" not in findings and "There was no login." in findings.notes
    assert "words" not in findings and sum("--no-bodies" in n for n in findings.notes) == 1
    assert findings["nothing"].empty and "0  Nothing [nothing]" in repr(findings)


def test_a_quick_audit_reads_no_body(small):
    Path(small.path, "bodies", "part-00000000.parquet").write_text("unreadable")
    findings = audit(Site(small.reader, read_web(small.reader), reads_bodies=False))
    assert "missing_titles" in findings and "duplicates" not in findings
    assert sum("To end the run soon" in note for note in findings.notes) == 1


def test_registering_a_name_again_replaces_the_check(small):
    pipeline.check("mine", title="Mine")(lambda site: [])
    pipeline.check("mine", title="Mine", severity="info")(lambda site: site.links)
    assert list(pipeline.audit(small)["mine"].target) == [f"{SITE}/a"]
    assert "mine" not in failing_checks(["warnings"])


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("Long-Titles", {}, "must look like"),
        ("broken", {}, "the audit itself uses"),
        ("notes", {}, "the audit itself uses"),
        ("mine", {"severity": "fatal"}, "'warning' or 'info'"),
        ("mine", {"advice": None}, "must be text"),
    ],
)
def test_a_bad_registration_is_refused(name, options, cause):
    with pytest.raises(pipeline.InputError, match=cause):
        pipeline.check(name, title="Title", **options)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda site: None, "the check mine must return a DataFrame"),
        (lambda site: site.pages.url, "the check mine must return a DataFrame"),
        (lambda site: site.pages["colour"], "the check mine raised KeyError"),
        (lambda site: site.table("colours"), "there is no table 'colours'"),
    ],
)
def test_a_mistake_in_a_check_is_explained(small, function, cause):
    pipeline.check("mine", title="Mine")(function)
    with pytest.raises(pipeline.WavecrawlError, match=cause):
        pipeline.audit(small)
