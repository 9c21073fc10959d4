"""Times other libraries. It runs in their environment, without lfd: a JSON request a line in, a rate a line out.

Each gets the same networks, batch, update ratio and delays as lfd, and otherwise its fastest settings.
"""

import functools
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Work = Callable[[], int]
"""Does a little training, and says how many steps or updates that was."""


def stable_baselines(library: str, algo: str, env: str, units: int, batch: int) -> list[Work]:
    import gymnasium

    options: dict[str, Any] = {"train_freq": 50, "gradient_steps": 50, "policy_kwargs": {"net_arch": [units, units]}}
    if algo == "rlpd":
        options |= {"train_freq": 1, "gradient_steps": 20, "policy_delay": 20}
        options["policy_kwargs"] |= {"n_critics": 10, "layer_norm": True}
    kind = getattr(__import__(library), "SAC" if algo == "rlpd" else algo.upper())
    model = kind("MlpPolicy", gymnasium.make(env), batch_size=batch, learning_starts=100, buffer_size=10**5, **options)
    model.learn(101 if algo == "rlpd" else 150)

    def work() -> int:
        before = model.num_timesteps
        model.learn(2 if algo == "rlpd" else 50, reset_num_timesteps=False)
        return model.num_timesteps - before

    return [work] if library == "sbx" else with_each_thread_count(work)


def with_each_thread_count(work: Work) -> list[Work]:
    import torch

    def on(threads: int) -> int:
        torch.set_num_threads(threads)
        return work()

    return [functools.partial(on, threads) for threads in sorted({1, len(os.sched_getaffinity(0))})]


def d3rlpy_algorithm(algo: str, units: int, batch: int) -> tuple[Any, dict[str, Any]]:
    import d3rlpy

    name = {"td3_bc": "TD3PlusBC"}.get(algo, algo.upper())
    networks = {"bc": [""], "iql": ["actor_", "critic_", "value_"]}.get(algo, ["actor_", "critic_"])
    encoders = {f"{one}encoder_factory": d3rlpy.models.VectorEncoderFactory([units, units]) for one in networks}
    return getattr(d3rlpy.algos, f"{name}Config"), {"batch_size": batch, **encoders}


def d3rlpy_dataset(path: str) -> Any:
    import d3rlpy
    import h5py

    with h5py.File(path) as file:
        arrays = {name: file[name][:] for name in ("observations", "actions", "rewards", "terminals", "timeouts")}
    return d3rlpy.dataset.MDPDataset(**arrays, action_space=d3rlpy.ActionSpace.CONTINUOUS)


def d3rlpy_updates(algo: str, dataset: str, units: int, batch: int) -> list[Work]:
    config, options = d3rlpy_algorithm(algo, units, batch)
    data, model = d3rlpy_dataset(dataset), config(**options).create()
    model.build_with_dataset(data)

    def work() -> int:
        for _ in range(2):
            model.update(data.sample_transition_batch(batch))
        return 2

    return with_each_thread_count(work)


def d3rlpy_return(algo: str, dataset: str, env: str, training_steps: int, seed: int, eval_episodes: int) -> float:
    """The mean return after training at d3rlpy's defaults, with actions scaled to the environment's bounds."""
    import d3rlpy
    import gymnasium
    import torch

    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    game = gymnasium.make(env)
    game.reset(seed=seed)
    config, options = d3rlpy_algorithm(algo, 256, 256)
    options["action_scaler"] = d3rlpy.preprocessing.MinMaxActionScaler(game.action_space.low, game.action_space.high)
    if algo == "td3_bc":
        options["observation_scaler"] = d3rlpy.preprocessing.StandardObservationScaler()
    model, quiet = config(**options).create(), d3rlpy.logging.NoopAdapterFactory()
    model.fit(d3rlpy_dataset(dataset), training_steps, training_steps, logger_adapter=quiet, show_progress=False)
    return float(d3rlpy.metrics.evaluate_qlearning_with_environment(model, game, eval_episodes))


