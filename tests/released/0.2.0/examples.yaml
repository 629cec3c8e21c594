README:
  sh:
  - |
    make demo   # makes .venv, installs, then trains, evaluates and inspects the first example
    make test
  - |
    pip install .
    rlbuf init pendulum-ddpg > config.yaml
    rlbuf train config.yaml --out runs/first
    rlbuf eval runs/first --episodes 100
    rlbuf inspect runs/first/buffer.npz
  - |
    rlbuf train cartpole-dqn --set buffer.sampler=prioritized
    rlbuf compare cartpole-dqn --vary buffer.sampler=uniform,prioritized --seeds 5   # does it help?
    rlbuf list   # every agent, sampler, env and example
agents:
  sh:
  - |
    rlbuf init pendulum-sac > config.yaml   # an example to edit
    rlbuf list sac                          # the agent's settings
audit:
  python:
  - |
    import numpy as np

    names = "observations next_observations actions rewards dones timeouts pos full".split()
    np.savez("buffer.npz", **{name: getattr(model.replay_buffer, name) for name in names})
  sh:
  - |
    rlbuf inspect buffer.npz --check --plot report.png
  yaml:
  - |
    data: buffer.npz
    env: {id: Pendulum-v1, wrappers: [{kind: RescaleAction, min_action: -1, max_action: 1}]}
    agent: td3
buffer:
  python:
  - |
    import copy

    import gymnasium as gym
    import numpy as np
    import torch
    from torch import nn

    from rlbuf.buffers import Buffer, Prioritized

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    mode = gym.vector.AutoresetMode.NEXT_STEP
    envs = gym.make_vec("CartPole-v1", 4, "sync", vector_kwargs={"autoreset_mode": mode})
    q = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 2))
    target_q, optimizer = copy.deepcopy(q), torch.optim.Adam(q.parameters(), lr=3e-3)
    buffer = Buffer(capacity=50_000, sampler=Prioritized(), n_step=3, gamma=0.98, seed=0)

    obs, _ = envs.reset(seed=0)
    for step in range(2000):
        action = q(torch.as_tensor(obs)).argmax(1).numpy()
        action = np.where(rng.random(4) < 0.1, rng.integers(2, size=4), action)
        next_obs, reward, terminated, truncated, info = envs.step(action)
        buffer.add_step(
            obs=obs,
            action=action,
            reward=reward,
            next_obs=next_obs,
            terminated=terminated,
            truncated=truncated,
            info=info,
            autoreset=mode,
        )
        obs = next_obs

        batch = buffer.sample(64).to_torch("cpu")
        with torch.no_grad():
            target = batch.reward + batch.discount * target_q(batch.next_obs).max(1).values
        errors = q(batch.obs).gather(1, batch.action[:, None])[:, 0] - target
        optimizer.zero_grad()
        (batch.weight * errors**2).mean().backward()
        optimizer.step()
        buffer.update(batch.ids, errors)
        if step % 50 == 0:
            target_q.load_state_dict(q.state_dict())

    buffer.save("buffer.npz")  # now try: rlbuf inspect buffer.npz
  - |
    from rlbuf.buffers import SumTree

    tree = SumTree(capacity=4)
    tree.set([0, 1, 3], [1.0, 2.0, 5.0])
    assert tree.total == 8 and tree.get([1]) == 2
    assert tree.locate([0.5, 1.0, 7.9]).tolist() == [0, 1, 3]
cluster:
  sh:
  - |
    dask scheduler --host 127.0.0.1 --port 8786 --dashboard-address 127.0.0.1:0
    dask worker tcp://127.0.0.1:8786 --host 127.0.0.1 --nworkers 2 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0
    rlbuf compare pendulum-ddpg --vary buffer.n_step=1,3 --cluster tcp://127.0.0.1:8786
comparing:
  sh:
  - |
    rlbuf compare cartpole-dqn --vary buffer.sampler=uniform,prioritized,rank --seeds 10
  - |
    rlbuf sweep pendulum-sweep
  yaml:
  - |
    sweep:
      trials: 20
      ranges:
        agent.lr: {low: 3e-4, high: 1e-2, log: true}
        buffer.n_step: {low: 1, high: 5}   # whole numbers, as the setting is; it may also take a step
        buffer.sampler: [uniform, prioritized]
