"""A render only reads, obeys robots.txt, and gives secrets to the site's own documents alone."""

import base64
import json
import socket

import pytest

import pipeline
from pipeline.steps.render.readonly import only_reads
from tests.support.chromium import both_browsers, document, paths_found, renderer
from tests.support.web import page, redirect, reply, scripted, text


def _script(code):
    return reply(code, kind="text/javascript")


def _until_told(count):
    """Return code that adds a link once `count` frames have said that they are done."""
    return f"let left = {count}; onmessage = () => --left || add('/done');"


_DONE = "top.postMessage('done', '*')"
_WAIT = {"wait_for": "a[href='/done']", "allow_private": True}


@both_browsers
def test_only_the_sites_own_documents_send_secrets(crawl, host, serve, browser):
    other, api, second = serve(), serve(), serve({"/": page()})

    def asking(name, extra=""):
        """Return a page that asks the seed for /NAME-image, /NAME-fetch and /NAME-worker."""
        get = f"fetch('{host.url}/{name}-%s', {{mode: 'no-cors'}})"
        worker = json.dumps(f"{get % 'worker'}.then(() => postMessage(0))")
        code = f"""{get % "fetch"}.then(() => {{
            new Worker(URL.createObjectURL(new Blob([{worker}]))).onmessage = () => {_DONE} }})"""
        return page(extra=f"<img src={host.url}/{name}-image><script>{code}</script>{extra}")

    frames = ["/own-frame", other.url + "/ad", other.url + "/leaving"]
    host.routes = {
        "/": asking(
            "own-page",
            "".join(f"<iframe src={url}></iframe>" for url in frames)
            + f"<img src={other.url}/bounce><img src=/own-hop><img src={api.url}/own-api>"
            + f"<img src={second.url}/own-second><a href={other.url}/page>x</a>"
            + "<script>let left = 5; onmessage = () => --left || document.body.append("
            + "Object.assign(document.createElement('a'), {href: '/done'}))</script>",
        ),
        "/own-frame": asking("own-frame"),
        "/own-hop": redirect("/own-hopped"),
        "/foreign-nested": asking("foreign-nested"),
        "/foreign-arrived": asking("foreign-arrived"),
    }
    done = "<a href=/done></a>"
    second.routes["/"] = page(extra=done)
    other.routes = {
        "/ad": asking("foreign-ad", f"<iframe src={host.url}/foreign-nested></iframe>"),
        "/leaving": scripted(f"location = '{host.url}/foreign-arrived'"),
        "/bounce": redirect(host.url + "/foreign-bounced"),
        "/page": asking("foreign-page", f"<img src={api.url}/foreign-api>{done}"),
    }
    handlers = pipeline.Handlers()
    handlers.host(api.url, headers={"X-Key": "for the API"})
    settings = {"render": "all", "scope": "any", "exclude": "foreign-|own-|/ad|/leaving"}
    crawl(
        host.url, second.url, header="X-Key: hush", handlers=handlers, browser=browser,
        **settings, **_WAIT,
    )  # fmt: skip
    hits = [*host.log, *api.log, *second.log]
    own = {hit.path: hit.headers.get("x-key") for hit in hits if hit.path.startswith("/own")}
    foreign = [hit for hit in hits if hit.path.startswith("/foreign")]
    assert own.pop("/own-api") == "for the API"
    assert set(own.values()) == {"hush"}
    assert {"/own-page-worker", "/own-frame-worker", "/own-hopped", "/own-second"} <= own.keys()
    expected = {"ad-worker", "nested-worker", "arrived-worker", "page-image", "bounced", "api"}
    assert expected <= {hit.path.removeprefix("/foreign-") for hit in foreign}
    assert [hit.path for hit in [*foreign, *other.log] if "x-key" in hit.headers] == []


