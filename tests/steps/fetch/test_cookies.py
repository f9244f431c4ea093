"""Which cookies a jar keeps, and where it sends them."""

import pickle

import pytest
from requests.cookies import create_cookie

from pipeline.core import limits, urls
from pipeline.steps.fetch.cookies import Jars, for_host, given_cookies

SITE = "https://www.example.org"
PAST, FUTURE = "Thu, 01-Jan-1970 00:00:01 GMT", "Fri, 01 Jan 2100 00:00:00 GMT"


def holding(cookies, url=SITE):
    """Return the jars of a worker that was sent these cookies."""
    jars = Jars()
    jars.restore(urls.site_of(urls.host_of(url)), pickle.loads(pickle.dumps(cookies)))
    return jars


@pytest.mark.parametrize(
    ("line", "sent"),
    [
        ("a=1; Domain=", "a=1"),
        ("a=1; DOMAIN=.Example.ORG", "a=1"),
        ("a=1; Domain=org", None),
        ("a=1; Domain=ample.org", None),
        ("a=1; Domain=other.example.org", None),
        ("a=1; Path=relative", "a=1"),
        ("a=1; Path=/other; path=/dir", "a=1"),
        ("a=1; Path=/di", None),
        (' a = "x, y\\z" ; SameSite=Strict; Version=1; Port=9', 'a="x, y\\z"'),
        ("expires=1; Max-Age=soon; Expires=never", "expires=1"),
        (f"a=1; Max-Age=60; Expires={PAST}", "a=1"),
        (f"a=1; Expires={FUTURE}; max-age=0", None),
        (f"a=1; EXPIRES={PAST}", None),
        ("a=1; Max-Age=" + "9" * 5000, "a=1"),
        ("=1", None),
        ("a=\x001", None),
        ("a=" + "1" * limits.COOKIE_BYTES, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_set_cookie_header_is_read_as_rfc_6265_says(line, sent):
    jars = Jars()
    jars.take(f"{SITE}/dir/page?x=/y", [line])
    assert jars.header(f"{SITE}/dir/other") == sent


def test_cookies_keep_to_their_scope_and_order():
    jars = Jars()
    lines = ["wide=1; Domain=example.org; Path=/", "own=1; Domain=; Path=/; secure", "deep=1"]
    jars.take(f"{SITE}/dir/page", lines)
    assert jars.header(f"{SITE}/dir") == "deep=1; wide=1; own=1"
    assert jars.header("http://www.example.org/") == "wide=1"
    assert jars.header("https://sub.www.example.org/dir") == "wide=1"
    assert not jars.take(f"{SITE}/dir/page", lines)
    assert not jars.take("https://shop.co.uk/", ["a=1; Domain=co.uk"])


@pytest.mark.parametrize("name", ["localhost", "intranet", "127.0.0.1", "[::1]"])
def test_a_host_without_a_domain_keeps_cookies_under_its_own_name(name):
    jars, url = Jars(), f"http://{name}:8000/"
    jars.take(url, ["a=1; httponly", f"b=2; Domain={name}", "c=3; Domain=0.1"])
    assert jars.header(url) == "a=1; b=2"
    kept = jars.of_site(urls.site_of(name))
    assert [cookie.domain for cookie in kept] == [name, name]
    assert [cookie.has_nonstandard_attr("HttpOnly") for cookie in kept] == [True, False]


def test_a_given_cookie_goes_to_its_host_port_and_path_alone():
    header = 'sid="a b"; token=x==; empty='
    jars = holding(given_cookies(header, f"{SITE}/v1?page=2"))
    assert jars.header(f"{SITE}/v1") == jars.header(f"{SITE}/v1/items") == header
    for origin in ("http://www.example.org", f"{SITE}:8443", "https://sub.www.example.org"):
        assert jars.header(f"{origin}/v1") is None
    assert jars.header(f"{SITE}/v10") is None
    assert holding(given_cookies("a=1", "http://www.example.org")).header(f"{SITE}/") == "a=1"


@pytest.mark.parametrize("scope", ["", "; Path=/", "; Path=/dir", "; Domain=example.org"])
def test_a_server_renews_and_deletes_a_given_cookie(scope):
    jars, url = holding(given_cookies("sid=old; other=1", SITE)), f"{SITE}/dir/page"
    for value in ("new", "newer"):
        assert jars.take(url, [f"sid={value}{scope}"])
        assert sorted(jars.header(url).split("; ")) == ["other=1", f"sid={value}"]
    assert len(jars.of_site("example.org")) == 2
    assert jars.header(f"{SITE}:8443/dir/") is jars.header("http://www.example.org/dir/") is None
    assert jars.take(url, [f"sid={scope}; Max-Age=0", f"other={scope}; Expires={PAST}"])
    assert jars.header(url) is None


def test_a_renewal_without_a_path_holds_wherever_the_given_cookie_did():
    jars = holding(given_cookies("sid=old", SITE))
    jars.take(f"{SITE}/dir/page", ["sid=new"])
    assert jars.header(f"{SITE}/") == "sid=new"


def test_a_cookie_for_another_path_is_sent_there_in_place_of_the_given_one():
    jars = holding(given_cookies("sid=old", SITE))
    jars.take(f"{SITE}/login", ["sid=new; Path=/app"])
    assert (jars.header(f"{SITE}/app"), jars.header(f"{SITE}/")) == ("sid=new", "sid=old")


def test_other_servers_do_not_displace_a_given_cookie():
    jars = holding(given_cookies("sid=ours", SITE))
    jars.take(f"{SITE}:8443/", ["sid=theirs"])
    assert (jars.header(f"{SITE}/"), jars.header(f"{SITE}:8443/")) == ("sid=ours", "sid=theirs")
    jars.take("https://ads.example.org/", [f"n{n}=1" for n in range(2 * limits.COOKIES_PER_SITE)])
    assert len(jars.of_site("example.org")) == limits.COOKIES_PER_SITE
    assert jars.header(f"{SITE}/") == "sid=ours"


def test_a_sessions_cookies_are_bound_to_a_host():
    loose, url = create_cookie("a", "1"), "http://intranet:8000/start/"
    bound = for_host(loose, url)
    assert not loose.domain and not bound.has_nonstandard_attr("HttpOnly")
    logged_in = for_host(create_cookie("b", "2", domain="intranet.local"), url)
    assert logged_in.domain == "intranet"
    jars = holding([bound, logged_in], url)
    assert jars.header("http://intranet:8000/") == "a=1; b=2"
    assert jars.header("http://intranet:9000/") == "b=2"
