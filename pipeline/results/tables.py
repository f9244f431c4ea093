"""This module reads a crawl's tables and records as Dask DataFrames.

The tables and their columns come from `schemas.PUBLIC`, so a new one needs no edit here. A table
that an older folder lacks reads as empty, and such a column reads as null.
"""

from __future__ import annotations

import contextlib
import warnings
from typing import TYPE_CHECKING

import pyarrow as pa

from pipeline.core import schemas
from pipeline.core.errors import InputError
from pipeline.store import layout
from pipeline.store.reader import FolderReader

if TYPE_CHECKING:
    import dask.dataframe as dd


def schema_of(table: str) -> pa.Schema:
    """Return the columns of a public table. Raise InputError for any other name."""
    if table not in schemas.PUBLIC:
        raise InputError(f"there is no table {table!r}, only {', '.join(schemas.PUBLIC)}")
    return schemas.PUBLIC[table]


def read_table(reader: FolderReader, table: str) -> dd.DataFrame:
    import dask
    import dask.dataframe as dd
    import pandas as pd

    schema = schema_of(table)
    # Dask's conversion saves memory, but it would also turn bytes, lists and dicts into strings.
    converts_strings = not any(map(_is_bytes_or_nested, schema.types))
    frame: dd.DataFrame
    with dask.config.set({"dataframe.convert-string": converts_strings}):
        if reader.part_numbers(table):
            frame = _read_parquet(reader, table)
        else:
            frame = dd.from_pandas(schema.empty_table().to_pandas(), npartitions=1)
    for field in schema:
        if field.name not in frame.columns:  # an earlier release did not write it
            dtypes = {field.name: pd.ArrowDtype(field.type)}
            frame = frame.assign(**{field.name: None}).astype(dtypes)
    return frame


def read_records(reader: FolderReader, name: str) -> dd.DataFrame:
    """Read the records from `records/` if that is up to date, and else merge them in memory."""
    import dask
    import dask.dataframe as dd

    from pipeline.store import records

    with dask.config.set({"dataframe.convert-string": False}):
        if name in reader.state().records:
            return _read_parquet(reader, f"{layout.RECORDS}/{name}")
        names = records.names(reader.files)
        if name not in names:
            others = f"only {', '.join(names)}" if names else "nor any others"
            raise InputError(f"{reader.files} has no records named {name!r}, {others}")
        with contextlib.closing(records.Table(reader.files, name)) as table:
            for clash in table.clashes:
                warnings.warn(clash, stacklevel=3)  # at the caller of `Crawl.records`
            rows = pa.concat_tables(table.batches()).to_pandas()
        frame: dd.DataFrame = dd.from_pandas(rows, npartitions=1)
    return frame


def _read_parquet(reader: FolderReader, folder: str) -> dd.DataFrame:
    import dask.dataframe as dd

    options = {"use_listings_cache": False}  # a running crawl adds parts
    frame: dd.DataFrame = dd.read_parquet(reader.files.locate(folder), storage_options=options)
    return frame


def _is_bytes_or_nested(column_type: pa.DataType) -> bool:
    tests = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_nested)
    return any(test(column_type) for test in tests)
