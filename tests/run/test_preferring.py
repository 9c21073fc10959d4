import shutil
import signal
import threading
import time

import numpy as np
import pytest

import lfd
from lfd.datasets import load, write
from lfd.datasets.episodes import Episodes
from lfd.preemption.stop import Stop
from lfd.preferences import queries, sheet
from lfd.run import relabelling, session, settings
from tests import running
from tests.contract.preference_cases import MODELS, trained
from tests.preferences import reference, samples

IQL = running.SMALL | {"algo": "iql", "training_steps": 20, "eval_interval": 0}


def rewards(**given):
    """The rewards that an IQL run with these settings learns from."""
    with session.open_job(settings.resolve(IQL | given), Stop()) as job:
        return job.sampler.dataset.columns["reward"]


def start(**given):
    with session.open_job(settings.resolve(given), Stop()) as job:
        return job


def test_a_reward_model_s_update_can_be_loaded(tmp_path):
    given = {"algo": "reward_mr", "labels": "scripted", "num_query": 20, "query_len": 4, "hidden_dims": [4]}
    run = lfd.train(**given, dataset=samples.episodes([50] * 8), batch_size=6, training_steps=3, save_dir=tmp_path)
    assert run.load_update(2).batch["preference"].shape == (6,)


@pytest.mark.parametrize("algo", ["reward_mr", *(pytest.param(x, marks=pytest.mark.full) for x in list(MODELS)[1:])])
def test_a_model_learns_the_reward_behind_a_file_of_labels(tmp_path, algo):
    episodes = samples.episodes([50] * 8, observations=np.random.default_rng(0).normal(size=(408, 2)))
    pairs, file = queries.scripted(episodes, 4, 400, 0, "equal", 0), sheet.load(str(tmp_path / "labels.csv"), True)
    for starts, preference in zip(pairs.starts, pairs.preference, strict=True):
        file.append(episodes, queries.fingerprint(episodes), starts, 4, "right" if preference else "left")
    file.save()
    unrewarded = episodes.replace(rewards=None, returns=None)
    given = MODELS[algo] | {"algo": algo, "dataset": unrewarded, "labels": file.path, "learning_rate": 0.01}
    run = lfd.train(**given, training_steps=300, save_dir=tmp_path / "run")
    assert run.metrics[-1]["eval/accuracy"] > 0.8

    learned = rewards(dataset=unrewarded, reward_model=run)
    assert np.corrcoef(learned, episodes.rewards)[0, 1] > (0.9 if algo == "reward_mr" else 0.5)
    assert np.ptp(learned.reshape(8, 50).sum(1)) == pytest.approx(50, rel=1e-4)

    del file.rows[1]
    file.save()
    with pytest.raises(lfd.BadInput, match="another labels"):
        lfd.train(**given, training_steps=301, save_dir=run)


