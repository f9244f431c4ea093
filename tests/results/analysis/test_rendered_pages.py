"""The audit, the diff, `map` and a recrawl go by what the browser saw."""

import pipeline
from tests.support.web import page, reply, scripted

SHELL = '<!doctype html><title>Shop</title><div id=app></div><script src="/app.js"></script>'


def versioned(content, kind):
    """A route that answers with `content[0]`, or with a 304 to one who has that."""

    def route(hit):
        tag = f'"{hash(content[0])}"'
        if hit.headers.get("if-none-match") == tag:
            return reply(status=304)
        return reply(content[0], kind=kind, head=f"ETag: {tag}\r\n".encode())

    return route


def test_the_dom_and_the_errors_of_a_render_are_kept_and_used(crawl, host, out):
    code = """document.title = 'Shown';
    document.head.insertAdjacentHTML('beforeend', '<meta name=description content=Made>');
    fetch('/gone.json'); Promise.reject(new Error('no basket')); basket.total()"""
    host.routes["/"] = scripted(code)
    assert crawl(render="all").pages()["/"]["title"] == "Shown"
    findings = pipeline.audit(out)
    assert findings["missing_descriptions"].empty
    assert sorted(findings["script_errors"].message) == [
        "Uncaught (in promise) Error: no basket",
        "Uncaught ReferenceError: basket is not defined (line 3)",
    ]
    failed = findings["failed_requests"].to_numpy().tolist()
    assert failed == [[f"{host.url}/", f"{host.url}/gone.json", "status 404"]]
    assert pipeline.open(out).map(lambda page: page.title) == ["Shown"]


def test_a_recrawl_reuses_a_render_only_while_all_that_it_loads_is_unchanged(crawl, host, tmp_path):
    code = "fetch('/api').then(r => r.text()).then(t => app.innerHTML = `%s ${t} <a href=/b>b</a>`)"
    script, price = [code % "Price"], ["10"]
    shell = versioned([SHELL], "text/html")
    host.routes = {"/": shell, "/b": shell, "/api": versioned(price, "text/plain")}
    host.routes["/app.js"] = versioned(script, "text/javascript")
    folders = []

    def recrawl():
        """Return the texts that the crawl has stored, and whether a browser has run."""
        host.log.clear()
        folders.append(tmp_path / str(len(folders)))
        stored = crawl(out=folders[-1], render="auto", since=[None, *folders][-2])
        assert stored.good() == {"/", "/b"} and stored.screenshot("/b")
        texts = {
            row["dom"].partition('app">')[2].partition(" <a")[0] for row in stored.rows("doms")
        }
        return texts, any("sec-fetch-mode" in hit.headers for hit in host.log)

    assert recrawl() == ({"Price 10"}, True)
    assert recrawl() == ({"Price 10"}, False)
    price[0] = "99"
    assert recrawl() == ({"Price 99"}, True)
    script[0] = code % "Cost"
    assert recrawl() == ({"Cost 99"}, True)
    assert pipeline.diff(folders[0], folders[1])["texts"].empty
    assert len(pipeline.diff(folders[1], folders[2])["texts"]) == 2


def test_a_page_that_only_one_crawl_has_rendered_has_not_changed(crawl, host, tmp_path):
    code = "document.title = 'Shown'; document.body.append('words that a script has made')"
    host.routes = {"/": scripted(code, "/twin"), "/twin": page()}
    crawl(out=tmp_path / "old", render="none")
    crawl(out=tmp_path / "new", render="auto")
    changes = pipeline.diff(tmp_path / "old", tmp_path / "new")
    assert changes["titles"].empty and changes["texts"].empty
    assert any("compared by their HTML" in note for note in changes.notes)
