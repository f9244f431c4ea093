"""This module runs SQL on a crawl's tables and records, through DuckDB."""

from __future__ import annotations

import contextlib
import glob
import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from pipeline.core import schemas
from pipeline.core.errors import InputError
from pipeline.results.analysis.seed_outcomes import read_seed_outcomes
from pipeline.store import layout, records
from pipeline.store.parts import read_part
from pipeline.store.reader import FolderReader

_OFFLINE = {"autoinstall_known_extensions": False}


def query(
    reader: FolderReader, text: str, parameters: Sequence[Any] | Mapping[str, Any] | None
) -> pd.DataFrame:
    """Return the result of a query. Only the tables that its text mentions are opened."""
    if not isinstance(text, str):
        raise InputError(f"sql takes a query as text, not a {type(text).__name__}")
    words = set(re.findall(r"\w+", text.lower()))
    with duckdb.connect(config=_OFFLINE) as database:  # type: ignore[arg-type]
        # A part that is replaced keeps its name, so a cache would serve its old rows.
        database.execute("set TimeZone = 'UTC'; set enable_external_file_cache = false")
        for table in words & schemas.PUBLIC.keys():
            _add_table(database, reader, table)
        if re.search(r"\b(?:from|join)\s+facts\b", text, re.IGNORECASE):
            from pipeline.results.analysis.facts import read_facts

            database.register("facts", read_facts(reader, {}))
        if re.search(r"\b(?:from|join)\s+seeds\b", text, re.IGNORECASE):
            database.register("seeds", read_seed_outcomes(reader))
        if "records" in words:
            _add_records(database, reader, text.lower())
        try:
            return database.execute(text, parameters).df()
        except duckdb.Error as error:
            raise InputError(f"the query fails: {error}") from None


def _add_table(database: duckdb.DuckDBPyConnection, reader: FolderReader, table: str) -> None:
    """Make a table known to DuckDB as a view.

    DuckDB opens a file twice, so it is given only the parts that a running crawl is unlikely to
    replace. The other parts are read into memory.
    """
    files = reader.files
    settled = 0  # how many of the first parts DuckDB reads by itself
    numbers = reader.part_numbers(table)
    if files.local_path(table) and not reader.is_running():
        settled = len(numbers)
    elif files.local_path(table) and table in ("links", "bodies"):
        settled = max(0, len(numbers) - 1)
    parts = [read_part(files, table, number) for number in numbers[settled:]]
    rows = pa.concat_tables(parts or [schemas.PUBLIC[table].empty_table()])
    database.register(f"_newest_{table}", rows)
    source = f"from _newest_{table}"
    if settled:
        paths = [glob.escape(files.locate(layout.part_name(table, n))) for n in numbers[:settled]]
        database.read_parquet(paths, union_by_name=True).create_view(f"_settled_{table}")
        # By name, so that a column which an earlier release did not write reads as null.
        source = f"from _settled_{table} union all by name {source}"
    database.execute(f'create view "{table}" as {source}')


def _add_records(database: duckdb.DuckDBPyConnection, reader: FolderReader, text: str) -> None:
    """Make a view in the schema `records` for each name of records that the query mentions."""
    database.execute("create schema records")
    published = reader.state().records
    for number, name in enumerate(published or records.names(reader.files)):
        if name.lower() not in text:
            continue
        local = reader.files.local_path(f"{layout.RECORDS}/{name}")
        if published and local:
            database.read_parquet(f"{glob.escape(local)}/part-*.parquet").create_view(f"_{number}")
        else:
            with contextlib.closing(records.Table(reader.files, name)) as table:
                database.register(f"_{number}", pa.concat_tables(table.batches()))
        database.execute(f'create or replace view records."{name}" as from _{number}')
