"""A site with one of each fault, among pages that only look as if they had one."""

import gzip
import random

import pytest

import pipeline
from tests.support.web import Host, anchors, redirect, reply, sitemap, slow, text

_WORDS = [f"w{n}" for n in range(3000)]
HOSTILE = "=1+1 </script><img src=x onerror=window.hit=1>"


def prose(seed, count=200):
    return " ".join(random.Random(seed).choices(_WORDS, k=count))


def article(name, *hrefs, title="", about="", head="", words=None, more="", header=b""):
    """Most of its text is a template's, which no element marks as such."""
    title = "" if title is None else f"<title>{title or name}</title>"
    about = "" if about is None else f'<meta name="Description" content="{about or name}">'
    body = f"<div>{prose('template', 900)}</div><p>{words or prose(name, 100)}</p>"
    return reply(
        f"<!doctype html>{title}{about}{head}{body}{anchors('/', *hrefs)}{more}", head=header
    )


def canonical(href):
    return f'<link rel="canonical" href="{href}">'


NOINDEX = '<meta name="robots" content="noindex, follow">'


def planted(url, outside, dead):
    script = "<script>document.write('<a href=/hidden></a>')</script>"
    shell = reply(
        "<meta name=description content=app><title>App</title><script>/* an app */</script>"
    )
    pages = {
        "/links": article("links", "/gone", "/to-gone", "/error", "/hop1", "/one-hop", "/tick"),
        "/outside": article(
            "outside",
            *(f"{outside}/{name}" for name in ("fine", "large", "moved", "rebuff", "shut", "skip")),
            *(f"{dead}/{name}" for name in "ab"),
            more=f'<a rel=nofollow href="{outside}/gone">x</a>',
        ),
        "/untitled": article("untitled", title=None),
        "/twin1": article("twin1", title="Twin"),
        "/twin2": article("twin2", title="Twin"),
        "/undescribed": article("undescribed", about=None),
        "/alike1": article("alike1", about="Alike"),
        "/alike2": article("alike2", about="Alike"),
        "/copy1": article("copy"),
        "/copy2": article("copy"),
        "/near1": article("near1", words=prose("near", 400)),
        "/near2": article("near2", words=prose("near", 400) + " and one more line"),
        "/half": article("half", words=prose("near", 200) + " " + prose("other")),
        "/proper": article("proper", "/proper?sort=1", head=canonical("/proper")),
        "/hidden-fine": article("hidden-fine", title=None, about=None, head=NOINDEX),
        "/for-another-bot": article(
            "bot", head=canonical("/for-another-bot"), header=b"X-Robots-Tag: otherbot: noindex\r\n"
        ),
        "/both": article("both", head=NOINDEX + canonical("/proper")),
        "/to-broken": article("to-broken", head=canonical("/gone")),
        "/to-redirect": article("to-redirect", head=canonical("/one-hop")),
        "/to-noindex": article("to-noindex", head=canonical("/hidden-fine")),
        "/to-chain": article("to-chain", head=canonical("/proper?sort=1")),
        "/two": article(
            "two", head=canonical("/two"), header=b"Link: </proper>; rel=canonical\r\n"
        ),
        "/listed-noindex": article("listed-noindex", header=b"X-Robots-Tag: noindex\r\n"),
        "/scripted": article("scripted", more=script),
        "/slow": slow(0.5, article("slow")),
        "/deep": article("deep", "/deep/er"),
        "/hostile": article("hostile", title=HOSTILE.replace("<", "&lt;")),
        "/packed": reply(
            gzip.compress(b"caf\xe9 " * 50),
            kind="text/plain",
            head=b"Content-Encoding: gzip\r\nX-Name: caf\xe9\r\n",
        ),
        "/app": shell,
    }
    listed = [url + path for path in ("/", "/orphan", "/links", "/listed-noindex", "/old-name")]
    return pages | {
        "/": article("home", *pages),
        "/sitemap.xml": reply(sitemap(*listed), kind="text/xml"),
        "/proper?sort=1": pages["/proper"],
        "/error": text("", 500),
        "/to-gone": redirect("/gone"),
        "/hop1": redirect("/hop2"),
        "/hop2": redirect("/hop3"),
        "/hop3": redirect("/proper"),
        "/one-hop": redirect("/proper"),
        "/old-name": redirect("/proper"),
        "/tick": redirect("/tock"),
        "/tock": redirect("/tick"),
        "/orphan": article("orphan", "/orphan"),
        "/hidden": article("hidden"),
        "/deep/er": article("deeper", "/deep/er/est"),
        "/deep/er/est": article("deepest"),
    }


@pytest.fixture(scope="session")
def site(client, tmp_path_factory):
    """Its crawl, with the servers as `host`, `outside` and `dead`."""
    host, dead = Host(), Host()
    dead.close()
    outside = Host(
        {
            "/robots.txt": text("User-agent: *\nDisallow: /shut"),
            "/fine": article("elsewhere", "/never"),
            "/large": text("x" * 500_000),
            "/moved": redirect("/fine"),
            "/rebuff": text("no robots", 403),
        }
    )
    host.routes = planted(host.url, outside.url, dead.url)
    flags = {"sitemaps": True, "check_external": True, "allow_private": True, "exclude": "/skip"}
    flags |= {
        "delay": 0,
        "retries": 0,
        "quiet": True,
        "out": tmp_path_factory.mktemp("site") / "crawl",
    }
    crawl = pipeline.crawl(host.url, client=client, **flags)
    crawl.host, crawl.outside, crawl.dead, crawl.flags = host, outside, dead, flags
    yield crawl
    host.close()
    outside.close()
