# DDPG swings a pendulum up. To show a spec's parts, this one spells out some defaults.
name: pendulum-ddpg
seed: 0
env: Pendulum-v1
agent: {kind: ddpg, gamma: 0.99, lr: 1e-3, hidden: [64, 64], batch_size: 256, noise: 0.2}
buffer: {capacity: 1_000_000, sampler: uniform}
train: {steps: 15_000, warmup_steps: 1000}
eval: {episodes: 20, every: 5000}
---
# PPO balances a pole, with RL Zoo's settings: 8 envs side by side, and rates that fall.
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
  clip_final: 0
eval: {every: 20_000}
---
# The same task on CartPole's compiled twin, whose steps cost far less than updates do.
name: cartpole-twin
env: {id: rlbuf/CartPole-v1, num_envs: 16}
agent:
  kind: ppo
  rollout_steps: 64  # for each env
  epochs: 8
  batch_size: 256
  lr: 2e-3
  lr_final: 0
  clip_final: 0
eval: {every: 20_000}
---
# PPO with plain mixed top-k sampling: the best 20% of each rollout supply 30% of each draw.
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
  clip_final: 0
buffer:
  # Every CartPole step pays 1, so by reward the pool is a random fifth. Try by: advantage too.
  sampler: {kind: top_k, correct: false}
eval: {every: 20_000}
---
# PPO on continuous actions, with normalised observations.
name: pendulum-ppo
env: {id: Pendulum-v1, num_envs: 8, normalize: true}
agent: {kind: ppo, rollout_steps: 256, batch_size: 128, gamma: 0.95, lr: 1e-3, lr_final: 0}
train: {steps: 200_000}
eval: {every: 50_000}
---
# DDPG with prioritized replay, by its paper's rule.
name: pendulum-ddpg-per
env: Pendulum-v1
agent: {kind: ddpg, weigh_actor: false}
buffer:
  sampler: {kind: prioritized, beta: 0.4, beta_final: 1}
train: {steps: 20_000}
eval: {every: 5000}
---
# TD3: DDPG with twin critics, a delayed actor and smoothed targets.
name: pendulum-td3
env: Pendulum-v1
agent: td3
train: {steps: 20_000}
eval: {every: 5000}
---
# SAC, which tunes its own exploration.
name: pendulum-sac
env: Pendulum-v1
agent: sac
train: {steps: 15_000}
eval: {every: 5000}
---
# Double, duelling DQN with 20-step returns.
name: cartpole-dqn
env: {id: CartPole-v1, num_envs: 8}
agent:
  kind: dqn
  dueling: true
  gamma: 0.997
  lr_final: 0
  batch_size: 128
  target_every: 100
  epsilon_final: 0.1
  max_grad_norm: 10
buffer: {capacity: 100_000, n_step: 20}
train: {updates_per_step: 0.125}
eval: {every: 20_000}
---
# The same with prioritized sequence replay, by its paper's rule.
name: cartpole-dqn-pser
env: {id: CartPole-v1, num_envs: 8}
agent:
  kind: dqn
  dueling: true
  gamma: 0.997
  lr_final: 0
  batch_size: 128
  target_every: 100
  epsilon_final: 0.1
  max_grad_norm: 10
buffer: {capacity: 100_000, n_step: 20, sampler: {kind: pser, alpha: 0.5, beta: 0.5, eta: 0.7}}
train: {updates_per_step: 0.125}
eval: {every: 20_000}
---
# DQN swings a two-link arm above a line.
name: acrobot-dqn
env: {id: Acrobot-v1, num_envs: 8}
agent:
  kind: dqn
  dueling: true
  loss: huber
  gamma: 0.98
  lr: 2e-3
  lr_final: 0
  hidden: [128, 128]
  batch_size: 128
  target_every: 50
  max_grad_norm: 10
buffer: {capacity: 100_000, n_step: 5}
train: {updates_per_step: 0.25}
eval: {every: 20_000}
---
# Hindsight solves 15 bits, where the reward alone is too rare to learn from.
name: bitflip-dqn-her
env: {id: rlbuf/BitFlip-v0, kwargs: {bits: 15}, num_envs: 4}
agent:
  kind: dqn
  gamma: 0.9
  lr_final: 0
  hidden: [256]
  batch_size: 128
  target_every: 200
  max_grad_norm: 10
