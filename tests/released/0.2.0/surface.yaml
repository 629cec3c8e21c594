names:
  rlbuf.buffers.LAP(): [alpha=0.4, reset_every=0]
  rlbuf.buffers.LAP, bases (at least): [Sampler]
  rlbuf.buffers.PSER(): [alpha=0.5, beta=0.5, eps=1e-06, rho=0.4, window=5, eta=0.7, mode='max', '*',
    beta_final=None, initial='max']
  rlbuf.buffers.PSER, bases (at least): [Prioritized, Sampler]
  rlbuf.buffers.Batch(): [obs, action, reward, discount, next_obs, terminated, truncated, weight, ids,
    extras]
  rlbuf.buffers.Buffer(): [capacity, sampler=None, n_step=1, gamma=0.99, seed=None, '*', view=None, storage='memory',
    directory=None, dtypes=None]
  rlbuf.buffers.Field(): [name, shape, dtype]
  rlbuf.buffers.FormatError, bases (at least): [ValueError, Exception, BaseException]
  rlbuf.buffers.FrameStack(): [frames=4]
  rlbuf.buffers.Hindsight(): [strategy='future', ratio=0.8, compute_reward=None, compute_terminated=None]
  rlbuf.buffers.History(): [length=10, table=<factory>]
  rlbuf.buffers.Prioritized(): [alpha=0.6, beta=0.4, eps=1e-06, '*', beta_final=None, initial='max']
  rlbuf.buffers.Prioritized, bases (at least): [Sampler]
  rlbuf.buffers.Rank(): [alpha=0.7, beta=0.5, refresh=0.5, '*', beta_final=None]
  rlbuf.buffers.Rank, bases (at least): [Sampler]
  rlbuf.buffers.Sampler(): []
  rlbuf.buffers.Schema(): [obs, action, extras]
  rlbuf.buffers.Sequence(): [length=16]
  rlbuf.buffers.Steps(): [obs, action, reward, next_obs, terminated, truncated, stream, extras=<factory>]
  rlbuf.buffers.SumTree(): [capacity]
  rlbuf.buffers.TopK(): [fraction=0.2, ratio=0.3, by='reward', correct=False]
  rlbuf.buffers.TopK, bases (at least): [Sampler]
  rlbuf.buffers.Uniform(): []
  rlbuf.buffers.Uniform, bases (at least): [Sampler]
  rlbuf.buffers.Window(): [length=16, burn_in=8, stored_state=True]
  rlbuf.buffers.Window, bases (at least): [Sequence]
  rlbuf.agents.BC(): [settings, context]
  rlbuf.agents.BC, bases (at least): [Agent]
  rlbuf.agents.DDPG(): [settings, context]
  rlbuf.agents.DDPG, bases (at least): [Agent]
  rlbuf.agents.DQN(): [settings, context]
  rlbuf.agents.DQN, bases (at least): [Agent]
  rlbuf.agents.IQL(): [settings, context]
  rlbuf.agents.IQL, bases (at least): [Agent]
  rlbuf.agents.PPO(): [settings, context]
  rlbuf.agents.PPO, bases (at least): [Agent]
  rlbuf.agents.SAC(): [settings, context]
  rlbuf.agents.SAC, bases (at least): [Agent]
  rlbuf.agents.TD3(): [settings, context]
  rlbuf.agents.TD3, bases (at least): [DDPG, Agent]
  rlbuf.agents.TD7(): [settings, context]
  rlbuf.agents.TD7, bases (at least): [Agent]
  rlbuf.agents.Agent(): [settings, context]
  rlbuf.agents.Context(): [observation_space, action_space, rng=<factory>, normalize=False, device='cpu',
    fast=True, catalog=None, lookups=<factory>, observations=<class 'rlbuf.agents.spaces.observations.Observations'>,
    networks=<class 'rlbuf.agents.networks.Networks'>, has_masks=False, propensities=False]
  rlbuf.agents.DDPGWorker(): [settings, context]
  rlbuf.agents.DDPGWorker, bases (at least): [Agent]
  rlbuf.agents.Encoder(): [space=None]
  rlbuf.agents.Head(): []
  rlbuf.agents.LogSettings(): ['*', gamma=0.99, lr=0.001, lr_final=None, lr_schedule='linear', batch_size=256,
    'hidden=[64, 64]', activation='relu', encoder='auto', channels='auto', layer_norm=False, weight_decay=0.0,
    max_grad_norm=None, state_encoder='flat', dropout=0.5, negatives=2048]
  rlbuf.agents.LogSettings, bases (at least): [Settings]
  rlbuf.agents.Networks(): [settings, observations, actions, rng, device, fast]
  rlbuf.agents.Policy(): [agent]
  rlbuf.agents.Report(): [losses, errors=None, stop=False]
  rlbuf.agents.SetAttention(): [space, entities='entities', present='present', size=32, heads=2]
  rlbuf.agents.SetAttention, bases (at least): [Encoder]
  rlbuf.agents.Settings(): ['*', gamma=0.99, lr=0.001, lr_final=None, lr_schedule='linear', batch_size=256,
    'hidden=[64, 64]', activation='relu', encoder='auto', channels='auto', layer_norm=False, weight_decay=0.0,
    max_grad_norm=None]
  rlbuf.agents.StateEncoder(): [length, width]
  rlbuf.agents.Target(): [source]
  rlbuf.agents.compiled(): [update]
  rlbuf.agents.regression_loss(): [errors, weight, kind='mse']
  rlbuf.agents.with_cloning(): [loss, batch, losses, errors]
  rlbuf.training.Callback(): []
  rlbuf.training.InputError, bases (at least): [ValueError, Exception, BaseException]
  rlbuf.training.Policy(): [agent, observation_space, frames, mask_key=None]
  rlbuf.training.Problem(): [observation_space, action_space, seats=1, tables=<factory>, facts=<factory>]
  rlbuf.training.Purpose, bases (at least): [int]
  rlbuf.training.RunError, bases (at least): [RuntimeError, Exception, BaseException]
  rlbuf.training.Schedule(): [spec, agent, buffer]
  rlbuf.training.Section(): []
  rlbuf.training.Task(): [spec]
  rlbuf.training.Worker(): [task_size, '*', low=0.0, high=1.0, sampler='uniform', capacity=100000, warmup=100,
    normalize=False, seed=None, '**settings']
  rlbuf.training.estimate(): [policy, data, '*', changes=(), stochastic=False, gamma=1.0, trust=False]
  rlbuf.training.evaluate(): [checkpoint, env_fn=None, '*', episodes=None, seed=None, changes=(), trust=False,
    stochastic=False, record=None]
  rlbuf.training.load_policy(): [checkpoint, '*', trust=False, device=None, changes=()]
  rlbuf.training.register(): [name]
  rlbuf.training.train(): [spec, env_fn=None, callbacks=(), '*', out=None, name=None, changes=(), overwrite=False,
    stop_after=None, trust=False]
  rlbuf_cli.Callback(): []
  rlbuf_cli.InputError, bases (at least): [ValueError, Exception, BaseException]
  rlbuf_cli.Policy(): [agent, observation_space, frames, mask_key=None]
  rlbuf_cli.RunError, bases (at least): [RuntimeError, Exception, BaseException]
  rlbuf_cli.Worker(): [task_size, '*', low=0.0, high=1.0, sampler='uniform', capacity=100000, warmup=100,
    normalize=False, seed=None, '**settings']
  rlbuf_cli.evaluate(): [checkpoint, env_fn=None, '*', episodes=None, seed=None, changes=(), trust=False,
    stochastic=False, record=None]
  rlbuf_cli.load_policy(): [checkpoint, '*', trust=False, device=None, changes=()]
  rlbuf_cli.log_buffers(): [path, '*', sampler='uniform', n_step=1, gamma=0.99, seed=0, '**data']
  rlbuf_cli.register(): [name]
  rlbuf_cli.train(): [spec, env_fn=None, callbacks=(), '*', out=None, name=None, changes=(), overwrite=False,
    stop_after=None, trust=False]
members:
  Buffer.__len__(): []
  Buffer.add(): [obs=None, action=None, reward=None, next_obs=None, terminated=False, truncated=False,
    stream=0, extras=None]
  Buffer.extend(): [obs=None, action=None, reward=None, next_obs=None, terminated=False, truncated=False,
    stream=None, extras=None]
  Buffer.add_step(): [obs=None, action=None, reward=None, next_obs=None, terminated=None, truncated=None,
    info=None, autoreset=None, extras=None]
  Buffer.cut(): [stream]
  Buffer.sample(): [batch_size, beta=None]
  Buffer.epoch(): [batch_size]
  Buffer.get(): [ids]
  Buffer.steps(): []
  Buffer.ids: true
  Buffer.update(): [ids, errors]
  Buffer.dropped_updates: true
  Buffer.probabilities(): []
  Buffer.annotate(): ['**columns']
  Buffer.clear(): []
  Buffer.save(): [path]
  Buffer.load(): [path, '*', sampler=None, view=None, storage=None, directory=None]
  Buffer.sampler: true
  Buffer.capacity: true
  Buffer.n_step: true
  Buffer.gamma: true
  Buffer.notes: true
  Batch.__len__(): []
  Batch.obs: true
  Batch.action: true
  Batch.reward: true
  Batch.next_obs: true
  Batch.terminated: true
  Batch.truncated: true
  Batch.extras: true
  Batch.discount: true
  Batch.weight: true
  Batch.ids: true
  Batch.to_torch(): [device='cpu']
  Steps.__len__(): []
  Steps.obs: true
  Steps.action: true
  Steps.reward: true
  Steps.next_obs: true
  Steps.terminated: true
  Steps.truncated: true
  Steps.extras: true
  Steps.stream: true
  SumTree.set(): [indices, masses]
  SumTree.get(): [indices]
  SumTree.locate(): [points]
  SumTree.total: true
  Sampler.start(): []
  Sampler.add(): [slots]
  Sampler.update(): [slots, errors]
  Sampler.probabilities(): []
  Sampler.draw(): [count, beta]
  Sampler.state(): []
  Sampler.restore(): [state]
  Sampler.uses_errors: true
  Sampler.follows_links: true
  Sampler.rows: true
  Sampler.rng: true
  Sampler.rows.__len__(): []
  Sampler.rows.capacity: true
  Sampler.rows.read(): [name, slots]
  Sampler.rows.predecessors(): [slots, length]
  Sampler.rows.successors(): [slots, length]
  Agent.Settings: true
  Agent.build(): []
  Agent.choose(): [obs, explore, mask=None]
  Agent.learn(): [batch]
  Agent.greedy(): [obs, mask=None]
  Agent.network(): [outputs, extra_inputs=0, hidden=None]
  Agent.optimizer(): ['*parts', lr=None, eps=1e-08]
  Agent.tensors(): [batch]
  Agent.normal(): ['*shape']
  Agent.settings: true
  Agent.actions: true
  Agent.rng: true
  Agent.progress: true
  Agent.takes_sequences: true
  Agent.actions.choices: true
  Agent.actions.require_discrete(): [who]
  Agent.network.forward(): [obs, extra=None, frozen=False]
  Agent.network.infer(): [obs]
  Agent.network.parameters(): [recurse=True]
  Agent.optimizer.minimize(): [loss, unless=None]
  Target.forward(): ['*inputs', '**options']
  Target.follow(): [tau]
  Report.losses: true
  Report.errors: true
  Worker.demand(): [task, explore=True]
  Worker.report(): [task, demand, reward]
  Worker.learn(): [updates=1]
  Worker.save(): [path]
  Worker.load(): [path, seat=None]
  Policy.__call__(): [obs, mask=None, stochastic=False]
  Policy.batch(): [obs, mask=None, stochastic=False]
  Policy.reset(): [ended=None]
  Policy.value(): [obs, mask=None]
  Policy.observation_space: true
  Callback.on_log(): [line]
  Callback.on_validation(): [step, result]
  Callback.on_eval(): [step, result]
  Callback.on_checkpoint(): [step, path]
