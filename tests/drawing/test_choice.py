import random

import networkx as nx
import numpy as np
import pytest

from pipeline.drawing import web
from pipeline.drawing.choice import pagerank, pages_to_draw
from pipeline.errors import InputError


@pytest.mark.parametrize("seed", range(5))
def test_pagerank_agrees_with_networkx(make_crawl, monkeypatch, seed):
    monkeypatch.setattr(web, "_BATCH", 1 if seed % 2 else 1000)
    graph = nx.relabel_nodes(nx.gnp_random_graph(30, 0.07, seed, directed=True), "/{:02}".format)
    crawl = make_crawl({name: {} for name in graph}, graph.edges)
    # nx.pagerank needs SciPy; it is the leading eigenvector of this matrix.
    values, vectors = np.linalg.eig(nx.google_matrix(graph).T)
    expected = vectors[:, values.real.argmax()].real
    assert pagerank(web.read_web(crawl._reader)) == pytest.approx(expected / expected.sum(), 1e-6)


def test_the_seed_comes_before_better_pages(make_crawl):
    crawl = make_crawl({"/": {}, "/a": {}, "/b": {}}, [("/", "/a"), ("/", "/b"), ("/a", "/b")])
    assert pages_to_draw(crawl._reader, 2) == [0, 2]
    assert pages_to_draw(crawl._reader, 100) == [0, 2, 1]


def test_seeds_that_do_not_fit_compete_on_rank(make_crawl):
    pages = {"/": {}, "/seed": {"parent": None}, "/best": {}}
    crawl = make_crawl(pages, [("/", "/best"), ("/seed", "/best")])
    assert pages_to_draw(crawl._reader, 1) == [2]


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
    assert pages_to_draw(crawl._reader, 100) == [1, 5, 2]


def test_redirects_that_never_arrive_stay_as_pages(make_crawl):
    pages = {
        "/": {},
        "/away": {"redirect_to": "http://elsewhere.test/"},
        "/self": {"redirect_to": "/self"},
        "/tick": {"redirect_to": "/tock"},
        "/tock": {"redirect_to": "/tick"},
    }
    assert pages_to_draw(make_crawl(pages)._reader, 100) == [0, 1, 2, 3, 4]


def test_tasks_with_one_url_are_one_page(make_crawl):
    pages = {"/": {}, "/again": {"url": "http://site.test/"}, "/a": {}, "/b": {}}
    assert pages_to_draw(make_crawl(pages, [("/again", "/b")])._reader, 100) == [0, 3, 2]


def test_ties_depend_on_neither_fetch_order_nor_screenshots(make_crawl):
    names = [f"/{letter}" for letter in "abcdefgh"]
    for seed in range(3):
        random.Random(seed).shuffle(names)
        pages = {"/": {}} | {name: {} for name in names} | {names[0]: {"shot": (8, 6)}}
        crawl = make_crawl(pages, [("/", name) for name in names])
        chosen = [list(pages)[task] for task in pages_to_draw(crawl._reader, 4)]
        assert chosen == ["/", "/a", "/b", "/c"]


def test_an_empty_crawl_has_nothing_to_draw(make_crawl):
    assert pages_to_draw(make_crawl({})._reader, 100) == []


@pytest.mark.parametrize("top", [0, -1, 2.5, "3"])
def test_top_must_be_a_positive_whole_number(make_crawl, top):
    with pytest.raises(InputError, match="1 or more"):
        pages_to_draw(make_crawl({})._reader, top)
