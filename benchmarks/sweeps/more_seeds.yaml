root: sweeps/more_seeds
cpus: 1
base:
  algo: sac
  env: HalfCheetah-v5
  training_steps: 100000
  eval_interval: 10000
  eval_episodes: 10
  save_interval: 10s
grid:
  seed: [3, 4, 5, 6, 7, 8, 9]
