import csv
import gzip
import json
from pathlib import Path
from urllib.parse import unquote

import networkx as nx
import pytest
from warcio.archiveiterator import ArchiveIterator

import pipeline
from tests.results.analysis.conftest import HOSTILE
from tests.support.runs import Stored, wavecrawl
from tests.support.web import page, reply


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_every_format_reads_back(site, tmp_path):
    stored, url = Stored(Path(site.path)), site.host.url
    for form in ("graphml", "gexf", "warc", "csv", "jsonl", "rendler"):
        pipeline.export(site, form, tmp_path / f"{form}{'.gz' * (form in ('warc', 'gexf'))}")

    graph = pipeline.graph.to_networkx(site)
    graphml = nx.read_graphml(tmp_path / "graphml")
    nx.set_node_attributes(graphml, nx.get_node_attributes(graphml, "bytes"), "size")
    for read in (graphml, nx.read_gexf(tmp_path / "gexf.gz")):
        assert read.is_directed() and set(read.edges) == set(graph.edges)
        assert all(own.items() <= read.nodes[node].items() for node, own in graph.nodes(data=True))
        assert all(own.items() <= read.edges[a, b].items() for a, b, own in graph.edges(data=True))

    bodies = {row["url"]: row["body"] for row in stored.rows("bodies")}
    assert gzip.decompress((tmp_path / "warc.gz").read_bytes()).count(b"x-name: caf\xe9\r\n") == 1
    with open(tmp_path / "warc.gz", "rb") as file:
        for record in ArchiveIterator(file, check_digests="raise"):
            assert record.rec_headers.protocol == "WARC/1.1"
            if record.rec_type == "response":
                body = bodies.pop(target := record.rec_headers["WARC-Target-URI"])
                assert record.content_stream().read() == body and record.digest_checker.passed
                assert record.http_headers["Content-Length"] == str(len(body))
                assert record.http_headers["Content-Encoding"] is None
                assert int(record.http_headers.get_statuscode()) == stored.pages()[target]["status"]
    assert not bodies

    with open(tmp_path / "csv", newline="") as file:
        titles = {row["url"]: row["title"] for row in csv.DictReader(file)}
    assert (titles.keys(), titles[f"{url}/hostile"]) == (stored.pages().keys(), f"'{HOSTILE}")
    assert {row["url"]: row["title"] for row in lines(tmp_path / "jsonl")}[
        f"{url}/hostile"
    ] == HOSTILE

    results = lines(tmp_path / "rendler")
    crawled = {
        row["url"]: row["links"] for row in results if row.keys() == {"taskId", "url", "links"}
    }
    assert {(source, target) for source, targets in crawled.items() for target in targets} == set(
        graph.edges
    )
    images = [row["imageUrl"] for row in results if row.keys() == {"taskId", "url", "imageUrl"}]
    assert (
        len(images) + len(crawled) == len(results) and len(images) == site.status()["screenshots"]
    )
    assert all(Path(unquote(image.removeprefix("file://"))).is_file() for image in images)


def test_records_and_downloads(crawl, host, out, tmp_path):
    host.routes, handlers = (
        {"/": page(), "/file": reply(b"\x00" * 99, kind="image/png")},
        pipeline.Handlers(),
    )
    fields = {
        "@name": " \t-2+3",
        "number": -2,
        "tags": ["=a"],
        "ratio": float("nan"),
        "raw": b"\xfb",
    }
    more = [pipeline.Task("/file", save_as="f"), pipeline.Task("/", handler="none", form={"a": 1})]
    handlers.on("default")(lambda _: [pipeline.Record("things", fields), *more])
    handlers.on("none")(lambda _: None)
    crawl(handlers=handlers)
    done = wavecrawl("export", out, "CSV", "-", "--table", "records/things")
    assert list(csv.reader(done.stdout.splitlines())) == [
        ["'@name", "number", "tags", "ratio", "raw"],
        ["' \t-2+3", "-2", '["=a"]', "nan", "'+w=="],
    ]
    pipeline.export(out, "jsonl", tmp_path / "things", table="things")
    assert lines(tmp_path / "things") == [fields | {"ratio": None, "raw": "+w=="}]
    pipeline.export(out, "jsonl", tmp_path / "bodies", table="bodies")
    assert {row["headers"]["content-type"] for row in lines(tmp_path / "bodies")} == {
        "text/html",
        "image/png",
    }
    assert pipeline.export(out, "warc", tmp_path / "a.warc") == 2
    assert b"\x00" * 99 in (tmp_path / "a.warc").read_bytes()


@pytest.mark.parametrize(
    ("form", "file", "table", "cause"),
    [
        ("docx", "kept", None, "there is no format 'docx'"),
        ("csv", "kept", "nothing", "there is no table 'nothing'"),
        ("gexf", "kept", "links", "for csv and jsonl"),
        ("warc", "kept", None, "bodies=False"),
        ("csv", "nowhere/a.csv", None, "a folder that exists"),
    ],
)
def test_a_bad_export_replaces_nothing(crawl, out, tmp_path, form, file, table, cause):
    crawl(bodies=False)
    (tmp_path / "kept").write_text("before")
    with pytest.raises(pipeline.InputError, match=cause):
        pipeline.export(out, form, tmp_path / file, table=table)
    assert (tmp_path / "kept").read_text() == "before"
