"""What a later run keeps of an earlier one, and what it refuses."""

import shutil
import socket

import pytest
import requests

import pipeline
from tests.support.web import fan, page, reply


def test_settings_hold_until_they_are_lifted(crawl, host):
    host.routes = fan(3, page("/deep")) | {"/deep": page()}
    crawl(exclude=["/1$"], max_depth=1, max_pages=2)
    assert len(crawl().pages()) == 2
    assert crawl(max_pages=None).good() == {"/", "/0", "/2"}
    assert crawl(unset=["max-depth"]).good() == {"/", "/0", "/2", "/deep"}
    assert "/1" in crawl(exclude=["/other"]).good()


def test_a_proxy_is_kept_unless_it_has_a_password(crawl, host, out):
    base = "http://site.test"
    host.routes = {base + path: response for path, response in fan(3).items()}
    crawl(base, proxy=host.url, max_pages=1)
    assert len(crawl(base, max_pages=2).good()) == 2
    crawl(base, proxy=host.url.replace("//", "//user:hushhush@"), max_pages=3)
    assert not any(b"hushhush" in file.read_bytes() for file in out.rglob("*") if file.is_file())
    with pytest.raises(pipeline.InputError, match="crawled with proxy="):
        crawl(base, max_pages=4)


@pytest.mark.parametrize(
    ("secret", "named"),
    [
        ({"header": {"X-Key": "hush"}}, "header='X-Key"),
        ({"session": requests.Session()}, "session="),
    ],
)
def test_a_resume_without_a_secret_stops_unless_that_is_lifted(crawl, host, secret, named):
    host.routes = fan(3)
    crawl(max_pages=1, **secret)
    asked = len(host.log)
    with pytest.raises(pipeline.InputError, match=named):
        crawl(max_pages=2)
    assert len(host.log) == asked
    assert len(crawl(max_pages=2, unset=list(secret)).good()) == 2
    assert len(crawl(max_pages=3).good()) == 3


def test_a_restart_that_cannot_start_wipes_nothing(crawl, host, out, stored):
    host.routes = fan(3)
    before = crawl().content()
    handlers = pipeline.Handlers()
    handlers.on_start(lambda: 1 / 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for obstacle in ({"handlers": handlers}, {"control": taken.getsockname()[1]}):
            with pytest.raises(pipeline.WavecrawlError):
                crawl(restart=True, **obstacle)
            assert stored.content() == before


@pytest.mark.parametrize("lost", ["pages", "links", "bodies", ".wavecrawl/events", ".wavecrawl"])
def test_a_folder_that_has_lost_something_is_refused(crawl, host, out, lost):
    host.routes = fan(3)
    crawl(max_pages=2)
    shutil.rmtree(out / lost)
    asked = len(host.log)
    for use in (lambda: crawl(max_pages=4), lambda: pipeline.open(out).status()):
        with pytest.raises(pipeline.InputError, match="restore it from a copy"):
            use()
    assert len(host.log) == asked
    assert len(crawl(restart=True).good()) == 4


def test_a_part_from_an_earlier_commit_is_refused(crawl, host, out):
    host.routes, part = fan(3), out / "pages" / "part-00000000.parquet"
    crawl(max_pages=2)
    earlier = part.read_bytes()
    crawl(max_pages=3)
    part.write_bytes(earlier)
    with pytest.raises(pipeline.InputError, match="not what the last commit wrote"):
        crawl(max_pages=4)


@pytest.mark.parametrize("way", ["header", "session"])
def test_a_given_cookie_can_be_renewed(crawl, host, way):
    renewal = b"Set-Cookie: id=new; Path=/\r\n"
    host.routes = {"/": reply('<a href="/next">x</a>', head=renewal), "/next": page()}
    session = requests.Session()
    session.cookies.set("id", "old")
    crawl(**{way: session if way == "session" else {"Cookie": "id=old"}})
    assert [hit.headers["cookie"] for hit in host.pages_asked()] == ["id=old", "id=new"]
