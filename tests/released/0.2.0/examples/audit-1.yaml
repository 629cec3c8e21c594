data: buffer.npz
env: {id: Pendulum-v1, wrappers: [{kind: RescaleAction, min_action: -1, max_action: 1}]}
agent: td3
