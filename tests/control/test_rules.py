import pytest

from pipeline.control.commands import check
from pipeline.core.steering import Rule


@pytest.mark.parametrize(
    ("typed", "covered", "spared"),
    [
        ("/shop", "http://a.test/shopping?x", "http://a.test/my/shop"),
        ("/*.pdf$", "https://a.test/x/y.pdf", "https://a.test/y.pdf?page=2"),
        ("/*?sort=[1]", "http://a.test/list?sort=[1]", "http://a.test/listXsort=1"),
        ("/café", "http://a.test/caf%C3%A9/menu", "http://a.test/cafe"),
        (" HTTPS://A.Test/Docs ", "http://a.test:81/Docs/1", "http://a.test/docs/1"),
        ("*.a.test", "http://x.y.a.test/z", "http://xa.test/.a.test"),
        ("a.test:81", "http://a.test:81/", "http://a.test:810/"),
        ("*.bücher.test", "http://www.xn--bcher-kva.test/", "http://www.bucher.test/"),
        ("[::1]:81/a", "http://[::1]:81/a", "http://[::2]:81/a"),
        ("127.0.2.*", "http://127.0.2.9:81/", "http://127.0.3.9/"),
        ("/" + "*a" * 100 + "b", "http://a.test/" + "a" * 100 + "b", "http://a.test/" + "a" * 8000),
    ],
)
def test_what_a_pattern_covers(typed, covered, spared):
    arguments = check("rule", {"action": "Deny", "pattern": typed})
    rule = Rule(arguments["action"], arguments["pattern"].text)
    assert (rule.covers(covered), rule.covers(spared)) == (True, False)
