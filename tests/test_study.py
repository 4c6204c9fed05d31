"""select, sample and compare on tables whose answers are known."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gensweep
from gensweep.cli import main
from gensweep.data.table import table
from gensweep.errors import InputError
from gensweep.metrics import two_sample
from gensweep.study import judging

AWKWARD = {"kind": "<script>alert(1)</script>", "price": "=1+1", "cups": "$x_{$ [/b]"}


@pytest.fixture(scope="module")
def study(tmp_path_factory, shop):
    folder = tmp_path_factory.mktemp("study")
    shop.replace({"cocoa": "{=2+2}"}).rename(columns=AWKWARD).to_csv(folder / "shop.csv", index=False)
    main(["select", str(folder / "shop.csv"), "-o", str(folder / "study"), "--models", "gmm", "--workers", "2"])
    return folder


def test_samples_keep_names_precision_categories_spikes_and_bounds(study, shop):
    main(["sample", str(study / "study" / "best"), "-n", "5000", "-o", str(study / "fake.csv")])
    fake = pd.read_csv(study / "fake.csv").set_axis(shop.columns, axis=1)
    assert fake.dtypes.to_dict() == shop.dtypes.to_dict()
    assert set(fake.kind) == {"tea", "coffee", "{=2+2}"}
    assert set(fake.branch) == {7}
    assert fake.price.equals(fake.price.round(2))
    assert (fake.tip.min(), fake.minutes.max()) == (0, 40)
    assert (fake.tip == 0).mean() == pytest.approx((shop.tip == 0).mean(), abs=0.05)
    assert (fake.minutes == 40).mean() == pytest.approx((shop.minutes == 40).mean(), abs=0.04)
    assert fake.price[fake.kind == "tea"].median() == pytest.approx(3, abs=0.2)


def test_users_text_stays_text_in_the_report_and_in_a_workbook(study):
    page = (study / "study" / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    main(["sample", str(study / "study" / "best"), "-n", "100", "-o", str(study / "fake.xlsx")])
    cells = [cell for row in openpyxl.load_workbook(study / "fake.xlsx").active for cell in row]
    assert {"=1+1", "{=2+2}"} <= {cell.value for cell in cells}
    assert {cell.data_type for cell in cells} == {"s", "n"}


def test_compare_reads_our_samples_and_prints_json(study, capsys):
    main(["sample", str(study / "study" / "best"), "-o", str(study / "fake.parquet")])
    capsys.readouterr()
    main(["compare", str(study / "shop.csv"), str(study / "fake.parquet"), "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["rows"], result["copying"]["flagged"]) == ([1200, 1000], False)
    assert result["classifier"]["statistic"] < 0.6


def test_one_gaussian_gets_one_gaussian(tmp_path, rng):
    rows = rng.multivariate_normal([0, 5, -3], [[1, 0.5, 0], [0.5, 2, 0.3], [0, 0.3, 1]], 2000)
    found = gensweep.select(rows, tmp_path, budget=25, workers=2)
    assert (found.model, found.size, found.verdict) == ("gmm", 1, "indistinguishable")
    assert np.asarray(found.sample(10)).shape == (10, 3)


def test_a_ring_gets_more_than_one_gaussian_and_few_rows_get_no_verdict(tmp_path, rng):
    angle = rng.uniform(0, 2 * np.pi, 600)
    ring = pd.DataFrame(rng.normal(np.column_stack([np.cos(angle), np.sin(angle)]), 0.1), columns=["x", "y"])
    found = gensweep.select(ring, tmp_path, models=["gmm"], workers=2)
    assert found.size > 2
    assert found.verdict == "too few rows to tell"


def test_a_memoriser_cannot_win_even_when_records_were_entered_twice(rng):
    rows = rng.normal(size=(1500, 6)).round(2)
    dataset = table(np.vstack([rows, rows[:700]]))

    def judged(draw):
        scores = judging.scores(dataset, draw)
        return judging.Judgement(scores["placements"], scores["copies"])

    memoriser = judged(lambda n: rng.normal(rng.choice(dataset.train, n), 0.01).round(2))
    rough = judged(lambda n: rng.normal(0, 1.3, (n, 6)).round(2))
    assert judging.tied_with_best([memoriser, rough]) == [False, True]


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


def test_compare_says_when_kl_does_not_apply(shop):
    result = gensweep.compare(shop[["kind"]][:600], shop[["kind"]][600:])
    assert result.kl is None
    assert "KL does not apply" in str(result)


def test_users_text_stays_text_in_a_csv_file_and_compare_still_matches_it(study):
    main(["sample", str(study / "study" / "best"), "-o", str(study / "guarded.csv")])
    assert "'=1+1" in pd.read_csv(study / "guarded.csv")
    assert gensweep.compare(study / "shop.csv", study / "guarded.csv").classifier.statistic < 0.6