buffer:
  capacity: 100_000
  view: hindsight  # try --set buffer.view=null
train: {steps: 60_000, updates_per_step: 0.25}
eval: {episodes: 100, every: 10_000, metric: success_rate}
---
# DQN lands on the moon with PSER, by its paper's rule. Needs gymnasium[box2d].
name: lunarlander-dqn-pser
env: {id: LunarLander-v3, num_envs: 8, normalize: true}
agent:
  kind: dqn
  dueling: true
  lr: 2e-3
  lr_final: 0
  hidden: [128, 128]
  batch_size: 128
  target_every: 50
  epsilon_final: 0.03
  max_grad_norm: 10
buffer: {capacity: 100_000, n_step: 5, sampler: {kind: pser, alpha: 0.5, beta: 0.5, eta: 0.7}}
train: {steps: 300_000, warmup_steps: 2000, updates_per_step: 0.125}
eval: {every: 50_000}
---
# A worker learns to ask half the payoff, the best demand against one random rival.
name: duel-worker
env: {id: rlbuf/TaskMarket-v0, kwargs: {preset: duel}, num_envs: 32}
agent:
  kind: ddpg_worker
  hidden: [32, 32]
  batch_size: 512
  lr: 5e-3
  actor_lr: 1e-3
  lr_final: 0
  noise: 0.25
  noise_decay: 0.99999
buffer: {capacity: 200_000}
train: {steps: 200_000, warmup_steps: 5000, updates_per_step: 0.05}
eval: {episodes: 20_000}
log: {every: 10_000}
---
# A worker prices tasks that need three skills, against three specialists.
name: market-worker
env: {id: rlbuf/TaskMarket-v0, num_envs: 32, normalize: true}
agent: {kind: ddpg_worker, lr_final: 0, noise_decay: 0.99999}
buffer: {capacity: 200_000}
train: {steps: 200_000, warmup_steps: 5000, updates_per_step: 0.05}
eval: {episodes: 500}
log: {every: 10_000}
---
# Three workers learn against each other, each with its own networks and buffer.
name: market-workers
env:
  id: rlbuf/TaskMarket-v0
  num_envs: 32
  normalize: true
  kwargs:
    learners:
      - {abilities: [1.0, 0.5, 0.1], cost: 0.05}
      - {abilities: [0.1, 1.0, 0.5], cost: 0.05}
      - {abilities: [0.5, 0.1, 1.0], cost: 0.05}
agent: {kind: ddpg_worker, lr_final: 0, noise_decay: 0.99997}
buffer: {capacity: 20_000}  # small, since the others keep changing
train: {warmup_steps: 2000, updates_per_step: 0.04}
eval: {episodes: 500}
log: {every: 5000}
---
# Convolutional PPO with plain mixed top-k sampling aims 32 antennas at 4 users.
name: precoding-ppo-topk
env: {id: rlbuf/Precoding-v0, kwargs: {antennas: 32, users: 4}, num_envs: 64}
agent:
  kind: ppo
  policy: beta
  angles: [1]  # the second plane holds phases, for which 0 and 1 are the same
  head: shared  # one small network for every (antenna, user) cell
  hidden: [32, 32]
  critic_hidden: [16]
  activation: relu
  gamma: 0  # a precoder has no effect on the next channel
  rollout_steps: 4
  epochs: 1
  lr: 5e-3
  lr_final: 0
  entropy: 0.04  # the gradient comes from the noise, so keep some
  entropy_final: 0.02
buffer:
  sampler: {kind: top_k, correct: false}
eval: {episodes: 100}
log: {every: 5000}
---
# The same with attention across users and antennas, which learns to cancel interference.
name: precoding-ppo-mixing
env: {id: rlbuf/Precoding-v0, num_envs: 64}
agent:
  kind: ppo
  policy: beta
  angles: [1]
  head: shared
  mixing_heads: 4
  hidden: [32, 32]
  critic_hidden: [16]
  activation: relu
  gamma: 0
  rollout_steps: 4
  epochs: 1
  batch_size: 128
  lr: 3e-3
  lr_final: 0
  entropy: 0.04
  entropy_final: 0.02
