import numpy as np
import pytest

from lfd.report import statistics

stats = pytest.importorskip("scipy.stats")


@pytest.mark.parametrize("seeds", range(1, 14))
def test_the_interquartile_mean_is_scipys_trimmed_mean(seeds):
    values = np.random.default_rng(seeds).normal(size=(7, seeds))
    np.testing.assert_allclose(statistics.interquartile_mean(values), stats.trim_mean(values, 0.25, axis=-1))


@pytest.mark.parametrize("seeds", [10, 25])
def test_the_interval_is_scipys_percentile_bootstrap(seeds):
    values = np.random.default_rng(seeds).normal(size=seeds)
    theirs = stats.bootstrap(
        [values], lambda x, axis: stats.trim_mean(x, 0.25, axis=axis), method="percentile", n_resamples=20000, rng=0
    ).confidence_interval
    np.testing.assert_allclose(statistics.interval(values[None])[:, 0], theirs, atol=0.04 * (theirs[1] - theirs[0]))


def test_seeds_logged_at_other_steps_are_combined_over_the_span_they_share():
    first, second = (np.array([0, 10, 20]), np.array([0.0, 10, 20])), (np.array([5, 15]), np.array([1.0, 3]))
    curve = statistics.combine([first, second])
    assert curve.steps.tolist() == [5, 10, 15] and curve.middle.tolist() == [3, 6, 9]
    assert (curve.low.tolist(), curve.high.tolist()) == ([1, 2, 3], [5, 10, 15])
    assert statistics.combine([second, (np.array([30]), np.array([1.0]))]) is None


def test_a_long_curve_is_thinned_and_keeps_its_end():
    curve = statistics.combine([(np.arange(10_001), np.arange(10_001.0))])
    assert (curve.steps.size, curve.middle[-1]) == (200, 10_000)
