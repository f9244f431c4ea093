"""A column or table that is only declared in core/schemas.py works in the folders of any format."""

import contextlib
import importlib
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline import InputError
from pipeline.core import schemas
from pipeline.core.messages import Job
from pipeline.store import inventory, layout, parts
from pipeline.store.disk import Disk
from pipeline.store.reader import FolderReader
from pipeline.store.responses import StoredResponses
from pipeline.store.store import Commit, Store

FRONT = "http://fixture.test/"
WIDENED = ("pages", "links", "bodies")
NEW_COLUMNS = ["new_first", "new_middle", "new_last"]
NEW_TABLE = pa.schema([("note", pa.string()), ("task", pa.uint32())])


@contextlib.contextmanager
def declared(tables=WIDENED):
    """Give some tables a first, a middle and a last column, and add the table `notes`."""
    try:
        with pytest.MonkeyPatch.context() as patch:
            for table in tables:
                schema = schemas.PUBLIC[table].insert(0, pa.field("new_first", pa.string()))
                schema = schema.insert(3, pa.field("new_middle", pa.list_(pa.string())))
                schema = schema.append(pa.field("new_last", pa.int32()))
                patch.setitem(schemas.PUBLIC, table, schema)
                patch.setattr(schemas, table.upper(), schema)
            patch.setitem(schemas.PUBLIC, "notes", NEW_TABLE)
            importlib.reload(layout)  # which reads the declarations as it is imported
            yield
    finally:
        importlib.reload(layout)


@pytest.fixture(params=["format-1", "format-2"])
def files(request, out):
    shutil.copytree(Path(__file__).with_name(request.param), out)
    return Disk(out)


@contextlib.contextmanager
def writing(files):
    with contextlib.closing(Store(files)) as store:
        store.begin()
        yield store


def rows(files, table):
    return FolderReader(files).table(table).to_pylist()


def widened(old_rows):
    return [row | dict.fromkeys(NEW_COLUMNS) for row in old_rows]


def front_response(files):
    stored = StoredResponses(FolderReader(files))
    return stored.response(Job(0, FRONT, FRONT), stored.find(FRONT))


def test_an_older_folder_reads_them_as_null_and_empty(files):
    before = {table: rows(files, table) for table in WIDENED}
    response = front_response(files)
    with declared():
        reader = FolderReader(files)
        reader.check()
        inventory.check_folder(files)
        for table in WIDENED:
            assert reader.table(table).schema == schemas.PUBLIC[table]
            assert rows(files, table) == widened(before[table])
        assert reader.table("pages", ["new_last"]).to_pydict() == {"new_last": [None] * 4}
        assert reader.table("notes") == NEW_TABLE.empty_table()
        assert front_response(files) == response


def test_begin_upgrades_an_older_folder_for_any_parquet_reader(files, out):
    before = {table: rows(files, table) for table in WIDENED}
    state = FolderReader(files).state()
    with declared():
        with writing(files):
            inventory.check_folder(files)
        for table in WIDENED:
            assert pq.read_table(out / table).schema == schemas.PUBLIC[table]
            assert pq.read_table(out / table).to_pylist() == widened(before[table])
        assert pq.read_table(out / "notes") == NEW_TABLE.empty_table()
        assert FolderReader(files).state() == state


def test_a_new_table_alone_is_added_and_then_watched(files):
    with declared(tables=()):
        with writing(files):
            pass
        files.remove(layout.part_name("notes", 0))
        with pytest.raises(InputError, match=r"notes/part-00000000\.parquet is missing"):
            inventory.check_folder(files)


def test_rows_are_added_replaced_and_corrected_by_name(files):
    front, *others = sorted(rows(files, "pages"), key=lambda row: row["depth"])
    moved = others[-1]
    with declared(), writing(files) as store:
        commit = Commit(state=store.state)
        commit.forget("pages", [front["task"]])
        # The columns are in another order than the schema's, and most are left out.
        filled = {"new_last": [7, 8], "task": [front["task"], 99], "new_middle": [["a"], []]}
        commit.rows["pages"].append(pa.table(filled))
        commit.rows["notes"].append(pa.table({"task": [99], "note": ["hello"]}))
        path = {"parent": "elsewhere", "depth": 5, "task": moved["task"]}
        schema = pa.schema([schemas.PAGES.field(name) for name in path])
        commit.paths = pa.Table.from_pylist([path], schema)
        store.commit(commit)
        inventory.check_folder(files)
        pages = {row["task"]: row for row in rows(files, "pages")}
        assert len(pages) == 5
        assert (pages[front["task"]]["new_middle"], pages[99]["new_last"]) == (["a"], 8)
        assert [pages[moved["task"]]] == widened([moved | path])
        assert rows(files, "notes") == [{"note": "hello", "task": 99}]


def test_a_column_that_is_not_declared_is_not_dropped_in_silence(files):
    with writing(files) as store:
        commit = Commit(state=store.state)
        commit.rows["pages"].append(pa.table({"task": [99], "colour": ["red"]}))
        with pytest.raises(ValueError, match="the schema of pages lacks colour"):
            store.commit(commit)


def test_an_upgrade_that_is_cut_off_is_completed_by_the_next(files, monkeypatch):
    monkeypatch.setattr(parts, "_OPEN_BYTES_OTHERWISE", 1)  # so that each commit adds a part
    with writing(files) as store:
        for task_id in range(100, 120):
            commit = Commit(state=store.state)
            commit.rows["pages"].append(pa.table({"task": [task_id]}))
            store.commit(commit)
    before = rows(files, "pages")

    class CutOff(Store):
        def commit(self, commit):
            super().commit(commit)
            raise KeyboardInterrupt

    with declared():
        with contextlib.closing(CutOff(files)) as store, pytest.raises(KeyboardInterrupt):
            store.begin()
        assert {parts.lacks_columns(files, "pages", number) for number in (0, 20)} == {True, False}
        assert rows(files, "pages") == widened(before)
        with writing(files):
            assert not any(parts.lacks_columns(files, "pages", number) for number in range(21))


def test_a_folder_still_resumes_when_the_declarations_are_taken_back(files):
    before = rows(files, "pages")
    with declared(), writing(files):
        pass
    with writing(files) as store:
        store.commit(Commit(state=store.state))
        inventory.check_folder(files)
    assert rows(files, "pages") == before
