"""A commit is all or nothing, wherever it or its recovery is cut off."""

import errno
import itertools
import json
import random
import shutil

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline import InputError, WavecrawlError
from pipeline.core import parquet, schemas
from pipeline.core.messages import FinishedPart
from pipeline.core.state import CrawlState
from pipeline.store import layout, parts
from pipeline.store.disk import Disk
from pipeline.store.staging import Staging
from pipeline.store.store import Commit, Store
from tests.support.runs import Stored


class Death(BaseException):
    """No handler of the store's may tidy up after this, as after kill -9."""


class Mortal(Disk):
    """Fails before its nth change to the disk. A write that fails leaves half a file."""

    def __init__(self, root, steps, error=Death):
        super().__init__(root)
        self.steps, self._error = steps, error

    def _step(self):
        self.steps -= 1
        if self.steps == -1:
            raise self._error

    def write(self, name, data):
        super().write(name, data[: len(data) // 2])
        self._step()
        super().write(name, data)

    def move(self, source, target):
        self._step()
        super().move(source, target)

    def remove(self, name):
        self._step()
        super().remove(name)


def commit_of(tasks, title):
    commit = Commit(state=CrawlState(hosts=[title]))
    for table in ("pages", "links", "renders"):
        commit.forget(table, tasks)
    for task in tasks:
        url, shot = f"http://a.test/{task}", f"screenshots/{task}-{title}.png"
        row = {"url": url, "source": url, "target": url, "task": task, "title": title}
        commit.files[shot] = title.encode()
        for table in ("pages", "links", "renders"):
            rows = [row | {"screenshot": shot, "text": title}]
            commit.rows[table].append(pa.Table.from_pylist(rows, schemas.PUBLIC[table]))
    return commit


def with_finished_part(files, task):
    """Commit a page whose links a worker has staged."""
    store = Store(files)
    try:
        store.begin()
        commit = commit_of([task], "new")
        data = parquet.encode("links", commit.rows.pop("links")[0])
        staged = Staging(files).write(data)
        part = FinishedPart(np.array([task], np.uint32), 1, staged)
        commit.replaced.clear()
        commit.parts["links"].append(part)
        store.commit(commit)
    finally:
        store.close()


def apply(files, *commits, restart=False):
    store = Store(files, restart=restart)
    try:
        store.begin()
        for commit in commits:
            store.commit(commit)
        return store.state
    finally:
        store.close()


def titles(out):
    """As a plain reader finds them in each table."""
    stored = Stored(out, "http://a.test")
    for row in stored.renders().values():
        assert (out / row["screenshot"]).read_text() == row["title"]
    return [
        {name: row["title"] for name, row in stored.pages().items()},
        {name: row["text"] for (name, _), row in stored.links().items()},
        {name: row["title"] for name, row in stored.renders().items()},
    ]


def attempts(template, action, error=Death):
    """Yield a copy of `template` for each step at which `action` can fail."""
    for steps in itertools.count():
        out = template.with_name(f"{template.name}-{steps}")
        shutil.copytree(template, out)
        try:
            action(Mortal(out, steps, error))
        except (Death, OSError):
            yield out
        else:
            return


BEFORE = {"/0": "old", "/1": "old", "/2": "old"}
AFTER = {"/0": "old", "/1": "new", "/2": "old", "/3": "new"}


@pytest.fixture
def filled(out, monkeypatch):
    monkeypatch.setattr(parts, "_OPEN_BYTES_OTHERWISE", 1)  # so that a commit spans two parts
    apply(Disk(out), commit_of([0, 1], "old"), commit_of([2], "old"))
    return out


def test_death_at_each_step_of_a_commit_and_of_its_recovery(filled):
    outcomes = set()
    for broken in attempts(filled, lambda files: apply(files, commit_of([1, 3], "new"))):
        seen = titles(broken)
        for out in [*attempts(broken, apply), broken]:
            titles(out)
            [title] = apply(Disk(out)).hosts
            assert titles(out) == [AFTER if title == "new" else BEFORE] * 3
            assert title == "new" or seen == [BEFORE] * 3
            assert not Disk(out).names(layout.STAGED)
            outcomes.add(title)
    assert outcomes == {"old", "new"}


def test_death_at_each_step_of_a_commit_with_a_workers_part(filled):
    outcomes = set()
    for out in attempts(filled, lambda files: with_finished_part(files, 3)):
        seen = titles(out)
        [title] = apply(Disk(out)).hosts
        assert titles(out) == [BEFORE | {"/3": "new"} if title == "new" else BEFORE] * 3
        assert title == "new" or seen == [BEFORE] * 3
        assert not Disk(out).names(layout.STAGED)
        outcomes.add(title)
    assert outcomes == {"old", "new"}


def test_a_slow_crawl_does_not_write_its_bodies_again_and_again(out):
    written, noise = [], random.Random(0).randbytes

    class Metered(Disk):
        def write(self, name, data):
            written.append(len(data))
            super().write(name, data)

    commits = [Commit() for _ in range(60)]
    for task, commit in enumerate(commits):
        commit.rows["bodies"].append(pa.table({"task": [task], "body": [noise(20_000)]}))
    apply(Metered(out), *commits)
    files = list((out / "bodies").iterdir())
    assert sum(written) < 7 * sum(file.stat().st_size for file in files)
    assert len(files) < 8
    assert sorted(pd.read_parquet(out / "bodies").task) == list(range(60))


def test_a_full_disk_at_each_step_keeps_what_was_committed(filled):
    full = OSError(errno.ENOSPC, "No space left on device")
    cut = list(attempts(filled, lambda files: apply(files, commit_of([1, 3], "new")), full))
    assert len(cut) > 10
    for out in cut:
        apply(Disk(out), commit_of([1, 3], "new"))
        assert titles(out) == [AFTER] * 3


def test_a_restart_that_is_cut_off_leaves_no_half_of_the_old_crawl(filled):
    (filled / "mine.txt").write_text("notes")
    for out in attempts(filled, lambda files: apply(files, restart=True)):
        assert apply(Disk(out)) == CrawlState()
        assert titles(out) == [{}] * 3
        assert (out / "mine.txt").exists()


def test_death_while_a_folder_is_made(out):
    out.mkdir()
    for cut in attempts(out, lambda files: apply(files, commit_of([0], "new"))):
        apply(Disk(cut), commit_of([0], "new"))
        assert titles(cut) == [{"/0": "new"}] * 3


def test_pandas_and_duckdb_read_the_tables(filled):
    assert sorted(pd.read_parquet(filled / "pages").task) == [0, 1, 2]
    assert pd.read_parquet(filled / "bodies").empty
    assert duckdb.sql(f"select count(*) from '{filled}/links/*.parquet'").fetchall() == [(3,)]


def test_a_later_format_is_refused(filled):
    (filled / layout.MARKER).write_text(json.dumps({"wavecrawl_format": layout.FORMAT + 1}))
    with pytest.raises(InputError, match="upgrade Wavecrawl"):
        apply(Disk(filled), restart=True)
    assert titles(filled) == [BEFORE] * 3


@pytest.mark.parametrize("name", [layout.JOURNAL, layout.part_name("pages", 2)])
def test_a_damaged_file_is_named(filled, name):
    (filled / name).write_bytes(b"damaged")
    with pytest.raises(WavecrawlError, match=name):
        apply(Disk(filled))
