import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import InputError
from pipeline.core.seeds import parse_seed
from pipeline.run.seedfiles import workbook
from pipeline.run.seedfiles.reading import read_seeds

A, B = "https://a.test/", "http://b.test/x,y;z?q=1"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")

    def read(content, name="seeds.csv"):
        path = folder / name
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
        (b"\xd0\xcf\x11\xe0\x81\x8d", "is not UTF-8, UTF-16 or Windows-1252"),
        (b"PK\x03\x04 and no more", "no .xlsx workbook, or a damaged one"),
        (f"{A},{A}b\n", "line 1 begins several columns"),
        (
            f"From,To\n{A}a,{A}b\n{A}c,\n",
            r"line 2 begins several columns of URLs \(columns 1 and 2",
        ),
        (f"{A}a,120\n{A}b\n{A}c,7\n", "line 1 may hold several columns"),
        (f"{A}?id=1,2\n{A}?id=3,4\n", "line 1 may hold several columns"),
        (f"Page,Clicks\n{A}a,1\n{A}b,2\nTotal,3\n", "line 4: 'Total' is not a URL"),
        (f'url,title\n{A},"12 inch\n{B},x\n', "line 2 opens a quote"),
        (f'url,title\n{A},"12 inch\n{B},x\n{B}c,"15 inch\n', "line 2 opens a quote"),
        (f"see {A}\n{B}\n", "line 1"),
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


@pytest.mark.parametrize("name", ["seeds.csv", "seeds.txt"])
@pytest.mark.parametrize(
    "table",
    [
        "Top pages,Clicks\n{0}a,120\n{0}b,\n",
        "Top pages,Clicks\n{0}a,120\n{0}b\n",
        "{0}a,120\n{0}b,\n",
        "{0}a,Our shop\n{0}b,Contact\n",
        "{0}a\t120\n{0}b\t7\n",
        "1,{0}a,1.5\n2,{0}b,2.5\n",
        "Bericht, Mai\n\nSeite;Rate;Datum\n{0}a;1,5;01.02.2024\n{0}b;2,5;\n",
        "sep=;\nFile;Link\nindex.html;{0}a\nreport.pdf;{0}b\n",
        "Address,Website,Note\n1 High St,a.test/a,see {0}c\n2 Low St,a.test/b,\n",
    ],
)
def test_the_one_column_with_urls_is_taken(read, table, name):
    assert read(table.format(A), name) == [f"{A}a", f"{A}b"]


@pytest.mark.parametrize(
    "paths",
    [
        ["a,b"],
        ["a,b", "c,d"],
        ["a", "b,1", "c;v=2"],
        ["@52.1,4.3,12z", "@48.8,2.3,9z"],
        ["?id=1,2", "?id=3,4"],
        ["wiki/Paris,_Texas", "news,12,story.html"],
    ],
)
def test_the_urls_of_a_list_keep_their_commas(read, paths):
    listed = [A + path for path in paths]
    assert read("\n".join(listed), "seeds.txt") == listed


def test_two_plain_columns_are_a_table_in_a_csv_file_and_doubtful_elsewhere(read):
    table = f"{A}a,120\n{A}b,7\n"
    assert read(table) == [f"{A}a", f"{A}b"]
    with pytest.raises(InputError, match="line 1 may hold several columns"):
        read(table, "seeds.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_encodings_of_excel_are_read_and_a_guess_is_told(read, warnings_logged, encoding):
    for word in ("café", "über", "niño", "ÉÉ®™"):
        warnings_logged.clear()
        assert read(f"{A}{word}\r\n".encode(encoding)) == [parse_seed(A + word).url]
        assert (word in warnings_logged.text) == (encoding == "cp1252")
    warnings_logged.clear()
    assert read(f"Größe\tSeite\r\n1\t{A}\r\n".encode(encoding)) == [A]
    assert not warnings_logged.text


def xlsx(links=(), **sheets):
    """Return a workbook of these sheets. `links` gives targets to cells of the last one."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    for cell, target in dict(links).items():
        sheet[cell].hyperlink = target
    book.save(file)
    return file.getvalue()


def test_a_workbook_gives_text_links_and_link_formulas(read):
    rows = [
        ["May"],
        [],
        ["Clicks", "Page"],
        [1.5, A],
        [None, "Shop"],
        [2, f'=HYPERLINK("{B}","b")'],
    ]
    book = xlsx({"B5": f"{A}shop"}, notes=[["Nothing here"]], hidden=[[f"{A}no"]], pages=rows)
    assert read(book, "seeds.xlsx") == [A, f"{A}shop", B]
    assert read(xlsx(about=[["Source", B]], pages=[["URL"], [A]]), "seeds.xlsx") == [A]


def test_what_a_workbook_leaves_in_doubt_is_named(read, monkeypatch):
    with pytest.raises(InputError, match=r"several sheets hold URLs \('one', 'two'\)"):
        read(xlsx(one=[[A]], two=[[B]]))
    with pytest.raises(InputError, match="sheet 'one', row 2: '=A1&1' is not a URL"):
        read(xlsx(one=[[A], ["=A1&1"]]))
    with pytest.raises(InputError, match="spans more than"):
        read(xlsx({"XFD1048576": A}, one=[[A]]))
    monkeypatch.setattr(workbook, "_MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(xlsx(one=[[A]]))
