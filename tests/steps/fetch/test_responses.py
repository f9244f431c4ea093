"""What each transport makes of one response: sloppy ones, media, and repeated headers."""

import gzip
import ssl
import threading
import zlib

import pytest
import trustme

from pipeline.core import limits
from pipeline.core.messages import Job
from pipeline.core.rules import Orders, Pace, Rules
from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings
from pipeline.steps.extract.markup import says
from pipeline.steps.fetch import decoding
from pipeline.steps.fetch.curl import CurlTransport
from pipeline.steps.fetch.sessions import RequestsTransport
from pipeline.steps.fetch.transport import Transfer
from pipeline.steps.fetch.wire import Wire
from tests.support.web import page, redirect, reply, text

MAX_BYTES = 500_000
LONG = b"\0x" * 50_000
TEXT = b"".join(b"<p>%d" % (n * n) for n in range(30_000))


@pytest.fixture(params=["curl", "requests"])
def get(request):
    """Make one request as the fetch loop does, and return the ended transfer."""
    transports = {}

    def run(url, *, skips_media=False, ca_file=None):
        settings = Settings(allow_private=True, ca_file=ca_file and str(ca_file), timeout=60)
        rules = Rules(settings, frozenset(), Orders(Pace(0, 1, None, {})))
        if ca_file not in transports:
            is_curl = request.param == "curl"
            transports[ca_file] = (
                CurlTransport(settings) if is_curl else RequestsTransport(settings, Secrets())
            )
        transfer = Transfer(url, Job(1, url, url), MAX_BYTES, skips_media=skips_media)
        wire = Wire(rules, Secrets())
        wire.prepare_request(transfer)
        transports[ca_file].start(transfer)
        while not transports[ca_file].poll(1):
            pass
        wire.process_response(transfer)
        return transfer

    yield run
    for transport in transports.values():
        transport.close()


