"""Find the images, styles and scripts in which two crawls differ."""

from __future__ import annotations

from collections.abc import Collection

import duckdb
import pandas as pd
import pyarrow as pa

from pipeline.results.analysis.absence import Side

#: A file that only a browser finds counts as added or removed only on a page that both rendered.
_QUERY = """
    with comparable as (
        select side, source, url, kind from uses
        where kind != 'canonical' and (
            source in (select source from rendered)
            or (found_in != 'dom' and source in (select source from pages))
            or (found_in = 'css' and source in (
                select url from responses where status = 200
                group by url having count(distinct side) = 2
            ))
        )
    ), one_sided as (
        select source, url, min(kind) as kind, if(min(side) = 'new', 'added', 'removed') as change
        from comparable group by source, url having count(distinct side) = 1
    ), answered as (
        select url, case
            when a.status is distinct from b.status
            then format(
                'status from {} to {}',
                coalesce(a.status::text, 'none'), coalesce(b.status::text, 'none')
            )
            when a.status = 200 and a.size != b.size
            then format('size from {} to {}', a.size, b.size)
        end as change
        from responses a join responses b using (url)
        where a.side = 'old' and b.side = 'new' and a.skipped is null and b.skipped is null
    )
    select url, min(kind) as kind, change, count(distinct source) as pages, min(source) as example
    from (
        from one_sided union all by name
        select source, url, kind, change from uses join answered using (url)
        where side = 'new' and change is not null and kind != 'canonical'
    )
    group by url, change order by url, change
"""


def resource_changes(
    sides: tuple[Side, Side], pages: Collection[str], rendered: Collection[str]
) -> pd.DataFrame:
    """Return one row for each file and change, on the `pages` that both crawls have read."""
    with duckdb.connect() as database:
        for name, table, columns in (
            ("uses", "resources", ["source", "url", "kind", "found_in"]),
            ("responses", "resource_responses", ["url", "status", "size", "skipped"]),
        ):
            database.register(name, pa.concat_tables(side.table(table, columns) for side in sides))
        for name, sources in (("pages", pages), ("rendered", rendered)):
            database.register(name, pa.table({"source": pa.array(list(sources), pa.string())}))
        return database.sql(_QUERY).df()
