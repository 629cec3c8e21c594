name: cartpole-ppo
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
  kind: ppo
  gamma: 0.99
  lr: 0.0003
  lr_final: null
  batch_size: 4
  hidden: [4]
  activation: tanh
  encoder: auto
  max_grad_norm: 0.5
  rollout_steps: 8
  epochs: 1
  gae_lambda: 0.95
  clip: 0.2
  clip_final: null
  entropy: 0.0
  entropy_final: null
  value_weight: 0.5
  target_kl: null
  normalize_advantages: true
  scale_rewards: true
  policy: gaussian
  std: 1.0
  angles: []
  critic_hidden: null
  head: flat
  kernel_size: 1
  mixing_heads: 0
buffer:
  sampler:
    kind: uniform
train:
  steps: 40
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
