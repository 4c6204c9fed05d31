"""select, sample and compare on tables whose answers are known."""

import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from safetensors.numpy import load_file

import gensweep
from gensweep.cli import main
from gensweep.data.table import table
from gensweep.study import judging, verdict
from gensweep.study.comparison import compare_rows
from gensweep.study.entrants import Entrant
from gensweep.study.race import Candidate, Race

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
    found = gensweep.select(rows, tmp_path, models=["gmm", "trees"], workers=2)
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


def test_users_text_stays_text_in_a_csv_file_and_compare_still_matches_it(study):
    main(["sample", str(study / "study" / "best"), "-o", str(study / "guarded.csv")])
    assert "'=1+1" in pd.read_csv(study / "guarded.csv")
    assert gensweep.compare(study / "shop.csv", study / "guarded.csv").classifier.statistic < 0.6


def test_a_rare_group_is_kept_in_its_place_and_at_its_rate(tmp_path, rng):
    rare = rng.random(4000) < 0.01
    frame = pd.DataFrame(
        {"x": rng.normal(20 * rare, 1), "y": rng.normal(size=4000), "kind": np.where(rare, "rare", "usual")}
    )
    fake = gensweep.select(frame.round(3), tmp_path, models=["gmm"], workers=2).sample(20_000)
    assert (fake.kind == "rare").mean() == pytest.approx(rare.mean(), abs=0.004)
    assert (fake.x[fake.kind == "rare"] > 15).mean() > 0.95


def test_equal_candidates_are_tied_at_the_stated_level(rng):
    def dropped():
        rows = rng.random(300)  # What all the classifiers see in a validation row.
        judged = [judging.Judgement(0.1 + (rows + rng.random(300)) / 2) for _ in range(16)]
        return not judging.tied_with_best(judged)[0]

    assert np.mean([dropped() for _ in range(300)]) <= 0.05


@pytest.mark.parametrize(("rows", "pick"), [(200, 1), (50_000, 0)])
def test_a_smaller_model_wins_only_if_the_rows_show_it_to_be_as_good(rng, rows, pick):
    small, large = ((own := rng.random(rows)) - own.mean() + auc for auc in (0.551, 0.55))
    assert judging.recommended([judging.Judgement(small), judging.Judgement(large)]) == pick


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    """A study of a table with secrets, and with a column that is empty exactly when another says no."""
    rng, n, folder = np.random.default_rng(2), 1500, tmp_path_factory.mktemp("secret-place")
    has_loan = rng.random(n) < 0.6
    frame = pd.DataFrame(
        {
            "customer": [f"C-{k}" for k in rng.choice(np.arange(10**6, 10**7), n, replace=False)],
            "has_loan": np.where(has_loan, "yes", "no"),
            "rate": np.where(has_loan, rng.normal(5, 1, n).round(2).astype(str), "NA"),
            "children": pd.array(np.where(rng.random(n) < 0.1, None, rng.poisson(1, n)), "Int64"),
            "wealth": [987654321.125, *rng.lognormal(10, 1, n - 1)],
            "job": ["astronaut", *rng.choice(["clerk", "cook"], n - 1)],
        }
    )
    frame.to_csv(folder / "loans.csv", index=False)
    gensweep.select(folder / "loans.csv", folder / "study", models=["gmm"], workers=2, categories=["customer"])
    return frame, folder


def test_gaps_come_back_in_their_pattern_at_their_rate_and_with_their_marker(loans):
    real, folder = loans
    main(["sample", str(folder / "study"), "-n", "5000", "-o", str(folder / "fake.csv")])
    fake = pd.read_csv(folder / "fake.csv", dtype=str, keep_default_na=False)
    assert list(fake) == list(real)
    assert (fake.rate == "NA").mean() == pytest.approx((real.rate == "NA").mean(), abs=0.03)
    assert ((fake.rate == "NA") == (fake.has_loan == "no")).mean() > 0.98
    assert {"", "0", "1", "2"} <= set(fake.children) <= {"", *"0123456"}
    assert fake.customer.is_unique and fake.customer.str.fullmatch(r"C-\d{7,8}").all()
    assert not set(fake.customer) & set(real.customer)


def test_a_study_holds_no_row_identifier_rare_value_or_path(loans):
    real, folder = loans
    stored = [path for path in (folder / "study").rglob("*") if path.is_file()]
    text = b" ".join(path.read_bytes() for path in stored).decode("latin-1")
    assert not set(re.findall(r"C-\d+", text)) & set(real.customer)
    assert not re.search(r"astronaut|987654321|secret-place", text)
    arrays = [a for path in stored if path.suffix == ".npz" for a in np.load(path).values()]
    arrays += [a for path in stored if path.suffix == ".safetensors" for a in load_file(path).values()]
    numbers = np.concatenate(
        [a.ravel() for a in arrays if a.dtype.kind == "f"] + [np.array(re.findall(r"\d+\.\d+", text), float)]
    )
    assert not np.isin(real.wealth, numbers).any()


def test_the_report_opens_with_the_verdict_and_shows_rates_side_by_side(loans):
    real, folder = loans
    page = (folder / "study" / "report.html").read_text()
    marks = [
        "untouched test rows",
        "all 1,500 rows and all 6 columns",
        "Missing values",
        "Pairs of columns",
        "MDL would",
    ]
    assert (places := [page.index(mark) for mark in marks]) == sorted(places)
    rates = pd.read_csv(folder / "study" / "report" / "rates.csv").set_index(["column", "value"])
    assert rates.real["has_loan", "no"] == f"{(real.has_loan == 'no').mean():.1%}"


def test_a_poor_best_model_is_called_poor(shop):
    dataset = table(shop)
    samples = dataset.train * [1, 0, 1, 1, 1] + [0, 3, 0, 0, 0]
    found = judging.scores(dataset, lambda n: np.resize(samples, (n, 5)))
    pick = Candidate(Entrant("gmm"), 1, None, "run", {"parameters": 20}, 0, judging.Judgement(found["placements"]))
    headline = verdict.summary(pick, compare_rows(dataset.test, samples, dataset.schema))
    assert headline[0].startswith("A poor fit")
    assert "the difference is large" in headline[1]


def test_a_pick_whose_first_run_was_slow_grows_with_the_time_that_a_refit_would_take(rng):
    class OnAClockOfItsOwn(Race):
        left = 300

        def _feasible(self, entrants, seconds):
            return entrants

        def _round(self, entrants, until, patient=False):
            (entrant,) = entrants
            seconds, auc = {1: (28, 0.72), 2: (224, 0.59)}[entrant.size]
            self.left -= seconds
            judgement = judging.Judgement(rng.normal(auc, 0.2, 3000))
            return [
                Candidate(entrant, entrant.size, None, str(entrant.size), {"parameters": seconds}, seconds, judgement)
            ]

    race = OnAClockOfItsOwn([Entrant("trees", 1, then={2: 8})], None, {}, None, None, 0, 0, 1, None, None)
    assert [candidate.size for candidate in race.run()] == [1, 2]
    assert race.left > 0
