import numpy as np
import pytest

from lfd import tree
from lfd.nn.backend import tf
from tests.agents import reference as ref

MASKS = np.resize(np.float32([1, 1, 0, -1]), 2 * ref.ROWS)


def setup(step=0, **settings):
    agent = ref.make_agent("dac", discriminator_dims=(6, 5), **{"policy_updates_delay": 0} | settings)
    state = ref.make_state(agent) | {"updates": np.int32(1)}
    state["policy"]["trained"] = np.float32(0)
    masks = MASKS if agent.absorbing else MASKS.clip(0)
    expert = ref.make_batch(seed=2) | {"mask": masks[: ref.ROWS]}
    expert["weight"] = np.where(expert["mask"] < 0, 0.05, 1).astype("f")
    batch = ref.make_batch(2 * ref.ROWS) | {"mask": masks, "expert": expert, "step": np.int32(step)}
    return ref.double(state), ref.double(batch), *ref.update(agent, state, batch)


def padded(observation, absorbed):
    return np.array(
        [[0] * ref.OBSERVATIONS + [1] if flag else [*row, 0] for row, flag in zip(observation, absorbed, strict=True)]
    )


def pairs(batch):
    return np.concatenate([padded(batch["observation"], batch["mask"] == -1), batch["action"]], -1)


def test_discriminator_loss_and_gradient_match_the_equations():
    old, batch, new, metrics = setup()
    own, shown = pairs(batch)[: ref.ROWS], pairs(batch["expert"])
    share = ref.draw("uniform", "interpolation", (ref.ROWS, 1))

    def terms(params):
        logit = [ref.mlp(params, x, np.tanh)[:, 0] for x in (own, shown)]
        gan = (batch["expert"]["weight"] * np.logaddexp(0, -logit[1])).mean() + np.logaddexp(0, logit[0]).mean()
        first = np.tanh(ref.dense(params[0], share * own + (1 - share) * shown))
        second = np.tanh(ref.dense(params[1], first))
        slope = (((1 - second**2) * params[2]["w"][:, 0]) @ params[1]["w"].T * (1 - first**2)) @ params[0]["w"].T
        return np.array([gan, ((np.linalg.norm(slope, axis=1) - 1) ** 2).mean()])

    np.testing.assert_allclose(
        [metrics["gan_loss"], metrics["gradient_penalty"]], terms(old["discriminator"]), rtol=1e-5
    )
    ref.assert_descends(lambda params: terms(params) @ [1, 10], old["discriminator"], new["discriminator_optimizer"])


@pytest.mark.parametrize(("gail_loss", "learner"), [("airl", "td3"), ("gail", "ddpg")])
def test_learner_bootstraps_through_the_absorbing_state_on_the_new_reward(gail_loss, learner):
    old, batch, new, metrics = setup(gail_loss=gail_loss, learner=learner)
    rows = {name: x[ref.ROWS :] for name, x in batch.items() if name not in ("expert", "step")}
    logit = ref.mlp(new["discriminator"], pairs(rows), np.tanh)[:, 0]
    reward = logit if gail_loss == "airl" else -np.log(1 - 1 / (1 + np.exp(-logit)) + 1e-8)
    now, following = padded(rows["observation"], rows["mask"] == -1), padded(rows["next_observation"], rows["mask"] < 1)
    noise = (0.2 * ref.draw("normal", "target", rows["action"].shape)).clip(-0.5, 0.5) * (learner == "td3")
    action = (np.tanh(ref.mlp(old["policy_target"], following)) + noise).clip(-1, 1) * rows["mask"].clip(0)[:, None]
    target = reward + 0.99 * ref.q(old["critic_target"], following, action).min(0)
    q = ref.q(old["critic"], now, rows["action"])
    assert len(q) == (2 if learner == "td3" else 1)
    assert metrics["critic_loss"] == pytest.approx(((q - target) ** 2).mean(1).sum(), rel=1e-4)
    chosen = ref.q(new["critic"], now, np.tanh(ref.mlp(old["policy"]["net"], now)))[0]
    assert metrics["actor_loss"] == pytest.approx(-chosen[rows["mask"] != -1].mean(), rel=1e-4)
    assert metrics["absorbing_reward"] == pytest.approx(reward[rows["mask"] == -1].mean(), rel=1e-4)


def test_without_the_absorbing_state_nothing_is_padded():
    old, _, _, metrics = setup(learn_absorbing=False)
    assert len(old["policy"]["net"][0]["w"]) == ref.OBSERVATIONS
    assert "absorbing_reward" not in metrics


@pytest.mark.parametrize(("step", "rate"), [(99_999, 1e-3), (100_000, 5e-4), (350_000, 1.25e-4)])
def test_actor_rate_halves_every_hundred_thousand_steps(step, rate):
    old, _, new, _ = setup(step)
    moved = np.abs(new["policy"]["net"][-1]["b"] - old["policy"]["net"][-1]["b"])
    np.testing.assert_allclose(moved, rate, rtol=1e-2)  # Adam's first step has the size of its rate


def test_a_delayed_actor_rests_and_acts_at_random_while_the_critic_target_moves():
    old, batch, new, _ = setup(policy_updates_delay=2)
    tree.map(np.testing.assert_array_equal, new["policy"], old["policy"])
    assert not np.array_equal(new["critic_target"][0]["w"], old["critic_target"][0]["w"])
    policy = tree.map(lambda x: tf.constant(x, tf.float32), new["policy"])
    actions = ref.make_agent("dac").act(policy, tf.zeros([4000, ref.OBSERVATIONS]), tf.constant(ref.KEY))
    assert np.std(actions, 0) == pytest.approx(3**-0.5, rel=0.05)
