data:
  path: march.csv
  map: {obs: [weather, temperature], action: power, reward: comfort, episode: room, ends: truncated}
agent: iql
train: {updates: 3000}
