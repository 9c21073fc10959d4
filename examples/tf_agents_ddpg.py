"""TF-Agents' DDPG on gym's Pendulum, in a loop that can be killed at any instant and started again.

pip install ".[tf-agents]"
TF_USE_LEGACY_KERAS=1 python examples/tf_agents_ddpg.py runs/ddpg 100
"""

import sys

import lfd  # isort: skip  (first, to set up NumPy's and TensorFlow's arithmetic)

import numpy as np
import tensorflow as tf
import tf_keras
from tf_agents.agents.ddpg import actor_network, critic_network, ddpg_agent
from tf_agents.environments import suite_gym
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import PolicyStep, trajectory
from tf_agents.utils import nest_utils


def train(save_dir: str, episodes: int, episode_steps: int = 200) -> str | None:
    tf_keras.utils.set_random_seed(0)
    env = suite_gym.load("Pendulum-v1", max_episode_steps=episode_steps)
    time_steps, actions = tensor_spec.from_spec(env.time_step_spec()), tensor_spec.from_spec(env.action_spec())
    actor = actor_network.ActorNetwork(time_steps.observation, actions, (64, 64))
    critic = critic_network.CriticNetwork((time_steps.observation, actions), joint_fc_layer_params=(64, 64))
    optimizers = [tf_keras.optimizers.Adam(1e-3), tf_keras.optimizers.Adam(1e-3)]
    agent = ddpg_agent.DdpgAgent(time_steps, actions, actor, critic, *optimizers, gamma=0.99, target_update_tau=0.01)
    agent.initialize()
    for optimizer, network in zip(optimizers, (actor, critic), strict=True):
        optimizer.build(network.trainable_variables)  # now, so that a checkpoint has somewhere to go
    buffer = TFUniformReplayBuffer(agent.collect_data_spec, batch_size=1, max_length=100_000)
    act, learn = tf.function(lambda x: actor(x[None])[0][0]), tf.function(agent.train)

    @tf.function
    def add(row: trajectory.Trajectory) -> None:
        buffer.add_batch(nest_utils.batch_nested_tensors(row))

    state = {"agent": agent, "optimizers": optimizers, "buffer": buffer}
    with lfd.Checkpointer(save_dir, save_interval=2) as checkpointer:
        for episode in checkpointer.steps(state, episodes):  # between episodes, the environment has nothing to save
            env.seed(episode)
            now, total = env.reset(), 0.0
            while not now.is_last():
                action = np.clip(act(now.observation) + np.random.normal(0, 0.2), -2, 2).astype(np.float32)
                following = env.step(action)
                add(trajectory.from_transition(now, PolicyStep(action), following))
                now, total = following, total + following.reward
            add(trajectory.from_transition(now, PolicyStep(action), env.reset()))  # marks the boundary
            for _ in range(episode_steps):
                # Sampled outside tf.function, where the generator's state can be saved.
                learn(buffer.get_next(sample_batch_size=64, num_steps=2)[0])
            print(f"episode {episode}: return {total:.0f}", flush=True)
    return checkpointer.digest


if __name__ == "__main__":
    try:
        print("digest", train(sys.argv[1], *map(int, sys.argv[2:])))
    except lfd.Error as error:
        print(error, file=sys.stderr)
        sys.exit(error.status)
