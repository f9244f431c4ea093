"""What servers really send. Every test runs on both transports."""

import gzip
import itertools
import socket
import ssl
import time
import zlib
from types import SimpleNamespace

import brotli
import pytest
import trustme

import pipeline
from benchmarks.sites import free_port, nginx
from tests.support.web import anchors, fan, page, redirect, reply, text

LINK = anchors("/a").encode()


def _raw_deflate(data):
    return zlib.compress(data, wbits=-15)


def test_a_page_has_a_whole_row(fetch, host):
    host.routes = {"/": page("/a", "/gone", title="Front"), "/a": page()}
    began = time.time()
    result = fetch()
    front, gone = result.pages()["/"], result.pages()["/gone"]
    assert front["key"] == front["url"] == host.url + "/"
    assert (front["title"], front["depth"], front["parent"]) == ("Front", 0, None)
    assert front["content_type"] == "text/html"
    assert began <= front["fetched_at"].timestamp() <= time.time()
    assert (gone["status"], gone["error"], gone["depth"]) == (404, None, 1)
    assert gone["parent"] == host.url + "/"
    body = next(row for row in result.rows("bodies") if row["url"] == front["url"])
    assert body["body"] == host.routes["/"].partition(b"\r\n\r\n")[2]
    assert dict(body["headers"])["content-type"] == "text/html"
    assert host.log[0].headers["user-agent"].startswith("Wavecrawl/")


def test_urls_are_sent_as_stored(fetch, host):
    paths = ["/s%7Eg?k=a%2cb&z=1&a=2", "/a//b", "/q?", "/p|q[1]?x={}", "/100%", "/" + "n" * 3000]
    host.routes = {"/": page(*paths)}
    host.fallback = page()
    result = fetch()
    assert len(result.good()) == len(paths) + 1
    assert {hit.path for hit in host.pages_asked()} == result.good()


def test_one_page_under_many_spellings_is_fetched_once(fetch, host):
    host.routes = {"/": page("/a#top", "/x/../a", "./a", host.url.upper() + "/a"), "/a": page()}
    assert fetch().good() == {"/", "/a"}
    assert host.count("/a") == 1


def test_content_encodings(fetch, host):
    bodies = {
        "gzip": gzip.compress(LINK),
        "X-GZIP": gzip.compress(LINK[:5]) + gzip.compress(LINK[5:]) + b"\n",
        "deflate": zlib.compress(LINK),
        "Deflate": _raw_deflate(LINK),
        "br": brotli.compress(LINK),
        "gzip, br": brotli.compress(gzip.compress(LINK)),
        "none": LINK,
    }
    for n, (name, body) in enumerate(bodies.items()):
        host.routes[f"/{n}"] = reply(body, head=f"Content-Encoding: {name}\r\n".encode())
    paths = list(host.routes)
    host.routes["/"] = page(*paths)
    assert {(path, "/a") for path in paths} <= fetch().links().keys()


def test_odd_heads(fetch, host):
    chunked = b"HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"
    spaced = b"Served By: old\r\nContent-Encoding: gzip\r\n"
    host.routes = {
        "/space": reply(gzip.compress(LINK), head=spaced),
        "/folded": reply(LINK, head=b"X-Long: one\r\n two\r\n"),
        "/chunked": chunked % (len(LINK), LINK),
        "/old": b"HTTP/1.0 200 OK\n\n" + LINK,
        "/continue": b"HTTP/1.1 100 Continue\r\n\r\n" + reply(LINK),
        "/hints": b"HTTP/1.1 103 Early Hints\r\nLink: </s.css>\r\n\r\n" + reply(LINK),
    }
    paths = list(host.routes)
    host.routes["/"] = page(*paths)
    assert {source for source, target in fetch().links() if target == "/a"} == set(paths)


def test_only_curl_reads_over_a_hundred_headers(crawl, host):
    host.routes = {"/": reply(LINK, head=b"".join(b"X-%d: 1\r\n" % n for n in range(150)))}
    host.routes["/robots.txt"] = text("")
    assert "100 headers" in crawl(transport="requests", retries=0).pages()["/"]["error"]
    assert "/" in crawl(restart=True).good()


def test_a_broken_transfer_is_an_error_and_no_page(fetch, host):
    def drip(_):
        yield b"HTTP/1.1 200 X\r\nContent-Type: text/html\r\nConnection: close\r\n\r\n"
        for _ in range(600):
            time.sleep(0.2)
            yield b"<p>."

    host.routes = {
        "/cut": page("/never", extra="x" * 5000)[:-2000],
        "/damaged": reply(gzip.compress(LINK)[:-12], head=b"Content-Encoding: gzip\r\n"),
        "/drip": drip,
        "/silent": b"",
        "/garbage": b"\x00\x01 this is not HTTP\r\n\r\n",
    }
    paths = list(host.routes)
    host.routes["/"] = page(*paths)
    result = fetch(timeout=3, retries=0, per_host=8)
    assert {name for name, row in result.pages().items() if row["error"]} == set(paths)
    assert "--timeout" in result.pages()["/drip"]["error"]
    assert [row["url"] for row in result.rows("bodies")] == [host.url + "/"]


