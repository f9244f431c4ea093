"""This module turns the audit's tables into the columns that the report carries."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pipeline.results.analysis.findings import Findings

MAX_ROWS = 10_000  # of each check
#: The first of these columns that a table has names what its rows have in common.
_TARGETS = ("target", "resource", "image", "link")


def check(findings: Findings, name: str) -> dict[str, Any]:
    """Return what the report shows of one check: its description, true counts and rows."""
    about, table = findings.about[name], findings[name]
    names = list(map(str, table.columns))
    target = next((names.index(each) for each in _TARGETS if each in names), None)
    described = {
        "name": name,
        "title": about.title,
        "severity": about.severity,
        "advice": about.advice,
        "unseen": about.unseen_sentence(),
        "count": len(table),
    }
    if target is None:
        return described | {"columns": columns_of(table[:MAX_ROWS])}
    targets = pd.factorize(table.iloc[:, target].map(str))[0]
    sizes = np.bincount(targets)
    # The targets take turns, so one that is on every page cannot crowd out the others. If there
    # are more targets than rows, those with the most rows are kept.
    turns = pd.Series(targets).groupby(targets).cumcount().to_numpy()
    kept = np.sort(np.lexsort((-sizes[targets], turns))[:MAX_ROWS])
    return described | {
        "columns": columns_of(table.iloc[kept]),
        "targets": {"column": target, "count": len(sizes), "sizes": sizes[targets[kept]].tolist()},
    }


def columns_of(table: pd.DataFrame, without: Collection[str] = ()) -> list[dict[str, Any]]:
    """Return each column's name and values. The columns named in `without` get no values."""
    return [
        {"name": str(name), "values": None if name in without else _values(column)}
        for name, column in table.items()
    ]


def _values(column: pd.Series[Any]) -> Any:
    return json.loads(column.to_json(orient="values", date_format="iso", default_handler=str))
