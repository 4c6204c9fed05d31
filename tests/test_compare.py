"""compare, on tables whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from round_trip import encoded

import gensweep
from gensweep.errors import InputError
from gensweep.metrics import two_sample
from gensweep.metrics.copying import exact_matches
from gensweep.study.comparison import compare_rows


def test_the_parts_of_compare_hold_their_level_under_the_null(rng):
    def halves():
        return np.column_stack([rng.normal(size=(160, 1)), rng.poisson(1, 160), rng.integers(3, size=160)]).reshape(
            2, 80, 3
        )

    def p_values(real, fake):
        columns = [two_sample.column_test(real[:, j], fake[:, j], j == 2, rng).p for j in range(3)]
        return [two_sample.mmd_test(real, fake, rng).p, *columns]

    rates = np.mean(np.array([p_values(*halves()) for _ in range(600)]) <= 0.05, axis=0)
    assert ((rates > 0.02) & (rates < 0.08)).all(), rates
    assert 0.3 < np.mean([two_sample.classifier_test(*halves(), rng).p for _ in range(30)]) < 0.7


def test_compare_catches_a_narrow_model_in_16_dimensions(rng):
    real, fake = rng.normal(size=(2, 1000, 16))
    narrow, right = gensweep.compare(real, 0.7 * fake), gensweep.compare(real, fake)
    assert (narrow.verdict, right.verdict) == ("distinguishable", "indistinguishable")
    assert narrow.kl > 0.5 > abs(right.kl)
    assert narrow.recall < 0.5 < right.recall


@pytest.mark.parametrize(("noise", "share"), [(0, 1), (0.01, 1), (0, 0.2)])
def test_compare_catches_a_copier(rng, noise, share):
    real, fresh = rng.normal(size=(2, 1000, 5))
    fake = np.where(rng.random((1000, 1)) < share, rng.normal(rng.choice(real, 1000), noise), fresh)
    assert gensweep.compare(real, fake).copying.flagged


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.normal(size=(800, 1)),
        lambda rng: rng.poisson(4, (800, 4)),
        lambda rng: rng.integers(2, size=(800, 2)),
    ],
)
def test_honest_rows_are_not_taken_for_copies(rng, make):
    assert not gensweep.compare(make(rng), make(rng)).copying.flagged


def test_compare_names_the_column_or_the_pair_that_differs(shop, rng):
    real, fake = shop[:600], shop[600:].reset_index(drop=True)
    assert gensweep.compare(real, fake.assign(cups=fake.cups + 1)).differing_columns == ["cups"]
    assert gensweep.compare(real, fake.replace({"cocoa": "milk"})).differing_columns == ["kind"]
    assert gensweep.compare(real, fake.assign(price=rng.permutation(fake.price))).differing_pairs == [("kind", "price")]
    assert gensweep.compare(real, fake[fake.columns[::-1]].rename(columns=str.upper)).verdict == "indistinguishable"
    with pytest.raises(InputError, match="no column 'tip'"):
        gensweep.compare(real, fake.drop(columns="tip"))


def test_compare_says_when_kl_does_not_apply(rng):
    result = gensweep.compare(*rng.normal(size=(2, 100, 21)))
    assert result.kl is None
    assert "KL does not apply" in str(result)


def test_kl_counts_categories_as_a_sweep_does(rng):
    real, fake = (pd.DataFrame({"kind": rng.choice(["a", "b"], 2000, p=[p, 1 - p])}) for p in (0.5, 0.1))
    assert gensweep.compare(real, fake).kl == pytest.approx(0.5 * np.log(0.5 / 0.1 * 0.5 / 0.9), abs=0.1)


@pytest.fixture
def people(rng):
    """Gaps, dates, amounts, rare levels, identifiers and repeats."""
    n = 900
    frame = pd.DataFrame(
        {
            "name": [
                f"{a}{b} Example"
                for a, b in rng.choice(
                    [f"{c}{v}" for c in "BDFGKLMNPRST" for v in ("an", "el", "or", "iu", "y")], (n, 2)
                )
            ],
            "row": np.arange(n),
            "town": [f"t{k}" for k in rng.zipf(1.6, n) % 90],
            "seen": (pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(400, size=n), "D")).strftime("%d.%m.%Y"),
            "paid": np.where(rng.random(n) < 0.3, "NULL", [f"${x:,.2f}" for x in rng.lognormal(6, 1, n)]),
            "score": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n).round(2)),
        }
    )
    frame["name"] += [f" {chr(65 + k % 26)}{chr(97 + k // 26 % 26)}{chr(97 + k // 676)}" for k in range(n)]
    frame.iloc[800:, 2:] = frame.iloc[:100, 2:].to_numpy()
    return frame.sample(frac=1, random_state=0)


def through_files(tmp_path, *frames, **options):
    for number, frame in enumerate(frames):
        frame.to_csv(tmp_path / f"{number}.csv", index=False)
    holdout = tmp_path / "2.csv" if len(frames) > 2 else None
    return gensweep.compare(tmp_path / "0.csv", tmp_path / "1.csv", holdout=holdout, **options)


def test_a_file_is_not_different_from_itself_but_a_copy(tmp_path, people):
    result = through_files(tmp_path, people, people)
    assert (result.verdict, result.rows) == ("indistinguishable", (900, 900))
    assert result.headline().startswith("A copy: 100.0%")
    assert all(test.statistic == 0 for test in result.columns.values())


def test_two_halves_of_a_table_pass_with_nothing_flagged(tmp_path, people):
    result = through_files(tmp_path, people[:450], people[450:].assign(row=np.arange(450)))
    assert result.headline().startswith("Indistinguishable")
    assert result.missing["paid"][0] == pytest.approx((people.paid[:450] == "NULL").mean())


def test_empty_rows_and_unreadable_cells_are_differences(tmp_path, people):
    real, fake = people[:450], people[450:].reset_index(drop=True)
    emptied = through_files(tmp_path, real, fake.where(pd.Series(np.arange(450) % 10 == 0)))
    assert (emptied.difference, emptied.rows) == ("large", (450, 450))
    garbled = through_files(tmp_path, real, fake.assign(seen=fake.seen.mask(fake.index < 30, "31.02.2021")))
    assert (garbled.difference, garbled.differing_columns) == ("small", ["seen"])
    assert "30 cell(s) of seen are no dates" in str(garbled)


def test_real_names_are_flagged_and_a_holdout_is_the_control(tmp_path, people):
    real, fake, holdout = people[:300], people[300:600], people[600:]
    result = through_files(tmp_path, real, fake.assign(name=real.name.to_numpy()), holdout)
    assert result.headline().startswith("It holds real identifiers, in name (100%)")
    assert result.control.statistic == pytest.approx(0.5, abs=0.1)
    seen = set(map(tuple, real.iloc[:, 2:].fillna(9).to_numpy()))
    expected = np.mean([tuple(row) in seen for row in holdout.iloc[:, 2:].fillna(9).to_numpy()])
    assert (result.copying.exact.expected, result.copying.flagged) == (pytest.approx(expected), False)


@pytest.mark.parametrize("columns", [1, 5])
def test_one_exact_copy_in_a_hundred_is_flagged(rng, columns):
    real, fake = rng.normal(size=(2, 3000, columns))
    fake[:30] = real[:30]
    assert gensweep.compare(real, fake).headline().startswith("It holds copies: 1.0%")


def test_independent_answers_to_a_survey_are_not_taken_for_copies(rng):
    def answers(n):
        return (rng.normal(size=(n, 1)) + rng.normal(3, 0.5, (n, 10))).round().clip(1, 5) @ 6.0 ** np.arange(10)

    found = [exact_matches(answers(1000), answers(m)) for m in (300, 1000, 5000) * 30]
    assert min(matches.share for matches in found) > 0.1
    assert not any(matches.flagged for matches in found)


def test_a_lost_level_is_named(shop):
    assert gensweep.compare(shop[:600], shop[600:].query("kind != 'cocoa'")).lost_levels == {"kind": ["cocoa"]}


def test_rows_that_were_split_off_with_their_repeats_do_not_fault_a_right_model(rng):
    schema, real = encoded(np.repeat(rng.normal(size=(200, 3)), rng.integers(1, 9, 200), axis=0))
    fake = rng.normal(size=(2000, 3))
    assert compare_rows(real, fake, schema, kl=(0, 0, 0), grouped=True).verdict == "indistinguishable"
    assert "That alone is a difference" in str(compare_rows(real, fake, schema, kl=(0, 0, 0)))


def test_the_last_digit_of_a_computed_value_is_no_difference(rng):
    knots = pd.DataFrame({"mph": rng.poisson(9, 3000) * 1.15078, "hour": rng.integers(24, size=3000)})
    assert (knots.mph != knots.mph.round(5)).mean() > 0.2
    assert gensweep.compare(knots[:1500], knots[1500:].round(5)).verdict == "indistinguishable"
