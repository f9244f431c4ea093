"""Join each row of a seed file to what has become of it."""

from __future__ import annotations

import pyarrow as pa

from pipeline.core import limits, schemas
from pipeline.core.errors import InputError
from pipeline.core.schemas import Row
from pipeline.core.seeds import Seed
from pipeline.core.tasks import row_key
from pipeline.store import seed_table
from pipeline.store.reader import FolderReader

_OUTCOME = pa.schema(
    [
        ("seed", pa.string()),
        ("outcome", pa.string()),
        ("final_url", pa.string()),
        ("redirects", pa.int32()),
        *map(schemas.PAGES.field, ("status", "error", "title", "task")),
    ]
)


def read_seed_outcomes(reader: FolderReader) -> pa.Table:
    """Return a row for each row of the file, with the outcome first and its own columns last."""
    seeds = seed_table.read(reader.files)
    if not seeds:
        raise InputError(f"{reader.files} holds no seed file; a run with --seeds FILE stores it")
    columns = ["key", "url", "status", "error", "skipped", "redirect_to", "title", "task"]
    pages = reader.table("pages", columns)
    row_of_key = {key: n for n, key in enumerate(pages["key"].to_pylist())}

    def outcome_of(seed: Seed) -> Row:
        url: str | None = seed.url
        chain: list[Row] = []
        while url and len(chain) <= limits.REDIRECTS:
            # A row's own task has another key if that of the URL was taken, or if its last had one.
            keys = [f"{chain[-1]['key']} > {url}"] if chain else []
            keys += [row_key(url, seed.data), url]
            number = next((row_of_key[key] for key in keys if key in row_of_key), None)
            if number is None:
                return {"outcome": "not fetched", "final_url": url, "redirects": len(chain)}
            chain += pages.slice(number, 1).to_pylist()
            url = chain[-1]["redirect_to"]
        last = chain[-1] | ({"error": "its redirects do not end"} if url else {})
        own = {name: last[name] for name in ("status", "error", "title", "task")}
        return own | {"outcome": _word(last), "final_url": last["url"], "redirects": len(chain) - 1}

    table = schemas.from_rows([{"seed": each.url} | outcome_of(each) for each in seeds], _OUTCOME)
    for name in dict.fromkeys(name for seed in seeds for name in seed.data or ()):
        cells = pa.array([(seed.data or {}).get(name) for seed in seeds], pa.string())
        is_taken = name.lower() in map(str.lower, table.column_names)  # SQL ignores case
        table = table.append_column(f"{name} in file" if is_taken else name, cells)
    return table


def _word(page: Row) -> str:
    if page["error"] or page["status"] == 429 or page["status"] >= 500:
        return "failed"
    return "skipped" if page["skipped"] else "done"
