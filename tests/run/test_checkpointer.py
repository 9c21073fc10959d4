import collections
import os
import random
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import lfd
from lfd.checkpoint import log
from lfd.checkpoint.stores import open_store
from lfd.nn.backend import tf
from tests.running import ROOT, files

Pair = collections.namedtuple("Pair", "array count")


def fresh():
    random.seed(1)
    np.random.seed(2)
    own = [np.random.default_rng(3), np.random.RandomState(4), random.Random(5)]
    return {"x": np.zeros(4), "own": own, "seen": [], "rows": np.zeros(0), "pair": Pair(np.ones(2), 0), "best": None}


def advance(state):
    draws = [random.gauss(0, 1), np.random.rand(), *(float(generator.random()) for generator in state["own"])]
    state["x"] += sum(draws)
    state["seen"].append(draws[0])
    state["rows"] = np.append(state["rows"], draws[1])
    state["pair"], state["best"] = Pair(state["pair"].array * draws[2], state["pair"].count + 1), {"at": draws[3]}


def loop(save_dir, count=30, after=lambda step: None, **options):
    state, done = fresh(), []
    x = state["x"]
    with lfd.Checkpointer(save_dir, **options) as checkpointer:
        for step in checkpointer.steps(state, count):
            advance(state)
            done.append(step)
            after(step)
    assert state["x"] is x
    return state, done


def assert_as_if_never_saved(state):
    expected = fresh()
    for _ in range(30):
        advance(expected)
    np.testing.assert_equal(state | {"own": None}, expected | {"own": None})


def test_a_signal_commits_the_step_in_progress_and_the_loop_goes_on_from_there(tmp_path):
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(lfd.Preempted, match="SIGTERM"):
        loop(tmp_path, after=lambda step: step == 11 and signal.raise_signal(signal.SIGTERM))
    assert signal.getsignal(signal.SIGTERM) is handler
    state, done = loop(tmp_path)
    assert done == list(range(12, 31))
    assert_as_if_never_saved(state)
    state, done = loop(tmp_path)
    assert not done
    assert_as_if_never_saved(state)


@pytest.mark.parametrize("seed", range(5))
def test_any_mix_of_crashes_and_stops_ends_in_the_same_state(seed, tmp_path):
    rng = random.Random(seed)
    for moment in sorted(rng.sample(range(1, 30), 4)):
        event, crash = threading.Event(), rng.random() < 0.5

        def after(step, moment=moment, event=event, crash=crash):
            if step == moment:
                (event.set, lambda: 1 / 0)[crash]()

        with pytest.raises(ZeroDivisionError if crash else lfd.Preempted):
            loop(tmp_path, after=after, save_interval=4, stop=event)
        assert log.look(open_store(tmp_path)).latest is None or log.look(open_store(tmp_path)).latest.step <= moment
    assert_as_if_never_saved(loop(tmp_path)[0])


def test_sigkill_loses_only_uncommitted_steps(tmp_path):
    program = (
        "import os, sys, time; from tests.run.test_checkpointer import *\n"
        "def after(step):\n"
        "    while step == 13 and not log.look(open_store(sys.argv[1])).latest: time.sleep(0.01)\n"
        "    if step == 13: os.kill(os.getpid(), 9)\n"
        "loop(sys.argv[1], after=after, save_interval=10)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT).returncode == -signal.SIGKILL
    state, done = loop(tmp_path)
    assert done[0] == 11
    assert_as_if_never_saved(state)


def test_a_damaged_checkpoint_gives_way_to_a_kept_one(tmp_path):
    loop(tmp_path, count=13, keep_every=5)
    store = open_store(tmp_path)
    record = log.look(store)
    assert [(one.step, one.kind) for one in record.checkpoints] == [(5, "kept"), (10, "kept"), (13, "recent")]
    os.remove(tmp_path / log.contents(store, record.latest).table["state/x"][0])
    state, done = loop(tmp_path)
    assert done[0] == 11
    assert_as_if_never_saved(state)


def test_variables_models_optimisers_and_tensorflows_generators_resume(tmp_path):
    import keras

    def train(save_dir, count, seed):
        keras.utils.set_random_seed(seed)
        model = keras.Sequential([keras.Input([3]), keras.layers.Dropout(0.3), keras.layers.Dense(2)])
        optimizer, generator = keras.optimizers.Adam(), tf.random.Generator.from_seed(seed)
        optimizer.build(model.trainable_variables)
        state = {"model": model, "optimizer": optimizer, "noise": generator, "n": tf.Variable(0), "sum": tf.zeros([])}
        with lfd.Checkpointer(save_dir) as checkpointer:
            for _ in checkpointer.steps(state, count):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_sum(model(generator.normal([4, 3]) + tf.random.normal([3]), training=True) ** 2)
                optimizer.apply(tape.gradient(loss, model.trainable_variables))
                state["n"].assign_add(1)
                state["sum"] += loss
        return model.get_weights(), int(state["n"]), float(state["sum"]), checkpointer.digest

    train(tmp_path / "resumed", 3, seed=0)
    np.testing.assert_equal(train(tmp_path / "resumed", 6, seed=9), train(tmp_path / "unbroken", 6, seed=0))


def test_a_variable_made_after_restore_is_refused_at_the_first_save(tmp_path):
    module = tf.Module()
    with lfd.Checkpointer(tmp_path) as checkpointer, pytest.raises(lfd.BadInput, match="'late/0' has been made"):
        for _ in checkpointer.steps({"late": module}, 1):
            module.moment = tf.Variable(0.0)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": np.zeros(5)}, {}, r"'x' was an array of float64 \[4\], and is now an array of float64 \[5\]"),
        ({"extra": 1}, {}, "'extra' was absent"),
        ({"x": {1, 2}}, {}, "'x' is a set"),
        ({"x": np.array([None])}, {}, "'x' has the type object"),
        ({}, {"settings": {"rate": 0.1}}, "'rate' was absent, and is now 0.1"),
        ({}, {"save_intervall": 1}, "Did you mean 'save_interval'"),
    ],
)
def test_another_state_or_other_settings_are_refused_before_any_write(change, options, message, tmp_path):
    loop(tmp_path, count=2)
    before = files(tmp_path)
    with pytest.raises(lfd.BadInput, match=message), lfd.Checkpointer(tmp_path, **options) as checkpointer:
        checkpointer.restore(fresh() | change)
    assert files(tmp_path) == before


def test_calls_out_of_order_are_refused(tmp_path):
    loop(tmp_path, count=5)
    with pytest.raises(lfd.BadInput, match="`with` statement"):
        lfd.Checkpointer(tmp_path).restore(fresh())
    with lfd.Checkpointer(tmp_path) as checkpointer:
        with pytest.raises(lfd.BadInput, match="Call restore"):
            checkpointer.save(6)
        assert checkpointer.restore(fresh()) == 5
        with pytest.raises(lfd.BadInput, match="Step 1 is before step 5"):
            checkpointer.save(1)


def test_the_earlier_of_two_loops_gives_way(tmp_path):
    with pytest.raises(lfd.TakenOver):
        loop(tmp_path, after=lambda step: step == 3 and loop(tmp_path))
    assert_as_if_never_saved(loop(tmp_path)[0])


def test_a_run_of_lfd_train_is_not_taken_over(data):
    with pytest.raises(lfd.BadInput, match="written by `lfd train`"):
        loop(data.td3)