def _server_context(authority):
    """Return a context that presents a certificate from `authority`, without its chain."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    issued = authority.issue_cert("127.0.0.1")
    with issued.cert_chain_pems[0].tempfile() as leaf, issued.private_key_pem.tempfile() as key:
        context.load_cert_chain(leaf, key)
    return context


def test_tls_may_end_without_close_notify_unless_more_was_promised(get, serve, tmp_path):
    authority, ca_file = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    chunked = b"HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n"
    whole = {"/short": b"<p>", "/long": TEXT, "/empty": b""}
    cut = {
        "/length": reply(TEXT)[:-1],
        "/chunk": chunked + b"ff\r\nsome",
        "/last-chunk": chunked + b"4\r\nsome\r\n",
        "/head": b"HTTP/1.1 200 X\r\nContent-Type: text/html\r\n",
        "/silent": b"",
    }
    routes = {path: b"HTTP/1.1 200 X\r\n\r\n" + body for path, body in whole.items()}
    secure = serve(routes | cut, tls=_server_context(authority), address="127.0.0.1")
    for path, body in whole.items():
        transfer = get(secure.url + path, ca_file=ca_file, skips_media=path == "/long")
        assert (transfer.status, transfer.error, transfer.body) == (200, None, body), path
    for path in cut:
        transfer = get(secure.url + path, ca_file=ca_file)
        assert transfer.error and transfer.transient, path


def test_an_incomplete_chain_is_explained_and_can_be_supplied(get, serve, tmp_path):
    root = trustme.CA()
    intermediate = root.create_child_ca()
    root.cert_pem.write_to_path(tmp_path / "root.pem")
    intermediate.cert_pem.write_to_path(tmp_path / "intermediate.pem")
    secure = serve({"/": page()}, tls=_server_context(intermediate), address="127.0.0.1")
    refused = get(secure.url + "/", ca_file=tmp_path / "root.pem")
    for words in ("unable to get local issuer certificate", "may be incomplete", "--ca-file"):
        assert words in refused.error
    assert not refused.transient
    assert get(secure.url + "/", ca_file=tmp_path / "intermediate.pem").status == 200


@pytest.mark.parametrize("line", [b"no colon", b"HTTP/1.1 200 OK", b"X-Bare: a\rb"])
def test_a_malformed_header_line_hides_nothing_after_it(get, host, line):
    host.routes = {"/": reply(gzip.compress(TEXT), head=line + b"\r\nContent-Encoding: gzip\r\n")}
    transfer = get(host.url + "/")
    if transfer.needs_repeat:
        transfer = get(host.url + "/")
    assert (transfer.error, transfer.body) == (None, TEXT)


def test_a_site_with_a_malformed_line_in_every_response_is_crawled(fetch, host):
    routes = {
        "/robots.txt": redirect("/rules"),
        "/rules": text("User-agent: *\nDisallow: /shut"),
        "/": page("/a", "/shut"),
        "/a": page(),
    }
    for path, route in routes.items():
        host.routes[path] = route.replace(b"\r\n", b"\r\nno colon\r\n", 1)
    assert fetch(retries=0).good() == {"/", "/a"}
    assert [host.count(path) for path in ("/", "/a", "/shut")] == [1, 1, 0]


@pytest.mark.parametrize("level", [0, 6])
@pytest.mark.parametrize(("name", "window", "trailer"), [("gzip", 31, 8), ("deflate", 15, 4)])
def test_a_compressed_body_may_lack_its_trailer_and_no_more(name, window, trailer, level):
    packed = zlib.compress(TEXT, level, window)
    for missing in range(1, trailer + 1):
        assert decoding.decode(packed[:-missing], name, MAX_BYTES) == TEXT
    wrong_sum = packed[:-trailer] + bytes([packed[-trailer] ^ 1])
    for damaged in [wrong_sum, *(packed[: -trailer - missing] for missing in range(1, 30))]:
        with pytest.raises(ValueError, match="damaged"):
            decoding.decode(damaged, name, MAX_BYTES)


def test_only_the_headers_of_long_media_are_kept(get, host):
    huge = LONG * 6
    zipped = b"Content-Encoding: gzip\r\n"
    skipped = {
        "/video": reply(LONG, kind="Video/MP4; codecs=avc1"),
        "/huge": reply(huge, kind="audio/mpeg"),
        "/barely": reply(LONG[: limits.CHECKED_BYTES + 1], kind="application/zip"),
        "/disk": reply(LONG, kind="application/x-apple-diskimage"),
        "/opaque": reply(LONG, kind="application/octet-stream"),
        "/untyped.ISO?mirror=1": reply(LONG, kind=None),
        "/mistyped.tar.gz": reply(LONG, kind="text/plain"),
        "/mistyped.exe": reply(LONG),
        "/huge.pdf": reply(huge, kind="application/pdf"),
        "/unannounced.png": b"HTTP/1.1 200 X\r\nContent-Type: image/png\r\n\r\n" + huge,
        "/packed.svg": reply(gzip.compress(huge), kind="image/svg+xml", head=zipped),
    }
    read = {
        "/short": (LONG[: limits.CHECKED_BYTES], 200, "video/mp4"),
        "/missing.mp4": (LONG, 404, "video/mp4"),
        "/about/file.zip": (TEXT, 200, "text/html"),
        "/untyped": (TEXT, 200, None),
        "/sitemap.xml": (TEXT, 200, "application/octet-stream"),
        "/api/file.zip": (TEXT, 200, "application/vnd.api+json"),
        "/image": (LONG, 200, "image/jpeg"),
        "/paper": (LONG, 200, "application/pdf"),
    }
    host.routes = skipped | {path: reply(*parts) for path, parts in read.items()}
    host.routes["/page"] = reply(huge)
    for path in skipped:
        transfer = get(host.url + path, skips_media=True)
        assert transfer.is_body_skipped and transfer.headers, path
        assert (transfer.status, transfer.body, transfer.error) == (200, b"", None), path
        assert not transfer.too_large, path
    for path, (body, _, _) in read.items():
        transfer = get(host.url + path, skips_media=True)
        assert (transfer.body, transfer.is_body_skipped) == (body, False), path
    assert get(host.url + "/page", skips_media=True).too_large
    assert get(host.url + "/video").body == LONG
    assert get(host.url + "/huge").too_large


@pytest.mark.parametrize(
    "rest", [b"Content-Length: 400000\r\n\r\n", b"\r\n" + LONG], ids=["length", "stream"]
)
def test_skipped_media_is_not_waited_for(get, host, rest):
    release, was_released = threading.Event(), []

    def stalling(_):
        yield b"HTTP/1.1 200 X\r\nContent-Type: video/mp4\r\n" + rest
        was_released.append(release.wait(30))

    host.routes = {"/": stalling}
    assert get(host.url + "/", skips_media=True).is_body_skipped
    assert not was_released
    release.set()


def test_each_robots_header_keeps_its_scope(get, host):
    lines = [
        b"googlebot: noarchive",
        b"max-snippet: 5, otherbot: noindex",
        b"unavailable_after: 25 Jun 2030 15:00:00 PST",
        b"nofollow",
    ]
    host.routes = {"/": reply(head=b"".join(b"X-Robots-Tag: %s\r\n" % line for line in lines))}
    joined = get(host.url + "/").headers["x-robots-tag"]
    assert joined.endswith("PST, nofollow, googlebot: noarchive, otherbot: noindex")
    assert says(joined, ("nofollow",), "wavecrawl")
    assert not says(joined, ("noindex", "noarchive"), "wavecrawl")
