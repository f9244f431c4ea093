"""Records become one table, and stored pages can be handled again."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given as for_any
from hypothesis import strategies as st

import pipeline
from pipeline import Record, Task
from pipeline.core import values
from pipeline.store.columns import Column
from tests.support.runs import Stored, wait_until, wavecrawl
from tests.support.web import fan, page, scripted, slow

NAMES = st.sampled_from(["a", "b", "$date"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
    | st.dates() | st.datetimes() | st.datetimes(timezones=st.just(UTC))
    | st.decimals(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner),
    max_leaves=8,
)  # fmt: skip


def table_of(records):
    column = Column(is_record=True)
    for record in records:
        column.see(record, "a task")
    schema = pa.schema(list(column.arrow_type()))
    return pa.Table.from_pylist(list(map(column.fit, records)), schema), column.clashes()


@for_any(st.lists(VALUES, min_size=1, max_size=4))
def test_any_values_are_stored_and_fit_one_table(some):
    records = [{"field": value} for value in some]
    assert [values.loads(values.dumps(record)) for record in records] == records
    table, _ = table_of(records)
    assert table["field"].is_null().to_pylist() == [value is None for value in some]


def test_types():
    row = {"n": 1, "big": 2**70, "price": Decimal("1.50"), "day": date(2020, 1, 2), "raw": b"\0"}
    row |= {"at": datetime(2020, 1, 2, tzinfo=UTC), "nested": {"list": [{"a": 1}]}}
    table, clashes = table_of([row, {"n": 0.5, "nested": {"late": True}}])
    assert table.to_pylist()[0] == row | {"nested": {"list": [{"a": 1}], "late": None}}
    assert not clashes
    many, _ = table_of([{"needs": {f"package {n}": "^1"}} for n in range(300)])
    assert many["needs"][299].as_py() == [("package 299", "^1")]


def test_late_fields_and_keyed_records(crawl, host, handlers, given, out):
    host.routes |= {f"/{n}": slow(random.Random(n).random() / 5, page()) for n in range(9)}

    @handlers.on("part")
    def part(page):
        n = page.task.data
        yield Record("plain", {"n": n} | ({"late": "here"} if n == 8 else {}))
        yield Record(
            "keyed",
            {"id": n % 2, "all": [n], "last": n, f"only{n}": None, "by": {str(n): n}},
            key="id",
        )

    crawl(handlers=given(*(Task(f"/{n}", handler="part", data=n) for n in range(9))), per_host=9)
    assert pd.read_parquet(out / "records/plain").late.count() == 1
    even, odd = pipeline.open(out).records("keyed").compute().to_dict("records")
    assert (list(even["all"]), even["last"], odd["by"]["3"]) == ([0, 2, 4, 6, 8], 8, 3)
    with pytest.raises(pipeline.InputError, match="only keyed, plain"):
        pipeline.open(out).records("other")


def test_a_clash_names_the_field_and_loses_nothing(crawl, given, stored):
    handlers = given(Record("r", {"cost": {"net": 1}}), Record("r", {"cost": {"net": "free"}}))
    with pytest.raises(
        pipeline.WavecrawlError, match=r"'cost\.net' is a number from http.* and text"
    ):
        crawl(handlers=handlers, strict=True)
    assert stored.records("r") == [{"cost": {"net": "1"}}, {"cost": {"net": "free"}}]


def test_a_clash_within_a_key_and_a_missing_time(crawl, given, stored):
    fragments = [{"v": ["a"], "at": pd.NaT}, {"v": "b"}, {"v": "c"}]
    handlers = given(*(Record("r", {"k": 1} | each, key="k") for each in fragments))
    with pytest.raises(pipeline.WavecrawlError, match="'v' is a list and text for"):
        crawl(handlers=handlers, strict=True)
    [record] = stored.records("r")
    assert (record["at"], [letter for letter in record["v"] if letter.isalpha()]) == (
        None,
        list("abc"),
    )


def test_records_can_be_read_before_a_run_has_ended(start, host, out, tmp_path):
    host.routes |= fan(300, slow(0.1, page()))
    (tmp_path / "site.py").write_text(
        "from pipeline import *\nhandlers = Handlers()\nhandlers.on('default')(lambda page: "
        "[Record('r', {'id': 1, 'urls': [page.url]}, key='id'), *map(Task, page.links)])"
    )
    run = start("--handlers", tmp_path / "site.py")
    wait_until(lambda: len(Stored(out).rows(".wavecrawl/records")) > 3)
    assert pipeline.open(out).status()["running"]
    run.kill()
    [urls] = pipeline.open(out).records("r").urls.compute()
    assert len(urls) > 3
    assert not (out / "records").exists()


def test_map_runs_a_function_over_stored_pages(crawl, client, host, out):
    host.routes |= fan(3, page(title="Leaf")) | {"/2": page("/gone", title="Last")}
    crawl()
    asked, stored = len(host.log), pipeline.open(out)
    assert stored.map(lambda page: page.title, client) == ["Page", "Leaf", "Leaf", "Last"]
    assert stored.map(lambda page: (yield len(page.links))) == [[3], [0], [0], [1]]
    with pytest.raises(ZeroDivisionError, match=f"on the page {host.url}/0"):
        stored.map(lambda page: 1 / len(page.links), client)
    assert len(host.log) == asked


def test_the_map_command_fixes_an_extraction(crawl, host, stored, out, tmp_path):
    host.routes |= {
        "/": page("/a", "/app"),
        "/a": page("/b", title="A"),
        "/app": scripted("document.title = 'App'"),
        "/b": page(title="B"),
    }
    code = (
        "from pipeline import *\nhandlers = Handlers()\n"
        "handlers.on('default')(lambda p: "
        "[Task(u, handler='item', render='app' in u) for u in p.links])\n"
        "handlers.on('item')(lambda p: {})"
    )
    (file := tmp_path / "site.py").write_text(code.format("Record('old', {'x': 1 / len(p.links)})"))
    before = crawl(handlers=file).pages()
    assert "ZeroDivisionError" in before["/app"]["error"]
    file.write_text(
        code.format("[Record('new', {'t': p.title}), *(Task(u, handler='item') for u in p.links)]")
    )
    asked, bodies, result = len(host.log), stored.rows("bodies"), wavecrawl("map", out, file)
    assert (result.returncode, len(host.log), stored.rows("bodies")) == (0, asked, bodies)
    assert "3 done, 0 failed, 1 waiting" in result.stderr
    assert (stored.records("old"), stored.records("new")) == ([], [{"t": "A"}, {"t": "App"}])
    assert stored.pages()["/a"] == before["/a"]
    assert crawl(handlers=file).records("new")[-1] == {"t": "B"}
    assert len(stored.links()) == 3
