"""What a handler can read from a page, tested as users test their own: with `Page.from_html`."""

import lxml.html
import pytest

import pipeline
from pipeline import Handlers, InputError, Page, Record, Task

LIST = """
<ul><li class=row><a href="/a?utm_source=x">A</a><b>1</b><li class=row><a href=/b rel=nofollow>B</a>
</ul><a href=/c/1>C</a> <a href=/logout>Leave</a> <link rel=next href="?page=2">
"""
FORMS = """
<form id=search action="/find?old=1#top"><input name=q><select name=sort>
  <option disabled>none<option value=n>Name<option value=p>Price</select></form>
<form action=/order method=POST id=order>
  <input type=hidden name=token value=t0><input name=note value=hi><input name=off disabled>
  <input type=checkbox name=gift value=yes><input type=checkbox name=news checked>
  <input type=radio name=size value=s><input type=radio name=size value=m checked>
  <textarea name=text>
one
two</textarea><input type=file name=photo><input type=password name=pin>
  <button type=button name=help>Help</button><button name=do value=buy>Buy</button>
  <input type=submit name=do value=save formaction=/save></form>
<input form=order name=outside value=1>
"""


def test_selectors_nest_and_stay_lists_of_lxml_elements():
    page = Page.from_html(LIST)
    rows = page.css(".row")
    assert isinstance(rows, list) and isinstance(rows[0], lxml.html.HtmlElement)
    assert [row.css("b::text").get("none") for row in rows] == ["1", "none"]
    assert rows.css("a::text") == rows.xpath(".//a/text()").getall() == ["A", "B"]
    assert rows[1].xpath("a").css("::attr(rel)").get() == "nofollow"
    assert (page.css("table").get(), page.xpath("count(//li)")) == (None, 2)
    assert rows[0].cssselect("a")[0].text_content() == "A"
    assert Page.from_html(FORMS).css("form")[1].method == "POST"


def test_xml_is_selected_alike():
    feed = "<feed><item><id>1</id></item></feed>"
    page = Page.from_html(feed, headers={"Content-Type": "text/xml"})
    assert page.css("item")[0].css("id::text") == ["1"]


@pytest.mark.parametrize(
    "select",
    [
        lambda page: page.css("a[href"),
        lambda page: page.css("li")[0].css("a[href"),
        lambda page: page.xpath("a[href"),
        lambda page: page.follow(pattern="a[href"),
        lambda page: page.table("a[href"),
    ],
)
def test_a_bad_selector_is_named(select):
    with pytest.raises(InputError, match=r"'a\[href' is no"):
        select(Page.from_html(LIST))


def test_links_are_followed_by_selector_or_pattern():
    page = Page.from_html(LIST, "https://a.test/")

    def paths(*arguments, **options):
        return [t.url.removeprefix("https://a.test") for t in page.follow(*arguments, **options)]

    assert paths() == ["/a", "/c/1", "/?page=2"]
    assert paths(pattern=r"/c/\d") == ["/c/1"]
    assert paths(".row") == paths(".row a::attr(href)") == ["/a", "/b"]
    assert paths("a") == ["/a", "/b", "/c/1"] and paths("[rel=next]") == ["/?page=2"]


def test_a_handler_is_tried_in_this_process():
    handlers = Handlers()

    @handlers.on("list")
    def listing(page):
        yield Record("rows", {"of": page.task.data})
        yield page.follow("[rel=next]", handler="list", data=1, same_depth=True)
        yield Task("c/2")
        yield Task("/", handler=page.task.data)

    page = Page.from_html(LIST, "https://a.test/", data="list")
    assert pipeline.try_handler(handlers, page, "list")[:3] == [
        Record("rows", {"of": "list"}),
        Task("https://a.test/?page=2", handler="list", data=1, same_depth=True),
        Task("https://a.test/c/2"),
    ]
    with pytest.raises(pipeline.WavecrawlError, match=r"test_page.py, line \d+: .* mean 'list'"):
        pipeline.try_handler(handlers, Page.from_html(LIST, data="lst"), "list")


