"""Run crawls as users do, and read their tables with plain pyarrow."""

import contextlib
import os
import subprocess
import sys
import time

import psutil
import pyarrow.dataset as ds
from PIL import Image

import pipeline

COMMAND = [sys.executable, "-m", "pipeline"]
QUICK = ["--workers", "2", "--delay", "0", "--render", "none", "--dashboard", "off"]


class Stored:
    """A crawl folder. A name that begins with a slash is a path on `base`."""

    def __init__(self, out, base=""):
        self.out, self.base = out, base

    def rows(self, table):
        folder = self.out / table
        data = ds.dataset(folder, format="parquet") if folder.is_dir() else None
        return data.to_table().to_pylist() if data and data.files else []

    def pages(self):
        return self._by_url("pages")

    def tasks(self):
        """The rows of `pages` by key, where several may have one URL."""
        rows = self.rows("pages")
        by_key = {row["key"].replace(self.base, ""): row for row in rows}
        assert len(by_key) == len(rows), "a key stands twice"
        return by_key

    def records(self, name):
        return self.rows(f"records/{name}")

    def media(self):
        folder = self.out / "media"
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    def renders(self):
        return self._by_url("renders")

    def links(self):
        rows = self.rows("links")
        by_ends = {(self._short(row["source"]), self._short(row["target"])): row for row in rows}
        assert len(by_ends) == len(rows), "a link stands twice"
        return by_ends

    def good(self):
        rows = self.pages().items()
        return {name for name, row in rows if (row["status"], row["error"]) == (200, None)}

    def screenshot(self, name):
        return Image.open(self.out / self.renders()[name]["screenshot"]).convert("RGB")

    def status(self):
        return pipeline.open(self.out).status()

    def log(self):
        return (self.out / "crawl.log").read_text()

    def content(self):
        """What a broken and an unbroken run must agree on."""
        fields = ("status", "error", "title", "redirect_to", "depth", "parent")
        return (
            {name: [row[field] for field in fields] for name, row in self.pages().items()},
            {ends: (row["text"], row["found_in"]) for ends, row in self.links().items()},
            {name: row["screenshot"] for name, row in self.renders().items()},
            {name: row["body"] for name, row in self._by_url("bodies").items()},
        )

    def _by_url(self, table):
        rows = self.rows(table)
        by_url = {self._short(row["url"]): row for row in rows}
        assert len(by_url) == len(rows), f"a URL stands twice in {table}"
        return by_url

    def _short(self, url):
        return url.removeprefix(self.base) if url.startswith(f"{self.base}/") else url


def wavecrawl(*words, **options):
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=500, **options)


class Running:
    """`run` in a process of its own, with a temporary folder of its own."""

    def __init__(self, words, scratch, *, draw=False):
        self.scratch, self._output = scratch, scratch.with_suffix(".txt")
        scratch.mkdir()
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                [*COMMAND, "run", *QUICK, *["--no-draw"][draw:], *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {"TMPDIR": str(scratch)},
            )
        self.driver = psutil.Process(self.process.pid)
        self._family = set()

    def output(self):
        return self._output.read_text()

    def wait(self):
        return self.process.wait(400)

    def family(self):
        """Every living process that the driver has been seen to start."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._family.update(self.driver.children(recursive=True))
        return [process for process in self._family if is_alive(process)]

    def workers(self):
        return [
            worker for fork_server in self.driver.children() for worker in fork_server.children()
        ]

    def kill(self):
        kill([self.driver, *self.family()])
        self.process.wait()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return outcome


def wait_for_more(stored, table="pages"):
    before = len(stored.rows(table))
    wait_until(lambda: len(stored.rows(table)) > before)
