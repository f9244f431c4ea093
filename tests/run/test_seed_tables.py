"""Each row of a seed table reaches its handler with its columns, and is joined to its outcome."""

import pytest

import pipeline
from pipeline import Handlers, Record
from pipeline.run.seedfiles.reading import read_seeds
from tests.support.web import page, redirect, text


@pytest.fixture
def table(host, tmp_path):
    host.routes = {"/one": page("/two"), "/two": page(), "/again": redirect("/one")}
    host.routes |= {"/a": redirect("/mid"), "/b": redirect("/mid"), "/mid": redirect("/two")}
    host.routes["/robots.txt"] = text("User-agent: *\nDisallow: /closed")
    paths = ["one", "one", "again", "a", "b", "gone", "closed"]
    rows = "".join(f"{n};{host.url}/{path};old;hunter2\n" for n, path in enumerate(paths))
    (tmp_path / "seeds.csv").write_text(f"Price list\n\nSKU;URL;Status;Password\n{rows}")
    return tmp_path / "seeds.csv"


@pytest.mark.parametrize("has_handlers", [False, True])
def test_each_row_has_an_outcome(has_handlers, table, client, host, out):
    handlers = Handlers()

    @handlers.on("default")
    def note(page):
        yield Record("rows", {"sku": page.task.data["SKU"], "asked": page.requested_url})

    settings = {"out": out, "delay": 0, "render": "none", "draw": False, "quiet": True}
    for _ in range(2):
        crawl = pipeline.crawl(
            seeds=table, client=client, handlers=handlers if has_handlers else None, **settings
        )
    rows = crawl.sql('select SKU, outcome, final_url, redirects, "Status in file" from seeds')
    assert [[*row[:2], row[2].removeprefix(host.url), *row[3:]] for row in rows.values] == [
        ["0", "done", "/one", 0, "old"],
        ["1", "done", "/one", 0, "old"],
        ["2", "done", "/one", 1, "old"],
        ["3", "done", "/two", 2, "old"],
        ["4", "done", "/two", 2, "old"],
        ["5", "done", "/gone", 0, "old"],
        ["6", "not fetched", "/closed", 0, "old"],
    ]
    assert crawl.seeds().status[5] == 404 and "Password" not in crawl.seeds()
    if has_handlers:
        joined = crawl.sql(
            "select r.sku from records.rows r join seeds s on (r.sku, asked) = (s.SKU, seed)"
        )
        assert sorted(joined.sku) == list("01234") and crawl.seeds().task[:5].is_unique
    else:
        assert host.count("/one") == host.count("/two") == 1


@pytest.mark.parametrize(
    ("content", "data"),
    [
        ("Name,Website,Note\nA,https://a.test/,\n", {"Name": "A", "Note": None}),
        ("A\thttps://a.test/\n", {"column 1": "A"}),
        ("url,x,x\nhttps://a.test/,1,2\n", {"x": "1", "x column 3": "2"}),
        ("URL\nhttps://a.test/\n", None),
    ],
)
def test_the_other_columns_are_the_data(content, data, tmp_path):
    (tmp_path / "seeds.csv").write_text(content)
    assert [seed.data for seed in read_seeds(str(tmp_path / "seeds.csv"))] == [data]


def test_a_restart_forgets_the_rows(table, crawl, out):
    crawl(seeds=table)
    crawl(restart=True)
    with pytest.raises(pipeline.InputError, match="holds no seed file"):
        pipeline.open(out).seeds()
