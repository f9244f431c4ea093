"""Load the JavaScript files of this package, and write calls of them."""

from __future__ import annotations

import functools
import json
from importlib import resources


@functools.cache
def source(name: str) -> str:
    return resources.files(__package__).joinpath(f"{name}.js").read_text("utf-8")


def call(name: str, *arguments: object) -> str:
    """Return an expression that calls the function in a file. The arguments stay data."""
    return f"({source(name)})({', '.join(map(json.dumps, arguments))})"
