"""ExORL (Yarats et al., 2022), with the flags of its offline training program."""

from types import SimpleNamespace
from typing import Literal

from trainers.program import Flag, Program, Settings, device, needless


def _dataset(folder: str, flags: SimpleNamespace) -> Settings:
    domain = "point_mass_maze" if flags.task.startswith("point_mass_maze") else flags.task.partition("_")[0]
    if folder == "datasets":  # by name it is looked for there first, and --download can fetch it
        return {"dataset": f"exorl/{domain}/{flags.expl_agent}"}
    return {"dataset": f"{folder.rstrip('/')}/{domain}/{flags.expl_agent}/buffer"}


PROGRAM = Program(
    name="exorl",
    description="Trains offline on exploration data, with rewards recomputed for the task.",
    example="--task=walker_walk --agent=td3_bc --expl_agent=proto --save_dir=runs/walker",
    fixed=lambda flags: {"preset": "exorl"},
    flags={
        "task": Flag("walker_walk", "The task, as DOMAIN_TASK.", "env"),
        "agent": Flag("td3", "bc, td3, td3_bc, crr or cql.", "algo", Literal["bc", "td3", "td3_bc", "crr", "cql"]),
        "expl_agent": Flag("proto", "The explorer that recorded the data.", None),
        "replay_buffer_dir": Flag("datasets", "Holds DOMAIN/EXPLORER/buffer.", _dataset),
        "replay_buffer_size": Flag(1_000_000, "Use the earliest this many transitions.", "dataset_size"),
        "batch_size": Flag(1024, "Rows in a batch."),
        "discount": Flag(
            0.99, "The discount.", lambda value, flags: {} if flags.agent == "bc" else {"discount": value}
        ),
        "num_grad_steps": Flag(500_000, "Updates.", "training_steps"),
        "eval_every_steps": Flag(10_000, "Updates between evaluations.", "eval_interval"),
        "log_every_steps": Flag(1000, "Updates between rows of metrics.", "log_interval"),
        "num_eval_episodes": Flag(10, "Episodes in an evaluation.", "eval_episodes"),
        "save_video": Flag(True, "Film each evaluation's first episode."),
        "use_tb": needless("use_tb is not needed: TensorBoard events are always written, to save_dir/tb.", bool),
        "seed": Flag(1, "The source of all randomness."),
        "device": Flag("cpu", "cpu or cuda.", device),
    },
    dropped={"replay_buffer_num_workers": "batches are drawn in the training process, so that runs repeat"},
)

if __name__ == "__main__":
    PROGRAM.main()
