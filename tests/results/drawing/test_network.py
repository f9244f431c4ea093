import networkx as nx

from pipeline.graph import to_networkx

SITE = "http://site.test"


def test_pages_links_and_redirects_are_all_there(make_crawl):
    pages = {
        "/": {"title": "", "shot": (8, 6), "dom_title": "Set by a script"},
        "/old": {"redirect_to": "/new"},
        "/new": {},
    }
    graph = to_networkx(make_crawl(pages, [("/", "/old"), ("/new", "http://other.test/", "dom")]))

    home = graph.nodes[f"{SITE}/"]
    assert (home["title"], home["status"], home["fetched"]) == ("Set by a script", 200, True)
    assert home["screenshot"] == "screenshots/0.png"
    assert home["fetched_at"] == "2026-01-02T00:00:00+00:00"
    assert graph.nodes["http://other.test/"] == {"fetched": False}
    link = {"kind": "link", "nofollow": False}
    assert dict(graph.edges) == {
        (f"{SITE}/", f"{SITE}/old"): link | {"text": "to /old", "found_in": "html"},
        (f"{SITE}/old", f"{SITE}/new"): {"kind": "redirect"},
        (f"{SITE}/new", "http://other.test/"): link
        | {"text": "to http://other.test/", "found_in": "dom"},
    }


def test_it_survives_graphml(make_crawl, tmp_path):
    pages = {"/": {"title": "a\x00\x1b <b> & 灯"}, "/down": {"status": None, "error": "refused"}}
    graph = to_networkx(make_crawl(pages, [("/", "/down"), ("/", "/waiting")]))
    nx.write_graphml(graph, tmp_path / "site.graphml")
    back = nx.read_graphml(tmp_path / "site.graphml")
    assert dict(back.nodes) == dict(graph.nodes)
    assert dict(back.edges) == dict(graph.edges)
    assert back.nodes[f"{SITE}/"]["title"] == "a <b> & 灯"