train: {steps: 600_000}
eval: {episodes: 100}
log: {every: 10_000}
---
# The same with as many users as antennas, where zero-forcing can be passed.
name: precoding-ppo-crowded
env: {id: rlbuf/Precoding-v0, kwargs: {antennas: 4, users: 4}, num_envs: 64}
agent:
  kind: ppo
  policy: beta
  angles: [1]
  head: shared
  mixing_heads: 4
  hidden: [32, 32]
  critic_hidden: [16]
  activation: relu
  gamma: 0
  rollout_steps: 4
  epochs: 1
  batch_size: 128
  lr: 3e-3
  lr_final: 0
  entropy: 0.04
  entropy_final: 0.02
train: {steps: 600_000}
eval: {episodes: 100}
log: {every: 10_000}
---
# An actor-critic recommends from frames of 10 ratings. Synthetic, until you --set data.path.
name: movies-frame
data: {path: synthetic, embedding_size: 128}
agent:
  kind: ddpg
  gamma: 0.5
  bc_weight: 5
  lr: 2e-3
  lr_final: 0
  hidden: [64]
  negatives: 512
train: {updates: 800}
log: {every: 100}
---
# A GRU reads histories of up to 30 ratings, and clones the next. Synthetic too.
name: movies-sequence
data: {path: synthetic, max_history: 30, embedding_size: 128}
agent:
  kind: bc
  state_encoder: gru
  lr: 2e-3
  lr_final: 0
  hidden: [64]
  batch_size: 128
  negatives: 512
train: {updates: 800}
log: {every: 100}
---
# The default for a log: self-attention over the last 50 rows, blended with counts. Synthetic too.
name: movies-attention
data: synthetic
eval: {metric: ndcg}
---
# The same network learns from rewards, and not only from what came next. Synthetic too.
name: movies-reinforce
data: {path: synthetic, max_history: 50}
agent:
  kind: reinforce
  state_encoder: attention
  hidden: [128]
  weight_decay: 1
  lr: 5e-3
  lr_final: 0
  batch_size: 800
  negatives: 512
train: {updates: 600}
log: {every: 100}
---
# DDPG picks slates for simulated users. Synthetic, until you --set env.kwargs.log.
name: slate-ddpg
env: {id: rlbuf/SlateSession-v2, kwargs: {log: synthetic}, num_envs: 64, normalize: true}
agent:
  kind: ddpg
  gamma: 0.5
  hidden: [128, 128]
  lr: 2e-3
  actor_lr: 1e-3
  lr_final: 0
  tau: 0.05
  noise: 0.15
  noise_floor: 0.15
  action_penalty: 20  # only the vector's direction counts, so keep it from saturating
buffer: {capacity: 300_000}
train: {steps: 300_000, warmup_steps: 20_000, updates_per_step: 0.06}
eval: {episodes: 500}
log: {every: 5000}
---
# PPO does the same.
name: slate-ppo
env: {id: rlbuf/SlateSession-v2, kwargs: {log: synthetic}, num_envs: 64, normalize: true}
agent:
  kind: ppo
  gamma: 0.5  # a taste pays at once, and later rewards mostly add noise
  gae_lambda: 0.5
  rollout_steps: 32
  epochs: 4
  batch_size: 256
  lr: 1e-3
  lr_final: 0
  std: 0.2
train: {steps: 400_000}
eval: {episodes: 500}
log: {every: 5000}
---
# A search for DDPG's settings. Run it with: rlbuf sweep pendulum-sweep
name: pendulum-sweep
env: Pendulum-v1
agent: ddpg
train: {steps: 5000}
sweep:
  trials: 20
  seeds: 5  # fresh ones, to confirm the winner
  ranges:
    agent.lr: {low: 3e-4, high: 1e-2, log: true}
    agent.tau: {low: 0.002, high: 0.1, log: true}
    buffer.n_step: {low: 1, high: 5}
    buffer.sampler: [uniform, prioritized]
---
# DQN drives a taxi, and never tries an action that the env's mask forbids.
name: taxi-dqn
env: {id: Taxi-v4, num_envs: 8}
agent:
  kind: dqn
  gamma: 0.95
  lr: 2e-3
  lr_final: 0
  hidden: [64]
  batch_size: 128
  target_every: 50
  explore_fraction: 0.5
  max_grad_norm: 10