def test_a_body_past_the_limit_is_refused_once(fetch, host):
    def endless(_):
        yield b"HTTP/1.1 200 X\r\n\r\n"
        while True:
            yield b" " * 65536

    host.routes = {
        "/declared": reply(b" " * 100_001),
        "/endless": endless,
        "/gzip": reply(gzip.compress(b" " * 30_000_000), head=b"Content-Encoding: gzip\r\n"),
        "/br": reply(
            brotli.compress(b" " * 30_000_000, quality=1), head=b"Content-Encoding: br\r\n"
        ),
    }
    paths = list(host.routes)
    host.routes |= {"/": page(*paths, "/fits"), "/fits": reply(b" " * 100_000)}
    result = fetch(max_bytes="100kB")
    assert result.good() == {"/", "/fits"}
    for path in paths:
        assert "--max-bytes" in result.pages()[path]["error"]
        assert host.count(path) == 1


def test_a_transient_failure_is_tried_again(fetch, host):
    host.routes = {
        "/": page("/flaky", "/reset", "/gone", "/down", "/nonsense"),
        "/flaky": lambda hit: page() if hit.nth > 1 else text("oops", 500),
        "/reset": lambda hit: page() if hit.nth > 1 else b"",
        "/nonsense": lambda hit: (
            page() if hit.nth > 1 else reply("", 503, head=b"Retry-After: 1m0s\r\n")
        ),
        "/down": text("oops", 500),
    }
    result = fetch(retries=1)
    assert result.good() == {"/", "/flaky", "/reset", "/nonsense"}
    assert (host.count("/gone"), host.count("/down")) == (1, 2)
    assert result.pages()["/down"]["status"] == 500


def test_each_redirect_is_a_row_and_adds_no_depth(fetch, host):
    host.routes = {
        "/": redirect("/en/start", 301),
        "/en/start": page("next", "/latin", "/file", "/again"),
        "/en/next": page(),
        "/again": redirect("/en/next#part", 308),
        "/latin": redirect(b"/caf\xe9"),
        "/caf%E9": page(),
        "/file": redirect("file:///nowhere"),
    }
    pages = fetch().pages()
    assert pages["/"]["redirect_to"] == host.url + "/en/start"
    assert [pages[name]["depth"] for name in ("/en/start", "/en/next", "/caf%E9")] == [0, 1, 1]
    assert "not an http(s) URL" in pages["/file"]["error"]
    assert host.count("/en/next") == 1


def test_a_redirect_that_sets_a_cookie_may_come_back(fetch, host):
    def inside(response, otherwise):
        return lambda hit: response if "ok=1" in hit.headers.get("cookie", "") else otherwise

    host.routes = {
        "/": inside(page("/a", "/loop"), redirect("/login")),
        "/login": redirect("/", head=b"Set-Cookie: ok=1\r\n"),
        "/a": inside(page(), text("no", 403)),
        "/loop": redirect("/loop"),
    }
    assert fetch().good() == {"/", "/a"}
    assert host.count("/loop") == 1


def test_cookies_stay_with_their_site(fetch, host, serve):
    other = serve({"/": page()})
    host.routes = {"/": reply(anchors("/a", other.url), head=b"Set-Cookie: id=7\r\n")}
    fetch(scope="any", allow_private=True)
    assert host.pages_asked()[-1].headers["cookie"] == "id=7"
    assert "cookie" not in other.pages_asked()[0].headers


@pytest.fixture
def context(tmp_path):
    """A server's, whose authority is in ca.pem."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context


def test_a_slow_handshake_does_not_shorten_the_next_gap(fetch, serve, context, tmp_path):
    def shake_hands(connection, **options):
        time.sleep(0.3)
        return context.wrap_socket(connection, **options)

    secure = serve(fan(2), tls=SimpleNamespace(wrap_socket=shake_hands), address="127.0.0.1")
    assert len(fetch(secure.url, ca_file=tmp_path / "ca.pem", delay=0.3, per_host=1).good()) == 3
    assert min(b.start - a.start for a, b in itertools.pairwise(secure.pages_asked())) > 0.55


def test_tls_is_verified(fetch, serve, context, tmp_path):
    secure = serve({"/": page()}, tls=context, address="127.0.0.1")
    with pytest.raises(pipeline.WavecrawlError, match=r"(?i)no server answered.*certificate"):
        fetch(secure.url)
    assert not secure.log
    assert fetch(secure.url, ca_file=tmp_path / "ca.pem").good() == {secure.url + "/"}


@pytest.mark.parametrize(
    ("transport", "protocol"), [("curl", "HTTP/2.0"), ("requests", "HTTP/1.1")]
)
def test_a_server_that_offers_http2(crawl, tmp_path, transport, protocol):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    both = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    both.write_to_path(tmp_path / "server.pem")
    (tmp_path / "index.html").write_text(anchors(*(f"/?{n}" for n in range(20))))
    with nginx(tmp_path, ["127.0.0.1"], port, tmp_path / "server.pem"):
        result = crawl(f"https://127.0.0.1:{port}/", ca_file=ca, transport=transport, per_host=8)
    assert [dict(row["headers"])["protocol"] for row in result.rows("bodies")] == [protocol] * 21


def test_a_proxy_carries_everything(fetch, host, serve):
    proxy = serve({host.url + "/": page("/a"), host.url + "/a": page()})
    result = fetch(proxy=proxy.url.replace("//", "//me:hush-hush@"))
    assert result.good() == {"/", "/a"}
    assert not host.log
    assert {hit.headers["proxy-authorization"] for hit in proxy.log} == {"Basic bWU6aHVzaC1odXNo"}
    assert "hush" not in result.log()


def test_a_dead_host_is_one_failed_row_beside_a_living_one(fetch, host):
    host.routes = {"/": page()}
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{unheard.getsockname()[1]}/"
        result = fetch(host.url, dead, retries=0)
    assert result.good() == {"/"}
    assert result.pages()[dead]["status"] is None
    assert "robots.txt" in result.pages()[dead]["error"]
