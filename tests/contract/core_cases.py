from tests.running import SMALL, TD3, require_rendering

OWN = "tests.contract.environments"
OFFLINE = SMALL | {"training_steps": 120, "eval_interval": 50, "eval_episodes": 1}
PIXELS = TD3 | {"training_steps": 60, "random_actions": 20, "cnn_channels": [4, 8], "latent_dim": 6, "batch_size": 4}
CAMERA = {
    "env": "cartpole_swingup",
    "env_kwargs": {"time_limit": 1},
    "action_repeat": 4,
    "pixels": True,
    "image_size": 16,
}


def offline(algo, **settings):
    return lambda data: OFFLINE | {"algo": algo, "dataset": data.pendulum} | settings


def drq(data):
    require_rendering()
    return PIXELS | CAMERA | {"algo": "drq", "pixel_state": True, "eval_interval": 40, "eval_episodes": 1}


def rlpd_pixels(data):
    require_rendering()
    dataset = data.recorded("cartpole-frames", **CAMERA, episodes=2)
    settings = {name: value for name, value in PIXELS.items() if name != "env"}
    return settings | {"algo": "rlpd", "pixels": True, "dataset": dataset, "num_qs": 3, "eval_interval": 0}


def exorl(data):
    dataset = data.recorded("walker", env="walker_stand", episodes=1)
    return OFFLINE | {"algo": "td3", "preset": "exorl", "dataset": dataset, "env": "walker_flip", "eval_interval": 100}


CASES = {
    "ddpg": lambda data: TD3 | {"algo": "ddpg", "utd_ratio": 0.3},
    "td3": lambda data: TD3 | {"env": "Hopper-v5", "replay_buffer_size": 100, "utd_ratio": 2},
    "sac": lambda data: (
        TD3 | {"algo": "sac", "env": "Ant-v5", "utd_ratio": 2, "eval_interval": 200, "eval_episodes": 1}
    ),
    "td3-dm_control": lambda data: TD3 | {"env": "walker_walk", "eval_interval": 200, "eval_episodes": 1},
    "td3-robotics": lambda data: TD3 | {"env": "PointMaze_UMaze-v3"},
    "td3-global-generators": lambda data: TD3 | {"env": f"{OWN}:Windy", "env_kwargs": {"radius": 0.3}},
    "td3-normalized": lambda data: (
        TD3 | {"env_wrappers": ["gymnasium.wrappers:NormalizeObservation", "gymnasium.wrappers:NormalizeReward"]}
    ),
    "dac": lambda data: (
        TD3
        | {
            "algo": "dac",
            "env": "Hopper-v5",
            "dataset": data.hopper,
            "discriminator_dims": [16, 16],
            "trajectory_size": 500,
        }
        | {"min_samples_to_start": 40, "policy_updates_delay": 30, "actor_lr_halving": 90}
    ),
    "rlpd": lambda data: (
        TD3
        | {"algo": "rlpd", "dataset": data.pendulum, "utd_ratio": 3, "num_qs": 4, "pretrain_steps": 15}
        | {"offline_ratio": 0.25, "critic_dropout": 0.1}
    ),
    "drq": drq,
    "rlpd-pixels": rlpd_pixels,
    "bc": offline("bc"),
    "td3-exorl": exorl,
    "td3_bc": offline("td3_bc"),
    "crr": offline("crr", target_update_every=9),
    "cql": offline("cql", num_action_samples=2),
    "iql": offline("iql", actor_dropout=0.1, normalize_rewards=True),
    "iql-online": offline("iql", training_steps=60, online_steps=90, update_every=4, normalize_observations=True),
}
