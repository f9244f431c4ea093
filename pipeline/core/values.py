"""Store the fields of a record as JSON, and read them back with their types.

A value of a type that JSON lacks becomes an object with one member, such as {"$date": "..."}. A
user's dict that looks like one of those is wrapped in "$dict", so that it is not mistaken.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

_READERS: dict[str, Callable[[Any], Any]] = {
    "$bytes": base64.b64decode,
    "$datetime": datetime.fromisoformat,
    "$date": date.fromisoformat,
    "$decimal": Decimal,
    "$dict": dict,
}


def dumps(fields: Mapping[str, Any]) -> str:
    """Return the fields as JSON, or raise a TypeError that names a field of an unfit type."""
    text = json.dumps(_plain(fields, ""), ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()  # JSON from a site may hold half a surrogate pair


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_revive if '{"$' in text else None)


def _plain(value: Any, path: str) -> Any:
    """Return a value in the types that JSON has. `path` names its field in an error."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        members = {str(name): _plain(each, f"{path}.{name}") for name, each in value.items()}
        looks_marked = len(members) == 1 and next(iter(members)) in _READERS
        return {"$dict": list(members.items())} if looks_marked else members
    if isinstance(value, list | tuple):
        return [_plain(each, path) for each in value]
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, datetime):
        if value != value:  # pandas' NaT
            return None
        return {"$datetime": (value.astimezone(UTC) if value.tzinfo else value).isoformat()}
    if isinstance(value, date):
        return {"$date": value.isoformat()}
    if isinstance(value, Decimal) and value.is_finite():
        return {"$decimal": str(value)}
    if isinstance(value, np.generic | np.ndarray):
        return _plain(value.tolist(), path)
    hint = "; take its .text_content() or an attribute" if hasattr(value, "xpath") else ""
    raise TypeError(f"the field {path[1:]!r} cannot hold a {type(value).__name__}{hint}")


def _revive(members: dict[str, Any]) -> Any:
    if len(members) == 1:
        [(name, value)] = members.items()
        if name in _READERS:
            return _READERS[name](value)
    return members
