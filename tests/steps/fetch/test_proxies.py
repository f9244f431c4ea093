"""A pool of proxies keeps each site on one, rests those that fail, and changes no pace."""

import itertools

import pytest

import pipeline
from pipeline.core import parsers
from pipeline.core.proxies import ProxyPool
from pipeline.run.proxy_list import read_proxies
from tests.support.proxies import Proxy
from tests.support.web import fan, page, scripted, text


@pytest.fixture
def proxy():
    opened = []

    def start(*arguments, **options):
        opened.append(Proxy(*arguments, **options))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


def in_order_of_use(host, urls):
    """Arrange proxies so that a host's site tries them in this order."""
    ranked = ProxyPool(urls)._ranked(host.address)
    return [urls[ranked.index(number)] for number in range(len(urls))]


def test_each_site_keeps_one_proxy_and_its_pace(crawl, serve, proxy):
    hosts, proxies = [serve(fan(3)) for _ in range(12)], [proxy("http"), proxy("socks5", "u:pw")]
    stored = crawl(*(each.url + "/" for each in hosts), proxy=[p.url for p in proxies], delay=0.2)
    assert len(stored.good()) == 48
    first, second = ({address for address, _ in each.requests} for each in proxies)
    assert len(first | second) == 12 and not first & second
    assert sum(len(each.requests) for each in proxies) == sum(len(each.log) for each in hosts)
    starts = [hit.start for hit in hosts[0].log]
    assert starts[-1] - starts[0] >= 0.15 * (len(starts) - 1)


def test_failing_proxies_rest_and_cost_no_attempt(fetch, host, proxy, out):
    closed, refusing, deaf = proxy("socks5"), proxy("http", "u:right"), proxy("http", is_deaf=True)
    closed.close()
    sound = proxy("socks5", "u:s3cret-word")
    urls = [closed.url, refusing.url.replace("right", "s3cret-word"), deaf.url, sound.url]
    host.routes = fan(5)
    stored = fetch(proxy=in_order_of_use(host, urls), retries=0)
    assert len(stored.good()) == 6 and len(sound.requests) == len(host.log) == 7
    assert all(f"{each.address}, rests" in stored.log() for each in (closed, refusing, deaf))
    assert not any(b"s3cret" in each.read_bytes() for each in out.rglob("*") if each.is_file())


def test_a_site_moves_on_when_its_proxy_dies_and_not_when_it_is_refused(crawl, host, proxy):
    first, second = proxy("http"), proxy("http")
    host.routes["/"] = page("/forbidden", "/1")
    host.routes["/forbidden"] = text("no", 403)
    host.routes["/1"] = lambda _: first.close() or page("/2")
    host.routes["/2"] = page()
    stored = crawl(proxy=in_order_of_use(host, [first.url, second.url]), per_host=1, retries=0)
    assert stored.good() == {"/", "/1", "/2"} and host.count("/forbidden") == 1
    assert [path for _, path in second.requests] == ["/2"]


def test_the_401_of_tinyproxy_is_not_taken_for_the_sites(crawl, host, proxy):
    refusing, sound = proxy("http", "u:right"), proxy("http")
    refusing.refusal = b'401 X\r\nWWW-Authenticate: Basic realm="Tinyproxy"'
    host.routes["/"] = page()
    stored = crawl(proxy=in_order_of_use(host, [refusing.url.replace("right", "x"), sound.url]))
    assert stored.good() == {"/"} and f"{refusing.address}, rests" in stored.log()


def test_a_sites_407_through_a_tunnel_rests_no_proxy(crawl, host, proxy):
    host.routes = {"/": page("/odd"), "/odd": text("no", 407)}
    stored = crawl(proxy=[proxy("socks5").url, proxy("socks5").url], retries=0)
    assert host.count("/odd") == 1 and "rests" not in stored.log()


def test_without_a_sound_proxy_nothing_goes_out_directly(crawl, host, proxy):
    refusing = proxy("socks5", "u:right")
    with pytest.raises(pipeline.WavecrawlError, match=f"the proxy socks5h://{refusing.address} "):
        crawl(proxy=refusing.url.replace("right", "wrong"), retries=0)
    assert host.log == []


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_browser_takes_the_proxy_of_its_site(scheme, crawl, host, proxy):
    closed, sound = proxy("http"), proxy(scheme, "user:password")
    closed.close()
    host.routes["/"] = scripted("fetch('/api').then(r => r.text()).then(add)")
    host.routes |= {"/api": text("/late"), "/late": page()}
    assert (
        "/late" in crawl(proxy=in_order_of_use(host, [closed.url, sound.url]), render="all").good()
    )
    assert len(sound.requests) == len(host.log)


def test_a_rest_ends_and_doubles():
    now = [0.0]
    pool = ProxyPool(["http://a:1", "http://b:1"], lambda: now[0])
    sites = (f"{n}.test" for n in itertools.count())
    for seconds in (30, 60):
        site = next(each for each in sites if pool.number_for(each) == 0)
        assert pool.note_broken(site, 0, "it is down") and pool.number_for(site) == 1
        now[0] += seconds - 1
        assert {pool.number_for(next(sites)) for _ in range(20)} == {1}
        now[0] += 2


def test_a_site_that_is_down_goes_back_to_its_proxy_and_blames_none():
    pool = ProxyPool([f"http://{name}:1" for name in "abcde"])
    first = pool.number_for("a.test")
    repeats = [pool.note_silence("a.test", pool.number_for("a.test")) for _ in range(3)]
    assert repeats == [True, True, False] and pool.number_for("a.test") == first
    assert pool.take_news() == ({}, [])


@pytest.mark.parametrize(
    "content",
    [
        "a.test:8080\nsocks5://u:p%40@b.test:1080\n",
        "\ufeffMy proxies\r\n\r\n# bought in May\r\nHTTP://a.test:8080/ \r\nSOCKS5://b.test:1080:u:p@",
        "Protocol;IP;Port;Username;Password\nhttp;a.test;8080;;\nsocks5;b.test;1080;u;p@\n",
    ],
)
def test_lists_as_they_are_saved(content, tmp_path):
    (tmp_path / "list").write_text(content)
    assert read_proxies(tmp_path / "list") == ("http://a.test:8080", "socks5h://u:p%40@b.test:1080")


@pytest.mark.parametrize(
    "bad", ["ftp://u:s3cret@b.test:21", "u:s3cret@b.test", "b.test:x:u:s3cret"]
)
def test_a_bad_proxy_is_named_with_its_line_and_without_its_password(bad, tmp_path):
    (tmp_path / "list").write_text(f"a.test:1\n\n{bad}\n")
    with pytest.raises(
        pipeline.InputError, match=r"list: line 3 must look like .*b\.test"
    ) as error:
        read_proxies(tmp_path / "list")
    assert "s3cret" not in str(error.value)
    with pytest.raises(ValueError, match=r"b\.test"):
        parsers.proxy(bad)


def test_a_password_without_a_user_is_not_dropped(tmp_path):
    (tmp_path / "list").write_text("IP,Port,Name,Password\na.test,1,ada,s3cret\n")
    with pytest.raises(pipeline.InputError, match="line 2 has a password, but no column"):
        read_proxies(tmp_path / "list")
