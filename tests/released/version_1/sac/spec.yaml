name: pendulum-sac
seed: 0
env:
  id: Pendulum-v1
  kwargs: {}
  import: []
  num_envs: 1
  workers: 0
  normalize: true
  wrappers: []
  action_bounds: null
agent:
  kind: sac
  gamma: 0.99
  lr: 0.001
  lr_final: null
  batch_size: 4
  hidden: [4]
  activation: relu
  encoder: auto
  max_grad_norm: null
  loss: mse
  tau: 0.005
  actor_lr: null
  critics: 2
  entropy: 1.0
  tune_entropy: true
  target_entropy: null
buffer:
  capacity: 16
  n_step: 1
  sampler:
    kind: top_k
    fraction: 0.2
    ratio: 0.3
    by: reward
    correct: false
  view: null
  storage: memory
train:
  steps: 40
  warmup_steps: 10
  updates_per_step: 1.0
  update_every: 1
  checkpoint_every: null
  init_from: null
  threads: 1
  device: auto
  backend: auto
eval:
  episodes: 1
  every: 20
  metric: mean_return
  max_steps: null
log:
  every: 1000
  info: []
  tensorboard: false
