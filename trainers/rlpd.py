"""RLPD (Ball et al., 2023), with the flags of its programs for pixels and for states."""

from types import SimpleNamespace

from lfd.envs.settings import control_task
from trainers.program import Flag, Program, Settings

_VD4RL_REPEAT = 2
_ENSEMBLE = {"num_qs": 10, "num_min_qs": 2, "critic_layer_norm": True}
_NO_ENSEMBLE = {"num_qs": 2, "num_min_qs": None, "critic_layer_norm": False, "backup_entropy": True}


def _repeat(flags: SimpleNamespace) -> int:
    return flags.action_repeat or (_VD4RL_REPEAT if control_task(flags.env_name) else 1)


def _task(flags: SimpleNamespace) -> Settings:
    """As in the original, the default is the plain baseline: DrQ on a dm_control task, SAC on a D4RL name."""
    if not (task := control_task(flags.env_name)):
        shift = {"reward_shift": -1} if "antmaze" in flags.env_name.lower() else {}
        data = {"dataset": flags.dataset_path, "env": flags.env_name} if flags.dataset_path else {}
        return {"algo": "rlpd", "preset": "sac", "dataset": flags.env_name, **data, **shift}
    name = "_".join(task)
    inside = f"{name}/{flags.dataset_level}/{flags.image_size or 64}px"
    return {
        "algo": "rlpd",
        "preset": "drq",
        "pixels": True,
        "env": name,
        "dataset": f"{flags.dataset_path.rstrip('/')}/main/{inside}" if flags.dataset_path else f"vd4rl/{inside}",
        "action_repeat": _repeat(flags),
    }


PROGRAM = Program(
    name="rlpd",
    description="Trains online with prior data: from pixels on V-D4RL, or from states on D4RL.\n"
    "Without --config it is the plain baseline, DrQ or SAC.",
    example="--env_name=cheetah-run-v0 --config=pixels --config.num_qs=10 --save_dir=runs/cheetah",
    fixed=_task,
    flags={
        "env_name": Flag("cheetah-run-v0", "DOMAIN-TASK-v0 for pixels, or a D4RL name for states.", None),
        "dataset_level": Flag("expert", "random, medium_replay, medium, medium_expert or expert.", None),
        "dataset_path": Flag(None, "V-D4RL's root (default: ~/.vd4rl); for states, the dataset itself.", None),
        "dataset_size": Flag(None, "Use only the first this many transitions.", type=int),
        "offline_ratio": Flag(0.5, "Share of each batch from the dataset."),
        "utd_ratio": Flag(None, "Critic updates per step. Default: 1, or the preset's.", type=float),
        "batch_size": Flag(256, "Rows in a batch."),
        "max_steps": Flag(
            None,
            "Simulator steps, counting repeats. Default: 500000 from pixels, 1000000 from states.",
            lambda steps, flags: {"training_steps": steps // _repeat(flags)},
            int,
            low=0,
        ),
        "start_training": Flag(None, "Random steps first. Default: 1000; from states, 10000.", "random_actions", int),
        "replay_buffer_size": Flag(None, "Newest online steps to sample from. Default: 1000000.", type=int),
        "image_size": Flag(None, "A frame's side in pixels. Default: 64.", type=int),
        "num_stack": Flag(None, "Frames in an observation. Default: 3.", "frame_stack", int),
        "action_repeat": Flag(None, "Simulator steps per action. Default: V-D4RL's 2.", type=int, low=1),
        "eval_episodes": Flag(10, "Episodes in an evaluation."),
        "eval_interval": Flag(5000, "Agent steps between evaluations."),
        "log_interval": Flag(1000, "Agent steps between rows of metrics."),
        "save_video": Flag(False, "Film each evaluation's first episode."),
        "project_name": Flag(None, "Send metrics to this Weights & Biases project.", "wandb_project"),
        "tqdm": Flag(True, "Show progress.", "progress"),
        "seed": Flag(42, "The source of all randomness."),
    },
    dropped={"memory_efficient_replay_buffer": "each frame is always stored once"},
    configs={
        "sac_config": _NO_ENSEMBLE,
        "drq_config": _NO_ENSEMBLE,
        "rlpd_config": _ENSEMBLE,
        "rlpd_pixels_config": _ENSEMBLE | {"num_min_qs": 1, "backup_entropy": False},
    },
    config_names={
        "init_temperature": "initial_temperature",
        "temp_lr": "temperature_lr",
        "cnn_features": "cnn_channels",
        "critic_dropout_rate": "critic_dropout",
        "use_pnorm": "unit_features",
        "use_critic_resnet": "critic_residual",
    },
)

if __name__ == "__main__":
    PROGRAM.main()
