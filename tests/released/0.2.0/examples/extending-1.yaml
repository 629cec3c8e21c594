env: {id: rlbuf/BlindCliffwalk-v0, kwargs: {n: 4}, import: parts.py}
agent: {kind: soft_q, gamma: 0.9, batch_size: 32}
buffer: {capacity: 2000, sampler: {kind: least_seen, fade: 0.5}}
train: {steps: 1500, warmup_steps: 300}
