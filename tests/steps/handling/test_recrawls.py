"""The cache, --since, and dated folders."""

import json
import random
from pathlib import Path

import pytest

import pipeline
from benchmarks.sites import MANUAL, served
from pipeline import Task
from tests.support.runs import Stored, wait_until, wavecrawl
from tests.support.web import fan, page, redirect, reply, scripted, slow, text


def tagged(response, tag="1"):
    """A route that answers 304 to its own ETag."""
    line = f'ETag: "{tag}"\r\n'.encode()
    whole = response.replace(b"\r\n", b"\r\n" + line, 1)
    return lambda hit: (
        reply(status=304, head=line) if hit.headers.get("if-none-match") == f'"{tag}"' else whole
    )


def test_the_cache_serves_what_succeeded_while_it_is_young(crawl, host, tmp_path):
    host.routes |= {"/": page("/old", "/gone"), "/old": redirect("/new"), "/new": page(title="é")}

    def asked(**settings):
        host.log.clear()
        result = crawl(cache=tmp_path / "cache", restart=True, bodies=False, **settings)
        return {hit.path for hit in host.pages_asked()}, result

    everything, result = asked()
    content = result.content()
    assert (asked()[0], result.content(), result.pages()["/new"]["reused"]) == (
        {"/gone"},
        content,
        "cache",
    )
    assert asked(cache_lifetime=0, prefer_cache=True)[0] == {"/gone"}
    assert asked(cache_lifetime=0)[0] == everything == {"/", "/old", "/new", "/gone"}


def test_the_cache_tells_requests_apart_and_obeys_tasks(crawl, host, given, tmp_path):
    host.fallback = lambda hit: text(hit.body.decode())
    tasks = [Task("/post", handler="note", form={"n": n}) for n in range(2)]
    tasks += [
        Task("/brief", handler="note", lifetime=0),
        Task("/forced", handler="note", force=True),
    ]
    first, second = (
        crawl(handlers=given(*tasks), cache=tmp_path / "cache", restart=True).records("notes")
        for _ in range(2)
    )
    assert first == second
    assert [host.count(path) for path in ("/post", "/brief", "/forced")] == [2, 2, 2]


def test_a_recrawl_is_whole_without_bodies_or_a_browser(crawl, host, tmp_path):
    script = "fetch('/ran'); add('/made')"
    host.routes |= {
        "/": tagged(scripted(script, "/changes")),
        "/ran": tagged(text("same")),
        "/made": tagged(page()),
        "/changes": tagged(page()),
    }
    old = crawl(out=tmp_path / "old", render="auto", draw=True)
    host.routes["/changes"] = tagged(page(title="New"), "2")
    new = crawl(since=old.out, render="auto", draw=True)
    assert ["if-none-match" in hit.headers for hit in host.log if hit.path == "/ran"] == [
        False,
        True,
    ]
    reused = {name: row["reused"] for name, row in new.pages().items()}
    assert reused == {"/": "unchanged", "/made": "unchanged", "/changes": None}
    assert new.screenshot("/made") == old.screenshot("/made")
    assert new.content() == crawl(out=tmp_path / "fresh", render="auto", draw=True).content()


def test_a_recrawl_runs_handlers_and_carries_downloads(crawl, host, given, tmp_path):
    host.routes |= {"/a": tagged(text("words")), "/file": tagged(text("bytes"))}
    handlers = given(Task("/a", handler="note"), Task("/file", save_as="file"))
    old = crawl(handlers=handlers, out=tmp_path / "old")
    new = crawl(handlers=handlers, since=old.out)
    assert (new.records("notes"), new.media()) == (old.records("notes"), {"file": b"bytes"})
    [source] = pipeline.graph.draw(pipeline.open(new.out), tmp_path / "site.dot")
    assert "/file" not in Path(source).read_text()
    assert [new.pages()[name]["reused"] for name in ("/a", "/file")] == ["unchanged"] * 2


def test_a_key_whose_url_has_changed_is_fetched(crawl, host, given, tmp_path):
    host.routes |= {"/1": tagged(text("one")), "/2": tagged(text("two"))}
    old = crawl(handlers=given(Task("/1", handler="note", key="latest")), out=tmp_path / "old")
    new = crawl(handlers=given(Task("/2", handler="note", key="latest")), since=old.out)
    assert new.records("notes")[0]["text"] == "two"


@pytest.mark.long
def test_a_recrawl_of_the_python_manual_downloads_no_page(crawl, tmp_path):
    with served(MANUAL) as [front]:
        old = crawl(front, out=tmp_path / "old", per_host=8)
        new = crawl(front, since=old.out, per_host=8)
    reused = [row["reused"] for row in new.pages().values() if row["status"] == 200]
    assert len(reused) > 500
    assert set(reused) == {"unchanged"}
    assert new.content() == old.content()


def test_an_unusable_earlier_crawl(crawl, out, tmp_path):
    crawl(bodies=False)
    for settings, cause in [
        ({"since": out}, "the crawl folder itself"),
        ({"since": out, "out": tmp_path / "new"}, "bodies=False"),
        ({"since": tmp_path / "absent"}, "not a crawl folder"),
        ({"out_mode": "history"}, "not a history"),
    ]:
        with pytest.raises(pipeline.InputError, match=cause):
            crawl(**settings)
    assert not (tmp_path / "new").exists()


def test_a_history(start, crawl, host, out):
    host.routes |= fan(40, tagged(page())) | {"/0": slow(3, page())}
    run = start("--out-mode", "history", "--since", out)
    wait_until(lambda: [folder for folder in out.glob("2*") if Stored(folder).pages()])
    run.kill()
    assert not (out / "index.json").exists()
    for _ in range(2):
        crawl(out_mode="history", since=out)
    first, second = sorted(path.name for path in out.glob("2*"))
    assert json.loads((out / "index.json").read_text()) == {
        "history": [first, second],
        "latest": second,
    }
    assert pipeline.open(out).pages.reused.count().compute() == 39
    assert second in wavecrawl("status", out).stdout


def test_the_oldest_responses_leave_a_full_cache(crawl, host, tmp_path):
    noise = random.Random(0).randbytes
    host.routes = {f"/{n}": page(f"/{n + 1}", extra=noise(30_000).hex()) for n in range(20)}
    host.routes["/20"] = page()
    settings = {"cache": tmp_path / "cache", "cache_size": "200kB", "restart": True}
    crawl(f"{host.url}/0", **settings)
    assert sum(file.stat().st_size for file in settings["cache"].iterdir()) < 300_000
    reused = {
        name: row["reused"] for name, row in crawl(f"{host.url}/17", **settings).pages().items()
    }
    assert set(reused.values()) == {"cache"}
    assert crawl(f"{host.url}/0", **settings).pages()["/0"]["reused"] is None
