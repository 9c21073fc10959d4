import numpy as np
import pytest

from lfd import tree
from lfd.errors import BadInput
from lfd.replay import demonstrations
from lfd.replay.buffer import ReplayBuffer
from lfd.replay.demonstrations import DemonstrationSettings
from lfd.replay.sampler import Sampler
from lfd.replay.table import Table


def table(lengths, terminal=()):
    """Transition i has observation i and reward 1."""
    count, lengths = sum(lengths), np.array(lengths)
    rows = np.arange(count) + np.repeat(np.arange(len(lengths)), lengths)
    observations, mask = np.full((count + len(lengths), 1), -1, "f"), np.ones(count, "f")
    observations[rows, 0] = range(count)
    mask[np.cumsum(lengths)[list(terminal)] - 1] = 0
    return Table(observations, rows, {"action": np.ones((count, 1), "f"), "reward": np.ones(count, "f"), "mask": mask})


def mixed(ratio, **options):
    buffer = ReplayBuffer(1, 1, 100, 100)
    buffer.begin(np.zeros(1), None)
    for number in range(50):
        buffer.add(0.0, 0.0, 1.0, np.full(1, number), None)
    return Sampler(3, 10, 4, buffer, table([30, 30]), offline_ratio=ratio, **options)


@pytest.mark.parametrize(("ratio", "rows"), [(0, 0), (0.1, 1), (0.5, 5), (0.77, 8), (1, 10)])
def test_every_slice_has_the_same_share_of_offline_rows(ratio, rows):
    assert (mixed(ratio).batches(0, 3)["reward"].reshape(3, 4, 10).sum(-1) == rows).all()


def test_pretraining_uses_the_dataset_alone_and_a_shift_reaches_both_sources():
    sampler = mixed(0.5, offline_updates=2, reward_shift=-1)
    assert set(sampler.batches(1, 1)["reward"].flat) == {0}
    assert set(sampler.batches(2, 1)["reward"].flat) == {0, -1}
    assert sampler.uniform_until(0) == 2


def test_a_batch_depends_on_its_number_alone():
    together, alone = mixed(0.5).batches(5, 4), mixed(0.5).batches(7, 1)
    tree.map(lambda many, one: np.testing.assert_array_equal(many[2], one[0]), together, alone)
    assert not np.array_equal(together["observation"][1], together["observation"][2])


def test_demonstrations_are_thinned_but_keep_every_absorbing_row():
    lengths = np.array([100, 100, 43, 3])
    expert = demonstrations.choose(
        table(lengths, terminal=[2, 3]), lengths, 100, DemonstrationSettings(None, 10), True, 0
    )
    rows = expert.take(np.arange(len(expert)))
    absorbing = rows["mask"] == -1
    kept = np.sort(rows["observation"][~absorbing, 0])
    for start, end, counts in ((0, 100, [10]), (100, 200, [10]), (200, 243, [4, 5]), (243, 246, [1])):
        steps = kept[(kept >= start) & (kept < end)]
        assert len(steps) in counts and (np.diff(steps) == 10).all()
    assert absorbing.sum() == 2 and not rows["action"][absorbing].any()
    np.testing.assert_allclose(rows["weight"], np.where(absorbing, 0.1, 1))


def test_only_an_explicit_excess_of_demonstrations_is_an_error():
    lengths = np.full(14, 5)
    assert len(demonstrations.choose(table(lengths), lengths, 5, DemonstrationSettings(), True, 0)) == 11 * 5
    with pytest.raises(BadInput, match="num_expert_trajectories is 15.*only 14"):
        demonstrations.choose(table(lengths), lengths, 5, DemonstrationSettings(15), True, 0)
