"""Sitemaps are read in every form that sites serve, and within bounds."""

import gzip
from unittest import mock
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core import limits, urls
from pipeline.steps.extract import sitemaps
from tests.support.web import sitemap

A, B = "http://a.test/a", "http://a.test/b?x=1&copy=2"


def read(body):
    return sitemaps.read("http://a.test/map", body.encode() if isinstance(body, str) else body)


@pytest.mark.parametrize(
    "body",
    [
        sitemap(A, escape(B)),
        b"\n\n" + sitemap(f"\n {A}\n", B),
        sitemap("/a", f"<![CDATA[{B}]]>", A),
        sitemap(A, B).decode().encode("utf-16"),
        gzip.compress(sitemap(A, B)),
        f"\ufeff{A}\r\n\r\nnot a URL\r\n{B}",
        f"<s:urlset><s:url><s:loc>{A}</s:loc></s:url><s:url><s:loc>{B}</s:loc></s:url></s:urlset>",
        f"<urlset><!-- <url><loc>/no</loc></url> --><url><loc>{A}</loc><image:image><image:loc>/no"
        f"</image:loc></image:image></url><url><image><loc>/no</loc></image><loc>{B}</loc></url>",
        f"<rss><channel><link>/no</link><item><link>{A}</link></item><item><link>{B}</link></item>",
        f'<feed><entry><link href="{A}"/><link rel="edit" href="/no"/></entry>'
        f"<entry><link href='{escape(B)}'/></entry></feed>",
    ],
)
def test_spellings_of_one_sitemap(body):
    assert read(body) == sitemaps.Sitemap([A, B])


def test_an_index():
    assert read(sitemap(A, tag="sitemap", root="sitemapindex")) == sitemaps.Sitemap([A], True)


def test_an_error_page_is_no_sitemap():
    assert read("<!doctype html><html><loc>/a</loc>").error == "it is an HTML page"


def test_a_file_cut_short_keeps_its_start():
    found = read(gzip.compress(sitemap(*(f"/{n}" for n in range(50_000))))[:-5000])
    assert 10_000 < len(found.urls) < 50_000
    assert found.error


@pytest.mark.long
def test_size_is_bounded():
    member = gzip.compress(b"<!--" + b" " * 500_000 + b"-->")
    found = read(gzip.compress(sitemap(A)) + member * 20_000)  # 10 GB
    assert found.urls == [A]
    assert "larger than" in found.error


def test_entries_are_bounded(monkeypatch):
    assert "an entry of more than" in read(sitemap("x" * 3_000_000)).error
    monkeypatch.setattr(limits, "SITEMAP_URLS", 1)
    assert read(sitemap(A, B)) == sitemaps.Sitemap([A], error="it lists more than 1 URLs")


@given(st.lists(st.text("ab&<>;#é/?=", max_size=8), max_size=10), st.integers(40, 90))
def test_the_size_of_the_pieces_does_not_matter(paths, piece):
    listed = [f"http://a.test/{path}" for path in paths]
    with mock.patch.object(sitemaps, "_PIECE_BYTES", piece):
        found = read(sitemap(*map(escape, listed)))
    assert found == sitemaps.Sitemap(list(dict.fromkeys(map(urls.absolute, listed))))


@given(
    st.lists(
        st.sampled_from([b"<urlset>", b"<loc>", b"</loc>", b"<", b">", b"\x1f\x8b"]) | st.binary()
    )
)
def test_any_bytes_give_only_urls(pieces):
    assert all(urls.absolute(url) == url for url in read(b"".join(pieces)).urls)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "before",
    [
        "",
        "<!-- made by a plug-in -->",
        "Deprecated: unexpected '<' in /srv/map.php, see http://php.test/\nhttp://php.test/\n",
        "<br />\n<b>Warning</b>:  No $a in <b>/srv/map.php</b> on line <b>3</b><br />\n\ufeff",
    ],
)
def test_a_sitemap_is_known_and_read_behind_a_warning(before, encoding, pack):
    for body in (sitemap(A), sitemap(A, tag="sitemap", root="sitemapindex")):
        body = pack((before + body.decode()).encode(encoding))
        assert sitemaps.is_sitemap(body)
        assert read(body).urls == [A]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\x1f\x8b broken",
        b"<!DOCTYPE html>" + sitemap(A),
        b"<html><body><pre>" + sitemap(A),
        b"<title>How to</title><textarea>" + sitemap(A),
        b"<!-- <urlset> --><p>",
        escape(sitemap(A).decode()).encode(),
        b"<?xml version='1.0'?><rss><channel>",
    ],
)
def test_what_only_quotes_a_sitemap_is_none(body):
    assert not sitemaps.is_sitemap(body)
