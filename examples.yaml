# DDPG swings a pendulum up and holds it there.
name: pendulum-ddpg
seed: 0
env: Pendulum-v1
agent: {kind: ddpg, gamma: 0.98, lr: 1e-3, hidden: [64, 64], batch_size: 256, noise: 0.2}
buffer: {capacity: 200_000, sampler: uniform}
train: {steps: 20_000, warmup_steps: 1000}
eval: {episodes: 20, every: 5000}
---
# PPO balances a pole, with 8 envs side by side.
name: cartpole-ppo
env: {id: CartPole-v1, num_envs: 8}
agent:
  kind: ppo
  rollout_steps: 32  # for each env
  epochs: 20
  batch_size: 256
  gamma: 0.98
  gae_lambda: 0.8
  lr: 1e-3
  lr_final: 0
  clip: 0.2
  clip_final: 0
train: {steps: 100_000}
eval: {episodes: 20, every: 20_000}
---
# PPO with mixed top-k sampling: the best 20% of each rollout supply 30% of each draw.
name: cartpole-ppo-topk
env: {id: CartPole-v1, num_envs: 8}
agent:
  kind: ppo
  rollout_steps: 32  # for each env
  epochs: 20
  batch_size: 256
  gamma: 0.98
  gae_lambda: 0.8
  lr: 1e-3
  lr_final: 0
  clip: 0.2
  clip_final: 0
buffer:
  # Every CartPole step pays 1, so by reward the pool is a random fifth. Try by: advantage too.
  sampler: {kind: top_k, fraction: 0.2, ratio: 0.3, by: reward}
train: {steps: 100_000}
eval: {episodes: 20, every: 20_000}
---
# PPO on continuous actions, with normalised observations.
name: pendulum-ppo
env: {id: Pendulum-v1, num_envs: 8, normalize: true}
agent:
  kind: ppo
  rollout_steps: 256
  epochs: 10
  batch_size: 128
  gamma: 0.95
  lr: 1e-3
  lr_final: 0
train: {steps: 200_000}
eval: {episodes: 20, every: 50_000}
---
# DDPG with prioritized replay.
name: pendulum-ddpg-per
env: Pendulum-v1
agent: {kind: ddpg, gamma: 0.98, lr: 1e-3, hidden: [64, 64], batch_size: 256, noise: 0.2}
buffer:
  capacity: 200_000
  sampler: {kind: prioritized, alpha: 0.6, beta: 0.4, beta_final: 1}
train: {steps: 20_000, warmup_steps: 1000}
eval: {episodes: 20, every: 5000}
