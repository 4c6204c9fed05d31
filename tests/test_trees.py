"""The family of boosted trees, sampling with columns fixed, and what select does with its pick."""

import shlex

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gensweep
from gensweep.cli import main
from gensweep.data.axes import Axis
from gensweep.errors import InputError
from gensweep.models.trees.fitting import Boosting, fit_chain
from gensweep.models.trees.forest import Forest
from gensweep.models.trees.questions import Questions
from gensweep.study.commands import train_command


def test_a_forest_gives_what_lightgbm_gives(rng):
    x = np.column_stack([rng.normal(size=(3000, 2)), rng.integers(64, size=3000)]).astype(np.float32)
    yes = rng.random(3000) < stats.logistic.cdf(x[:, 0] * x[:, 1] + rng.normal(size=64)[x[:, 2].astype(int)])
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_per_group": 10}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, yes, categorical_feature=[2]), 30)
    forest = Forest.of_lightgbm(booster.model_to_string())
    np.testing.assert_allclose(forest(x), booster.predict(x, raw_score=True), atol=1e-5)
    forest.nodes["children"][0] = 5000
    with pytest.raises(InputError, match="damaged"):
        Forest(forest.nodes)(x)


@given(seed=st.integers(0, 999), decimals=st.sampled_from([0, 2, 15]), spike=st.booleans(), gaps=st.booleans())
def test_cells_give_a_columns_distribution_back_and_none_of_its_rare_values(seed, decimals, spike, gaps):
    rng = np.random.default_rng(seed)
    values = np.where(spike & (rng.random(2000) < 0.3), 0, rng.lognormal(3, 1, 2000).round(decimals))
    values[gaps & (rng.random(2000) < 0.1)] = np.nan
    axis = Axis.fit("x", values, values, min_count=5)
    questions = Questions.of(values := axis.filled(values), axis)
    drawn = questions.draw(np.zeros(20_000, int), np.full(20_000, len(questions)), rng)
    assert stats.ks_2samp(drawn, values).statistic < 0.02
    masses = np.bincount(questions.cell(values), minlength=len(questions)) / 2000
    np.testing.assert_allclose(np.diff(questions.below), masses, atol=1e-3)
    if decimals == 15:
        assert not np.isin(values[values > 0], [*questions.edges, *drawn]).any()


def test_weak_trees_still_keep_each_columns_distribution_and_the_rate_of_copies(rng):
    x = rng.normal(size=(4000, 4)).cumsum(axis=1) * [1, 1, 1, 0.1]
    x[:, 3] = np.where(rng.random(4000) < 0.3, x[:, 2], x[:, 3] + x[:, 2] ** 2)
    axes = [Axis.fit(f"x{j}", own, own) for j, own in enumerate(x.T)]
    drawn = fit_chain(x, axes, (), Boosting(4000, 1.0, 4, 3, False, 0), 0).draw(20_000, rng, {})[0]
    assert max(stats.ks_2samp(ours, theirs).statistic for ours, theirs in zip(drawn.T, x.T, strict=True)) < 0.025
    assert np.mean(drawn[:, 3] == drawn[:, 2]) == pytest.approx(0.3, abs=0.03)


def test_with_its_networks_the_chain_comes_near_the_entropy_of_a_smooth_law_from_few_rows(rng):
    x = rng.normal(size=(3000, 3))
    x[:, 2] = rng.normal(x[:, 0] * x[:, 1], 0.2)
    axes = [Axis.fit(f"x{j}", own, own) for j, own in enumerate(x.T)]
    chains = (fit_chain(x[:1500], axes, (), Boosting(1500, 0.2, 8, 40, False, steps), 0) for steps in (0, 400))
    alone, helped = (
        chain.log_prob(x[1500:]).mean() + stats.norm(scale=[1, 1, 0.2]).entropy().sum() for chain in chains
    )
    assert alone + 0.2 < helped < 0


@pytest.fixture(scope="module")
def known(train, tmp_path_factory):
    """x is standard normal, 3% of rows are rare, and y is 2 x + 3 for those and 2 x for the rest, with an sd of 0.5."""
    rng, folder = np.random.default_rng(4), tmp_path_factory.mktemp("known")
    rare, x = rng.random(9000) < 0.03, rng.normal(size=9000)
    frame = pd.DataFrame({"x": x, "y": rng.normal(2 * x + 3 * rare, 0.5), "kind": np.where(rare, "rare", "usual")})
    frame.round(3).to_csv(folder / "t.csv", index=False)
    models = {}
    for model, more in {"trees": ["size=2"], "gmm": ["size=5", "scaling=separated"]}.items():
        train(
            folder / model,
            f"model={model}",
            *more,
            "dataset=table",
            f"dataset.path={folder / 't.csv'}",
            "score.rows=200",
        )
        models[model] = gensweep.load(folder / model)
    return models, folder


