root: sweeps/warm_up
cpus: 1
base:
  algo: td3
  env: HalfCheetah-v5
  random_actions: 10000
  training_steps: 100000
  eval_interval: 10000
  eval_episodes: 10
  save_interval: 10s
grid:
  seed: [0, 1, 2]
