"""The text that `::text` gives, against Chromium's `innerText` where the two should agree."""

import pytest

from pipeline.core.messages import Job, Response
from pipeline.steps.handling.page import Page
from tests.support.web import reply

AS_IN_CHROMIUM = [
    "<table><tr><th>a<th>b<tr><td>1<td> 2 <tr><td><td>3</table>after",
    "  one\n <b>t</b><i>wo </i> three<!-- no --> <br> four<br><br>five",
    "<h2>Head</h2>text<p>one</p><p></p><ul><li>a<li>b<ul><li>c</ul></ul><div><div>end</div></div>",
    "a<script>1</script><style>b{}</style><template>c</template><noscript>d</noscript>e",
    "a<span hidden>b</span><i style='color:red; DISPLAY: none'>c</i><dialog>d</dialog>e",
    "a<span style='display:block'>b</span><div style='display:inline'>c</div>d",
    "code:<pre>\nif a:\n    <b>b</b>  c\n</pre>end",
    "<span style='white-space:pre-line'>a  b \n c</span>",
    "<dl><dt>Size<dd>4</dl><select><option>S<option>M</select>",
    "a <svg><title>icon</title></svg>b<video>no video</video>",
]


def css(body, selector, kind="text/html"):
    url = "http://a.test/"
    answer = Response(Job(0, url, url, 0, False, False), 200, {"content-type": kind}, body.encode())
    return Page(answer, "test").css(f"{selector}::text")


def test_it_agrees_with_chromium(host, tab):
    body = "<!doctype html>" + "".join(f"<section>{each}</section>" for each in AS_IN_CHROMIUM)
    host.routes["/"] = reply(body)
    tab.go(host.url)
    shown = tab.value("[...document.querySelectorAll('section')].map((each) => each.innerText)")
    assert css(body, "section") == shown


@pytest.mark.parametrize(
    ("body", "selector", "texts"),
    [
        ("<p>a<p> b\n c&nbsp;d <p>", "p", ["a", "b c d", ""]),
        (
            '<script type="application/ld+json"> {"a":\n "b  c"}</script>',
            "script",
            [' {"a":\n "b  c"}'],
        ),
        ("<pre><code>a\n  b</code></pre>", "code", ["a\n  b"]),
        ("<textarea>\na\n  b</textarea>", "textarea", ["a\n  b"]),
        ("<title> a\n b </title><p hidden>c <b>d</b></p>", "title, p", ["a b", "c d"]),
        ("<details><summary>Why?</summary>So.</details>", "details", ["Why?\nSo."]),
        ("<main>" + "<div>a" * 2000, "main", ["\n".join("a" * 2000)]),
    ],
    ids=range(7),
)
def test_what_is_selected_gives_its_text(body, selector, texts):
    assert css(body, selector) == texts


def test_xml_keeps_fields_apart_and_text_together():
    body = "<feed><item><title>A</title><?pi no?><note>t<em>wo</em></note><n>1</n></item></feed>"
    assert css(body, "item", "application/xml") == ["A\ntwo\n1"]
