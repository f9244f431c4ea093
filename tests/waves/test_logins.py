"""A crawl logs in, notices when the site ends its session, and logs in again."""

import json
import secrets
import time
from urllib.parse import parse_qs

import pytest

import pipeline
from tests.support.web import page, redirect, reply, scripted, text

PASSWORD = "tide-table-9"
PAGES = [f"/{n}" for n in range(12)]
FORM = """<title>Sign in</title>{}<form method=post action=/login><input name=user>
<input type=password name=password><button>Log in</button></form>"""
DENIALS = {
    "redirect": redirect("/login?next=x"),
    "form in place": reply(FORM.format("")),
    "401": text("", 401),
    "403": text("", 403),
}


class Members:
    """A site whose sessions end after a number of pages."""

    def __init__(self, host, denial="redirect", pages_per_session=5):
        self.password = PASSWORD
        self.sessions = {}  # the pages that each has left
        self.pages = {"/": page(*PAGES, "/logout")} | {path: page(title=path) for path in PAGES}
        self.denial = DENIALS[denial]
        self._pages_per_session = pages_per_session
        host.routes = {"/robots.txt": text(""), "/favicon.ico": text(""), "/login": self._log_in}
        host.fallback = self._answer

    def new_session(self):
        self.sessions[token := secrets.token_hex(12)] = self._pages_per_session
        return token

    def _log_in(self, hit):
        if hit.method == "GET":
            return reply(FORM.format(""))
        if parse_qs(hit.body.decode()) != {"user": ["ada"], "password": [self.password]}:
            return reply(FORM.format("<p role=alert>Wrong password</p>"))
        cookie = f"Set-Cookie: sid={self.new_session()}; HttpOnly\r\n"
        return reply("<title>Welcome</title>", head=cookie.encode())

    def _answer(self, hit):
        token = hit.headers.get("authorization") or hit.headers.get("cookie", "")[len("sid=") :]
        if self.sessions.get(token, 0) <= 0 or hit.path not in self.pages:
            return self.denial
        self.sessions[token] -= 1
        return self.pages[hit.path]


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("WAVECRAWL_USER", "ada")
    monkeypatch.setenv("WAVECRAWL_PASSWORD", PASSWORD)


def titles(stored):
    return {name: row["title"] for name, row in stored.pages().items() if name != "/"}


def holds(folder, *words):
    """Say whether any word is in a file of the folder, or in a table once that is unpacked."""
    crawl = pipeline.open(folder)
    tables = (crawl.reader.table(name) for name in ("pages", "bodies", "doms", "browser_errors"))
    content = "".join(str(table.to_pylist()) for table in tables).encode()
    content += b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return any(word.encode() in content for word in words)


@pytest.mark.parametrize("denial", DENIALS)
def test_a_session_that_ends_costs_no_page(denial, crawl, host, out, tmp_path):
    site = Members(host, denial)
    stored = crawl(login=host.url + "/login", cache=tmp_path / "cache")
    assert titles(stored) == dict(zip(PAGES, PAGES, strict=True))
    assert stored.status()["state"] == "finished"
    assert 3 <= len(site.sessions) <= 4
    assert not host.count("/logout")
    assert not holds(out, PASSWORD, "Sign in", *site.sessions)
    cached = crawl(out=tmp_path / "again", cache=tmp_path / "cache", exclude="logout")
    assert titles(cached) == titles(stored)


def test_a_wrong_password_is_sent_once_and_a_resume_goes_on(crawl, host):
    site = Members(host, pages_per_session=100)
    site.password = "another"
    status = crawl(login=host.url + "/login", timeout=10).status()
    assert status["state"] == "incomplete"
    assert 'did not accept the user and password (it says "Wrong password")' in status["shortfall"]
    assert [hit.method for hit in host.pages_asked()] == ["GET", "POST"]
    site.password = PASSWORD
    assert len(crawl().good()) == 13


def test_a_page_that_is_closed_to_the_user_fails_alone(crawl, host):
    site = Members(host, pages_per_session=100)
    del site.pages["/3"]
    stored = crawl(login=host.url + "/login")
    assert stored.pages()["/3"]["error"].startswith("it asks for a login even after a new one")
    assert (len(stored.good()), stored.status()["state"]) == (12, "finished")
    assert len(site.sessions) <= 3


def test_a_cookie_file_that_has_expired_stops_the_crawl_until_it_is_renewed(crawl, host, tmp_path):
    site = Members(host, pages_per_session=8)
    file = tmp_path / "cookies.txt"

    def export():
        file.write_text(
            f"#HttpOnly_{host.address}\tFALSE\t/\tFALSE\t0\tsid\t{site.new_session()}\n"
        )

    export()
    stored = crawl(cookies=file)
    assert "still asks for a login" in stored.status()["shortfall"]
    assert len(stored.good()) == len(stored.pages()) == 8
    with pytest.raises(pipeline.InputError, match="cookies="):
        crawl()
    export()
    assert len(crawl(cookies=file).good()) == 13


def test_a_hook_gives_a_token_and_its_failure_stops_the_crawl(crawl, host, out):
    site = Members(host, "401")
    handlers = pipeline.Handlers()
    tokens = [site.new_session()]
    handlers.on_login(lambda: pipeline.Login(headers={"Authorization": tokens.pop()}))
    assert "the on_login hook failed" in crawl(handlers=handlers).status()["shortfall"]
    tokens += [site.new_session() for _ in range(3)]
    assert len(crawl(handlers=handlers).good()) == 13
    assert not holds(out, *site.sessions)


def test_a_login_page_whose_url_does_not_tell_is_learnt(crawl, host):
    site = Members(host)
    site.denial = redirect("/gate?back=1")
    host.routes["/gate?back=1"] = reply(FORM.format(""))
    handlers = pipeline.Handlers()
    handlers.on_login(lambda: pipeline.Login(cookies={"sid": site.new_session()}))
    assert crawl(handlers=handlers).good() >= {"/", *PAGES}


