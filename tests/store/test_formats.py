"""Crawl folders as earlier releases wrote them. Never regenerate one; add one for a new format.

Each is SITE crawled with `render="all", max_pages=4, sitemaps=True, per_host=1`. The site
is reached through a proxy, so that its URLs hold no port that may be taken.
"""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import pipeline
from tests.support.runs import Stored
from tests.support.web import page, redirect, reply, scripted, sitemap, text

BASE = "http://fixture.test"
SITE = {
    "/robots.txt": text("User-agent: *\nDisallow: /shut"),
    "/sitemap.xml": reply(sitemap(f"{BASE}/listed"), kind="text/xml"),
    "/": scripted("add('/scripted')", "/shut", "/old", "/gone", "http://outside.test/"),
    "/listed": page(title="Listed"),
    "/old": redirect("/new"),
    "/new": page("/", "/deep", title="Café"),
    "/deep": page(),
    "/scripted": page(),
}
ROUTES = {BASE + path: response for path, response in SITE.items()}


@pytest.mark.parametrize("fixture", ["format-1", "format-2"])
def test_a_stored_folder_opens_and_resumes(crawl, host, out, tmp_path, fixture):
    shutil.copytree(Path(__file__).with_name(fixture), out)
    opened, stored = pipeline.open(out), Stored(out, BASE)
    before = stored.pages()
    assert before.keys() == {"/", "/listed", "/old", "/gone"}
    assert (len(opened.pages), len(opened.links), len(opened.renders)) == (4, 5, 2)
    assert opened.links.compute().unsafe.isna().all()
    assert len(opened.sql("from links where unsafe is null")) == 5
    assert opened.externals.compute().empty
    assert opened.status()["state"] == "at page limit"
    assert "robots.txt disallows it" in opened.why(f"{BASE}/shut")
    assert stored.screenshot("/").size == (1024, 768)
    assert os.path.getsize(pipeline.graph.draw(opened, tmp_path / "site.pdf")[0])

    host.routes = ROUTES
    settings = {"render": "all", "sitemaps": True, "proxy": host.url, "max_pages": None}
    crawl(BASE, **settings)
    assert not {BASE + name for name in before} & {hit.path for hit in host.log}
    crawl(BASE, out=tmp_path / "fresh", **settings)
    assert stored.content() == Stored(tmp_path / "fresh", BASE).content()
    assert "unsafe" in pd.read_parquet(out / "links")
