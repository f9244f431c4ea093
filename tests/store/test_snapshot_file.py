"""A large crawl leaves a snapshot of its frontier, which is never more than a cache."""

import pytest

import pipeline
from pipeline.frontier import snapshots
from pipeline.store import layout
from pipeline.store.snapshot_file import SnapshotFile
from tests.support.web import tangle


@pytest.fixture
def loads(monkeypatch, host):
    """Makes every crawl count as large, and lists the snapshots that are loaded."""
    host.routes, loaded, load = tangle(40, 0), [], SnapshotFile.load
    monkeypatch.setattr(snapshots, "_MIN_ROWS", 1)
    monkeypatch.setattr(SnapshotFile, "load", lambda self: loaded.append(self) or load(self))
    return loaded


def test_resumes_and_why_go_on_from_a_snapshot(crawl, host, out, loads, unbroken):
    crawl(max_depth=1)
    first = (out / layout.SNAPSHOT).read_bytes()
    crawl(max_depth=2)
    assert "beyond --max-depth 2" in pipeline.open(out).why(f"{host.url}/4")
    (out / layout.SNAPSHOT).write_bytes(first)  # as if that run had been killed before its own
    assert crawl(max_depth=99).content() == unbroken()
    assert "was fetched at depth 3" in pipeline.open(out).why(f"{host.url}/4")
    assert len(loads) == 4


def test_a_snapshot_that_is_damaged_or_ahead_is_passed_over(crawl, host, out, tmp_path, loads):
    whole = crawl(out=tmp_path / "whole")
    ahead = (whole.out / layout.SNAPSHOT).read_bytes()
    crawl(max_depth=1)
    own = (out / layout.SNAPSHOT).read_bytes()
    for content in (b"", b"{}\n", own[:-1], ahead):
        (out / layout.SNAPSHOT).write_bytes(content)
        assert "beyond --max-depth 1" in pipeline.open(out).why(f"{host.url}/1")
    assert crawl(max_depth=99).content() == whole.content()
    assert not loads
