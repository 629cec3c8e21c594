name: pendulum-td3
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
  kind: td3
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
  state_encoder: flat
  dropout: 0.5
  negatives: 2048
  actor_lr: null
  noise: 0.2
  noise_kind: gaussian
  noise_decay: 0.99995
  noise_floor: 0.1
  critics: 2
  policy_delay: 2
  target_noise: 0.2
  target_noise_clip: 0.5
  action_penalty: 0.0
  bc_weight: 0.0
buffer:
  capacity: 16
  n_step: 1
  sampler:
    kind: rank
    alpha: 0.7
    beta: 0.5
    beta_final: null
    refresh: 0.5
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
