"""Discriminator-Actor-Critic (Kostrikov et al., 2019), with the flags of its imitation training program."""

from typing import Literal

from trainers.program import Flag, Program, needless

PROGRAM = Program(
    name="dac",
    description="Imitates demonstrations with Discriminator-Actor-Critic.",
    example="--env=Hopper-v2 --expert_dir=demos.pkl --num_expert_trajectories=4 --save_dir=runs/dac",
    fixed=lambda flags: {"algo": "dac"},
    flags={
        "env": Flag(None, "The environment. Default: the one that the demonstrations name."),
        "expert_dir": Flag(None, "The demonstrations: any dataset that lfd reads.", "dataset", required=True),
        "algo": Flag("td3", "The learner: td3 or ddpg.", "learner", Literal["td3", "ddpg"]),
        "gail_loss": Flag("airl", "The reward: airl or gail."),
        "learn_absorbing": Flag(True, "Learn the reward of the state that follows termination."),
        "num_expert_trajectories": Flag(None, "Demonstrations to draw. Default: up to 11.", type=int),
        "trajectory_size": Flag(50, "Steps to keep of a full-length demonstration."),
        "training_steps": Flag(1_000_000, "Steps in the environment."),
        "random_actions": Flag(None, "Random steps first. Default: 1000; 10000 for HalfCheetah and Ant.", type=int),
        "min_samples_to_start": Flag(1000, "Steps before learning starts."),
        "policy_updates_delay": Flag(1000, "Critic updates before the actor's first."),
        "updates_per_step": Flag(1, "Updates per step in the environment.", "utd_ratio", float),
        "batch_size": Flag(100, "Rows in a batch."),
        "actor_lr": Flag(1e-3, "The actor's first learning rate."),
        "exploration_noise": Flag(0.1, "Deviation of the noise on actions."),
        "save_interval": Flag(None, "Steps (5000) or time between commits. Default: 60s."),
        "eval_save_interval": Flag(5000, "Steps between evaluations and policy snapshots.", "eval_interval"),
        "seed": Flag(42, "The source of all randomness."),
        "use_gpu": Flag(False, "Compute on a GPU.", lambda on, flags: {"device": "gpu" if on else "cpu"}),
        "log_dir": needless("log_dir is not used: TensorBoard events are in save_dir/tb."),
        "eval_save_dir": needless("eval_save_dir is not used: snapshots are kept in the run, as save_dir@STEP."),
    },
    dropped=dict.fromkeys(["master", "ps_tasks", "task_id"], "it did nothing in the original program"),
)

if __name__ == "__main__":
    PROGRAM.main()
