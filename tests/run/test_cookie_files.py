"""The file of --cookies, as browsers, tools and editors write it."""

import json

import pytest

from pipeline import InputError
from pipeline.run.cookie_files import read_cookie_file
from pipeline.steps.fetch.cookies import Jars

SEED = "https://www.example.org/"
LINES = (
    "# Netscape HTTP Cookie File\n\n"
    "#HttpOnly_.example.org\tTRUE\t/\tTRUE\t0\tsid\ta=b\n"
    "www.example.org\tFALSE\t/\tFALSE\t4102444800\ttheme\tdark\n"
    "www.example.org\tFALSE\t/\tFALSE\t1\told\tgone\n"
    ".bank.example\tTRUE\t/\tTRUE\t0\tother\tsite\n"
)
COOKIES = [
    {"name": "sid", "value": "a=b", "domain": ".example.org", "path": "/", "expires": -1},
    {"name": "theme", "value": "dark", "domain": "www.example.org", "expirationDate": 4102444800.5},
    {"name": "other", "value": "site", "domain": ".bank.example"},
]


def read(tmp_path, content):
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cookie_file(str(tmp_path / "file"), [SEED])


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.partition("\n")[2].replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.replace("\t", "    ").replace("TRUE", "true"),
        LINES.replace("\t0\t", "\t\t"),
        json.dumps({"cookies": COOKIES, "origins": []}),
        json.dumps(COOKIES),
    ],
    ids=["plain", "windows", "utf-16", "spaces", "python", "playwright", "extension"],
)
def test_each_spelling_gives_the_live_cookies_of_the_seeds_site(content, tmp_path):
    cookies = read(tmp_path, content).cookies
    jars = Jars()
    for url, line in cookies:
        jars.take(url, [line])
    assert (jars.header(SEED), len(cookies)) == ("sid=a=b; theme=dark", 2)
    assert jars.header("https://shop.example.org/") == "sid=a=b"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("sid=private; theme=dark", "line 1 is not a cookie"),
        ("", "it has no cookie for example.org"),
        ("example.org\tTRUE\t/\tTRUE\t1\tsid\tprivate", "have expired"),
        ('{"sid": "private"}', "neither a Playwright storage state"),
        ('{"cookies": [\n"private', "line 2 is not JSON"),
    ],
)
def test_an_unusable_file_is_refused_without_a_value_in_the_message(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, content)
    assert "private" not in str(refusal.value)
