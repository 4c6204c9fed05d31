"""Rules: found where they hold, not found by chance, and kept by every sample."""

import numpy as np
import pandas as pd
import pytest

import gensweep
from gensweep.data.table import table
from gensweep.data.units import Units
from gensweep.errors import InputError


@pytest.fixture(scope="module")
def orders():
    rng, n = np.random.default_rng(3), 1500
    low, department = rng.gamma(4, 3, n).round(2), rng.integers(12, size=n)
    placed = pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(5 * 10**7, size=n), "s"))
    frame = pd.DataFrame(
        {
            "low": low,
            "high": (low + rng.integers(1, 4, n) / 100).round(2),
            "total": 0,
            "online": rng.poisson(20, n),
            "in_shop": rng.poisson(45, n),
            "company": np.take([*"XYZ"], department % 3),
            "department": [f"d{k}" for k in department],
            "placed": placed,
            "shipped": placed + pd.to_timedelta(rng.integers(1, 10**5, n), "s"),
            "weekday": placed.dt.day_name(),
            "insured": rng.random(n) < 0.4,
        }
    )
    return frame.assign(
        total=frame.online + frame.in_shop, premium=pd.Series(rng.normal(9, 1, n).round(1)).where(frame.insured)
    )


def keeps_the_rules(rows):
    return pd.DataFrame(
        {
            "order": rows.low < rows.high,
            "sum": rows.total == rows.online + rows.in_shop,
            "company": rows.company == np.take([*"XYZ"], rows.department.str[1:].astype(int) % 3),
            "dates": rows.placed < rows.shipped,
            "weekday": rows.weekday == rows.placed.dt.day_name(),
            "gaps": rows.premium.notna() == rows.insured,
        }
    ).all()


def test_each_kind_of_rule_is_found_and_nothing_else(orders):
    schema = table(orders).schema
    assert {rule.describe(schema.label) for rule in schema.rules} == {
        "low < high",
        "total = online + in_shop",
        "department decides company",
        "placed < shipped",
        "the weekday of placed decides weekday",
        "premium is missing exactly when insured is False",
    }


@pytest.mark.parametrize("rows", [50, 400, 5000])
def test_independent_columns_have_no_rule(rng, rows):
    def column(kind):
        values = [rng.normal(rng.normal(0, 2), 1, rows).round(1), rng.poisson(0.2, rows), rng.zipf(1.5, rows) % 40][
            kind
        ]
        return pd.Series(values).mask(rng.random(rows) < rng.choice([0, 0.05, 0.9]))

    assert not table(pd.DataFrame({f"c{j}": column(j % 3) for j in range(30)}), categories=["c2", "c5"]).schema.rules


def test_even_an_untrained_network_keeps_the_rules(train, tmp_path, orders):
    orders.to_parquet(tmp_path / "t.parquet")
    train(tmp_path / "run", "model=gan", "size=1", "steps=1", "dataset=table", f"dataset.path={tmp_path / 't.parquet'}")
    samples = gensweep.load(tmp_path / "run").sample(5000)
    assert len(samples) == 5000
    assert keeps_the_rules(samples).all()


def test_a_rule_can_be_turned_off(orders, rng):
    number = next(note.split(".")[0].strip() for note in table(orders).notes if "low < high" in note)
    units = Units.fit(table(orders, drop_rules=[number]), "quantile")
    kept = keeps_the_rules(units.present(units.decode(rng.normal(size=(500, len(units.schema.modelled))))))
    assert (kept["order"], kept["sum"]) == (False, True)
    with pytest.raises(InputError, match="A rule to drop is '7'"):
        table(orders, drop_rules=[7])


def test_compare_counts_the_breaches(orders):
    real, fake = orders[:750], orders[750:].reset_index(drop=True)
    result = gensweep.compare(real, fake.assign(total=fake.total + (fake.index < 7)), exclude=["placed", "shipped"])
    assert {rule[3:]: count for rule, count in result.breaches.items() if count} == {"total = online + in_shop": 7}
    assert "It breaks 1 of" in result.headline()
