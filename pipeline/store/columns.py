"""One Arrow type for all the values that a field of some records has."""

from __future__ import annotations

from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from pipeline.core import values

#: A dict with more names than this over all records is a map, not a struct.
_MAX_MEMBERS = 200
_KINDS = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    Decimal: "a number",
    str: "text",
    bytes: "bytes",
    date: "a date",
    datetime: "a time",
    list: "a list",
    dict: "a dict",
}


def kind_of(value: object) -> str:
    zone = " with a zone" if isinstance(value, datetime) and value.tzinfo else ""
    return _KINDS[type(value)] + zone


def as_text(value: object) -> str:
    return (
        values.dumps({"": value})[4:-1] if type(value) in (list, dict, bool, bytes) else str(value)
    )


class Column:
    """First `see` every value. Where their kinds clash, the column holds them all as text."""

    def __init__(self, *, is_record: bool = False) -> None:
        self.members: dict[str, Column] = {}
        self._is_record = is_record
        self._kinds: dict[str, str] = {}  # with a task that gave each
        self._types: set[type] = set()
        self._each: Column | None = None  # a list's items, or a map's values
        self._digits = self._scale = 0

    def see(self, value: Any, task: str) -> None:
        if value is None:
            return
        self._types.add(kind := type(value))
        self._kinds.setdefault(kind_of(value), task)
        if kind is int:
            self._digits = max(self._digits, len(str(abs(value))) if abs(value) >= 2**63 else 18)
        elif kind is Decimal:
            self._digits = max(self._digits, value.adjusted() + 1)
            self._scale = max(self._scale, -value.as_tuple().exponent)
        elif kind is list:
            self._each = self._each or Column()
            for item in value:
                self._each.see(item, task)
        elif kind is dict:
            self._see_members(value, task)

    def clashes(self, path: str = "") -> list[str]:
        if len(self._kinds) > 1:
            kinds = " and ".join(f"{kind} from {task}" for kind, task in self._kinds.items())
            return [f"the field {path[1:]!r} is {kinds}"]
        parts = [(f"{path}.{name}", member) for name, member in self.members.items()]
        parts += [(path, self._each)] if self._each else []
        return [clash for name, part in parts for clash in part.clashes(name)]

    def arrow_type(self) -> pa.DataType:
        types = self._types
        if self._is_text():
            return pa.string()
        if list in types:
            return pa.list_((self._each or Column()).arrow_type())
        if dict in types and not self.members:  # also because Parquet has no empty struct
            return pa.map_(pa.string(), (self._each or Column()).arrow_type())
        if dict in types:
            return pa.struct([(name, member.arrow_type()) for name, member in self.members.items()])
        if datetime in types:
            return pa.timestamp("us", "UTC" if "zone" in next(iter(self._kinds)) else None)
        if float in types:
            return pa.float64()
        if Decimal in types or self._digits > 18:
            return pa.decimal128(38, self._scale)
        return {bool: pa.bool_(), int: pa.int64(), bytes: pa.binary(), date: pa.date32()}[
            min(types, key=str)
        ]

    def fit(self, value: Any) -> Any:
        """The value as Arrow takes it for this column's type."""
        if value is None or type(value) is str:
            return value
        if self._is_text():
            return as_text(value)
        if type(value) is list:
            return [self._each.fit(item) for item in value] if self._each else []
        if type(value) is dict and not self.members:
            return [(name, self._each.fit(each)) for name, each in value.items() if self._each]
        if type(value) is dict:
            return {name: self.members[name].fit(each) for name, each in value.items()}
        return float(value) if float in self._types else value

    def _see_members(self, value: dict[str, Any], task: str) -> None:
        for name, each in value.items():
            column = self._each or self.members.get(name) or self.members.setdefault(name, Column())
            column.see(each, task)
            self._limit_members()

    def _limit_members(self) -> None:
        if not self._is_record and (self._each or len(self.members) > _MAX_MEMBERS):
            members, self.members, self._each = self.members, {}, self._each or Column()
            for member in members.values():
                self._each._join(member)

    def _join(self, other: Column) -> None:
        self._kinds, self._types = other._kinds | self._kinds, self._types | other._types
        self._digits, self._scale = max(self._digits, other._digits), max(self._scale, other._scale)
        for name, member in other.members.items():
            self.members.setdefault(name, Column())._join(member)
        if other._each:
            self._each = self._each or Column()
            self._each._join(other._each)
        self._limit_members()

    def _is_text(self) -> bool:
        return len(self._kinds) != 1 or str in self._types or self._digits + self._scale > 38