def test_the_trees_density_integrates_to_one_and_is_near_the_true_one(known, rng):
    model, points = known[0]["trees"], pd.DataFrame(rng.uniform([-5, -11], [5, 13], (100_000, 2)), columns=["x", "y"])
    mass = [np.exp(model.log_prob(points.assign(kind=kind))).mean() * 10 * 24 for kind in ("usual", "rare")]
    assert mass == pytest.approx([0.97, 0.03], rel=0.05, abs=0.005)
    entropy = stats.norm().entropy() + stats.norm(scale=0.5).entropy() + stats.bernoulli(0.03).entropy()
    assert -entropy - 0.15 < model.scores["log_likelihood"] < -entropy + 0.05


@pytest.mark.parametrize("family", ["trees", "gmm"])
def test_the_other_columns_follow_their_conditional_law(known, family):
    model = known[0][family]
    rare = model.sample(2000, given={"kind": "rare"})
    assert set(rare.kind) == {"rare"}
    assert [(rare.y - 2 * rare.x).mean(), rare.x.std()] == pytest.approx([3, 1], abs=0.35)  # From 190 rare rows.
    exact = model.sample(1000, given={"y": 1.5, "kind": "usual"})
    assert set(exact.y) == {1.5}
    assert [exact.x.mean(), exact.x.std()] == pytest.approx([1.5 * 2 / 4.25, (0.25 / 4.25) ** 0.5], abs=0.06)


@pytest.mark.parametrize(
    ("family", "pairs", "message"),
    [
        ("trees", ["kind=odd"], "no kind of 'odd'. It knows: .*rare"),
        ("trees", ["x=40"], "no x of '40'. It knows: number"),
        ("trees", ["z=1"], "Choose from: x, y, kind"),
        ("gmm", ["x=2", "y=-4"], "Only 0 of .* samples fit"),
    ],
)
def test_what_cannot_be_met_gets_a_message(known, family, pairs, message):
    with pytest.raises(SystemExit, match=message):
        main(["sample", str(known[1] / family), "-o", str(known[1] / "out.csv"), "--given", *pairs])


def test_a_fit_that_leaves_rows_out_says_so(known, train, tmp_path, capsys):
    table = "dataset=table", f"dataset.path={known[1] / 't.csv'}"
    train(tmp_path, "model=trees", "size=1", "model.rows=500", "score.rows=100", *table)
    assert "trees learned from 500 of the 6,300 training rows" in capsys.readouterr().out


def test_select_picks_trees_for_a_table_of_categories_and_prints_the_command_that_repeats_them(
    tmp_path, rng, monkeypatch
):
    codes = rng.integers(7, size=(2500, 3))
    codes[:, 2] = np.where(rng.random(2500) < 0.9, (codes[:, 0] * codes[:, 1]) % 7, codes[:, 2])
    frame = pd.DataFrame(np.take([*"abcdefg"], codes), columns=["p", "q", "r"]).assign(note=rng.random(2500))
    monkeypatch.chdir(tmp_path)
    frame.to_csv("it's = odd.csv", index=False)
    (tmp_path / "few.yaml").write_text("[{model: gmm, size: 4}, {model: trees, size: 1}]")
    found = gensweep.select("it's = odd.csv", "study", entrants="few.yaml", exclude=["note"], target="r", workers=2)
    assert (found.model, found.best.settings["dataset.refit"]) == ("trees", True)
    assert found.comparison.utility.trained_on_fake == pytest.approx(found.comparison.utility.trained_on_real, abs=0.03)
    monkeypatch.setattr("sys.argv", ["gensweep"])
    main([*shlex.split(found.command)[1:], "hydra.run.dir=again"])
    pd.testing.assert_frame_equal(gensweep.load("again").sample(500), found.sample(500))


def test_select_picks_a_network_for_a_smooth_curve_and_a_users_own_config_can_race(tmp_path, rng):
    (tmp_path / "conf" / "model").mkdir(parents=True)
    (tmp_path / "conf" / "model" / "mine.yaml").write_text(
        "# @package _global_\ndefaults: [flow_matching, _self_]\nsize: 3\n"
    )
    (tmp_path / "few.yaml").write_text("[{model: gmm, size: 2}, {model: trees, size: 1}, {model: mine, steps: 6000}]")
    angle = rng.uniform(0, 2 * np.pi, 2000)
    rows = rng.normal(np.column_stack([np.cos(angle), np.sin(angle)]) @ rng.normal(size=(2, 10)), 0.05)
    found = gensweep.select(
        rows, tmp_path / "study", entrants=tmp_path / "few.yaml", config_dir=tmp_path / "conf", workers=2
    )
    assert found.model == "mine"


@given(st.text(st.sampled_from("ab '\"\\$,[]{}=:"), min_size=1, max_size=6))
def test_any_text_survives_the_printed_command(text):
    from hydra.core.override_parser.overrides_parser import OverridesParser

    (word,) = shlex.split(train_command([], {"exclude": [text]}, None))[2:]
    assert OverridesParser.create().parse_override(word).value() == [text.replace("${", "\\${")]


def test_a_level_that_the_samples_lack_is_scored_and_named(shop):
    real, fake, holdout = shop[:500], shop[500:900].query("kind != 'cocoa'"), shop[900:]
    result = gensweep.compare(real, fake, holdout=holdout, target="kind")
    assert result.lost_levels == {"kind": ["cocoa"]}
    assert 0.7 < result.utility.trained_on_fake < result.utility.trained_on_real
