"""Links that are no anchors."""

import html

from pipeline.steps.extract import sitemaps
from pipeline.steps.extract.page_reader import PageReader
from tests.support.chromium import document, paths_found, renderer
from tests.support.web import scripted

HEAD = """<link rel=next href=/2><link rel="Prev" href=/0><link rel=alternate hreflang=fr href=/fr>
<link rel=alternate type=application/rss+xml href=/feed><link rel=stylesheet href=/s.css>"""


def followed(source, **headers):
    page = PageReader("Wavecrawl").read("http://h/1", headers, source.encode())
    return {url.removeprefix("http://h") for url in page.followed}


def framed(source):
    return f'<iframe src=/unused srcdoc="{html.escape(source)}"></iframe>'


def test_neighbours_and_translations_in_the_head_and_the_link_header():
    header = '</de>; rel=alternate; hreflang=de, </3>; rel="next", </api>; rel="https://api/"'
    assert followed(HEAD, link=header) == {"/2", "/0", "/fr", "/de", "/3"}


def test_inline_frames_keep_the_rules_on_links():
    inner = "<a href=b>b</a><a href=/no rel=nofollow>n</a><a href=/del data-method=delete>d</a>"
    assert followed(f"<base href=/x/>{framed('<a href=a>a</a>' + framed(inner))}") == {
        "/x/a",
        "/x/b",
    }


def test_translations_in_a_sitemap():
    source = b"""<urlset xmlns:xhtml="http://www.w3.org/1999/xhtml"><url><loc>http://h/en</loc>
    <xhtml:link rel="alternate" hreflang="fr" href="http://h/fr?a&amp;b"/>
    <xhtml:link rel="amphtml" href="http://h/amp"/></url></urlset>"""
    assert sitemaps.read("http://h/s.xml", source).urls == ["http://h/en", "http://h/fr?a&b"]


def test_the_browser_finds_those_that_scripts_add(host):
    sandboxed = framed("<a href=/b>b</a>").replace("<iframe", "<iframe sandbox")
    added = HEAD + framed("<a href=/a>a</a>") + sandboxed
    response = scripted(f"document.body.insertAdjacentHTML('beforeend', `{added}`)")
    with renderer(host.url + "/") as render:
        [rendered] = render(document(host.url + "/", response))
    assert paths_found(rendered) == {"/2", "/0", "/fr", "/a", "/b"}
