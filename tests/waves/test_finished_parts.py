"""Workers make the parts of large batches, and write them to the folder if they can reach it."""

import pytest

from pipeline.store import layout, staging
from pipeline.store.disk import Disk
from tests.support.web import heavy, redirect, scripted


def check(result, count):
    titles = {name: row["title"] for name, row in result.pages().items()}
    assert titles == {"/": "Page"} | {f"/{n}": f"Page {n}" for n in range(count)}
    bodies = result.content()[3]
    assert all(bodies[f"/{n}"].count(b"word %d " % n) == 120_000 for n in range(count))
    assert len(result.links()) == result.status()["links"] == count * 3001
    assert not Disk(result.out).names(layout.STAGED)


def test_workers_on_this_machine_write_their_parts(crawl, host):
    host.routes = heavy(3)
    check(result := crawl(), 3)
    assert "a worker writes large parts itself" in result.log()


def test_workers_of_another_user_send_their_parts(crawl, host, monkeypatch):
    host.routes = heavy(3)
    monkeypatch.setattr(Disk, "identity", lambda self: "another user")  # the driver's alone
    check(result := crawl(), 3)
    assert "a worker sends large parts here" in result.log()
    assert "itself" not in result.log()


def test_the_part_of_a_page_that_is_fetched_again_replaces_its_rows(crawl, host):
    routes = heavy(1)
    host.routes = routes | {"/0": redirect("ftp://a.test/")}
    assert crawl().pages()["/0"]["error"]
    host.routes = routes
    check(crawl(retry_failed=True), 1)


def test_a_page_in_a_workers_part_is_rendered_from_there(crawl, host):
    padding = f"/*{' ' * 3_000_000}*/"
    host.routes = {"/": scripted(f"add('/more') {padding}"), "/more": scripted("")}
    result = crawl(render="auto")
    assert result.good() == {"/", "/more"}
    assert host.count("/") == 1
    assert "a worker writes large parts itself" in result.log()


@pytest.mark.parametrize("lacking", ["token", "room"])
def test_a_worker_that_cannot_stage_says_so(tmp_path, lacking, monkeypatch):
    (files := Disk(tmp_path)).make_folder(layout.STAGED)
    place = staging.Staging(files)
    if lacking == "token":  # as in a folder of the same name on another machine
        place.sweep(files)
    else:
        monkeypatch.setattr(Disk, "write", lambda *_: open("/dev/null/file", "w"))  # noqa: SIM115
    assert place.write(b"rows") is None
