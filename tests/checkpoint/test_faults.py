"""The commit protocol under simulated faults, and proof that the simulation notices when a rule is broken."""

import collections
import logging

import pytest

from lfd.checkpoint import log, objects, pruning, records, writer
from lfd.errors import Damaged
from tests.checkpoint import simulation
from tests.checkpoint.simulation import MemoryStore, Process, World, claim, commit, flip, load, train


@pytest.fixture(autouse=True)
def tiny_pages(monkeypatch, caplog):
    """So that a run of five steps fills, hands on and rewrites pages."""
    monkeypatch.setattr(objects, "PAGE_ROWS", 2)
    monkeypatch.setattr(objects, "LOOSE_ROWS", 1)
    caplog.set_level(logging.ERROR, "lfd")


@pytest.mark.parametrize("seeds", [range(2000), pytest.param(range(2000, 12_000), marks=pytest.mark.full)], ids=len)
def test_every_schedule_ends_in_the_unbroken_state_or_a_clear_refusal(seeds):
    outcomes = collections.Counter()
    for seed in seeds:
        try:
            outcomes.update(simulation.schedule(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert min(outcomes[kind] for kind in ("finished", "Killed", "TakenOver", "StorageError")) > len(seeds) // 20


@pytest.mark.parametrize("disk", [True, False], ids=["disk", "bucket"])
def test_a_kill_before_during_or_after_any_operation_loses_no_acknowledged_commit(disk):
    for moment in range(1, 1000):
        world, steps = World(moment, disk), [0]
        Process(world, kill_at=moment).run(
            lambda process, steps=steps: train(process, 5, lambda w: steps.extend(c.step for c in w.record.newest))
        )
        if moment % 2 and disk:
            world.power_cut()
        assert (claim(MemoryStore(dict(world.files))).restore(load) or [0])[0] >= max(steps)
        simulation.finish(world, 5)
        if world.outcomes == ["finished"]:
            break
    assert 80 < moment < 999


def test_storage_stays_bounded_over_a_thousand_restarts():
    world, sizes = World(0, disk=True), []

    def one_commit(process):
        claimed = claim(process)
        step, _ = claimed.restore(load) or (2, None)
        commit(claimed, step + 2)  # even steps leave nothing that is kept for good

    for _ in range(1000):
        Process(world, kill_at=world.random.randrange(1, 90)).run(one_commit)
        sizes.append(len(world.files))
    assert world.outcomes.count("Killed") > 500
    assert log.look(MemoryStore(world.files)).latest.step > 200
    assert max(sizes) < 50


def _no_read_back(store, name, data):
    return store.create_if_absent(name, data)


def _overwrite(store, name, data):
    store.create_if_absent(name, data)
    store.put(name, data)
    return True


def _break(rule, patch):
    readable, name_for, prune = log._highest_readable, objects.name_for, pruning.Pruner.prune
    replacements = {
        "fall back from a torn record": (log, "_highest_readable", lambda store, listed: readable(store, listed[-1:])),
        "create only if absent": (writer, "_create", _overwrite),
        "read a refused record back": (writer, "_create", _no_read_back),
        "confirm by listing": (writer, "_is_highest", lambda record, listed: True),
        "never reuse a name": (objects, "name_for", lambda number, data: name_for(1, data)),
        "prune at claims": (
            pruning.Pruner,
            "prune",
            lambda self, record, base, listed, pages: pages and prune(self, record, base, listed, pages),
        ),
        "spare later uploads": (objects, "number_of", lambda name: 1),
        "start over when the log moves": (log, "moved", lambda store, highest: False),
        "rebuild a view": (writer, "repair", lambda store, build: None),
    }
    patch.setattr(*replacements[rule])


@pytest.mark.parametrize(
    "rule",
    [
        "fall back from a torn record",
        "create only if absent",
        "read a refused record back",
        "confirm by listing",
        "never reuse a name",
        "prune at claims",
        "spare later uploads",
        "start over when the log moves",
        "rebuild a view",
    ],
)
def test_the_schedules_notice_a_broken_rule(rule, monkeypatch):
    _break(rule, monkeypatch)
    with pytest.raises((AssertionError, Damaged)):
        for seed in range(3000):
            simulation.schedule(seed)


@pytest.mark.parametrize("ascending", [True, False])
def test_only_an_ascending_listing_shows_a_paused_claimant_that_the_log_has_moved(ascending):
    """A log that moves on stays ahead of an ascending listing, and can slip behind any other."""
    store = MemoryStore()
    live = claim(MemoryStore(store.files))

    def page(numbers):
        return [name for name in map(records.name_for, numbers) if name in store.files]

    def overtaken_listing(prefix):
        del store.list
        low, high = [3, 4], [5, 6]
        first = page([1, 2]) + page([] if ascending else high)
        commit(live, 4)
        commit(live, 5)
        return first + page(low + high if ascending else low)

    def decide_slowly(record):
        if record.number == 1:
            for step in (1, 2, 3):
                commit(live, step)  # the last prunes number 2, which the claimant is about to create
            store.list = overtaken_listing
        return {}

    assert writer.Writer.claim(store, decide_slowly).record.number == (7 if ascending else 2)


@pytest.mark.parametrize("forgetful", [False, True])
def test_checkpoints_that_failed_to_restore_never_push_out_a_good_one(forgetful):
    store = MemoryStore()
    first = claim(store)
    for step in (4, 8, 10):
        commit(first, step)
    for checkpoint in first.record.newest[1:]:
        flip(store.files, log.contents(store, checkpoint).table["learner"][0])
    second = claim(store)
    assert second.restore(load)[0] == 4
    if forgetful:
        second._failed.clear()
    flip(store.files, log.contents(store, commit(second, 12)).table["learner"][0])
    if forgetful:
        with pytest.raises(Damaged):
            claim(store).restore(load)
    else:
        assert claim(store).restore(load)[0] == 4
