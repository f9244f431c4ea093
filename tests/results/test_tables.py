"""A table or a column that `schemas.PUBLIC` gains reaches every reader with no further edit."""

import json

import networkx as nx
import pyarrow as pa
import pytest

import pipeline
from pipeline.core import schemas
from pipeline.results.analysis.checks.site import Site
from pipeline.results.analysis.status import summary
from pipeline.results.analysis.web import read_web
from pipeline.store import layout
from pipeline.store.disk import Disk
from pipeline.store.store import Commit, Store
from tests.results.conftest import SITE

ICONS = pa.schema([("url", pa.string()), ("image", pa.binary()), ("task", pa.uint32())])


@pytest.fixture
def declare(monkeypatch):
    def add(name, schema):
        monkeypatch.setitem(schemas.PUBLIC, name, schema)
        monkeypatch.setitem(layout.SCHEMAS, name, schema)  # which copies PUBLIC on import

    return add


def test_a_new_table(make_crawl, declare, tmp_path):
    older = make_crawl({"/": {}})
    declare("icons", ICONS)
    row = {"url": SITE, "image": b"\xff", "task": 0}
    commit = Commit()
    commit.rows["icons"].append(pa.Table.from_pylist([row], ICONS))
    store = Store(Disk(tmp_path / "newer"))
    store.begin()
    try:
        store.commit(commit)
    finally:
        store.close()

    for crawl, rows in ((older, []), (pipeline.open(tmp_path / "newer"), [row])):
        assert crawl.table("icons").compute().to_dict("records") == rows
        assert len(crawl.sql("select url from icons")) == len(rows)
        assert pipeline.export(crawl, "csv", tmp_path / "icons.csv", table="icons") == len(rows)
        assert ",icons}" in summary(crawl.status(), "out")
    with pytest.raises(pipeline.InputError, match=r"no table 'icon', only pages, .*icons"):
        older.table("icon")


@pytest.mark.parametrize(
    ("column_type", "value", "in_graph"),
    [(pa.bool_(), True, True), (pa.list_(pa.string()), ["A"], '["A"]')],
)
def test_a_new_column(make_crawl, declare, tmp_path, column_type, value, in_graph):
    older = make_crawl({"/": {}})
    declare("pages", schemas.PUBLIC["pages"].append(pa.field("extra", column_type)))
    newer = make_crawl({"/": {"extra": value}})

    for crawl, is_filled in ((older, False), (newer, True)):
        site = Site(crawl.reader, read_web(crawl.reader))
        for pages in (crawl.pages.compute(), crawl.sql("from pages"), site.pages):
            assert list(pages.extra.notna()) == [is_filled]
        pipeline.export(crawl, "jsonl", tmp_path / "pages")
        assert json.loads((tmp_path / "pages").read_text())["extra"] == (
            value if is_filled else None
        )
        pipeline.export(crawl, "graphml", tmp_path / "graph")
        node = nx.read_graphml(tmp_path / "graph").nodes[f"{SITE}/"]
        assert node.get("extra") == (in_graph if is_filled else None)
