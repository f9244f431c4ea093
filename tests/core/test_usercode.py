import pickle
import runpy

import pytest

from pipeline.core.usercode import describe, pack

SOURCE = """import functools

@functools.lru_cache(maxsize=7)
def divide(n):
    return 6 // n
"""


def test_a_cached_function_travels_with_its_cache_size_and_its_files_name(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(SOURCE)
    original = runpy.run_path(str(file))["divide"]
    divide = pickle.loads(pack(original, [original]))
    assert divide is not original
    assert (divide(2), divide.cache_info().maxsize) == (3, 7)
    with pytest.raises(ZeroDivisionError) as raised:
        divide(0)
    assert describe(raised.value).startswith(f"{file}, line 5: ZeroDivisionError")