commands:
  rlbuf, optional (at least): [--version]
  rlbuf --version: {takes: nothing, default: 'False'}
  rlbuf train, optional (at least): [argument 1, --name, --set, --seed, --out, --overwrite, --resume,
    --stop-after, --cluster, --send, --trust, --json]
  rlbuf train argument 1: {takes: one, default: null}
  rlbuf train --name: {takes: one, default: null}
  rlbuf train --set: {takes: many, default: null}
  rlbuf train --seed: {takes: one, default: null}
  rlbuf train --out: {takes: one, default: null}
  rlbuf train --overwrite: {takes: nothing, default: 'False'}
  rlbuf train --resume: {takes: one, default: null}
  rlbuf train --stop-after: {takes: one, default: null}
  rlbuf train --cluster: {takes: one, default: null}
  rlbuf train --send: {takes: many, default: null}
  rlbuf train --trust: {takes: nothing, default: 'False'}
  rlbuf train --json: {takes: nothing, default: 'False'}
  rlbuf eval, optional (at least): [--episodes, --seed, --video, --record, --stochastic, --set, --trust,
    --json]
  rlbuf eval argument 1: {takes: one, default: null}
  rlbuf eval --episodes: {takes: one, default: null}
  rlbuf eval --seed: {takes: one, default: null}
  rlbuf eval --video: {takes: one, default: null}
  rlbuf eval --record: {takes: one, default: null}
  rlbuf eval --stochastic: {takes: nothing, default: 'False'}
  rlbuf eval --set: {takes: many, default: null}
  rlbuf eval --trust: {takes: nothing, default: 'False'}
  rlbuf eval --json: {takes: nothing, default: 'False'}
  rlbuf inspect, optional (at least): [--check, --set, --map, --bounds, --episode, --plot, --json]
  rlbuf inspect argument 1: {takes: one, default: null}
  rlbuf inspect --check: {takes: nothing, default: 'False'}
  rlbuf inspect --set: {takes: many, default: null}
  rlbuf inspect --map: {takes: many, default: null}
  rlbuf inspect --bounds: {takes: one, default: null}
  rlbuf inspect --episode: {takes: one, default: null}
  rlbuf inspect --plot: {takes: one, default: null}
  rlbuf inspect --json: {takes: nothing, default: 'False'}
  rlbuf estimate, optional (at least): [--stochastic, --gamma, --set, --trust, --json]
  rlbuf estimate argument 1: {takes: one, default: null}
  rlbuf estimate --data: {takes: one, default: null}
  rlbuf estimate --stochastic: {takes: nothing, default: 'False'}
  rlbuf estimate --gamma: {takes: one, default: '1.0'}
  rlbuf estimate --set: {takes: many, default: null}
  rlbuf estimate --trust: {takes: nothing, default: 'False'}
  rlbuf estimate --json: {takes: nothing, default: 'False'}
  rlbuf act, optional (at least): [--set, --trust, --json]
  rlbuf act argument 1: {takes: one, default: null}
  rlbuf act --input: {takes: one, default: null}
  rlbuf act --out: {takes: one, default: null}
  rlbuf act --set: {takes: many, default: null}
  rlbuf act --trust: {takes: nothing, default: 'False'}
  rlbuf act --json: {takes: nothing, default: 'False'}
  rlbuf compare, optional (at least): [--name, --vary, --seeds, --set, --jobs, --cluster, --send, --out,
    --json]
  rlbuf compare argument 1: {takes: many, default: null}
  rlbuf compare --name: {takes: many, default: null}
  rlbuf compare --vary: {takes: many, default: null}
  rlbuf compare --seeds: {takes: one, default: '5'}
  rlbuf compare --set: {takes: many, default: null}
  rlbuf compare --jobs: {takes: one, default: null}
  rlbuf compare --cluster: {takes: one, default: null}
  rlbuf compare --send: {takes: many, default: null}
  rlbuf compare --out: {takes: one, default: null}
  rlbuf compare --json: {takes: nothing, default: 'False'}
  rlbuf report, optional (at least): [--out, --json]
  rlbuf report argument 1: {takes: many, default: null}
  rlbuf report --out: {takes: one, default: null}
  rlbuf report --json: {takes: nothing, default: 'False'}
  rlbuf sweep, optional (at least): [--name, --trials, --seeds, --set, --jobs, --cluster, --send, --out,
    --json]
  rlbuf sweep argument 1: {takes: one, default: null}
  rlbuf sweep --name: {takes: one, default: null}
  rlbuf sweep --trials: {takes: one, default: null}
  rlbuf sweep --seeds: {takes: one, default: null}
  rlbuf sweep --set: {takes: many, default: null}
  rlbuf sweep --jobs: {takes: one, default: null}
  rlbuf sweep --cluster: {takes: one, default: null}
  rlbuf sweep --send: {takes: many, default: null}
  rlbuf sweep --out: {takes: one, default: null}
  rlbuf sweep --json: {takes: nothing, default: 'False'}
  rlbuf plot, optional (at least): [--out, --key, --smooth, --json]
  rlbuf plot argument 1: {takes: many, default: null}
  rlbuf plot --out: {takes: one, default: plot.png}
  rlbuf plot --key: {takes: many, default: null}
  rlbuf plot --smooth: {takes: one, default: null}
  rlbuf plot --json: {takes: nothing, default: 'False'}
  rlbuf export, optional (at least): [--format, -k, --scores, --map, --trust, --json]
  rlbuf export argument 1: {takes: one, default: null}
  rlbuf export --out: {takes: one, default: null}
  rlbuf export --format: {takes: one, default: null}
  rlbuf export -k: {takes: one, default: '10'}
  rlbuf export --scores: {takes: nothing, default: 'False'}
  rlbuf export --map: {takes: many, default: null}
  rlbuf export --trust: {takes: nothing, default: 'False'}
  rlbuf export --json: {takes: nothing, default: 'False'}
  rlbuf recommend, optional (at least): [--user, --history, --history-file, --all, --out, -k, --allow,
    --exclude, --scores, --titles, --set, --trust, --json]
  rlbuf recommend argument 1: {takes: one, default: null}
  rlbuf recommend --user: {takes: one, default: null}
  rlbuf recommend --history: {takes: one, default: null}
  rlbuf recommend --history-file: {takes: one, default: null}
  rlbuf recommend --all: {takes: nothing, default: 'False'}
  rlbuf recommend --out: {takes: one, default: null}
  rlbuf recommend -k: {takes: one, default: '10'}
  rlbuf recommend --allow: {takes: one, default: null}
  rlbuf recommend --exclude: {takes: one, default: null}
  rlbuf recommend --scores: {takes: nothing, default: 'False'}
  rlbuf recommend --titles: {takes: one, default: null}
  rlbuf recommend --set: {takes: many, default: null}
  rlbuf recommend --trust: {takes: nothing, default: 'False'}
  rlbuf recommend --json: {takes: nothing, default: 'False'}
  rlbuf simulate, optional (at least): [--sessions, --explore, --out, --seed, --set, --trust, --json]
  rlbuf simulate argument 1: {takes: one, default: null}
  rlbuf simulate --sessions: {takes: one, default: '500'}
  rlbuf simulate --explore: {takes: one, default: '0.0'}
  rlbuf simulate --out: {takes: one, default: null}
  rlbuf simulate --seed: {takes: one, default: '0'}
  rlbuf simulate --set: {takes: many, default: null}
  rlbuf simulate --trust: {takes: nothing, default: 'False'}
  rlbuf simulate --json: {takes: nothing, default: 'False'}
  rlbuf init, optional (at least): [argument 1, --env, --agent, --from-zoo, --import, --set, --json]
  rlbuf init argument 1: {takes: one, default: null}
  rlbuf init --env: {takes: one, default: null}
  rlbuf init --agent: {takes: one, default: null}
  rlbuf init --from-zoo: {takes: one, default: null}
  rlbuf init --import: {takes: many, default: null}
  rlbuf init --set: {takes: many, default: null}
  rlbuf init --json: {takes: nothing, default: 'False'}
  rlbuf list, optional (at least): [argument 1, --import, --json]
  rlbuf list argument 1: {takes: one, default: null}
  rlbuf list --import: {takes: many, default: null}
  rlbuf list --json: {takes: nothing, default: 'False'}
