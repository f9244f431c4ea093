import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import InputError
from pipeline.seeds import parse_seed, read_seeds

A, B = "https://a.test/", "http://b.test/x,y;z?q=1"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("seeds") / "seeds.csv"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [seed.url for seed in read_seeds(str(path))]

    return read


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("site.test", "https://site.test/"),
        (" Site.TEST:8443/A#top ", "https://site.test:8443/A"),
        ("HTTP://bücher.test", "http://xn--bcher-kva.test/"),
        ("localhost:8000", "https://localhost:8000/"),
        ("http://me:word@site.test", "http://site.test/"),
    ],
)
def test_typed_urls(typed, url):
    assert parse_seed(typed).url == url


def test_an_error_repeats_no_password():
    with pytest.raises(InputError) as error:
        parse_seed("ftp://me:hush@site.test")
    assert "hush" not in str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        f"{A}\n{B}",
        f"\ufeff{A}\r\n\r\n  {B}  \r\n",
        f"# mine\ra.test  # the first\r{B}\r",
        f'My sites\n"{A}",,\n"{B}",,\n',
        f"Url\n{A}\n{B}\n",
        f'name,URL\nOne,{A}\n,\n"Two, too","{B}"\n',
        f'Export of May;;\n;;\n#;ADDRESS;Note\n1;{A};"two\nlines"\n2;"{B}";\n',
        f"url\tnote\n{A}\tx\n{B}\ty\n",
        f'Address,URL\n1 High St,{A}\n2 Low St,"{B}"\n',
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content) == [A, B]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no URL"),
        (f"{A}\n\nnot a url\n", "line 3"),
        (f"{A}\nftp://b.test/\n", "line 2"),
        (f"{A}\nhttp://caf\xe9.test\n".encode("latin-1"), "line 2 is not UTF-8"),
        (f"{A},{A}\n", "line 1 may hold several columns"),
        (f"url,address\n{A},{A}\n", "line 1 names several columns"),
    ],
)
def test_what_is_ambiguous_is_named(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@given(
    rows=st.lists(
        st.tuples(st.text('ab ,;"\n', max_size=6), st.text("ab,;=", max_size=6)), min_size=1
    ),
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_whatever_a_csv_writer_makes_reads_back(read, rows, delimiter, ending, quoting):
    rows, file = [(note, A + path) for note, path in rows], io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows([("Note", "URL"), *rows])
    assert read(file.getvalue()) == [url for _, url in rows]
