import openpyxl
import pytest

import pipeline
from pipeline.run.seedfiles.redirects import read_redirects
from tests.support.web import page, redirect

SITE = "https://a.test/"
PAIRS = [(f"{SITE}old", f"{SITE}new"), (f"{SITE}a?b=1,2", f"{SITE}c")]


@pytest.mark.parametrize(
    "content",
    [
        '/old,/new\n"/a?b=1,2",/c\n',
        "Our move\r\n\r\nNEW URL;Note;Old URL\r\n/new;x;/old\r\n;;\r\n/c;;https://a.test/a?b=1,2",
        "\ufefffrom\tto\tcode\n/old\t/new\t301\n/a?b=1,2\t/c\t301\n/old\t/new",
        "# Netlify's shape\n/old   /new  301\n/a?b=1,2 /c\n",
    ],
)
def test_each_shape_of_a_map_gives_the_same(content, tmp_path):
    (tmp_path / "map.csv").write_text(content)
    assert read_redirects(str(tmp_path / "map.csv"), SITE) == PAIRS


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Old", "New"), *PAIRS]:
        book.active.append(row)
    book.save(tmp_path / "map.xlsx")
    assert read_redirects(str(tmp_path / "map.xlsx"), None) == PAIRS


@pytest.mark.parametrize(
    ("content", "site", "cause"),
    [
        ("/old\n/older\n", SITE, "no row with two URLs"),
        ("/a,/b\n/c,/d\n/e,\n", SITE, "row 3 needs an old and a new URL"),
        ("/a,/b\n/a,/c\n", SITE, "row 2 gives https://a.test/a a second new URL"),
        ("/a,/b,/c\n", SITE, "head them 'Old' and 'New'"),
        ("/a,/b\n", None, "row 1 has only a path"),
    ],
)
def test_an_unclear_map_is_refused(content, site, cause, tmp_path):
    (tmp_path / "map.csv").write_text(content)
    with pytest.raises(pipeline.InputError, match=cause):
        read_redirects(str(tmp_path / "map.csv"), site)


def test_the_audit_names_each_redirect_that_differs(crawl, host, out, tmp_path):
    host.routes = dict.fromkeys(("/", "/new", "/stays"), page()) | {
        "/right": redirect("/new", 301),
        "/astray": redirect("/", 301),
        "/brief": redirect("/new", 302),
        "/twice": redirect("/right", 308),
    }
    olds = ("right", "astray", "brief", "twice", "stays", "lost")
    (tmp_path / "map.csv").write_text("".join(f"/{old},/new\n" for old in olds))
    crawl(redirect_map=tmp_path / "map.csv", max_depth=0)
    assert list(pipeline.audit(out)["redirect_map"].fault) == [
        "it ends at another URL",
        "it redirects only temporarily",
        "it takes 2 redirects",
        "it does not redirect",
        "it ends in status 404",
    ]
    crawl(restart=True)
    assert "redirect_map" not in pipeline.audit(out)
