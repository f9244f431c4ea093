"""`Crawl` is a stored crawl as the user's programs see it.

Its methods import what they need when they are called, so that opening a folder is quick.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pipeline.core.keywords import public
from pipeline.results import tables
from pipeline.store import dated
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
        newest = dated.newest(dated.latest(os.path.expanduser(folder)))
        #: The package's own way to the folder. It is no part of the public interface.
        self.reader = FolderReader(files_at(newest))

    def __repr__(self) -> str:
        return f"<Crawl {self.path}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from pipeline.results.notebook.stored import summary

        return {"text/html": summary(self.reader)}

    @property
    def path(self) -> str:
        """Where the crawl folder is."""
        return str(self.reader.files)

    def table(self, name: str) -> dd.DataFrame:
        """Return any table of the crawl by its name, such as "pages"."""
        return tables.read_table(self.reader, name)

    @property
    def pages(self) -> dd.DataFrame:
        """One row for each task attempted, with its latest outcome."""
        return self.table("pages")

    @property
    def links(self) -> dd.DataFrame:
        """One row for each distinct source and target."""
        return self.table("links")

    @property
    def renders(self) -> dd.DataFrame:
        """One row for each page given to the browser."""
        return self.table("renders")

    @property
    def bodies(self) -> dd.DataFrame:
        """One row for each stored response."""
        return self.table("bodies")

    @property
    def doms(self) -> dd.DataFrame:
        """One row for each page as the browser showed it."""
        return self.table("doms")

    @property
    def browser_errors(self) -> dd.DataFrame:
        """One row for each script error and failed request of a rendered page."""
        return self.table("browser_errors")

    @property
    def externals(self) -> dd.DataFrame:
        """One row for each link out of scope that `check_external` has come to."""
        return self.table("externals")

    @property
    def resources(self) -> dd.DataFrame:
        """One row for each file that a page or a style sheet loads."""
        return self.table("resources")

    @public
    def facts(self, extract: Mapping[str, str] | None = None) -> pd.DataFrame:
        """Return one row for each page, with what a search engine would make of it.

        `extract` adds a column for each name, with what its CSS selector or XPath finds.

        Examples
        --------
        >>> crawl.facts({"price": ".price"}).query("not indexable")  # doctest: +SKIP
        """
        from pipeline.results.analysis.facts import read_facts

        return read_facts(self.reader, extract or {})

    def anchors(self) -> pd.DataFrame:
        """Return each distinct text of each link, and whether it is in navigation or content."""
        import pyarrow as pa

        from pipeline.results.analysis.anchors import read_anchors

        return pa.concat_tables(read_anchors(self.reader)).to_pandas()

    @public
    def seeds(self) -> pd.DataFrame:
        """Return each row of the seed file, with its own columns and what has become of it."""
        from pipeline.results.analysis.seed_outcomes import read_seed_outcomes

        return read_seed_outcomes(self.reader).to_pandas()

    @public
    def page(self, url: str) -> Page:
        """Return the stored page of a URL, or of a task's key, after any redirects.

        It has the task that fetched it, and is the DOM if it was rendered.
        """
        from pipeline.results.analysis.mapping import stored_page

        return stored_page(self.reader, url)

    def status(self) -> dict[str, Any]:
        """Return what `status --json` prints."""
        from pipeline.results.analysis.status import status

        return status(self.reader)

    @public
    def why(self, url: str) -> str:
        """Return the shortest path from a seed to a URL, or the rule that left the URL out."""
        from pipeline.results.analysis.why import why

        return why(self.reader, url)

    @public
    def sql(
        self, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Run a DuckDB query on the crawl's tables, such as `pages`, and on ``records.NAME``.

        Examples
        --------
        >>> crawl.sql("select url from pages where status = ?", [404])  # doctest: +SKIP
        """
        from pipeline.results.analysis import sql

        return sql.query(self.reader, query, parameters)

    @public
    def gallery(self, pattern: str = "", *, limit: int = 24) -> object:
        """Return screenshots for a notebook to show, with the shallowest pages first.

        `pattern` is a regular expression that must be found in a page's URL.
        """
        from pipeline.results.notebook.stored import gallery

        return gallery(self.reader, pattern, limit)

    @public
    def records(self, name: str) -> dd.DataFrame:
        """Return the records of this name, merged by their keys.

        Until a run has ended and written `records/`, they are put together in memory.
        """
        return tables.read_records(self.reader, name)

    @public
    def map(self, function: Callable[[Page], Any], client: Client | None = None) -> list[Any]:
        """Call a function with each stored `Page` that has a 2xx status. Nothing is fetched.

        The results are in the order of the URLs; a generator's is a list. It runs on `client`,
        else on the current Dask client, else on local workers.
        """
        from pipeline.results.analysis.mapping import map_pages

        return map_pages(self.reader, function, client)

    def replicate(self, table: str, client: Client | None = None) -> Dataset[dict[str, Any]]:
        """Return a table as a replicated dataset, whose elements are its rows as dicts.

        The table is read when a job first needs it. `client` is by default the current Dask client.
        """
        from pipeline.replicate import Replicator
        from pipeline.replication.sources import Rows

        tables.schema_of(table)  # raises for an unknown name now, and not in the first job
        return Replicator(client).deploy(Rows(lambda: self.reader.table(table)))
