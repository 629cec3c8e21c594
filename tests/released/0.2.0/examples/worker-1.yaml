data: {path: sales.csv, map: {obs: payoff, action: price, reward: profit}}
agent: ddpg_worker