def test_structured_data(warnings_logged):
    page = Page.from_html("""<meta property=og:title content=Lamp><meta name=Description content=D>
        <script type="application/ld+json">{"@graph": [{"@type": "A"}, {"@type": "B"}]}</script>
        <script type="application/ld+json">{"broken": </script>
        <script type="Application/LD+JSON">[{"@type": "C", "text": "a
b",}]</script>
        <div itemscope itemtype="https://schema.org/Product"><b itemprop=name>Lampé</b>
        <a itemprop=url href=/lamp></a></div>
        <p vocab="https://schema.org/" typeof=Place><b property=name>Oban</b>""")
    assert [each["@type"] for each in page.json_ld] == ["A", "B", "C"]
    assert "JSON-LD in line 3 is left out" in warnings_logged.text
    assert page.meta == {"og:title": "Lamp", "description": "D"}
    [item] = page.microdata
    assert (item["@type"], item["name"], item["url"]) == ("Product", "Lampé", f"{page.url}lamp")
    assert any(each.get("@type") == ["https://schema.org/Place"] for each in page.rdfa)
    assert Page.from_html("").microdata == Page.from_html("").json_ld == []


def test_a_table_gives_rows_by_its_headings():
    page = Page.from_html("""<div id=t><table>
        <tfoot><tr><th>All<td>3<td>4</tfoot>
        <thead><tr><th rowspan=2>Port<th colspan=2>Tide<tr><th>Low<th>High</thead>
        <tr><td rowspan=2>Oban<td>1<td><table><tr><td>2</table><tr><td>0</table></div>
        <table id=bare><tr><td>a<td>b</table>""")
    assert (
        page.table()
        == page.table("#t")
        == [
            {"Port": "Oban", "Tide Low": "1", "Tide High": "2"},
            {"Port": "Oban", "Tide Low": "0", "Tide High": None},
            {"Port": "All", "Tide Low": "3", "Tide High": "4"},
        ]
    )
    assert page.table(page.css("#bare")[0]) == [{"column 1": "a", "column 2": "b"}]
    with pytest.raises(InputError, match="'#none' matches no table"):
        page.table("#none")


def test_a_table_of_endless_spans_is_refused():
    cells = "<td colspan=1000 rowspan=0>x" * 100
    with pytest.raises(ValueError, match="the limit"):
        Page.from_html(f"<table><tr>{cells}{'<tr>' * 1000}").table()


def test_a_form_is_sent_as_a_browser_would():
    page = Page.from_html(FORMS, "https://a.test/shop")
    search = Task.from_form(page, {"q": "a b", "sort": "Price"}, handler="hits")
    assert (search.url, search.handler) == ("https://a.test/find?q=a+b&sort=p", "hits")
    assert Task.from_form(page, selector="#search").url.endswith("?q=&sort=n")
    order = Task.from_form(page, {"gift": True, "news": False})
    assert (order.url, order.referer) == ("https://a.test/order", page.url)
    assert order.form == {
        "token": "t0",
        "note": "hi",
        "gift": "yes",
        "size": "m",
        "text": "one\r\ntwo",
        "pin": "",
        "outside": "1",
        "do": "buy",
    }
    saved = Task.from_form(page, selector="[name=token]", button="save")
    assert (saved.url, saved.form["do"]) == ("https://a.test/save", "save")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, r"several forms fit; .* form\[id='search'\] \(line 2 of the page\)"),
        ({"values": {"x": 1}}, "no form has the fields x"),
        ({"values": {"noet": 1}, "selector": "#order"}, "line 4 .* 'noet'; did you mean 'note'"),
        ({"selector": "#none"}, "'#none' matches no form"),
        ({"selector": "#order", "button": "Pay"}, "no button 'Pay'; it has 'Buy', 'save'"),
        ({"values": {"pin": "1234"}}, "is stored, so give 'pin' by --login"),
    ],
)
def test_a_bad_form_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Task.from_form(Page.from_html(FORMS), **arguments)
