"""A page's content survives as text and as Markdown, and its furniture does not."""

import html
import random
import re

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pipeline import Page
from pipeline.steps.text import content, templates

FURNITURE = """<header><a href=/>Isle</a></header><nav>Menu</nav>
<div id=cookie-notice><p>We use cookies for many things.</p><button>Accept</button></div>"""


def markdown_of(main):
    return Page.from_html(f"{FURNITURE}<main>{main}</main>", "https://a.test/docs/").markdown


def rendered(markdown):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return lxml.html.fromstring(f"<div>{parser.render(markdown)}</div>")


def prose(seed, words=40):
    vocabulary = re.findall(r"\w+", "the tide boat harbour of a sailed island and keeper was to")
    return " ".join(random.Random(seed).choices(vocabulary, k=words)).capitalize() + "."


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        (
            "<h2>Tides<a href=#t>¶</a></h2><p>A <b>well-known </b>a_b",
            "## Tides\n\nA **well-known** a_b",
        ),
        (
            "<a href='x (1)#y'>X</a> <a href=javascript:go()>Y</a>",
            "[X](https://a.test/docs/x%20%281%29#y) Y",
        ),
        (
            "<ol start=3><li>a<ul><li>b</ul><li><pre>c\n d</pre></ol>",
            "3. a\n   - b\n4. ```\n   c\n    d\n   ```",
        ),
        (
            "<pre class=language-py><span class=linenos>1</span>a<br>```</pre>",
            "````py\na\n```\n````",
        ),
        (
            "<table><tr><th>a<th>b<tr><td rowspan=2>1|2<td>3<tr><td>4</table>",
            "| a | b |\n| --- | --- |\n| 1\\|2 | 3 |\n| 1\\|2 | 4 |",
        ),
        ("<table><tr><td>See<td><pre>a\nb</pre></table>", "See\n\n```\na\nb\n```"),
        ("<a href=/x><h3>Card</h3><p>More</p></a>", "### [Card](https://a.test/x)\n\nMore"),
        ("<blockquote><p>a<p>b</blockquote>10<sup>2</sup>", "> a\n>\n> b\n\n10^2"),
        (
            "a <img src=x.png alt='X [1]'><img src=y.png alt=''>",
            "a ![X \\[1\\]](https://a.test/docs/x.png)",
        ),
        (
            "<p hidden>a<p role=tabpanel hidden>b<p class=breadcrumb><a href=/>c</a>",
            "b",
        ),
        (
            "<section id=cookies><p>How cookies work, <a href=#a>here</a></section>",
            "How cookies work, [here](https://a.test/docs/#a)",
        ),
        ("<math alttext='x^2'><mi>x</mi></math>", "`x^2`"),
        ("<div>" * 1500 + "deep", "deep"),
    ],
    ids=lambda value: value[:12],
)
def test_structure_survives(main, expected):
    assert markdown_of(main) == expected


PIECES = ["<b>", "</a>", "<http://x>", "[a](b)", "![", "&amp;", "~~~", "1. ", "---", "a", " "]
TEXTS = st.lists(st.sampled_from([*PIECES, *"\\`*_[]<>!#-+=|~&:"]), min_size=1).map("".join)


@given(TEXTS, TEXTS, st.sampled_from(["p", "h2", "li", "td", "code", "pre"]))
def test_text_stays_text(first, second, tag):
    start = {"li": "<ul><li>", "td": "<table><tr><th>h<tr><td>"}.get(tag, f"<{tag}>")
    main = f"{start}{html.escape(first)}<br>{html.escape(second)}<a href=/x>link</a>"
    tree = rendered(markdown_of(main))
    shown = "".join(tree.text_content().split()).removeprefix("h")
    assert shown == "".join(f"{first}{second}link".split())
    assert tree.xpath("//a/@href") in ([], ["https://a.test/x"]) and not tree.xpath("//b | //img")


def test_an_article_loses_its_teasers_and_keeps_its_headline_and_code():
    teasers = "".join(f"<li><a href=/{n}>{prose(n, 9)}</a>" for n in range(8))
    body = f"<p>{prose(20)}<h2>How</h2><pre>if a:\n    b()</pre><p>{prose(21)}<p>{prose(22)}"
    page = Page.from_html(
        f"{FURNITURE}<h1>Headline</h1><div class=entry-content>{body}</div><div><ul>{teasers}</ul>"
    )
    assert page.markdown.startswith(
        f"# Headline\n\n{prose(20)}\n\n## How\n\n```\nif a:\n    b()\n```"
    )
    assert page.main_text.endswith(prose(22)) and "cookies" not in page.main_text


