"""Each render starts afresh, loads its scripts or says that it could not, and has a result."""

import asyncio
import contextlib
import itertools
import socket
import ssl
import threading

import pytest
import trustme
from requests.cookies import create_cookie

from pipeline.core import limits
from pipeline.core.rules import Orders, Pace, Rules
from pipeline.core.settings import Settings
from pipeline.steps.extract.page_reader import PageReader
from pipeline.steps.fetch.cookies import Jars
from pipeline.steps.render.browser import Browser, StartError
from pipeline.steps.render.socks_proxy import open_socks_proxy
from tests.support.chromium import both_browsers, document, paths_found, renderer
from tests.support.web import page, redirect, reply, scripted, text

_REPORT_AND_STORE = """
    const store = () => { localStorage.a = sessionStorage.a = name = 'x'; document.cookie = 'a=1' };
    (async () => {
        const found = Object.entries({
            local: localStorage.length, session: sessionStorage.length, name,
            cookie: document.cookie.replace('given=1', ''),
            database: (await indexedDB.databases()).length, cache: (await caches.keys()).length,
        }).filter(([, value]) => value).map(([kind]) => '/' + kind);
        store();
        onpagehide = store;
        setInterval(store, 2);
        (function again() { store(); indexedDB.open('b'); requestAnimationFrame(again) })();
        await new Promise(resolve => indexedDB.open('a').onsuccess = resolve);
        await caches.open('a');
        top.postMessage(found, '*');
    })();
"""


def _script(code, head=b""):
    return reply(code, kind="text/javascript", head=head)


def _cookies(url, *lines):
    jars = Jars()
    jars.take(url, list(lines))
    return jars.of_site(url.split("/")[2].rpartition(":")[0].strip("[]"))


@both_browsers
def test_a_render_finds_nothing_that_another_has_stored(host, serve, browser):
    other = serve({"/": scripted(_REPORT_AND_STORE)})
    host.routes = {"/kept.js": _script("", b"Cache-Control: max-age=600\r\n")}
    numbers = itertools.count()

    def storing(frames, *cookies):
        code = f"""let left = {frames + 1};
            onmessage = ({{data}}) => {{ data.forEach(add); --left || add('/done') }};
            if (document.cookie.includes('given=1')) add('/given'); {_REPORT_AND_STORE}"""
        body = scripted(code).partition(b"\r\n\r\n")[2].decode() + "<script src=/kept.js></script>"
        url = f"{host.url}/{next(numbers)}"
        framed = reply(body + f"<iframe src={other.url}></iframe>" * frames)
        return document(url, framed, _cookies(url, *cookies))

    with renderer(host.url, browser, allow_private=True, wait_for="[href='/done']") as render:
        for frames in (0, 0, 1, 1, 0):  # a page with frames is unloaded, and another sealed
            assert paths_found(render(storing(frames, "given=1"))[0]) == {"/done", "/given"}
        assert host.count("/kept.js") == 1
        assert [paths_found(each) for each in render(storing(0), storing(0))] == [{"/done"}] * 2


def test_cookies_of_a_dotless_name_or_an_address_reach_the_page(serve):
    host = serve(address="127.0.0.1")
    code = "add('/' + document.cookie); fetch('/api?' + location.hostname)"
    lines = ("open=1", "lower=1; httponly", "upper=1; HTTPONLY")
    with renderer(host.url, allow_private=True) as render:
        for name in ("localhost", "127.0.0.1"):
            url = f"http://{name}:{host.port}/"
            [rendered] = render(document(url, scripted(code), _cookies(url, *lines)))
            assert paths_found(rendered) == {"/open=1"}
            [sent] = [hit.headers["cookie"] for hit in host.log if hit.path == f"/api?{name}"]
            assert sorted(sent.split("; ")) == ["lower=1", "open=1", "upper=1"]
        url = "http://intranet:8000/"  # the page comes from memory, so the name is not looked up
        shown = scripted("add('/' + document.cookie)")
        assert paths_found(render(document(url, shown, _cookies(url, *lines)))[0]) == {"/open=1"}