parts:
  ddpg: true
  ddpg.gamma: 0.99
  ddpg.lr: 0.001
  ddpg.lr_final: null
  ddpg.lr_schedule: linear
  ddpg.batch_size: 256
  ddpg.hidden: [64, 64]
  ddpg.activation: relu
  ddpg.encoder: auto
  ddpg.channels: auto
  ddpg.layer_norm: false
  ddpg.weight_decay: 0.0
  ddpg.max_grad_norm: null
  ddpg.loss: mse
  ddpg.tau: 0.005
  ddpg.state_encoder: flat
  ddpg.dropout: 0.5
  ddpg.negatives: 2048
  ddpg.actor_lr: null
  ddpg.noise: 0.2
  ddpg.noise_kind: gaussian
  ddpg.noise_decay: 0.99995
  ddpg.noise_floor: 0.1
  ddpg.critics: 1
  ddpg.policy_delay: 1
  ddpg.target_noise: 0.0
  ddpg.target_noise_clip: 0.5
  ddpg.action_penalty: 0.0
  ddpg.bc_weight: 0.0
  td3: true
  td3.gamma: 0.99
  td3.lr: 0.001
  td3.lr_final: null
  td3.lr_schedule: linear
  td3.batch_size: 256
  td3.hidden: [64, 64]
  td3.activation: relu
  td3.encoder: auto
  td3.channels: auto
  td3.layer_norm: false
  td3.weight_decay: 0.0
  td3.max_grad_norm: null
  td3.loss: mse
  td3.tau: 0.005
  td3.state_encoder: flat
  td3.dropout: 0.5
  td3.negatives: 2048
  td3.actor_lr: null
  td3.noise: 0.2
  td3.noise_kind: gaussian
  td3.noise_decay: 0.99995
  td3.noise_floor: 0.1
  td3.critics: 2
  td3.policy_delay: 2
  td3.target_noise: 0.2
  td3.target_noise_clip: 0.5
  td3.action_penalty: 0.0
  td3.bc_weight: 0.0
  td7: true
  td7.gamma: 0.99
  td7.lr: 0.0003
  td7.lr_final: null
  td7.lr_schedule: linear
  td7.batch_size: 256
  td7.hidden: [256, 256]
  td7.activation: elu
  td7.encoder: auto
  td7.channels: auto
  td7.layer_norm: false
  td7.weight_decay: 0.0
  td7.max_grad_norm: null
  td7.loss: huber
  td7.noise: 0.1
  td7.target_noise: 0.2
  td7.target_noise_clip: 0.5
  td7.policy_delay: 2
  td7.target_every: 250
  td7.bc_weight: 0.0
  sac: true
  sac.gamma: 0.99
  sac.lr: 0.001
  sac.lr_final: null
  sac.lr_schedule: linear
  sac.batch_size: 256
  sac.hidden: [64, 64]
  sac.activation: relu
  sac.encoder: auto
  sac.channels: auto
  sac.layer_norm: false
  sac.weight_decay: 0.0
  sac.max_grad_norm: null
  sac.loss: mse
  sac.tau: 0.005
  sac.memory: null
  sac.actor_lr: null
  sac.critics: 2
  sac.entropy: 1.0
  sac.tune_entropy: true
  sac.target_entropy: null
  dqn: true
  dqn.gamma: 0.99
  dqn.lr: 0.001
  dqn.lr_final: null
  dqn.lr_schedule: linear
  dqn.batch_size: 64
  dqn.hidden: [64, 64]
  dqn.activation: relu
  dqn.encoder: auto
  dqn.channels: auto
  dqn.layer_norm: false
  dqn.weight_decay: 0.0
  dqn.max_grad_norm: 10.0
  dqn.loss: mse
  dqn.tau: 1.0
  dqn.memory: null
  dqn.target_every: 250
  dqn.double: true
  dqn.dueling: false
  dqn.quantiles: 1
  dqn.epsilon: 1.0
  dqn.epsilon_final: 0.05
  dqn.explore_fraction: 0.1
  ppo: true
  ppo.gamma: 0.99
  ppo.lr: 0.0003
  ppo.lr_final: null
  ppo.lr_schedule: linear
  ppo.batch_size: 64
  ppo.hidden: [64, 64]
  ppo.activation: tanh
  ppo.encoder: auto
  ppo.channels: auto
  ppo.layer_norm: false
  ppo.weight_decay: 0.0
  ppo.max_grad_norm: 0.5
  ppo.memory: null
  ppo.rollout_steps: 1024
  ppo.epochs: 10
  ppo.gae_lambda: 0.95
  ppo.clip: 0.2
  ppo.clip_final: null
  ppo.entropy: 0.0
  ppo.entropy_final: null
  ppo.value_weight: 0.5
  ppo.target_kl: null
  ppo.normalize_advantages: true
  ppo.scale_rewards: true
  ppo.policy: gaussian
  ppo.std: 1.0
  ppo.angles: []
  ppo.critic_hidden: null
  ppo.head: flat
  ppo.kernel_size: 1
  ppo.mixing_heads: 0
  ppo.self_imitation: null
  ddpg_worker: true
  ddpg_worker.gamma: 0.0
  ddpg_worker.lr: 0.003
  ddpg_worker.lr_final: null
  ddpg_worker.lr_schedule: linear
  ddpg_worker.batch_size: 256
  ddpg_worker.hidden: [64, 64]
  ddpg_worker.activation: tanh
  ddpg_worker.encoder: auto
  ddpg_worker.channels: auto
  ddpg_worker.layer_norm: false
  ddpg_worker.weight_decay: 0.0
  ddpg_worker.max_grad_norm: null
  ddpg_worker.loss: mse
  ddpg_worker.actor_lr: 0.0003
  ddpg_worker.noise: 0.3
  ddpg_worker.noise_decay: 0.99995
  ddpg_worker.noise_floor: 0.05
  ddpg_worker.standardize: true
  ddpg_worker.band_penalty: 5.0
  bc: true
  bc.gamma: 0.99
  bc.lr: 0.001
  bc.lr_final: null
  bc.lr_schedule: linear
  bc.batch_size: 256
  bc.hidden: [64, 64]
  bc.activation: relu
  bc.encoder: auto
  bc.channels: auto
  bc.layer_norm: false
  bc.weight_decay: 0.0
  bc.max_grad_norm: null
  bc.state_encoder: flat
  bc.dropout: 0.5
  bc.negatives: 2048
  iql: true
  iql.gamma: 0.99
  iql.lr: 0.001
  iql.lr_final: null
  iql.lr_schedule: linear
  iql.batch_size: 256
  iql.hidden: [64, 64]
  iql.activation: relu
  iql.encoder: auto
  iql.channels: auto
  iql.layer_norm: false
  iql.weight_decay: 0.0
  iql.max_grad_norm: null
  iql.loss: mse
  iql.tau: 0.005
  iql.expectile: 0.7
  iql.inverse_temperature: 3.0
  iql.max_weight: 100.0
  iql.reward_scale: null
  reinforce: true
  reinforce.gamma: 0.9
  reinforce.lr: 0.001
  reinforce.lr_final: null
  reinforce.lr_schedule: linear
  reinforce.batch_size: 256
  reinforce.hidden: [64, 64]
  reinforce.activation: relu
  reinforce.encoder: auto
  reinforce.channels: auto
  reinforce.layer_norm: false
  reinforce.weight_decay: 0.0
  reinforce.max_grad_norm: null
  reinforce.state_encoder: flat
  reinforce.dropout: 0.5
  reinforce.negatives: 2048
  reinforce.top_k: null
  reinforce.max_weight: 20.0
  reinforce.fit_propensities: null
  uniform: true
  prioritized: true
  prioritized.alpha: 0.6
  prioritized.beta: 0.4
  prioritized.beta_final: null
  prioritized.eps: 1.0e-06
  prioritized.initial: max
  pser: true
  pser.alpha: 0.5
  pser.beta: 0.5
  pser.beta_final: null
  pser.eps: 1.0e-06
  pser.initial: max
  pser.rho: 0.4
  pser.window: 5
  pser.eta: 0.7
  pser.mode: max
  lap: true
  lap.alpha: 0.4
  lap.reset_every: 0
  rank: true
  rank.alpha: 0.7
  rank.beta: 0.5
  rank.beta_final: null
  rank.refresh: 0.5
  top_k: true
  top_k.fraction: 0.2
  top_k.ratio: 0.3
  top_k.by: reward
  top_k.correct: false
  sequence: true
  sequence.length: 16
  frame_stack: true
  frame_stack.frames: 4
  hindsight: true
  hindsight.strategy: future
  hindsight.ratio: 0.8
  BC.lr_schedule, choices (at least): [linear, cosine]
  BC.activation, choices (at least): [relu, tanh]
  BC.encoder, choices (at least): [auto, mlp, cnn]
  BC.channels, choices (at least): [auto, first, last, short_last]
  DDPG.lr_schedule, choices (at least): [linear, cosine]
  DDPG.activation, choices (at least): [relu, tanh]
  DDPG.encoder, choices (at least): [auto, mlp, cnn]
  DDPG.channels, choices (at least): [auto, first, last, short_last]
  DDPG.loss, choices (at least): [mse, huber]
  DDPG.noise_kind, choices (at least): [gaussian, ou]
  DQN.lr_schedule, choices (at least): [linear, cosine]
  DQN.activation, choices (at least): [relu, tanh]
  DQN.encoder, choices (at least): [auto, mlp, cnn]
  DQN.channels, choices (at least): [auto, first, last, short_last]
  DQN.loss, choices (at least): [mse, huber]
  IQL.lr_schedule, choices (at least): [linear, cosine]
  IQL.activation, choices (at least): [relu, tanh]
  IQL.encoder, choices (at least): [auto, mlp, cnn]
  IQL.channels, choices (at least): [auto, first, last, short_last]
  IQL.loss, choices (at least): [mse, huber]
  PPO.lr_schedule, choices (at least): [linear, cosine]
  PPO.activation, choices (at least): [relu, tanh]
  PPO.encoder, choices (at least): [auto, mlp, cnn]
  PPO.channels, choices (at least): [auto, first, last, short_last]
  PPO.policy, choices (at least): [gaussian, tanh, beta]
  PPO.head, choices (at least): [flat, shared]
  PPO.kernel_size, choices (at least): [1, 3, 5, 7]
  SAC.lr_schedule, choices (at least): [linear, cosine]
  SAC.activation, choices (at least): [relu, tanh]
  SAC.encoder, choices (at least): [auto, mlp, cnn]
  SAC.channels, choices (at least): [auto, first, last, short_last]
  SAC.loss, choices (at least): [mse, huber]
  TD3.lr_schedule, choices (at least): [linear, cosine]
  TD3.activation, choices (at least): [relu, tanh]
  TD3.encoder, choices (at least): [auto, mlp, cnn]
  TD3.channels, choices (at least): [auto, first, last, short_last]
  TD3.loss, choices (at least): [mse, huber]
  TD3.noise_kind, choices (at least): [gaussian, ou]
  TD7.lr_schedule, choices (at least): [linear, cosine]
  TD7.activation, choices (at least): [elu, relu, tanh]
  TD7.encoder, choices (at least): [auto, mlp, cnn]
  TD7.channels, choices (at least): [auto, first, last, short_last]
  TD7.loss, choices (at least): [mse, huber]
  Agent.lr_schedule, choices (at least): [linear, cosine]
  Agent.activation, choices (at least): [relu, tanh]
  Agent.encoder, choices (at least): [auto, mlp, cnn]
  Agent.channels, choices (at least): [auto, first, last, short_last]
  DDPGWorker.lr_schedule, choices (at least): [linear, cosine]
  DDPGWorker.activation, choices (at least): [relu, tanh]
  DDPGWorker.encoder, choices (at least): [auto, mlp, cnn]
  DDPGWorker.channels, choices (at least): [auto, first, last, short_last]
  DDPGWorker.loss, choices (at least): [mse, huber]
  rlbuf/BlindCliffwalk-v0(): [n=10]
  rlbuf/BitFlip-v0(): [bits=15]
  rlbuf/Knapsack-v0(): [items=12]
  rlbuf/TaskMarket-v0(): [preset='market', tasks=None, skills=None, payoff=None, learners=None, rivals=None,
    render_mode=None]
  rlbuf/TaskMarket-v0 has a vector env: true
  rlbuf/Precoding-v0(): [antennas=32, users=4, snr_db=10.0, channel='rayleigh', k_factor=None, reward='sum_rate',
    mismatch=0.0, steps=20, render_mode=None]
  rlbuf/Precoding-v0 has a vector env: true
  rlbuf/SlateSession-v0(): [log='synthetic', user_features=None, item_features=None, reading=None, held_out=0.2,
    slate_size=6, history=12, steps=30, patience=4.0, action_mode='vector', weights=None, render_mode=None]
  rlbuf/SlateSession-v0 has a vector env: true
  rlbuf/SlateSession-v1(): [log='synthetic', user_features=None, item_features=None, reading=None, held_out=0.2,
    slate_size=6, history=12, steps=30, patience=4.0, '*', action_mode='item_by_item', weights=None, render_mode=None]
  rlbuf/SlateSession-v1 has a vector env: true
  examples (at least): [pendulum-ddpg, cartpole-ppo, cartpole-ppo-topk, pendulum-ppo, pendulum-ddpg-per,
    pendulum-td3, pendulum-sac, cartpole-dqn, cartpole-dqn-pser, acrobot-dqn, bitflip-dqn-her, lunarlander-dqn-pser,
    duel-worker, market-worker, market-workers, precoding-ppo-topk, precoding-ppo-mixing, precoding-ppo-crowded,
    movies-frame, movies-sequence, movies-attention, movies-reinforce, slate-ddpg, slate-ppo, pendulum-sweep,
    taxi-dqn, mountaincar-dqn, mountaincar-ddpg, knapsack-ppo, cheetah-td7, minatar-dqn, sparse-pser,
    sparse-ppo-imitation]
settings:
  name, on env: pendulum-ddpg
  seed, on env: 0
  env.id, on env: Pendulum-v1
  env.kwargs, on env: {}
  env.import, on env: []
  env.num_envs, on env: 1
  env.workers, on env: 0
  env.normalize, on env: false
  env.wrappers, on env: []
  env.action_bounds, on env: null
  agent.kind, on env: ddpg
  agent.gamma, on env: 0.99
  agent.lr, on env: 0.001
  agent.lr_final, on env: null
  agent.batch_size, on env: 256
  agent.hidden, on env: [64, 64]
  agent.activation, on env: relu
  agent.encoder, on env: auto
  agent.max_grad_norm, on env: null
  agent.loss, on env: mse
  agent.tau, on env: 0.005
  agent.state_encoder, on env: flat
  agent.dropout, on env: 0.5
  agent.negatives, on env: 2048
  agent.actor_lr, on env: null
  agent.noise, on env: 0.2
  agent.noise_kind, on env: gaussian
  agent.noise_decay, on env: 0.99995
  agent.noise_floor, on env: 0.1
  agent.critics, on env: 1
  agent.policy_delay, on env: 1
  agent.target_noise, on env: 0.0
  agent.target_noise_clip, on env: 0.5
  agent.action_penalty, on env: 0.0
  agent.bc_weight, on env: 0.0
  buffer.capacity, on env: 1000000
  buffer.n_step, on env: 1
  buffer.sampler.kind, on env: uniform
  buffer.view, on env: null
  buffer.storage, on env: memory
  train.steps, on env: 100000
  train.warmup_steps, on env: 1000
  train.updates_per_step, on env: 1.0
  train.update_every, on env: 1
  train.checkpoint_every, on env: null
  train.init_from, on env: null
  train.threads, on env: 1
  train.device, on env: auto
  train.backend, on env: auto
  eval.episodes, on env: 20
  eval.every, on env: 0
  eval.share, on env: 0.05
  eval.metric, on env: mean_return
  eval.max_steps, on env: null
  log.every, on env: 1000
  log.info, on env: []
  log.tensorboard, on env: false
  cluster.collectors, on env: null
  cluster.block_steps, on env: 100
  cluster.max_lag, on env: 1
  name, on buffer: pendulum-td3
  seed, on buffer: 0
  env.id, on buffer: ''
  env.kwargs, on buffer: {}
  env.import, on buffer: []
  env.num_envs, on buffer: 1
  env.workers, on buffer: 0
  env.normalize, on buffer: false
  env.wrappers, on buffer: []
  env.action_bounds, on buffer: null
  data.path, on buffer: pendulum.npz
  data.map, on buffer: {}
  agent.kind, on buffer: td3
  agent.gamma, on buffer: 0.99
  agent.lr, on buffer: 0.001
  agent.lr_final, on buffer: null
  agent.batch_size, on buffer: 256
  agent.hidden, on buffer: [64, 64]
  agent.activation, on buffer: relu
  agent.encoder, on buffer: auto
  agent.max_grad_norm, on buffer: null
  agent.loss, on buffer: mse
  agent.tau, on buffer: 0.005
  agent.state_encoder, on buffer: flat
  agent.dropout, on buffer: 0.5
  agent.negatives, on buffer: 2048
  agent.actor_lr, on buffer: null
  agent.noise, on buffer: 0.2
  agent.noise_kind, on buffer: gaussian
  agent.noise_decay, on buffer: 0.99995
  agent.noise_floor, on buffer: 0.1
  agent.critics, on buffer: 2
  agent.policy_delay, on buffer: 2
  agent.target_noise, on buffer: 0.2
  agent.target_noise_clip, on buffer: 0.5
  agent.action_penalty, on buffer: 0.0
  agent.bc_weight, on buffer: 1.0
  buffer.n_step, on buffer: 1
  buffer.sampler.kind, on buffer: uniform
  buffer.view, on buffer: null
  buffer.storage, on buffer: memory
  train.updates, on buffer: 2000
  train.checkpoint_every, on buffer: null
  train.init_from, on buffer: null
  train.threads, on buffer: 1
  train.device, on buffer: auto
  train.backend, on buffer: auto
  eval.episodes, on buffer: 20
  eval.every, on buffer: 0
  eval.metric, on buffer: mean_return
  eval.max_steps, on buffer: null
  log.every, on buffer: 1000
  log.info, on buffer: []
  log.tensorboard, on buffer: false
  name, on log: ratings-bc
  seed, on log: 0
  env.import, on log: []
  data.path, on log: ratings.csv
  data.map, on log: {}
  data.columns, on log: {}
  data.separator, on log: null
  data.header, on log: null
  data.decimal, on log: null
  data.date_format, on log: null
  data.duplicates, on log: drop
  data.prepare, on log: []
  data.positive, on log: null
  data.reward, on log: null
  data.split, on log: users
  data.seed, on log: null
  data.held_out, on log: 0.1
  data.min_history, on log: 1
  data.frame_size, on log: 10
  data.max_history, on log: null
  data.embeddings, on log: null
  data.embedding_size, on log: 64
  data.cache, on log: true
  agent.kind, on log: bc
  agent.gamma, on log: 0.99
  agent.lr, on log: 0.001
  agent.lr_final, on log: null
  agent.batch_size, on log: 256
  agent.hidden, on log: [64, 64]
  agent.activation, on log: relu
  agent.encoder, on log: auto
  agent.max_grad_norm, on log: null
  agent.state_encoder, on log: flat
  agent.dropout, on log: 0.5
  agent.negatives, on log: 2048
  buffer.n_step, on log: 1
  buffer.sampler.kind, on log: uniform
  buffer.view, on log: null
  buffer.storage, on log: memory
  train.updates, on log: 2000
  train.checkpoint_every, on log: null
  train.init_from, on log: null
  train.threads, on log: 1
  train.device, on log: auto
  train.backend, on log: auto
  eval.every, on log: 0
  eval.metric, on log: hit_rate
  eval.k, on log: 10
  eval.max_cases, on log: null
  log.every, on log: 1000
  log.info, on log: []
  log.tensorboard, on log: false
  sweep.ranges: {}
  sweep.trials: 30
  sweep.seeds: 5
  sweep.prune: true
