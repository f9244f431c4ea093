"""Which parameters a link loses."""

import pytest

from pipeline.core.settings import Settings


@pytest.mark.parametrize(
    ("written", "settings", "fetched"),
    [
        ("/a?UTM_source=x&id=7&gclid=1", {}, "/a?id=7"),
        ("/a;jsessionid=A1?x=%7e&PHPSESSID=2#/view", {}, "/a?x=%7e#/view"),
        ("/(S(lit3py55t21z5v55vlm25s55))/a.aspx", {}, "/a.aspx"),
        ("/a?utm_source=x", {}, "/a"),
        ("/a?sid=7&ref=x&", {}, None),
        ("/a?utm_source=x&X-Amz-Signature=ab", {"drop_param": ("utm_*",)}, None),
        ("/a?utm_source=x", {"traps": "off"}, None),
        ("/a?utm_source=x&utm_id=1", {"keep_param": ("utm_id",)}, "/a?utm_id=1"),
        ("/a?ref=x&f[a]=1&b=2", {"traps": "off", "drop_param": ("ref", "f[*]")}, "/a?b=2"),
    ],
)
def test_a_link_loses_only_what_says_nothing_of_its_page(written, settings, fetched):
    cleaned = Settings(**settings).parameter_rules().cleaned(f"http://a.test{written}")
    assert cleaned == f"http://a.test{fetched or written}"
