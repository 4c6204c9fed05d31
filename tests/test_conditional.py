"""`conditional=true` on rows whose law given the label is known."""

import numpy as np
import pytest
from scipy import stats

import gensweep
from gensweep.data.dataset import Dataset
from gensweep.data.labels import Labels

MEANS, SHARES = np.array([[-1.0, 0.0], [1.0, 1.0]]), [0.8, 0.2]
WORDS = ["dataset._target_=test_conditional.overlapping", "conditional=true", "score.rows=200", "trainer.checks=2"]


def overlapping(**_):
    """The classes overlap, so no model can tell a row's label from the row."""
    rng = np.random.default_rng(0)
    labels = rng.choice(2, 6000, p=SHARES)
    rows, cuts = rng.normal(MEANS[labels]), [5000, 5500]
    return Dataset(*np.split(rows, cuts), labels=Labels(["common", "rare"], *np.split(labels, cuts)))


@pytest.mark.parametrize(
    "model",
    ["realnvp size=1 steps=600", "spline size=1 steps=300", "flow_matching size=2 steps=600", "gan size=1 steps=1500"],
)
def test_samples_follow_the_law_of_their_label_and_without_one_the_mixture(train, tmp_path, model):
    train(tmp_path, *f"model={model}".split(), *WORDS)
    trained = gensweep.load(tmp_path)
    for label, mean in zip(("common", 1), MEANS, strict=True):
        rows = trained.sample(4000, given={"label": label})
        np.testing.assert_allclose([rows.mean(axis=0), rows.std(axis=0)], [mean, [1, 1]], atol=0.25)
    np.testing.assert_allclose(trained.sample(4000).mean(axis=0), SHARES @ MEANS, atol=0.15)
    if trained.sampler.has_density():
        by_class = np.array([stats.multivariate_normal(mean).pdf(rows) for mean in MEANS])
        assert np.median(np.abs(trained.log_prob(rows, {"label": "rare"}) - np.log(by_class[1]))) < 0.2
        assert np.median(np.abs(trained.log_prob(rows) - np.log(SHARES @ by_class))) < 0.2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["conditional=true"], "needs labelled data"),
        (["model=gmm", *WORDS], "GMM cannot be conditional"),
        (["model._target_=own.Gaussian", *WORDS], "must take `classes`"),
    ],
)
def test_what_cannot_be_conditional_is_refused(train, tmp_path, words, message):
    with pytest.raises(SystemExit, match=message):
        train(tmp_path, *words)
