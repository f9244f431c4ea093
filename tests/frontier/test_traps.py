"""Generated traps end, and generated sites without one lose nothing.

A site is a function from a path to its text and its links. The real extract step and frontier
crawl it without a network, with responses in a random order.
"""

import contextlib
import itertools
import random
from collections import defaultdict
from urllib.parse import parse_qsl, quote, urlencode

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pipeline.core.messages import Response
from pipeline.core.rules import Rules
from pipeline.core.settings import Settings
from pipeline.core.tasks import Task
from pipeline.frontier.frontier import Frontier
from pipeline.frontier.states import TaskState
from pipeline.steps.extract.batch import extract
from pipeline.store.spill_file import DiskSpillFile

ORIGIN = "http://a.test"
seeds = st.integers(0, 2**32)


class Simulation:
    def __init__(self, site, seed=0, **values):
        self.site, self.rng, self.settings = site, random.Random(seed), Settings(**values)
        self.fetched = []
        self.history = defaultdict(list)

    def run(self, max_requests=3000):
        """Crawl from where the last call has stopped, as a resume does. Say if it has ended."""
        with contextlib.closing(DiskSpillFile()) as file:
            frontier = Frontier(self.settings, file, lambda: 0.0)
            frontier.restore(
                lambda table, columns: [t.select(columns) for t in self.history[table]]
            )
            frontier.seed([Task(ORIGIN + "/")])
            rules, out = Rules(self.settings, frozenset(), frontier.orders()), []
            while (out := out + frontier.take(40 - len(out))) and len(self.fetched) < max_requests:
                self.rng.shuffle(out)
                jobs, out = out[: (count := self.rng.randint(1, 20))], out[count:]
                frontier.note_fetched([job.id for job in jobs])
                frontier.finish(extract([(self._answer(job), None) for job in jobs], rules))
            for table, rows in frontier.take_history().items():
                self.history[table] += rows
            self.held, self.traps = frontier.count(TaskState.HELD), frontier.traps()
        return not out

    def _answer(self, job):
        self.fetched.append(path := job.url.removeprefix(ORIGIN))
        text, links = self.site(path)
        if isinstance(text, bytes):
            return Response(job, 200, {"content-type": "application/pdf"}, text)
        body = f"<p>{text}</p>" + "".join(f'<a href="{link}">link</a>' for link in links)
        return Response(job, 200, {"content-type": "text/html"}, body.encode())


def query_of(path):
    return dict(parse_qsl(path.partition("?")[2]))


def words(key):
    rng = random.Random(str(key))
    return " ".join("".join(rng.choices("abcdefghijklmnop", k=7)) for _ in range(5))


def facets(path, rng):
    chosen = query_of(path)
    more = (chosen | {name: value} for name, value in itertools.product("abcde", "xyz"))
    text = f"{rng.randint(0, 99)} hits for {chosen}"
    return text, [f"/trap?{urlencode(sorted(each.items()))}" for each in more]


def numbered_facets(path, rng):
    more = (query_of(path) | {name: value} for name, value in itertools.product("abcdef", "1234"))
    return "No hits", [f"/trap?{urlencode(sorted(each.items()))}" for each in more]


def sorts_in_one_value(path, rng):
    """A table whose rows lead to forms, each of which is told how the table was sorted."""
    if "/row" in path:
        return f"The form of {words(path.partition('?')[0])}", []
    order = [each for each in query_of(path).get("o", "").split(".") if each]
    more = ([sign + c, *(o for o in order if c not in o)] for c in "123456" for sign in ("", "-"))
    rows = [f"/trap/row{n}?{urlencode({'back': path.partition('?')[2]})}" for n in range(20)]
    return "A table", [*(f"/trap?o={'.'.join(each)}" for each in more), *rows]


def months(path, rng):
    year, month = map(int, query_of(path).get("month", "2026-01").split("-"))
    near = (divmod(12 * year + month - 1 + step, 12) for step in (-1, 1))
    days = "".join(f"<td>{day}.{month}.{year}</td>" for day in range(1, 29))
    return f"No events {days}", [f"/trap?month={y}-{m + 1:02}" for y, m in near]


def years_in_the_path(path, rng):
    year = int(path.rpartition("/")[2].partition("-")[0]) if "-" in path else 2026
    return f"Nothing in {year}", [f"/trap/{year + step}-01" for step in (-1, 1)]


