"""What differs on macOS and on network disks."""

import contextlib
import errno
import fcntl
import os
import sqlite3
import time

import pytest

from pipeline import Task
from pipeline.core.messages import Job, Response
from pipeline.core.settings import Settings
from pipeline.store.cache import Cache
from pipeline.store.disk import Disk


def _write_in_every_way(folder):
    disk = Disk(folder)
    disk.write("file", b"data")
    disk.sync([""])
    disk.put_file("media/file", disk.locate("file"))


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP, errno.EIO])
def test_the_drives_cache_is_emptied_where_the_system_can(tmp_path, monkeypatch, refusal):
    asked, synced = [], []

    def full_sync(descriptor, command):
        asked.append(command)
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", synced.append)
    if refusal == errno.EIO:
        with pytest.raises(OSError, match=os.strerror(refusal)):
            _write_in_every_way(tmp_path)
    else:
        _write_in_every_way(tmp_path)
        assert asked == [51] * 5
        assert len(synced) == (5 if refusal else 0)


def test_a_shared_cache_loses_its_write_ahead_log_and_no_response(tmp_path):
    def opened():
        return contextlib.closing(Cache(str(tmp_path), Settings()))

    def keep(cache, url):
        cache.keep([Response(Job(1, url, url), 200, {}, b"body", started_at=time.time())])

    first, second = "http://example.org/1", "http://example.org/2"
    with opened() as cache:
        keep(cache, first)
    (file,) = tmp_path.iterdir()
    with contextlib.closing(sqlite3.connect(file)) as older_crawl:
        older_crawl.executescript("pragma journal_mode = wal; select * from replies")
        with opened() as cache:
            assert cache.has(Task(first))
    with opened() as one, opened() as other:
        assert other.has(Task(first))
        keep(one, second)
        assert other.has(Task(second))
        assert list(tmp_path.iterdir()) == [file]
