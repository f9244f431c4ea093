"""Private addresses stay unreached, and secrets go to the seeds' hosts alone."""

import pickle
import re

import psutil
import pytest
import requests

import pipeline
from pipeline.steps import addresses
from tests.support.runs import wait_until
from tests.support.web import anchors, fan, page, redirect, reply, scripted, slow, text

PRIVATE = """127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.9 100.64.0.1 0.0.0.0 224.0.0.1
255.255.255.255 :: ::1 fe80::1%eth0 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::7f00:1
2002:c0a8:101::"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_ranges(address):
    assert not addresses.is_public(address)


@pytest.mark.parametrize("address", ["172.32.0.1", "11.0.0.1", "2600::1", "::ffff:11.0.0.1"])
def test_public_ranges(address):
    assert addresses.is_public(address)


def test_links_and_redirects_do_not_reach_a_private_address(fetch, host, serve, out):
    other, named = serve({"/": page()}), serve({"/": page()}, address="127.0.0.1")
    by_name = f"http://localhost:{named.port}/"
    host.routes = {"/": page(other.url, by_name, "/hop"), "/hop": redirect(other.url + "/x")}
    assert fetch(scope="any").pages().keys() == {"/", "/hop"}
    assert not other.log
    assert not named.log
    assert "--allow-private" in pipeline.open(out).why(by_name)
    assert fetch(scope="any", allow_private=True).good() == {"/", other.url + "/", by_name}


def test_a_redirect_of_robots_does_not_reach_a_private_address(fetch, host, serve):
    other = serve()
    host.routes = {"/robots.txt": redirect(other.url + "/robots.txt"), "/": page()}
    assert "--allow-private" in fetch().log()
    assert not other.log


@pytest.mark.parametrize("allowed", [False, True])
def test_a_browser_reaches_a_private_address_only_if_allowed(crawl, host, serve, allowed):
    other = serve()
    code = f"""
        fetch('{other.url}/fetch').catch(() => 0);
        new WebSocket('{other.url.replace("http", "ws")}/socket');
        document.body.innerHTML += '<img src="{other.url}/image"><img src=/hop><img src=/own>';
        setTimeout(() => 0, 1000);"""
    host.routes = {"/": scripted(code), "/hop": redirect(other.url + "/hopped")}
    crawl(render="all", allow_private=allowed)
    assert host.count("/own")
    reached = {"/fetch", "/socket", "/image", "/hopped"} if allowed else set()
    assert {hit.path for hit in other.log} == reached


def test_a_browser_opens_no_file(crawl, host, tmp_path):
    (tmp_path / "local.js").write_text("add('/leaked')")
    local = f"<script src='{(tmp_path / 'local.js').as_uri()}'></script>"
    host.routes = {"/": reply(scripted("add('/a')").partition(b"\r\n\r\n")[2] + local.encode())}
    assert crawl(render="all", allow_private=True).links().keys() == {("/", "/a")}


def test_secrets_reach_only_the_seeds_host_and_no_file(fetch, host, serve, out):
    other = serve({"/": page()})
    body = f"{anchors('/hop', other.url)}<img src=/own><img src=/away><img src={other.url}/i>"
    host.routes = {
        "/": reply(body, head=b"Set-Cookie: id=hush-cookie\r\n"),
        "/hop": redirect(other.url + "/x"),
        "/away": redirect(other.url + "/y"),
    }
    seed = host.url.replace("//", "//me:hush-word@")
    settings = {"scope": "any", "allow_private": True, "render": "all", "verbose": True}
    result = fetch(seed, header="X-Key: hush-key", **settings)
    for hit in host.log:
        assert hit.headers["x-key"] == "hush-key"
        assert hit.headers["authorization"] == "Basic bWU6aHVzaC13b3Jk"
    assert "hush-cookie" in next(hit for hit in host.log if hit.path == "/own").headers["cookie"]
    assert {"/", "/x", "/y", "/i"} <= {hit.path for hit in other.log}
    assert not {"x-key", "authorization", "cookie"} & {n for hit in other.log for n in hit.headers}
    tables = ("pages", "links", "renders", "bodies", ".wavecrawl/tasks", ".wavecrawl/events")
    written = [pickle.dumps(result.rows(table)) for table in tables]
    written += [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    assert not any(b"hush" in data or b"bWU6aHVz" in data for data in written)


def test_a_session_brings_its_login_to_the_seeds_host_alone(crawl, host, serve):
    other = serve({"/": page()})
    host.routes = {"/login": reply(head=b"Set-Cookie: user=1\r\n"), "/": page(other.url)}
    session = requests.Session()
    session.trust_env = False
    session.get(host.url + "/login")
    session.auth, session.headers["X-Key"] = ("me", "word"), "key"
    crawl(session=session, scope="any", allow_private=True)
    own = host.pages_asked()[-1].headers
    assert (own["cookie"], own["x-key"], own["authorization"]) == (
        "user=1",
        "key",
        "Basic bWU6d29yZA==",
    )
    assert not {"cookie", "x-key", "authorization"} & other.pages_asked()[0].headers.keys()


def test_all_that_listens_is_on_loopback(start, host):
    host.routes = fan(500, slow(0.2, page())) | {"/robots.txt": text("")}
    run = start("--render", "all", "--dashboard", "0")
    wait_until(lambda: any("chrom" in process.name() for process in run.family()))
    listening = []
    for process in [run.driver, *run.workers()]:
        listening += [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 4
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    dashboard = re.search(r"Dashboard: (http://127.0.0.1:\S+)", run.output())[1]
    for _ in range(2):  # the first request loads it
        assert "Bokeh.embed" in requests.get(dashboard, timeout=100).text
