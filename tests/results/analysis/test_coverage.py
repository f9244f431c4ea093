"""The audit checks all that it can, says what it cannot, and passes no crawl that was cut short."""

import json
import ssl

import pytest
import trustme

import pipeline
from pipeline.cli import commands
from pipeline.cli.arguments import parse
from pipeline.core import limits
from tests.results.analysis.conftest import NOINDEX, article, canonical
from tests.support.web import page, redirect, text


@pytest.fixture
def gate(out, capsys):
    """Runs `audit --fail-on broken`, and returns its exit status and all that it prints."""

    def run():
        try:
            status, error = commands.audit(parse(["audit", str(out), "--fail-on", "broken"])), ""
        except pipeline.WavecrawlError as failure:
            status, error = 1, str(failure)
        return status, capsys.readouterr().out + error

    return run


def paths(table, base, column="url"):
    return sorted(url.removeprefix(base) for url in table[column])


def test_only_a_whole_crawl_passes(crawl, host, out, gate):
    verdicts = []

    def judge_meanwhile(_):
        verdicts.append(gate())
        return page("/c")

    host.routes = {"/": page("/a", "/no"), "/a": page("/b"), "/b": judge_meanwhile}
    crawl(max_pages=1, max_depth=2, exclude="/no")
    status, said = gate()
    assert status == 1 and "--max-pages (URLs waiting: 1); run it with a higher limit" in said
    crawl(max_pages=9, max_depth=2, exclude="/no")
    assert verdicts[0][0] == 1 and "still running" in verdicts[0][1]
    status, said = gate()
    assert status == 0 and "beyond --max-depth: 1" in said and "--exclude rules out: 1" in said

    path = out / ".wavecrawl" / "journal.json"
    journal = json.loads(path.read_text())
    gaps = {"nofollow": 2, "unsafe": 3, "failed_renders": 4, "owed_renders": 0}
    for change, expected, words in [
        ({"outcome": "running"}, 1, ["was cut off", "again"]),
        ({"outcome": "interrupted"}, 1, ["was interrupted", "again"]),
        ({"outcome": "incomplete", "shortfall": {"cause": "a", "remedy": "b"}}, 1, ["a; b"]),
        ({"gaps": gaps}, 0, ["nofollow links lead to: 2", "delete lead to: 3", "failed: 4"]),
    ]:
        path.write_text(json.dumps(journal | {"state": journal["state"] | change}))
        status, said = gate()
        assert status == expected and all(word in said for word in words), said
        assert "wait for a render" not in said


def test_outside_links_are_followed_to_their_end(crawl, host, serve, out, gate, certificate):
    dead, far = (
        serve({"/new": text("", 410)}),
        serve({"/robots.txt": text("User-agent: *\nDisallow: /")}),
    )
    unverifiable = serve({"/": page()}, tls=certificate)
    routes = {
        "/moved": redirect("/on"),
        "/on": redirect(f"{dead.url}/new"),
        "/twice": redirect("/once"),
        "/once": redirect("/fine"),
        "/tick": redirect("/tock"),
        "/tock": redirect("/tick"),
        "/endless": redirect("/endless1"),
        "/cookie": lambda hit: (
            page() if "cookie" in hit.headers else redirect("/cookie", head=b"Set-Cookie: a=1\r\n")
        ),
        "/home": redirect(f"{host.url}/"),
        "/lost": redirect(f"{host.url}/lost"),
        "/left-out": redirect(f"{host.url}/private"),
        "/shut": redirect(f"{far.url}/a"),
        "/busy": redirect("/503"),
    }
    other = serve(routes | {"/fine": page(), "/503": text("", 503), "/522": text("", 522)})
    other.fallback = lambda hit: (
        redirect(f"{hit.path}1") if "endless" in hit.path else text("", 404)
    )
    linked = [other.url + path for path in [*routes, "/522"] if path not in ("/on", "/tock")]
    marked = "<a rel=nofollow href=/private>a</a>"
    host.routes |= {"/": page(*linked, unverifiable.url, "/own", extra=marked), "/own": page()}
    stored = crawl(check_external=True, allow_private=True)

    findings = pipeline.audit(out)
    assert paths(findings["broken"], other.url, "target") == [
        "/endless",
        "/lost",
        "/moved",
        "/tick",
    ]
    assert paths(findings["redirect_loops"], other.url) == ["/endless", "/tick"]
    assert findings["redirect_chains"].empty
    for reason in (
        "status 503",
        "status 522",
        "chain is incomplete",
        "robots.txt",
        "not requested",
    ):
        assert reason in findings.notes[-1]
    assert {row["url"]: row["status"] for row in stored.rows("externals")}[f"{dead.url}/new"] == 410
    assert (host.count("/"), host.count("/private"), far.count("/a")) == (1, 0, 0)
    assert sum("endless" in hit.path for hit in other.log) == limits.REDIRECTS + 1
    assert "cannot pass" not in gate()[1]


@pytest.fixture
def certificate():
    """A server's TLS context whose certificate names an issuer that no client has."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("a.test").configure_cert(context)
    return context


def test_pages_without_a_body_are_checked_as_far_as_they_can_be(crawl, host, out):
    host.routes = {
        "/": article("home", "/a", about=None),
        "/a": article("a", "/b", "/data", title=None),
        "/b": article("b", title="home", about=None),
        "/data": text("no page"),
    }
    crawl(max_pages=1)
    crawl(max_pages=9, bodies=False)
    findings = pipeline.audit(out)
    assert paths(findings["missing_titles"], host.url) == ["/a"]
    assert paths(findings["repeated_titles"], host.url) == ["/", "/b"]
    assert paths(findings["missing_descriptions"], host.url) == ["/"]
    assert any("without a stored body" in note and "2 of 3" in note for note in findings.notes)


def test_a_preview_is_audited_as_the_site_that_it_will_become(crawl, host, out):
    def preview(name, path, *hrefs, **options):
        head = NOINDEX + canonical(f"https://shop.invalid{path}")
        return article(name, *hrefs, head=head, **options)

    host.routes = {
        "/": preview("home", "/", "/a", "/a?sort=1", "/print/a", "/b", "/c"),
        "/b": preview("b", "/elsewhere", title=None),
        "/c": preview("c", "/", title=None),
    } | dict.fromkeys(["/a", "/a?sort=1", "/print/a"], preview("a", "/a", about=None))
    crawl()
    findings = pipeline.audit(out)
    assert paths(findings["missing_titles"], host.url) == ["/b", "/c"]
    assert paths(findings["missing_descriptions"], host.url) == ["/a"]
    assert findings["duplicates"].empty and findings["conflicts"].empty
    assert "noindex throughout" in " ".join(findings.notes)
