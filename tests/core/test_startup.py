import subprocess
import sys

PROGRAM = """
import sys
import pyarrow as pa
from pipeline.core.startup import settle

settle()
table = pa.table({"url": ["a", "b"]})
assert "pandas" not in sys.modules
print(table.to_pandas().url.tolist())
"""


def test_pyarrow_leaves_pandas_unloaded_until_it_is_needed():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "['a', 'b']\n"
