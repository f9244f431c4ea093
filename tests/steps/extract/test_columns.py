"""A column or a table takes one declaration and the code that fills it, and nothing else."""

import pickle

import cloudpickle
import pyarrow as pa
import pytest

from pipeline.core import schemas
from pipeline.core.messages import Job, Response
from pipeline.core.rules import HandlerCode, Orders, Pace, Rules
from pipeline.core.settings import Settings
from pipeline.steps.extract import columns, markup
from pipeline.steps.extract.batch import extract
from pipeline.steps.handling.calling import Caller

URL = "http://a.test/"
RULES = Rules(Settings(render="none"), frozenset(["a.test"]), Orders(Pace(0, 1, None, {})))


def response_with(body, content_type="text/html"):
    return Response(Job(7, URL, URL), 200, {"content-type": content_type}, body)


def first_heading(page):
    heading = page.root.find(".//h1")
    return {"title": page.title, "heading": None if heading is None else markup.text_of(heading)}


@pytest.fixture
def new_column(monkeypatch):
    """Declare a column before all the others, and fill it from the HTML."""
    monkeypatch.setattr(
        schemas, "FETCHED", schemas.FETCHED.insert(0, pa.field("heading", pa.string()))
    )
    monkeypatch.setattr(columns, "from_html", first_heading)


def test_a_new_column_is_filled_or_null(new_column):
    responses = [
        response_with(b"<title>T</title><h1>High <b>tide</b></h1>"),
        response_with(b""),
        response_with(b"<h1>", "text/plain"),
    ]
    pages = extract([(response, None) for response in responses], RULES).rows["pages"]
    assert pages["heading"].to_pylist() == ["High tide", None, None]
    assert pages["title"].to_pylist() == ["T", None, None]
    assert pages["error"].null_count == 3


def test_a_new_column_is_filled_before_a_handler_can_change_the_tree(new_column):
    def handler(page):
        page.css("h1")[0].clear()

    code = HandlerCode(cloudpickle.dumps({"default": handler}), ())
    response = response_with(b"<h1>High tide</h1>")
    handled = pickle.loads(pickle.dumps(Caller(RULES, code).call(response)))
    [row] = extract([(response, handled)], RULES).rows["pages"].to_pylist()
    assert (row["heading"], row["error"]) == ("High tide", None)


def test_a_misspelt_column_is_an_error_and_no_failed_page(monkeypatch):
    monkeypatch.setattr(columns, "from_html", lambda page: {"titel": page.title})
    with pytest.raises(schemas.UnknownColumnError, match="titel"):
        extract([(response_with(b"<p>"), None)], RULES)


def test_a_new_table_is_in_every_batch(monkeypatch):
    schema = pa.schema([("text", pa.string()), ("task", pa.uint32())])
    monkeypatch.setitem(schemas.PUBLIC, "headings", schema)
    assert extract([], RULES).rows["headings"] == schema.empty_table()


def test_rows_and_columns_go_by_name():
    by_row = schemas.from_rows([{"task": 1, "url": URL}, {"task": 2}], schemas.RENDERS)
    by_column = schemas.from_columns({"task": [1, 2], "url": [URL, None]}, schemas.RENDERS)
    expected = pa.Table.from_pylist([{"url": URL, "task": 1}, {"task": 2}], schemas.RENDERS)
    assert by_row == by_column == expected