buffer: {capacity: 100_000}
train: {warmup_steps: 10_000, updates_per_step: 0.125}
---
# DQN rocks a car up a hill. Its small observations are standardised, and rewards reach 4 steps back.
name: mountaincar-dqn
env: {id: MountainCar-v0, num_envs: 8}
agent:
  kind: dqn
  lr: 2e-3
  lr_final: 0
  layer_norm: true
  target_every: 100
  epsilon: 0.1  # random steps undo the swing
  epsilon_final: 0.01
  max_grad_norm: 10
buffer: {capacity: 20_000, n_step: 4}
train: {steps: 120_000, updates_per_step: 0.125}
---
# The same with a continuous engine. Noise that drifts reaches the top.
name: mountaincar-ddpg
env: MountainCarContinuous-v0
agent:
  kind: ddpg
  lr_final: 0
  batch_size: 128
  noise_kind: ou
  noise: 1.0
  noise_floor: 0.5
buffer: {capacity: 50_000, n_step: 5}
train: {steps: 30_000, warmup_steps: 100, updates_per_step: 0.5}
---
# PPO packs a knapsack under a mask. Attention reads the items to come, however many they are.
name: knapsack-ppo
env: {id: rlbuf/Knapsack-v0, num_envs: 16}
agent:
  kind: ppo
  encoder: {kind: set_attention, size: 16}
  gamma: 1
  gae_lambda: 0.8
  rollout_steps: 64
  epochs: 4
  batch_size: 256
  lr: 3e-3
  lr_final: 0
---
# TD7 teaches a cheetah to run, in about ten minutes of one core. Needs gymnasium[mujoco].
name: cheetah-td7
env: {id: HalfCheetah-v5, normalize: false}  # as the paper
agent: {kind: td7, hidden: [64, 64], lr: 1e-3}  # the paper has 256 units and 3e-4
buffer: {sampler: {kind: lap, correct: false}}  # the paper's rule: no weights, and a Huber loss
train: {steps: 100_000, warmup_steps: 5000}
eval: {episodes: 10, every: 25_000}
---
# DQN with quantiles, layer norm, n-step returns and priorities plays Breakout. Needs minatar.
name: minatar-dqn
env:
  entry_point: minatar.gym:BaseEnv
  kwargs: {game: breakout, use_minimal_action_set: true}
  num_envs: 8
agent:
  kind: dqn
  quantiles: 16
  loss: huber  # this and beta are the papers' rules
  layer_norm: true
  encoder: cnn
  hidden: [128]
  batch_size: 32
  lr: 5e-4
  epsilon_final: 0.02
  max_grad_norm: 10
buffer: {capacity: 100_000, n_step: 3, sampler: {kind: prioritized, beta: 0.4}}
train: {steps: 500_000, warmup_steps: 5000, updates_per_step: 0.125}
eval: {episodes: 100, max_steps: 5000}
---
# Priorities find the few episodes, of thousands, in which 10 bits happened to match.
name: sparse-pser
env: {id: rlbuf/BitFlip-v0, kwargs: {bits: 10}, num_envs: 8}
agent: {kind: dqn, gamma: 0.9, lr: 3e-3, hidden: [128], batch_size: 32, target_every: 100}
buffer:
  capacity: 200_000
  sampler: pser  # try --set buffer.sampler=uniform
train: {steps: 120_000, updates_per_step: 0.125}
eval: {episodes: 40, every: 10_000, metric: success_rate}
---
# PPO crosses a frozen lake that pays only at the far side, and imitates its best crossings.
# Some seeds score 0, the default among them: docs/samplers.md has the figures.
name: sparse-ppo-imitation
env: {id: FrozenLake8x8-v1, kwargs: {is_slippery: false}, num_envs: 8}
agent:
  kind: ppo
  self_imitation: true
  rollout_steps: 128
  epochs: 4
  batch_size: 256
  lr: 1e-3
  entropy: 0.05
  novelty: 0  # so that imitation alone is at work
  normalize_advantages: false  # until a reward is found they are noise, and should stay small
train: {steps: 30_000}
