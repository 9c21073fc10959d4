import numpy as np
import pytest

from lfd import seeds
from lfd.errors import BadInput
from lfd.replay import buffer as buffers
from lfd.replay.buffer import ReplayBuffer


class Stored:
    """A checkpoint's contents, in memory."""

    def __init__(self, parts):
        self.trees = {name: part.load() for name, part in parts.items()}

    def read_many(self, names):
        return (self.trees[name] for name in names)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(buffers, "CHUNK_BYTES", 1)


def fill(buffer, rng, rows, naive=None):
    """Adds episodes of random lengths. Each row's values are its number; `naive` gets whole transitions by row."""
    stack = None
    while buffer.rows < rows:
        number = buffer.rows
        vector, frame = np.full(2, number, "f"), np.full((1, 2, 3), [number % 256, number // 256, 7], np.uint8)
        if stack is None:
            buffer.begin(vector, frame)
            stack = [frame] * buffer.frame_stack
        else:
            buffer.add(np.full(1, number), -number, number % 2, vector, frame)
            if naive is not None:
                naive[number] = np.array([*stack, frame])
            stack = [*stack[1:], frame]
        np.testing.assert_array_equal(buffer.newest_frames(), stack)
        if number in (naive or ()) and rng.random() < 0.2 or naive is None and number % 9 == 8:
            stack = None


@pytest.mark.parametrize("seed", range(30))
def test_samples_equal_a_naive_buffer_across_episode_ends_and_wrap_around(seed):
    rng = np.random.default_rng(seed)
    window, stack, rows = rng.integers(20, 90), rng.integers(1, 5), rng.integers(2, 400)
    buffer, naive = ReplayBuffer(2, 1, window, rng.choice([rows, 10**6]), (1, 2, 3), stack), {}
    fill(buffer, rng, rows, naive)
    batch = buffer.sample(seeds.bits(seed, 0, 20, 200))
    numbers = batch["action"][..., 0].astype(int)
    oldest = rows - window + stack if rows > window else 0
    assert set(numbers.flat) == {number for number in naive if number >= oldest}
    np.testing.assert_array_equal(batch["frames"], [[naive[number] for number in row] for row in numbers])
    np.testing.assert_array_equal(batch["observation"][..., 1], numbers - 1)
    np.testing.assert_array_equal(batch["next_observation"][..., 0], numbers)
    np.testing.assert_array_equal(batch["reward"], -numbers)
    np.testing.assert_array_equal(batch["mask"], numbers % 2)


def test_sampling_is_uniform_over_transitions():
    buffer, naive = ReplayBuffer(2, 1, 100, 100, (1, 2, 3)), {}
    fill(buffer, np.random.default_rng(0), 60, naive)
    counts = np.bincount(buffer.sample(seeds.bits(1, 0, 1, 200_000))["action"].astype(int).ravel())
    np.testing.assert_allclose(counts[list(naive)], 200_000 / len(naive), rtol=0.06)


@pytest.mark.parametrize("rows", [0, 1, 15, 16, 17, 40, 41, 48, 49, 64, 65, 200])
def test_a_save_holds_its_own_moment_although_training_overwrites_the_ring(rows):
    first, twin, restored = (ReplayBuffer(2, 1, 40, 10**6, (1, 2, 3), 3) for _ in range(3))
    for one in (first, twin):
        fill(one, None, rows)
    state, parts = first.state(), first.parts()
    fill(first, None, rows + 300)
    for _ in range(2):  # restoring twice adds nothing
        restored.load(state, Stored(parts))
    for more in (0, 30, 100):
        for one in (restored, twin):
            fill(one, None, rows + more)
        assert restored.state() == twin.state()
        np.testing.assert_equal(Stored(restored.parts()).trees, Stored(twin.parts()).trees)
        if twin.rows > 1:
            np.testing.assert_equal(restored.sample(seeds.bits(0, 0, 2, 99)), twin.sample(seeds.bits(0, 0, 2, 99)))


def test_only_the_newest_chunk_is_unsealed_and_none_outlives_the_window():
    buffer = ReplayBuffer(2, 1, 40, 10**6, (1, 2, 3))
    fill(buffer, None, 100)
    sealed = {name: part.sealed for name, part in buffer.parts().items()}
    assert sealed == {"replay/000003": True, "replay/000004": True, "replay/000005": True, "replay/000006": False}
    np.testing.assert_array_equal(
        buffers.read_window(buffer.state(), Stored(buffer.parts()))["observation"][:, 0], range(60, 100)
    )


def test_a_buffer_beyond_memory_is_refused_by_name():
    with pytest.raises(BadInput, match="replay_buffer_size"):
        ReplayBuffer(1000, 1, 10**13, 10**13)
