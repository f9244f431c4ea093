"""The checks of a page's own markup, its facts, and the files in which they are handed over."""

import csv
import json
import ssl

import networkx as nx
import openpyxl
import pytest
import trustme
from lxml import etree

import pipeline
from pipeline.results.analysis import malformed
from pipeline.results.analysis.page_content import PageContentReader, Reading
from pipeline.results.exporting import sitemap as sitemap_export
from tests.results.analysis.conftest import NOINDEX, canonical, prose
from tests.support.runs import wavecrawl
from tests.support.web import Host, page, redirect, reply, scripted, sitemap, text

SAFE = (
    b"Content-Security-Policy: frame-ancestors 'none'\r\nX-Content-Type-Options: nosniff\r\n"
    b"Referrer-Policy: origin\r\nLast-Modified: Fri, 02 Jan 2026 03:04:05 GMT\r\n"
)
FORMULA = "=SUM(1) and _x0041_ too"


def sound(name, body="", *, head="", title="", about="", h1=None, words=120, headers=SAFE):
    """A page with which no check finds fault, unless the arguments give it one."""
    about = about or f"All that there is to know about {name}, in a sentence of fair length"
    h1 = f"<h1>{name}</h1>" if h1 is None else h1
    return reply(
        f"<!doctype html><html lang=en><title>{title or f'The page {name}'}</title>{head}"
        f"<meta name=description content='{about}'><nav><a href=/>Home</a></nav>"
        f"<main>{h1}<p>{prose(name, words)}</p>{body}</main>",
        head=headers,
    )


def translation(language, href):
    return f"<link rel=alternate hreflang={language} href={href}>"


def json_ld(source):
    return f"<script type=application/ld+json>{source}</script>"


def routes(url):
    fine = "#", "#top", "#caf%C3%A9", "/moved#here", "/places#old", "/places#:~:text=a", "/a.txt#b"
    links = "".join(f"<a href='{href}'>x</a>" for href in (*fine, "#lost", "/moved#renamed"))
    pages = {
        "/anchors": sound("anchors", f"<p id=café>{links}<a href=#menu role=button>x</a>"),
        "/places": sound("places", "<p id=here><a name=old></a><a href=/deep>Go on</a>"),
        "/typo": sound("typo", title="Oops! Page not found | Shop", words=5),
        "/article": sound("article", title="Page not found: what a 404 means", words=300),
        "/malformed": sound("malformed", "<a href='http://a b/'>x</a><a href='mailto:a@b.c'>x</a>"),
        "/en": sound("en", head=translation("de", "/de") + translation("fr", "/fr")),
        "/de": sound("de", head=translation("en-UK", "/en")),
        "/fr": sound("fr"),
        "/data": sound("data", json_ld("{,}") + json_ld('{"@context": "x", "@type": "y"}')),
        "/short": sound("short", title="Hi", about="Brief"),
        "/headless": sound("headless", h1="<h1> </h1>", title=FORMULA),
        "/twoheads": sound("twoheads", "<h1><img alt=Logo src=/i.png></h1><b class=price>7</b>"),
        "/pictures": sound("pictures", "<img src=/i.png><img src=/i.png?2 alt=''>", headers=b""),
        "/hidden": sound("hidden", head=NOINDEX),
        "/variant": sound("variant", head=canonical("/fr")),
    }
    listed = [*pages.keys() - {"/hidden", "/variant", "/fr"}, "/", "/deep", "/moved", "/shut"]
    links = "".join(f"<a href={path}>{path}</a>" for path in pages)
    return pages | {
        "/": sound("home", f"{links}<a href=/places>Again</a><a href=/>Start</a>"),
        "/deep": sound("deep"),
        "/moved": redirect("/places", 301),
        "/a.txt": text("plain"),
        "/robots.txt": text("User-agent: *\nDisallow: /shut"),
        "/sitemap.xml": reply(sitemap(*(url + path for path in listed)), kind="text/xml"),
        **dict.fromkeys(("/i.png", "/i.png?2"), reply(b"png", kind="image/png")),
    }