def tf_agents_updates(algo: str, observations: int, actions: int, units: int, batch: int) -> list[Work]:
    """Updates alone, on one fixed batch: it is charged for no sampling and no environment."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow as tf
    import tf_agents as tfa
    from tf_agents.agents.cql.cql_sac_agent import CqlSacAgent
    from tf_agents.agents.sac.tanh_normal_projection_network import TanhNormalProjectionNetwork

    seen, act = tf.TensorSpec([observations]), tfa.specs.BoundedTensorSpec([actions], tf.float32, -1, 1)
    specs, hidden, adam = (tfa.trajectories.time_step_spec(seen), act), (units, units), tf.compat.v1.train.AdamOptimizer
    critic = tfa.agents.ddpg.critic_network.CriticNetwork((seen, act), joint_fc_layer_params=hidden)
    actor = tfa.agents.ddpg.actor_network.ActorNetwork(seen, act, hidden)
    gaussian = tfa.networks.actor_distribution_network.ActorDistributionNetwork(
        seen, act, fc_layer_params=hidden, continuous_projection_net=TanhNormalProjectionNetwork
    )
    counter = {"train_step_counter": tf.Variable(0, dtype=tf.int64)}
    soft = (*specs, critic, gaussian, adam(), adam(), adam())
    agent = {
        "td3": lambda: tfa.agents.Td3Agent(
            *specs, actor, critic, adam(), adam(), actor_update_period=2, target_update_period=2, **counter
        ),
        "ddpg": lambda: tfa.agents.DdpgAgent(*specs, actor, critic, adam(), adam(), **counter),
        "sac": lambda: tfa.agents.SacAgent(*soft, **counter),
        "cql": lambda: CqlSacAgent(
            *soft,
            cql_alpha=5.0,
            num_cql_samples=15,  # of two kinds, where the others draw 10 of three
            include_critic_entropy_term=False,
            use_lagrange_cql_alpha=True,
            **counter,
        ),
        "bc": lambda: tfa.agents.BehavioralCloningAgent(*specs, actor, adam(), **counter),
    }[algo]()
    agent.initialize()
    shape = [batch] if algo == "bc" else [batch, 2]

    def values(spec: Any) -> Any:
        return tf.random.uniform([*shape, *spec.shape]) if spec.dtype.is_floating else tf.ones(shape, spec.dtype)

    experience = tf.nest.map_structure(values, agent.training_data_spec)

    def work(train: Any) -> int:
        for _ in range(2):
            train(experience).loss.numpy()
        return 2

    ways = [functools.partial(work, tf.function(agent.train))]
    ways[0]()
    try:
        work(compiled := tf.function(agent.train, jit_compile=True))
    except (tf.errors.OpError, ValueError):  # not every agent compiles
        return ways
    return [*ways, functools.partial(work, compiled)]


@functools.cache
def _ways(request: str) -> list[Work]:
    arguments = json.loads(request)
    ways = globals()[arguments.pop("function")](**arguments)
    for way in ways:
        way()
    return [max(ways, key=lambda way: _rate(way, 0.5))] if len(ways) > 1 else ways


def _rate(work: Work, seconds: float) -> float:
    done, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        done += work()
    return done / (time.perf_counter() - started)


def stable_baselines_save(rows: int, path: str) -> list[float]:
    """Seconds and bytes to save a TD3 model and a full replay buffer of HalfCheetah rows."""
    import gymnasium
    import stable_baselines3

    model = stable_baselines3.TD3("MlpPolicy", gymnasium.make("HalfCheetah-v5"), buffer_size=rows)
    for column in (
        model.replay_buffer.observations,
        model.replay_buffer.next_observations,
        model.replay_buffer.actions,
    ):
        column[:] = np.random.default_rng(0).random(column.shape)
    started = time.perf_counter()
    model.save(f"{path}/model.zip")
    model.save_replay_buffer(f"{path}/buffer.pkl")
    return [
        time.perf_counter() - started,
        sum(os.path.getsize(f"{path}/{name}") for name in ("model.zip", "buffer.pkl")),
    ]


def sbx_trained(algo: str, env: str, training_steps: int, seed: int, update_every: int = 1) -> Any:
    """A model trained with lfd's default networks, rates, noise and warm-up."""
    import gymnasium
    import sbx
    from stable_baselines3.common.noise import NormalActionNoise

    game = gymnasium.make(env)
    size = game.action_space.shape[0]
    own = {"td3": {"learning_rate": 1e-3, "action_noise": NormalActionNoise(np.zeros(size), np.full(size, 0.1))}}
    options = own.get(algo, {"target_entropy": -size / 2}) | {
        "train_freq": update_every,
        "gradient_steps": update_every,
    }
    options |= {"learning_starts": 1000, "seed": seed, "policy_kwargs": {"net_arch": [256, 256]}}
    return getattr(sbx, algo.upper())("MlpPolicy", game, **options).learn(training_steps)


def sbx_score(model: Any, episodes: int) -> float:
    from stable_baselines3.common.evaluation import evaluate_policy

    return float(evaluate_policy(model, model.env.envs[0].env, episodes)[0]) if episodes else 0.0


def sbx_return(eval_episodes: int, **training: Any) -> float:
    return sbx_score(sbx_trained(**training), eval_episodes)


def sbx_cheetah(eval_episodes: int, **training: Any) -> dict[str, Any]:
    """The final return, and the torso's pitch at each step of training."""
    model = sbx_trained(**training)
    pitches = model.replay_buffer.observations[: model.replay_buffer.pos, 0, 1]
    return {"return": sbx_score(model, eval_episodes), "pitches": pitches.tolist()}


def main() -> None:
    if cores := sys.argv[1:]:
        os.sched_setaffinity(0, map(int, cores))
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries print
    for line in sys.stdin:
        request = json.loads(line)
        if seconds := request.pop("seconds", None):
            answer = _rate(_ways(json.dumps(request))[0], seconds)
        else:
            answer = globals()[request.pop("function")](**request)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
