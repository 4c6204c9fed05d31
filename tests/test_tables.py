"""Tables as people save them."""

import numpy as np
import pandas as pd
import pytest
from round_trip import frame_of

from gensweep.data import reading
from gensweep.data.table import table
from gensweep.errors import InputError


@pytest.fixture
def clean(shop):
    return shop[["kind", "price", "cups"]].head(60).assign(price=lambda frame: (frame.price * 411.1).round(2))


def read(tmp_path, content, **options):
    path = tmp_path / "table [1]*.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return frame_of(path, **options)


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
    assert read(tmp_path, SPELLINGS[spelling](clean))[list(clean)].to_dict("list") == clean.to_dict("list")


def test_other_formats_give_the_same_table(tmp_path, clean):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        clean.to_excel(book, sheet_name="all", index=False, startrow=2, startcol=1)
        clean.head(20).to_excel(book, sheet_name="few", index=False)
    clean.to_parquet(tmp_path / "t.parquet")
    for source in (tmp_path / "t.xlsx", tmp_path / "t.parquet", clean):
        assert frame_of(source).to_dict("list") == clean.to_dict("list")
    assert len(frame_of(tmp_path / "t.xlsx", sheet="few")) == 20
    np.save(tmp_path / "t.npy", numbers := clean[["price", "cups"]].to_numpy())
    for source in (tmp_path / "t.npy", numbers, numbers.astype(np.float32)):
        np.testing.assert_array_equal(frame_of(source), numbers)


def test_a_table_without_a_header_keeps_its_first_row(tmp_path, clean):
    assert read(tmp_path, csv(clean, header=False)).values.tolist() == clean.values.tolist()


def test_all_of_a_files_problems_are_reported_at_once(tmp_path):
    lines = [f"{k}.5,{k}.25 {'kg' if k % 2 else 'lb'},2021-02-{k:02},x" for k in range(1, 31)]
    with pytest.raises(InputError) as refusal:
        read(tmp_path, "\n".join(["a,b,c,note", *lines, "oops,1 kg,2021-03-01,x"]), exclude=["notes"])
    for part in (
        "4 problems",
        "no column 'notes'. Did you mean 'note'?",
        "'oops'",
        "mixes units",
        "'2021-02-29' (and 1 more)",
    ):
        assert part in str(refusal.value)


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
        ("a,b\n" + "".join(f"{'$€'[k % 2]}{k}.50,2\n" for k in range(30)), r"mixes units.*--exclude", {"exclude": "a"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, content, message, cure):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
    assert len(read(tmp_path, content, **cure)) == content.count(content[-1:]) - 1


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


def rows_in(split):
    return {tuple(row) for row in split}


def test_repeats_stay_together_on_one_side_of_the_split(rng):
    fine = rng.normal(size=(500, 6)).round(2)
    answers = (rng.normal(size=(1000, 1)) + rng.normal(3, 0.4, (1000, 10))).round().clip(1, 5)
    for rows in (np.vstack([fine, fine[:200]]), answers):
        dataset = table(rows)
        assert len(rows_in(rows)) < len(rows) == len(dataset.train) + len(dataset.validation) + len(dataset.test)
        assert len(rows_in(dataset.train) & rows_in(dataset.test)) <= 1  # All ones may be too many for one side.
        assert len(dataset.test) == pytest.approx(0.15 * len(rows), abs=25)


def test_rows_that_repeat_by_chance_are_split_like_any_others(rng):
    for rows in (rng.integers(4, size=(500, 3)), np.repeat(rng.integers(50, size=(5000, 1)), 12, axis=1)):
        dataset = table(rows)
        assert len(dataset.train) == 0.7 * len(rows)
        assert rows_in(dataset.test) <= rows_in(dataset.train)


def test_bounds_come_from_training_rows_alone(rng):
    dataset = table(rng.standard_cauchy((200, 8)), min_count=1)
    assert [axis.high for axis in dataset.axes] == list(dataset.train.max(axis=0))
    assert (dataset.test.max(axis=0) > dataset.train.max(axis=0)).any()


def test_a_typed_cell_keeps_its_value_beside_decimal_commas(tmp_path):
    frame = pd.DataFrame({"a": [1.911, 1.411] * 20, "b": ["0,14", "-1,03"] * 20, "c": [1.911, "2,5"] * 20})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    found = frame_of(tmp_path / "t.xlsx")
    assert found[:2].to_numpy().tolist() == [[1.911, 0.14, 1.911], [1.411, -1.03, 2.5]]


def test_markers_of_missing_values_match_by_value(tmp_path):
    assert read(tmp_path, "a;b\n" + "1,5;1\n2,5;2\n-200,0;3\n" * 20, missing=["-200"]).a.min() == 1.5


@pytest.mark.parametrize("values", [[[1], [2]], [b"a", b"b"], [1j, 2j], [1e308, -1e308]])
def test_a_column_that_cannot_be_modelled_is_refused_by_name(values):
    with pytest.raises(InputError, match="Column 'odd'"):
        table(pd.DataFrame({"x": np.arange(50) / 7, "odd": values * 25}))