@pytest.fixture(scope="module")
def shop(client, tmp_path_factory):
    host = Host()
    host.routes = routes(host.url)
    flags = {"sitemaps": True, "extract": {"price": ".price"}, "render": "none", "draw": False}
    out = tmp_path_factory.mktemp("shop") / "crawl"
    crawl = pipeline.crawl(host.url, client=client, out=out, delay=0, quiet=True, **flags)
    host.close()
    crawl.url = host.url
    return crawl


def rows(frame, url):
    return json.loads(frame.to_json(orient="values").replace("\\/", "/").replace(url, ""))


@pytest.mark.parametrize("is_on_workers", [False, True])
def test_each_fault_is_found_and_no_sound_page_is_blamed(shop, client, is_on_workers):
    findings = pipeline.audit(shop, client if is_on_workers else None)
    found = {
        name: [row[:2] for row in rows(table, shop.url)]
        for name, table in findings.items()
        if len(table) and findings.about[name].severity != "info"
    }
    assert found.pop("invalid_json_ld")[0][0] == "/data" and len(findings["invalid_json_ld"]) == 1
    assert [pages for _, pages in found.pop("security_headers")] == [1, 1, 1, 1]
    assert found == {
        "missing_anchors": [["/anchors#lost", "/anchors"], ["/moved#renamed", "/anchors"]],
        "malformed_links": [["/malformed", "http://a b/"]],
        "hreflang": [["/de", "en-UK"], ["/en", "fr"]],
        "soft_404s": [["/typo", "it says 'Page not found'"]],
        "images_without_alt": [["/pictures", "/i.png"]],
        "not_in_sitemap": [["/fr"]],
        "unfit_for_sitemap": [
            ["/moved", "it redirects to /places"],
            ["/shut", "robots.txt disallows it"],
        ],
        "title_length": [["/short", 2]],
        "description_length": [["/short", 5]],
        "missing_h1": [["/headless"]],
        "several_h1": [["/twoheads", 2]],
        "thin_pages": [["/typo", 6]],
    }
    assert rows(findings["deepest"], shop.url)[0][1] == 2
    assert findings.about["script_links"].unseen == {"are not rendered": 17}


@pytest.mark.parametrize(
    ("href", "is_malformed"),
    [
        *((href, True) for href in ("http//a.org", "htp://a.org", "https:/a.org/b", "www.a.org")),
        *((href, True) for href in ("me@a.org", "/{{ id }}", "/a/undefined", "C:\\a", '"/a"')),
        *((href, True) for href in ("http://https://a.org", "http://", "http://a.org:port/")),
        *((href, True) for href in ("https://a.org/undefined", "https://site.test/a/NaN")),
        *((href, False) for href in ("https://a.org/wiki/NaN", "//a.org/js/undefined", "/é/nan")),
        *((href, False) for href in ("", "http.html", "a b.pdf", "tel:1", "/@me", "a@2x.html")),
        *((href, False) for href in ("//a.org", "#undefined", "javascript:f('${a}')", "/é?a[]=1")),
    ],
)
def test_which_links_are_malformed(href, is_malformed):
    assert bool(malformed.faults_among([href], "https://site.test/")) == is_malformed


def read(html, url="https://site.test/a/b"):
    return PageContentReader(Reading()).read(0, url, {}, html, None)


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<main><div><nav>Home <nav>Shop</nav></nav></div>Own <aside>note</aside>", "Own note"),
        ("<p>Site</p><main><nav>Only contents</nav></main>", "Only contents"),
    ],
)
def test_a_menu_within_main_is_not_the_pages_text(html, expected):
    assert " ".join(read(html)[1].split()) == expected


def test_a_paragraph_without_spaces_is_no_empty_shell():
    assert not read(f"<script></script><p>{'这是一个很长的中文段落。' * 3}")[0].is_shell
    assert read("<script></script><p>読み込み中")[0].is_shell