demonstrations:
  sh:
  - |
    rlbuf train mountaincar-dqn --out runs/expert
    rlbuf eval runs/expert --episodes 10 --record expert.npz
    rlbuf train mountaincar-dqn --set train.steps=20000 --set buffer.demonstrations.path=expert.npz
  - |
    rlbuf train mountaincar-dqn --set agent=bc --set agent.layer_norm=true --set data=expert.npz --out runs/clone
    rlbuf train mountaincar-dqn --set train.steps=20000 --set train.init_from=runs/clone
diagnostics:
  sh:
  - |
    rlbuf train cartpole-ppo --set agent.lr=0 --set train.steps=20000 --out runs/stuck
    rlbuf inspect runs/stuck
  - |
    rlbuf plot runs/stuck --key train --key episode/return --smooth 10 --out stuck.png
envs:
  sh:
  - |
    rlbuf train bitflip-dqn-her
  yaml:
  - |
    env: {id: MyEnv-v0, import: envs/my_env.py, kwargs: {size: 8}}
    agent: ppo
  - |
    env:
      entry_point: sim.py:Plant           # or my_package.sim:Plant; in place of id
      kwargs: {size: 8, max_episode_steps: 200}
      reset_options: {difficulty: 1}      # for every reset(options=...)
    agent: ppo
    eval: {env: {reset_options: {difficulty: 3}}}   # replaces env.reset_options
  - |
    env:
      id: ALE/Pong-v5
      kwargs: {frameskip: 1}
      wrappers: [{kind: AtariPreprocessing, frame_skip: 4}]
    agent: {kind: dqn, lr: 1e-4, hidden: [512], batch_size: 32}
    buffer: {capacity: 100_000, view: {kind: frame_stack, frames: 4}}
    train: {updates_per_step: 0.25}
  - |
    env: {id: MountainCar-v0, wrappers: [shaping.py:Bonus]}
    agent: dqn
    eval: {env: {wrappers: [], kwargs: {max_episode_steps: 200}}}
  - |
    env: {id: Taxi-v4, action_mask: true}
    agent: dqn
  - |
    log: {info: [level, cost/fuel, sum(cost/fuel), mean(speed)]}
  - |
    env: {entry_point: "gymnasium:make_vec", kwargs: {id: CartPole-v1}, num_envs: 64}
    agent: ppo
estimates:
  sh:
  - |
    rlbuf estimate runs/heater/best --data april.csv
evaluation:
  sh:
  - |
    rlbuf train pendulum-ddpg --out runs/swing
    rlbuf eval runs/swing --episodes 100
    rlbuf eval runs/swing/best
  - |
    rlbuf eval runs/swing --record episodes.npz
  yaml:
  - |
    env: CartPole-v1
    agent: ppo
    train: {steps: 200000, stop_at: 475, patience: 5, keep: 3}
