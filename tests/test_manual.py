"""The manual's links resolve, and the tutorial and the recipes work as they are written.

Each test unpacks all the blocks under a heading, so a block that is added there must be run too.
"""

import ast
import csv
import json
import os
import re
import signal
from urllib.parse import parse_qs

import pytest

from tests.support.django_site import django_admin
from tests.support.manual import ROOT, Terminal, blocks_of, dead_links_of
from tests.support.runs import Stored, wait_until
from tests.support.web import page, redirect, reply, sitemap, text

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL, RECIPES = blocks_of("docs/tutorial.md"), blocks_of("docs/recipes.md")
PASSWORD, SESSION = "open-sesame", "c00kie-of-ada"


def recipe(heading):
    return [block for block in RECIPES if block.heading == heading]


@pytest.fixture
def terminal(tmp_path, host):
    return Terminal(tmp_path, host.url, PASSWORD=PASSWORD, SESSION=SESSION)


@pytest.fixture
def demo_site():
    """Serve the demo site with the tutorial's first command, and give its address."""
    serve, shown = TUTORIAL[:2]
    with Terminal(ROOT, "", MAKEFLAGS="--no-print-directory").start(serve) as server:
        try:
            line = server.stdout.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", line)[0]
            Terminal(ROOT, address).assert_shows(shown, line)
            yield address
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_relative_link_and_anchor_resolves(path):
    assert dead_links_of(path) == []


def test_dead_links_are_found(tmp_path):
    (tmp_path / "b.md").write_text("# The `run` flags\n```sh\n# comment\n```\n")
    (tmp_path / "a.md").write_text(
        "# Top\n[a](#top) [b](b.md#the-run-flags) [c](https://example.org) `[d](code)`\n"
        "[e](#bottom) [f](b.md#comment) ![g](c.png)\n"
    )
    assert dead_links_of(tmp_path / "a.md") == ["#bottom", "b.md#comment", "c.png"]


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [path.name for path in PAGES[1:] if f"{path.name})" not in readme] == []


def test_no_recipe_is_without_a_test():
    assert {block.heading for block in RECIPES} == {
        "Check links in CI",
        "Scrape a paged list",
        "Scrape a Django admin",
        "With a cookie from your browser",
        "With a session from Python",
        "With a login of your own",
        "Move from Scrapy",
    }


@pytest.mark.long
def test_the_tutorial_prints_what_it_shows(demo_site, tmp_path):
    terminal = Terminal(tmp_path, demo_site)
    install, slow_crawl, interrupted, *rest = TUTORIAL[2:]
    assert install.text.startswith("make setup\n")  # which `make test-long` has run

    with terminal.start(slow_crawl) as process:
        wait_until(lambda: process.poll() is not None or Stored(tmp_path / "isle").rows("pages"))
        os.killpg(process.pid, signal.SIGINT)
        terminal.assert_shows(interrupted, process.communicate()[0], varying=r"\d[\d.]*")
    assert process.returncode == 130

    output = ""
    for block in rest:
        if block.language == "text":
            terminal.assert_shows(block, output)
        elif block.text.startswith("# "):
            terminal.save(block)
        else:
            output = terminal.run(block)
    assert (tmp_path / "isle/report.html").exists() and (tmp_path / "isle/graph.pdf").exists()
    assert len(Stored(tmp_path / "kitchen").records("dishes")) == 4


@pytest.mark.long
def test_the_link_check_fails_until_the_link_is_mended(terminal, host):
    check, _ = recipe("Check links in CI")
    host.routes["/"] = page()
    host.routes["/sitemap.xml"] = reply(sitemap(f"{host.url}/listed"), kind="application/xml")
    host.routes["/listed"] = page("/missing")
    assert f"{host.url}/missing" in terminal.run(check, status=1)
    host.routes["/missing"] = page()
    terminal.run(check)


@pytest.mark.long
def test_the_link_check_of_a_closed_preview_needs_the_further_flags(terminal, host):
    check, check_preview = recipe("Check links in CI")
    host.routes["/robots.txt"] = text("User-agent: *\nDisallow: /")
    host.routes["/"] = page("/about", extra='<meta name="robots" content="noindex, nofollow">')
    host.routes["/about"] = page()
    terminal.run(check, status=3)
    terminal.run(check_preview)
    assert host.count("/about") == 1


