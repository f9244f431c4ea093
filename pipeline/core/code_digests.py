"""Tell whether a handler has been edited, by a digest that is the same in every process.

It covers the function's code, and the user's functions, classes and plain values that this refers
to. Comments, line numbers and the state of other objects, such as an open file, do not count.
"""

from __future__ import annotations

import dataclasses
import datetime
import functools
import inspect
import operator
import re
import string
import sys
import time
import types
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any

from xxhash import xxh3_64_hexdigest

from pipeline.core.handlers import Handlers
from pipeline.core.state import FOLLOWS_LINKS
from pipeline.core.tasks import DEFAULT_HANDLER
from pipeline.core.usercode import is_users

#: The types whose `repr` is their whole value.
_PLAIN = (
    *(str, bytes, int, float, complex, Decimal, Fraction, range, slice, type(None), PurePath),
    *(datetime.date, datetime.time, datetime.timedelta, operator.itemgetter, operator.attrgetter),
)
_DAY = 86_400  # in seconds
_EPOCH = datetime.date(1970, 1, 1).toordinal()


def digests_of(handlers: Handlers) -> dict[str, str]:
    """Return a digest for each handler. Those of a library, such as `rake`, are not edited."""
    digests = {DEFAULT_HANDLER: FOLLOWS_LINKS}
    for name, function in handlers._functions.items():
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code is None or is_users(code.co_filename):
            digests[name] = digest_of((function, handlers._statuses[name]))
    return digests


def digest_of(value: object) -> str:
    return xxh3_64_hexdigest(_Describer().describe(value).encode(errors="backslashreplace"))


class _Describer:
    """Writes a value out as text. What it meets again, as in a recursion, it names by a number."""

    def __init__(self) -> None:
        self._met: dict[int, tuple[int, object]] = {}  # by id; holding a value keeps its id its own

    def describe(self, value: object) -> str:
        if _is_clock_reading(value):
            return "now"
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, re.Pattern):
            return f"{value.pattern!r} {value.flags}"
        if isinstance(value, set | frozenset):  # whose order differs between processes
            return (
                f"set {sorted(repr(each) for each in value if isinstance(each, (*_PLAIN, tuple)))}"
            )
        if not isinstance(value, tuple):
            if id(value) in self._met:
                return f"#{self._met[id(value)][0]}"
            self._met[id(value)] = len(self._met), value
        return f"{type(value).__name__}({', '.join(map(self.describe, _parts_of(value)))})"


def _is_clock_reading(value: object) -> bool:
    """Say whether a value seems to be the time of this run, which differs without any edit."""
    if isinstance(value, datetime.datetime):
        return value.microsecond != 0 or _is_clock_reading(value.date())
    if isinstance(value, datetime.date):
        return abs(value.toordinal() - time.time() // _DAY - _EPOCH) <= 1  # in any time zone
    return isinstance(value, int | float) and time.time() - _DAY < value <= time.time()


def _parts_of(value: object) -> Iterator[object]:
    if isinstance(value, types.CodeType):
        yield from (value.co_code, value.co_exceptiontable, value.co_names, value.co_consts)
    elif isinstance(value, types.FunctionType) and is_users(value.__code__.co_filename):
        yield from _parts_of_function(value)
    elif isinstance(value, types.MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, property):
        yield value.fget
    elif isinstance(value, classmethod | staticmethod):
        yield value.__func__
    elif isinstance(value, functools.cached_property):
        yield value.func
    elif isinstance(value, types.BuiltinMethodType):  # such as a pattern's `search`
        yield from (value.__qualname__, value.__self__)
    elif isinstance(value, types.SimpleNamespace | string.Template):
        yield vars(value)
    elif isinstance(value, dict | types.MappingProxyType):
        yield from value.items()
    elif isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, type) and _is_users_class(value):
        own = list(vars(value).items())  # `__getstate__` may add to them meanwhile
        yield from value.__bases__
        yield from ((k, v) for k, v in own if not k.startswith("__") or inspect.isfunction(v))
    elif _is_users_class(type(value)):
        yield type(value)
        yield object.__getstate__(value)  # its attributes, also those in slots
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):  # such as an action
        yield from (getattr(value, each.name) for each in dataclasses.fields(value))
    elif callable(value):  # a library's, which may wrap a function of the user's
        yield inspect.getattr_static(value, "__wrapped__", None) and value.__wrapped__  # type: ignore[attr-defined]
        yield value.__qualname__ if inspect.isroutine(value) or inspect.isclass(value) else None


def _parts_of_function(function: types.FunctionType) -> Iterator[object]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    names = sorted(_names_in(function.__code__))
    known = _closure_of(function) | {
        name: function.__globals__[name] for name in names if name in function.__globals__
    }
    for name, value in known.items():
        yield name, _used_part(value, names, ())


def _used_part(value: object, names: list[str], outer: tuple[object, ...]) -> object:
    """Return the members with these names of a module of the user's, and any other value whole."""
    if not isinstance(value, types.ModuleType) or not _is_users_module(value) or value in outer:
        return value
    members = vars(value)
    return {n: _used_part(members[n], names, (*outer, value)) for n in names if n in members}


def _closure_of(function: types.FunctionType) -> dict[str, object]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():  # an empty one has no contents
            values[name] = cell.cell_contents
    return values


def _names_in(code: types.CodeType) -> set[str]:
    """Return the names of the globals and attributes that some code uses."""
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _is_users_class(kind: type) -> bool:
    return kind.__module__ == "__main__" or _is_users_module(sys.modules.get(kind.__module__))


def _is_users_module(module: object) -> bool:
    members: Mapping[str, Any] = getattr(module, "__dict__", {})
    # A package without an __init__.py has only a folder.
    file = members.get("__file__") or next(iter(members.get("__path__", ())), None)
    return isinstance(file, str) and is_users(file)
