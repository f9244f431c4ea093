"""What a screenshot shows: no cookie dialog, no fade, and the device that was asked for."""

import io

import pytest
from PIL import Image

import pipeline
from tests.support.chromium import both_browsers, document, paths_found, renderer
from tests.support.web import page, reply, scripted

WHITE, RED = (255, 255, 255), (255, 0, 0)
COVER = "position:fixed;inset:0;z-index:9;background:red"
ASKS = "We use cookies. <a href=/vendors>Vendors</a> <button>Accept all</button>"


def colours(rendered):
    picture = Image.open(io.BytesIO(rendered.screenshot)).convert("RGB")
    return {colour for count, colour in picture.getcolors(1 << 24) if count > 2000}


@pytest.fixture(scope="module")
def show():
    with renderer("http://127.0.0.1/", allow_private=True, hide=(".ad",)) as render:
        yield lambda host, response: render(document(host.url + "/", response))[0]


def added(html):
    return scripted(f"document.body.insertAdjacentHTML('beforeend', `{html}`)")


DIALOGS = {
    "with a backdrop": added(
        f"<div style='{COVER}'></div><div style='position:fixed;z-index:10;top:0'>{ASKS}</div>"
    ),
    "in German": added(
        f"<div style='{COVER}'>Wir nutzen Cookies. <button>Zustimmen</button></div>"
    ),
    "modal": scripted(
        "document.body.insertAdjacentHTML('beforeend', "
        f"`<style>::backdrop {{background: red}}</style><dialog id=d>{ASKS}</dialog>`);"
        "d.showModal()"
    ),
    "in a shadow root": scripted(
        "document.body.appendChild(document.createElement('div')).attachShadow({mode: 'open'})"
        f".innerHTML = `<div style='{COVER}'>{ASKS}</div>`"
    ),
    "in a frame": added(f"<div id=sp_message_1 style='{COVER}'><iframe></iframe></div>"),
    "hidden by the user": added(f"<div class=ad style='{COVER}'>Sale</div>"),
}


@pytest.mark.parametrize("kind", DIALOGS)
def test_a_dialog_is_not_in_the_picture_and_gives_no_cause_to_render(kind, show, host):
    rendered = show(host, DIALOGS[kind])
    assert (colours(rendered), rendered.new_links) == ({WHITE}, 0)


def test_a_page_that_a_dialog_has_locked_can_grow(show, host):
    html = (
        f"<body style='position:fixed;overflow:hidden'><div style='height:3000px'></div>"
        f"<div style='{COVER}'>{ASKS}</div><script>onscroll = () => scrollY && "
        "document.body.insertAdjacentHTML('beforeend', document.links[1] ? '' : '<a href=/a>a</a>')"
        "</script>"
    )
    rendered = show(host, reply(f"<!doctype html>{html}"))
    assert "/a" in paths_found(rendered)
    assert "We use cookies" not in rendered.dom


@pytest.mark.parametrize(
    "content",
    [
        f"<div style='{COVER}'><main>Our best cookies <button>OK</button></main></div>",
        f"<div style='{COVER}'><nav><a href=/>Cookies</a></nav><button>Close</button></div>",
        "<div class=cookie style='height:400px;background:red'><h1>Oat cookies</h1>"
        "<button>Continue</button></div>",
        f"<div style='{COVER}'><h1>Shop</h1><p>We use cookies here. <button>OK</button></div>",
        "<div class=has-cookie-banner style='background:red'>x<p style='position:fixed'>x",
        f"<div style='{COVER}'>About us and our shop <button>Cookie settings</button></div>",
        "<form class=consent-form style='height:400px;background:red'>My consent <button>Agree",
    ],
    ids=["app", "menu", "recipe", "app with a bar", "class", "footer", "form"],
)
def test_a_page_about_cookies_stays(content, show, host):
    assert RED in colours(show(host, page(extra=content)))


@pytest.mark.parametrize(
    "fade",
    [
        "box.animate({opacity: [0, 1]}, 3000)",
        """const began = Date.now();
        const draw = () => (box.style.opacity = Math.min(1, (Date.now() - began) / 600)) < 1
            && requestAnimationFrame(draw);
        draw()""",
    ],
    ids=["css", "script"],
)
def test_a_fade_has_ended(fade, show, host):
    html = f"<div id=box style='{COVER}'>text</div><script>{fade}</script>"
    assert colours(show(host, page(extra=html))) == {RED}


@both_browsers
def test_client_hints_agree_with_the_user_agent(browser, host):
    host.routes["/worker.js"] = reply(
        "postMessage(JSON.stringify(navigator.userAgentData))", kind="text/javascript"
    )
    code = """fetch('/api');
    const wait = () => document.title == 'Page' && fetch('/poll').then(wait);
    new Worker('/worker.js').onmessage = ({data}) => document.title = data; wait()"""
    with renderer(host.url + "/", browser, user_agent="Tidebot/2.1") as render:
        [rendered] = render(document(host.url + "/", scripted(code)))
    [hit] = [hit for hit in host.log if hit.path == "/api"]
    assert hit.headers["sec-ch-ua"] == '"Tidebot";v="2"'
    assert not any("Headless" in str(hit.headers) for hit in host.log)
    assert "brands" in rendered.title and "Headless" not in rendered.title


def test_the_phone_has_its_own_screen_and_agent(crawl, host):
    meta = "<meta name=viewport content='width=device-width'>"
    code = "document.title = [innerWidth, navigator.maxTouchPoints, navigator.userAgentData.mobile]"
    host.routes["/"] = page(extra=f"{meta}<script>{code}</script>")
    host.routes["/robots.txt"] = reply(
        "User-agent: *\nDisallow: /\nUser-agent: wavecrawl\nAllow: /"
    )
    stored = crawl(render="all", viewport="Phone")
    assert stored.screenshot("/").size == (390, 844)
    assert stored.pages()["/"]["title"] == "390,1,true"
    assert all("Mobile" in hit.headers["user-agent"] for hit in host.log)


@pytest.mark.parametrize(
    "setting", [{"viewport": "wide"}, {"viewport": "9000x10"}, {"hide": "a["}, {"hide": "a {}"}]
)
def test_an_unusable_setting_is_refused(setting, crawl):
    with pytest.raises(pipeline.InputError, match=next(iter(setting))):
        crawl(**setting)
