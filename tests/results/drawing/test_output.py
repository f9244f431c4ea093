import re
import shutil
import subprocess
from pathlib import Path

import pytest
from lxml import etree
from PIL import Image

from pipeline.core.errors import InputError, WavecrawlError
from pipeline.graph import draw
from pipeline.results.drawing import painting

SITE = "http://site.test"
SHOT = {"shot": (64, 48)}
NAMESPACES = {"s": "http://www.w3.org/2000/svg", "x": "http://www.w3.org/1999/xlink"}


@pytest.fixture
def crawl(make_crawl):
    pages = {
        "/": SHOT | {"title": "Home"},
        "/tall": {"shot": (64, 500), "title": None, "dom_title": "From the DOM"},
        "/old": {"redirect_to": "/app"},
        "/app": SHOT,
        "/gone": {"status": 404},
        "/down": {"status": None, "error": "connection refused"},
        "/paper": {"content_type": "application/pdf", "title": None},
    }
    links = [("/", name) for name in ("/tall", "/old", "/gone", "/down", "/unfetched")]
    return make_crawl(pages, [*links, ("/", "/app", "dom"), ("/app", "/paper", "dom")])


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


def images_in(pdf):
    return len(re.findall(r"\d image ", run("pdfimages", "-list", pdf)))


def find(svg, xpath):
    return etree.parse(svg).xpath(xpath, namespaces=NAMESPACES)


def texts(svg):
    return [text.replace("\xa0", " ") for text in find(svg, "//s:text/text()")]


def listing(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*")}


def test_the_folder_gains_the_pictures_and_nothing_else(crawl):
    before = listing(crawl.path)
    dot, pdf, svg = map(Path, draw(crawl))
    assert [path.name for path in (dot, pdf, svg)] == ["graph.dot", "graph.pdf", "graph.svg"]
    thumbnails = {"thumbnails", *(f"thumbnails/{task}.png" for task in (0, 1, 3))}
    assert listing(crawl.path) - before == {dot.name, pdf.name, svg.name} | thumbnails


def test_pages_are_clickable_screenshots(crawl):
    _, pdf, svg = map(Path, draw(crawl))
    urls = {SITE + path for path in ("/", "/tall", "/app", "/gone", "/down", "/paper")}
    assert images_in(pdf) == 3
    assert set(re.findall(r"http://\S+", run("pdfinfo", "-url", pdf))) == urls
    assert set(find(svg, "//s:g[@class='node']//s:a/@x:href")) == urls
    assert [href[:22] for href in find(svg, "//s:image/@x:href")] == ["data:image/png;base64,"] * 3


def test_titles_faults_and_scripted_links_show(crawl, tmp_path):
    (svg,) = draw(crawl, tmp_path / "site.svg")
    expected = {"Home", "site.test", "From the DOM", "/tall", "404", "connection refused", "PDF"}
    assert expected <= set(texts(svg))
    assert len(find(svg, "//s:g[@class='node']//s:path[@stroke='#d92d20']")) == 2
    assert len(find(svg, "//s:g[@class='edge']")) == 5
    # The script's link to /app is also in the HTML, by way of the redirect.
    assert len(find(svg, "//s:g[@class='edge']//s:path[@stroke-dasharray]")) == 1


def test_a_tall_screenshot_is_cropped_to_its_top(crawl):
    draw(crawl)
    with Image.open(Path(crawl.path, "thumbnails/1.png")) as thumbnail:
        assert thumbnail.width * 3 == thumbnail.height * 4
        assert [colour for _, colour in thumbnail.getcolors()] == [(0, 255, 0)]


def test_a_smaller_picture_says_what_it_left_out_and_drops_old_thumbnails(crawl):
    draw(crawl)
    *_, svg = draw(crawl, top=1)
    assert {"6 pages", "2 broken"} <= {text.strip() for text in texts(svg)}
    assert listing(Path(crawl.path, "thumbnails")) == {"0.png"}


def test_the_dot_file_paints_after_the_folder_has_moved(crawl, tmp_path):
    draw(crawl)
    moved = shutil.move(crawl.path, tmp_path / "moved")
    run("dot", "-Tpdf", "-o", "again.pdf", "graph.dot", cwd=moved)
    assert images_in(moved / "again.pdf") == 3


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.pdf", b"%PDF"), ("a.svg", b"<?xml"), ("a.PNG", b"\x89PNG"), ("a.dot", b"digraph")],
)
def test_a_named_file_is_all_that_is_written(crawl, tmp_path, name, start):
    before = listing(tmp_path)
    assert draw(crawl, str(tmp_path / name)) == [str(tmp_path / name)]
    assert (tmp_path / name).read_bytes().startswith(start)
    assert listing(tmp_path) - before == {name}