_WRITING_AND_READING = """
    const post = (url, body, more) => fetch(BASE + url, {method: 'POST', body, ...more});
    const all = Promise.allSettled([
        ...['DELETE', 'PUT', 'PATCH'].map(method => fetch(BASE + '/write/' + method, {method})),
        post('/write/graphql', JSON.stringify({query: 'mutation { forget }'})),
        post('/write/field', new URLSearchParams({_method: 'delete'})),
        post('/write/header', '', {headers: {'X-HTTP-Method-Override': 'DELETE'}}),
        post('/write/keepalive', 'x', {keepalive: true}),
        post('/read/' + WHO, JSON.stringify({query: '{ links }'})),
        post('/read/blob-' + WHO, new Blob(['{"q": "ferry"}'])),
        fetch(new Request(BASE + '/read/request-' + WHO, {method: 'POST', body: '{}'})),
    ]);
"""


@both_browsers
def test_a_render_only_reads(host, serve, browser):
    other = serve()

    def acting(who, then):
        return f"const BASE = '{host.url}', WHO = '{who}'; {_WRITING_AND_READING} all.then({then});"

    def in_a_window(who):
        return f"""{acting(who, f"() => {_DONE}")}
            navigator.sendBeacon(BASE + '/write/sent', 'x');
            onpagehide = () => navigator.sendBeacon(BASE + '/write/bye') + post('/write/gone');
            window.fetchLater?.(BASE + '/write/later', {{activateAfter: 0}});
            document.body.insertAdjacentHTML('beforeend', `<iframe name=${{WHO}}></iframe>
                <form method=post target=${{WHO}} action=${{BASE}}/write/form></form>
                <a href=#here ping=${{BASE}}/write/ping></a><img src=${{BASE}}/write/logout>`);
            document.querySelector('form').submit();
            document.querySelector('[ping]').click();"""

    code = f"""{_until_told(4)} {in_a_window("page")}
        new Worker('/worker.js').onmessage = onmessage;
        new SharedWorker('/shared.js').port.onmessage = onmessage;
        document.body.insertAdjacentHTML('beforeend', '<iframe src={other.url}></iframe>')"""
    policy = b"Content-Security-Policy-Report-Only: img-src 'none'; report-uri /write/report\r\n"
    front = reply(scripted(code).partition(b"\r\n\r\n")[2], head=policy)
    shared = acting("shared", "() => event.ports[0].postMessage(0)")
    host.routes = {
        "/worker.js": _script(acting("worker", "() => postMessage(0)")),
        "/shared.js": _script(f"onconnect = event => {{ {shared} }}"),
    }
    other.routes = {"/": scripted(in_a_window("frame"))}
    with renderer(host.url, browser, **_WAIT) as render:
        [first] = render(document(host.url + "/", front))
        render(document(host.url + "/next", page("/done")))
    assert first.error is None
    hits = [hit for hit in (*host.log, *other.log) if hit.method != "OPTIONS"]
    assert [(hit.method, hit.path) for hit in hits if hit.path.startswith("/write")] == []
    assert {hit.path for hit in hits if hit.method == "POST"} == {
        f"/read/{form}{who}"
        for who in ("page", "frame", "worker", "shared")
        for form in ("", "blob-", "request-")
    }


@pytest.mark.parametrize(
    ("request_line", "body", "expected"),
    [
        ("POST /graphql", '{"query": "query Q($mutation: ID) { mutation(a: \\"{\\") }"}', True),
        ("POST /graphql", '{"query": "query A {a} mutation B {b}", "operationName": "A"}', True),
        ("POST /graphql", '{"query": "query A {a} mutation B {b}", "operationName": "B"}', False),
        ("POST /graphql", '[{"query": "{ a }"}, {"query": "# hi\\nmutation{ b }"}]', False),
        ("POST /graphql", "fragment F on T { a } mutation M($a: In = {b: 1}) { ...F }", False),
        ("POST /graphql", '{"operationName": "AddToCart", "extensions": {}}', False),
        ("GET /graphql?query=mutation%7Ba%7D", "", False),
        ("POST /search", '{"query": "mutation rates in ferns"}', True),
        ("POST /search", '{"query": {"match": "mutation"}}', True),
        ("POST /wp-admin/admin-ajax.php", "action=load_more&page=2", True),
        ("POST /wp-admin/admin-ajax.php", "action=delete_post&id=2", False),
        ("POST /rpc", '{"method": "posts.list"}', True),
        ("POST /rpc", '{"method": "posts.delete"}', False),
        ("POST /cart/add/7", "", False),
        ("POST /api/markAsRead", "", False),
        ("POST /api/getLastSeen", "", True),
        ("POST /api/like-count", "", True),
        ("POST /items/7?_method=PUT", "", False),
        ("POST /7", '--b\r\nContent-Disposition: form-data; name="_method"\r\n\r\nPUT\r\n', False),
        ("GET /login.php?action=logout", "", False),
        ("GET /icons/logout.svg", "", True),
    ],
)  # fmt: skip
def test_which_requests_of_a_script_only_read(request_line, body, expected):
    method, path = request_line.split()
    request = {"method": method, "url": f"http://site.test{path}", "headers": {}}
    request["postDataEntries"] = [{"bytes": base64.b64encode(body.encode())}]
    assert only_reads(request, "XHR") is expected


