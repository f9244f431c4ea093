"""A render scrolls and presses what makes a page grow, and nothing else."""

import pytest

from tests.support.chromium import document, paths_found, renderer
from tests.support.web import page, reply, slow

ROWS = """
    let count = 0;
    const more = (to = list) => {
        for (const end = count + 5; count < end; count++)
            to.insertAdjacentHTML('beforeend',
                `<p style="height:300px"><a href="/${count}">row</a>`);
    };
"""
AT_END = "innerHeight + scrollY > document.documentElement.scrollHeight - 50"


def listing(code, extra=""):
    return page(extra=f"<div id=list></div>{extra}<script>{ROWS} more(); {code}</script>")


def rows(count):
    return {f"/{n}" for n in range(count)}


@pytest.fixture(scope="module")
def show():
    """Renders a response with one browser for all tests, under a budget of eight loads."""
    with renderer("http://127.0.0.1/", allow_private=True, max_loads=8) as render:
        yield lambda host, response: render(document(host.url + "/", response))[0]


GROWING = {
    "listener": listing(f"addEventListener('scroll', () => {AT_END} && count < 20 && more())"),
    "throttled": listing(
        f"""let last = 0;
        onscroll = () => {{
            if (Date.now() - last < 200) return;
            last = Date.now();
            if ({AT_END} && count < 20) more();
        }}"""
    ),
    "observer": listing(
        "new IntersectionObserver(([e]) => e.isIntersecting && count < 20 && more()).observe(end)",
        "<div id=end>end</div><div style='height:9000px'></div>",
    ),
    "inner list": listing(
        """list.style = 'height: 400px; overflow: auto';
        list.onscroll = () => list.scrollTop + 450 > list.scrollHeight && count < 20 && more()"""
    ),
    "late timer": listing(
        "let timer; onscroll = () => timer ||= setTimeout(() => [1, 2, 3].map(() => more()), 2000)"
    ),
    "button with an icon in a shadow root": listing(
        """foot.attachShadow({mode: 'open'}).innerHTML =
            '<button><i aria-hidden=true>expand_more</i> Load more</button>';
        foot.shadowRoot.firstChild.onclick = () => count < 20 && more()""",
        "<div id=foot></div>" + "<p><button>Show more</button>" * 22,
    ),
    "button that is made anew": listing(
        """const offer = () => {
            foot.innerHTML = count < 20 ? `<button>Show ${20 - count} more results</button>` : '';
            foot.firstChild?.addEventListener('click', () => { more(); offer() });
        };
        offer()""",
        "<div id=foot></div>",
    ),
}


@pytest.mark.parametrize("kind", GROWING)
def test_a_list_is_read_to_its_end(kind, show, host):
    rendered = show(host, GROWING[kind])
    assert (paths_found(rendered), rendered.error) == (rows(20), None)
    assert 'href="/19"' in rendered.dom


def test_buttons_are_known_in_several_languages(show, host):
    labels = ["Mehr laden", "Voir plus", "Cargar más", "Показать ещё", "加载更多", "もっと見る"]
    buttons = "".join(f'<div onclick="more(); this.remove()">{each} …</div>' for each in labels)
    assert paths_found(show(host, listing("", buttons))) == rows(35)


def test_a_list_that_drops_its_rows_keeps_their_links(show, host):
    code = """const draw = () => {
        const first = Math.floor(box.scrollTop / 50);
        rows.style.paddingTop = `${50 * first}px`;
        rows.innerHTML = Array.from({length: Math.min(9, 120 - first)},
            (_, n) => `<a style="display:block;height:50px" href="/${first + n}">row</a>`).join('');
    };
    box.addEventListener('scroll', draw); draw()"""
    box = (
        "<div id=box style='height:400px;overflow:auto'>"
        "<div id=rows style='height:6000px;box-sizing:border-box'></div></div>"
    )
    rendered = show(host, page(extra=f"{box}<script>{code}</script>"))
    assert (paths_found(rendered), rendered.error) == (rows(120), None)
    assert 'href="/0"' not in rendered.dom


@pytest.mark.parametrize(
    "endless",
    [
        listing(f"onscroll = () => {AT_END} && more()"),
        listing("", "<button onclick=more()>More</button>"),
    ],
    ids=["scrolling", "button"],
)
def test_a_page_without_an_end_is_cut_short_and_says_so(endless, show, host):
    rendered = show(host, endless)
    assert rendered.error == "cut short: it still grew after 8 loads (--max-loads)"
    assert paths_found(rendered) == rows(50)
    assert not rendered.has_failed()


def test_a_button_that_adds_nothing_is_pressed_once(show, host):
    rendered = show(host, listing("", "<button onclick=\"fetch('/pressed')\">Load more</button>"))
    assert (host.count("/pressed"), rendered.error) == (1, None)


def test_nothing_is_pressed_that_could_change_the_site(show, host):
    pressed = "onclick=\"fetch('/pressed')\""
    buttons = f"""
        <button {pressed}>Buy more</button> <button {pressed}>Load more credits</button>
        <button {pressed}>Next lesson</button> <button {pressed}>More storage</button>
        <button {pressed}>Delete older</button>
        <button {pressed} data-confirm=sure>Load more</button>
        <form method=post><button {pressed}>Load more</button></form>
        <button onclick="fetch('/items/1', {{method: 'DELETE'}})">Show more</button>"""
    show(host, listing("", buttons))
    assert not host.pages_asked()


@pytest.mark.parametrize(
    ("call", "cause"),
    [("'/plan', {method: 'POST'}", "which may change the site"), ("'/broken'", "/broken failed")],
)
def test_a_batch_that_does_not_come_cuts_the_page_short(call, cause, show, host):
    host.routes["/broken"] = reply(status=500)
    rendered = show(host, listing("", f'<button onclick="fetch({call})">Load more</button>'))
    assert rendered.error.startswith("cut short") and rendered.error.endswith(cause)
    assert not host.count("/plan")


def test_a_button_that_leads_to_another_view_is_a_link(show, host):
    leave = "history.pushState(0, '', '/all'); document.body.innerHTML = '<a href=/other>x</a>'"
    rendered = show(host, listing("", f'<button onclick="{leave}">View more</button>'))
    assert paths_found(rendered) == rows(5) | {"/all"}
    assert "/other" not in rendered.dom.partition("<button")[0]
    assert 'href="/4"' in rendered.dom


def test_a_page_that_does_not_listen_is_not_scrolled(show, host):
    watch = "const look = () => scrollY ? more() : requestAnimationFrame(look); look()"
    assert paths_found(show(host, listing(watch))) == rows(5)


def test_a_slow_batch_is_waited_for(host):
    host.routes["/batch"] = slow(3, reply("[]"))
    code = "let asked; onscroll = () => asked ||= fetch('/batch').then(() => more())"
    with renderer(host.url + "/", timeout=10) as render:
        [rendered] = render(document(host.url + "/", listing(code)))
    assert paths_found(rendered) == rows(10)


def test_the_summary_names_a_page_that_was_cut_short_and_a_higher_limit_goes_on(crawl, host, out):
    host.routes["/"] = listing(f"onscroll = () => {AT_END} && count < 25 && more()")
    host.fallback = page()
    first = crawl(render="auto", max_loads=1)
    assert first.renders()["/"]["error"].startswith("cut short")
    assert first.status()["gaps"]["cut_renders"] == 1
    second = crawl(render="auto", max_loads=10)
    assert second.good() == rows(25) | {"/"}
    assert len(second.links()) == 25
    assert second.status()["gaps"]["cut_renders"] == 0