printed_about_runs:
  train on an env (at least): [backend, backend.reason, backend.update, best_step, eval, eval.episodes,
    eval.mean_length, eval.mean_return, eval.returns, eval.std_return, eval.success_rate, findings, finished,
    run_dir, seconds, steps, steps_per_second, stopped_early, updates]
  metrics on an env (at least): [buffer/beta, buffer/fill, buffer/rows, buffer/sample_age, episode/is_success,
    episode/length, episode/return, episode/success_rate, eval/episodes, eval/mean_length, eval/mean_return,
    eval/std_return, eval/success_rate, eval/validation_mean_return, loss/q, step, time/seconds, time/steps_per_second,
    train/epsilon, train/grad_norm, train/q, train/realized_return, train/td_error, updates]
  eval on an env (at least): [agent, checkpoint, env, episodes, mean_length, mean_return, returns, seed,
    std_return, step, success_rate]
  inspect a run on an env (at least): [capacity, checkpoint, checkpoint.agent, checkpoint.bytes, checkpoint.eval,
    checkpoint.eval.episodes, checkpoint.eval.mean_length, checkpoint.eval.mean_return, checkpoint.eval.returns,
    checkpoint.eval.std_return, checkpoint.eval.success_rate, checkpoint.findings, checkpoint.format,
    checkpoint.imports, checkpoint.kind, checkpoint.path, checkpoint.resumable, checkpoint.rlbuf, checkpoint.step,
    checkpoint.trained_on, checkpoint.updates, checkpoint.weights, checkpoint.weights.q.mlp.0.bias, checkpoint.weights.q.mlp.0.weight,
    checkpoint.weights.q.mlp.1.bias, checkpoint.weights.q.mlp.1.weight, checkpoint.weights.target_q.network.mlp.0.bias,
    checkpoint.weights.target_q.network.mlp.0.weight, checkpoint.weights.target_q.network.mlp.1.bias,
    checkpoint.weights.target_q.network.mlp.1.weight, endings, endings.open, endings.terminated, endings.truncated,
    episodes, fields, fields.action, fields.action.bytes, fields.action.dtype, fields.action.max, fields.action.mean,
    fields.action.min, fields.action.shape, fields.action.std, fields.next_obs/achieved_goal, fields.next_obs/achieved_goal.bytes,
    fields.next_obs/achieved_goal.dtype, fields.next_obs/achieved_goal.max, fields.next_obs/achieved_goal.mean,
    fields.next_obs/achieved_goal.min, fields.next_obs/achieved_goal.shape, fields.next_obs/achieved_goal.std,
    fields.next_obs/desired_goal, fields.next_obs/desired_goal.bytes, fields.next_obs/desired_goal.dtype,
    fields.next_obs/desired_goal.max, fields.next_obs/desired_goal.mean, fields.next_obs/desired_goal.min,
    fields.next_obs/desired_goal.shape, fields.next_obs/desired_goal.std, fields.next_obs/observation,
    fields.next_obs/observation.bytes, fields.next_obs/observation.dtype, fields.next_obs/observation.max,
    fields.next_obs/observation.mean, fields.next_obs/observation.min, fields.next_obs/observation.shape,
    fields.next_obs/observation.std, fields.obs/achieved_goal, fields.obs/achieved_goal.bytes, fields.obs/achieved_goal.dtype,
    fields.obs/achieved_goal.max, fields.obs/achieved_goal.mean, fields.obs/achieved_goal.min, fields.obs/achieved_goal.shape,
    fields.obs/achieved_goal.std, fields.obs/desired_goal, fields.obs/desired_goal.bytes, fields.obs/desired_goal.dtype,
    fields.obs/desired_goal.max, fields.obs/desired_goal.mean, fields.obs/desired_goal.min, fields.obs/desired_goal.shape,
    fields.obs/desired_goal.std, fields.obs/observation, fields.obs/observation.bytes, fields.obs/observation.dtype,
    fields.obs/observation.max, fields.obs/observation.mean, fields.obs/observation.min, fields.obs/observation.shape,
    fields.obs/observation.std, fields.reward, fields.reward.bytes, fields.reward.dtype, fields.reward.max,
    fields.reward.mean, fields.reward.min, fields.reward.shape, fields.reward.std, fields.stream, fields.stream.bytes,
    fields.stream.dtype, fields.stream.max, fields.stream.mean, fields.stream.min, fields.stream.shape,
    fields.stream.std, fields.terminated, fields.terminated.bytes, fields.terminated.dtype, fields.terminated.max,
    fields.terminated.mean, fields.terminated.min, fields.terminated.shape, fields.terminated.std, fields.truncated,
    fields.truncated.bytes, fields.truncated.dtype, fields.truncated.max, fields.truncated.mean, fields.truncated.min,
    fields.truncated.shape, fields.truncated.std, findings, first_id, gamma, histograms, histograms.Actions,
    histograms.Actions.counts, histograms.Actions.edges, 'histograms.Chance of being drawn, times uniform',
    'histograms.Chance of being drawn, times uniform.counts', 'histograms.Chance of being drawn, times
      uniform.edges', histograms.Episode lengths, histograms.Episode lengths.counts, histograms.Episode
      lengths.edges, histograms.Episode returns, histograms.Episode returns.counts, histograms.Episode
      returns.edges, histograms.Rewards, histograms.Rewards.counts, histograms.Rewards.edges, kind, lengths,
    lengths.count, lengths.max, lengths.mean, lengths.min, lengths.std, memory, memory.bytes, memory.file_bytes,
    n_step, names, path, priorities, priorities.effective_rows, priorities.max, priorities.min, returns,
    returns.count, returns.max, returns.mean, returns.min, returns.std, rows, sampler, sampler.alpha,
    sampler.beta, sampler.beta_final, sampler.kind, sampler.refresh, source, streams, view, view.kind,
    view.ratio, view.strategy]
  inspect a checkpoint on an env (at least): [agent, bytes, eval, eval.episodes, eval.mean_length, eval.mean_return,
    eval.returns, eval.std_return, eval.success_rate, findings, format, imports, kind, path, resumable,
    rlbuf, step, trained_on, updates, weights, weights.q.mlp.0.bias, weights.q.mlp.0.weight, weights.q.mlp.1.bias,
    weights.q.mlp.1.weight, weights.target_q.network.mlp.0.bias, weights.target_q.network.mlp.0.weight,
    weights.target_q.network.mlp.1.bias, weights.target_q.network.mlp.1.weight]
  train on a log (at least): [backend, backend.reason, backend.update, best_step, eval, eval.baselines,
    eval.baselines.ease, eval.baselines.ease.by_history, eval.baselines.ease.by_history.1-4, eval.baselines.ease.by_history.1-4.cases,
    eval.baselines.ease.by_history.1-4.hit_rate, eval.baselines.ease.by_history.1-4.ndcg, eval.baselines.ease.by_history.10-19,
    eval.baselines.ease.by_history.10-19.cases, eval.baselines.ease.by_history.10-19.hit_rate, eval.baselines.ease.by_history.10-19.ndcg,
    eval.baselines.ease.by_history.5-9, eval.baselines.ease.by_history.5-9.cases, eval.baselines.ease.by_history.5-9.hit_rate,
    eval.baselines.ease.by_history.5-9.ndcg, eval.baselines.ease.by_popularity, eval.baselines.ease.by_popularity.common,
    eval.baselines.ease.by_popularity.common.cases, eval.baselines.ease.by_popularity.common.hit_rate,
    eval.baselines.ease.by_popularity.common.ndcg, eval.baselines.ease.by_popularity.middle, eval.baselines.ease.by_popularity.middle.cases,
    eval.baselines.ease.by_popularity.middle.hit_rate, eval.baselines.ease.by_popularity.middle.ndcg,
    eval.baselines.ease.by_popularity.rare, eval.baselines.ease.by_popularity.rare.cases, eval.baselines.ease.by_popularity.rare.hit_rate,
    eval.baselines.ease.by_popularity.rare.ndcg, eval.baselines.ease.coverage, eval.baselines.ease.diversity,
    eval.baselines.ease.hit_rate, eval.baselines.ease.liked, eval.baselines.ease.liked.hit_rate, eval.baselines.ease.liked.ndcg,
    eval.baselines.ease.ndcg, eval.baselines.ease.reward_hit_rate, eval.baselines.ease.settings, eval.baselines.ease.settings.l2,
    eval.baselines.ease.settings.recency, eval.baselines.item_knn, eval.baselines.item_knn.by_history,
    eval.baselines.item_knn.by_history.1-4, eval.baselines.item_knn.by_history.1-4.cases, eval.baselines.item_knn.by_history.1-4.hit_rate,
    eval.baselines.item_knn.by_history.1-4.ndcg, eval.baselines.item_knn.by_history.10-19, eval.baselines.item_knn.by_history.10-19.cases,
    eval.baselines.item_knn.by_history.10-19.hit_rate, eval.baselines.item_knn.by_history.10-19.ndcg,
    eval.baselines.item_knn.by_history.5-9, eval.baselines.item_knn.by_history.5-9.cases, eval.baselines.item_knn.by_history.5-9.hit_rate,
    eval.baselines.item_knn.by_history.5-9.ndcg, eval.baselines.item_knn.by_popularity, eval.baselines.item_knn.by_popularity.common,
    eval.baselines.item_knn.by_popularity.common.cases, eval.baselines.item_knn.by_popularity.common.hit_rate,
    eval.baselines.item_knn.by_popularity.common.ndcg, eval.baselines.item_knn.by_popularity.middle, eval.baselines.item_knn.by_popularity.middle.cases,
    eval.baselines.item_knn.by_popularity.middle.hit_rate, eval.baselines.item_knn.by_popularity.middle.ndcg,
    eval.baselines.item_knn.by_popularity.rare, eval.baselines.item_knn.by_popularity.rare.cases, eval.baselines.item_knn.by_popularity.rare.hit_rate,
    eval.baselines.item_knn.by_popularity.rare.ndcg, eval.baselines.item_knn.coverage, eval.baselines.item_knn.diversity,
    eval.baselines.item_knn.hit_rate, eval.baselines.item_knn.liked, eval.baselines.item_knn.liked.hit_rate,
    eval.baselines.item_knn.liked.ndcg, eval.baselines.item_knn.ndcg, eval.baselines.item_knn.reward_hit_rate,
    eval.baselines.popular, eval.baselines.popular.by_history, eval.baselines.popular.by_history.1-4,
    eval.baselines.popular.by_history.1-4.cases, eval.baselines.popular.by_history.1-4.hit_rate, eval.baselines.popular.by_history.1-4.ndcg,
    eval.baselines.popular.by_history.10-19, eval.baselines.popular.by_history.10-19.cases, eval.baselines.popular.by_history.10-19.hit_rate,
    eval.baselines.popular.by_history.10-19.ndcg, eval.baselines.popular.by_history.5-9, eval.baselines.popular.by_history.5-9.cases,
    eval.baselines.popular.by_history.5-9.hit_rate, eval.baselines.popular.by_history.5-9.ndcg, eval.baselines.popular.by_popularity,
    eval.baselines.popular.by_popularity.common, eval.baselines.popular.by_popularity.common.cases, eval.baselines.popular.by_popularity.common.hit_rate,
    eval.baselines.popular.by_popularity.common.ndcg, eval.baselines.popular.by_popularity.middle, eval.baselines.popular.by_popularity.middle.cases,
    eval.baselines.popular.by_popularity.middle.hit_rate, eval.baselines.popular.by_popularity.middle.ndcg,
    eval.baselines.popular.by_popularity.rare, eval.baselines.popular.by_popularity.rare.cases, eval.baselines.popular.by_popularity.rare.hit_rate,
    eval.baselines.popular.by_popularity.rare.ndcg, eval.baselines.popular.coverage, eval.baselines.popular.diversity,
    eval.baselines.popular.hit_rate, eval.baselines.popular.liked, eval.baselines.popular.liked.hit_rate,
    eval.baselines.popular.liked.ndcg, eval.baselines.popular.ndcg, eval.baselines.popular.reward_hit_rate,
    eval.baselines.recency_knn, eval.baselines.recency_knn.by_history, eval.baselines.recency_knn.by_history.1-4,
    eval.baselines.recency_knn.by_history.1-4.cases, eval.baselines.recency_knn.by_history.1-4.hit_rate,
    eval.baselines.recency_knn.by_history.1-4.ndcg, eval.baselines.recency_knn.by_history.10-19, eval.baselines.recency_knn.by_history.10-19.cases,
    eval.baselines.recency_knn.by_history.10-19.hit_rate, eval.baselines.recency_knn.by_history.10-19.ndcg,
    eval.baselines.recency_knn.by_history.5-9, eval.baselines.recency_knn.by_history.5-9.cases, eval.baselines.recency_knn.by_history.5-9.hit_rate,
    eval.baselines.recency_knn.by_history.5-9.ndcg, eval.baselines.recency_knn.by_popularity, eval.baselines.recency_knn.by_popularity.common,
    eval.baselines.recency_knn.by_popularity.common.cases, eval.baselines.recency_knn.by_popularity.common.hit_rate,
    eval.baselines.recency_knn.by_popularity.common.ndcg, eval.baselines.recency_knn.by_popularity.middle,
    eval.baselines.recency_knn.by_popularity.middle.cases, eval.baselines.recency_knn.by_popularity.middle.hit_rate,
    eval.baselines.recency_knn.by_popularity.middle.ndcg, eval.baselines.recency_knn.by_popularity.rare,
    eval.baselines.recency_knn.by_popularity.rare.cases, eval.baselines.recency_knn.by_popularity.rare.hit_rate,
    eval.baselines.recency_knn.by_popularity.rare.ndcg, eval.baselines.recency_knn.coverage, eval.baselines.recency_knn.diversity,
    eval.baselines.recency_knn.hit_rate, eval.baselines.recency_knn.liked, eval.baselines.recency_knn.liked.hit_rate,
    eval.baselines.recency_knn.liked.ndcg, eval.baselines.recency_knn.ndcg, eval.baselines.recency_knn.reward_hit_rate,
    eval.baselines.recency_knn.settings, eval.baselines.recency_knn.settings.backward, eval.baselines.recency_knn.settings.damping,
    eval.baselines.recency_knn.settings.distance, eval.baselines.recency_knn.settings.evenness, eval.baselines.recency_knn.settings.recency,
    eval.by_history, eval.by_history.1-4, eval.by_history.1-4.cases, eval.by_history.1-4.hit_rate, eval.by_history.1-4.ndcg,
    eval.by_history.10-19, eval.by_history.10-19.cases, eval.by_history.10-19.hit_rate, eval.by_history.10-19.ndcg,
    eval.by_history.5-9, eval.by_history.5-9.cases, eval.by_history.5-9.hit_rate, eval.by_history.5-9.ndcg,
    eval.by_popularity, eval.by_popularity.common, eval.by_popularity.common.cases, eval.by_popularity.common.hit_rate,
    eval.by_popularity.common.ndcg, eval.by_popularity.middle, eval.by_popularity.middle.cases, eval.by_popularity.middle.hit_rate,
    eval.by_popularity.middle.ndcg, eval.by_popularity.rare, eval.by_popularity.rare.cases, eval.by_popularity.rare.hit_rate,
    eval.by_popularity.rare.ndcg, eval.cases, eval.cases_before_sampling, eval.coverage, eval.diversity,
    eval.findings, eval.hit_rate, eval.k, eval.lead, eval.lead.baseline, eval.lead.hit_rate, eval.lead.hit_rate.interval,
    eval.lead.hit_rate.value, eval.lead.ndcg, eval.lead.ndcg.interval, eval.lead.ndcg.value, eval.liked,
    eval.liked.hit_rate, eval.liked.ndcg, eval.liked_cases, eval.loss, eval.ndcg, eval.repeat_cases, eval.repeats,
    eval.reward_hit_rate, eval.synthetic, eval.unknown_item_cases, findings, finished, run_dir, seconds,
    steps, steps_per_second, stopped_early, updates]
  metrics on a log (at least): [buffer/beta, buffer/fill, buffer/rows, eval/cases, eval/cases_before_sampling,
    eval/coverage, eval/diversity, eval/hit_rate, eval/k, eval/liked_cases, eval/loss, eval/ndcg, eval/repeat_cases,
    eval/reward_hit_rate, eval/unknown_item_cases, eval/validation_hit_rate, eval/validation_loss, loss/actor,
    loss/cloning, loss/critic, step, time/seconds, time/steps_per_second, train/actor_grad_norm, train/critic_grad_norm,
    train/q, train/realized_return, train/td_error, updates]
  eval on a log (at least): [agent, baselines, baselines.ease, baselines.ease.by_history, baselines.ease.by_history.1-4,
    baselines.ease.by_history.1-4.cases, baselines.ease.by_history.1-4.hit_rate, baselines.ease.by_history.1-4.ndcg,
    baselines.ease.by_history.10-19, baselines.ease.by_history.10-19.cases, baselines.ease.by_history.10-19.hit_rate,
    baselines.ease.by_history.10-19.ndcg, baselines.ease.by_history.5-9, baselines.ease.by_history.5-9.cases,
    baselines.ease.by_history.5-9.hit_rate, baselines.ease.by_history.5-9.ndcg, baselines.ease.by_popularity,
    baselines.ease.by_popularity.common, baselines.ease.by_popularity.common.cases, baselines.ease.by_popularity.common.hit_rate,
    baselines.ease.by_popularity.common.ndcg, baselines.ease.by_popularity.middle, baselines.ease.by_popularity.middle.cases,
    baselines.ease.by_popularity.middle.hit_rate, baselines.ease.by_popularity.middle.ndcg, baselines.ease.by_popularity.rare,
    baselines.ease.by_popularity.rare.cases, baselines.ease.by_popularity.rare.hit_rate, baselines.ease.by_popularity.rare.ndcg,
    baselines.ease.coverage, baselines.ease.diversity, baselines.ease.hit_rate, baselines.ease.liked,
    baselines.ease.liked.hit_rate, baselines.ease.liked.ndcg, baselines.ease.ndcg, baselines.ease.reward_hit_rate,
    baselines.ease.settings, baselines.ease.settings.l2, baselines.ease.settings.recency, baselines.item_knn,
    baselines.item_knn.by_history, baselines.item_knn.by_history.1-4, baselines.item_knn.by_history.1-4.cases,
    baselines.item_knn.by_history.1-4.hit_rate, baselines.item_knn.by_history.1-4.ndcg, baselines.item_knn.by_history.10-19,
    baselines.item_knn.by_history.10-19.cases, baselines.item_knn.by_history.10-19.hit_rate, baselines.item_knn.by_history.10-19.ndcg,
    baselines.item_knn.by_history.5-9, baselines.item_knn.by_history.5-9.cases, baselines.item_knn.by_history.5-9.hit_rate,
    baselines.item_knn.by_history.5-9.ndcg, baselines.item_knn.by_popularity, baselines.item_knn.by_popularity.common,
    baselines.item_knn.by_popularity.common.cases, baselines.item_knn.by_popularity.common.hit_rate, baselines.item_knn.by_popularity.common.ndcg,
    baselines.item_knn.by_popularity.middle, baselines.item_knn.by_popularity.middle.cases, baselines.item_knn.by_popularity.middle.hit_rate,
    baselines.item_knn.by_popularity.middle.ndcg, baselines.item_knn.by_popularity.rare, baselines.item_knn.by_popularity.rare.cases,
    baselines.item_knn.by_popularity.rare.hit_rate, baselines.item_knn.by_popularity.rare.ndcg, baselines.item_knn.coverage,
    baselines.item_knn.diversity, baselines.item_knn.hit_rate, baselines.item_knn.liked, baselines.item_knn.liked.hit_rate,
    baselines.item_knn.liked.ndcg, baselines.item_knn.ndcg, baselines.item_knn.reward_hit_rate, baselines.popular,
    baselines.popular.by_history, baselines.popular.by_history.1-4, baselines.popular.by_history.1-4.cases,
    baselines.popular.by_history.1-4.hit_rate, baselines.popular.by_history.1-4.ndcg, baselines.popular.by_history.10-19,
    baselines.popular.by_history.10-19.cases, baselines.popular.by_history.10-19.hit_rate, baselines.popular.by_history.10-19.ndcg,
    baselines.popular.by_history.5-9, baselines.popular.by_history.5-9.cases, baselines.popular.by_history.5-9.hit_rate,
    baselines.popular.by_history.5-9.ndcg, baselines.popular.by_popularity, baselines.popular.by_popularity.common,
    baselines.popular.by_popularity.common.cases, baselines.popular.by_popularity.common.hit_rate, baselines.popular.by_popularity.common.ndcg,
    baselines.popular.by_popularity.middle, baselines.popular.by_popularity.middle.cases, baselines.popular.by_popularity.middle.hit_rate,
    baselines.popular.by_popularity.middle.ndcg, baselines.popular.by_popularity.rare, baselines.popular.by_popularity.rare.cases,
    baselines.popular.by_popularity.rare.hit_rate, baselines.popular.by_popularity.rare.ndcg, baselines.popular.coverage,
    baselines.popular.diversity, baselines.popular.hit_rate, baselines.popular.liked, baselines.popular.liked.hit_rate,
    baselines.popular.liked.ndcg, baselines.popular.ndcg, baselines.popular.reward_hit_rate, baselines.recency_knn,
    baselines.recency_knn.by_history, baselines.recency_knn.by_history.1-4, baselines.recency_knn.by_history.1-4.cases,
    baselines.recency_knn.by_history.1-4.hit_rate, baselines.recency_knn.by_history.1-4.ndcg, baselines.recency_knn.by_history.10-19,
    baselines.recency_knn.by_history.10-19.cases, baselines.recency_knn.by_history.10-19.hit_rate, baselines.recency_knn.by_history.10-19.ndcg,
    baselines.recency_knn.by_history.5-9, baselines.recency_knn.by_history.5-9.cases, baselines.recency_knn.by_history.5-9.hit_rate,
    baselines.recency_knn.by_history.5-9.ndcg, baselines.recency_knn.by_popularity, baselines.recency_knn.by_popularity.common,
    baselines.recency_knn.by_popularity.common.cases, baselines.recency_knn.by_popularity.common.hit_rate,
    baselines.recency_knn.by_popularity.common.ndcg, baselines.recency_knn.by_popularity.middle, baselines.recency_knn.by_popularity.middle.cases,
    baselines.recency_knn.by_popularity.middle.hit_rate, baselines.recency_knn.by_popularity.middle.ndcg,
    baselines.recency_knn.by_popularity.rare, baselines.recency_knn.by_popularity.rare.cases, baselines.recency_knn.by_popularity.rare.hit_rate,
    baselines.recency_knn.by_popularity.rare.ndcg, baselines.recency_knn.coverage, baselines.recency_knn.diversity,
    baselines.recency_knn.hit_rate, baselines.recency_knn.liked, baselines.recency_knn.liked.hit_rate,
    baselines.recency_knn.liked.ndcg, baselines.recency_knn.ndcg, baselines.recency_knn.reward_hit_rate,
    baselines.recency_knn.settings, baselines.recency_knn.settings.backward, baselines.recency_knn.settings.damping,
    baselines.recency_knn.settings.distance, baselines.recency_knn.settings.evenness, baselines.recency_knn.settings.recency,
    by_history, by_history.1-4, by_history.1-4.cases, by_history.1-4.hit_rate, by_history.1-4.ndcg, by_history.10-19,
    by_history.10-19.cases, by_history.10-19.hit_rate, by_history.10-19.ndcg, by_history.5-9, by_history.5-9.cases,
    by_history.5-9.hit_rate, by_history.5-9.ndcg, by_popularity, by_popularity.common, by_popularity.common.cases,
    by_popularity.common.hit_rate, by_popularity.common.ndcg, by_popularity.middle, by_popularity.middle.cases,
    by_popularity.middle.hit_rate, by_popularity.middle.ndcg, by_popularity.rare, by_popularity.rare.cases,
    by_popularity.rare.hit_rate, by_popularity.rare.ndcg, cases, cases_before_sampling, checkpoint, coverage,
    diversity, findings, hit_rate, k, lead, lead.baseline, lead.hit_rate, lead.hit_rate.interval, lead.hit_rate.value,
    lead.ndcg, lead.ndcg.interval, lead.ndcg.value, liked, liked.hit_rate, liked.ndcg, liked_cases, log,
    loss, ndcg, repeat_cases, repeats, reward_hit_rate, seed, step, synthetic, unknown_item_cases]
  inspect a run on a log (at least): [capacity, checkpoint, checkpoint.agent, checkpoint.bytes, checkpoint.eval,
    checkpoint.eval.baselines, checkpoint.eval.baselines.ease, checkpoint.eval.baselines.ease.by_history,
    checkpoint.eval.baselines.ease.by_history.1-4, checkpoint.eval.baselines.ease.by_history.1-4.cases,
    checkpoint.eval.baselines.ease.by_history.1-4.hit_rate, checkpoint.eval.baselines.ease.by_history.1-4.ndcg,
    checkpoint.eval.baselines.ease.by_history.10-19, checkpoint.eval.baselines.ease.by_history.10-19.cases,
    checkpoint.eval.baselines.ease.by_history.10-19.hit_rate, checkpoint.eval.baselines.ease.by_history.10-19.ndcg,
    checkpoint.eval.baselines.ease.by_history.5-9, checkpoint.eval.baselines.ease.by_history.5-9.cases,
    checkpoint.eval.baselines.ease.by_history.5-9.hit_rate, checkpoint.eval.baselines.ease.by_history.5-9.ndcg,
    checkpoint.eval.baselines.ease.by_popularity, checkpoint.eval.baselines.ease.by_popularity.common,
    checkpoint.eval.baselines.ease.by_popularity.common.cases, checkpoint.eval.baselines.ease.by_popularity.common.hit_rate,
    checkpoint.eval.baselines.ease.by_popularity.common.ndcg, checkpoint.eval.baselines.ease.by_popularity.middle,
    checkpoint.eval.baselines.ease.by_popularity.middle.cases, checkpoint.eval.baselines.ease.by_popularity.middle.hit_rate,
    checkpoint.eval.baselines.ease.by_popularity.middle.ndcg, checkpoint.eval.baselines.ease.by_popularity.rare,
    checkpoint.eval.baselines.ease.by_popularity.rare.cases, checkpoint.eval.baselines.ease.by_popularity.rare.hit_rate,
    checkpoint.eval.baselines.ease.by_popularity.rare.ndcg, checkpoint.eval.baselines.ease.coverage, checkpoint.eval.baselines.ease.diversity,
    checkpoint.eval.baselines.ease.hit_rate, checkpoint.eval.baselines.ease.liked, checkpoint.eval.baselines.ease.liked.hit_rate,
    checkpoint.eval.baselines.ease.liked.ndcg, checkpoint.eval.baselines.ease.ndcg, checkpoint.eval.baselines.ease.reward_hit_rate,
    checkpoint.eval.baselines.ease.settings, checkpoint.eval.baselines.ease.settings.l2, checkpoint.eval.baselines.ease.settings.recency,
    checkpoint.eval.baselines.item_knn, checkpoint.eval.baselines.item_knn.by_history, checkpoint.eval.baselines.item_knn.by_history.1-4,
    checkpoint.eval.baselines.item_knn.by_history.1-4.cases, checkpoint.eval.baselines.item_knn.by_history.1-4.hit_rate,
    checkpoint.eval.baselines.item_knn.by_history.1-4.ndcg, checkpoint.eval.baselines.item_knn.by_history.10-19,
    checkpoint.eval.baselines.item_knn.by_history.10-19.cases, checkpoint.eval.baselines.item_knn.by_history.10-19.hit_rate,
    checkpoint.eval.baselines.item_knn.by_history.10-19.ndcg, checkpoint.eval.baselines.item_knn.by_history.5-9,
    checkpoint.eval.baselines.item_knn.by_history.5-9.cases, checkpoint.eval.baselines.item_knn.by_history.5-9.hit_rate,
    checkpoint.eval.baselines.item_knn.by_history.5-9.ndcg, checkpoint.eval.baselines.item_knn.by_popularity,
    checkpoint.eval.baselines.item_knn.by_popularity.common, checkpoint.eval.baselines.item_knn.by_popularity.common.cases,
    checkpoint.eval.baselines.item_knn.by_popularity.common.hit_rate, checkpoint.eval.baselines.item_knn.by_popularity.common.ndcg,
    checkpoint.eval.baselines.item_knn.by_popularity.middle, checkpoint.eval.baselines.item_knn.by_popularity.middle.cases,
    checkpoint.eval.baselines.item_knn.by_popularity.middle.hit_rate, checkpoint.eval.baselines.item_knn.by_popularity.middle.ndcg,
    checkpoint.eval.baselines.item_knn.by_popularity.rare, checkpoint.eval.baselines.item_knn.by_popularity.rare.cases,
    checkpoint.eval.baselines.item_knn.by_popularity.rare.hit_rate, checkpoint.eval.baselines.item_knn.by_popularity.rare.ndcg,
    checkpoint.eval.baselines.item_knn.coverage, checkpoint.eval.baselines.item_knn.diversity, checkpoint.eval.baselines.item_knn.hit_rate,
    checkpoint.eval.baselines.item_knn.liked, checkpoint.eval.baselines.item_knn.liked.hit_rate, checkpoint.eval.baselines.item_knn.liked.ndcg,
    checkpoint.eval.baselines.item_knn.ndcg, checkpoint.eval.baselines.item_knn.reward_hit_rate, checkpoint.eval.baselines.popular,
    checkpoint.eval.baselines.popular.by_history, checkpoint.eval.baselines.popular.by_history.1-4, checkpoint.eval.baselines.popular.by_history.1-4.cases,
    checkpoint.eval.baselines.popular.by_history.1-4.hit_rate, checkpoint.eval.baselines.popular.by_history.1-4.ndcg,
    checkpoint.eval.baselines.popular.by_history.10-19, checkpoint.eval.baselines.popular.by_history.10-19.cases,
    checkpoint.eval.baselines.popular.by_history.10-19.hit_rate, checkpoint.eval.baselines.popular.by_history.10-19.ndcg,
    checkpoint.eval.baselines.popular.by_history.5-9, checkpoint.eval.baselines.popular.by_history.5-9.cases,
    checkpoint.eval.baselines.popular.by_history.5-9.hit_rate, checkpoint.eval.baselines.popular.by_history.5-9.ndcg,
    checkpoint.eval.baselines.popular.by_popularity, checkpoint.eval.baselines.popular.by_popularity.common,
    checkpoint.eval.baselines.popular.by_popularity.common.cases, checkpoint.eval.baselines.popular.by_popularity.common.hit_rate,
    checkpoint.eval.baselines.popular.by_popularity.common.ndcg, checkpoint.eval.baselines.popular.by_popularity.middle,
    checkpoint.eval.baselines.popular.by_popularity.middle.cases, checkpoint.eval.baselines.popular.by_popularity.middle.hit_rate,
    checkpoint.eval.baselines.popular.by_popularity.middle.ndcg, checkpoint.eval.baselines.popular.by_popularity.rare,
    checkpoint.eval.baselines.popular.by_popularity.rare.cases, checkpoint.eval.baselines.popular.by_popularity.rare.hit_rate,
    checkpoint.eval.baselines.popular.by_popularity.rare.ndcg, checkpoint.eval.baselines.popular.coverage,
    checkpoint.eval.baselines.popular.diversity, checkpoint.eval.baselines.popular.hit_rate, checkpoint.eval.baselines.popular.liked,
    checkpoint.eval.baselines.popular.liked.hit_rate, checkpoint.eval.baselines.popular.liked.ndcg, checkpoint.eval.baselines.popular.ndcg,
    checkpoint.eval.baselines.popular.reward_hit_rate, checkpoint.eval.baselines.recency_knn, checkpoint.eval.baselines.recency_knn.by_history,
    checkpoint.eval.baselines.recency_knn.by_history.1-4, checkpoint.eval.baselines.recency_knn.by_history.1-4.cases,
    checkpoint.eval.baselines.recency_knn.by_history.1-4.hit_rate, checkpoint.eval.baselines.recency_knn.by_history.1-4.ndcg,
    checkpoint.eval.baselines.recency_knn.by_history.10-19, checkpoint.eval.baselines.recency_knn.by_history.10-19.cases,
    checkpoint.eval.baselines.recency_knn.by_history.10-19.hit_rate, checkpoint.eval.baselines.recency_knn.by_history.10-19.ndcg,
    checkpoint.eval.baselines.recency_knn.by_history.5-9, checkpoint.eval.baselines.recency_knn.by_history.5-9.cases,
    checkpoint.eval.baselines.recency_knn.by_history.5-9.hit_rate, checkpoint.eval.baselines.recency_knn.by_history.5-9.ndcg,
    checkpoint.eval.baselines.recency_knn.by_popularity, checkpoint.eval.baselines.recency_knn.by_popularity.common,
    checkpoint.eval.baselines.recency_knn.by_popularity.common.cases, checkpoint.eval.baselines.recency_knn.by_popularity.common.hit_rate,
    checkpoint.eval.baselines.recency_knn.by_popularity.common.ndcg, checkpoint.eval.baselines.recency_knn.by_popularity.middle,
    checkpoint.eval.baselines.recency_knn.by_popularity.middle.cases, checkpoint.eval.baselines.recency_knn.by_popularity.middle.hit_rate,
    checkpoint.eval.baselines.recency_knn.by_popularity.middle.ndcg, checkpoint.eval.baselines.recency_knn.by_popularity.rare,
    checkpoint.eval.baselines.recency_knn.by_popularity.rare.cases, checkpoint.eval.baselines.recency_knn.by_popularity.rare.hit_rate,
    checkpoint.eval.baselines.recency_knn.by_popularity.rare.ndcg, checkpoint.eval.baselines.recency_knn.coverage,
    checkpoint.eval.baselines.recency_knn.diversity, checkpoint.eval.baselines.recency_knn.hit_rate, checkpoint.eval.baselines.recency_knn.liked,
    checkpoint.eval.baselines.recency_knn.liked.hit_rate, checkpoint.eval.baselines.recency_knn.liked.ndcg,
    checkpoint.eval.baselines.recency_knn.ndcg, checkpoint.eval.baselines.recency_knn.reward_hit_rate,
    checkpoint.eval.baselines.recency_knn.settings, checkpoint.eval.baselines.recency_knn.settings.backward,
    checkpoint.eval.baselines.recency_knn.settings.damping, checkpoint.eval.baselines.recency_knn.settings.distance,
    checkpoint.eval.baselines.recency_knn.settings.evenness, checkpoint.eval.baselines.recency_knn.settings.recency,
    checkpoint.eval.by_history, checkpoint.eval.by_history.1-4, checkpoint.eval.by_history.1-4.cases,
    checkpoint.eval.by_history.1-4.hit_rate, checkpoint.eval.by_history.1-4.ndcg, checkpoint.eval.by_history.10-19,
    checkpoint.eval.by_history.10-19.cases, checkpoint.eval.by_history.10-19.hit_rate, checkpoint.eval.by_history.10-19.ndcg,
    checkpoint.eval.by_history.5-9, checkpoint.eval.by_history.5-9.cases, checkpoint.eval.by_history.5-9.hit_rate,
    checkpoint.eval.by_history.5-9.ndcg, checkpoint.eval.by_popularity, checkpoint.eval.by_popularity.common,
    checkpoint.eval.by_popularity.common.cases, checkpoint.eval.by_popularity.common.hit_rate, checkpoint.eval.by_popularity.common.ndcg,
    checkpoint.eval.by_popularity.middle, checkpoint.eval.by_popularity.middle.cases, checkpoint.eval.by_popularity.middle.hit_rate,
    checkpoint.eval.by_popularity.middle.ndcg, checkpoint.eval.by_popularity.rare, checkpoint.eval.by_popularity.rare.cases,
    checkpoint.eval.by_popularity.rare.hit_rate, checkpoint.eval.by_popularity.rare.ndcg, checkpoint.eval.cases,
    checkpoint.eval.cases_before_sampling, checkpoint.eval.coverage, checkpoint.eval.diversity, checkpoint.eval.findings,
    checkpoint.eval.hit_rate, checkpoint.eval.k, checkpoint.eval.lead, checkpoint.eval.lead.baseline,
    checkpoint.eval.lead.hit_rate, checkpoint.eval.lead.hit_rate.interval, checkpoint.eval.lead.hit_rate.value,
    checkpoint.eval.lead.ndcg, checkpoint.eval.lead.ndcg.interval, checkpoint.eval.lead.ndcg.value, checkpoint.eval.liked,
    checkpoint.eval.liked.hit_rate, checkpoint.eval.liked.ndcg, checkpoint.eval.liked_cases, checkpoint.eval.loss,
    checkpoint.eval.ndcg, checkpoint.eval.repeat_cases, checkpoint.eval.repeats, checkpoint.eval.reward_hit_rate,
    checkpoint.eval.synthetic, checkpoint.eval.unknown_item_cases, checkpoint.findings, checkpoint.format,
    checkpoint.imports, checkpoint.kind, checkpoint.path, checkpoint.resumable, checkpoint.rlbuf, checkpoint.step,
    checkpoint.trained_on, checkpoint.updates, checkpoint.weights, checkpoint.weights.actor.mlp.0.bias,
    checkpoint.weights.actor.mlp.0.weight, checkpoint.weights.actor.mlp.1.bias, checkpoint.weights.actor.mlp.1.weight,
    checkpoint.weights.actor.skip.by_age, checkpoint.weights.actor.skip.by_rating, checkpoint.weights.actor.skip.log_scale,
    checkpoint.weights.catalog.embeddings, checkpoint.weights.catalog.ids, checkpoint.weights.catalog.popularity,
    checkpoint.weights.critics.0.mlp.0.bias, checkpoint.weights.critics.0.mlp.0.weight, checkpoint.weights.critics.0.mlp.1.bias,
    checkpoint.weights.critics.0.mlp.1.weight, checkpoint.weights.critics.target_0.network.mlp.0.bias,
    checkpoint.weights.critics.target_0.network.mlp.0.weight, checkpoint.weights.critics.target_0.network.mlp.1.bias,
    checkpoint.weights.critics.target_0.network.mlp.1.weight, checkpoint.weights.target_actor.network.mlp.0.bias,
    checkpoint.weights.target_actor.network.mlp.0.weight, checkpoint.weights.target_actor.network.mlp.1.bias,
    checkpoint.weights.target_actor.network.mlp.1.weight, checkpoint.weights.target_actor.network.skip.by_age,
    checkpoint.weights.target_actor.network.skip.by_rating, checkpoint.weights.target_actor.network.skip.log_scale,
    endings, endings.open, endings.terminated, endings.truncated, episodes, fields, fields.action, fields.action.bytes,
    fields.action.dtype, fields.action.max, fields.action.mean, fields.action.min, fields.action.shape,
    fields.action.std, fields.extras/positive, fields.extras/positive.bytes, fields.extras/positive.dtype,
    fields.extras/positive.max, fields.extras/positive.mean, fields.extras/positive.min, fields.extras/positive.shape,
    fields.extras/positive.std, fields.next_obs/item, fields.next_obs/item.bytes, fields.next_obs/item.dtype,
    fields.next_obs/item.max, fields.next_obs/item.mean, fields.next_obs/item.min, fields.next_obs/item.shape,
    fields.next_obs/item.std, fields.next_obs/rating, fields.next_obs/rating.bytes, fields.next_obs/rating.dtype,
    fields.next_obs/rating.max, fields.next_obs/rating.mean, fields.next_obs/rating.min, fields.next_obs/rating.shape,
    fields.next_obs/rating.std, fields.obs/item, fields.obs/item.bytes, fields.obs/item.dtype, fields.obs/item.max,
    fields.obs/item.mean, fields.obs/item.min, fields.obs/item.shape, fields.obs/item.std, fields.obs/rating,
    fields.obs/rating.bytes, fields.obs/rating.dtype, fields.obs/rating.max, fields.obs/rating.mean, fields.obs/rating.min,
    fields.obs/rating.shape, fields.obs/rating.std, fields.reward, fields.reward.bytes, fields.reward.dtype,
    fields.reward.max, fields.reward.mean, fields.reward.min, fields.reward.shape, fields.reward.std,
    fields.stream, fields.stream.bytes, fields.stream.dtype, fields.stream.max, fields.stream.mean, fields.stream.min,
    fields.stream.shape, fields.stream.std, fields.terminated, fields.terminated.bytes, fields.terminated.dtype,
    fields.terminated.max, fields.terminated.mean, fields.terminated.min, fields.terminated.shape, fields.terminated.std,
    fields.truncated, fields.truncated.bytes, fields.truncated.dtype, fields.truncated.max, fields.truncated.mean,
    fields.truncated.min, fields.truncated.shape, fields.truncated.std, findings, 'findings[]', 'findings[].cause',
    'findings[].code', 'findings[].count', 'findings[].harm', 'findings[].message', 'findings[].rows',
    'findings[].severity', first_id, gamma, histograms, histograms.Actions, histograms.Actions.counts,
    histograms.Actions.edges, 'histograms.Chance of being drawn, times uniform', 'histograms.Chance of
      being drawn, times uniform.counts', 'histograms.Chance of being drawn, times uniform.edges', histograms.Episode
      lengths, histograms.Episode lengths.counts, histograms.Episode lengths.edges, histograms.Episode
      returns, histograms.Episode returns.counts, histograms.Episode returns.edges, histograms.Rewards,
    histograms.Rewards.counts, histograms.Rewards.edges, kind, lengths, lengths.count, lengths.max, lengths.mean,
    lengths.min, lengths.std, memory, memory.bytes, memory.file_bytes, n_step, names, path, priorities,
    priorities.effective_rows, priorities.max, priorities.min, returns, returns.count, returns.max, returns.mean,
    returns.min, returns.std, rows, sampler, sampler.alpha, sampler.beta, sampler.beta_final, sampler.eps,
    sampler.initial, sampler.kind, source, streams, view, view.kind, view.length, view.table, view.table.$array]
  inspect a checkpoint on a log (at least): [agent, bytes, eval, eval.baselines, eval.baselines.ease,
    eval.baselines.ease.by_history, eval.baselines.ease.by_history.1-4, eval.baselines.ease.by_history.1-4.cases,
    eval.baselines.ease.by_history.1-4.hit_rate, eval.baselines.ease.by_history.1-4.ndcg, eval.baselines.ease.by_history.10-19,
    eval.baselines.ease.by_history.10-19.cases, eval.baselines.ease.by_history.10-19.hit_rate, eval.baselines.ease.by_history.10-19.ndcg,
    eval.baselines.ease.by_history.5-9, eval.baselines.ease.by_history.5-9.cases, eval.baselines.ease.by_history.5-9.hit_rate,
    eval.baselines.ease.by_history.5-9.ndcg, eval.baselines.ease.by_popularity, eval.baselines.ease.by_popularity.common,
    eval.baselines.ease.by_popularity.common.cases, eval.baselines.ease.by_popularity.common.hit_rate,
    eval.baselines.ease.by_popularity.common.ndcg, eval.baselines.ease.by_popularity.middle, eval.baselines.ease.by_popularity.middle.cases,
    eval.baselines.ease.by_popularity.middle.hit_rate, eval.baselines.ease.by_popularity.middle.ndcg,
    eval.baselines.ease.by_popularity.rare, eval.baselines.ease.by_popularity.rare.cases, eval.baselines.ease.by_popularity.rare.hit_rate,
    eval.baselines.ease.by_popularity.rare.ndcg, eval.baselines.ease.coverage, eval.baselines.ease.diversity,
    eval.baselines.ease.hit_rate, eval.baselines.ease.liked, eval.baselines.ease.liked.hit_rate, eval.baselines.ease.liked.ndcg,
    eval.baselines.ease.ndcg, eval.baselines.ease.reward_hit_rate, eval.baselines.ease.settings, eval.baselines.ease.settings.l2,
    eval.baselines.ease.settings.recency, eval.baselines.item_knn, eval.baselines.item_knn.by_history,
    eval.baselines.item_knn.by_history.1-4, eval.baselines.item_knn.by_history.1-4.cases, eval.baselines.item_knn.by_history.1-4.hit_rate,
    eval.baselines.item_knn.by_history.1-4.ndcg, eval.baselines.item_knn.by_history.10-19, eval.baselines.item_knn.by_history.10-19.cases,
    eval.baselines.item_knn.by_history.10-19.hit_rate, eval.baselines.item_knn.by_history.10-19.ndcg,
    eval.baselines.item_knn.by_history.5-9, eval.baselines.item_knn.by_history.5-9.cases, eval.baselines.item_knn.by_history.5-9.hit_rate,
    eval.baselines.item_knn.by_history.5-9.ndcg, eval.baselines.item_knn.by_popularity, eval.baselines.item_knn.by_popularity.common,
    eval.baselines.item_knn.by_popularity.common.cases, eval.baselines.item_knn.by_popularity.common.hit_rate,
    eval.baselines.item_knn.by_popularity.common.ndcg, eval.baselines.item_knn.by_popularity.middle, eval.baselines.item_knn.by_popularity.middle.cases,
    eval.baselines.item_knn.by_popularity.middle.hit_rate, eval.baselines.item_knn.by_popularity.middle.ndcg,
    eval.baselines.item_knn.by_popularity.rare, eval.baselines.item_knn.by_popularity.rare.cases, eval.baselines.item_knn.by_popularity.rare.hit_rate,
    eval.baselines.item_knn.by_popularity.rare.ndcg, eval.baselines.item_knn.coverage, eval.baselines.item_knn.diversity,
    eval.baselines.item_knn.hit_rate, eval.baselines.item_knn.liked, eval.baselines.item_knn.liked.hit_rate,
    eval.baselines.item_knn.liked.ndcg, eval.baselines.item_knn.ndcg, eval.baselines.item_knn.reward_hit_rate,
    eval.baselines.popular, eval.baselines.popular.by_history, eval.baselines.popular.by_history.1-4,
    eval.baselines.popular.by_history.1-4.cases, eval.baselines.popular.by_history.1-4.hit_rate, eval.baselines.popular.by_history.1-4.ndcg,
    eval.baselines.popular.by_history.10-19, eval.baselines.popular.by_history.10-19.cases, eval.baselines.popular.by_history.10-19.hit_rate,
    eval.baselines.popular.by_history.10-19.ndcg, eval.baselines.popular.by_history.5-9, eval.baselines.popular.by_history.5-9.cases,
    eval.baselines.popular.by_history.5-9.hit_rate, eval.baselines.popular.by_history.5-9.ndcg, eval.baselines.popular.by_popularity,
    eval.baselines.popular.by_popularity.common, eval.baselines.popular.by_popularity.common.cases, eval.baselines.popular.by_popularity.common.hit_rate,
    eval.baselines.popular.by_popularity.common.ndcg, eval.baselines.popular.by_popularity.middle, eval.baselines.popular.by_popularity.middle.cases,
    eval.baselines.popular.by_popularity.middle.hit_rate, eval.baselines.popular.by_popularity.middle.ndcg,
    eval.baselines.popular.by_popularity.rare, eval.baselines.popular.by_popularity.rare.cases, eval.baselines.popular.by_popularity.rare.hit_rate,
    eval.baselines.popular.by_popularity.rare.ndcg, eval.baselines.popular.coverage, eval.baselines.popular.diversity,
    eval.baselines.popular.hit_rate, eval.baselines.popular.liked, eval.baselines.popular.liked.hit_rate,
    eval.baselines.popular.liked.ndcg, eval.baselines.popular.ndcg, eval.baselines.popular.reward_hit_rate,
    eval.baselines.recency_knn, eval.baselines.recency_knn.by_history, eval.baselines.recency_knn.by_history.1-4,
    eval.baselines.recency_knn.by_history.1-4.cases, eval.baselines.recency_knn.by_history.1-4.hit_rate,
    eval.baselines.recency_knn.by_history.1-4.ndcg, eval.baselines.recency_knn.by_history.10-19, eval.baselines.recency_knn.by_history.10-19.cases,
    eval.baselines.recency_knn.by_history.10-19.hit_rate, eval.baselines.recency_knn.by_history.10-19.ndcg,
    eval.baselines.recency_knn.by_history.5-9, eval.baselines.recency_knn.by_history.5-9.cases, eval.baselines.recency_knn.by_history.5-9.hit_rate,
    eval.baselines.recency_knn.by_history.5-9.ndcg, eval.baselines.recency_knn.by_popularity, eval.baselines.recency_knn.by_popularity.common,
    eval.baselines.recency_knn.by_popularity.common.cases, eval.baselines.recency_knn.by_popularity.common.hit_rate,
    eval.baselines.recency_knn.by_popularity.common.ndcg, eval.baselines.recency_knn.by_popularity.middle,
    eval.baselines.recency_knn.by_popularity.middle.cases, eval.baselines.recency_knn.by_popularity.middle.hit_rate,
    eval.baselines.recency_knn.by_popularity.middle.ndcg, eval.baselines.recency_knn.by_popularity.rare,
    eval.baselines.recency_knn.by_popularity.rare.cases, eval.baselines.recency_knn.by_popularity.rare.hit_rate,
    eval.baselines.recency_knn.by_popularity.rare.ndcg, eval.baselines.recency_knn.coverage, eval.baselines.recency_knn.diversity,
    eval.baselines.recency_knn.hit_rate, eval.baselines.recency_knn.liked, eval.baselines.recency_knn.liked.hit_rate,
    eval.baselines.recency_knn.liked.ndcg, eval.baselines.recency_knn.ndcg, eval.baselines.recency_knn.reward_hit_rate,
    eval.baselines.recency_knn.settings, eval.baselines.recency_knn.settings.backward, eval.baselines.recency_knn.settings.damping,
    eval.baselines.recency_knn.settings.distance, eval.baselines.recency_knn.settings.evenness, eval.baselines.recency_knn.settings.recency,
    eval.by_history, eval.by_history.1-4, eval.by_history.1-4.cases, eval.by_history.1-4.hit_rate, eval.by_history.1-4.ndcg,
    eval.by_history.10-19, eval.by_history.10-19.cases, eval.by_history.10-19.hit_rate, eval.by_history.10-19.ndcg,
    eval.by_history.5-9, eval.by_history.5-9.cases, eval.by_history.5-9.hit_rate, eval.by_history.5-9.ndcg,
    eval.by_popularity, eval.by_popularity.common, eval.by_popularity.common.cases, eval.by_popularity.common.hit_rate,
    eval.by_popularity.common.ndcg, eval.by_popularity.middle, eval.by_popularity.middle.cases, eval.by_popularity.middle.hit_rate,
    eval.by_popularity.middle.ndcg, eval.by_popularity.rare, eval.by_popularity.rare.cases, eval.by_popularity.rare.hit_rate,
    eval.by_popularity.rare.ndcg, eval.cases, eval.cases_before_sampling, eval.coverage, eval.diversity,
    eval.findings, eval.hit_rate, eval.k, eval.lead, eval.lead.baseline, eval.lead.hit_rate, eval.lead.hit_rate.interval,
    eval.lead.hit_rate.value, eval.lead.ndcg, eval.lead.ndcg.interval, eval.lead.ndcg.value, eval.liked,
    eval.liked.hit_rate, eval.liked.ndcg, eval.liked_cases, eval.loss, eval.ndcg, eval.repeat_cases, eval.repeats,
    eval.reward_hit_rate, eval.synthetic, eval.unknown_item_cases, findings, format, imports, kind, path,
    resumable, rlbuf, step, trained_on, updates, weights, weights.actor.mlp.0.bias, weights.actor.mlp.0.weight,
    weights.actor.mlp.1.bias, weights.actor.mlp.1.weight, weights.actor.skip.by_age, weights.actor.skip.by_rating,
    weights.actor.skip.log_scale, weights.catalog.embeddings, weights.catalog.ids, weights.catalog.popularity,
    weights.critics.0.mlp.0.bias, weights.critics.0.mlp.0.weight, weights.critics.0.mlp.1.bias, weights.critics.0.mlp.1.weight,
    weights.critics.target_0.network.mlp.0.bias, weights.critics.target_0.network.mlp.0.weight, weights.critics.target_0.network.mlp.1.bias,
    weights.critics.target_0.network.mlp.1.weight, weights.target_actor.network.mlp.0.bias, weights.target_actor.network.mlp.0.weight,
    weights.target_actor.network.mlp.1.bias, weights.target_actor.network.mlp.1.weight, weights.target_actor.network.skip.by_age,
    weights.target_actor.network.skip.by_rating, weights.target_actor.network.skip.log_scale]
  inspect pendulum.npz (at least): [capacity, endings, endings.open, endings.terminated, endings.truncated,
    episodes, fields, fields.action, fields.action.bytes, fields.action.dtype, fields.action.max, fields.action.mean,
    fields.action.min, fields.action.shape, fields.action.std, fields.next_obs, fields.next_obs.bytes,
    fields.next_obs.dtype, fields.next_obs.max, fields.next_obs.mean, fields.next_obs.min, fields.next_obs.shape,
    fields.next_obs.std, fields.obs, fields.obs.bytes, fields.obs.dtype, fields.obs.max, fields.obs.mean,
    fields.obs.min, fields.obs.shape, fields.obs.std, fields.reward, fields.reward.bytes, fields.reward.dtype,
    fields.reward.max, fields.reward.mean, fields.reward.min, fields.reward.shape, fields.reward.std,
    fields.stream, fields.stream.bytes, fields.stream.dtype, fields.stream.max, fields.stream.mean, fields.stream.min,
    fields.stream.shape, fields.stream.std, fields.terminated, fields.terminated.bytes, fields.terminated.dtype,
    fields.terminated.max, fields.terminated.mean, fields.terminated.min, fields.terminated.shape, fields.terminated.std,
    fields.truncated, fields.truncated.bytes, fields.truncated.dtype, fields.truncated.max, fields.truncated.mean,
    fields.truncated.min, fields.truncated.shape, fields.truncated.std, findings, 'findings[]', 'findings[].cause',
    'findings[].code', 'findings[].count', 'findings[].harm', 'findings[].message', 'findings[].rows',
    'findings[].severity', first_id, gamma, histograms, histograms.Actions, histograms.Actions.counts,
    histograms.Actions.edges, histograms.Episode lengths, histograms.Episode lengths.counts, histograms.Episode
      lengths.edges, histograms.Episode returns, histograms.Episode returns.counts, histograms.Episode
      returns.edges, histograms.Rewards, histograms.Rewards.counts, histograms.Rewards.edges, kind, lengths,
    lengths.count, lengths.max, lengths.mean, lengths.min, lengths.std, memory, memory.bytes, memory.file_bytes,
    n_step, names, path, priorities, returns, returns.count, returns.max, returns.mean, returns.min, returns.std,
    rows, sampler, sampler.kind, source, streams, view]
  inspect pendulum.npz --episode 0 (at least): [episode, kind, length, return, steps, steps.action, steps.next_obs,
    steps.obs, steps.reward, steps.row, steps.stream, steps.terminated, steps.truncated]
  inspect odd.npz (at least): [capacity, endings, endings.open, endings.terminated, endings.truncated,
    episodes, fields, fields.action, fields.action.bytes, fields.action.dtype, fields.action.max, fields.action.mean,
    fields.action.min, fields.action.shape, fields.action.std, fields.next_obs, fields.next_obs.bytes,
    fields.next_obs.dtype, fields.next_obs.max, fields.next_obs.mean, fields.next_obs.min, fields.next_obs.shape,
    fields.next_obs.std, fields.obs, fields.obs.bytes, fields.obs.dtype, fields.obs.max, fields.obs.mean,
    fields.obs.min, fields.obs.shape, fields.obs.std, fields.reward, fields.reward.bytes, fields.reward.dtype,
    fields.reward.max, fields.reward.mean, fields.reward.min, fields.reward.shape, fields.reward.std,
    fields.stream, fields.stream.bytes, fields.stream.dtype, fields.stream.max, fields.stream.mean, fields.stream.min,
    fields.stream.shape, fields.stream.std, fields.terminated, fields.terminated.bytes, fields.terminated.dtype,
    fields.terminated.max, fields.terminated.mean, fields.terminated.min, fields.terminated.shape, fields.terminated.std,
    fields.truncated, fields.truncated.bytes, fields.truncated.dtype, fields.truncated.max, fields.truncated.mean,
    fields.truncated.min, fields.truncated.shape, fields.truncated.std, findings, 'findings[]', 'findings[].cause',
    'findings[].code', 'findings[].count', 'findings[].harm', 'findings[].message', 'findings[].rows',
    'findings[].severity', first_id, gamma, histograms, histograms.Actions, histograms.Actions.counts,
    histograms.Actions.edges, histograms.Episode lengths, histograms.Episode lengths.counts, histograms.Episode
      lengths.edges, histograms.Episode returns, histograms.Episode returns.counts, histograms.Episode
      returns.edges, histograms.Rewards, histograms.Rewards.counts, histograms.Rewards.edges, kind, lengths,
    memory, memory.bytes, memory.file_bytes, n_step, names, names.action, names.obs, names.reward, path,
    priorities, returns, rows, sampler, source, streams, view]
  inspect ratings.csv (at least): [columns, columns.item, columns.rating, columns.time, columns.user,
    findings, histograms, histograms.History lengths, histograms.History lengths.counts, histograms.History
      lengths.edges, histograms.Ratings, histograms.Ratings.counts, histograms.Ratings.edges, history_lengths,
    history_lengths.max, history_lengths.mean, history_lengths.median, history_lengths.min, items, kind,
    mean_rating, path, responses, rows, users]
  recommend log_flat_ddpg --user 1 --titles titles.csv (at least): [items, scores, titles, user]
  recommend log_flat_ddpg --history 1,2 (at least): [items, scores, user]
  recommend log_flat_ddpg --all --out all.csv (at least): [k, out, users]
  plot dqn_hindsight_rank --out plot.svg (at least): [out]
  report dqn_hindsight_rank (at least): [curve, metric, out, tasks, variants, 'variants[]', 'variants[].areas',
    'variants[].auc', 'variants[].beats_first', 'variants[].failed', 'variants[].interval', 'variants[].iqm',
    'variants[].name', 'variants[].p_value', 'variants[].runs', 'variants[].scores', 'variants[].seconds',
    'variants[].seeds', 'variants[].verdict']
  estimate table_iql --data steps.csv (at least): [data, effective_rows, episodes, estimates, estimates.fqe,
    estimates.fqe.interval, estimates.fqe.value, far_share, findings, 'findings[]', 'findings[].code',
    'findings[].message', 'findings[].severity', gamma, horizon, logged, logged.interval, logged.value,
    policy, rows]
  act table_iql --input steps.csv --out acted.csv (at least): [columns, out, rows]
  export pendulum.npz --out rows-v0 (at least): [episodes, episodes_cut, format, out, rows]
  init (at least): [agent, agent.batch_size, agent.gamma, agent.hidden, agent.kind, agent.lr, agent.noise,
    buffer, buffer.capacity, buffer.sampler, env, eval, eval.episodes, eval.every, name, seed, train,
    train.steps, train.warmup_steps]
  list (at least): [agents, envs, examples, samplers, schedules, tasks, views]
  list ppo (at least): [name, settings, 'settings[]', 'settings[].default', 'settings[].description',
    'settings[].name', 'settings[].required', summary]