@both_browsers
def test_frames_obey_robots_and_nothing_is_prefetched(host, serve, browser):
    other, broken, unused = serve(), serve({"/robots.txt": text("", 503)}), serve()

    def rules(name):
        return json.dumps({kind: [{"urls": [f"/no/{name}"]}] for kind in ("prefetch", "prerender")})

    frames = ["/no/frame", "/hop", "/yes", f"{other.url}/yes", f"{broken.url}/no/frame"]
    code = f"""{_until_told(2)} setTimeout(() => 0, 1000);
        const make = (tag, fields) => document.head.append(
            Object.assign(document.createElement(tag), fields));
        make('link', {{rel: 'prefetch', href: '/no/scripted-link'}});
        make('script', {{type: 'speculationrules', text: '{rules("scripted-rule")}'}});"""
    body = scripted(code).partition(b"\r\n\r\n")[2].decode()
    body += "".join(f"<iframe src={url}></iframe>" for url in frames)
    body += f"""<object data=/no/object></object><embed src=/no/embed><img src={unused.url}/i>
        <link rel=prefetch href=/no/link><link rel=prerender href=/no/prerender>
        <link rel=prefetch as=document href={other.url}/prefetched>
        <script type=speculationrules>{rules("rule")}</script>"""
    hints = b'Link: </no/header>; rel=prefetch\r\nSpeculation-Rules: "/rules.json"\r\n'
    host.routes = {
        "/robots.txt": text("User-agent: *\nDisallow: /no/"),
        "/rules.json": reply(rules("header-rule"), kind="application/speculationrules+json"),
        "/hop": redirect("/no/hopped"),
        "/yes": scripted(_DONE),
    }
    other.routes = {
        "/robots.txt": redirect("/moved.txt"),
        "/moved.txt": text("User-agent: *\nDisallow: /private"),
        "/yes": page(
            extra=f"<iframe src=/private></iframe><script>onload = () => {_DONE}</script>"
        ),
    }
    with renderer(host.url, browser, **_WAIT) as render:
        results = render(*[document(host.url + "/", reply(body, head=hints))] * 2)
    assert [(each.error, paths_found(each) >= {"/done"}) for each in results] == [(None, True)] * 2
    assert [hit.path for hit in host.log if hit.path.startswith("/no/")] == []
    assert {hit.path for hit in other.pages_asked()} == {"/moved.txt", "/yes"}
    assert not broken.pages_asked()
    assert [each.count("/robots.txt") for each in (host, other, broken, unused)] == [1, 1, 1, 0]


@both_browsers
def test_webrtc_sends_no_datagram(host, browser):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        code = f"""
            const server = {{urls: 'stun:127.0.0.1:{listener.getsockname()[1]}'}};
            const peer = new RTCPeerConnection({{iceServers: [server]}});
            peer.onicecandidate = event => event.candidate || add('/done');
            peer.createDataChannel('x');
            peer.setLocalDescription();"""
        with renderer(host.url, browser, wait_for="a") as render:
            [rendered] = render(document(host.url + "/", scripted(code)))
        with pytest.raises(BlockingIOError):
            listener.recv(1)
    assert paths_found(rendered) == {"/done"}
