import random

import networkx as nx
import pytest

from pipeline import InputError, graph
from pipeline.results.analysis import web
from pipeline.results.drawing import cards
from pipeline.results.drawing.choice import choose

SITE = "http://site.test"


def best_first(crawl):
    return [url.removeprefix(SITE) for url in graph.pagerank(crawl).url]


def scene_of(crawl, *arguments):
    return choose(web.read_web(crawl.reader), *arguments)


def outline(scene):
    """Each card's name, with its pages and its parent's name."""
    names = [
        (node.section.name if node.section else node.page.url[7:]).removeprefix(SITE[7:])
        for node in scene.nodes
    ]
    return {
        name: (node.section.pages if node.section else 1, None if parent is None else names[parent])
        for name, node, parent in zip(names, scene.nodes, scene.parents, strict=True)
    }


@pytest.mark.parametrize("seed", range(5))
def test_pagerank_agrees_with_networkx(make_crawl, monkeypatch, seed):
    monkeypatch.setattr(web, "_BATCH", 1 if seed % 2 else 1000)
    links = nx.relabel_nodes(
        nx.gnp_random_graph(30, 0.07, seed, directed=True), f"{SITE}/{{}}".format
    )
    ranks = graph.pagerank(make_crawl({name: {} for name in links}, links.edges)).set_index("url")
    assert ranks.pagerank.to_dict() == pytest.approx(
        nx.pagerank(links, tol=1e-12, max_iter=999), 1e-6
    )
    assert ranks.links_in.to_dict() == dict(links.in_degree)


def test_redirects_pass_on_their_rank_and_their_being_a_seed(make_crawl):
    pages = {
        "/start": {"redirect_to": "/"},
        "/": {},
        "/a": {},
        "/old": {"redirect_to": "/older"},
        "/older": {"redirect_to": "/z"},
        "/z": {},
    }
    crawl = make_crawl(pages, [("/", "/a"), ("/", "/old"), ("/a", "/old")])
    assert (best_first(crawl), scene_of(crawl).centre) == (["/z", "/a", "/"], 0)


def test_redirects_that_never_arrive_stay_as_pages(make_crawl):
    pages = {
        "/": {},
        "/away": {"redirect_to": "http://elsewhere.test/"},
        "/self": {"redirect_to": "/self"},
        "/tick": {"redirect_to": "/tock"},
        "/tock": {"redirect_to": "/tick"},
    }
    assert best_first(make_crawl(pages)) == list(pages)


def test_tasks_with_one_url_are_one_page(make_crawl):
    pages = {"/": {}, "/again": {"url": "http://site.test/"}, "/a": {}, "/b": {}}
    assert best_first(make_crawl(pages, [("/again", "/b")])) == ["/b", "/", "/a"]


def test_ties_depend_on_neither_fetch_order_nor_screenshots(make_crawl):
    names = [f"/{letter}" for letter in "abcdefgh"]
    for seed in range(3):
        random.Random(seed).shuffle(names)
        pages = {"/": {}} | {name: {} for name in names} | {names[0]: {"shot": (8, 6)}}
        crawl = make_crawl(pages, [("/", name) for name in names])
        assert list(outline(scene_of(crawl, 4))) == ["/", "/a", "/b", "/c"]


@pytest.fixture
def shop(make_crawl):
    """Every page links to / and /about; the blog links to one pair of shoes."""
    goods = [
        f"/shop/{kind}/{n}" for kind, count in (("shoes", 60), ("hats", 30)) for n in range(count)
    ]
    posts = [f"/blog/2026/{n}.html" for n in range(20)]
    pages = {
        name: {} for name in ["/", "/about", "/shop", "/shop/index.html?sort=1", *goods, *posts]
    }
    pages |= {"/shop/hats/3": {"status": 404}, "/shop/shoes/9": {"shot": (8, 6)}}
    links = [(name, target) for name in pages for target in ("/", "/about")]
    links += [("/", "/shop"), *(("/shop", name) for name in goods + posts)]
    return make_crawl(pages, [*links, *((post, "/shop/shoes/7") for post in posts)])


def test_a_large_site_is_folded_into_its_folders(shop):
    scene = scene_of(shop, 5)
    assert outline(scene) == {
        "/": (114, None),
        "/blog/2026/": (20, "/"),
        "/shop/": (92, "/"),
        "/shop/hats/": (30, "/shop/"),
        "/shop/shoes/": (60, "/shop/"),
    }
    shoes = scene.nodes[4]
    assert (shoes.page.url, shoes.section.stand_in.url) == (
        f"{SITE}/shop/shoes/7",
        f"{SITE}/shop/shoes/9",
    )
    assert [node.section.broken for node in scene.nodes] == [1, 0, 1, 1, 0]
    assert [
        (link.source, link.target, link.count) for link in scene.links if not link.is_strong
    ] == [(1, 4, 20), (2, 1, 20)]
    sizes = cards.sizes([node.rank for node in scene.nodes])
    assert sizes[0] > sizes[2] > sizes[4] > sizes[3]
    assert outline(scene_of(shop)) == outline(scene)  # no page stands out enough for a card


def test_site_wide_links_are_dropped_but_for_the_way_to_their_page(shop):
    scene = scene_of(shop, 200)
    about = [node.page.url for node in scene.nodes].index(f"{SITE}/about")
    assert [link.source for link in scene.links if link.target in (0, about)] == [0]
    assert "225 links of site-wide navigation" in scene.summary


def test_many_hosts_are_folded_into_hosts(make_crawl):
    pages = {f"http://h{host}.test/{n}": {} for host in range(6) for n in range(20 - host)}
    assert outline(scene_of(make_crawl(pages), 4)) == {
        "h0.test/": (20, None),
        "h1.test/": (19, None),
        "h2.test/": (18, None),
        "": (48, None),
    }


def test_a_focus_shows_both_sides_with_navigation_last(shop):
    scene = scene_of(shop, 5, f"{SITE}/shop/shoes/7#top")
    assert list(outline(scene)) == ["/shop/shoes/7", "/blog/2026/0.html", "/shop", "/", "/about"]
    assert scene.summary.startswith("Linked from 21 pages, and linking to 2.")
    assert list(outline(scene_of(shop, 3, f"{SITE}/blog/2026/1.html")))[1:] == [
        "/shop",
        "/shop/shoes/7",
    ]
    with pytest.raises(InputError, match="is not a page of this crawl"):
        scene_of(shop, None, f"{SITE}/nothing")


@pytest.mark.parametrize("top", [0, -1, 2.5, "3", 1001])
def test_top_must_be_a_whole_number_within_bounds(make_crawl, top):
    with pytest.raises(InputError, match="from 1 to 1,000"):
        graph.draw(make_crawl({}), top=top)
