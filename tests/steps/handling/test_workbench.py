"""A handler's output is seen, and it can be tried on one page."""

import json
import logging
import os
import warnings

import pytest

import pipeline
from pipeline import Handlers, Record, Task
from tests.support.runs import QUICK, wavecrawl
from tests.support.web import fan, page, redirect, reply, scripted, text

HANDLERS = """
from pipeline import Handlers, Record
handlers = Handlers()
handlers.on_start(lambda: print("starting"))

@handlers.on("default")
def first(page):
    print("at", page.title)
    yield page.follow("a", handler="item", data=7)

@handlers.on("item")
def item(page):
    if page.task.data == "pause":
        breakpoint()
    yield Record("items", {"n": page.task.data, "title": "=" + page.css("title::text")[0]})
    page.css(page.meta.get("selector", "a"))
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "shop.py").write_text(HANDLERS)
    return tmp_path / "shop.py"


def test_output_reaches_the_terminal_and_the_log_with_its_task(crawl, host, capsys):
    handlers = Handlers()
    handlers.host(host.url, headers={"X-Key": "s3cret-word"})

    @handlers.on("default")
    def talk(page):
        if page.url.endswith("/0"):
            print("last words")
            os._exit(1)
        if page.url.endswith("/1"):
            print("x" * 200_000)
            return
        print("one\n\x1b[2Jtwo s3cret-word", end="")
        logging.getLogger("mine").info("noted %d", 3)
        logging.debug("too fine")
        warnings.warn("careful", stacklevel=1)
        yield page.follow()

    host.routes = fan(2)
    log = crawl(handlers=handlers, quiet=False).log()
    for shown in (capsys.readouterr().err, log):
        for line in ("/] one", "/]  [2Jtwo [secret]", "/] noted 3", "/0] last words"):
            assert shown.count(f"[{host.url}{line}\n") == 1
        assert "UserWarning: careful" in shown and "/1] its output is cut off" in shown
        assert "too fine" not in shown and "s3cret" not in shown


def test_a_handler_knows_the_url_that_was_asked_for(crawl, host):
    handlers = Handlers()

    @handlers.on("default")
    def note(page):
        yield Record("urls", {"asked": page.requested_url, "got": page.url})
        yield page.follow()

    host.routes = {"/": page("/old"), "/old": redirect("/mid"), "/mid": redirect("/new")}
    host.routes["/new"] = page("/", "/new")
    stored = crawl(handlers=handlers)
    pairs = [
        tuple(url.removeprefix(host.url) for url in r.values()) for r in stored.records("urls")
    ]
    assert pairs == [("/", "/"), ("/old", "/new")] and ("/new", "/") in stored.links()


def test_a_form_keeps_the_encoding_of_its_page(crawl, host):
    handlers = Handlers()
    handlers.on("default")(lambda page: Task.from_form(page, {"q": "да"}, handler="sent"))
    handlers.on("sent")(lambda page: None)
    form = "<form method=post action=/send><input type=hidden name=t value=1><input name=q>"
    host.routes = {"/": reply(form, kind="text/html; charset=windows-1251"), "/send": page()}
    crawl(handlers=handlers)
    assert (host.log[-1].method, host.log[-1].body) == ("POST", b"t=1&q=%E4%E0")


def test_a_handler_that_nothing_reaches_is_named(crawl, host, capsys):
    handlers = Handlers()
    handlers.on("defualt")(lambda page: None)
    host.routes["/"] = page()
    assert crawl(handlers=handlers, quiet=False).status()["unreached_handlers"] == ["defualt"]
    said = capsys.readouterr().err
    assert "not to 'defualt'; is that misspelt?" in said and "the handler 'defualt'" in said


def test_one_page_is_fetched_as_a_crawl_would(client, host):
    host.routes = {"/old": redirect("/"), "/": scripted("add('/late')", "/other")}
    host.routes["/robots.txt"] = text("User-agent: *\nDisallow: /closed")
    options = {"client": client, "delay": 0}
    shown = pipeline.fetch(Task(f"{host.url}/old", data=1, handler="any"), render=True, **options)
    assert (shown.requested_url, shown.task.data) == (f"{host.url}/old", 1)
    assert shown.css("a::attr(href)") == ["/other", "/late"] and host.count("/other") == 0
    assert pipeline.fetch(f"{host.url}/gone", **options).status == 404
    with pytest.raises(pipeline.WavecrawlError, match=r"robots\.txt"):
        pipeline.fetch(f"{host.url}/closed", **options)


@pytest.mark.long
def test_try_prints_what_a_handler_yields(file, host):
    host.routes = fan(1) | {"/0": page(extra="<meta name=selector content='a[href'>")}
    done = wavecrawl("try", f"{host.url}/", "--handlers", file)
    assert f"at Page\nTask('{host.url}/0', handler='item', data=7)\n" in done.stdout
    assert "0 records and 1 task" in done.stderr and host.count("/0") == 0

    words = ("try", f"{host.url}/0", "--handlers", file, "--handler", "item", "--data", '"pause"')
    done = wavecrawl(*words, input="p page.status * 2\ncontinue\n")
    assert "400" in done.stdout and "Record('items', {'n': 'pause'" in done.stdout
    assert done.returncode == 1 and "shop.py, line 16: InputError: 'a[href' is no" in done.stderr


@pytest.mark.long
def test_try_and_shell_take_a_page_from_a_folder(crawl, file, host, out, tmp_path):
    host.routes = fan(1)
    crawl(handlers=file)
    requests = len(host.log)
    done = wavecrawl("try", f"{host.url}/0", "--handlers", file, "--from", out)
    assert done.stdout == "Record('items', {'n': 7, 'title': '=Page'})\n"
    home = os.environ | {"IPYTHONDIR": str(tmp_path)}
    done = wavecrawl("shell", f"{host.url}/", "--from", out, input="page.title * 2\n", env=home)
    assert "'PagePage'" in done.stdout and len(host.log) == requests
    assert "no such page" in wavecrawl("shell", f"{host.url}/else", "--from", out).stderr


@pytest.mark.long
def test_an_unattended_run_prints_json_even_if_it_fails(file, host, out):
    host.routes = fan(2) | {"/1": text("no", 403)}
    words = ("run", f"{host.url}/", "--out", out, "--handlers", file, "--json", "--no-draw", *QUICK)
    done = wavecrawl(*words, "--min-records", "items=2")
    report = json.loads(done.stdout)
    assert (done.returncode, report["exit_status"], report["records"]) == (1, 1, {"items": 1})
    assert "1 record named 'items'" in report["error"] and "starting" in done.stderr
    assert json.loads(wavecrawl(*words, "--max-status", "lots").stdout)["exit_status"] == 2


def test_gates_on_records_and_statuses_and_csv_for_programs(crawl, file, host, out, tmp_path):
    host.routes = fan(3) | {"/1": text("no", 403)}
    crawl(handlers=file, min_records=[2, "items=2"], max_status=["4xx=25%", "5xx=0", "none=0"])
    with pytest.raises(pipeline.WavecrawlError, match=r"0 records named 'itms'.*1 of 4 pages had"):
        crawl(handlers=file, min_records="itms=1", max_status="403=0")
    for raw, cell in ((False, "'=Page"), (True, "=Page")):
        pipeline.export(out, "csv", tmp_path / "x.csv", table="records/items", raw=raw)
        assert (tmp_path / "x.csv").read_text().splitlines()[1] == f'7,"{cell}"'
