import collections

import numpy as np
import pytest

from lfd.errors import BadInput
from lfd.preferences import labels, queries, relabel
from lfd.preferences.queries import Pairs
from lfd.preferences.settings import LabelSettings
from tests.preferences import samples


@pytest.mark.parametrize("seed", range(10))
def test_segments_never_cross_an_episode(seed):
    rng = np.random.default_rng(seed)
    episodes = samples.episodes(rng.integers(1, 30, 8).tolist())
    length = int(rng.integers(1, episodes.lengths.max() + 1))
    found = queries.segments(episodes, episodes.actions, queries.scripted(episodes, length, 200, seed, "equal", 0))
    episode, step = found["observation"][..., 0].astype(int), found["observation"][..., 1].astype(int)
    assert (episode == episode[..., :1]).all()
    assert (np.diff(step) == 1).all()
    assert (step < episodes.lengths[episode]).all()
    np.testing.assert_array_equal(found["action"], episodes.actions[episodes.starts[episode] + step])
    first, second = found["action"][..., 0].sum(-1, dtype=np.float64).T
    np.testing.assert_array_equal(found["preference"], (np.sign(second - first) + 1) / 2)


def test_episodes_are_equally_likely_and_every_start_is_reached():
    counts = collections.Counter(queries.draw(samples.episodes((4, 2, 6)), 4, 6000, 0).reshape(-1).tolist())
    assert sorted(counts) == [0, 6, 7, 8]
    np.testing.assert_allclose([counts[start] for start in (0, 6, 7, 8)], [6000, 2000, 2000, 2000], rtol=0.08)


def test_asking_for_more_pairs_keeps_the_first():
    episodes = samples.episodes()
    np.testing.assert_array_equal(queries.draw(episodes, 4, 50, 1)[:10], queries.draw(episodes, 4, 10, 1))
    assert not np.array_equal(queries.draw(episodes, 4, 10, 1), queries.draw(episodes, 4, 10, 2))


def sparse():
    return samples.episodes((30, 30), rewards=np.arange(60) % 29 == 28)


def test_ties_are_equal_or_go_to_the_first():
    starts = np.array([[0, 1], [0, 27], [27, 0]])
    assert queries.teach(sparse(), starts, 3).preference.tolist() == [0.5, 1, 0]
    assert queries.teach(sparse(), starts, 3, "first").preference.tolist() == [0, 1, 0]


def test_skip_ties_redraws_the_second_segment_of_that_share():
    plain, skipped = (queries.scripted(sparse(), 3, 100, 0, "equal", share) for share in (0, 0.5))
    assert (plain.preference[:50] == 0.5).sum() > 30
    assert (skipped.preference[:50] != 0.5).all()
    np.testing.assert_array_equal(skipped.starts[:, 0], plain.starts[:, 0])
    np.testing.assert_array_equal(skipped.starts[50:], plain.starts[50:])


def test_held_out_pairs_are_the_last_and_never_trained_on():
    starts = np.arange(40).reshape(20, 2)
    starts[3] = starts[-1, ::-1]
    pairs = Pairs(starts, np.float32([0, 0.5, 0.5, 0.5] * 5), 2)
    training, held_out = labels.split(LabelSettings(), pairs)
    np.testing.assert_array_equal(held_out.starts, starts[-2:])
    np.testing.assert_array_equal(training.starts, np.delete(starts[:-2], 3, 0))
    training, held_out = labels.split(LabelSettings(balance=True), pairs)
    assert collections.Counter(training.preference.tolist()) == {0: 5, 0.5: 5}
    assert not np.isin(training.starts, held_out.starts).any()


def test_each_pass_takes_every_pair_once_however_updates_are_grouped():
    episodes = samples.episodes()
    pairs = Pairs(queries.draw(episodes, 2, 10, 0), np.arange(10, dtype="f"), 2)
    sampler = queries.PairSampler(episodes, episodes.actions, pairs, 4, seed=0)
    together = sampler.batches(0, 10)
    passes = together["preference"].reshape(4, 10)
    assert (np.sort(passes) == np.arange(10)).all()
    assert len({tuple(one) for one in passes}) == 4
    for update in range(10):
        np.testing.assert_array_equal(sampler.batches(update, 1)["observation"][0], together["observation"][update])


@pytest.mark.parametrize(
    ("episodes", "settings", "message"),
    [
        (samples.episodes(), {"labels": None}, "Give --labels"),
        (samples.episodes(), {"labels": "scripetd"}, "no labels at scripetd"),
        (samples.episodes(), {"query_len": 21}, "longest episode has 20"),
        (samples.episodes(rewards=None), {}, "needs a dataset with rewards"),
        (samples.episodes(rewards=np.full(44, 0.1)), {}, "nothing to learn"),
        (samples.episodes(rewards=np.full(44, 0.1)), {"skip_ties": 1}, "still tied"),
    ],
)
def test_labels_that_cannot_be_had_are_refused(episodes, settings, message):
    chosen = LabelSettings(**{"labels": "scripted", "query_len": 3, "num_query": 10} | settings)
    with pytest.raises(BadInput, match=message):
        labels.split(chosen, labels.load(chosen, episodes))


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("none", [1, 1, 2, 2, 2, 1]),
        ("range", [2, 2, 4, 4, 4, 2]),
        ("locomotion", [2.5, 2.5, 4.5, 4.5, 4.5, 2.5]),
        ("antmaze", [-1, -1, 2, 2, 2, 0]),
    ],
)
def test_rescaling_by_the_spread_of_returns(how, expected):
    found = relabel.normalize(np.float32([1, 1, 2, 2, 2, 1]), np.array([2, 4]), 10, how)  # returns 2 and 7
    np.testing.assert_allclose(found, expected)


def test_equal_returns_cannot_be_rescaled():
    with pytest.raises(BadInput, match="reward_normalization=none"):
        relabel.normalize(np.ones(4, "f"), np.array([2, 2]), 10, "range")


def test_the_task_chooses_the_rescaling():
    names = ["antmaze-large-play-v2", "AntMaze_Large-v5", "Walker2d-v4", "ant-medium-v2", "hopper/pen.h5", None]
    assert list(map(relabel.normalization_for, names)) == ["antmaze"] * 2 + ["locomotion"] + ["range"] * 3
