"""A record's fields as JSON. A value that JSON lacks is an object with one member named "$..."."""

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
    """Raises TypeError, which names the field."""
    text = json.dumps(_plain(fields, ""), ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()  # JSON from a site may hold half a surrogate pair


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_revive if '{"$' in text else None)


def _plain(value: Any, path: str) -> Any:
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
    if len(members) == 1 and (mark := next(iter(members))) in _READERS:
        return _READERS[mark](members[mark])
    return members
