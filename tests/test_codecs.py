"""Each kind of column, from cells to numbers and back."""

import csv
import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from round_trip import encoded, frame_of

import gensweep
from gensweep.data.table import table
from gensweep.data.writing import write_rows
from gensweep.report.profile import profile

N = 48


def stamps(rng, unit="s", span=10**8):
    return pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(span, size=N), unit))


def words(rng):
    return pd.Series(rng.choice(["tea", "coffee", "-", "=1+1", "é, ü"], N))


def counts(rng):
    return pd.Series(rng.integers(9, size=N))


MAKERS = {
    **{
        name: lambda rng, name=name: counts(rng).astype(name)
        for name in (
            "int8",
            "uint16",
            "int64",
            "Int32",
            "UInt8",
            "float64",
            "int16[pyarrow]",
            "Sparse[float64]",
            "category",
            "object",
        )
    },
    **{
        name: lambda rng, name=name: pd.Series(rng.normal(size=N)).astype(name)
        for name in ("float16", "float32", "Float64", "double[pyarrow]")
    },
    **{name: lambda rng, name=name: (counts(rng) > 4).astype(name) for name in ("bool", "boolean", "bool[pyarrow]")},
    **{
        f"words as {name}": lambda rng, name=name: words(rng).astype(name)
        for name in ("object", "string", "category", pd.ArrowDtype(pa.string()))
    },
    **{f"datetime64[{unit}]": lambda rng, unit=unit: stamps(rng).dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")},
    "words": words,
    "flags as objects": lambda rng: (counts(rng) > 4).astype(object),
    "above 2^53": lambda rng: counts(rng) + 2**60,
    "ordered": lambda rng: pd.Series(pd.Categorical(rng.choice(["lo", "hi"], N), ["lo", "mid", "hi"], ordered=True)),
    "cut": lambda rng: pd.Series(pd.cut(rng.normal(size=N), [-9, -0.5, 0.5, 9])),
    "intervals": lambda rng: pd.Series(pd.interval_range(0, 4).take(rng.integers(4, size=N))),
    "nanoseconds": lambda rng: stamps(rng, "ns", 10**17),
    "one hour": lambda rng: stamps(rng, "ms", 3_600_000),
    "zone": lambda rng: (
        stamps(rng, "D", 900).add(pd.Timedelta("13h")).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    ),
    "offset": lambda rng: stamps(rng).dt.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
    "arrow timestamps": lambda rng: stamps(rng).dt.tz_localize("UTC").astype(pd.ArrowDtype(pa.timestamp("ms", "UTC"))),
    "arrow dates": lambda rng: stamps(rng).dt.date.astype(pd.ArrowDtype(pa.date32())),
    "dates": lambda rng: stamps(rng).dt.date,
    "dates as integers": lambda rng: stamps(rng).dt.strftime("%Y%m%d").astype(int),
    "times": lambda rng: stamps(rng).dt.time,
    "quarters": lambda rng: stamps(rng).dt.to_period("Q"),
    "timedeltas": lambda rng: pd.Series(pd.to_timedelta(rng.integers(-(10**8), 10**9, N), "ms")),
    "decimals": lambda rng: counts(rng).map(lambda k: Decimal(k) / 4),
}


@settings(max_examples=60)
@given(
    names=st.lists(st.sampled_from(list(MAKERS)), min_size=1, max_size=5, unique=True),
    gaps=st.sampled_from([0, 0.1, 0.6]),
    seed=st.integers(0, 999),
)
def test_a_frame_of_any_dtypes_comes_back_equal(names, gaps, seed):
    rng, frame = np.random.default_rng(seed), {}
    for name in names:
        cells = MAKERS[name](rng)
        can_have_gaps = not (isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iub") and name != "intervals"
        frame[name] = cells.mask(rng.random(N) < gaps, None) if can_have_gaps and gaps else cells
    pd.testing.assert_frame_equal(frame_of(pd.DataFrame(frame)), pd.DataFrame(frame), rtol=1e-12, atol=0)


def test_every_dtype_survives_every_file_format_and_compare_matches_it(tmp_path, rng):
    frame = pd.DataFrame({name: make(rng) for name, make in MAKERS.items()})
    schema, rows = encoded(frame)
    pd.testing.assert_frame_equal(schema.frame(rows), frame, rtol=1e-12, atol=0)
    for suffix in ("csv", "parquet", "xlsx"):
        write_rows(tmp_path / f"t.{suffix}", np.split(rows, 2), schema, N)
        result = gensweep.compare(frame, tmp_path / f"t.{suffix}")
        assert {name for name, test in result.columns.items() if test.statistic > 0.05} == set(), suffix


def spelled(form):
    return lambda rng: stamps(rng).dt.strftime(form)


def amounts(spell):
    return lambda rng: pd.Series(rng.normal(500, 900, N).round(2)).map(spell)


SPELLINGS = {
    **{
        form: ("date", spelled(form))
        for form in (
            "%Y-%m-%d",
            "%Y%m%d",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y %H:%M",
            "%d-%b-%Y",
            "%B %d, %Y",
            "%Y-%m",
            "%b %Y",
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y%m%d%H%M%S",
            "%Y-%m-%d %H:%M:%S.%f",
            "%m/%d/%Y %I:%M:%S %p",
            "%H:%M",
            "%a, %d %b %Y %H:%M:%S GMT",
        )
    },
    "unpadded": ("date", lambda rng: stamps(rng).map(lambda t: f"{t.month}/{t.day}/{t.year} {t.hour}:{t.minute:02}")),
    "month ends": ("date", lambda rng: (stamps(rng) + pd.offsets.MonthEnd()).dt.strftime("%Y-%m-%d")),
    "open-ended": ("date", lambda rng: spelled("%Y-%m-%d")(rng).mask(counts(rng) < 3, "9999-12-31")),
    "mixed offsets": ("date", lambda rng: spelled("%Y-%m-%dT%H:%M:%S")(rng) + rng.choice(["+01:00", "-05:30", "Z"], N)),
    "long hours": ("duration", lambda rng: pd.Series([f"{h}:{m:02}:07" for h, m in rng.integers(60, size=(N, 2))])),
    "pandas durations": (
        "duration",
        lambda rng: pd.Series(pd.to_timedelta(rng.integers(-(10**5), 10**6, N), "s")).map(str),
    ),
    "ISO durations": ("duration", lambda rng: pd.Series([f"PT{h}H{m}M" for h, m in rng.integers(1, 60, (N, 2))])),
    "dollars": ("number", amounts(lambda x: "-" * (x < 0) + f"${abs(x):,.2f}")),
    "accounts": ("number", amounts(lambda x: f"£{x:,.0f}" if x > -1 else f"(£{-x:,.0f})")),
    "euros": ("number", amounts(lambda x: f"{x:,.2f} €".translate({44: 46, 46: 44}))),
    "percentages": ("number", amounts(lambda x: f"{x / 50:.1f}%".replace("-0.0", "0.0"))),
    "a unit": ("number", amounts(lambda x: f"{abs(x):g} kg")),
    "whole numbers": ("number", lambda rng: counts(rng).map(str)),
    "postcodes": ("category", lambda rng: pd.Series(rng.choice(["01067", "80331", "04109"], N))),
    "mixed codes": ("category", lambda rng: pd.Series(rng.choice(["250.8", "V57", "428", "250.80", "414", "786"], N))),
    "a scale": ("category", lambda rng: pd.Series(rng.choice(["0", "1", "2", "3+"], N))),
}


def through_csv(tmp_path, columns, **options):
    pd.DataFrame(columns).to_csv(tmp_path / "in.csv", index=False)
    schema, rows = encoded(tmp_path / "in.csv", **options)
    write_rows(tmp_path / "out.csv", np.array_split(rows, 3), schema, len(rows))
    _, *records = csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines())
    return schema, [record[0] for record in records]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_cells_come_back_spelled_as_they_came(tmp_path, rng, spelling):
    kind, make = SPELLINGS[spelling]
    cells = make(rng).mask(rng.random(N) < 0.15, "NULL")
    schema, back = through_csv(tmp_path, {"it": cells, "x": rng.normal(size=N)})
    assert (schema.columns[0].kind, back) == (kind, cells.tolist())


def test_each_marker_of_a_missing_value_keeps_its_share(tmp_path):
    cells = ["1.5", "2.5", "", "", "", "NA", "-99", "3.5"] * 100
    _, back = through_csv(tmp_path, {"it": cells, "x": 1}, missing=["-99"])
    assert [back.count(marker) for marker in ("", "NA", "-99")] == pytest.approx([300, 100, 100], abs=15)
    frame = pd.DataFrame({"reading": [4, 5, -99, 7] * 10})
    pd.testing.assert_frame_equal(frame_of(frame, missing=[-99]), frame)


def test_where_day_and_month_cannot_be_told_apart_it_says_so_and_samples_fit_both_readings(rng):
    frame = pd.DataFrame({"on": [f"{a:02}/{b:02}/2021" for a, b in rng.integers(1, 13, (200, 2))]})
    dataset = table(frame)
    assert "day and month cannot be told apart" in dataset.notes[1]
    drawn = dataset.schema.frame(dataset.schema.snap(rng.uniform(dataset.axes[0].low, dataset.axes[0].high, (300, 1))))
    assert pd.to_datetime(drawn.on, format="%d/%m/%Y").notna().all()
    assert "cannot" not in table(frame, day_first=True).notes[1]


@pytest.mark.parametrize(
    ("name", "make", "form"),
    [
        ("PERSONID", lambda rng: 32_939_731 + rng.integers(1, 9, 300).cumsum(), r"\d{8}"),
        ("orderId", lambda rng: rng.choice(10**9, 300, replace=False) + 10**9, r"\d{10}"),
        ("customer_id", lambda rng: rng.integers(1000, 1100, 300), r"\d{4}"),
        ("line", lambda rng: np.arange(300), r"\d{3,4}"),
        (
            "ssn",
            lambda rng: [f"{a}-{b % 90 + 10}-0{c}" for a, b, c in rng.integers(100, 999, (300, 3))],
            r"\d{3}-\d\d-\d{4}",
        ),
        (
            "ticket",
            lambda rng: [f"{rng.choice(['A/5 ', '', 'PC '])}{k}" for k in rng.integers(10**5, size=300)],
            r"ticket-\d+",
        ),
        (
            "contact",
            lambda rng: ["".join(w) + "@mail.test" for w in rng.choice([*"abcdef"], (300, 6))],
            r"\w+@example.com",
        ),
        (
            "remark",
            lambda rng: [" ".join(w) for w in rng.choice(["so", "far", "very", "good"], (300, 9))],
            r"remark-\d+",
        ),
    ],
)
def test_identifiers_come_back_fresh_distinct_and_in_their_form(tmp_path, rng, name, make, form):
    real = pd.Series(make(rng))
    schema, back = through_csv(tmp_path, {name: real, "x": rng.normal(size=300)})
    assert len(set(back) - set(real.map(str))) == 300
    assert pd.Series(back).str.fullmatch(form).all()
    assert not set(schema.frame(np.zeros((20_000, 1)))[name]) & set(real)


def test_numbers_that_only_look_like_identifiers_stay_numbers(rng):
    frame = pd.DataFrame({"year": np.arange(1900, 2000), "sales": rng.integers(10**6, size=100), "k": np.arange(100)})
    pd.testing.assert_frame_equal(frame_of(frame, numbers=["k"]), frame)


def test_thousands_of_levels_are_kept_and_only_the_rare_ones_are_pooled(rng):
    levels = pd.Series([f"sku{k}" for k in rng.integers(3000, size=20_000)])
    back = frame_of(levels.to_frame("item"), min_count=5)["item"]
    assert back.tolist() == levels.where(levels.map(levels.value_counts()) >= 5, "(rare)").tolist()


def test_a_table_of_every_kind_of_column_gets_its_profile_for_the_report(rng):
    frame = pd.DataFrame(
        {name: make(rng) for name, make in MAKERS.items()} | {k: v[1](rng) for k, v in SPELLINGS.items()}
    )
    schema, rows = encoded(frame)
    counts = profile(schema, rows, rows, {"differing_columns": ["dollars", "zone"], "differing_pairs": []}, 1)
    means = {axis["name"]: axis.get("means") for axis in counts["axes"]}
    assert means["percentages"][0] == f"{frame.percentages.str[:-1].astype(float).mean():.1f}%"
    assert all(sum(axis["shares"][0]) == pytest.approx(1, abs=1e-4) for axis in counts["axes"] if "shares" in axis)
