"""`export` writes a site as text and as Markdown."""

import json
import re

import pytest

import pipeline
from pipeline.results.exporting import markdown_folder
from tests.support.web import anchors, redirect, reply, text

NOTICE = "This line is on every page of the site."


def article(words, *hrefs, title="T", extra=""):
    body = f"<nav>{anchors(*hrefs)}</nav><div><p>{words}</div><div class=end>{NOTICE}</div>"
    return reply(f"<meta charset=utf-8><title>{title}</title>{body}{extra}")


@pytest.fixture
def site(host):
    names = ["/a", "/A", "/a.md/b", "/..%2F..%2Fx", "/q?x=1", "/é/", "/" + "long" * 100]
    host.routes = {path.replace("é", "%C3%A9"): article(f"Page {path[:9]}") for path in names}
    host.routes |= {"/a?copy": host.routes["/a"], "/file": text("plain"), "/old": redirect("/a")}
    host.routes["/"] = article("Front", *host.routes, title="[Isle](x) <b>")
    return host


@pytest.fixture
def export(client, tmp_path):
    def as_rows(folder, **options):
        pipeline.export(folder, "text", tmp_path / "text.jsonl", client=client, **options)
        rows = map(json.loads, (tmp_path / "text.jsonl").read_text().splitlines())
        return {re.sub("^http://[^/]*", "", row["url"]): row for row in rows}

    return as_rows


def test_each_distinct_page_is_a_row_without_the_template(
    site, crawl, export, out, warnings_logged
):
    site.routes["/q?x=1"] = article("", extra="<script>document.write('By script')</script>")
    crawl(render="auto")
    rows = export(out)
    assert len(rows) == 8 and "1 URL without HTML" in warnings_logged.text
    assert (rows["/a"]["text"], rows["/a"]["duplicates"]) == ("Page /a", [f"{site.url}/a?copy"])
    assert rows["/q?x=1"]["markdown"] == "By script"


def test_a_folder_has_a_file_for_each_page_and_an_index(site, crawl, client, out, tmp_path):
    folder = tmp_path / "site"
    crawl()
    assert pipeline.export(out, "markdown", folder, client=client) == 8
    index = (folder / "llms.txt").read_text()
    listed = {folder / name for name in re.findall(r"\]\((127.*?)\): http", index)}
    assert listed == set(tmp_path.rglob("*.md")) - {p for p in folder.rglob("*") if p.is_dir()}
    assert len({str(path).lower() for path in listed}) == 8
    assert index.startswith("# \\[Isle\\](x) \\<b>\n")
    page = folder / f"{site.address}-{site.port}/é/index.md"
    assert page.read_text() == f'---\nurl: "{site.url}/%C3%A9/"\ntitle: "T"\n---\n\nPage /é/\n'

    (folder / "mine.md").write_text("mine")
    del site.routes["/%C3%A9/"]
    crawl(restart=True)
    pipeline.export(out, "markdown", folder, client=client)
    assert not page.exists() and (folder / "mine.md").exists()
    with pytest.raises(pipeline.InputError, match="holds a whole export"):
        pipeline.export(out, "markdown", folder, since=out, client=client)


def test_the_index_takes_its_title_from_the_front_page(tmp_path):
    names = ["a/index", "faq", "index"]
    rows = ({"url": f"https://a.test/{n}.html", "title": n, "markdown": "x"} for n in names)
    markdown_folder.write(rows, str(tmp_path), is_partial=False)
    assert (tmp_path / "llms.txt").read_text().startswith("# index\n")


def test_since_gives_what_changed_or_went_and_not_what_failed(site, crawl, export, out, tmp_path):
    crawl(out=tmp_path / "old")
    site.routes["/A"] = article("Other words", "/new")
    site.routes |= {"/new": article("New"), "/q?x=1": text("", 500), "/a.md/b": text("", 404)}
    site.routes = {k: v.replace(b"every", b"EVERY") for k, v in site.routes.items()}
    crawl(retries=0)
    changes = {url: row["change"] for url, row in export(out, since=tmp_path / "old").items()}
    assert changes == {"/A": "changed", "/new": "new", "/a.md/b": "gone"}


def test_a_crawl_without_bodies_is_refused(site, crawl, export, out):
    crawl(bodies=False, max_pages=1)
    with pytest.raises(pipeline.InputError, match="bodies=False"):
        export(out)


def test_pages_without_a_body_or_a_needed_render_are_counted(
    host, crawl, export, out, warnings_logged
):
    host.routes = {"/": article("Front", "/next"), "/next": article("Next", "/app")}
    host.routes["/app"] = reply("<div id=app></div><script src=app.js></script>")
    crawl(bodies=False, max_pages=1)
    crawl(bodies=True, max_pages=9)
    assert export(out).keys() == {"/next"}
    assert "1 URL without a stored body" in warnings_logged.text
    assert "Not rendered, and empty without that: 1 page" in warnings_logged.text
