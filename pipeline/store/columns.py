"""Find one Arrow type for all the values that a field of the handlers' records has."""

from __future__ import annotations

from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from pipeline.core import values

#: A dict with more names than this over all records is a map, not a struct.
_MAX_MEMBERS = 200
#: Values of one kind can share a column. The words appear in messages.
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
_SIMPLE_TYPES = {bool: pa.bool_(), int: pa.int64(), bytes: pa.binary(), date: pa.date32()}
#: How many digits always fit into an int64, and into a decimal128.
_INT_DIGITS = 18
_DECIMAL_DIGITS = 38


def kind_of(value: object) -> str:
    """Return the kind of a value, in words."""
    zone = " with a zone" if isinstance(value, datetime) and value.tzinfo else ""
    return _KINDS[type(value)] + zone


def as_text(value: object) -> str:
    """Return a value as a column of text holds it."""
    if type(value) in (list, dict, bool, bytes):
        return values.dumps({"": value})[len('{"":') : -1]  # `dumps` takes only a whole record
    return str(value)


class Column:
    """Infers the type of one field, or with `is_record` of whole records.

    Call `see` with every value before any other method. Where the values' kinds clash, the column
    holds them all as text.
    """

    def __init__(self, *, is_record: bool = False) -> None:
        self.members: dict[str, Column] = {}  # of a struct
        self._is_record = is_record
        self._kinds: dict[str, str] = {}  # with the key of a task that gave each
        self._types: set[type] = set()
        self._element: Column | None = None  # a list's items, or a map's values
        self._digits = 0  # of a number, before its point
        self._scale = 0  # and after it

    def see(self, value: Any, task_key: str) -> None:
        """Widen the column so that it can hold a value, which the task of this key gave."""
        if value is None:
            return
        value_type = type(value)
        self._types.add(value_type)
        self._kinds.setdefault(kind_of(value), task_key)
        if value_type is int:
            digits = len(str(abs(value))) if abs(value) >= 2**63 else _INT_DIGITS
            self._digits = max(self._digits, digits)
        elif value_type is Decimal:
            self._digits = max(self._digits, value.adjusted() + 1)
            self._scale = max(self._scale, -value.as_tuple().exponent)
        elif value_type is list:
            self._element = self._element or Column()
            for item in value:
                self._element.see(item, task_key)
        elif value_type is dict:
            self._see_members(value, task_key)

    def clashes(self, path: str = "") -> list[str]:
        """Describe each field, at or below this one, whose values are of several kinds."""
        if len(self._kinds) > 1:
            kinds = " and ".join(f"{kind} from {key}" for kind, key in self._kinds.items())
            return [f"the field {path[1:]!r} is {kinds}"]
        clashes = []
        for name, member in self.members.items():
            clashes += member.clashes(f"{path}.{name}")
        if self._element:
            clashes += self._element.clashes(path)
        return clashes

    def arrow_type(self) -> pa.DataType:
        types = self._types
        if self._is_text():
            return pa.string()
        if list in types:
            return pa.list_((self._element or Column()).arrow_type())
        if dict in types and not self.members:  # also because Parquet has no empty struct
            return pa.map_(pa.string(), (self._element or Column()).arrow_type())
        if dict in types:
            return pa.struct([(name, member.arrow_type()) for name, member in self.members.items()])
        if datetime in types:
            [kind] = self._kinds
            return pa.timestamp("us", "UTC" if "zone" in kind else None)
        if float in types:
            return pa.float64()
        if Decimal in types or self._digits > _INT_DIGITS:
            return pa.decimal128(_DECIMAL_DIGITS, self._scale)
        [only_type] = types
        return _SIMPLE_TYPES[only_type]

    def fit(self, value: Any) -> Any:
        """Return a value as Arrow takes it for this column's type."""
        if value is None or type(value) is str:
            return value
        if self._is_text():
            return as_text(value)
        if type(value) is list:
            return [self._element.fit(item) for item in value] if self._element else []
        if type(value) is dict and not self.members:
            return [
                (name, self._element.fit(each)) for name, each in value.items() if self._element
            ]
        if type(value) is dict:
            return {name: self.members[name].fit(each) for name, each in value.items()}
        return float(value) if float in self._types else value

    def _see_members(self, value: dict[str, Any], task_key: str) -> None:
        for name, each in value.items():
            column = (
                self._element or self.members.get(name) or self.members.setdefault(name, Column())
            )
            column.see(each, task_key)
            self._limit_members()

    def _limit_members(self) -> None:
        """Turn a struct that has too many members into a map."""
        if not self._is_record and (self._element or len(self.members) > _MAX_MEMBERS):
            self._element = self._element or Column()
            for member in self.members.values():
                self._element._join(member)
            self.members = {}

    def _join(self, other: Column) -> None:
        """Widen the column as if it had seen all that `other` has seen."""
        self._kinds = other._kinds | self._kinds
        self._types |= other._types
        self._digits = max(self._digits, other._digits)
        self._scale = max(self._scale, other._scale)
        for name, member in other.members.items():
            self.members.setdefault(name, Column())._join(member)
        if other._element:
            self._element = self._element or Column()
            self._element._join(other._element)
        self._limit_members()

    def _is_text(self) -> bool:
        is_too_long = self._digits + self._scale > _DECIMAL_DIGITS
        return len(self._kinds) != 1 or str in self._types or is_too_long
