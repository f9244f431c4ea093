"""Write the pieces of GitHub's Markdown. Whatever a page's text holds, it stays text in them.

Only what would be taken for markup is escaped, since people and language models read the source.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from urllib.parse import quote

_INLINE_MARKUP = re.compile(r"[\\`*\[\]]|<(?![\s=])|&(?=#?\w+;)|~(?=~)|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_MARKUP = re.compile(r"^(?:#(?=#*(?: |$))|>|[-+](?= |$)|[-=:|](?=[-=:| ]*$))", re.MULTILINE)
_NUMBERED = re.compile(r"^(\d{1,9})([.)](?: |$))", re.MULTILINE)
_ENDS_A_DESTINATION = re.compile(r"[\s()<>\\|`]")
_BACKTICKS = re.compile("`+")


def escaped(text: str) -> str:
    return _INLINE_MARKUP.sub(r"\\\g<0>", text)


def paragraph(inline: str) -> str:
    """Return lines of inline Markdown, of which none begins a heading, a list or a quotation."""
    lines = _NUMBERED.sub(r"\1\\\2", _BLOCK_MARKUP.sub(r"\\\g<0>", inline))
    return lines.replace("\n", "  \n")


def heading(level: int, inline: str) -> str:
    line = inline.replace("\n", " ")
    return f"{'#' * level} {line} #" if line.endswith(" #") else f"{'#' * level} {line}"


def link(inline: str, url: str) -> str:
    return f"[{inline}]({_ENDS_A_DESTINATION.sub(lambda match: quote(match[0]), url)})"


def code_span(code: str) -> str:
    if "`" not in code:
        return f"`{code}`"
    fence = _fence(code, 1)
    return f"{fence} {code} {fence}"


def code_block(code: str, language: str) -> str:
    fence = _fence(code, 3)
    return f"{fence}{language}\n{code}\n{fence}"


def list_item(marker: str, content: str) -> str:
    first, *rest = content.split("\n")
    indent = " " * (len(marker) + 1)
    return "\n".join([f"{marker} {first}", *(line and indent + line for line in rest)])


def quotation(content: str) -> str:
    return "\n".join(
        f"> {line}".rstrip() if not line else f"> {line}" for line in content.split("\n")
    )


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(inline: str) -> str:
    return " ".join(inline.split()).replace("|", r"\|")


def _fence(code: str, min_length: int) -> str:
    longest = max(map(len, _BACKTICKS.findall(code)), default=0)
    return "`" * max(min_length, longest + 1)