def test_a_named_dot_file_finds_the_screenshots(crawl, tmp_path):
    (dot,) = draw(crawl, tmp_path / "a.dot")
    run("dot", "-Tpdf", "-o", tmp_path / "a.pdf", dot)
    assert images_in(tmp_path / "a.pdf") == 3


@pytest.mark.parametrize("name", ["a.jpg", "a", "nowhere/a.pdf"])
def test_an_unusable_name_is_refused(crawl, tmp_path, name):
    with pytest.raises(InputError, match="cannot draw to"):
        draw(crawl, tmp_path / name)


def test_lost_and_damaged_screenshots_become_boxes(crawl):
    Path(crawl.path, "screenshots/0.png").unlink()
    Path(crawl.path, "screenshots/1.png").write_bytes(b"\x89PNG\r\n\x1a\n cut short")
    _, pdf, svg = map(Path, draw(crawl))
    assert images_in(pdf) == 1
    assert texts(svg).count("no screenshot") == 3


def test_crawled_text_stays_text(make_crawl):
    titles = [
        '"]; a -> b [x="',
        "\\N \\G \\n \\",
        "</B><IMG/>",
        "&amp; &bad; &",
        "]]> <!--",
        "Ωж灯",
    ]
    pages = {f"/{number}": {"title": title} for number, title in enumerate(titles)}
    pages["/control"] = {"title": "a\x00\x1b\ufffe\u202eb\nc"}
    pages["/blank"] = {"title": "\x01", "status": None, "error": ""}
    pages["/long"] = {"title": "W" * 100_000}
    pages["/it's?a=\\N&b;=\"<%00>&c=1"] = SHOT
    pages["javascript:alert(1)"] = {}
    _, pdf, svg = map(Path, draw(make_crawl(pages)))

    assert {*titles, "ab c"} <= set(texts(svg))
    assert max(map(len, texts(svg))) < 150
    assert len(find(svg, "//s:g[@class='node']")) == len(pages)
    assert not find(svg, "//s:g[@class='edge']")
    hrefs = find(svg, "//s:a/@x:href")
    assert len(hrefs) == len(pages) - 1
    assert (odd := f"{SITE}/it%27s?a=%5CN&b%3B=%22%3C%00%3E&c=1") in hrefs
    assert odd in run("pdfinfo", "-url", pdf)


def test_a_shared_ending_is_dropped_from_titles(make_crawl):
    pages = {f"/{name}": {"title": f"{name} - more | Site"} for name in "abc"}
    *_, svg = draw(make_crawl(pages))
    assert {"a - more", "b - more", "c - more"} <= set(texts(svg))


@pytest.mark.parametrize(("pages", "said"), [({}, "No page has"), ({"/": SHOT}, "1 page and 0 l")])
def test_the_smallest_crawls(make_crawl, pages, said):
    _, pdf, svg = map(Path, draw(make_crawl(pages)))
    assert images_in(pdf) == len(pages)
    assert any(text.startswith(said) for text in texts(svg))


def test_every_page_of_a_dense_site_is_an_image_of_its_own(make_crawl, tmp_path):
    pages = {f"/{number}": SHOT for number in range(110)}
    links = [(source, target) for source in pages for target in list(pages)[::5]]
    (pdf,) = draw(make_crawl(pages, links), tmp_path / "dense.pdf", top=110)
    assert images_in(pdf) == 110


def test_without_graphviz_the_dot_file_is_still_written(crawl, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WavecrawlError, match="apt install graphviz") as raised:
        draw(crawl)
    assert "\n" not in str(raised.value)
    assert Path(crawl.path, "graph.dot").read_text().startswith("digraph")


def test_past_its_deadline_graphviz_leaves_the_old_picture(crawl, monkeypatch):
    _, pdf, _ = map(Path, draw(crawl))
    before = pdf.read_bytes()
    monkeypatch.setattr(painting, "DEADLINE", 0)
    with pytest.raises(WavecrawlError, match="did not finish"):
        draw(crawl)
    assert pdf.read_bytes() == before


def test_a_failure_of_graphviz_is_quoted():
    with pytest.raises(WavecrawlError, match="syntax error"):
        painting.paint("digraph {", {}, "pdf")
