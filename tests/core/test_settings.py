import dataclasses
from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.cli.arguments import parse
from pipeline.control.commands import check
from pipeline.core.rules import Pace
from pipeline.core.settings import DECLARATIONS, KEPT, Declaration, Settings, flag_of, parse_values
from pipeline.core.steering import STEERED
from pipeline.run.plan import make_plan


@pytest.fixture
def configured(tmp_path):
    def settings(content, **values):
        (tmp_path / "c.toml").write_bytes(content.encode())
        return make_plan(["site.test"], parse_values(values), str(tmp_path / "c.toml")).settings

    return settings


@pytest.mark.parametrize(
    "content",
    [
        'max_pages = 5\ndraw = false\nmax_bytes = 2048\nrender = "none"\nheader = ["A: b"]',
        '\ufeffMax-Pages = "5"\r\nno-draw = true\r\nmax-bytes = "2 KiB"\r\nrender = "None"\r\n'
        '[header]\r\nA = "b"',
    ],
)
def test_spellings_of_one_config(configured, content):
    expected = Settings(max_pages=5, draw=False, max_bytes=2048, render="none", header=("A: b",))
    assert configured(content) == expected


def test_given_values_override_the_file_or_add_to_its_lists(configured):
    settings = configured('delay = 3\nexclude = "a"', delay=1, exclude="b")
    assert (settings.delay, settings.exclude) == (1, ("a", "b"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("max_pagse = 5", "'max_pagse' is not a setting; did you mean 'max_pages'"),
        ("max_pages = 1.5", "'max_pages' must be a whole number"),
        ("sitemaps = 'yes'", "must be true or false"),
        ("max_bytes = '5 TB'", "must be a size"),
        ('header = "A: b\\r\\nC: d"', "must be one line"),
        ("delay = 1\nscope = any", "not TOML.*line 2"),
    ],
)
def test_an_error_in_the_config_is_named(configured, content, cause):
    with pytest.raises(InputError, match=cause):
        configured(content)


def test_secrets_are_neither_printed_nor_stored():
    settings = Settings(header=("A: hush",), proxy="http://me:hush@proxy.test:1")
    assert "hush" not in f"{settings} {settings.storable()}"


def test_a_proxy_without_a_password_is_stored_and_this_machines_paths_are_not():
    stored = Settings(proxy="http://proxy.test:1", cache="/here", mesos="me:hush@m.test").storable()
    assert stored["proxy"] == "http://proxy.test:1"
    assert not {"cache", "mesos", "header"} & stored.keys()
    assert set(KEPT) <= stored.keys()


@pytest.mark.parametrize("traits", [{"stored": False}, {"secret": True}])
def test_a_setting_that_is_not_stored_cannot_be_declared_as_kept(traits):
    with pytest.raises(ValueError, match="cannot be kept"):
        Declaration(None, str, "TEXT", "help", kept=True, **traits)


@pytest.mark.parametrize("name", STEERED)
def test_control_takes_each_steered_setting_and_the_pace_carries_it(name):
    default = DECLARATIONS[name].default
    assert check("set", {name: default}) == {name: default}
    assert name in {each.name for each in dataclasses.fields(Pace)}


def test_other_commands_take_only_the_flags_declared_for_them():
    assert parse(["map", "DIR", "FILE", "--timeout", "3"]).timeout == "3"
    assert parse(["rake", "--outage-wait", "3"]).outage_wait == "3"
    for words in (["map", "DIR", "FILE", "--outage-wait", "3"], ["rake", "--timeout", "3"]):
        with pytest.raises(InputError, match="is not understood"):
            parse(words)


def test_the_manual_lists_every_flag():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    flags = [flag_of(name) for name in DECLARATIONS]
    assert [flag for flag in flags if f"`{flag}" not in manual] == []