extending:
  python:
  - |
    from dataclasses import dataclass

    import numpy as np
    import torch
    from pydantic import Field

    from rlbuf.agents import Agent, Report, Settings, Target, compiled
    from rlbuf.buffers import Sampler
    from rlbuf.training import register


    @register("least_seen")
    @dataclass
    class LeastSeen(Sampler):
        """Favours the rows that have been learned from least."""

        fade: float = 0.7

        def start(self):
            self.mass = np.zeros(self.rows.capacity)

        def add(self, slots):
            self.mass[slots] = 1.0

        def update(self, slots, errors):
            self.mass[slots] = np.maximum(self.mass[slots] * self.fade, 0.01)

        def probabilities(self):
            mass = self.mass[: len(self.rows)]
            return mass / mass.sum()


    class SoftQSettings(Settings):
        temperature: float = Field(0.05, gt=0, description="How random the policy is.")


    @register("soft_q")
    class SoftQ(Agent):
        """Q-learning with a softmax policy."""

        Settings = SoftQSettings

        def build(self):
            self.actions.require_discrete("soft_q")
            self.q = self.network(outputs=self.actions.choices[0])
            self.target_q = Target(self.q)
            self.adam = self.optimizer(self.q)

        def choose(self, obs, explore):
            values = self.q.infer(obs)
            if explore:
                values = values + self.settings.temperature * self.rng.gumbel(size=values.shape)
            return values.argmax(1)[:, None]

        @compiled
        def learn(self, batch):
            batch, temperature = self.tensors(batch), self.settings.temperature
            next_value = temperature * torch.logsumexp(self.target_q(batch.next_obs) / temperature, 1)
            value = self.q(batch.obs).gather(1, batch.action.long())[:, 0]
            errors = value - (batch.reward + batch.discount * next_value)
            loss = (batch.weight * errors**2).mean()
            self.adam.minimize(loss)
            self.target_q.follow(0.05)
            return Report(losses={"q": loss}, errors=errors)
  - |
    def learn(self, batch):
        self.count += 1
        return self.update(batch, 1 - self.progress, self.count % 2 == 0)


    @compiled
    def update(self, batch, temperature, moves_actor): ...
  - |
    from torch import nn

    from rlbuf.agents import DQN, compiled
    from rlbuf.training import register


    @register("my_dqn")
    @compiled
    class MyDQN(DQN):
        def build(self):
            super().build()
            self.q = nn.Sequential(nn.Linear(4, 64), nn.Dropout(0.1), nn.ReLU(), nn.Linear(64, 2))
  - |
    from torch import nn

    from rlbuf.agents import Encoder
    from rlbuf.training import register


    @register("mean_pool")
    class MeanPool(Encoder):
        def __init__(self, space, width=32):
            super().__init__()
            self.embed, self.size = nn.Linear(space.shape[-1], width), width

        def forward(self, obs):
            return self.embed(obs).relu().mean(1)
  - |
    import numpy as np
    from gymnasium.spaces import Box, Discrete

    from rlbuf.buffers import Steps
    from rlbuf.training import Problem, Schedule, Section, Task, register


    @register("signs")
    class Signs(Task):
        """Action 1 pays for a positive number, and action 0 for a negative one."""

        class Settings(Section):
            rows: int = 500

        metrics = ("accuracy",)

        def open(self, saved):
            facts = {"data": {"fingerprint": f"{self.settings.rows} rows."}}
            return Problem(Box(-1, 1, (1,)), Discrete(2), facts=facts)

        def rows(self):
            rng, count = np.random.default_rng(0), self.settings.rows
            obs, action = rng.uniform(-1, 1, (count, 1)), rng.integers(2, size=count)
            ended = np.ones(count, bool)
            reward, stream = 1.0 * (action == (obs[:, 0] > 0)), np.zeros(count, int)
            return Steps(obs, action, reward, obs, terminated=ended, truncated=~ended, stream=stream)

        def score(self, policy, purpose):
            obs = np.random.default_rng(purpose).uniform(-1, 1, (200, 1))
            _, action, _ = policy(policy.start(len(obs)), obs, None, "greedy")
            return {"accuracy": float(np.mean(action == (obs[:, 0] > 0)))}


    @register("sweeps")
    class Sweeps(Schedule):
        """Goes through the whole buffer, now and then."""

        class Settings(Section):
            every: int = 10

        def batches(self, start, stop):
            if stop // self.settings.every > start // self.settings.every:
                yield from self.buffer.epoch(self.agent.settings.batch_size)
  yaml:
  - |
    env: {id: rlbuf/BlindCliffwalk-v0, kwargs: {n: 4}, import: parts.py}
    agent: {kind: soft_q, gamma: 0.9, batch_size: 32}
    buffer: {capacity: 2000, sampler: {kind: least_seen, fade: 0.5}}
    train: {steps: 1500, warmup_steps: 300}
  - |
    env: {import: more_parts.py}
    data: {kind: signs, rows: 1000}
    agent: dqn
    train: {updates: 100, schedule: {kind: sweeps, every: 5}}