def test_a_site_shows_its_template_where_no_markup_does():
    def page(n):
        return f"""<div class=a><a href=/>The lantern isle</a> > <a href=/{n}>No. {n}</a></div>
        <div class=b><h2>Examples</h2><p>{prose(n)}<table><tr><th>Price<td>{n}</table>
        <pre>go()</pre><p>Please give to our lighthouse fund.</div><div class=c>{prose(99)}</div>"""

    template = templates.learn(content.candidates("https://a.test/", page(n)) for n in range(6))
    found = content.content_of("https://a.test/", page(7), template)
    assert found.text == f"Examples\n\n{prose(7)}\n\nPrice\t7\n\ngo()"


def test_like_pages_keep_what_they_share():
    pages = [f"<main><h1>Lamp {colour}</h1><p>{prose(1)}</main>" for colour in "abcde"]
    template = templates.learn(content.candidates("https://a.test/", each) for each in pages)
    assert prose(1) in content.content_of("https://a.test/", pages[0], template).text


@pytest.mark.parametrize(
    ("main", "kept"),
    [
        ("<div class=section id=cookie-sessions><p>A cookie, <a href=/x>see</a></div>", "A cookie"),
        ("<div class=sect2 id=SQL-COMMENTS><p>Two dashes</div>", "Two dashes"),
        ("<div class='post has-comments comments-open'><p>The post</div>", "The post"),
        ("<div class=product_cat-cookies><p>Oat cookie <button>Buy</button></div>", "Oat cookie"),
        ("<div class=card-footer>$11.99 <a href=/buy>Buy</a></div>", "$11.99"),
        ("<div class=sidebar>A catch-up course is in <a href=/b>B</a></div>", "catch-up"),
        ("<span class=sr-only>$4.50</span><span aria-hidden=true>$4 50</span>", "$4.50"),
    ],
)
def test_content_with_the_name_of_furniture_stays(main, kept):
    assert kept in markdown_of(f"<p>{prose(1, 60)}</p>{main}")


def test_comments_stay_only_where_they_are_the_content():
    comments = f"<div class=comments><p>{prose(1)}<p>{prose(2)}</div>"
    assert prose(2) in Page.from_html(f"<h1>Ask: which wick?</h1>{comments}").main_text
    assert prose(2) not in markdown_of(f"<p>{prose(3, 60)}</p>{comments}")


def test_a_product_on_its_own_keeps_its_price():
    html = f"<h1>Lamp</h1><div>$41</div><div><a href=/b>Brand</a></div><div><p>{prose(1, 90)}</div>"
    assert Page.from_html(html).markdown.startswith("# Lamp\n\n$41\n\n")


def text_within_site(own_part):
    """Return the text of the first page of a site, whose pages differ in this part."""
    pages = [
        f"""<div class=a><h1>The shop</h1></div><div class=b>{own_part(n)}</div>
        <div class=c><p>All rights are reserved by the keeper of the lantern isle.</div>
        <div class=d><h3>Last update:</h3><p>May 1</div>"""
        for n in range(6)
    ]
    template = templates.learn(content.candidates("https://a.test/", each) for each in pages)
    return content.content_of("https://a.test/", pages[0], template).text


def test_a_list_of_links_is_content_where_the_site_has_no_other():
    text = text_within_site(lambda n: f"<h2>No. {n}</h2><p><a href=/{n}>{prose(n, 12)}</a>")
    assert text == f"No. 0\n\n{prose(0, 12)}"


def test_short_facts_amid_a_pages_own_text_stay():
    facts = "<p class=s>In stock, ships in two days<p class=t><a href=/b>Brand {}</a><p>"
    text = text_within_site(lambda n: f"<h2>Lamp {n}</h2>{facts.format(n)}{prose(n)}")
    assert text == f"Lamp 0\n\nIn stock, ships in two days\n\nBrand 0\n\n{prose(0)}"
