#!/bin/bash
# Runs `lfd ARGUMENTS` until it finishes, across preemptions and time limits. Submit with lfd on the PATH:
#   sbatch lfd.sbatch train --algo=td3 --env=Hopper-v5 --save_dir=runs/hopper
#   sbatch --array=0-5 lfd.sbatch sweep sweep.yaml
#SBATCH --job-name=lfd
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@120

job=$SLURM_JOB_ID
if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
  job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  if [ "$1" = sweep ]; then set -- "$@" "--index=$SLURM_ARRAY_TASK_ID"; fi
fi

# Under srun, Slurm's warnings reach lfd itself. This shell only has to outlive its last commit.
trap : TERM
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" lfd "$@"
status=$?

# Slurm requeues a preempted job, but not one near its time limit. A cancelled job is no longer RUNNING, and stays so.
if [ $status = 75 ] && [ "$(squeue --noheader --jobs="$job" --format=%T)" = RUNNING ]; then
  scontrol requeue "$job"
fi
exit $status
