"""SQL on a crawl's tables, through DuckDB."""

from __future__ import annotations

import contextlib
import glob
import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from pipeline import schemas
from pipeline.errors import InputError
from pipeline.store import layout, records
from pipeline.store.reader import Reader

_OFFLINE = {"autoinstall_known_extensions": False}


def query(
    reader: Reader, text: str, parameters: Sequence[Any] | Mapping[str, Any] | None
) -> pd.DataFrame:
    if not isinstance(text, str):
        raise InputError(f"sql takes a query as text, not a {type(text).__name__}")
    words = set(re.findall(r"\w+", text.lower()))
    with duckdb.connect(config=_OFFLINE) as database:  # type: ignore[arg-type]
        # A part that is replaced keeps its name.
        database.execute("set TimeZone = 'UTC'; set enable_external_file_cache = false")
        for table in schemas.PUBLIC:
            if (local := reader.files.local_path(table)) and reader.files.names(table):
                database.read_parquet(f"{glob.escape(local)}/part-*.parquet").create_view(table)
            elif table in words:
                database.register(table, reader.table(table))
        if "records" in words:
            _add_records(database, reader, text.lower())
        try:
            return database.execute(text, parameters).df()
        except duckdb.Error as error:
            raise InputError(f"the query fails: {error}") from None


def _add_records(database: duckdb.DuckDBPyConnection, reader: Reader, text: str) -> None:
    database.execute("create schema records")
    published = reader.state().get("records", ())
    for number, name in enumerate(published or records.names(reader.files)):
        if name.lower() not in text:
            continue
        if published and (local := reader.files.local_path(f"{layout.RECORDS}/{name}")):
            database.read_parquet(f"{glob.escape(local)}/part-*.parquet").create_view(f"_{number}")
        else:
            with contextlib.closing(records.Table(reader.files, name)) as table:
                database.register(f"_{number}", pa.concat_tables(table.batches()))
        database.execute(f'create or replace view records."{name}" as from _{number}')
