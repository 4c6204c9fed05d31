"""From files, as people save them, to cells."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from round_trip import frame_of

from gensweep.data.options import Options
from gensweep.data.reading import read_cells
from gensweep.errors import InputError


def cells(tmp_path, content, **options):
    path = tmp_path / "table: [1]*.csv"
    path.write_bytes(content.encode())
    return read_cells(path, Options(**options))


WORDS = ["plain", "it's", "'tis", "o'clock'", '12" pipe', '"so"', "Washington, DC", "a;b", "x|y", "two\nlines", "é"]


@settings(max_examples=120)
@given(
    kinds=st.lists(st.sampled_from(["whole", "decimal", "words"]), min_size=1, max_size=4),
    words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=3, unique=True),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    seed=st.integers(0, 99),
)
def test_what_pandas_writes_reads_back_equal_or_is_refused_with_the_option(
    tmp_path_factory, kinds, words, separator, decimal, quoting, line_end, seed
):
    rng = np.random.default_rng(seed)
    if line_end == "\r":  # Python then leaves a line feed unquoted.
        words = [word.replace("\n", " ") for word in words]
    makers = {
        "whole": lambda: rng.integers(-3, 12, 30),
        "decimal": lambda: rng.normal(0, 50, 30).round(rng.integers(1, 4)),
        "words": lambda: rng.choice(words, 30),
    }
    frame = pd.DataFrame({f"{kind} {j}": makers[kind]() for j, kind in enumerate(kinds)})
    text = frame.to_csv(index=False, sep=separator, decimal=decimal, quoting=quoting, lineterminator=line_end)
    try:
        (path := tmp_path_factory.mktemp("table") / "t.csv").write_bytes(text.encode())
        found = frame_of(path)
    except InputError as error:
        assert "--separator" in str(error) or "--decimal" in str(error)
        assert len(kinds) == 1 or {separator, decimal} != {",", "."}
    else:
        assert found.to_dict("list") == frame.to_dict("list")


def test_the_header_settles_whether_commas_separate_cells(tmp_path):
    assert cells(tmp_path, "a;b\n" + "21,0;1,5\n" * 9).frame.to_dict("list") == {"a": ["21,0"] * 9, "b": ["1,5"] * 9}
    assert cells(tmp_path, "mass\n" + "37,63\n" * 9).frame.to_dict("list") == {"mass": ["37,63"] * 9}
    assert cells(tmp_path, "a,b\n" + "37,63\n" * 9).frame.to_dict("list") == {"a": ["37"] * 9, "b": ["63"] * 9}
    assert cells(tmp_path, "21,0;1,5\n" * 9).frame.iloc[0].tolist() == ["21,0", "1,5"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("".join(f"37,{k:02}\n" for k in range(30)), "one number or two.*--decimal"),
        ("a,b\n" + "1,5,2,5\n" * 30, "Line 1 .* has 2 cells, but most have 4"),
        ("a,b;c\n" + "x,y;z\n" * 30, "can be split at"),
        ("a,b\n" + "1,x\n" * 9 + '2,"y\n' + "1,x\n" * 9, "from line 11 .*quote"),
        ("a,b,c\n" + "1,2,3\n" * 9 + "1,2\n" + "1,2,3\n" * 9, "Line 11 .* has 2 cells"),
    ],
)
def test_two_readings_or_none_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        cells(tmp_path, content)


def test_an_apostrophe_is_no_quote_and_a_late_quote_is_one(tmp_path):
    rows = [["1.5", "'tis", "2"], ["2.5", "bees'", "3"]] * 12_000 + [
        ["1", "Washington, DC", "4"],
        ["1", '12" pipe', "4"],
    ]
    csv.writer(text := io.StringIO()).writerows([["a", "b", "c"], *rows])
    assert cells(tmp_path, text.getvalue()).frame.to_numpy().tolist() == rows


def test_records_that_look_like_notes_or_totals_are_kept(tmp_path):
    body = "kind,a,b,c\n" + "gypsum,1,2,3\nchalk,4,5,6\n" * 5
    for last in ("summit,1,2,3", "gypsum,1,2,3", "chalk,,,", "slate,,,", ",7,,"):
        assert len(cells(tmp_path, body + last).frame) == 11
    for last in ("Total,25,35,45", "\nSource: our survey", "Source: our survey,,,"):
        assert len(cells(tmp_path, body + last).frame) == 10
    assert len(cells(tmp_path, "5,,,\n" + "1,2,3,4\n" * 10).frame) == 11


def test_an_empty_row_is_a_record_only_where_every_column_has_gaps(tmp_path):
    assert len(cells(tmp_path, "a,b\n" + "1,\n,2\n,\n1,2\n" * 5).frame) == 20
    assert len(cells(tmp_path, "a,b\n" + "1,\n3,2\n,\n1,2\n" * 5).frame) == 15


def test_a_workbook_is_read_from_its_first_visible_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["lookup"])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("data")
    for row in [["a", "b"], [1.911, "0,14"], [2, "1,83"]]:
        sheet.append(row)
    book.active = 1
    book.save(tmp_path / "t.xlsx")
    assert read_cells(tmp_path / "t.xlsx", Options()).frame.to_dict("list") == {"a": [1.911, 2], "b": ["0,14", "1,83"]}


def test_parquet_keeps_a_named_index_and_opens_from_a_path_with_a_colon(tmp_path, monkeypatch):
    pd.DataFrame({"day": [3, 5], "x": [1.5, 2.5]}).set_index("day").to_parquet(tmp_path / "at 12:30.parquet")
    monkeypatch.chdir(tmp_path)
    assert read_cells("at 12:30.parquet", Options()).frame.to_dict("list") == {"day": [3, 5], "x": [1.5, 2.5]}


def test_an_option_that_cannot_apply_is_refused(tmp_path):
    with pytest.raises(InputError, match="--sheet cannot apply to a text file"):
        cells(tmp_path, "a,b\n1,2\n", sheet=2)
