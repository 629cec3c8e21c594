name: recall-ppo
env: {id: Recall-v0, import: hidden_state.py, num_envs: 16, action_mask: true}
agent: {kind: ppo, novelty: 0, memory: {size: 32, length: 11, burn_in: 11}, rollout_steps: 44, epochs: 4, batch_size: 352, lr: 3e-3, gae_lambda: 0.5, hidden: [32]}
train: {steps: 60_000}
---
name: cartpole-ppo-memory
env: {id: CartPoleNoVelocity-v1, import: hidden_state.py, num_envs: 16, normalize: true}
agent: {kind: ppo, memory: {size: 32, length: 8, burn_in: 4}, rollout_steps: 32, epochs: 10, batch_size: 256, gamma: 0.98, gae_lambda: 0.8, lr: 3e-3, lr_final: 0, hidden: [64]}
train: {steps: 100_000}
---
name: cartpole-dqn-memory
env: {id: CartPoleNoVelocity-v1, import: hidden_state.py, num_envs: 8, normalize: true}
agent: {kind: dqn, scale_rewards: false, explore_fraction: 0.1, max_grad_norm: 10, memory: {size: 32, length: 16, burn_in: 4}, batch_size: 256, lr: 3e-3, lr_final: 0, hidden: [64], layer_norm: true, target_every: 25, dueling: true, epsilon_final: 0.01}
buffer: {capacity: 30_000, n_step: 8, sampler: {kind: prioritized, beta: 0.4}}
train: {steps: 100_000, updates_per_step: 0.05}
---
name: pendulum-ppo-memory
env: {id: PendulumNoVelocity-v1, import: hidden_state.py, num_envs: 16, normalize: true}
agent: {kind: ppo, memory: {size: 32, length: 8, burn_in: 4}, rollout_steps: 128, epochs: 10, batch_size: 256, gamma: 0.95, lr: 3e-3, lr_final: 0, hidden: [64]}
train: {steps: 100_000}
---
name: pendulum-sac-memory
env: {id: PendulumNoVelocity-v1, import: hidden_state.py, num_envs: 4, normalize: true}
agent: {kind: sac, scale_rewards: false, memory: {size: 32, length: 8, burn_in: 4}, batch_size: 256, gamma: 0.98, lr: 3e-3, lr_final: 0, hidden: [64, 64], tau: 0.02}
buffer: {capacity: 50_000, n_step: 2}
train: {steps: 50_000, updates_per_step: 0.25}
