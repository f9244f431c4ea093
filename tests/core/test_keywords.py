import traceback

import pytest

import pipeline
from pipeline.core.keywords import in_keywords


@pytest.mark.parametrize(
    ("for_a_shell", "for_python"),
    [
        ("crawl with --render none", "crawl with render='none'"),
        ("made with --no-bodies; use --restart", "made with bodies=False; use restart=True"),
        ("beyond --max-depth 3 (--timeout)", "beyond max_depth=3 (timeout=)"),
        ("with --header 'X-Key: ...'", "with header='X-Key: ...'"),
        ("http://a.test/--out --unknown", "http://a.test/--out --unknown"),
    ],
)
def test_flags_become_keywords(for_a_shell, for_python):
    assert in_keywords(for_a_shell) == for_python


def test_an_error_names_keywords_and_has_no_frames_of_the_package(tmp_path):
    (tmp_path / "other.txt").touch()
    with pytest.raises(pipeline.InputError, match="give out= a new or empty folder") as raised:
        pipeline.crawl("http://127.0.0.1:1/", out=tmp_path)
    assert len(traceback.extract_tb(raised.tb)) <= 2
