"""Which group of a robots.txt is ours, and how the file is decoded."""

import pytest

from pipeline.core import limits
from pipeline.core.agents import product_token
from pipeline.steps.fetch.robots import Robots

SITE = "https://example.org"
WEBKIT = "Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X Build/MMB29P) AppleWebKit/537.36"
CHROME = f"{WEBKIT} (KHTML, like Gecko) Chrome/120.0.0.0 Mobile Safari/537.36"


@pytest.mark.parametrize(
    ("agent", "token"),
    [
        ("Wavecrawl/0.1.0", "wavecrawl"),
        ("My-Bot_2 (me@example.org)", "my-bot_2"),
        ("archive.org_bot", "archive.org_bot"),
        ("Mozilla/5.0 (compatible; Name/1.0; +https://example.org/bot)", "name"),
        ("Mozilla/5.0 (compatible; Name; +https://example.org/bot)", "name"),
        ("Mozilla/5.0 (compatible; MSIE 9.0; Trident/5.0; Name/1.0)", "name"),
        (f"{WEBKIT} (KHTML, like Gecko; compatible; Name/2.1; +http://x.org) Chrome/120", "name"),
        (f"{CHROME} (compatible; Name/2.1; +http://example.org/bot.html)", "name"),
        (f"{CHROME} Name/1.0 (+http://example.org/1)", "name"),
        (f"{CHROME} (Name/0.1; +http://example.org/1)", "name"),
        (f"{CHROME} +https://example.org/1 me@example.org", "mozilla"),
        ("", ""),
    ],
)
def test_the_product_token_is_the_crawlers_own_name(agent, token):
    assert product_token(agent) == token


@pytest.mark.parametrize("agent", ["Wavecrawl/1.0", f"{CHROME} (compatible; Wavecrawl/1.0)"])
def test_a_group_is_ours_by_the_whole_token(agent):
    def is_ours(line):
        rules = f"{line}\nAllow: /\nCrawl-delay: 2\n\nUser-agent: * # all\nDisallow: /"
        robots = Robots(SITE, rules.encode(), agent)
        assert robots.crawl_delay == (2 if robots.allows(f"{SITE}/a") else 0)
        return robots.allows(f"{SITE}/a")

    for name in ("Wave", "crawl", "Wavecrawler", "Wavecrawl-News", "Mozilla", "Chrome", "ours", ""):
        assert not is_ours(f"User-agent: {name}"), name
    for line in ("USER-AGENT : WAVECRAWL # us", "User agent Wavecrawl", "useragent:Wavecrawl/9"):
        assert is_ours(line), line


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_gives_the_encoding(encoding):
    rules = "\ufeffUser-agent: *\r\nDisallow: /é\r\nDisallow: /" + "*" * limits.ROBOTS_BYTES
    robots = Robots(SITE, rules.encode(encoding), "Wavecrawl")
    assert not robots.allows(f"{SITE}/%C3%A9")
    assert robots.cut_short and robots.allows(f"{SITE}/a")


def test_a_page_in_place_of_the_file_allows_everything():
    assert Robots(SITE, b"<html>\xff<meta", "Wavecrawl").allows(f"{SITE}/a")