printed_by_onnx_exports:
  export --out policy.onnx (at least): [format, inputs, inputs.obs, inputs.obs.dtype, inputs.obs.shape,
    out, outputs, outputs.action, outputs.action.dtype, outputs.action.shape]
  export --out bundle (at least): [format, items, k, out]
printed_by_studies:
  sweep (at least): [best, best.error, best.outcome, best.settings, best.settings.agent.lr, best.trial,
    best.validation, curve, metric, out, reused, spec, tasks, trials, 'trials[]', 'trials[].error', 'trials[].outcome',
    'trials[].settings', 'trials[].settings.agent.lr', 'trials[].trial', 'trials[].validation', variants,
    'variants[]', 'variants[].areas', 'variants[].auc', 'variants[].beats_first', 'variants[].failed',
    'variants[].interval', 'variants[].iqm', 'variants[].name', 'variants[].p_value', 'variants[].runs',
    'variants[].scores', 'variants[].seconds', 'variants[].seeds', 'variants[].verdict']
  compare (at least): [curve, metric, out, reused, tasks, variants, 'variants[]', 'variants[].areas',
    'variants[].auc', 'variants[].beats_first', 'variants[].failed', 'variants[].interval', 'variants[].iqm',
    'variants[].name', 'variants[].p_value', 'variants[].runs', 'variants[].scores', 'variants[].seconds',
    'variants[].seeds', 'variants[].verdict']
