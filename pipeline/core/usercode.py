"""Load the user's Python, send it to workers that lack its files, and say where it failed."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import traceback
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cloudpickle

from pipeline.core.errors import InputError
from pipeline.core.handlers import Handlers

#: The folders of this package and of the standard library.
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(os.__file__))
)
#: The type of a function under `functools.cache` or `lru_cache`, which has no public name.
_CachedFunction = type(functools.cache(len))


def load_handlers(path: str) -> Handlers:
    """Run the user's file and return its `handlers`, or raise `InputError`."""
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    module = sys.modules["wavecrawl_handlers"] = types.ModuleType("wavecrawl_handlers")
    module.__file__ = os.path.abspath(path)
    folder = os.path.dirname(module.__file__)
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a file named http.py shadows nothing
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"the handlers do not import: {describe(error)}") from None
    handlers = getattr(module, "handlers", None)
    if not isinstance(handlers, Handlers):
        raise InputError(f"{path} must set the name `handlers` to a pipeline.Handlers()")
    return handlers


def pack(value: object, functions: Iterable[Callable[..., Any]]) -> bytes:
    """Pickle a value, with the code of these functions and of the modules beside theirs."""
    files = (_file_of(sys.modules.get(getattr(each, "__module__", ""))) for each in functions)
    folders = tuple({os.path.join(os.path.dirname(file), "") for file in files if file})
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            is_own = _file_of(module).startswith(folders) and module.__name__ == name
            if is_own and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            packed = io.BytesIO()
            _Pickler(packed).dump(value)
            return packed.getvalue()
        except Exception as error:  # pickling runs the user's code
            raise InputError(
                f"a function uses something that cannot be sent to the workers ({error}); "
                "make that inside the function"
            ) from None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that keeps what plain cloudpickle loses of the user's code.

    cloudpickle drops the names of source files, which error messages need, and pickles a cached
    function by its name, which a worker cannot import. Keeping the names relies on cloudpickle's
    own reducer for code objects, which tests/core/test_usercode.py checks.
    """

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, types.CodeType):
            make, arguments = self.dispatch_table[types.CodeType](value)
            return _rebuild_code, (make, arguments, value.co_filename)
        if isinstance(value, _CachedFunction):
            code = getattr(value.__wrapped__, "__code__", None)
            if code and is_users(code.co_filename):
                return _rebuild_cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _rebuild_cached(function: Callable[..., Any], options: dict[str, Any]) -> object:
    return functools.lru_cache(**options)(function)


def _rebuild_code(make: Callable[..., types.CodeType], arguments: Any, file: str) -> types.CodeType:
    return make(*arguments).replace(co_filename=file)


def describe(error: BaseException) -> str:
    """Return an error as one line that names the last place in the user's own code."""
    if isinstance(error, SyntaxError) and error.lineno and os.path.isfile(error.filename or ""):
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_users(frame.filename)] or frames
    place = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
    return f"{place}{type(error).__name__}: {' '.join(str(error).split())[:500]}"


def is_users(file: str) -> bool:
    """Say whether a source file is the user's own, and not of Wavecrawl or a library."""
    is_library = "-packages" in file or file.startswith((*_INSTALLED, "<frozen"))
    return not is_library and not file.endswith((".pyx", ".pxi"))


def _file_of(module: object) -> str:
    """Return a module's file if that is Python source of the user's, and otherwise nothing."""
    file = vars(module).get("__file__") if isinstance(module, types.ModuleType) else None
    return file if isinstance(file, str) and file.endswith(".py") and is_users(file) else ""