def test_a_cookie_of_a_session_is_hidden_from_scripts_however_httponly_is_spelt(host):
    attributes = {"open": {}, "lower": {"httponly": None}, "upper": {"HTTPOnly": None}}
    cookies = [
        create_cookie(name, "1", domain=host.address, rest=rest)
        for name, rest in attributes.items()
    ]
    shown = document(host.url + "/", scripted("add('/' + document.cookie)"), cookies)
    with renderer(host.url) as render:
        assert paths_found(render(shown)[0]) == {"/open=1"}


def test_a_script_that_a_web_worker_loads_does_not_hold_the_page(host, monkeypatch):
    """The page never sees that script arrive, so a render that waits for it finds `/too-late`."""
    monkeypatch.setattr(limits, "SETTLE_SECONDS", 120)
    host.routes = {
        "/w.js": _script("importScripts('/more.js')"),
        "/more.js": _script("postMessage('/imported')"),
    }
    code = """new Worker('/w.js').onmessage = ({data}) => {
        add(data);
        setTimeout(() => add('/too-late'), 60000);
    }"""
    with renderer(host.url, timeout=600, wait_for="a") as render:
        [rendered] = render(document(host.url + "/", scripted(code)))
    assert (rendered.error, paths_found(rendered)) == (None, {"/imported"})
    assert rendered.screenshot


def test_a_browser_that_does_not_start_gives_its_last_words(tmp_path):
    program = tmp_path / "chromium"
    program.write_text("#!/bin/sh\necho first >&2; echo libnss3.so is missing >&2; exit 1")
    program.chmod(0o755)
    rules = Rules(Settings(allow_private=True), frozenset(), Orders(Pace(0, 1, None, {})))
    with pytest.raises(StartError, match=r"did not start: libnss3\.so is missing"):
        asyncio.run(Browser.start(str(program), rules))


@both_browsers
def test_a_frame_of_another_site_does_not_send_the_cookies(host, serve, browser):
    asking = "fetch('%s', {method: 'POST', mode: 'no-cors', credentials: 'include'})"
    other = serve(
        {"/": scripted(asking % f"{host.url}/foreign" + ".then(() => top.postMessage(0, '*'))")}
    )
    code = f"""{asking % "/own"}; onmessage = () => add('/done');
        document.write('<iframe src={other.url}></iframe>')"""
    with renderer(host.url, browser, allow_private=True, wait_for="a") as render:
        render(document(host.url + "/", scripted(code), _cookies(host.url + "/", "given=1")))
    sent = {hit.path: hit.headers.get("cookie") for hit in host.pages_asked()}
    assert sent == {"/own": "given=1", "/foreign": None}