def empty_pages(path, rng):
    number = int(query_of(path).get("page", 1))
    return f"Page {number}: no results", [f"/trap?page={number + 1}"]


def nesting(path, rng):
    return "Log in", [f"/trap{name}?back={quote(path, safe='')}" for name in ("", "/join")]


def deepening(path, rng):
    return "Welcome", ["/trap/"] if path == "/trap" else ["docs/", "shop/", "help/about"]


def tokens(path, rng):
    return "Forum", [f"/trap/{name}?t={rng.getrandbits(128):032x}" for name in ("a", "b", "c")]


def time_stamps(path, rng):
    return "Status", [f"/trap?_={1_700_000_000_000 + rng.getrandbits(30)}" for _ in range(2)]


def facets_in_the_path(path, rng):
    chosen = set(filter(None, path.split("/")[2:]))
    more = (sorted(chosen | {f"{a}-{b}"}) for a, b in itertools.product("abcd", "xyz"))
    return f"Filtered by {', '.join(sorted(chosen))}", [f"/trap/{'/'.join(each)}/" for each in more]


def views_of_months(path, rng):
    year = int(path.split("/")[2]) if path != "/trap" else 2026
    captcha = f"<img src='/captcha/{rng.getrandbits(64):x}.png'>"
    return captcha, [f"/trap/{year + step}/06/list/" for step in (-1, 1)]


def sessions_in_the_path(path, rng):
    session = f"{rng.getrandbits(128):032x}"
    return "Forum", [f"/trap/{session}/topic?t={n}" for n in range(12)]


TRAPS = [facets, months, years_in_the_path, empty_pages, nesting, deepening, tokens, time_stamps]
TRAPS += [numbered_facets, sorts_in_one_value]
TRAPS += [facets_in_the_path, views_of_months, sessions_in_the_path]


def with_trap(trap, seed):
    """Thirty articles in a chain, each of which leads into the trap."""
    rng = random.Random(seed)

    def site(path):
        if path.startswith("/trap"):
            return trap(path, rng)
        number = int(path[1:] or 0)
        return words(path), ["/trap", f"/{min(30, number + 1)}"]

    return site


@pytest.mark.parametrize("trap", TRAPS)
@pytest.mark.parametrize(("seed", "stop_at"), [(0, 1), (234, 18)])
def test_a_trap_ends_even_across_a_resume_and_costs_no_article(trap, seed, stop_at):
    """The cost depends on the order of responses: 180 to 530 requests for the 15,625 facets."""
    crawl = Simulation(with_trap(trap, seed), seed)
    crawl.run(stop_at)
    assert crawl.run(1000)
    assert set(crawl.fetched) >= {f"/{n}" for n in range(1, 31)}
    assert crawl.held == sum(trap.held for trap in crawl.traps) > 0
    count = len(crawl.fetched)
    assert crawl.run() and len(crawl.fetched) == count


@pytest.mark.parametrize("trap", TRAPS)
def test_without_the_watch_each_trap_goes_on(trap):
    assert not Simulation(with_trap(trap, 0), traps="off").run(500)


ITEM_URLS = ["/item/{}", "/item?id={}", "/show?n={}", "/?view=shop&cat=1&n={}", "/x?key={:032x}"]
LIST_URLS = ["/list?page={}", "/list/page/{}", "/?view=shop&cat=1&start={}", "/log/{}-01"]


@settings(max_examples=5, phases=[Phase.generate])
@given(
    seed=seeds,
    item=st.sampled_from(ITEM_URLS),
    listing=st.sampled_from(LIST_URLS),
    per_page=st.integers(1, 4),
)
def test_a_long_list_of_thin_like_pages_is_crawled_whole(seed, item, listing, per_page):
    is_token = "key=" in item
    per_page = max(per_page, 3) if is_token else per_page
    lists = [listing.format(2000 + n) for n in range(110)]
    pages = {"/": lists[:1]}
    for n, path in enumerate(lists):
        numbers = range(n * per_page, (n + 1) * per_page)
        items = [item.format(random.Random(k).getrandbits(128) if is_token else k) for k in numbers]
        pages |= {path: [*items, *lists[n + 1 : n + 2]]} | dict.fromkeys(items, ("/", path))
    crawl = Simulation(lambda path: ("Item", pages[path]), seed)
    assert crawl.run() and set(crawl.fetched) == set(pages)


