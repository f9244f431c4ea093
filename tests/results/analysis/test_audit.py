import json
import random

import numpy as np
import pyarrow as pa

import pipeline
from pipeline.results.analysis import likeness
from tests.results.analysis.conftest import article, prose
from tests.support.runs import wavecrawl
from tests.support.web import fan, page, reply


def test_each_planted_fault_is_found_and_nothing_else(site):
    names = {site.host.url: "", site.outside.url: "outside", site.dead.url: "dead"}
    findings = pipeline.audit(site)

    def rows(check, *columns):
        text = findings[check][list(columns)].to_json(orient="values").replace("\\/", "/")
        for url, name in names.items():
            text = text.replace(url, name)
        return sorted(row[0] if len(columns) == 1 else tuple(row) for row in json.loads(text))

    assert rows("broken", "target", "status", "source") == [
        ("/error", 500, "/links"),
        ("/gone", 404, "/links"),
        ("/tick", None, "/links"),
        ("/to-gone", 404, "/links"),
        ("dead/a", None, "/outside"),
        ("dead/b", None, "/outside"),
        ("outside/gone", 404, "/outside"),
    ]
    assert rows("redirect_chains", "url", "hops", "chain") == [
        ("/hop1", 3, "/hop2 > /hop3 > /proper")
    ]
    assert rows("redirect_loops", "url", "chain") == [("/tick", "/tock > /tick")]
    assert rows("orphans", "url", "sitemap") == [("/orphan", "/sitemap.xml")]
    assert (rows("missing_titles", "url"), rows("missing_descriptions", "url")) == (
        ["/untitled"],
        ["/undescribed"],
    )
    assert rows("repeated_titles", "url") == ["/copy1", "/copy2", "/twin1", "/twin2"]
    assert rows("repeated_descriptions", "url") == ["/alike1", "/alike2", "/copy1", "/copy2"]
    assert rows("conflicts", "url", "conflict") == [
        ("/both", "it is noindex, but names another page as canonical"),
        ("/listed-noindex", "it is noindex, but in a sitemap"),
        ("/to-broken", "its canonical is broken"),
        ("/to-chain", "its canonical names another in turn"),
        ("/to-noindex", "its canonical is noindex"),
        ("/to-redirect", "its canonical redirects"),
        ("/two", "it names several canonicals"),
    ]
    assert rows("duplicates", "url", "same_as") == [("/copy1", "/copy2"), ("/copy2", "/copy1")]
    assert rows("near_duplicates", "url", "like") == [("/near1", "/near2"), ("/near2", "/near1")]
    assert rows("script_links", "source", "target") == [("/scripted", "/hidden")]
    assert findings["deepest"].url[0].endswith("/est") and findings["slowest"].url[0].endswith(
        "/slow"
    )
    [exempt, note] = findings.notes
    assert "are not checked: 8 of" in exempt
    assert "status 403: 1" in note and "robots.txt disallows it: 1" in note
    assert not site.status()["given_up"]


def test_outside_links_are_asked_for_once_and_their_links_are_not(site, client, tmp_path):
    asked = sorted(hit.path for hit in site.outside.pages_asked())
    assert asked == ["/fine", "/gone", "/large", "/moved", "/rebuff"]
    assert all(url.startswith(site.host.url) for url in site.pages.url.compute())


def test_the_check_goes_past_the_page_limit_and_is_not_repeated(crawl, host, serve):
    other = serve({"/": page()})
    host.routes = fan(3) | {"/": page("/0", "/1", other.url)}
    for most in (2, 3):
        stored = crawl(max_pages=most, check_external=True, allow_private=True)
        assert (len(stored.pages()), other.count("/")) == (most, 1)
        assert [row["status"] for row in stored.rows("externals")] == [200]
    assert f"{other.url}/" in crawl(scope="any", max_pages=None).good()


def test_the_command_and_its_exit_status(site):
    done = wavecrawl("audit", site.path, "--json", "--fail-on", "Broken,orphans")
    assert (done.returncode, len(json.loads(done.stdout)["broken"])) == (1, 7)
    assert "7 broken, 1 orphans" in done.stderr
    assert "is no check" in wavecrawl("audit", site.path, "--fail-on", "borken").stderr


def test_without_bodies_the_rest_is_checked(crawl, host, out):
    host.routes = {"/": article("home", "/a"), "/a": article("a", title="home")}
    crawl(bodies=False)
    done = wavecrawl("audit", out, "--fail-on", "broken")
    assert (done.returncode, "2  Repeated titles" in done.stdout) == (0, True)
    assert "--no-bodies: 2 of 2" in done.stdout and "[duplicates]" not in done.stdout
    assert wavecrawl("audit", out, "--fail-on", "duplicates").returncode == 2


def test_a_crawl_with_nothing_in_it_can_be_analysed(crawl, host, out, tmp_path):
    crawl()
    assert {name for name, table in pipeline.audit(out).items() if len(table)} == {
        "broken",
        "deepest",
        "slowest",
    }
    assert not any(map(len, pipeline.diff(out, out).values()))
    assert pipeline.report(out, tmp_path / "r.html")


def test_pages_without_optional_tags_and_a_site_of_variants(crawl, host, out):
    variants = {
        f"/?sort={n}": reply(f"<!doctype html><title>t</title><main>{prose(0, 300)} {n}")
        for n in range(12)
    }
    stub = reply("<meta http-equiv=Refresh content='0; url=/'>")
    host.routes = variants | {
        "/": article("home", *variants, "/stub", "/empty"),
        "/stub": stub,
        "/empty": reply(status=204),
    }
    crawl()
    findings = pipeline.audit(out)
    assert (len(findings["near_duplicates"]), len(findings["missing_titles"])) == (12, 0)


def test_a_handlers_own_tasks_are_checked_too(crawl, host, out):
    host.routes["/"], handlers = page("/keyed"), pipeline.Handlers()
    handlers.on("default")(lambda _: [pipeline.Task("/keyed", key="k"), pipeline.Task("/api")])
    crawl(handlers=handlers)
    broken = pipeline.audit(out)["broken"][["target", "source"]].values.tolist()
    assert broken == [[f"{host.url}/{name}", f"{host.url}/"] for name in ("api", "keyed")]


def test_a_site_that_is_down_does_not_pass(crawl, host, out):
    host.routes["/robots.txt"] = reply(status=503)
    crawl(retries=0)
    done = wavecrawl("audit", out, "--fail-on", "broken")
    assert (done.returncode, "robots.txt: status 503" in done.stderr) == (1, True)


def test_sketches_estimate_the_true_similarity_and_find_each_twin():
    rng, texts, truths = random.Random(1), [], []
    for n in range(300):
        words = prose(n, rng.choice([60, 300, 3000])).split()
        other = [word if rng.random() > n / 2000 else "x" for word in words]
        runs = [set(zip(each, each[1:], each[2:], strict=False)) for each in (words, other)]
        texts += [" ".join(words), "\n ".join(other)]
        truths.append(len(runs[0] & runs[1]) / len(runs[0] | runs[1]))
    _, sketches = likeness.sketch(pa.array([*texts, "", "短い文", "too short", "too short"]))
    assert np.abs(likeness.similarity(sketches[:600:2], sketches[1:600:2]) - truths).max() < 0.12
    one, other, _ = likeness.near_pairs(sketches)
    assert (one // 2 == other // 2).all()
    assert {n for n, truth in enumerate(truths) if truth > 0.88} <= set(one // 2)
    assert min(truths[n] for n in one // 2) > 0.7