def test_early_stopping_finishes_the_run(data, tmp_path):
    given = {"algo": "reward_mr", "dataset": data.pendulum, "labels": "scripted", "num_query": 20, "batch_size": 6}
    given |= {"hidden_dims": [4], "early_stop": True, "patience": 2, "min_improvement": 10, "save_dir": tmp_path}
    status = lfd.train(**given).status()
    assert (status["step"], status["finished"]) == (4 * 5 * 18 // 6, True)
    assert lfd.train(**given).status() == status


def test_relabelling_uses_the_models_window_and_action_scale(data, monkeypatch):
    monkeypatch.setattr(relabelling, "BLOCK_ROWS", 1000)
    run, episodes = trained(data, "reward_pt"), load.load(data.pendulum)
    found = rewards(dataset=data.pendulum, reward_model=run, reward_normalization="none", label_mode="mean")
    stored, observations = relabelling.StoredModel(run), episodes.observations[episodes.rows]
    for row in (0, 3, 199, 200, 999, 1000, 1003, 1999, 2000, 2399):
        window = slice(max(row - 5, row - row % 200), row + 1)
        expected = reference.outputs(stored.model, stored.weights, observations[window], episodes.actions[window] / 2)
        assert found[row] == pytest.approx(expected[0].mean(), abs=1e-4)


def test_a_stopped_relabelling_goes_on_from_its_cache(data, tmp_path, monkeypatch):
    monkeypatch.setattr(relabelling, "BLOCK_ROWS", 512)
    given = IQL | {"dataset": data.pendulum, "reward_model": trained(data, "reward_pt")}
    stop, computed, block = threading.Event(), [], relabelling.Relabeller.block

    def counted(self, index):
        computed.append(index)
        if computed == [0, 1, 2]:
            stop.set()
        return block(self, index)

    monkeypatch.setattr(relabelling.Relabeller, "block", counted)
    places = {"save_dir": tmp_path / "run", "cache_dir": tmp_path / "cache"}
    with pytest.raises(lfd.Preempted):
        lfd.train(**given, **places, stop=stop)
    lfd.train(**given, **places)
    assert computed in ([0, 1, 2, 3, 4], [0, 1, 2, 2, 3, 4])  # the block under way may be abandoned
    lfd.train(**given, save_dir=tmp_path / "unbroken", cache_dir=tmp_path / "empty")
    running.assert_identical(tmp_path / "unbroken", tmp_path / "run")

    del computed[:]
    rewards(**given, cache_dir=tmp_path / "cache", seed=1, reward_normalization="antmaze")
    assert computed == []
    with pytest.raises(lfd.BadInput, match="another reward_model"):
        lfd.train(**given | {"reward_model": trained(data, "reward_mr"), "training_steps": 21}, **places)


@pytest.mark.full
def test_a_killed_relabelling_ends_with_the_same_bytes(data, tmp_path):
    rng, count = np.random.default_rng(0), 40 * relabelling.BLOCK_ROWS
    arrays = {"observations": rng.normal(size=(count + 320, 3)), "actions": rng.uniform(-1, 1, (count, 1))}
    episodes = Episodes(**arrays, terminals=np.zeros(count), lengths=np.full(320, 1024))
    write.write(episodes, tmp_path / "big.hdf5", "d4rl")
    given = IQL | {"dataset": tmp_path / "big.hdf5", "reward_model": trained(data, "reward_pt")}
    flags = running.flags(given | {"save_dir": tmp_path / "run", "cache_dir": tmp_path / "cache"})

    def blocks():
        return {path: path.stat().st_mtime_ns for path in sorted(tmp_path.glob("cache/derived/*/*"))}

    with running.start("train", *flags) as process:
        while len(blocks()) < 4 and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    before = blocks()
    assert process.returncode == -signal.SIGKILL
    assert 4 <= len(before) < 40
    running.command("train", *flags)
    assert len(blocks()) == 40
    assert list(blocks().items())[: len(before) - 1] == list(before.items())[:-1]  # the last may have been torn
    lfd.train(**given, save_dir=tmp_path / "unbroken", cache_dir=tmp_path / "empty")
    running.assert_identical(tmp_path / "unbroken", tmp_path / "run")


def test_a_model_that_does_not_fit_is_refused(data, tmp_path):
    model = trained(data, "reward_mr")
    for given, message in [
        ({"dataset": samples.episodes()}, r"sizes \(3, 1\), but the dataset has \(3, 2\)"),
        ({"use_diff": True}, "is Markovian"),
        ({"online_steps": 10}, "online_steps"),
        ({"reward_model": data.td3}, "is a run of td3"),
        ({"reward_model": tmp_path / "nothing"}, "nothing"),
        ({"reward_model": None, "label_mode": "mean"}, "only with reward_model"),
    ]:
        with pytest.raises(lfd.BadInput, match=message):
            rewards(**{"dataset": data.pendulum, "reward_model": model} | given)
    with pytest.raises(lfd.BadInput, match="reward model"):
        lfd.load_policy(model)(np.zeros(3))


def test_a_moved_model_is_the_same_model(data, tmp_path):
    model = trained(data, "reward_mr")
    shutil.copytree(model, tmp_path / "moved")
    jobs = [start(**IQL, dataset=data.pendulum, reward_model=path) for path in (model, tmp_path / "moved")]
    assert jobs[0].inputs == jobs[1].inputs
