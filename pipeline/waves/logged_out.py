"""Notice that a crawl has lost its login, or has begun with one that had expired.

A site answers such a crawl without any error, so only the answers themselves can tell.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.links import is_login_url
from pipeline.store.store import Store

#: A 403 may be meant for this user too. It counts if at least so many end the crawl in a row.
_MIN_FORBIDDEN = 5


def count_logged_out(store: Store) -> int:
    """Count the pages that asked for a login: by a 401, a redirect to a login page or a 403."""
    columns = ["url", "status", "redirect_to", "fetched_at"]
    pages = pa.concat_tables(store.read("pages", columns)).sort_by("fetched_at")
    redirects = pages.filter(pc.field("redirect_to").is_valid()).to_pylist()
    count = sum(
        is_login_url(row["redirect_to"]) and not is_login_url(row["url"]) for row in redirects
    )
    status = pages["status"].fill_null(0).to_numpy()
    good = np.flatnonzero((status >= 200) & (status < 300))
    after_last_good = status[good[-1] + 1 :] if len(good) else status
    forbidden = np.count_nonzero(after_last_good == 403)
    count += int(np.count_nonzero(status == 401))
    return int(count + forbidden if forbidden >= _MIN_FORBIDDEN else count)
