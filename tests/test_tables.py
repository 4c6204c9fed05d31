"""Tables as people save them."""

import numpy as np
import pandas as pd
import pytest

from gensweep.data import reading
from gensweep.data.options import Options
from gensweep.data.table import table
from gensweep.data.understanding import read_table
from gensweep.errors import InputError


@pytest.fixture
def clean(shop):
    return shop[["kind", "price", "cups"]].head(60).assign(price=lambda frame: (frame.price * 411.1).round(2))


def read(tmp_path, content, **options):
    path = tmp_path / "table [1]*.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, Options(**options))


def csv(frame, **how):
    return frame.to_csv(index=False, lineterminator="\n", **how)


SPELLINGS = {
    "plain": csv,
    "tabs": lambda f: csv(f, sep="\t"),
    "pipes": lambda f: csv(f, sep="|"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands": lambda f: csv(f.assign(price=f.price.map("{:,.2f}".format))),
    "German thousands": lambda f: csv(
        f.assign(price=f.price.map("{:,.2f}".format).str.translate({44: 46, 46: 44})), sep=";"
    ),
    "BOM and CRLF": lambda f: "\ufeff" + csv(f).replace("\n", "\r\n"),
    "blank rows": lambda f: "\n\n" + csv(f).replace("\n", "\n\n", 5) + ",,\n,,\n",
    "rows of spaces": lambda f: csv(f).replace("\n", "\n   \n", 2) + " ",
    "title": lambda f: "Sales, by cup\n\n" + csv(f),
    "title from a spreadsheet": lambda f: "Sales;;\n;;\n" + csv(f, sep=";"),
    "total": lambda f: csv(f) + "Total,99999,180\n",
    "padding": lambda f: csv(f).replace(",", " , "),
    "letter case": lambda f: csv(f).replace("tea", "TEA", 2),
    "index": lambda f: f.to_csv(),
    "trailing separator": lambda f: csv(f).replace("\n", ",\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_usual_spelling_gives_the_clean_table(tmp_path, clean, spelling):
    assert read(tmp_path, SPELLINGS[spelling](clean)).frame.to_dict("list") == clean.to_dict("list")


def test_other_formats_give_the_same_table(tmp_path, clean):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        clean.to_excel(book, sheet_name="all", index=False, startrow=2, startcol=1)
        clean.head(20).to_excel(book, sheet_name="few", index=False)
    clean.to_parquet(tmp_path / "t.parquet")
    for source in (tmp_path / "t.xlsx", tmp_path / "t.parquet", clean):
        assert read_table(source, Options()).frame.to_dict("list") == clean.to_dict("list")
    assert len(read_table(tmp_path / "t.xlsx", Options(sheet="few")).frame) == 20
    np.save(tmp_path / "t.npy", numbers := clean[["price", "cups"]].to_numpy())
    for source in (tmp_path / "t.npy", numbers, numbers.astype(np.float32)):
        np.testing.assert_array_equal(read_table(source, Options()).frame, numbers)


def test_a_table_without_a_header_keeps_its_first_row(tmp_path, clean):
    assert read(tmp_path, csv(clean, header=False)).frame.values.tolist() == clean.values.tolist()


def test_what_is_left_out_is_named_with_its_reason(tmp_path, clean):
    n = np.arange(60)
    messy = clean.assign(
        row=n + 1, order_id=n * 977 + 5, code=[f"A{k}" for k in n], remark=[f"seen on visit {k % 50}" for k in n],
        day=pd.date_range("2020-01-01", periods=60).strftime("%d/%m/%Y"), rare=np.where(n < 5, n, np.nan),
    ).astype({"cups": object})  # fmt: skip
    messy.loc[[3, 4, 5], "cups"] = ["NA", "", "-99"]
    found = read(tmp_path, csv(messy), missing=["-99"])
    assert (list(found.frame), len(found.frame)) == (["kind", "price", "cups"], 57)
    for part in (
        "row (row numbers)",
        "order_id (IDs)",
        "code (IDs)",
        "remark (free text",
        "day (dates)",
        "rare (92% empty)",
        "3 in cups",
    ):
        assert part in " ".join(found.notes)


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (
            "a,b\n" + "1.5,2\n" * 30 + "oops,3\n",
            r"'a' holds numbers, but row 31 has 'oops'.*--missing",
            {"missing": ["oops"]},
        ),
        ("a;b\n" + "1,234;2\n" * 30, r"1,234 could have.*--decimal", {"decimal": ","}),
        ("a b\n" + "1.5 2.5\n" * 30, r"one column of text.*--separator", {"separator": " "}),
        (("é,b\n" + "1.5,2\n" * 30).encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        ("a,b\n" + "".join(f"${k}.50,2\n" for k in range(30)), r"with a unit.*--columns", {"columns": ["b"]}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, content, message, cure):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
    assert len(read(tmp_path, content, **cure).frame) == 30


@pytest.mark.parametrize("place", [1, 30, 59])
def test_a_line_with_an_extra_cell_never_drops_rows_silently(tmp_path, clean, place):
    lines = csv(clean).splitlines()
    lines[place] += ",5"
    with pytest.raises(InputError, match=r"cells|separator"):
        read(tmp_path, "\n".join(lines))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        ("a,b\n", "only one row"),
        ("a,b\n1.5,2\n", "1 usable row"),
        ("a,b\n" + "1,2\n" * 50, "constant"),
    ],
)
def test_a_table_with_nothing_to_learn_is_refused(tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        table(tmp_path / "t.csv")


def test_a_table_past_the_limits_is_refused(tmp_path):
    with pytest.raises(InputError, match="the limit is 1,000"):
        table(np.zeros((50, 1001)))
    with pytest.raises(InputError, match="the limit is 50,000,000"):
        table(np.broadcast_to(0.0, (10**7, 20)))
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(reading.MOST_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 2 GB"):
        table(tmp_path / "huge.csv")


def test_records_entered_twice_go_and_natural_ties_stay(rng):
    fine = rng.normal(size=(500, 6)).round(2)
    assert len(read_table(np.vstack([fine, fine[:200]]), Options()).frame) == 500
    coarse = table(rng.integers(4, size=(500, 3)))
    assert len(coarse.train) == 350
    assert {tuple(row) for row in coarse.test} & {tuple(row) for row in coarse.train}
    one_fact = np.repeat(rng.integers(5, size=(500, 1)), 12, axis=1)
    assert len(read_table(one_fact, Options()).frame) == 500


def test_bounds_come_from_training_rows_alone(rng):
    dataset = table(rng.standard_cauchy((200, 8)))
    assert [column.high for column in dataset.columns] == list(dataset.train.max(axis=0))
    assert (dataset.test.max(axis=0) > dataset.train.max(axis=0)).any()


def test_a_typed_cell_keeps_its_value_beside_decimal_commas(tmp_path):
    frame = pd.DataFrame({"a": [1.911, 1.411] * 20, "b": ["0,14", "-1,03"] * 20, "c": [1.911, "2,5"] * 20})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    found = read_table(tmp_path / "t.xlsx", Options()).frame
    assert found[:2].to_numpy().tolist() == [[1.911, 0.14, 1.911], [1.411, -1.03, 2.5]]


def test_markers_of_missing_values_match_by_value(tmp_path):
    assert read(tmp_path, "a;b\n" + "1,5;1\n2,5;2\n-200,0;3\n" * 20, missing=["-200"]).frame.a.min() == 1.5


@pytest.mark.parametrize("values", [[2**53 + 1, 2**53 + 2], [b"a", b"b"], [1j, 2j], [1e308, -1e308]])
def test_a_column_that_cannot_be_modelled_is_refused_by_name(values):
    with pytest.raises(InputError, match="Column 'odd'"):
        table(pd.DataFrame({"x": np.arange(50) / 7, "odd": values * 25}))
