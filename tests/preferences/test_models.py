import math

import numpy as np
import pytest

from lfd import tree
from lfd.agents.agent import Spec
from lfd.errors import BadInput
from lfd.nn.backend import tf
from lfd.preferences import relabel
from lfd.preferences.markovian import Markovian
from lfd.preferences.recurrent import Recurrent
from lfd.preferences.transformer import Transformer
from tests.preferences import reference, samples

LENGTH = 5
KEY = np.array([1, 2], np.int32)
PT = {"embd_dim": 8, "num_heads": 2, "schedule_steps": 100, "dropout": 0}
MODELS = {
    "mr": (Markovian, {"hidden_dims": (8, 8)}),
    "nmr": (Recurrent, {"embd_dim": 16, "train_type": "sum", "dropout": 0}),
    "pt": (Transformer, PT),
    "pt-deep-plain": (Transformer, PT | {"num_layers": 2, "use_weighted_sum": False, "train_type": "last"}),
}
every_model = pytest.mark.parametrize("name", MODELS)
sequence_models = pytest.mark.parametrize("name", list(MODELS)[1:])


def build(name, held_out=None, **settings):
    """A model, and weights in which no bias, scale or offset has its neutral starting value."""
    kind, own = MODELS[name]
    model, rng = kind(kind.Settings(**own | settings), Spec(3, 2), LENGTH, held_out), np.random.default_rng(0)
    weights = model.init_weights(rng)
    # Positive biases keep these narrow layers' ReLUs alive.
    moved = (x + rng.normal(0.5 * at.endswith("/b"), 0.2, x.shape).astype("f") for at, x in tree.items(weights))
    return model, tree.unflatten(weights, moved)


def tensors(arrays):
    return tree.map(tf.constant, arrays)


def pairs(count, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "observation": rng.normal(size=(count, 2, LENGTH, 3)).astype("f"),
        "action": rng.uniform(-1, 1, (count, 2, LENGTH, 2)).astype("f"),
        "preference": np.resize(np.float32([0, 1, 0.5]), count),
    }


@every_model
def test_rewards_and_scores_follow_the_equations(name):
    model, weights = build(name)
    observation, action = pairs(1)["observation"][0], pairs(1)["action"][0]
    rewards, scores = zip(*(reference.outputs(model, weights, observation[i], action[i]) for i in (0, 1)), strict=True)
    arguments = tensors([weights, observation, action])
    np.testing.assert_allclose(model.rewards(*arguments), rewards, atol=2e-5)
    np.testing.assert_allclose(model.scores(*arguments), scores, atol=5e-5)


@every_model
def test_gradient_summed_over_unequal_parts_matches_finite_differences(name):
    (model, weights), batch, rng = build(name), pairs(5), np.random.default_rng(1)
    model.steps_a_part = 3 * 2 * LENGTH
    gradients, means = model.gradient(tensors(weights), tensors(batch), tf.constant(KEY))
    assert float(means[0]) == pytest.approx(reference.loss(model, weights, batch), rel=1e-4)
    for path, gradient in tree.items(gradients):
        assert np.any(gradient) or path.endswith(("b", "offset")), path  # a late bias cancels within a pair
        step = rng.normal(size=gradient.shape) * 1e-6
        moved = (
            tree.unflatten(weights, (x + sign * step if at == path else x for at, x in tree.items(weights)))
            for sign in (1, -1)
        )
        up, down = (reference.loss(model, one, batch) for one in moved)
        assert (gradient.numpy() * step).sum() == pytest.approx((up - down) / 2, rel=2e-3, abs=1e-11), path


@sequence_models
def test_a_reward_depends_on_the_past_and_never_on_the_future(name):
    model, weights = build(name)
    segments = [pairs(1)["observation"][0], pairs(1)["action"][0]]
    before = model.rewards(*tensors([weights, *segments])).numpy()
    for part in (0, 1):
        changed = [x.copy() for x in segments]
        changed[part][:, 2] += 1
        after = model.rewards(*tensors([weights, *changed])).numpy()
        np.testing.assert_array_equal(after[:, :2], before[:, :2])
        assert (after[:, 2:] != before[:, 2:]).any(0).all()


@sequence_models
@pytest.mark.parametrize("last", [1, 3])
def test_padding_is_ignored(name, last):
    model, weights = build(name)
    observation, action = pairs(1)["observation"][0, 0], pairs(1)["action"][0, 0]
    real = np.array([[False, False, True, True, True]])
    found = []
    for filler in (0, 1000):
        observation[:2], action[:2] = filler, -filler
        found.append(model.window_rewards(*tensors([weights, observation, action, real]), last).numpy()[0])
    np.testing.assert_array_equal(*found)
    unpadded = reference.outputs(model, weights, observation[2:], action[2:])[0]
    np.testing.assert_allclose(found[0], unpadded[-last:], atol=2e-5)


