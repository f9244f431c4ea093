import pytest

from pipeline.steps.extract import resources
from pipeline.steps.extract.page_reader import PageReader

URL = "http://a.test/page"


def short(found):
    return {url.removeprefix("http://a.test/"): kind for url, kind in found.items()}


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<img src=a data-src=b><img src=''><img src='data:,x'>", {"a": "image", "b": "image"}),
        ("<img srcset='a,1.png 1x,b 2x, c'>", dict.fromkeys(["a,1.png", "b", "c"], "image")),
        ("<img data-src='a_{width}x.jpg'><img data-src=holder.js/9x9 src=b>", {"b": "image"}),
        ("<svg><use href='a.svg#x'/><use xlink:href='#y'/></svg>", {"a.svg": "image"}),
        ("<picture><source srcset='a 480w'></picture>", {"a": "image"}),
        ("<blockquote cite=a>x</blockquote>", {"a": "other"}),
        ("<video poster=a><source src=b></video>", {"a": "image", "b": "media"}),
        ("<script src=a></script><script type=text/plain src=b></script>", {"a": "script"}),
        ("<link rel='Alternate StyleSheet' href=a><link rel=preconnect href=b>", {"a": "style"}),
        ("<link rel=preload as=font href=a><link rel=canonical href=page>", {"a": "font"}),
        ("<base href=/x/><p style='background: url(a#top)'>", {"x/a": "image"}),
        ("<template><img src=a></template><style>@import 'b';</style>", {"b": "style"}),
    ],
)
def test_what_a_page_loads(html, expected):
    page = PageReader("test").read(URL, {}, html.encode())
    assert short(resources.of_page(URL, {}, html.encode(), page)) == expected


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ('@import url("a") print; @IMPORT"b";', {"a": "style", "b": "style"}),
        (
            "@font-face { src: url(a.eot?#iefix), URL( 'b.woff2' ) }",
            {"a.eot?": "font", "b.woff2": "font"},
        ),
        ("/* url(a) */ p { content: 'url(b)'; fill: url(#c); top: url(data:,d) }", {}),
        ("@namespace url(http://a.test/a); p { background: url(b\\(1\\)) }", {"b(1)": "image"}),
        (
            "p { background: image-set('a' 1x, 'b' 2x); font-family: x, 'c' }",
            dict.fromkeys("ab", "image"),
        ),
    ],
)
def test_what_a_style_sheet_loads(css, expected):
    assert short(resources.of_style_sheet(URL, {}, css.encode())) == expected
