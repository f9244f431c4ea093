"""Join what the pages load with how each of those files has answered."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.schemas import Row
from pipeline.results.analysis.outcomes import Failure, Outcomes
from pipeline.results.analysis.web import by_url
from pipeline.steps.extract.resources import CANONICAL
from pipeline.store.reader import FolderReader

_NEVER_HTML = ("image", "style", "script", "font", "media")


class Resources:
    """The files that a crawl's pages load, directly or through their style sheets."""

    def __init__(self, reader: FolderReader, outcomes: Outcomes) -> None:
        self._reader = reader
        self._outcomes = outcomes
        self.kinds: dict[str, str] = {}  # of each distinct URL
        for part in reader.parts("resources", ["url", "kind"]):
            distinct = part.filter(pc.field("kind") != CANONICAL).group_by(["url", "kind"])
            self.kinds.update(zip(*distinct.aggregate([]).to_pydict().values(), strict=True))

    def count_unchecked(self) -> int:
        """Count the files whose outcome the crawl does not show."""
        return self._outcomes.count_unknown(set(self._ends.values())) if self.kinds else 0

    def response(self, url: str) -> Row:
        """Return the `content_type` and `size` of the 2xx response in which a file ends, if any."""
        return self._responses.get(self._ends[url], {})

    def broken(self) -> list[Row]:
        """Return a row of the check `broken` for each use of a dead file."""
        failures = {url: failure for url in self.kinds if (failure := self._failure(url))}
        return [
            {"target": url, "source": source, "kind": kind, "via": via} | failures[url]._asdict()
            for source, url, kind, via in self.uses(failures).itertuples(index=False)
        ]

    def uses(self, wanted: Collection[str]) -> pd.DataFrame:
        """Return each page (`source`) that loads one of these files, `via` a style sheet or not."""
        direct = self._rows_for(wanted)
        in_sheets = direct[direct.found_in == "css"].rename(columns={"source": "via"})
        frames = [direct[direct.found_in != "css"].assign(via=None)]
        if len(in_sheets):
            ways = [(sheet, way) for sheet in set(in_sheets.via) for way in self._ways_to(sheet)]
            entries = pd.DataFrame(ways, columns=["via", "entry"])
            users = self._rows_for(set(entries.entry))
            users = users.loc[users.found_in != "css", ["source", "url"]]
            users = users.rename(columns={"url": "entry"})
            frames.append(in_sheets.merge(entries, on="via").merge(users, on="entry"))
        rows = pd.concat(frames)[["source", "url", "kind", "via"]].astype(object)
        return rows.drop_duplicates(["source", "url"]).where(lambda each: each.notna(), None)

    def _failure(self, url: str) -> Failure | None:
        response, end = self.response(url), self._ends[url]
        if response.get("is_html") and self.kinds[url] in _NEVER_HTML:
            error = f"it is a web page, and no {self.kinds[url]}"
            return Failure(response["status"], error, None if end == url else end)
        return self._outcomes.failure(url)

    def _ways_to(self, sheet: str) -> set[str]:
        """Return the URLs by which a page gets a style sheet, through imports and redirects."""
        ways, new = set[str](), {sheet}
        while new:
            ways |= new
            new = {before for url in new for before in self._leading_to[url]} - ways
        return ways

    def _rows_for(self, wanted: Collection[str]) -> pd.DataFrame:
        columns = ["source", "url", "kind", "found_in"]
        is_wanted = pc.field("url").isin(pa.array(list(wanted), pa.string()))
        parts = self._reader.parts("resources", columns) if wanted else ()
        found = [part.filter(is_wanted & (pc.field("kind") != CANONICAL)) for part in parts]
        return pa.concat_tables(found).to_pandas() if found else pd.DataFrame(columns=columns)

    @functools.cached_property
    def _leading_to(self) -> defaultdict[str, list[str]]:
        leading = defaultdict(list)
        for url, end in self._ends.items():
            if end != url:
                leading[end].append(url)
        for part in self._reader.parts("resources", ["source", "url", "kind", "found_in"]):
            imports = part.filter((pc.field("found_in") == "css") & (pc.field("kind") == "style"))
            for row in imports.to_pylist():
                leading[row["url"]].append(row["source"])
        return leading

    @functools.cached_property
    def _ends(self) -> dict[str, str]:
        return {url: self._outcomes.follow(url).urls[-1] for url in self.kinds}

    @functools.cached_property
    def _responses(self) -> dict[str, Row]:
        columns = ["status", "content_type", "size"]
        pages = by_url(self._reader, columns)
        pages = pages.append_column("is_html", pc.equal(pages["content_type"], "text/html"))
        files = self._reader.table("resource_responses", ["url", *columns, "is_html"])
        is_end = pc.field("url").isin(pa.array(list(self._ends.values()), pa.string()))
        is_wanted = is_end & (pc.field("status") < 300)
        return {
            row["url"]: row for each in (pages, files) for row in each.filter(is_wanted).to_pylist()
        }
