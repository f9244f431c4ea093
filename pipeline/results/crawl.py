"""A stored crawl, as programs see it."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pipeline.core import schemas
from pipeline.core.errors import InputError
from pipeline.store import dated, layout
from pipeline.store.locations import files_at
from pipeline.store.reader import FolderReader

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client

    from pipeline.replicate import Dataset
    from pipeline.steps.handling.page import Page


class Crawl:
    """A crawl folder. Get one from `pipeline.crawl` or `pipeline.open`.

    Each use of a table sees what has been committed by then, also while the crawl runs.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._reader = FolderReader(
            files_at(dated.newest(dated.latest(os.path.expanduser(folder))))
        )

    def __repr__(self) -> str:
        return f"<Crawl {self.path}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from pipeline.results.notebook.stored import summary

        return {"text/html": summary(self._reader)}

    @property
    def path(self) -> str:
        """Where the crawl folder is."""
        return str(self._reader.files)

    @property
    def pages(self) -> dd.DataFrame:
        """One row for each task attempted, with its latest outcome."""
        return self._frame("pages")

    @property
    def links(self) -> dd.DataFrame:
        """One row for each distinct source and target."""
        return self._frame("links")

    @property
    def renders(self) -> dd.DataFrame:
        """One row for each page given to the browser."""
        return self._frame("renders")

    @property
    def bodies(self) -> dd.DataFrame:
        """One row for each stored response."""
        return self._frame("bodies")

    @property
    def externals(self) -> dd.DataFrame:
        """One row for each link out of scope that `check_external` has come to."""
        return self._frame("externals")

    def status(self) -> dict[str, Any]:
        """What `status --json` prints."""
        from pipeline.results.analysis.status import status

        return status(self._reader)

    def why(self, url: str) -> str:
        """The shortest path from a seed to a URL, or the rule that left it out."""
        from pipeline.results.analysis.why import why

        return why(self._reader, url)

    def sql(
        self, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Run a DuckDB query on `pages`, `links`, `renders`, `bodies` and ``records.NAME``.

        Examples
        --------
        >>> crawl.sql("select url from pages where status = ?", [404])  # doctest: +SKIP
        """
        from pipeline.results.analysis import sql

        return sql.query(self._reader, query, parameters)

    def gallery(self, pattern: str = "", *, limit: int = 24) -> object:
        """Screenshots for a notebook to show, the shallowest pages first.

        `pattern` is a regular expression that must be found in a page's URL.
        """
        from pipeline.results.notebook.stored import gallery

        return gallery(self._reader, pattern, limit)

    def records(self, name: str) -> dd.DataFrame:
        """The records of this name, merged by their keys.

        Until a run has ended and written `records/`, they are put together in memory.
        """
        import dask
        import dask.dataframe as dd
        import pyarrow as pa

        from pipeline.store import records

        if name in self._reader.state().records:
            return self._frame(f"{layout.RECORDS}/{name}")
        if name not in (names := records.names(self._reader.files)):
            others = f"only {', '.join(names)}" if names else "nor any others"
            raise InputError(f"{self.path} has no records named {name!r}, {others}")
        with contextlib.closing(records.Table(self._reader.files, name)) as table:
            for clash in table.clashes:
                warnings.warn(clash, stacklevel=2)
            rows = pa.concat_tables(table.batches()).to_pandas()
        with dask.config.set({"dataframe.convert-string": False}):
            frame: dd.DataFrame = dd.from_pandas(rows, npartitions=1)
        return frame

    def map(self, function: Callable[[Page], Any], client: Client | None = None) -> list[Any]:
        """Call a function with each stored `Page` that has a 2xx status. Nothing is fetched.

        The results are in the order of the URLs; a generator's is a list. It runs on `client`,
        else on the current Dask client, else on local workers.
        """
        from pipeline.results.analysis.mapping import map_pages

        return map_pages(self._reader, function, client)

    def replicate(self, table: str, client: Client | None = None) -> Dataset[dict[str, Any]]:
        """A table as a replicated dataset, whose elements are its rows as dicts.

        It is read when a job first needs it. `client` is by default the current Dask client.
        """
        from pipeline.replicate import Replicator
        from pipeline.replication.sources import Rows

        if table not in schemas.PUBLIC:
            raise InputError(f"there is no table {table!r}, only {', '.join(schemas.PUBLIC)}")
        return Replicator(client).deploy(Rows(lambda: self._reader.table(table)))

    def _frame(self, table: str) -> dd.DataFrame:
        import dask
        import dask.dataframe as dd
        import pandas as pd

        schema = schemas.PUBLIC.get(table)  # records have their own
        # Left alone, Dask would turn bytes, lists and dicts into strings.
        with dask.config.set({"dataframe.convert-string": bool(schema) and table != "bodies"}):
            frame: dd.DataFrame
            if schema and not self._reader.part_numbers(table):
                frame = dd.from_pandas(schema.empty_table().to_pandas(), npartitions=1)
            else:
                place = self._reader.files.locate(table)
                frame = dd.read_parquet(place, storage_options={"use_listings_cache": False})
        for field in schema or ():
            if field.name not in frame.columns:  # an earlier release did not write it
                nulls = {field.name: pd.ArrowDtype(field.type)}
                frame = frame.assign(**{field.name: None}).astype(nulls)
        return frame
