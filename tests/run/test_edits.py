"""A run notices edited handlers, runs them on the stored pages, and says what stays stale."""

import os
import subprocess
import sys

import pytest

import pipeline
from pipeline.core.code_digests import digest_of
from pipeline.core.usercode import load_handlers
from tests.support.runs import wait_until
from tests.support.web import fan, page

SOURCE = """
import datetime, functools, re
from pipeline import Handlers, Record, Task
handlers = Handlers()
WORDS, PATTERN, BEGAN = {"a", "b", "c"}, re.compile("x"), datetime.datetime.now()

class Shape:
    def of(self, text):
        return text.lower()

@functools.cache
def tidy(text):
    return Shape().of(text) if text not in WORDS or PATTERN.match(text) or BEGAN else tidy("")

@handlers.on("default")
def first(page):
    yield page.follow(pattern="/[01]", handler="item", data="old")
    yield Task(handler="sum", data=1)

@handlers.on("item")
def item(page):
    yield Record("items", {"title": tidy(page.title), "data": page.task.data})

@handlers.on("sum")
def total(page):
    yield Record("sums", {"sum": page.task.data + 1})
"""


@pytest.fixture
def edited(tmp_path):
    def write(*replacements):
        source = SOURCE
        for old, new in replacements:
            assert old in source
            source = source.replace(old, new)
        (tmp_path / "shop.py").write_text(source)
        return str(tmp_path / "shop.py")

    return write


@pytest.mark.parametrize(
    ("old", "new", "is_noticed"),
    [
        ("import datetime", "# A comment\n\n\nimport datetime", False),
        ('data="old"', 'data="new"', False),  # in another handler
        ('"title":', '"name":', True),
        ("text.lower()", "text.upper()", True),
        ('"c"}', '"d"}', True),
        ('compile("x")', 'compile("y")', True),
    ],
)
def test_what_counts_as_an_edit(old, new, is_noticed, edited):
    before = digest_of(load_handlers(edited())._functions["item"])
    after = digest_of(load_handlers(edited((old, new)))._functions["item"])
    assert (before != after) == is_noticed


def digest_with(definition, folder):
    """Return the digest of a handler that uses `X`, which this source defines."""
    modules = "dataclasses, datetime, enum, functools, operator, pathlib, re, string, time, types"
    handler = "handlers = pipeline.Handlers()\nhandlers.on('default')(lambda page: X)"
    (folder / "shop.py").write_text(f"import pipeline, {modules}\n{definition}\n{handler}")
    return digest_of(load_handlers(str(folder / "shop.py"))._functions["default"])


@pytest.mark.parametrize(
    "definition",
    [
        "X = pathlib.Path('3')",
        "X = datetime.datetime(2020, 1, 3)",
        "X = datetime.timedelta(3)",
        "X = types.SimpleNamespace(a=3)",
        "X = types.MappingProxyType({'a': 3})",
        "X = operator.itemgetter(3)",
        "X = string.Template('3')",
        "X = re.compile('3').search",
        "class X(enum.Enum):\n a = 3",
        "class X:\n @classmethod\n def f(cls): return 3",
        "class X:\n @functools.cached_property\n def f(self): return 3",
        "@dataclasses.dataclass(slots=True)\nclass C:\n a: int\nX = C(3)",
    ],
)
def test_any_common_constant_or_method_counts(definition, tmp_path):
    before = digest_with(definition, tmp_path)
    assert before == digest_with(definition, tmp_path)
    assert before != digest_with(definition.replace("3", "4"), tmp_path)


def test_the_time_of_the_run_is_no_edit(tmp_path):
    definition = "X = time.time(), datetime.datetime.now(), datetime.date.today()"
    assert digest_with(definition, tmp_path) == digest_with(definition, tmp_path)


def test_a_helper_in_a_package_counts(tmp_path, monkeypatch):
    (tmp_path / "lamps").mkdir()
    (tmp_path / "lamps/prices.py").write_text("RATE = 3")
    definition = "import lamps.prices\ndef X(): return lamps.prices.RATE"
    before = digest_with(definition, tmp_path)
    monkeypatch.setattr("lamps.prices.RATE", 4)
    assert before != digest_with(definition, tmp_path)


def test_a_digest_is_the_same_in_every_process(edited):
    code = (
        "from pipeline.core import code_digests, usercode\n"
        f"print(code_digests.digest_of(usercode.load_handlers({edited()!r})._functions['item']))"
    )
    said = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}
    )
    assert said.decode().strip() == digest_of(load_handlers(edited())._functions["item"])


def test_new_code_runs_on_the_stored_pages_and_only_new_tasks_are_fetched(crawl, edited, host):
    host.routes = fan(3)
    crawl(handlers=edited())
    assert "new code" not in crawl(handlers=edited(), verbose=True).log()
    stored = crawl(handlers=edited(("lower", "upper"), ("[01]", "[012]"), ("+ 1", "+ 2")))
    assert [row["title"] for row in stored.records("items")] == ["PAGE"] * 3
    assert stored.records("sums") == [{"sum": 3}] and stored.status()["stale"] == []
    assert [host.count(path) for path in ("/", "/0", "/1", "/2")] == [1, 1, 1, 1]


def test_a_bug_loses_no_page_and_its_fix_needs_no_request(crawl, edited, host):
    host.routes = fan(2)
    crawl(handlers=edited(("page.title", "page.titel")))
    stored = crawl(handlers=edited())
    assert len(stored.records("items")) == 2 and stored.status()["failed"] == 0
    assert host.count("/0") == 1


@pytest.mark.parametrize(
    ("edit", "settings", "said"),
    [
        (
            ("[01]", "0"),
            {},
            "'default' was edited, but the crawl still holds 1 task that it yields",
        ),
        (('"old"', '"new"'), {}, "keeps the old handler, data or options of 2 tasks"),
        (("lower", "upper"), {"bodies": False}, "'item' was edited, but it cannot run again on 2"),
    ],
)
def test_what_stays_stale_is_said_until_a_restart(edit, settings, said, crawl, edited, host):
    host.routes = fan(2)
    crawl(handlers=edited(), **settings)
    [stale] = crawl(handlers=edited(edit)).status()["stale"]
    assert said in stale
    with pytest.raises(pipeline.WavecrawlError, match=said):
        crawl(handlers=edited(edit), strict=True)
    assert crawl(handlers=edited(edit), restart=True).status()["stale"] == []


def test_handlers_that_are_added_to_a_crawl_get_its_pages(crawl, host):
    host.routes["/"] = page()
    crawl()
    handlers = pipeline.Handlers()
    handlers.on("default")(lambda page: pipeline.Record("titles", {"title": page.title}))
    assert crawl(handlers=handlers).records("titles") == [{"title": "Page"}]


@pytest.mark.long
def test_a_rerun_that_was_killed_is_done_again_even_with_the_old_code(
    crawl, edited, host, start, out
):
    host.routes = fan(2)
    crawl(handlers=edited())
    hanging = (
        '    yield Record("sums"',
        "    __import__('time').sleep(600)\n    yield Record(\"sums\"",
    )
    run = start("--handlers", edited(("lower", "upper"), hanging), "--timeout", 600)
    wait_until(lambda: pipeline.open(out).reader.state().handler_digests["item"] == "")
    run.kill()
    stored = crawl(handlers=edited())
    assert [row["title"] for row in stored.records("items")] == ["page", "page"]
    assert host.count("/0") == 1