@pytest.mark.long
def test_a_paged_list_gives_each_product_once(terminal, host, tmp_path):
    handlers, scrape, run_again = recipe("Scrape a paged list")

    def listing(numbers, more=""):
        return reply("".join(f'<p class=product><a href="/p/{n}">x</a>' for n in numbers) + more)

    host.routes["/products"] = listing([1, 2], '<p><a rel=next href="?page=2">next</a>')
    host.routes["/products?page=2"] = listing([2, 3])
    for n in (1, 2, 3):
        host.routes[f"/p/{n}"] = reply(f"<h1>Lamp {n}</h1><p class=price>${n}.50")
    terminal.save(handlers)
    terminal.run(scrape)
    rows = csv.DictReader((tmp_path / "products.csv").read_text().splitlines())
    prices = [(row["name"], row["price"]) for row in rows]
    assert prices == [("Lamp 1", "1.5"), ("Lamp 2", "2.5"), ("Lamp 3", "3.5")]
    stored = Stored(tmp_path / "shop", host.url)
    assert stored.pages()["/products?page=2"]["depth"] == 0

    file, requests = tmp_path / "shop.py", len(host.log)
    file.write_text(file.read_text().replace('"name": name', '"name": name.upper()'))
    assert "/p/2', handler='product')" in terminal.run(run_again)
    assert [row["name"] for row in stored.records("products")] == ["LAMP 1", "LAMP 2", "LAMP 3"]
    assert len(host.log) == requests


@pytest.mark.long
def test_a_django_admin_is_scraped_in_few_lines(tmp_path):
    handlers, scrape = recipe("Scrape a Django admin")
    assert len((handlers.text + scrape.text).splitlines()) < 25
    with django_admin(tmp_path, users=12, password=PASSWORD) as url:
        terminal = Terminal(tmp_path, url, PASSWORD=PASSWORD)
        terminal.save(handlers)
        terminal.run(scrape)
    users = Stored(tmp_path / "users").records("users")
    assert len({user["username"] for user in users}) == len(users) == 13
    assert {"username": "user7", "email": "user7@example.org", "is_staff": False} in users
    assert [user["username"] for user in users if user["is_staff"]] == ["keeper"]


@pytest.mark.long
@pytest.mark.parametrize(
    "heading",
    ["With a cookie from your browser", "With a session from Python", "With a login of your own"],
)
def test_a_login_reaches_the_private_pages_and_is_not_stored(heading, terminal, host, tmp_path):
    def log_in(hit):
        if parse_qs(hit.body.decode()) != {"user": ["ada"], "password": [PASSWORD]}:
            return page(title="Log in")
        return redirect("/account", 303, f"Set-Cookie: session={SESSION}; Path=/\r\n".encode())

    def private(response):
        cookie = f"session={SESSION}"
        return lambda hit: response if hit.headers.get("cookie") == cookie else redirect("/login")

    host.routes["/login"] = log_in
    host.routes["/account"] = private(page("/orders", "/logout"))
    host.routes["/orders"] = private(page())
    *files, command = recipe(heading)
    for file in files:
        terminal.save(file)
    terminal.run(command)
    assert Stored(tmp_path / "account", host.url).good() == {"/account", "/orders"}
    assert host.count("/logout") == 0
    paths = (tmp_path / "account").rglob("*")
    written = b"".join(path.read_bytes() for path in paths if path.is_file())
    assert written and SESSION.encode() not in written and PASSWORD.encode() not in written


@pytest.mark.long
def test_the_handlers_beside_the_spider_collect_the_dishes(demo_site, tmp_path):
    spider, handlers, scrape = recipe("Move from Scrapy")
    ast.parse(spider.text)  # Scrapy is not among the packages that the tests have
    terminal = Terminal(tmp_path, demo_site)
    terminal.save(handlers)
    terminal.run(scrape)
    dishes = [json.loads(line) for line in (tmp_path / "dishes.jsonl").read_text().splitlines()]
    assert len(dishes) == 4
    assert {
        "section": "The harbour kitchen",
        "name": "Bramble tart",
        "steps": [
            "Bake the pastry blind.",
            "Fill it with cold custard.",
            "Set the berries in rings.",
        ],
    } in dishes
