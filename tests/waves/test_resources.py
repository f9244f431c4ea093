"""Each file that the pages load is asked for once, and a dead one is found on every page."""

import pipeline
from tests.support.runs import wait_until
from tests.support.web import page, redirect, reply, scripted, slow, text

IMAGE = reply(b"picture", kind="image/png")


def css(rules):
    return reply(rules, kind="text/css")


def broken(out, host):
    rows = pipeline.audit(out)["broken"][["target", "source", "kind", "via", "ends_at"]].fillna("")
    return [" ".join(filter(None, row)).replace(host.url, "") for row in rows.values]


def test_dead_resources_are_found_through_styles_and_redirects(fetch, host, serve, out):
    other = serve()
    head = "<link rel=stylesheet href=/old.css><img src=/fine.png>"
    more = "<img src=/moved.png><img src=/page.png><img src=/shut.png><img src=/large.png>"
    host.routes = {
        "/robots.txt": text("User-agent: *\nDisallow: /shut"),
        "/": page("/a", "/fine.png", extra=f"{head}{more}<img src={other.url}/x.png>"),
        "/a": page(extra=head),
        "/old.css": redirect("/css/main.css", 301),
        "/css/main.css": css("@import 'fonts.css';"),
        "/css/fonts.css": css("@import 'main.css'; @font-face { src: url(gone.woff2) }"),
        "/moved.png": redirect("/gone.png"),
        "/page.png": page(),
        "/fine.png": IMAGE,
        "/large.png": reply(bytes(300_000), kind="image/png"),
    }
    for _ in range(2):
        stored = fetch(max_pages=3)
    assert sorted(stored.pages()) == ["/", "/a", "/fine.png"]
    assert broken(out, host) == [
        "/css/gone.woff2 / font /css/fonts.css",
        "/css/gone.woff2 /a font /css/fonts.css",
        "/moved.png / image /gone.png",
        "/page.png / image",
    ]
    asked = [hit.path for hit in host.pages_asked()]
    assert len(asked) == len(set(asked)) == 11 and not other.log
    assert len(stored.rows("bodies")) == 3
    assert stored.status()["resources"] == {"requested": 8, "failed": 2, "left_out": 1}
    findings = pipeline.audit(out)
    assert findings["heavy_images"].values.tolist() == [
        [f"{host.url}/large.png", 300_000, f"{host.url}/"]
    ]
    assert any("ruled out: 2." in note for note in findings.notes)

    fetch(check_external=True, allow_private=True)
    assert f"{other.url}/x.png / image" in broken(out, host)


def test_they_are_left_alone_on_request_and_with_handlers(crawl, host, tmp_path):
    host.routes["/"] = page(extra="<img src=/a.png>")
    handlers = pipeline.Handlers()
    handlers.on("other")(lambda page: None)
    for name, settings in (("off", {"resources": False}), ("handled", {"handlers": handlers})):
        assert not crawl(out=tmp_path / name, **settings).rows("resources")
        assert any("are not checked" in note for note in pipeline.audit(tmp_path / name).notes)
    assert not host.count("/a.png")


def test_an_image_that_would_log_out_is_not_requested(crawl, host):
    host.routes["/"] = page(extra="<img src=/logout><img src=/a.png>")
    crawl(header="Cookie: session=1")
    assert (host.count("/logout"), host.count("/a.png")) == (0, 1)


def test_what_only_a_script_adds_is_checked_too(crawl, host, out):
    host.routes["/"] = scripted("document.body.innerHTML = '<img loading=lazy src=/late.png>'")
    crawl(render="all")
    assert broken(out, host) == ["/late.png / image"]


def test_a_resume_asks_for_the_resources_that_a_kill_has_left(start, crawl, host, out):
    names = [f"/{n}.png" for n in range(12)]
    host.routes = {"/": page(extra="".join(f"<img src={name}>" for name in [*names, "/z.png"]))}
    host.routes |= dict.fromkeys(names, slow(0.3, IMAGE))
    running = start("--per-host", 1)
    wait_until(lambda: len(host.pages_asked()) > 4)
    running.kill()
    stored = crawl(per_host=8)
    assert sorted(row["url"] for row in stored.rows("resource_responses")) == sorted(
        host.url + name for name in [*names, "/z.png"]
    )
    assert broken(out, host) == ["/z.png / image"]
