import itertools

import numpy as np
import pytest

from lfd import fields
from lfd.datasets import corruption
from lfd.errors import BadInput

ROWS = 20_000
COLUMNS = {"obs": "observation", "act": "action", "rew": "reward", "dynamics": "next_observation"}


def clean(rows=ROWS):
    rng = np.random.default_rng(0)
    columns = {
        "observation": rng.normal(1000, [0.5, 3, 0], (rows, 3)),
        "next_observation": rng.normal(0, [2, 0.1, 7], (rows, 3)),
        "action": rng.uniform(-1, 1, (rows, 2)),
        "reward": rng.normal(5, 1, rows),
        "mask": rng.integers(0, 2, rows),
    }
    return {name: column.astype(np.float32) for name, column in columns.items()}


def damaged(seed=0, search=None, rows=ROWS, **given):
    columns, settings = clean(rows), fields.build(corruption.CorruptionSettings, {"corruption": "random"} | given)
    return columns, corruption.damage(columns, settings, seed, search)


def changed(columns, name):
    return (columns[name] != clean()[name]).reshape(ROWS, -1).any(1)


@pytest.mark.parametrize("field", ["obs", "act", "dynamics"])
def test_noise_is_uniform_within_the_scale_in_deviations_and_touches_nothing_else(field):
    (columns, touched), name = damaged(corrupt=field, corruption_scale=2, corruption_rate=0.4), COLUMNS[field]
    before = clean()[name].astype(float)
    varying = before.std(0) > 0
    noise = (columns[name] - before)[touched][:, varying] / before.std(0)[varying]
    assert touched.mean() == pytest.approx(0.4, abs=0.015)
    levels = np.linspace(0, 1, 9)
    assert np.abs(np.quantile(noise, levels, 0).T - (4 * levels - 2)).max() < 0.1
    assert np.abs(noise).max() < 2.001 and abs(np.corrcoef(noise.T)[0, 1]) < 0.05
    np.testing.assert_array_equal(columns[name][:, ~varying], before[:, ~varying])
    for other in columns:
        np.testing.assert_array_equal(changed(columns, other), touched & (other == name))


def test_rewards_are_replaced():
    columns, touched = damaged(corrupt="rew", corruption_scale=0.5)
    np.testing.assert_allclose(np.quantile(columns["reward"][touched], [0, 0.5, 1]), [-15, 0, 15], atol=0.7)
    columns, touched = damaged(corruption="adversarial", corrupt="rew", corruption_scale=0.5)
    np.testing.assert_array_equal(columns["reward"], np.where(touched, -0.5, 1) * clean()["reward"])


def test_mixed_damage_picks_rows_independently_and_does_not_clip():
    columns, touched = damaged()
    hit = [changed(columns, name) for name in COLUMNS.values()]
    np.testing.assert_array_equal(touched, np.any(hit, 0))
    assert touched.mean() == pytest.approx(1 - 0.7**4, abs=0.015)
    for first, second in itertools.combinations(hit, 2):
        assert (first & second).mean() == pytest.approx(0.09, abs=0.01)
    assert np.abs(columns["action"]).max() > 1.3


def test_a_fields_damage_depends_on_the_seed_and_not_on_the_other_fields():
    alone = damaged(corrupt="act")[0]["action"]
    for others in ("act,obs", "dynamics, ACT", "act,act", "obs,act,rew,dynamics"):
        np.testing.assert_array_equal(damaged(corrupt=others)[0]["action"], alone)
    assert (damaged(seed=1, corrupt="act")[0]["action"] != alone).mean() > 0.4


@pytest.mark.parametrize("rows", [1, 50])
def test_rates_of_0_and_1_touch_no_row_and_every_row(rows):
    assert not damaged(rows=rows, corruption_rate=0)[1].any()
    assert damaged(rows=rows, corruption_rate=1)[1].all()


def test_searches_run_in_order_from_a_uniform_start_and_see_earlier_damage():
    seen = {}

    def search(column, rows, spread, start):
        seen[column] = rows
        assert (start.min(0) < -0.49).all() and 0.49 < start.max() <= 0.5
        return np.full_like(start, 0.5)

    given = {"corruption": "adversarial", "attacker": "run", "corruption_rate": 1, "corruption_scale": 0.5}
    columns, _ = damaged(search=search, corrupt="dynamics,act,obs", **given)
    assert list(seen) == ["observation", "action", "next_observation"]
    np.testing.assert_array_equal(seen["action"]["observation"], columns["observation"])
    np.testing.assert_allclose(columns["action"], clean()["action"] + 0.5 * clean()["action"].std(0), atol=1e-5)


def test_deviation_spans_blocks():
    column = np.random.default_rng(0).normal(np.linspace(0, 9, 150_000)[:, None], [1, 5]).astype("f")
    np.testing.assert_allclose(corruption.deviation(column), column.astype(float).std(0), rtol=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"corruption_rate": 1.5}, "corruption_rate must be at most 1"),
        ({"corruption_rate": -0.1}, "corruption_rate must be at least 0"),
        ({"corruption_scale": "inf"}, "corruption_scale"),
        ({"corrupt": "next_obs"}, "corrupt must be one of obs, act, rew, dynamics, not 'next_obs'"),
        ({"corrupt": []}, "corrupt must name"),
        ({"attacker": "run"}, "attacker applies only with --corruption=adversarial"),
        ({"corruption": "adversarial"}, "needs --attacker"),
        ({"corruption": "none", "corruption_rate": 0.3}, "corruption_rate applies only with --corruption"),
        ({"corruption": "none", "corruption_scale": 1}, "corruption_scale applies only"),
        ({"corruption": "none", "corrupt": "obs,act,rew,dynamics"}, "corrupt applies only"),
        ({"corruption": "none", "attacker": "run"}, "attacker applies only"),
    ],
)
def test_bad_settings_are_refused_by_name(given, message):
    with pytest.raises(BadInput, match=message):
        damaged(**given)
