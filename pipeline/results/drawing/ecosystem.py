"""This module reads what `rake` has written as a networkx graph, and writes that as DOT source."""

from __future__ import annotations

import json
import math
import os
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import graphviz
import networkx as nx

from pipeline.core.errors import InputError
from pipeline.results.analysis.network import for_xml
from pipeline.results.drawing import cards, text

_OWNER_COLOURS = (
    "#2f7fed",
    "#2f9457",
    "#e08600",
    "#d6409f",
    "#7447d1",
    "#0e9aa7",
    "#9a6b3f",
    "#d92d20",
)
_OTHER_COLOUR = "#98a2b3"  # for the owners that get no colour of their own
#: These are the values of an edge's `kind`.
DEPENDS = "depends on"
OWNED = "owned by"


def is_output(folder: str) -> bool:
    """Say whether a folder is the `--out` of a rake."""
    return (_latest(folder) / "valuenetwork.json").is_file()


def read(folder: str | os.PathLike[str]) -> nx.DiGraph[str]:
    """Return the graph that `graph.value_network` describes."""
    home = _latest(folder)
    graph: nx.DiGraph[str] = nx.DiGraph()
    try:
        index, network, projects, owners = (
            json.loads((home / f"{name}.json").read_bytes())
            for name in ("index", "valuenetwork", "projects", "organizations")
        )
        blessed = {entry["url"] for entry in index.get("blessed", {}).values()}
        for project, fields in projects.items():
            kind = "package" if "version" in fields else "repository"
            label = (
                f"{fields['name']}@{fields['version']}" if "version" in fields else _path(project)
            )
            is_blessed = bool(blessed & {project, fields.get("repository")})
            graph.add_node(project, **_texts(fields), kind=kind, label=label, blessed=is_blessed)
        for owner, fields in owners.items():
            graph.add_node(
                owner, **_texts(fields), kind="owner", label=fields.get("name") or _path(owner)
            )
        for project, node in network.items():
            pairs = [(project, each) for each in node["dependencies"]]
            pairs += [(each, project) for each in node.get("dependents", ())]
            graph.add_edges_from(
                (pair for pair in pairs if set(pair) <= projects.keys()), kind=DEPENDS
            )
            if node.get("owner") in owners:
                graph.add_edge(project, node["owner"], kind=OWNED)
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}; name the --out of a rake"
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{home} is not as `rake` writes it: {error!r}") from None
    graph.graph["attribution"] = index.get("attribution", "")
    return graph


def source(network: nx.DiGraph[str], top: int) -> str:
    """Return DOT source for `top` projects: the blessed ones, then those of highest PageRank.

    A project's dependencies lie to its right.
    """
    about = network.nodes
    projects = network.subgraph(
        n for n in network if about[n].get("kind") in ("package", "repository")
    )
    if len(network) and not len(projects):
        raise InputError("only a crawl, or a graph from `value_network`, can be drawn")
    rank = nx.pagerank(projects)
    order = sorted(projects, key=lambda n: (not about[n]["blessed"], -round(rank[n], 12), n))
    shown = sorted(order[:top])
    dependents = {project: len(nx.ancestors(projects, project)) for project in shown}
    owner = {a: b for a, b in network.out_edges(shown) if network[a][b]["kind"] == OWNED}
    largest = [
        name
        for name, count in Counter(owner.values()).most_common(len(_OWNER_COLOURS))
        if count > 1
    ]
    colours = dict(zip(largest, _OWNER_COLOURS, strict=False))

    graph = graphviz.Digraph("ecosystem")
    legend = {about[name]["label"]: colour for name, colour in colours.items()}
    caption = _caption(len(shown), len(projects), legend, network.graph.get("attribution"))
    graph.attr(
        rankdir="LR",
        ranksep="0.5",
        nodesep="0.14",
        pad="0.3",
        bgcolor=cards.PAPER,
        outputorder="edgesfirst",
    )
    graph.attr(
        label=caption, labelloc="t", labeljust="l", fontname=cards.FONT, nslimit="20", mclimit="0.5"
    )
    graph.attr(
        "node",
        shape="box",
        style="rounded,filled",
        fillcolor="white",
        fontname=cards.FONT,
        margin="0.1,0.05",
    )
    graph.attr("edge", color="#5b6b8c66", arrowsize="0.6")
    for number, project in enumerate(shown):
        size = 11 + 9 * math.sqrt(dependents[project] / max(1, *dependents.values()))
        colour = colours.get(owner.get(project, ""), _OTHER_COLOUR)
        is_blessed = about[project]["blessed"]
        who = about[owner[project]]["label"] if project in owner else "no owner"
        lines = (
            cards.words(text.fit(about[project]["label"], 22), size, cards.INK, bold=True),
            cards.words(f"{text.fit(who, 14)} · {dependents[project]:,}", 10, cards.MUTED),
        )
        graph.node(
            f"p{number}",
            f"<{cards.table([f'<TD>{line}</TD>' for line in lines])}>",
            color=colour,
            penwidth="2",
            fillcolor="#fff3c4" if is_blessed else "white",
            URL=text.href(project.removeprefix("git+")),
        )
    numbers = {project: number for number, project in enumerate(shown)}
    for a, b in sorted(projects.subgraph(shown).edges):
        graph.edge(f"p{numbers[a]}", f"p{numbers[b]}")
    return str(graph.source)


def _caption(shown: int, count: int, legend: dict[str, str], credit: str | None) -> str:
    which = (
        f"{count:,} projects" if shown == count else f"{shown:,} of {count:,} projects, by PageRank"
    )
    how = "Arrows point to dependencies. Yellow is blessed. A number counts those that lean on it."
    keys = (
        cards.words(f"■ {text.fit(name, 12)}", 13, colour, bold=True)
        for name, colour in legend.items()
    )
    lines = [cards.words(which, 24, cards.INK, bold=True), cards.words(how, 13, cards.MUTED)]
    if legend:
        lines.append("&#160;&#160;&#160;".join(keys))
    if credit:
        lines.append(cards.words(credit, 9, cards.MUTED))
    cells = [f'<TD ALIGN="LEFT" HEIGHT="22">{line}</TD>' for line in lines]
    return f"<{cards.table(cells)}>"


def _latest(folder: str | os.PathLike[str]) -> Path:
    """Return the folder of the latest run of a history, or else the folder itself."""
    home = Path(folder).expanduser()
    try:
        return Path(home, json.loads((home / "index.json").read_bytes())["latest"]).parent
    except (OSError, ValueError, KeyError, TypeError):
        return home


def _texts(fields: dict[str, Any]) -> dict[str, str]:
    """Return the fields that hold text, since GraphML can hold no lists or objects."""
    return {
        name: for_xml(value)
        for name, value in fields.items()
        if isinstance(value, str) and name not in ("kind", "label", "blessed")
    }


def _path(url: str) -> str:
    return unquote(url.split("/", 3)[-1]).lstrip("~")