def test_one_closed_record_does_not_hide_that_the_session_ends_later(crawl, host):
    site = Members(host, "401", pages_per_session=3)
    site.pages = {f"/api?id={n}": text(f"Record {n}") for n in range(1, 7)}
    code = """const id = +location.hash.slice(2);
    fetch(`/api?id=${id}`).then(r => r.text()).then(t => document.title = t);
    if (id < 6) add(`#/${id + 1}`)"""
    host.routes["/"] = scripted(code)
    handlers = pipeline.Handlers()
    handlers.on_login(lambda: pipeline.Login(cookies={"sid": site.new_session()}))
    stored = crawl(handlers=handlers, render="auto")
    assert titles(stored) == {f"/#/{n}": f"Record {n}" for n in range(1, 7)}


@pytest.mark.parametrize("method", ["get", "post"])
def test_actions_that_meet_the_login_run_again_unless_they_have_sent_a_change(method, crawl, host):
    site = Members(host)
    site.sessions["short"] = 1
    tokens = [site.new_session(), "short"]
    site.pages["/next?"] = page(title="Next")
    host.routes["/login?next=x"] = reply(FORM.format(""))
    host.routes["/form"] = page(extra=f"<form method={method} action=/next?><button>Go</button>")
    handlers = pipeline.Handlers()
    handlers.on_login(lambda: pipeline.Login(cookies={"sid": tokens.pop()}))
    handlers.on("default")(
        lambda _: pipeline.Task("/form", handler="to", actions=[pipeline.Click("button")])
    )
    handlers.on("to")(lambda page: pipeline.Record("titles", {"title": page.title}))
    stored = crawl(handlers=handlers)
    if method == "get":
        assert stored.records("titles") == [{"title": "Next"}]
    else:
        assert "the login was lost after its actions" in str(stored.rows("pages"))
        assert (stored.records("titles"), host.count("/next?")) == ([], 1)


def test_a_hook_that_hangs_ends_the_run(crawl, host):
    handlers = pipeline.Handlers()
    handlers.on_login(lambda: time.sleep(5))
    assert "took more than 1 s" in crawl(handlers=handlers, timeout=0.1).status()["shortfall"]


def test_a_login_that_is_added_fetches_the_pages_again(crawl, host):
    Members(host, pages_per_session=100)
    assert "/" not in crawl().good()
    assert crawl(login=host.url + "/login").good() >= {"/", *PAGES}


APP = """
const view = location.hash.slice(2) || 0;
const show = async () => {
    const answer = await fetch(`/api/${view}?key=${localStorage.token}`);
    if (answer.status == 401) return location.replace('#/login');
    document.title = `View ${view}`;
    if (view < 4) add(`#/${+view + 1}`);
    fetch(`/missing?key=${localStorage.token}`);
    add(`/export?access_token=${localStorage.token}`);
};
const ask = (field, next) => {
    document.body.innerHTML = `<input type=${field} id=given><button id=go>Continue</button>`;
    go.onclick = () => next(given.value);
};
if (view != 'login') show();
else ask('email', () => ask('password', async (password) => {
    const answer = await fetch('/token/create', {method: 'PUT', body: password});
    localStorage.token = await answer.text();
    document.body.innerHTML = 'Welcome';
}));
"""


@pytest.fixture
def token_app(host):
    """An app that keeps its token in local storage. Each token opens two views."""
    tokens = {}

    def issue(hit):
        tokens[token := f"t1{secrets.token_hex(12)}"] = 2 * (hit.body.decode() == PASSWORD)
        return text(token)

    def answer(hit):
        token = hit.path.partition("key=")[2]
        if not hit.path.startswith("/api/"):
            return text("", 404)
        tokens[token] = tokens.get(token, 0) - 1
        return text("{}", 200 if tokens[token] >= 0 else 401)

    host.routes = {"/": scripted(APP), "/token/create": issue}
    host.fallback = answer
    return tokens


def test_an_app_with_a_token_in_local_storage_and_a_form_of_two_steps(token_app, crawl, host, out):
    stored = crawl(login=host.url + "/#/login", render="auto")
    assert titles(stored) == {f"/#/{n}": f"View {n}" for n in range(1, 5)}
    assert len(token_app) == 3
    assert stored.rows("browser_errors") and not holds(out, PASSWORD, *token_app)


def test_a_storage_state_gives_the_browser_its_token(token_app, crawl, host, tmp_path):
    token_app["given"] = 100
    origin = {"origin": host.url, "localStorage": [{"name": "token", "value": "given"}]}
    (tmp_path / "state.json").write_text(json.dumps({"cookies": [], "origins": [origin]}))
    assert len(titles(crawl(cookies=tmp_path / "state.json", render="auto", exclude="export"))) == 4


def test_a_hook_can_take_its_own_steps_in_the_browser(crawl, host):
    Members(host, pages_per_session=100)
    handlers = pipeline.Handlers()
    steps = [pipeline.Fill("[name=user]", "ada"), pipeline.Fill("[name=password]", PASSWORD)]
    login = pipeline.Login(host.url + "/login", actions=[*steps, pipeline.Press("Enter")])
    handlers.on_login(lambda: login)
    assert len(crawl(handlers=handlers).good()) == 13


def test_a_login_without_its_password_is_refused_before_the_folder_exists(
    crawl, host, out, monkeypatch
):
    monkeypatch.delenv("WAVECRAWL_PASSWORD")
    with pytest.raises(pipeline.InputError, match="needs WAVECRAWL_PASSWORD"):
        crawl(login=host.url + "/login")
    assert not out.exists()
