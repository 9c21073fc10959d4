import tracemalloc

import numpy as np
import pytest

from lfd.checkpoint import encoding, log, objects, views
from lfd.checkpoint.log import Part
from lfd.checkpoint.stores import open_store
from lfd.checkpoint.writer import Writer
from lfd.errors import BadInput, Damaged, StorageError, TakenOver
from tests.checkpoint.simulation import MemoryStore, claim, commit, flip, load, train, view


@pytest.fixture
def store():
    return MemoryStore()


def listed(store):
    return [(one.step, one.kind) for one in log.look(store).checkpoints]


def object_of(store, part):
    return log.contents(store, log.look(store).latest).table[part][0]


def writes(store):
    return [entry for entry in store.traffic if entry[0] not in ("get", "list")]


def test_the_newest_three_stay_with_those_kept_for_good(store):
    train(store, 8)
    assert [step for step, kind in listed(store) if kind == "snapshot"] == [1, 3, 5, 7]
    assert [x for x in listed(store) if x[1] != "snapshot"] == [(2, "kept"), *((n, "recent") for n in (6, 7, 8))]


def test_info_sees_the_digests_and_the_header_is_carried_or_replaced(store):
    writer = Writer.claim(store, lambda record: {"seed": np.int64(1)})
    writer.commit(0, {"a": Part(lambda: 5)}, lambda digests: digests)
    assert (log.look(store).latest.info, log.look(store).header) == ({"a": encoding.digest(5)}, {"seed": 1})
    writer.commit(1, {}, {}, header={"seed": 2})
    assert log.look(store).header == {"seed": 2}


def test_declining_or_refusing_to_claim_writes_nothing(store):
    def refuse(record):
        raise BadInput("other settings")

    train(store, 3)
    store.traffic.clear()
    train(store, 3)
    with pytest.raises(BadInput):
        Writer.claim(store, refuse)
    assert writes(store) == []


def test_an_empty_buffer_and_a_second_save_at_one_step_both_succeed(store):
    writer = claim(store)
    for policy in ("old", "new"):
        writer.commit(0, {"replay": Part(lambda: np.zeros((0, 3)))}, {}, snapshots={0: policy})
    snapshot, full = log.look(store).checkpoints
    assert log.contents(store, snapshot).read("policy") == "new"
    assert log.contents(store, full).read("replay").shape == (0, 3)


def test_a_step_before_the_newest_is_refused(store):
    commit(writer := claim(store), 4)
    with pytest.raises(ValueError, match="before"):
        commit(writer, 3)


def test_a_sealed_part_is_loaded_once_but_its_open_form_is_never_reused(store):
    claim(store).commit(1, {"chunk": Part(lambda: "half")}, {})
    for step, source in [(2, lambda: "whole"), (3, pytest.fail)]:
        writer = claim(store)
        writer.restore(lambda checkpoint, contents: None)
        writer.commit(step, {"chunk": Part(source, sealed=True)}, {})
    assert log.contents(store, log.look(store).latest).read("chunk") == "whole"


@pytest.mark.parametrize("harm", [flip, dict.pop])
@pytest.mark.parametrize("part", ["learner", "replay/2"])
def test_a_damaged_checkpoint_falls_back_and_its_step_is_saved_again(store, harm, part, caplog):
    train(store, 6)
    harm(store.files, name := object_of(store, part))
    writer = claim(store)
    assert writer.restore(load) == (5, 243)
    assert name in caplog.text
    commit(writer, 6)
    assert claim(store).restore(load) == (6, 729)
    assert log.check(store) == []


def test_damage_that_every_checkpoint_shares_is_named_and_nothing_is_committed_over_it(store):
    train(store, 4)
    flip(store.files, name := object_of(store, "replay/0"))
    writer = claim(store)
    with pytest.raises(Damaged, match=name):
        writer.restore(load)
    with pytest.raises(Damaged):
        commit(writer, 1)
    flip(store.files, name)
    assert claim(store).restore(load) == (4, 81)


def test_an_object_pruned_by_a_new_writer_is_a_takeover_and_not_damage(store):
    train(store, 1)
    paused = claim(store)
    train(store, 9)
    with pytest.raises(TakenOver):
        paused.restore(load)


