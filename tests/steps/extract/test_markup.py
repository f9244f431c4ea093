"""A page's links, title and directives are read as a browser would, whatever its bytes are."""

import html
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core import limits, urls
from pipeline.core.links import LinkPolicy
from pipeline.core.parameters import ParameterRules
from pipeline.steps.extract import markup
from pipeline.steps.extract.page_reader import PageReader
from tests.support.web import anchors

SITE = "http://a.test"


def read(body, content_type="text/html", **headers):
    data = body.encode() if isinstance(body, str) else body
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    reader = PageReader("Wavecrawl/1")
    return reader.read(f"{SITE}/dir/page", {"content-type": content_type} | headers, data)


def targets(page):
    return [target.removeprefix(SITE) for target in page.links]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<!-- <base href="/old/"> --><a href=a>', ["/dir/a"]),
        (f"<a href=a><!--{'x' * 6000}--><base target=x><base href=/b/><base href=/c/>", ["/b/a"]),
        ("<base href='http://['><a href=a>", ["/dir/a"]),
        (anchors("\n  /a ", "/b\n/c", "\\d\\e", "//A.TEST:80/f"), ["/a", "/b/c", "/d/e", "/f"]),
        (anchors("http://[x", "javascript:void(0)", "tel:1", "file:///x", "/a"), ["/a"]),
        (anchors("", "#top", "?q=1"), ["/dir/page", "/dir/page?q=1"]),
        (anchors("/a?x=1&amp;copy=2&copy=3"), ["/a?x=1&copy=2&copy=3"]),
        (anchors("/é ü?é"), ["/%C3%A9%20%C3%BC?%C3%A9"]),
        (anchors("http://me:word@a.test/a"), ["/a"]),
        ("<iframe src=/i></iframe><map><area href=/m></map><A HREF=/u>", ["/i", "/m", "/u"]),
        ("<frameset><frame src=/f></frameset>", ["/f"]),
        ("<svg><a xlink:href=/s></a></svg>", ["/s"]),
        ("<meta content='0; URL=next' http-equiv=Refresh>", ["/dir/next"]),
        (
            "<meta http-equiv=refresh content=\"5,url='/q'\"><meta http-equiv=refresh content=9>",
            ["/q"],
        ),
        ("<script>'<a href=/no>'</script><textarea><a href=/nor></textarea>", []),
        ("<template><a href=/no></a></template><noscript><a href=/a></a></noscript>", ["/a"]),
        ("<html><body></body></html><a href=/after>", ["/after"]),
        ("<p>\x00<a href=/a>", ["/a"]),
        ("", []),
        ("<!-- nothing -->", []),
    ],
    ids=lambda value: str(value)[:40],
)
def test_links(body, expected):
    assert targets(read(body)) == expected


@pytest.mark.parametrize("filler", ["<div>" * 600, "<b>" * 50_000, "x" * 12_000_000], ids=len)
def test_no_depth_or_length_hides_a_link(filler):
    page = read(f"<title>T</title><a href=/a>first</a>{filler}<a href=/b>last</a>")
    assert (page.title, targets(page), page.links[f"{SITE}/b"][0]) == ("T", ["/a", "/b"], "last")


def test_xhtml_may_close_any_tag_in_itself():
    body = '<?xml version="1.0" encoding="UTF-8"?><html xmlns="http://www.w3.org/1999/xhtml">'
    body += '<head><title/><script src="s.js"/></head><body><iframe src="/i"/><a href="/a">x</a>'
    assert targets(read(body + "</body></html>", "application/xhtml+xml")) == ["/i", "/a"]


@pytest.mark.parametrize(
    ("body", "content_type", "title"),
    [
        ("<title>Привет</title>".encode("cp1251"), "text/html; charset=windows-1251", "Привет"),
        ("<title>Żółw</title>".encode("utf-8-sig"), "text/html; charset=cp1251", "Żółw"),
        ("<title>Żółw</title>".encode("utf-16"), "text/html", "Żółw"),
        ("<meta charset=shift_jis><title>日本</title>".encode("sjis"), "text/html", "日本"),
        (b"<title>\x93a\x94</title>", "text/html; charset=ISO-8859-1", "“a”"),
        ("<title>Café</title>".encode(), "text/html; charset=nonsense", "Café"),
        (b"<svg><title>icon</title></svg><title>\n A &amp;\n B </title>", "text/html", "A & B"),
    ],
)
def test_titles(body, content_type, title):
    assert read(body, content_type).title == title


