import json
import shutil

import pytest
import xxhash

from lfd.checkpoint import log, objects, records
from lfd.checkpoint.stores import open_store
from lfd.errors import BadInput, Damaged
from tests.checkpoint.simulation import MemoryStore, claim, commit, flip, load, train


@pytest.fixture
def store():
    store = MemoryStore()
    train(store, 5)
    return store


def test_every_flipped_bit_and_truncation_of_a_record_is_detected():
    store = MemoryStore()
    commit(claim(store), 1)
    name = "log/0000000002.json"
    data = store.files[name]
    number = int.from_bytes(data)
    flipped = [(number ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))]
    for store.files[name] in [*flipped, *(data[:length] for length in range(len(data))), data + b"\n"]:
        with pytest.raises(Damaged, match=name):
            records.read(store, 2)


def test_a_damaged_highest_record_falls_back_and_says_so(store, caplog):
    flip(store.files, "log/0000000006.json")
    assert claim(store).restore(load) == (4, 81)
    assert "log/0000000006.json" in caplog.text


def test_a_record_under_another_number_does_not_count(store):
    store.files["log/0000000009.json"] = store.files["log/0000000005.json"]
    assert log.look(store).latest.step == 5


@pytest.mark.parametrize("steps", [1, 5])
@pytest.mark.parametrize("harm", [flip, dict.pop, lambda files, name: files.update({name: b""})])
def test_a_run_with_no_readable_record_never_starts_from_zero(steps, harm):
    store = MemoryStore()
    writer = claim(store)
    for step in range(1, steps + 1):
        commit(writer, step)
    for name in store.list("log/"):
        harm(store.files, name)
    before = dict(store.files)
    with pytest.raises(Damaged, match="No record is readable"):
        claim(store)
    assert store.files == before


def test_kills_during_the_very_first_record_do_not_block_the_folder(tmp_path):
    (tmp_path / "log").mkdir()
    assert log.look(open_store(tmp_path)) is None
    (tmp_path / "log/0000000001.json").write_bytes(b"")
    (tmp_path / "log/0000000002.json").write_bytes(b'{"checksum":"1')
    train(open_store(tmp_path), 2)
    assert log.check(open_store(tmp_path)) == []


def test_a_newer_format_is_refused_by_name_and_not_passed_over(store):
    body = b'{"version":2}'
    store.files["log/0000000007.json"] = b'{"checksum":"%s","record":%s}\n' % (
        xxhash.xxh3_128_hexdigest(body).encode(),
        body,
    )
    with pytest.raises(BadInput, match="version 2"):
        claim(store)


def test_a_record_is_json(store):
    assert json.loads(store.files["log/0000000006.json"])["record"]["newest"][-1]["step"] == 5


@pytest.mark.parametrize("name", ["notes.txt", "metrics.csv", "log/train.txt", "objects/cat.obj", "src/a.py"])
def test_a_folder_holding_something_else_is_refused_untouched(tmp_path, name):
    store = open_store(tmp_path)
    store.put(name, b"mine")
    with pytest.raises(BadInput, match="is not a run"):
        claim(store)
    assert store.list("") == [name]


def test_stray_files_are_tolerated_and_never_deleted(tmp_path):
    store = open_store(tmp_path)
    early = [".DS_Store", "lost+found/1", "slurm-12.out", "Thumbs.db", "log/.DS_Store", "train.log"]
    late = ["notes.txt", "log/0000000001.json.bak", "objects/0000000001-mine", "objects/tmp/x"]
    for steps, names in [(2, early), (9, late)]:
        for name in names:
            store.put(name, b"mine")
        train(store, steps)
    assert {store.get(name) for name in early + late} == {b"mine"}
    assert log.check(store) == []


def test_a_run_whose_log_is_lost_on_disk_is_damage(tmp_path):
    train(open_store(tmp_path), 2)
    shutil.rmtree(tmp_path / "log")
    with pytest.raises(Damaged, match="log is missing"):
        log.look(open_store(tmp_path))


@pytest.mark.parametrize("harm", [flip, dict.pop])
def test_check_names_any_one_damaged_object(harm, monkeypatch):
    monkeypatch.setattr(objects, "LOOSE_ROWS", 1)
    store = MemoryStore()
    train(store, 9)
    assert log.check(store) == []
    for name in store.list("objects/") + (store.list("log/") if harm is flip else []):
        harmed = MemoryStore(dict(store.files))
        harm(harmed.files, name)
        [line] = log.check(harmed)
        assert name in line


def test_an_intact_object_under_the_wrong_name_is_damage(store):
    contents = log.contents(store, log.look(store).latest)
    store.files[contents.table["learner"][0]] = store.files[contents.table["replay/0"][0]]
    with pytest.raises(Damaged, match="checksum"):
        contents.read("learner")


def test_a_lacking_part_is_named(store):
    with pytest.raises(Damaged, match="lacks the part 'critic'"):
        log.contents(store, log.look(store).latest).read("critic")


def test_many_parts_are_read_in_order(store):
    store.concurrency = 4
    contents = log.contents(store, log.look(store).latest)
    assert list(contents.read_many(["replay/1", "learner", "replay/0"])) == ["rows 2 to 4", 243, "rows 0 to 2"]


def test_a_reader_starts_over_when_its_checkpoint_is_pruned_under_it(store):
    def slow(record):
        train(store, 12)
        return load(record.latest, log.contents(store, record.latest))[0]

    assert log.read(store, slow) == 12


def test_checking_a_live_run_reports_no_false_damage(store):
    def move_on(operation, name):
        if name.startswith("objects/"):
            train(MemoryStore(store.files), 12)

    store.before = move_on
    assert log.check(store) == []


def test_reading_where_there_is_no_run_is_refused():
    for read in (log.check, lambda store: log.read(store, print)):
        with pytest.raises(BadInput, match="no run"):
            read(MemoryStore())
