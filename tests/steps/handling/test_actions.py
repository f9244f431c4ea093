"""A task's actions use the page before its handler gets it."""

import pytest

import pipeline
from pipeline import Click, Evaluate, Fill, Press, Scroll, Select, Task, Wait
from tests.support.web import page, redirect, reply, text

FORM = """<form method=post action=/search><input name=q value=old>
<select name=port><option value=1>Leith<option value=2>Oban</select>
<input type=date name=day><button id=go>Go</button></form>"""


@pytest.fixture
def acting(given, handlers):
    """Makes the front page yield tasks whose handler records all that it gets."""

    @handlers.on("seen")
    def seen(page):
        responses = [f"{r.method} {r.status} {r.json()}" for r in page.responses]
        facts = {"name": page.task.data, "url": page.url, "title": page.title, "links": page.links}
        results = list(map(repr, page.results))
        yield pipeline.Record("seen", facts | {"results": results, "responses": responses})

    def register(**steps):
        tasks = (Task("/p", handler="seen", data=name, actions=own) for name, own in steps.items())
        return given(*tasks)

    return register


def seen(stored):
    return {row["name"]: row for row in stored.records("seen")}


def test_a_form_is_filled_in_and_sent(crawl, acting, host):
    host.routes["/p"] = page(extra=FORM)
    host.routes["/search"] = lambda hit: redirect(f"/hits/?{hit.body.decode()}", 303)
    host.fallback = page("one", title="Hits")
    fields = [
        Fill("[name=q]", "tide é"),
        Select("select", "Oban"),
        Fill("[name=day]", "2030-01-02"),
    ]
    handlers = acting(
        clicked=[*fields, Click("#go"), Evaluate("document.title")],
        pressed=[Fill("[name=q]", ""), Press("Enter")],
    )
    rows = seen(crawl(handlers=handlers))
    assert rows["clicked"]["url"] == f"{host.url}/hits/?q=tide+%C3%A9&port=2&day=2030-01-02"
    assert rows["clicked"]["results"] == ["None"] * 4 + ["'Hits'"]
    assert rows["clicked"]["links"] == [f"{host.url}/hits/one"]
    assert rows["pressed"]["url"] == f"{host.url}/hits/?q=&port=1&day="


def test_results_and_responses_reach_the_handler_and_map(crawl, acting, host, out):
    code = """let n = 0;
    more.onclick = async (event) => {
        const batch = await (await fetch('/api', {method: 'POST', body: ++n})).json();
        if (n == 3) more.remove();
        document.title = event.isTrusted;
    };
    const call = new XMLHttpRequest(); call.open('get', '/first'); call.send();
    onscroll = () => document.links.length ||
        tall.insertAdjacentHTML('afterend', '<p><a href=/z>z</a>')"""
    extra = "<button id=more>x</button><div id=tall style='height:3000px'></div>"
    host.routes["/p"] = page(extra=f"{extra}<script>{code}</script>")
    host.routes["/first"] = text('{"access_token": "very-private"}')
    host.routes["/api"] = lambda hit: reply(b"[%s]" % hit.body, kind="application/json")
    steps = [Click("#more", until_gone=True), Scroll(), Wait("a"), Evaluate("async () => ({n})")]
    [row] = crawl(handlers=acting(all=steps)).records("seen")
    assert (row["results"], row["title"]) == (["3", "1", "None", "{'n': 3}"], "true")
    posts = [f"POST 200 [{n}]" for n in (1, 2, 3)]
    assert row["responses"] == ["GET 200 {'access_token': 'very-private'}", *posts]
    again = pipeline.open(out).map(lambda page: [each.json() for each in page.responses])
    assert again == [[], [{"access_token": "[secret]"}, [1], [2], [3]]]


def test_a_step_that_cannot_be_taken_fails_its_task_alone(crawl, acting, host):
    extra = "<button id=stays onclick=\"fetch('/hit')\">x</button><a id=no href=/no>x</a>"
    host.routes |= {"/p": page(extra=extra), "/robots.txt": text("User-agent: *\nDisallow: /no")}
    handlers = acting(
        missing=[Wait(seconds=0), Click("#lost")],
        throws=[Evaluate("basket.total()")],
        barred=[Click("#no")],
        endless=[Click("#stays", until_gone=True)],
    )
    stored = crawl(handlers=handlers, timeout=10, max_loads=3)
    assert {row["error"] for row in stored.rows("pages")} == {
        None,
        "action 2, Click('#lost'): nothing matches the selector",
        "action 1, Evaluate(): ReferenceError: basket is not defined",
        f"action 1, Click('#no'): it leads to {host.url}/no, which robots.txt disallows",
    }
    renders = stored.rows("renders")
    assert len(renders) == 4 and all((stored.out / row["screenshot"]).exists() for row in renders)
    assert "cut short: #stays was still there after 3 clicks (--max-loads)" in [
        row["error"] for row in renders
    ]
    assert (list(seen(stored)), host.count("/hit")) == (["endless"], 3)


def test_actions_survive_a_resume(crawl, acting, host):
    host.routes["/p"] = page()
    handlers = acting(later=[Evaluate("1 + 1")])
    assert not crawl(handlers=handlers, max_pages=1).records("seen")
    assert seen(crawl(handlers=handlers, max_pages=2))["later"]["results"] == ["2"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Click(None),
        lambda: Click("a["),
        lambda: Fill("#q", 7),
        lambda: Press("Return key"),
        lambda: Wait(),
        lambda: Wait(2),
    ],
)
def test_an_unusable_action_is_refused_as_it_is_made(make):
    with pytest.raises(pipeline.InputError):
        make()
