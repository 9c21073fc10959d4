root: sweeps/offline
cpus: 1
base:
  dataset: halfcheetah-medium.hdf5
  training_steps: 50000
  eval_interval: 5000
  eval_episodes: 10
  save_interval: 10s
grid:
  seed: [0, 1]
variants:
  bc: {algo: bc}
  td3_bc: {algo: td3_bc}
  iql: {algo: iql}
  cql: {algo: cql, training_steps: 10000, eval_interval: 1000}
