import collections
import pickle

import h5py
import numpy as np
import pytest

from lfd.datasets import load
from lfd.datasets.episodes import Episodes
from lfd.errors import BadInput
from lfd.preferences import labels, queries
from lfd.preferences.settings import LabelSettings

# Episodes of 10 rows. The second ends in a terminal and the others in a timeout, whose rows D4RL's view leaves out.
VIEW = [row for row in range(40) if row not in (9, 29, 39)]


@pytest.fixture(params=["with next_observations", "without"])
def episodes(request, tmp_path):
    rows = np.arange(40, dtype="f")
    with h5py.File(tmp_path / "data.hdf5", "w") as file:
        file["observations"], file["actions"], file["rewards"] = rows[:, None], rows[:, None] / 40, rows
        file["terminals"], file["timeouts"] = rows == 19, np.isin(rows, [9, 29, 39])
        if request.param != "without":
            file["next_observations"] = rows[:, None] + 1 - 0.5 * (rows[:, None] % 10 == 9)
    return load.load(tmp_path / "data.hdf5")


def folder(tmp_path, name="labels", **changes):
    files = {
        "indices_num3_q4": np.int32([0, 15, 33, 1]),
        "indices_2_num3_q4": np.int32([9, 5, 19, 2]),
        "label_human": [0, 1, -1],
        ".DS_Store": b"",
    }
    (tmp_path / name).mkdir()
    for file, value in (files | changes).items():
        if value is not None:
            (tmp_path / name / file).write_bytes(pickle.dumps(value))
    return str(tmp_path / name)


def test_rows_are_counted_as_in_d4rls_transition_view(episodes, tmp_path):
    pairs = labels.load(LabelSettings(folder(tmp_path)), episodes)
    found = queries.segments(episodes, episodes.actions, pairs)
    expected = [[VIEW[start : start + 4] for start in pair] for pair in [(0, 9), (15, 5), (33, 19)]]
    assert found["observation"][..., 0].tolist() == expected
    assert found["preference"].tolist() == [0, 1, 0.5]


def test_the_last_labels_are_used_and_the_teacher_can_replace_them(episodes, tmp_path):
    path = folder(tmp_path)
    assert labels.load(LabelSettings(path, num_query=2), episodes).preference.tolist() == [1, 0.5]
    assert labels.load(LabelSettings(path, use_human_label=False), episodes).preference.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"indices_num3_q4": np.int32([0, 34, 0, 0])}, {}, "indices_num3_q4: segment 1 .* outside the dataset's 37"),
        ({"indices_2_num3_q4": np.int32([-1, 0, 0, 0])}, {}, "indices_2_num3_q4: segment 0 .* outside"),
        ({"indices_num3_q4": np.int32([0, 7, 0, 0])}, {}, "1 of the 3 pairs .* another dataset"),
        ({"indices_num3_q4": np.int32([0, 1, 2])}, {}, "has 3 rows, but indices_2_num3_q4 has 4"),
        ({"label_human": [0] * 5}, {}, "label_human has 5 labels"),
        ({"label_human": [0, 2]}, {}, "label 1 is 2"),
        ({"label_human": [0.5]}, {}, "not whole"),
        ({"label_human": {"a": 1}}, {}, "list of numbers"),
        ({"label_human": collections.Counter()}, {}, "could run code"),
        ({"label_human": None}, {}, "Cannot read .*label_human"),
        ({"indices_num9": np.int32([0])}, {}, "has indices_num3_q4, indices_num9"),
        ({}, {"num_query": 4}, "only 3 labels"),
        ({}, {"query_len": 5}, "segments of 4"),
    ],
)
def test_labels_that_do_not_fit_are_refused_by_name(episodes, tmp_path, files, settings, message):
    with pytest.raises(BadInput, match=message):
        labels.load(LabelSettings(folder(tmp_path, **files), **settings), episodes)


def test_a_rare_pair_that_crosses_an_episode_is_left_out(episodes, tmp_path, caplog):
    files = {"indices_num3_q4": [7] + [0] * 29, "indices_2_num3_q4": [1] * 30, "label_human": [1] + [0] * 29}
    assert labels.load(LabelSettings(folder(tmp_path, **files)), episodes).preference.tolist() == [0] * 29
    assert "1 of the 30 pairs" in caplog.text


def test_a_folder_named_for_another_dataset_is_refused(episodes, tmp_path):
    with pytest.raises(BadInput, match="belong to hopper-medium-v2, not to hopper-expert-v2"):
        labels.load(LabelSettings(folder(tmp_path, "hopper-medium-v2")), episodes, "hopper-expert-v2")


def blank(lengths):
    count = sum(lengths)
    arrays = {"observations": np.zeros((count + len(lengths), 1)), "actions": np.zeros((count, 1))}
    return Episodes(**arrays, terminals=np.zeros(count), lengths=np.array(lengths))


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("hopper-medium-replay-v2", (121, 188, 191)),
        ("walker2d-medium-expert-v2", (30, 46, 24)),
        ("pen-human-v1", (38, 27, 35)),
    ],
)
def test_the_real_folders_are_read_as_they_are(real_data, name, counts):
    pairs = labels.load(LabelSettings(str(real_data / "preferences" / name)), blank([2_000_000]), name)
    assert tuple((pairs.preference == value).sum() for value in (0, 1, 0.5)) == counts
    assert pairs.length == 100


def test_the_real_pen_labels_fit_episodes_of_200_rows_and_no_others(real_data):
    settings = LabelSettings(str(real_data / "preferences" / "pen-human-v1"))
    assert len(labels.load(settings, blank([200] * 25))) == 100
    with pytest.raises(BadInput, match="another dataset"):
        labels.load(settings, blank([250] * 20))
