"""A stored crawl, as programs see it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from pipeline import schemas
from pipeline.errors import InputError
from pipeline.store.files import files_at
from pipeline.store.reader import Reader

if TYPE_CHECKING:
    import dask.dataframe as dd
    from distributed import Client

    from pipeline.replicate import Dataset


class Crawl:
    """A crawl folder. Get one from `pipeline.crawl` or `pipeline.open`.

    Each use of a table sees what has been committed by then, also while the crawl runs.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._reader = Reader(files_at(os.path.expanduser(folder)))

    def __repr__(self) -> str:
        return f"<Crawl {self.path}>"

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
        """One row for each stored reply."""
        return self._frame("bodies")

    def status(self) -> dict[str, Any]:
        """What `status --json` prints."""
        from pipeline.analysis.status import status

        return status(self._reader)

    def why(self, url: str) -> str:
        """The shortest path from a seed to a URL, or the rule that left it out."""
        from pipeline.analysis.why import why

        return why(self._reader, url)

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

        # Left alone, Dask would turn the bytes of `bodies` into strings.
        with dask.config.set({"dataframe.convert-string": table != "bodies"}):
            frame: dd.DataFrame = dd.read_parquet(
                self._reader.files.locate(table), storage_options={"use_listings_cache": False}
            )
        return frame