formats:
  python:
  - |
    table = np.concatenate([file["obs"], file["rlbuf/side/obs"]])
    next_obs = table[file["rlbuf/references"][:, -1]]
from-sb3:
  sh:
  - |
    rlbuf init --env CartPole-v1 --from-zoo hyperparams/dqn.yml > spec.yaml
    rlbuf train spec.yaml
logs:
  sh:
  - |
    rlbuf inspect ratings.csv
  - |
    rlbuf inspect events.tsv.gz --set data.columns.item=sku --set "data.date_format='%d/%m/%Y'"
networks:
  yaml:
  - |
    env: Pendulum-v1
    agent: {kind: sac, hidden: [256, 256], layer_norm: true, weight_decay: 0.01}
  - |
    env: Pendulum-v1
    agent: {kind: sac, memory: {kind: gru, size: 64, length: 16, burn_in: 8}}   # or just `memory: lstm`
offline:
  python:
  - |
    import csv
    import random

    random.seed(0)
    for month in ("march", "april"):
        with open(f"{month}.csv", "w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["room", "weather", "temperature", "power", "comfort"])
            for room in range(2000):
                weather, temperature = random.choice(["mild", "cold"]), random.uniform(14, 26)
                for hour in range(12):
                    power = random.uniform(0, 4)
                    after = temperature + power - (1 if weather == "mild" else 3)
                    table.writerow([room, weather, temperature, power, -abs(after - 20)])
                    temperature = after
  sh:
  - |
    rlbuf train heater.yaml --out runs/heater
    rlbuf estimate runs/heater/best --data april.csv
    rlbuf act runs/heater/best --input april.csv --out advice.csv
  yaml:
  - |
    data:
      path: march.csv
      map: {obs: [weather, temperature], action: power, reward: comfort, episode: room, ends: truncated}
    agent: iql
    train: {updates: 3000}
our-envs:
  sh:
  - |
    rlbuf train market-worker
  - |
    rlbuf train precoding-ppo-topk
python:
  python:
  - |
    import gymnasium as gym

    from rlbuf.training import Callback, evaluate, load_policy, train


    class Tracker(Callback):
        """Where an experiment tracker goes: replace the list with its own call."""

        def __init__(self):
            self.points = []

        def on_log(self, line):
            self.points.append((line["step"], {k: v for k, v in line.items() if "/" in k}))

        def on_eval(self, step, result):
            return result["mean_return"] >= 100  # true pauses the run


    def make_env():
        return gym.make("CartPole-v1")


    tracker = Tracker()
    spec = {"agent": {"kind": "ppo", "rollout_steps": 256}, "eval": {"every": 1024, "episodes": 3}}
    result = train(spec, env_fn=make_env, callbacks=[tracker], out="runs/python")
    assert tracker.points and not result["finished"]
    assert evaluate("runs/python", make_env)["mean_return"] >= 100

    policy, env = load_policy("runs/python"), make_env()
    obs, _ = env.reset(seed=0)
    env.step(policy(obs))
recommenders:
  python:
  - |
    import polars as pl

    from rlbuf_cli import log_buffers, register


    @register("no_item_0")
    def no_item_0(log: pl.DataFrame) -> pl.DataFrame:
        return log.filter(pl.col("item") != "0")


    buffers = log_buffers("synthetic", frame_size=5, embedding_size=16, prepare=["no_item_0"])
    batch = buffers["validation"].sample(32)  # also "train" and "test"
    assert batch.obs["embeddings"].shape == (32, 5, 16) and batch.action.shape == (32, 16)
  sh:
  - |
    rlbuf inspect ratings.csv
    rlbuf train movies-attention --set data.path=ratings.csv --set data.split=leave_one_out --out runs/movies
    rlbuf recommend runs/movies --history 1:5,3114:4.5 --titles movies.csv -k 3
  - |
    rlbuf train movies-attention --set data.path=today.csv --set data.split=leave_one_out \
      --set train.init_from=runs/movies --set train.updates=25 --set agent.lr=1e-3 --out runs/today
  yaml:
  - |
    data:
      path: shop.csv
      events: {view: 0.2, cart: 0.5, purchase: 1, scroll: null}  # null leaves those rows out
    agent: reinforce
runs:
  sh:
  - |
    rlbuf train cartpole-dqn --out runs/pole --stop-after 20000
    rlbuf train --resume runs/pole
  - |
    rlbuf train --resume runs/pole --set train.steps=120000 --set agent.lr_final=1e-4
samplers:
  sh:
  - |
    rlbuf compare lunarlander-dqn-pser --vary buffer.sampler=uniform,prioritized,pser --set eval.episodes=100
simulator:
  sh:
  - |
    rlbuf train slate-ppo --set env.kwargs.log=impressions.csv
  - |
    rlbuf simulate popular --explore 0.5 --sessions 2000 --out shown.csv
    rlbuf train movies-frame --set data.path=shown.csv --set agent=reinforce --set "data.reward={reward: 1}" --out runs/shown
    rlbuf simulate popular --explore 0.5 --sessions 2000 --seed 1 --out later.csv
    rlbuf estimate runs/shown --data later.csv
    rlbuf simulate runs/shown
spec:
  sh:
  - |
    rlbuf list examples
    rlbuf init cartpole-dqn > config.yaml
  - |
    rlbuf init --env Plant-v0 --import plant.py --set env.kwargs.tanks=3 > spec.yaml
  - |
    rlbuf train config.yaml --set agent.lr=3e-4 --set 'buffer.sampler={kind: pser, eta: 0}'
  yaml:
  - |
    env: CartPole-v1
    agent: ppo
  - |
    name: pendulum-ddpg
    seed: 0
    env: {id: Pendulum-v1, num_envs: 1, normalize: false}
    agent: {kind: ddpg, gamma: 0.98, lr: 1e-3, hidden: [64, 64], batch_size: 256}
    buffer: {capacity: 200_000, n_step: 3, sampler: {kind: prioritized, alpha: 0.6}}
    train: {steps: 20_000, warmup_steps: 1000, updates_per_step: 1}
    eval: {episodes: 20, every: 5000}
walkthrough:
  python:
  - |
    import gymnasium as gym
    import numpy as np


    class Tank(gym.Env):
        """A pump must hold a leaking tank at a level of 1,000 litres."""

        observation_space = gym.spaces.Box(0, 2000, (1,))
        action_space = gym.spaces.Box(0, 200, (1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.level = self.np_random.uniform(0, 2000)
            return np.float32([self.level]), {}

        def step(self, action):
            self.level = min(0.95 * self.level + action[0], 2000)
            reward = -abs(self.level - 1000) / 1000
            return np.float32([self.level]), reward, False, False, {}
  - |
    from rlbuf.training import load_policy

    policy = load_policy("runs/tank")
    assert policy([200]) > 150  # pump hard when the tank is nearly empty
    assert policy([1800]) < 50  # and let it drain when it is too full
  sh:
  - |
    rlbuf init --env tank.py:Tank --set env.kwargs.max_episode_steps=50 > tank.yaml
  - |
    rlbuf train tank.yaml --set train.steps=5000 --out runs/tank
  - |
    rlbuf eval runs/tank --trust --episodes 100
    rlbuf plot runs/tank --out curves.png
    rlbuf inspect runs/tank
  - |
    rlbuf train tank.yaml --set train.steps=8000 --set env.normalize=false --out runs/raw
  - |
    rlbuf compare tank.yaml --set train.steps=3000 --vary buffer.n_step=1,3 --seeds 4
worker:
  python:
  - |
    import numpy as np

    from rlbuf_cli import Worker

    worker, rng = Worker(task_size=1, low=0.0, high=1.0, seed=0), np.random.default_rng(0)
    for payoff in rng.uniform(0.2, 1, 500):
        price = worker.demand([payoff])
        worker.report([payoff], price, reward=price * (price < payoff * rng.random()))
        worker.learn()
    worker.save("worker")
    assert Worker.load("worker").demand([0.8], explore=False) == worker.demand([0.8], explore=False)
  yaml:
  - |
    data: {path: sales.csv, map: {obs: payoff, action: price, reward: profit}}
    agent: ddpg_worker