@every_model
@pytest.mark.parametrize(("mode", "use_diff"), [("last", False), ("last", True), ("mean", False), ("mean", True)])
def test_relabelling_matches_one_window_at_a_time(name, mode, use_diff):
    model, weights = build(name)
    terminals = np.arange(20) == 13  # in the middle of the last episode, as in AntMaze
    episodes = samples.episodes((7, 1, 2, 10), terminals=terminals)
    observations, expected = episodes.observations[episodes.rows], []
    for row in range(20):
        start = max(row - LENGTH + 1, *(first for first in (0, 7, 8, 10, 14) if first <= row))
        whole, shorter = (
            reference.outputs(model, weights, observations[start:end], episodes.actions[start:end])[0]
            if end > start
            else np.zeros(1)
            for end in (row + 1, row)
        )
        plain, diff = (
            (whole[-1], whole[-1] - shorter[-1]) if mode == "last" else (whole.mean(), whole.sum() - shorter.sum())
        )
        expected.append(diff if use_diff else plain)
    calls = zip(*relabel.Windows(episodes, episodes.actions, LENGTH).take(0, 2, 12), strict=True)
    found = [relabel.rewards(model, *tensors([weights, *call]), mode, use_diff) for call in calls]
    np.testing.assert_allclose(np.concatenate(found)[:20], expected, atol=2e-4)


@sequence_models
def test_dropout_acts_in_training_and_not_in_validation(name):
    batch = pairs(3)
    model, weights = build(name, batch, dropout=0.3)
    plain = reference.loss(model, weights, batch)
    assert float(model.validate(tensors(weights))[0]) == pytest.approx(plain, rel=1e-4)
    noisy = model.judge(tensors(weights), tensors(batch), tf.constant(KEY))[0]
    assert np.mean(noisy) != pytest.approx(plain, rel=1e-3)


def history(held_out, batch, updates, **settings):
    model, _ = build("mr", held_out, validation_epochs=2, learning_rate=0.01, **settings)
    update = tf.function(model.update, autograph=False)
    state, states, metrics = tensors(model.init(np.random.default_rng(0))), [], []
    for _ in range(updates):
        state, reported = update(state, tensors(batch), tf.constant(KEY))
        states.append(tree.map(np.asarray, state))
        metrics.append(reported)
    return model, states, metrics


def same(first, second):
    return all(map(np.array_equal, tree.leaves(first), tree.leaves(second)))


def test_the_best_model_is_kept_and_patience_runs_out_when_validation_worsens():
    batch = pairs(6)
    opposite = batch | {"preference": 1 - batch["preference"]}
    model, states, metrics = history(opposite, batch, 8, early_stop=True, patience=2)
    assert same(states[0]["policy"]["weights"], states[0]["weights"])
    assert same(states[-1]["policy"]["weights"], states[1]["weights"])
    assert not same(states[-1]["weights"], states[1]["weights"])
    assert states[-1]["best_loss"] == pytest.approx(reference.loss(model, states[1]["weights"], opposite), rel=1e-5)
    assert [model.stopped(state) for state in states] == [False] * 7 + [True]
    assert model.stop_interval == 2
    assert [float(one["eval/loss"][1]) for one in metrics] == [0, 1] * 4
    segments = zip(batch["observation"].reshape(12, LENGTH, 3), batch["action"].reshape(12, LENGTH, 2), strict=True)
    scores = np.reshape([reference.outputs(model, states[-1]["weights"], *one)[1] for one in segments], (6, 2))
    right = (scores.argmax(1) == opposite["preference"])[opposite["preference"] != 0.5]
    assert float(metrics[-1]["eval/accuracy"][0]) == pytest.approx(right.mean())


def test_without_held_out_pairs_the_training_loss_picks_the_best():
    model, states, metrics = history(None, pairs(6), 5)
    assert states[-1]["best_loss"] == pytest.approx(np.mean([one["train/loss"][0] for one in metrics[2:4]]))
    assert same(states[-1]["policy"]["weights"], states[3]["weights"])
    assert model.stop_interval == 0


def test_a_gain_below_min_improvement_is_not_the_best():
    _, states, _ = history(pairs(6), pairs(6), 4, min_improvement=10)
    assert states[-1]["failures"] == 1


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [("cosine", [0.1, 0.55, 1, 0.55, 0.1, 0.1]), ("warmup", [0, 0.5, 1, 1, 1, 1]), ("constant", [1] * 6)],
)
def test_learning_rate_schedules(schedule, rates):
    model, _ = build("pt", lr_schedule=schedule)
    found = [float(model.learning_rate(tf.constant(update))) for update in (0, 5, 10, 55, 100, 500)]
    np.testing.assert_allclose(found, np.multiply(rates, 1e-3), atol=1e-9)


def test_the_transformer_decays_every_weight():
    model, weights = build("pt", lr_schedule="constant", weight_decay=100)
    state = tensors(model.init(np.random.default_rng(0)) | {"weights": weights})
    decayed, _ = model.descend(state, tensors(tree.map(np.zeros_like, weights)))
    tree.map(lambda new, old: np.testing.assert_allclose(new, 0.9 * old, rtol=1e-5), decayed, weights)


def test_the_markovian_model_starts_with_small_rewards():
    kernel = Markovian(Markovian.Settings(), Spec(3, 2)).init_weights(np.random.default_rng(0))[-1]["w"]
    assert kernel.std() == pytest.approx(math.sqrt(0.01 / 256), rel=0.1)


def test_heads_must_divide_the_width():
    with pytest.raises(BadInput, match="multiple of num_heads"):
        Transformer.Settings(num_heads=3)
