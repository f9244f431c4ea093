"""A crawl folder in S3: moto's server, on loopback."""

import contextlib
import itertools
import json
import math
import signal
import socket
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest
import requests
from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem

import pipeline
from benchmarks.sites import free_port
from pipeline.store import bucket_lock, layout
from pipeline.store.locations import files_at
from pipeline.store.store import Commit, Store
from tests.support.runs import Stored, wait_until, wavecrawl
from tests.support.web import fan, heavy, page, scripted, slow, tangle, text

_numbers = itertools.count()


@pytest.fixture(scope="module")
def endpoint():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    server = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_up)
    yield f"http://127.0.0.1:{port}"
    server.kill()
    server.wait()


@pytest.fixture
def out(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush-hush")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    bucket = f"crawls-{next(_numbers)}"
    requests.put(f"{endpoint}/{bucket}", timeout=30).raise_for_status()
    return f"s3://{bucket}/site [1]"


def copy(out, folder, host):
    """The folder on a disk, object for object."""
    fs = S3FileSystem(skip_instance_cache=True)
    for key in fs.find(out):
        path = folder / key.removeprefix(out.removeprefix("s3://") + "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(fs.cat_file(key))
    return Stored(folder, host.url)


def done(out):
    return files_at(out).exists(layout.MARKER) and pipeline.open(out).status()["done"]


@pytest.mark.long
def test_the_whole_folder_is_in_the_bucket(client, host, out, tmp_path, unbroken):
    out = out.replace(" [1]", "")  # pandas would take the brackets for a pattern
    host.routes = fan(4, scripted("add('/to' + location.pathname)"))
    crawl = pipeline.crawl(host.url, out=out, client=client, delay=0, render="all")
    assert len(crawl.pages.compute()) == len(pd.read_parquet(f"{out}/pages")) == 9
    assert "link" in crawl.why(host.url + "/to/1")
    assert f"{out}/graph.pdf" in wavecrawl("status", out).stdout
    assert wavecrawl("draw", out, tmp_path / "site.png").returncode == 0
    stored = copy(out, tmp_path / "copy", host)
    assert stored.content() == unbroken(render="all")
    assert stored.screenshot("/").size == (1024, 768)
    assert "finished" in stored.log()
    assert "hush" not in stored.log()
    assert pipeline.open(stored.out).status()["state"] == "finished"


@pytest.mark.long
def test_records_downloads_and_a_history(client, host, out, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    out, handlers, host.routes = out.replace(" [1]", "//x"), pipeline.Handlers(), fan(1)
    things = [pipeline.Record("r", {"n": 1}), pipeline.Task("/0", save_as="a/b")]
    handlers.on("default")(lambda page: things)
    settings = {"out_mode": "history", "draw": False, "render": "none"}
    pipeline.crawl(host.url, out=out, client=client, handlers=handlers, **settings)
    assert list(pipeline.open(out).records("r").n.compute()) == [1]
    assert b"<title>" in files_at(pipeline.open(out).path).read("media/a/b")


@pytest.mark.long
def test_a_killed_crawl_resumes_and_restart_wipes(start, host, out, tmp_path, unbroken):
    routes, allowed = tangle(120, 0), [0]

    def answer(hit):
        """Hold the later pages back, so that the crawl outlasts any look into the bucket."""
        wait_until(lambda: len(host.log) <= allowed[0], seconds=600)
        route = routes.get(hit.path, text("", 404))
        return route(hit) if callable(route) else route

    host.fallback = answer
    for _ in range(2):
        allowed[0] += 40
        before, run = done(out), start("--timeout", 600)
        wait_until(lambda before=before: done(out) > before)
        run.kill()
        assert pipeline.open(out).status()["state"] == "cut off"
    allowed[0] = math.inf
    assert start("--per-host", 8).wait() == 0
    assert copy(out, tmp_path / "copy", host).content() == unbroken()
    assert not files_at(out).names(layout.STAGED)
    assert start("--restart", "--max-pages", 2).wait() == 0
    assert len(copy(out, tmp_path / "wiped", host).pages()) == 2


@pytest.mark.long
def test_a_second_driver_is_locked_out_until_the_first_is_silent(start, host, out, tmp_path):
    host.routes = {f"/{n}": slow(0.2, page(f"/{n + 1}")) for n in range(1000)} | {"/": page("/0")}
    first = start()
    wait_until(lambda: done(out))
    second = start()
    assert second.wait() == 1
    assert f"in use by process {first.process.pid} on" in second.output()
    first.process.send_signal(signal.SIGSTOP)
    assert start("--max-pages", wanted := done(out) + 20).wait() == 0
    first.process.send_signal(signal.SIGCONT)
    assert first.wait() == 1
    assert "another run has taken over" in first.output()
    stored = copy(out, tmp_path / "copy", host)
    assert len(stored.pages()) == wanted
    assert "at page limit" in stored.log()


@pytest.mark.long
def test_workers_write_their_parts_to_the_bucket(start, host, out, tmp_path):
    host.routes = heavy(2)
    assert start().wait() == 0
    stored = copy(out, tmp_path / "copy", host)
    assert "a worker writes large parts itself" in stored.log()
    assert (len(stored.content()[3]), len(stored.links())) == (3, 2 * 3001)
    assert not files_at(out).names(layout.STAGED)


def test_a_commit_makes_two_requests_for_each_file_and_two_more(out, monkeypatch):
    asked, call = [], S3FileSystem._call_s3

    async def note(self, method, *arguments, **options):
        asked.append((method, options.get("Key", "")))
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_call_s3", note)
    monkeypatch.setattr(S3FileSystem, "call_s3", sync_wrapper(note))
    with contextlib.closing(Store(files := files_at(out))) as store:
        store.begin()
        store.commit(Commit())
        asked.clear()
        store.commit(Commit(files={f"screenshots/{n}.png": b"picture" for n in range(5)}))
        methods = Counter(method for method, key in asked if layout.LOCK not in key)
    methods.pop("list_objects_v2", None)  # the check of the lock
    assert methods == {"put_object": 6, "copy_object": 6, "delete_objects": 1}
    assert (len(files.names("screenshots")), files.names(layout.STAGED)) == (5, [])


def test_of_two_drivers_that_start_together_one_wins(out):
    files = files_at(out)

    def too_late(name, data):
        files.create(name, json.dumps(None).encode())
        files.create(name, data)

    with pytest.raises(pipeline.WavecrawlError, match="in use"):
        bucket_lock.Lease(files, layout.LOCK, too_late)


@pytest.mark.long
def test_a_bad_place_gets_one_line(host, out, monkeypatch):
    files_at(out).put("notes.txt", b"mine")
    for place, cause in {
        out: "is not a crawl folder",
        "s3://absent/site": "bucket does not exist",
        "s3://key:hush/hush@bucket/site": "not in the URL",
        "ftp://bucket/site": "s3://BUCKET/FOLDER",
    }.items():
        result = wavecrawl("run", host.url, "--out", place)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert cause in result.stderr
        assert "hush" not in result.stderr
    assert files_at(out).names() == ["notes.txt"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:1")
    assert "AWS_ENDPOINT_URL must" in wavecrawl("status", out).stderr
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    assert "Could not connect" in wavecrawl("run", host.url, "--out", out).stderr
