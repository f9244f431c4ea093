"""This module writes GraphML and GEXF, with the nodes and edges of `graph.to_networkx`."""

from __future__ import annotations

import html
from typing import IO

import pyarrow as pa

from pipeline.core import schemas
from pipeline.results.analysis.network import Attributes, Network
from pipeline.store.reader import FolderReader

_HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n'


def _type(column_type: pa.DataType) -> str:
    """Return the name that GraphML and GEXF have for a column's type."""
    if pa.types.is_boolean(column_type):
        return "boolean"
    if pa.types.is_integer(column_type):
        return "long"
    return "double" if pa.types.is_floating(column_type) else "string"


def _attribute_types() -> dict[str, dict[str, str]]:
    """Return the type of each attribute of a node and of an edge. Both formats declare them."""
    pages = schemas.PUBLIC["pages"]
    columns = {field.name: _type(field.type) for field in pages if field.name != "url"}
    return {
        "node": columns | {"screenshot": "string", "fetched": "boolean"},
        "edge": {"kind": "string", "text": "string", "nofollow": "boolean", "found_in": "string"},
    }


def write_graphml(reader: FolderReader, out: IO[bytes]) -> int:
    """Write the graph, and return the number of its nodes and edges."""

    def data(attributes: Attributes) -> str:
        return "".join(
            f'<data key="{name}">{_text(each)}</data>' for name, each in attributes.items()
        )

    declared = _attribute_types()
    declared["node"] |= {"label": "string", "bytes": declared["node"].pop("size")}
    keys = (
        f'<key id="{name}" for="{element}" attr.name="{name}" attr.type="{kind}"/>\n'
        for element, types in declared.items()
        for name, kind in types.items()
    )
    root = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    out.write(f'{_HEAD}{root}{"".join(keys)}<graph edgedefault="directed">\n'.encode())
    network = Network(reader)
    count = 0
    for url, attributes in network.nodes():
        attributes["label"] = attributes.get("title") or url
        if "size" in attributes:  # which Gephi would take for the size of the node
            attributes["bytes"] = attributes.pop("size")
        out.write(f'<node id="{_text(url)}">{data(attributes)}</node>\n'.encode())
        count += 1
    for source, target, attributes in network.edges():
        out.write(f"<edge {_ends(source, target)}>{data(attributes)}</edge>\n".encode())
        count += 1
    out.write(b"</graph>\n</graphml>\n")
    return count


def write_gexf(reader: FolderReader, out: IO[bytes]) -> int:
    """Write the graph, and return the number of its nodes and edges."""

    def data(attributes: Attributes) -> str:
        values = (
            f'<attvalue for="{name}" value="{_text(each)}"/>' for name, each in attributes.items()
        )
        return f"<attvalues>{''.join(values)}</attvalues>"

    out.write(f'{_HEAD}<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2">\n'.encode())
    out.write(b'<graph defaultedgetype="directed" mode="static">\n')
    for element, types in _attribute_types().items():
        tags = (
            f'<attribute id="{name}" title="{name}" type="{kind}"/>' for name, kind in types.items()
        )
        out.write(
            f'<attributes class="{element}" mode="static">{"".join(tags)}</attributes>\n'.encode()
        )
    network = Network(reader)
    count = 0
    out.write(b"<nodes>\n")
    for url, attributes in network.nodes():
        label = _text(attributes.get("title") or url)
        out.write(f'<node id="{_text(url)}" label="{label}">{data(attributes)}</node>\n'.encode())
        count += 1
    out.write(b"</nodes>\n<edges>\n")
    for source, target, attributes in network.edges():
        out.write(
            f'<edge id="{count}" {_ends(source, target)}>{data(attributes)}</edge>\n'.encode()
        )
        count += 1
    out.write(b"</edges>\n</graph>\n</gexf>\n")
    return count


def _ends(source: str, target: str) -> str:
    return f'source="{_text(source)}" target="{_text(target)}"'


def _text(value: object) -> str:
    """Return a value as XML text. Tabs and line breaks are escaped, so attributes keep them."""
    if not isinstance(value, str):
        return str(value).lower()
    text = html.escape(value)
    return text if text.isprintable() else text.translate({9: "&#9;", 10: "&#10;", 13: "&#13;"})
