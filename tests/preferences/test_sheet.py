import numpy as np
import pytest

from lfd.errors import BadInput
from lfd.preferences import queries, sheet
from lfd.preferences.labelling import Labelling
from tests.preferences import samples

EPISODES = samples.episodes()  # episodes start at transitions 0, 12, 15 and 35
MARK = queries.fingerprint(EPISODES)
HEADER = "left_episode,left_step,right_episode,right_step,length,label,dataset\n"
CLEAN = f"{HEADER}0,1,2,16,4,left,{MARK}\n3,0,0,8,4,equal,{MARK}\n2,2,2,3,4,skip,{MARK}\n2,0,3,5,4,right,{MARK}\n"

SAVED_AS = {
    "clean": CLEAN.encode(),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "semicolons": ("sep=;\n" + CLEAN.replace(",", ";").replace(";4;", ";4,00;")).encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "capitals": CLEAN.upper().replace("_", " ").encode(),
    "floats and spaces": CLEAN.replace(",4,", ", 4.0 , ").encode(),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()).encode(),
    "title and gaps": ("My labels,,\n\n" + CLEAN.replace("\n3", "\n,,,,,,\n3") + "\n\n").encode(),
    "notes": "".join(f"déjà,{line}\n" for line in CLEAN.splitlines()).encode("cp1252"),
    "two joined": CLEAN.replace("\n3", f"\n{HEADER}3").encode(),
    "label cleared": CLEAN.replace("skip", "").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_trip_through_a_spreadsheet_changes_nothing(tmp_path, form):
    path = tmp_path / "labels.csv"
    path.write_bytes(SAVED_AS[form])
    pairs = sheet.read(str(path), EPISODES)
    assert (pairs.starts.tolist(), pairs.length) == ([[1, 31], [35, 8], [15, 40]], 4)
    assert pairs.preference.tolist() == [0, 0.5, 1]

    labelling = Labelling(str(path), EPISODES, 10, None, 0)
    pair = labelling.state()["upcoming"][0]
    assert labelling.label(pair, "right")
    assert sheet.read(str(path), EPISODES).starts.tolist() == [*pairs.starts.tolist(), pair]
    assert path.read_bytes().count("déjà".encode("cp1252")) == (5 if form == "notes" else 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f"left,{MARK}", "left,h0123", "row 2: this label belongs to another dataset"),
        ("3,0,0,8", "4,0,0,8", "row 3: left_episode is 4, but the last is 3"),
        ("3,0,0,8", "3,0,0,9", "row 3: 4 steps from right_step 9 run past the end of episode 0"),
        ("3,0,0,8", "3,-1,0,8", "left_step is '-1'"),
        ("3,0,0,8", "3,1.000,0,8", "left_step is '1.000'"),
        ("3,0,0,8", "3,,0,8", "left_step is ''"),
        ("4,equal", "3,equal", "length is 3, but 4"),
        ("4,left", "0,left", "length is 0"),
        ("equal", "1", "label is '1'"),
        ("label,", "verdict,", "one column named label"),
        ("dataset\n", "label\n", "one column named label"),
        (HEADER, "", "no header row"),
        (CLEAN, HEADER, "no pair labelled"),
    ],
)
def test_a_bad_file_is_refused_by_row_and_column(tmp_path, old, new, message):
    (tmp_path / "labels.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(BadInput, match=f"labels.csv.*{message}"):
        sheet.read(str(tmp_path / "labels.csv"), EPISODES)


def test_the_fingerprint_follows_behaviour_and_not_rewards():
    assert queries.fingerprint(EPISODES.replace(rewards=None, returns=None)) == MARK
    assert queries.fingerprint(EPISODES.replace(actions=-EPISODES.actions)) != MARK


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "big.csv", "wb") as file:
        file.truncate(sheet.MAX_BYTES + 1)
    with pytest.raises(BadInput, match="larger than 128 MB"):
        sheet.load(str(tmp_path / "big.csv"))


def test_labelling_continues_after_a_restart_and_a_sort(tmp_path):
    path, shown = tmp_path / "new" / "labels.csv", []
    for label in ("right", "skip", "left", "equal"):
        labelling = Labelling(str(path), EPISODES, 3, 4, 0)
        shown.append(labelling.state()["upcoming"][0])
        assert labelling.label(shown[-1], label)
        assert not labelling.label(shown[-1], label)
        header, *rows = path.read_text().splitlines(keepends=True)
        path.write_text(header + "".join(sorted(rows)))
    assert shown == [pair for pair in queries.draw(EPISODES, 4, 9, 0).tolist() if pair[0] != pair[1]][:4]
    assert labelling.state()["upcoming"] == []
    assert labelling.state()["counts"] == {"left": 1, "right": 1, "equal": 1, "skip": 1}
    assert [one.name for one in path.parent.iterdir()] == ["labels.csv"]
    with pytest.raises(BadInput, match="query_len is 5, but .* segments of 4"):
        Labelling(str(path), EPISODES, 3, 5, 0)


def test_a_small_dataset_runs_out_of_pairs(tmp_path):
    labelling = Labelling(str(tmp_path / "labels.csv"), samples.episodes((4, 4, 4)), 100, 4, 0)
    while upcoming := labelling.state()["upcoming"]:
        labelling.label(upcoming[0], "left")
    starts = sheet.read(labelling.path, samples.episodes((4, 4, 4))).starts
    assert sorted(np.sort(starts).tolist()) == [[0, 4], [0, 8], [4, 8]]