@settings(max_examples=5, phases=[Phase.generate])
@given(seed=seeds, shape=st.sampled_from([*ITEM_URLS, *LIST_URLS, "/?y={}&lang=en"]))
def test_pages_with_their_own_words_are_crawled_whole_however_they_are_linked(seed, shape):
    rng, paths = random.Random(seed), ["/", *(shape.format(1900 + n) for n in range(200))]
    links = defaultdict(list)
    for n, path in enumerate(paths[1:], 1):
        links[paths[rng.randint(max(0, n - 3), n - 1)]].append(path)
    crawl = Simulation(lambda path: (words(path), links[path]), seed)
    assert crawl.run() and set(crawl.fetched) == set(paths)


@pytest.mark.parametrize(
    "content",
    [
        lambda n: f"Photo {n} <img src='/photos/IMG_{1000 + n}.jpg'>",
        lambda n: f"Episode {n} <audio src='/episodes/{n}.mp3'></audio>",
        lambda n: "<pre>" + "\n".join(f"2020-0{m} {n}.{m}" for m in range(1, 9)) + "</pre>",
        lambda n: "<table>" + "".join(f"<tr><td>{n % 9}<td>{k}<td>{n // 9}" for k in range(5)),
    ],
)
def test_pages_that_differ_only_in_a_picture_or_in_figures_are_crawled_whole(content):
    def site(path):
        number = int(query_of(path).get("n", 0))
        return content(number), [f"/show?album=1&n={min(number + 1, 80)}"]

    crawl = Simulation(site)
    assert crawl.run() and len(crawl.fetched) == 81


@pytest.mark.parametrize("file", ["/file?id={n}", "/file?n={n}", "/file?key={key:032x}"])
def test_the_document_of_each_page_is_fetched(file):
    def site(path):
        if path.startswith("/file"):
            return path.encode(), []
        name, n = "id" if "id=" in file else "n", int(path.partition("=")[2] or 0)
        own = file.format(n=n, key=random.Random(n).getrandbits(128))
        return words(path), [f"/paper?{name}={min(n + 1, 60)}", own]

    crawl = Simulation(site)
    assert crawl.run() and len(crawl.fetched) == 2 * 61


def test_a_family_whose_middle_alone_is_real_is_sampled_there():
    def site(path):
        query = query_of(path)
        n = int(query.get("id", 0))
        is_translated = "lang" in query and 50 <= n < 100
        return words((n, is_translated)), [f"/?id={min(n + 1, 150)}", f"/?id={n}&lang=de"]

    crawl = Simulation(site)
    assert crawl.run() and set(crawl.fetched) >= {f"/?id={n}&lang=de" for n in range(50, 100)}


def test_a_wiki_keeps_its_articles_beside_its_tools():
    def wiki(path):
        query = query_of(path)
        title = int(query.get("title", "A1")[1:])
        if len(query) > 1:
            more = (query | {name: "1"} for name in ("diff", "limit", "hide", "dir", "tag"))
            return f"History of A{title}", [f"/w?{urlencode(each)}" for each in more]
        articles = [f"/w?title=A{n}" for n in (2 * title, 2 * title + 1) if n <= 200]
        return words(title), [*articles, f"/w?title=A{title}&action=history"]

    crawl = Simulation(wiki)
    assert crawl.run(500)
    assert set(crawl.fetched) >= {f"/w?title=A{n}" for n in range(2, 201)}


@pytest.mark.parametrize("matters", [False, True])
def test_a_parameter_is_held_back_only_if_it_changes_nothing(matters):
    def site(path):
        address = path.partition("?")[0]
        links = [f"/p{n}?via={words(address)[:7]}" for n in range(25)]
        return words(path if matters else address), links

    crawl = Simulation(site)
    assert crawl.run()
    assert len(crawl.fetched) == 1 + 25 * 26 if matters else len(crawl.fetched) < 400


def test_the_plainest_urls_go_first(linked):
    paths = ["/?a=1&b=2&c=3&d=4", "/?sort=x", "/all.json?a=1", "/?page=2", "/about"]
    frontier = linked([ORIGIN + path for path in paths], per_host=8)
    order = [job.url.removeprefix(ORIGIN) for job in frontier.take(10)]
    assert order == ["/about", "/?page=2", "/?sort=x", "/all.json?a=1", "/?a=1&b=2&c=3&d=4"]
