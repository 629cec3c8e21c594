"""d3rlpy's IQL with the settings of one of our runs. `offline.py` starts it."""

import json
import sys
import time

import d3rlpy
import gymnasium as gym
import numpy as np
import torch
from d3rlpy import preprocessing

torch.set_num_threads(1)
name, agent, seed, updates, episode_seeds = json.loads(sys.argv[2])
rows, env = np.load(sys.argv[1]), gym.make(name)
d3rlpy.seed(seed)
network = d3rlpy.models.VectorEncoderFactory(agent["hidden"])
iql = d3rlpy.algos.IQLConfig(
    batch_size=agent["batch_size"], gamma=agent["gamma"], tau=agent["tau"],
    actor_learning_rate=agent["lr"], critic_learning_rate=agent["lr"],
    actor_encoder_factory=network, critic_encoder_factory=network, value_encoder_factory=network,
    expectile=agent["expectile"], weight_temp=agent["inverse_temperature"],
    max_weight=agent["max_weight"], observation_scaler=preprocessing.StandardObservationScaler(),
    action_scaler=preprocessing.MinMaxActionScaler(env.action_space.low, env.action_space.high),
    reward_scaler=preprocessing.MultiplyRewardScaler(agent["reward_scale"]),
).create()  # fmt: skip
dataset = d3rlpy.dataset.MDPDataset(*rows.values())
quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
iql.fit(dataset, 1, 1, **quiet)  # fits the scalers, which is not timed
began = time.perf_counter()
iql.fit(dataset, updates - 1, updates - 1, **quiet)
seconds, total = time.perf_counter() - began, 0.0
for episode_seed in episode_seeds:
    obs, is_over = env.reset(seed=episode_seed)[0], False
    while not is_over:
        obs, reward, *ends, _ = env.step(iql.predict(obs[None])[0])
        total, is_over = total + float(reward), any(ends)
print(json.dumps({"mean_return": total / len(episode_seeds), "seconds": seconds}))