def test_an_image_without_alt_is_named_by_its_url():
    content, _ = read("<img src=../1.png><img src='data:,' data-src=2.png><img src='data:,'><img>")
    named = ["https://site.test/1.png", "https://site.test/a/2.png", "data:,", ""]
    assert content.images_without_alt == named


def test_the_page_facts(shop):
    facts = shop.facts({"links": "count(//a)", "first": "nav a::attr(href)"})
    facts = facts.set_index(facts.url.str.removeprefix(shop.url))
    assert facts.not_indexable_because.dropna().to_dict() == {
        "/hidden": "it is noindex",
        "/variant": "it names another page as canonical",
    }
    assert facts.indexable.sum() == len(facts) - 2 and facts.pagerank.sum() == pytest.approx(1)
    columns = ["h1", "language", "links_in", "links_out", "click_depth", "price", "links", "first"]
    assert list(facts.loc["/twoheads", columns]) == [
        "twoheads | Logo",
        "en",
        1,
        1,
        1,
        "7",
        "1",
        "/",
    ]
    assert (facts.click_depth["/deep"], facts.words["/deep"]) == (2, 121)
    assert shop.sql("select count(price) as n from facts").n[0] == 1
    for extract, cause in (
        ({"url": "a"}, "have one"),
        ({"a": "b["}, "neither"),
        ({"": "a"}, "look"),
    ):
        with pytest.raises(pipeline.InputError, match=cause):
            shop.facts(extract)


def test_each_text_of_a_link_is_kept_with_its_position(shop):
    anchors = rows(shop.anchors(), shop.url)
    assert [row[1:] for row in anchors if row[0] == "/" and row[1] in ("/", "/places")] == [
        ["/", "Home", "navigation"],
        ["/places", "/places", "content"],
        ["/places", "Again", "content"],
        ["/", "Start", "content"],
    ]