def test_the_restored_checkpoint_can_be_kept_for_good(store):
    train(store, 4)
    writer = claim(store)
    writer.restore(load)
    writer.keep_restored()
    writer.commit(4, {"other": Part(lambda: 0)}, {})
    for step in range(5, 12):
        commit(writer, step)
    [kept] = [one for one in log.look(store).checkpoints if one.step == 4]
    assert kept.kind == "kept" and load(kept, log.contents(store, kept)) == (4, 81)


@pytest.mark.parametrize("which", ["archive", "parts"])
def test_what_a_damaged_page_names_is_spared_so_that_repairing_it_is_enough(store, which, monkeypatch):
    monkeypatch.setattr(objects, "LOOSE_ROWS", 1)
    train(store, 8)
    record = log.look(store)
    page = next(iter(record.pages)) if which == "archive" else record.checkpoints[1].pages[-1]
    flip(store.files, page)
    train(store, 15)
    assert [page in line for line in log.check(store)] == [True]
    flip(store.files, page)
    train(store, 16)
    assert log.check(store) == []
    assert [step for step, kind in listed(store) if kind != "recent"] == [1, 2, *range(3, 16, 2)]


def test_a_failed_prune_is_made_up_for(store):
    def no_deleting(operation, name):
        if operation == "delete":
            raise StorageError("down")

    unhindered = MemoryStore()
    train(unhindered, 9)
    writer = claim(store)
    for step in range(1, 10):
        store.before = no_deleting if step < 9 else unhindered.before
        commit(writer, step)
    assert store.list("objects/") == unhindered.list("objects/")


def test_a_writer_unsure_of_its_record_uploads_nothing_more(store):
    def fail_to_confirm(operation, name):
        if operation == "list":
            raise StorageError("down")

    writer = claim(store)
    store.before = fail_to_confirm
    for _ in range(2):
        store.traffic.clear()
        with pytest.raises(StorageError):
            commit(writer, 1)
    assert store.traffic == []


def test_a_run_deleted_under_its_writer_is_not_reported_as_saved(store):
    commit(writer := claim(store), 2)
    store.files.clear()
    with pytest.raises(StorageError, match="gone"):
        commit(writer, 3)


def test_a_stale_writer_puts_right_the_view_it_overwrote(store):
    commit(stale := claim(store), 1)
    train(store, 4)
    with pytest.raises(TakenOver):
        stale.write_views(view(stale.record), view)
    assert store.files["metrics.csv"] == b"step 4"


def test_repair_writes_only_the_views_that_differ(store):
    train(store, 2)
    store.traffic.clear()
    views.repair(store, lambda record: view(record) | {"tb/events": b"new"})
    assert writes(store) == [("put", "tb/events", 3)]


def traffic_per_commit(chunks, snapshots, window):
    """Mean requests and bytes of commits that each seal a chunk and add a snapshot."""
    store = MemoryStore()
    writer = claim(store)
    for step in range(41):
        held = range(step if window else 0, chunks + step)
        parts = {f"replay/{index:06d}": Part(lambda index=index: index, sealed=True) for index in held}
        added = {at: at for at in (range(1000, 1000 + snapshots) if step == 0 else [step])}
        writer.commit(step, parts | {"learner": Part(lambda: 0)}, {}, keep=step % 2 == 0, snapshots=added)
        if step == 0:
            store.traffic.clear()
    assert [entry for entry in store.traffic if entry[0] == "get" or entry[:2] == ("list", "objects/")] == []
    return len(store.traffic) / 40, sum(entry[2] for entry in store.traffic) / 40


@pytest.mark.parametrize("window", [False, True])
def test_a_commit_costs_the_same_however_much_the_run_holds(window):
    requests, size = traffic_per_commit(chunks=2000, snapshots=1000, window=window)
    assert requests < 12 and size < 20_000


@pytest.mark.full
def test_the_ten_thousandth_commit_costs_what_the_hundredth_did(store):
    writer, costs = claim(store), {}
    for step in range(2, 20_001, 2):
        store.traffic.clear()
        commit(writer, step)
        costs[step // 2] = len(store.traffic), len(store.files), sum(entry[2] for entry in store.traffic)
    assert costs[10_000] == pytest.approx(costs[100], rel=0.05)


def test_a_save_holds_one_part_at_a_time(tmp_path):
    rows = np.random.default_rng(0).random((64, 1 << 18), "f4")
    writer = claim(open_store(tmp_path))
    tracemalloc.start()
    writer.commit(1, {str(index): Part(row.copy, sealed=True) for index, row in enumerate(rows)}, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 6
