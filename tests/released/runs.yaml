# Short runs that between them use every agent, sampler, view and task, under the first release
# that could make them. What they share is in runs.py.
0.1.0:
  ddpg_ou_prioritized:
    env: {id: Pendulum-v1, kwargs: {max_episode_steps: 9}, num_envs: 2, normalize: true}
    agent: {kind: ddpg, noise_kind: ou, lr_final: 0.001, action_penalty: 0.1}
    buffer: {sampler: {kind: prioritized, beta_final: 1}, n_step: 3}
  td3_dict_memmap:
    env: {id: MineWalk-v0, import: parts.py, kwargs: {sees: dict, acts: box}, normalize: true}
    agent: {kind: td3}
    buffer: {storage: memmap}
    log: {info: [miss], every: 10}
  sac_lap_wrapped:
    env:
      id: MineWalk-v0
      import: parts.py
      kwargs: {acts: box}
      wrappers: [{kind: "scaling:Scaled", by: 3}, {kind: FrameStackObservation, stack_size: 2}]
    agent: {kind: sac}
    buffer: {sampler: lap}
  dqn_images_pser:
    env: {id: MineWalk-v0, import: parts.py, kwargs: {sees: image}}
    agent: {kind: dqn, target_every: 5}
    buffer: {sampler: pser, view: {kind: frame_stack, frames: 2}}
  dqn_hindsight_rank:
    env: {id: rlbuf/BitFlip-v0, kwargs: {bits: 3}, num_envs: 2}
    agent: {kind: dqn, dueling: true, target_every: 5}
    buffer: {sampler: rank, view: hindsight}
  ppo_mixed_actions:
    env: {id: MineWalk-v0, import: parts.py, kwargs: {sees: dict, acts: both}, normalize: true}
    agent: {kind: ppo, rollout_steps: 8, epochs: 2, entropy: 0.01, clip_final: 0.1}
  ppo_grid_top_k:
    env: {id: rlbuf/Precoding-v0, kwargs: {antennas: 3, users: 2, steps: 5}, num_envs: 2}
    agent: {kind: ppo, rollout_steps: 4, epochs: 1, policy: beta, angles: [1], head: shared, mixing_heads: 2}
    buffer: {sampler: top_k}
  worker:
    env: {id: rlbuf/TaskMarket-v0, kwargs: {tasks: 5}, num_envs: 2}
    agent: {kind: ddpg_worker}
  team:
    env: {id: rlbuf/TaskMarket-v0, kwargs: {tasks: 5, learners: 2}, num_envs: 2, normalize: true}
    agent: {kind: ddpg_worker}
    buffer: {sampler: prioritized}
  slates_ddpg:
    env: &slates
      id: rlbuf/SlateSession-v0
      kwargs: {slate_size: 2, history: 4, steps: 5}
      num_envs: 2
    agent: {kind: ddpg}
  slates_ppo:
    env: *slates
    agent: {kind: ppo, rollout_steps: 4, epochs: 1}
  saved_buffer_bc:
    data: {path: pendulum.npz}
    env: &pendulum {id: Pendulum-v1, kwargs: {max_episode_steps: 9}}
    agent: {kind: bc}
  saved_buffer_td3:
    data: {path: pendulum.npz}
    env: *pendulum
    agent: {kind: td3}
    buffer: {sampler: prioritized, n_step: 2}
  log_flat_ddpg:
    data: &log {path: ratings.csv, frame_size: 3, embedding_size: 4, held_out: 0.2, cache: false}
    agent: {kind: ddpg, negatives: 16}
    buffer: {sampler: prioritized}
  log_gru_bc:
    data: {<<: *log, max_history: 5}
    agent: {kind: bc, state_encoder: gru}
  log_own_encoder:
    data: {<<: *log, prepare: [own_step]}
    env: {import: parts.py}
    agent: {kind: bc, state_encoder: own_mean}
  own_agent:
    env: &walk {id: MineWalk-v0, import: parts.py}
    agent: {kind: own_soft}
    buffer: {sampler: {kind: own_fading, fade: 0.5}}
  own_plain_torch:
    env: *walk
    agent: {kind: own_plain}
    buffer: {sampler: own_tree}
  own_subclass:
    env: *walk
    agent: {kind: own_dqn, target_every: 5}
  own_sequences:
    env: {<<: *walk, kwargs: {acts: box}}
    agent: {kind: own_sequences}
    buffer: {view: {kind: sequence, length: 3}}
  dqn_prioritized:
    env: *walk
    agent: &dqn {kind: dqn, target_every: 5}
    buffer: {sampler: prioritized}
  sac_top_k:
    env: *pendulum
    agent: {kind: sac}
    buffer: {sampler: top_k}
0.2.0:
  td7:
    env: *pendulum
    agent: {kind: td7, target_every: 5}
  sac_memory_demonstrations:
    env: *pendulum
    agent: {kind: sac, memory: {kind: gru, size: 4, length: 2, burn_in: 1}, weight_decay: 0.01}
    buffer: {demonstrations: {path: pendulum.npz}}
  dqn_quantiles_masks:
    env: {id: rlbuf/Knapsack-v0, action_mask: true}
    agent: {kind: dqn, quantiles: 3, layer_norm: true, target_every: 5}
    buffer: {sampler: prioritized, n_step: 2, propensities: true}
  ppo_imitation_memory:
    env: *walk
    agent: {kind: ppo, rollout_steps: 8, epochs: 1, self_imitation: true, memory: {kind: lstm, size: 4, length: 2}}
  table_iql:
    data: {path: steps.csv, map: {obs: [weather, speed], action: push, reward: gain, episode: trip}}
    agent: {kind: iql}
  log_attention_reinforce:
    data: {<<: *log, max_history: 5}
    agent: {kind: reinforce, state_encoder: attention}
  own_compiled_encoder_schedule:
    env: {id: MineWalk-v0, import: [parts.py, later_parts.py]}
    agent: {kind: own_compiled, encoder: {kind: own_layer, size: 3}}
    train: {schedule: {kind: own_bursts, every: 3}}
  dqn_lap:
    env: *walk
    agent: *dqn
    buffer: {sampler: lap}
  dqn_quantiles:
    env: *walk
    agent: {<<: *dqn, quantiles: 4}
  ppo_top_k_lr_final:
    env: *pendulum
    agent: &ppo {kind: ppo, rollout_steps: 8, epochs: 2, lr_final: 0}
    buffer: {sampler: top_k}
  unmentioned_mask:
    env: {id: MineMaskedGauge-v0, import: later_parts.py}
    agent: *dqn
  large_observations:
    env: {id: MineGauge-v0, import: later_parts.py}
    agent: *ppo
  rescaled_actions:
    env: {<<: *pendulum, wrappers: [{kind: RescaleAction, min_action: -1, max_action: 1}]}
    agent: {kind: td3}
  normalized_observations:
    env: {<<: *pendulum, wrappers: [NormalizeObservation]}
    agent: {kind: ddpg}
  normalized_rewards:
    env: {<<: *pendulum, wrappers: [NormalizeReward]}
    agent: *ppo
  weight_decay_fixed_entropy:
    env: *pendulum
    agent: {kind: sac, weight_decay: 0.5, entropy: 0.05, tune_entropy: false}
  best_is_not_last:  # starts upright and still, so its scores have no noise
    env: {<<: *pendulum, reset_options: {x_init: 0, y_init: 0}}
    agent: {kind: ddpg}
    eval: {every: 10}
  default_evaluations:
    env: *pendulum
    agent: {kind: td3}
    eval: {every: null}