def test_the_audit_is_handed_over_as_text(shop, tmp_path):
    pipeline.export(shop, "xlsx", tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert {"Summary", "Page facts", "thin_pages"} < set(book.sheetnames)
    [cell] = [c for row in book["Page facts"] for c in row if str(c.value).startswith("=")]
    assert cell.data_type == "s" and book["thin_pages"]["B2"].value == 6

    pipeline.export(shop, "csv", tmp_path / "a.csv", table="facts")
    with open(tmp_path / "a.csv", newline="") as file:
        assert f"'{FORMULA}" in [row["title"] for row in csv.DictReader(file)]
    assert pipeline.export(shop, "csv", tmp_path / "b.csv", table="missing_anchors") == 2
    assert pipeline.export(shop, "csv", tmp_path / "c.csv", table="broken") == 0
    with pytest.raises(pipeline.InputError, match="No page was rendered"):
        pipeline.export(shop, "csv", tmp_path / "d.csv", table="script_errors")

    pipeline.export(shop, "junit", tmp_path / "a.xml")
    suite = etree.parse(tmp_path / "a.xml").find("testsuite")
    failed = {"missing_anchors", "malformed_links", "hreflang", "invalid_json_ld", "soft_404s"}
    assert set(suite.xpath("*[failure]/@name")) == failed and suite.get("failures") == "5"
    assert "script_errors" in suite.xpath("*[skipped]/@name")

    pipeline.export(shop, "graphml", tmp_path / "a.graphml")
    node = nx.read_graphml(tmp_path / "a.graphml").nodes[f"{shop.url}/fr"]
    assert node["label"] == "The page fr" and node["bytes"] > 0 and "size" not in node


def test_a_sitemap_lists_what_can_be_indexed(shop, tmp_path, monkeypatch):
    def texts(name, tag):
        return [each.text for each in etree.parse(tmp_path / name).iter(f"{{*}}{tag}")]

    assert pipeline.export(shop, "sitemap", tmp_path / "one.xml") == 14
    left_out = {shop.url + path for path in ("/hidden", "/variant", "/typo", "/moved")}
    assert left_out.isdisjoint(texts("one.xml", "loc"))
    assert set(texts("one.xml", "lastmod")) == {"2026-01-02"}
    monkeypatch.setattr(sitemap_export, "_MAX_URLS", 10)
    pipeline.export(shop, "sitemap", tmp_path / "map.xml")
    assert texts("map.xml", "loc") == [f"{shop.url}/map-{n}.xml" for n in (1, 2)]
    assert texts("map-1.xml", "loc") + texts("map-2.xml", "loc") == texts("one.xml", "loc")


def test_a_severity_can_be_the_gate(shop):
    done = wavecrawl("audit", shop.path, "--fail-on", "errors")
    assert done.returncode == 1 and "2 missing_anchors" in done.stderr and "thin" not in done.stderr


def test_the_browsers_page_is_what_is_checked(crawl, host, out):
    mend = "document.querySelector('a').href = 'mailto:a@b.c'"
    host.routes = {
        "/": page(
            "/mail", "/like", "/blank", "/app", "/made#late", "/cdn-cgi/l/email-protection#a1"
        ),
        "/mail": scripted(mend, "/obscured", "/dead"),
        "/like": scripted(mend, "/obscured"),
        "/blank": reply("<title>App</title><div></div><script>0</script>"),
        "/app": reply("<body><script>document.body.innerHTML = '<h1>404</h1>'</script>"),
        "/made": scripted("document.title = 'Made'; document.querySelector('p').id = 'late'"),
    }
    crawl(render="auto", render_pattern="/(mail|blank|app|made)")
    findings = pipeline.audit(out)
    assert [row[0] for row in rows(findings["broken"], host.url)] == ["/dead"]
    assert [row[:2] for row in rows(findings["soft_404s"], host.url)] == [
        ["/app", "it says '404'"],
        ["/blank", "the browser shows nothing"],
    ]
    assert findings["missing_anchors"].empty
    facts = pipeline.open(out).facts().set_index("url")
    assert facts.changed_by_scripts[f"{host.url}/made"] == "title"


def test_x_default_may_redirect_and_a_country_is_no_language(crawl, host, out):
    named = {"x-default": "/choose", "de": "/choose", "jp": "/", "en-EU": "/", "ja-JP": "/"}
    head = "".join(translation(*each) for each in named.items())
    host.routes = {"/": sound("home", head=head), "/choose": redirect("/", 302)}
    crawl()
    assert list(pipeline.audit(out)["hreflang"].language) == ["de", "jp", "en-EU"]


def test_a_long_error_page_is_told_from_an_article(crawl, host, out):
    host.routes = {"/": page("/offers", "/status")} | {
        path: sound(path, title=f"{words} | Site", h1=f"<h1>{words}</h1>", words=300)
        for path, words in (("/offers", "Page not found"), ("/status", "404 Not Found"))
    }
    crawl()
    assert list(pipeline.audit(out)["soft_404s"].url) == [f"{host.url}/offers"]


def test_mixed_content(crawl, serve, out, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    secure, plain = serve(tls=context), serve()
    authority.issue_cert(secure.address).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secure.routes = {
        "/": page(
            plain.url,
            extra=f"<script src={plain.url}/a.js></script><link rel=stylesheet href=/s>"
            f"<iframe src={plain.url}/c></iframe><iframe src=/s></iframe>"
            f"<link rel=license href={plain.url}/d><q cite={plain.url}/e>x</q>",
        ),
        "/s": reply(f"p {{ background: url({plain.url}/b.png) }}", kind="text/css"),
    }
    crawl(secure.url, ca_file=tmp_path / "ca.pem")
    found = rows(pipeline.audit(out)["mixed_content"], plain.url)
    assert [row[:2] for row in found] == [["/a.js", "script"], ["/b.png", "image"], ["/c", "frame"]]
