import collections
import json

import gymnasium
import h5py
import numpy as np
import pytest
from gymnasium import spaces

from lfd.datasets.episodes import EnvHint
from lfd.errors import BadInput
from tests.datasets.samples import loaded, warned

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def _record(space, stack=np.stack, count=12, **options):
    """Has the Minari library store `count` episodes of 3 steps, and returns the observations in order."""
    space.seed(0)
    states = [[space.sample() for _ in range(4)] for _ in range(count)]
    buffers = [
        minari.data_collector.EpisodeBuffer(
            observations=stack(episode),
            actions=np.zeros((3, 1), np.float32),
            rewards=[1.0, 2.0, float(number)],
            terminations=[False, False, number == 1],
            truncations=[False, False, number != 1],
        )
        for number, episode in enumerate(states)
    ]
    minari.create_dataset_from_buffers(
        "test/set-v0", buffers, observation_space=space, action_space=spaces.Box(-1, 1, (1,)), **options
    )
    return [state for episode in states for state in episode]


def _by_key(states):
    return {key: np.stack([state[key] for state in states]) for key in states[0]}


def test_every_transition_has_its_true_successor_in_episode_order():
    states = _record(spaces.Box(-1, 1, (2,)))
    episodes = loaded("test/set-v0")
    np.testing.assert_array_equal(episodes.observations, states)
    assert episodes.returns.tolist() == list(range(3, 15))
    assert np.flatnonzero(episodes.terminals).tolist() == [5]


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_dict_observations_follow_the_stored_space(kind):
    space = spaces.Dict(kind(z=spaces.Box(-1, 1, (2,)), a=spaces.Box(-1, 1, (1,)), m=spaces.Discrete(3, start=1)))
    states = _record(space, _by_key, 2)
    np.testing.assert_array_equal(loaded("test/set-v0").observations, [spaces.flatten(space, s) for s in states])


def test_jpeg_frames_decode_as_in_minari():
    _record(spaces.Box(0, 255, (32, 32, 3), np.uint8), count=2)
    expected = np.concatenate([episode.observations for episode in minari.load_dataset("test/set-v0")])
    np.testing.assert_array_equal(loaded("test/set-v0").frames, expected)


def test_grey_jpeg_frames_become_vectors_of_their_pixels():
    _record(spaces.Box(0, 255, (32, 40), np.uint8), count=2)
    expected = np.concatenate([episode.observations for episode in minari.load_dataset("test/set-v0")])
    np.testing.assert_array_equal(loaded("test/set-v0").observations, expected.reshape(-1, 32 * 40))


@pytest.mark.parametrize(("key", "rows"), [("observations", 3), ("rewards", 4), ("terminations", 2)])
def test_an_array_of_unexpected_length_names_file_episode_and_key(tmp_path, key, rows):
    _record(spaces.Box(-1, 1, (2,)), count=3)
    with h5py.File(tmp_path / "minari/test/set-v0/data/main_data.hdf5", "a") as file:
        file["episode_2"][key].resize(rows, axis=0)
    with pytest.raises(BadInput, match=f"main_data.hdf5, episode_2: '{key}' has {rows} rows"):
        loaded("test/set-v0")


def test_a_nan_names_episode_key_and_row(tmp_path):
    _record(spaces.Box(-1, 1, (2,)), count=3)
    with h5py.File(tmp_path / "minari/test/set-v0/data/main_data.hdf5", "a") as file:
        file["episode_1/observations"][2, 1] = np.nan
    with pytest.raises(BadInput, match="episode_1: 'observations' has a NaN or an infinity in row 2"):
        loaded("test/set-v0")


def test_a_missing_episode_is_refused(tmp_path):
    _record(spaces.Box(-1, 1, (2,)), count=3)
    with h5py.File(tmp_path / "minari/test/set-v0/data/main_data.hdf5", "a") as file:
        del file["episode_1"]
    with pytest.raises(BadInput, match="holds 2 episodes, but 'total_episodes' is 3"):
        loaded("test/set-v0")


@pytest.mark.parametrize(
    "change",
    [
        {"id": "some.module:Env-v0"},
        {"kwargs": {"xml_file": "model"}},
        {"kwargs": {"scene": "../secret"}},
        {"kwargs": {"options": [{"maker": "os:getcwd"}]}},
        {"additional_wrappers": [{"name": "W", "entry_point": "some.module:W", "kwargs": {}}]},
    ],
)
def test_a_hint_that_names_code_or_a_file_is_dropped(tmp_path, change):
    _record(spaces.Box(-1, 1, (3,)), count=1, env=gymnasium.make("Pendulum-v1", g=9.0))
    assert loaded("test/set-v0").env == EnvHint("Pendulum-v1", {"g": 9.0, "max_episode_steps": 200})
    path = tmp_path / "minari/test/set-v0/data/metadata.json"
    metadata = json.loads(path.read_text())
    metadata["env_spec"] = json.dumps(json.loads(metadata["env_spec"]) | change)
    path.write_text(json.dumps(metadata, indent=1), encoding="utf-8-sig", newline="\r\n")
    episodes = loaded("test/set-v0")
    assert episodes.env is None and warned(episodes, "Give --env")


def test_real_door_dataset(real_data, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(real_data / "minari"))
    episodes = loaded("D4RL/door/human-v2")
    assert (len(episodes.lengths), episodes.lengths.min(), episodes.lengths.max()) == (25, 223, 300)
    assert (episodes.observations.shape, episodes.actions.shape) == ((6754, 39), (6729, 28))
    assert episodes.returns.mean() == pytest.approx(802.81, abs=0.006)
    assert episodes.env == EnvHint("AdroitHandDoor-v1", {"reward_type": "dense", "max_episode_steps": 200})
    assert warned(episodes, "25 episodes are longer") and not episodes.terminals.any()
    by_file = loaded(real_data / "minari/D4RL/door/human-v2/data/main_data.hdf5")
    assert by_file.fingerprint == episodes.fingerprint