def test_a_query_is_sent_in_the_encoding_of_its_page():
    page = read("<a href='/é?é&#26085;'>".encode("cp1252"), "text/html; charset=cp1252")
    assert targets(page) == ["/%C3%A9?%E9%26%2326085%3B"]


def test_links_to_one_target_are_one():
    page = read("<a rel=nofollow href=/a><img alt=Logo></a><a href=/a#x>Home</a>")
    assert page.links == {f"{SITE}/a": ("Logo", False)}


@pytest.mark.parametrize(
    ("header", "nofollow"),
    [
        ("noindex, NOFOLLOW", True),
        ("wavecrawl: none", True),
        ("otherbot: nofollow", False),
        ("max-image-preview: none", False),
        ("unavailable_after: 25 Jun 2030 15:00:00 PST, nofollow", True),
    ],
)
def test_x_robots_tag(header, nofollow):
    assert read("", x_robots_tag=header).nofollow == nofollow


@pytest.mark.parametrize(
    ("content_type", "body", "is_html"),
    [
        ("application/zip", b"<a href=x>", False),
        ("text/plain", b"<html>", False),
        ("text/plain, TEXT/HTML; charset=x", b"", True),
        ("", b"\n<!DOCTYPE HTML>", True),
        ("", b"%PDF-", False),
    ],
)
def test_what_is_html(content_type, body, is_html):
    assert markup.is_html(markup.media_type({"content-type": content_type}), body) == is_html


def test_links_per_page_are_bounded():
    page = read(anchors(*range(limits.LINKS_PER_PAGE + 5)))
    assert (len(page.links), page.cut_short) == (limits.LINKS_PER_PAGE, True)


PIECES = [
    "<a href=",
    "<base href=",
    "<title>",
    "</a>",
    ">",
    "'",
    "<!--",
    "<svg>",
    "&#0;",
    "//",
    "@",
]


@given(st.lists(st.sampled_from([piece.encode() for piece in PIECES]) | st.binary(max_size=6)))
def test_any_bytes_give_only_urls_in_their_stored_form(pieces):
    for target in read(b"<a href=/first></a>" + b"".join(pieces)).links:
        assert urls.absolute(target) == target
        assert not {" ", "#"} & set(target)


@given(st.lists(st.text(st.characters(exclude_categories=["C"])), max_size=8))
def test_a_page_gives_what_its_hrefs_resolve_to(hrefs):
    page = read(anchors(*map(html.escape, hrefs)))
    assert page.links.keys() == set(map(urls.resolver(f"{SITE}/dir/page"), hrefs)) - {None}


def test_a_remembered_link_holds_only_where_it_leads_to_the_same_place():
    hrefs = ["/a", "b", "../c", "?d", "", "http:?e", "//b.test/f", "/g?é", "/h?utm_id=1", "/i#j"]
    pages = ["/", "/x", "/x?y", "/dir/x", "/dir/y", "/dir/sub/", ":81/dir/x", ".other/dir/x"]
    reader = PageReader("Wavecrawl/1", LinkPolicy(parameters=ParameterRules(drop=("utm_*",))))
    for path, encoding in itertools.product(2 * pages, ["utf-8", "cp1252"]):
        headers = {"content-type": f"text/html; charset={encoding}"}
        page = reader.read(SITE + path, headers, anchors(*hrefs).encode(encoding))
        written = {}
        resolve = reader.policy.resolver(SITE + path, encoding, written)
        assert list(page.links) == list(dict.fromkeys(map(resolve, hrefs)))
        assert page.written == written != {}


def test_a_page_that_says_nofollow_does_not_mark_the_same_link_elsewhere():
    assert read("<meta name=robots content=nofollow><a href=/same>text</a>").followed == []
    assert read("<a href=/same>text</a>").followed == [f"{SITE}/same"]