def _tls(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


def _app():
    """Return the routes of a page whose link takes a redirect, a script, a cookie and a POST."""
    code = "fetch('/api', {method: 'POST', body: 'b'}).then(r => r.text()).then(add)"
    return {
        "/": scripted("document.write('<script src=/moved.js><\\/script>')"),
        "/moved.js": redirect("/app.js"),
        "/app.js": _script(code, b"Set-Cookie: a=1\r\n"),
        "/api": lambda hit: text(f"/{hit.headers.get('cookie')}/{hit.body.decode()}"),
    }


@both_browsers
def test_the_ca_file_holds_for_what_a_page_loads(serve, tmp_path, browser):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secure = serve(_app(), tls=_tls(authority), address="127.0.0.1")
    impostor = serve(tls=_tls(trustme.CA()), address="127.0.0.1")
    settings = {"ca_file": str(tmp_path / "ca.pem"), "allow_private": True}
    with renderer(secure.url, browser, **settings) as render:
        [good] = render(document(secure.url + "/", secure.routes["/"]))
        [bad] = render(document(impostor.url + "/", secure.routes["/"]))
    assert (good.error, paths_found(good)) == (None, {"/a=1/b"})
    assert "/moved.js did not load" in bad.error
    assert not impostor.log


def test_a_host_header_reaches_the_server_from_the_browser(crawl, host):
    host.routes = _app()
    result = crawl(render="all", header=["Host: staging.test", "TE: trailers"])
    assert ("/", "/a=1/b") in result.links()
    assert {hit.headers["host"] for hit in host.log} == {"staging.test"}


def test_a_script_of_the_site_that_does_not_load_is_an_error(host, serve):
    third_party, sibling = serve({"/a.js": text("", 503)}), serve(address=host.address)
    sibling.fallback = reply("<html>Not found", 404, head=b"X-Content-Type-Options: nosniff\r\n")
    host.routes = {
        "/busy.js": text("", 429),
        "/moved.js": redirect(third_party.url + "/a.js"),
        "/silent.js": b"",
        "/flaky.js": lambda hit: b"" if "sec-fetch-dest" in hit.headers else _script(""),
        "/cut.js": _script("// " + "x" * 5000)[:-9],
        "/throws.js": _script("throw 1"),
        "/imports.js": _script("import '/missing.js'"),
        "/to-logout.js": redirect("/logout"),
    }
    failing = ["/busy.js", "/moved.js", "/silent.js", "/flaky.js", "/cut.js"]
    harmless = ["/missing.js", "/throws.js", "/to-logout.js", "/imports.js type=module"]
    harmless += [third_party.url + "/a.js", sibling.url + "/missing.js"]

    def loading(sources):
        scripts = "".join(f"<script src={source}></script>" for source in sources)
        body = scripted("add('/kept')").partition(b"\r\n\r\n")[2] + scripts.encode()
        return document(host.url + "/", reply(body))

    with renderer(host.url, allow_private=True) as render:
        for source in failing:
            [rendered] = render(loading([source]))
            assert f"the script {host.url}{source} did not load" in str(rendered.error)
            assert rendered.screenshot
            assert paths_found(rendered) == {"/kept"}
        assert render(loading(harmless))[0].error is None
    with renderer(host.url) as render:  # the address guard refuses the sibling
        assert render(loading([sibling.url + "/guarded.js"]))[0].error is None


def test_a_script_that_is_never_answered_is_an_error(host):
    rendered = threading.Event()
    host.routes = {"/late.js": lambda _: rendered.wait() and b""}
    late = document(host.url + "/", scripted("onload = () => import('/late.js')"))
    with renderer(host.url, timeout=15) as render:
        error = render(late)[0].error
    rendered.set()
    assert error == f"the script {host.url}/late.js did not load: no reply in time"


@pytest.mark.parametrize("raised", [BaseException, OSError])
def test_a_page_that_cannot_be_read_still_has_a_result(host, monkeypatch, raised):
    read = PageReader.read

    def panicking(self, url, headers, body):
        if b"panic" in body:
            raise raised("the decoder panicked")
        return read(self, url, headers, body)

    monkeypatch.setattr(PageReader, "read", panicking)
    with renderer(host.url) as render:
        [rendered] = render(document(host.url + "/", page(title="panic")))
    assert rendered.error == f"{raised.__name__}: the decoder panicked"


def test_the_proxy_does_not_wait_for_a_dead_address(host, monkeypatch):
    """The first address never answers, and the timeout is longer than a test may take."""

    async def ask(name):
        orders = Orders(Pace(0, 1, None, {}))
        rules = Rules(Settings(timeout=100_000), frozenset(["seed.test"]), orders)
        async with await open_socks_proxy(rules) as gate:
            reader, writer = await asyncio.open_connection(sock=_connected(gate.sockets[0]))
            with contextlib.closing(writer):
                writer.write(b"\5\1\0\5\1\0\3" + bytes([len(name)]) + name + b"\0\x50")
                return (await reader.readexactly(12))[3]

    with socket.create_server(("127.0.0.1", 0), backlog=0) as dead, _connected(dead):
        ends = [dead.getsockname(), (host.address, host.port)]
        found = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", end) for end in ends]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
        assert [asyncio.run(ask(name)) for name in (b"seed.test", b"other.test")] == [0, 2]


def _connected(server):
    client = socket.socket()
    client.connect(server.getsockname())
    return client
