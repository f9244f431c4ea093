"""A handler that hangs, holds the GIL or ends its process costs only its own task."""

import ctypes
import os
import re
import resource
import signal
import subprocess
import time

import psutil
import pytest

import pipeline
from pipeline import Record, Task
from pipeline.waves.poison_isolation import VERDICT
from tests.support.runs import is_alive, kill, wait_until
from tests.support.web import fan, page, reply

pytestmark = pytest.mark.long  # each starts the handler process several times


@pytest.fixture
def run_steps(client, crawl, handlers, given):
    """Runs a task for each keyword, whose handler calls that function. No worker may be lost."""

    def run(timeout, **steps):
        @handlers.on("work")
        def work(page):
            steps[page.task.key]()
            yield Record("r", {"key": page.task.key})

        workers = client.run(os.getpid)
        tasks = [Task(handler="work", key=key, timeout=timeout) for key in steps]
        result = crawl(handlers=given(*tasks))
        assert client.run(os.getpid) == workers
        failed = {key: row for key, row in result.tasks().items() if row["error"]}
        assert {row["key"] for row in result.records("r")} == steps.keys() - failed.keys()
        return failed

    return run


def backtrack():
    re.match(r"(a+)+$", "a" * 80 + "b")


def count():
    sum(range(10**13))


def block_with_the_gil():
    ctypes.PyDLL(None).sleep(1000)


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def naps(number, seconds):
    return {f"nap{n}": lambda: time.sleep(seconds) for n in range(number)}


@pytest.mark.parametrize("hog", [backtrack, count, block_with_the_gil])
def test_a_handler_that_holds_the_gil_fails_alone(run_steps, hog):
    quick = {f"quick{n}": int for n in range(20)}
    failed = run_steps(3, **naps(2, 1.5), hog=hog, **quick)
    assert failed.keys() == {"hog"}
    assert failed["hog"]["error"] == "its handler did not end within 3 s (--timeout)"
    assert re.search(rf"in work\n.*in {hog.__name__}\n", failed["hog"]["traceback"], re.DOTALL)


@pytest.mark.parametrize(
    ("crash", "ending"),
    [(lambda: os._exit(0), "exited with status 0"), (segfault, "was killed by SIGSEGV")],
)
def test_a_handler_that_ends_its_process_fails_alone(run_steps, crash, ending):
    failed = run_steps(30, **naps(2, 1.5), crash=crash, first=int, second=int)
    assert failed.keys() == {"crash"}
    assert failed["crash"]["error"] == f"its handler ended its own process, which {ending}"
    assert ("in segfault" in (failed["crash"]["traceback"] or "")) == (crash is segfault)


def test_one_death_of_the_process_fails_no_handler(run_steps, tmp_path):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    assert not run_steps(30, unlucky=die_once)
    assert (tmp_path / "died").exists()


def test_many_overdue_handlers_do_not_starve_a_slow_one(crawl, handlers, given, tmp_path):
    @handlers.on("slow")
    def slow(page):
        with (tmp_path / "starts").open("a") as starts:
            starts.write("x")
        time.sleep(4)

    handlers.on("hang")(lambda page: time.sleep(1000))
    hung = [Task(handler="hang", key=f"hang{n}", timeout=1) for n in range(12)]
    rows = crawl(handlers=given(Task(handler="slow", key="slow", timeout=30), *hung)).tasks()
    assert {key for key, row in rows.items() if row["error"]} == {task.key for task in hung}
    assert len((tmp_path / "starts").read_text()) <= 2


def test_slow_handlers_run_side_by_side(run_steps, tmp_path):
    def meet():
        (tmp_path / f"here-{os.urandom(8).hex()}").touch()
        while len(list(tmp_path.glob("here-*"))) < 8:
            time.sleep(0.05)

    assert not run_steps(60, **{f"guest{n}": meet for n in range(8)})


def test_large_replies_reach_the_handlers_behind_one_that_holds_the_gil(crawl, host, handlers):
    host.routes = fan(6, reply(b"x" * 2_000_000, kind="text/plain"))
    handlers.on("default")(
        lambda page: [Task(url, handler="leaf", timeout=2) for url in page.links]
    )
    handlers.on("leaf")(
        lambda page: count() if page.url.endswith("/0") else Record("r", {"size": page.size})
    )
    result = crawl(handlers=handlers)
    assert result.records("r") == [{"size": 2_000_000}] * 5
    assert "did not end within 2 s" in result.pages()["/0"]["error"]


def test_what_handlers_start_ends_with_the_crawl(client, crawl, handlers):
    @handlers.on("default")
    def front(page):
        yield Record("r", {"own": os.getpid(), "started": subprocess.Popen(["sleep", "1000"]).pid})

    def is_gone(pid):
        try:
            return not is_alive(psutil.Process(pid))
        except psutil.NoSuchProcess:
            return True

    [row] = crawl(handlers=handlers).records("r")
    assert row["own"] not in client.run(os.getpid).values()
    wait_until(lambda: is_gone(row["own"]) and is_gone(row["started"]), 20)


class OnLoad:
    """Calls a function wherever it is unpickled, as importing a module would."""

    def __init__(self, function):
        self._function = function

    def __reduce__(self):
        return self._function, ()


def test_handlers_that_do_not_load_are_reported_at_greet(client, crawl, handlers):
    absent = OnLoad(lambda: __import__("absent"))
    handlers.on("default")(lambda page: absent)
    with pytest.raises(pipeline.WavecrawlError, match="failed in greet: ModuleNotFoundError"):
        crawl(handlers=handlers)
    assert not any(client.run(lambda: len(psutil.Process().children())).values())


def test_a_handler_process_that_never_starts_ends_the_run(client, crawl, handlers):
    workers = set(client.run(os.getpid).values())
    fatal = OnLoad(lambda: os.getpid() in workers or os._exit(7))
    handlers.on("default")(lambda page: fatal)
    with pytest.raises(pipeline.WavecrawlError, match="does not start: it exited with status 7"):
        crawl(handlers=handlers)


def handlers_file(folder, body):
    (path := folder / "site_handlers.py").write_text(
        "import os, pathlib, pipeline\nhandlers = pipeline.Handlers()\n"
        f"@handlers.on('default')\ndef handle(page):\n    {body}\n"
        "    return map(pipeline.Task, page.links)\n"
    )
    return path


@pytest.mark.parametrize("victim", ["driver", "workers"])
def test_a_process_whose_gil_is_held_does_not_outlive_its_worker(start, tmp_path, victim):
    mark = tmp_path / "pid"
    body = f"pathlib.Path({str(mark)!r}).write_text(str(os.getpid())); sum(range(10**13))"
    run = start("--handlers", handlers_file(tmp_path, body), "--timeout", 500, "--workers", 1)
    hog = psutil.Process(int(wait_until(lambda: mark.exists() and mark.read_text())))
    assert hog in run.family()
    kill([run.driver] if victim == "driver" else run.workers())
    wait_until(lambda: not is_alive(hog), 60)
    if victim == "driver":
        wait_until(lambda: not run.family(), 60)


def test_a_handler_that_kills_its_worker_is_isolated(start, host, stored, tmp_path):
    host.routes = {"/": page("/a", "/poison"), "/a": page(), "/poison": page()}
    body = "if page.url.endswith('poison'): os.kill(os.getppid(), 9); sum(range(10**13))"
    run = start("--handlers", handlers_file(tmp_path, body))
    assert run.wait() == 3
    assert stored.pages()["/poison"]["error"] == VERDICT
    assert stored.good() == {"/", "/a"}
