name: cartpole-dqn
seed: 0
env:
  id: CartPole-v1
  kwargs: {}
  import: []
  num_envs: 1
  workers: 0
  normalize: true
  wrappers: []
  action_bounds: null
agent:
  kind: dqn
  gamma: 0.99
  lr: 0.001
  lr_final: null
  batch_size: 4
  hidden: [4]
  activation: relu
  encoder: auto
  max_grad_norm: 10.0
  loss: huber
  tau: 1.0
  target_every: 250
  double: true
  dueling: false
  epsilon: 1.0
  epsilon_final: 0.05
  explore_fraction: 0.1
buffer:
  capacity: 16
  n_step: 1
  sampler:
    kind: lap
    alpha: 0.4
  view:
    kind: frame_stack
    frames: 4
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
