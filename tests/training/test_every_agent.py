"""Each feature with each agent in the registry, and with users' own that have no line about any."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from command_line import assert_same_run, metrics, rlbuf, sets, toy, train
from gymnasium.spaces import Box, Discrete
from torch import nn
from workplace import write

from rlbuf.agents import Abilities, Agent, Encoder, Report, Target, compiled, epsilon_greedy, noisy
from rlbuf.core.registry import is_built_in
from rlbuf.training import load_policy, register
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.spec import yaml_text
from rlbuf.training.spec.parts import parts

pytestmark = pytest.mark.filterwarnings("ignore")
MEMORY = "agent.memory={size: 8, length: 4, burn_in: 2}"


class OwnQ(Agent):
    abilities = Abilities("discrete")

    def build(self):
        self.q = self.network(self.actions.choices[0])
        self.target_q, self.adam = Target(self.q), self.optimizer(self.q)

    @compiled
    def act(self, obs):
        return epsilon_greedy(self.q(obs), 0.2)

    @compiled
    def learn(self, batch):
        later = self.target_q(batch.next_obs).gather(1, self.act_after(batch).mode().long())
        targets = batch.reward + batch.discount * later[:, 0]
        errors = self.q(batch.obs).gather(1, batch.action.long())[:, 0] - targets
        self.adam.minimize(loss := (batch.weight * errors**2).mean())
        self.target_q.follow(0.1)
        return Report({"q": loss}, errors)


class OwnActor(Agent):
    """Not compiled, with no targets, and its critic's optimiser is not the first."""

    abilities = Abilities("continuous")

    def build(self):
        self.actor, self.q = self.network(self.actions.size), self.network(1, self.actions.size)
        self.actor_adam, self.q_adam = self.optimizer(self.actor), self.optimizer(self.q)

    def act(self, obs):
        return noisy(self.actor(obs).tanh(), 0.3)

    def learn(self, batch):
        batch = self.tensors(batch)
        with torch.no_grad():
            later = self.q(batch.next_obs, self.greedy(batch.next_obs))[:, 0]
        errors = self.q(batch.obs, batch.action)[:, 0] - batch.reward - batch.discount * later
        self.q_adam.minimize(loss := (batch.weight * errors**2).mean())
        self.actor_adam.minimize(-self.q(batch.obs, self.greedy(batch.obs)).mean())
        return Report({"q": loss}, errors)


class OwnLayer(Encoder):
    def __init__(self, space):
        super().__init__()
        self.size, self.layer = 4, nn.Linear(space.shape[0], 4)

    def forward(self, obs):
        return self.layer(obs).tanh()


OWN = {"own_q": OwnQ, "own_actor": OwnActor}
EVERY = {name: part for name, part in parts("agent").items() if is_built_in(part)} | OWN
each_agent = pytest.mark.parametrize("agent", EVERY)
ONLY_LOGS = {"reinforce"}
ONLINE = [name for name, part in EVERY.items() if not part.abilities.offline]


class Recall(gym.Env):
    """Shows a sign, and two steps later pays for giving it back. Without a memory that earns 0."""

    observation_space = Box(-1, 1, (2,))

    def __init__(self, choices=False):
        self.action_space = Discrete(2) if choices else Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.left = self.np_random.choice([-1, 1]), 2
        return np.float32([self.sign, 0]), {}

    def step(self, action):
        said = 2 * action - 1 if isinstance(self.action_space, Discrete) else action[0]
        self.left -= 1
        is_over = self.left < 0
        return (
            np.float32([0, self.left == 0]),
            is_over * float(said * self.sign),
            is_over,
            False,
            {},
        )


@pytest.fixture(autouse=True)
def own_parts():
    gym.register("MineRecall-v0", Recall)
    register("own_layer")(OwnLayer)
    for name, part in OWN.items():
        register(name)(part)


def recall(agent):
    return {
        "id": "MineRecall-v0",
        "kwargs": {"choices": EVERY[agent].abilities.actions == "discrete"},
    }


def record_recall(choices=False):
    """Writes shown.npz, with 100 episodes whose last action is right."""
    rng = np.random.default_rng(0)
    signs, seen = rng.choice([-1, 1], 100), np.zeros((100, 4, 2), "f4")
    seen[:, 0, 0], seen[:, 2, 1] = signs, 1
    said = np.column_stack([rng.choice([-1, 1], (100, 2)), signs]).ravel()
    is_last = np.arange(300) % 3 == 2
    np.savez(
        "shown.npz", obs=seen[:, :3].reshape(-1, 2), next_obs=seen[:, 1:].reshape(-1, 2),
        action=(said > 0).astype(int) if choices else np.float32(0.95 * said[:, None]),
        reward=0.95 * is_last, terminated=is_last,
    )  # fmt: skip


def run(agent, *changes, env, out="run", options=()):
    """A tiny run in the env, or for an agent that needs a file, on shown.npz and scored there."""
    if not EVERY[agent].abilities.offline:
        return train(*changes, agent=agent, env=env, out=out, options=options)
    spec = {"data": "shown.npz", "env": env, "train": {"updates": 60}, "eval": {"episodes": 2}}
    if agent in ONLY_LOGS:
        spec = {"data": {"path": "synthetic", "embedding_size": 4}, "train": {"updates": 60}}
    spec["agent"] = {"kind": agent, "hidden": [8], "batch_size": 8}
    spec = write("offline.yaml", yaml_text.dump(spec))
    return rlbuf("train", spec, "--out", out, "--json", *sets(*changes), *options)


@each_agent
@pytest.mark.slow
def test_it_learns_a_task_that_needs_a_memory(agent):
    able = EVERY[agent].abilities
    changes = [MEMORY, "agent={lr: 0.01, batch_size: 64, hidden: [16]}", "eval.episodes=20"]
    if able.offline:
        record_recall()
        changes += ["train.updates=150"]
    elif able.on_policy:
        changes += ["env.num_envs=8", "agent={rollout_steps: 32, epochs: 4}", "train.steps=4096"]
    else:
        changes += ["env.num_envs=4", "buffer.capacity=999", "agent.gamma=0.5" * able.memory]
        changes += ["train={steps: 1200, warmup_steps: 400}"]
    changes += ["agent.entropy=0.05"] * (agent == "sac")
    changes += ["agent.target_every=20"] * (agent in ("dqn", "td7"))
    reply = run(agent, *filter(None, changes), env=recall(agent))
    if able.memory:
        assert reply.json()["eval"]["mean_return"] > 0.7
        assert reply.json()["backend"]["update"] == "compiled" or agent == "own_actor"
    else:
        assert f"{agent} cannot have a memory" in reply.error()


@each_agent
@pytest.mark.slow
def test_it_has_every_feature_at_once_and_resumes_and_exports(agent):
    """`Cue` refuses a forbidden action, and an export checks itself against the policy."""
    able = EVERY[agent].abilities
    takes_masks = able.masks and able.actions != "continuous"
    env = toy("Cue") | {"action_mask": True} if takes_masks else toy("Drift")
    changes = ["agent.state_encoder=gru" if agent in ONLY_LOGS else "agent.encoder=own_layer"]
    changes += [MEMORY] * able.memory
    if agent not in ONLY_LOGS:
        train(agent="dqn" if takes_masks else "td3", env=env, out="expert").ok()
        Path("expert/buffer.npz").rename("shown.npz")
    changes += ["buffer.demonstrations=shown.npz"] * (not able.offline and not able.on_policy)

    run(agent, *changes, env=env, out="whole").ok()
    run(agent, *changes, env=env, options=["--stop-after", 1]).ok()
    first = Checkpoint(Path("run")).weights()
    rlbuf("train", "--resume", "run", "--stop-after", 41).ok()
    rlbuf("train", "--resume", "run").ok()
    ours, theirs = (Checkpoint(Path(name)).weights() for name in ("run", "whole"))
    assert all(ours[name].tobytes() == theirs[name].tobytes() for name in theirs)
    assert metrics("run") == metrics("whole")
    assert any((ours[name] != first[name]).any() for name in ours if "encoder" in name)
    rlbuf("export", "run", "--out", "bundle" if agent in ONLY_LOGS else "policy.onnx").ok()


@each_agent
def test_what_it_does_not_declare_is_refused(agent):
    able = EVERY[agent].abilities
    record_recall(able.actions == "discrete")
    reply = run(agent, "buffer.demonstrations=shown.npz", env=recall(agent))
    if able.offline or able.on_policy:
        assert "buffer.demonstrations go beside an env's rows" in reply.error()
    else:
        reply.ok()
    if able.actions == "continuous":
        masked = toy("Cue") | {"action_mask": True}
        assert "needs continuous actions" in run(agent, env=masked, out="masked").error()
    if able.actions == "discrete":
        assert "needs discrete actions" in run(agent, env=toy("Drift"), out="box").error()


def demonstrate(agent):
    """Writes shown.npz, with actions that `Drift` does not reward. Gives it, and two of them."""
    choices, rng = EVERY[agent].abilities.actions == "discrete", np.random.default_rng(0)
    seen = rng.normal(size=(201, 2)).astype("f4")
    action = (seen[:-1, 0] > 0).astype(int) if choices else np.tanh(0.87 * seen[:-1, [0, 0]])
    np.savez(
        "shown.npz", obs=seen[:-1], next_obs=seen[1:], action=action, reward=np.full(200, -1),
        terminated=np.arange(200) % 4 == 3,
    )  # fmt: skip
    return toy("Drift", action="choice" if choices else "box"), [0, 1] if choices else [-0.7, 0.7]


def probed(run):
    return load_policy(run).batch(np.float32([[-1, 0], [1, 0]])).reshape(2, -1)[:, 0]


@pytest.mark.parametrize("agent", [name for name in ONLINE if not EVERY[name].abilities.on_policy])
@pytest.mark.slow
def test_it_copies_demonstrations(agent):
    env, wanted = demonstrate(agent)
    changes = ["agent={lr: 0.01, gamma: 0, batch_size: 64}", "buffer.demonstrations.path=shown.npz"]
    changes += ["buffer.demonstrations={share: 0.5, cloning: 20, cloning_steps: 9999}"]
    changes += ["train={steps: 300, updates_per_step: 1}"]
    train(*changes, agent=agent, env=env).ok()
    assert probed("run/checkpoint") == pytest.approx(wanted, abs=0.25)


@pytest.mark.parametrize(
    ("agent", "remembers"),
    [*((name, "neither") for name in ONLINE), ("dqn", "student"), ("td3", "both"), ("ppo", "both")],
)
@pytest.mark.slow
def test_it_starts_as_a_clone_and_resumes_without_it(agent, remembers):
    env, wanted = demonstrate(agent)
    memory = [MEMORY] * (remembers != "neither")
    taught = [
        "agent={lr: 0.02, batch_size: 64}",
        "train.updates=200",
        *memory * (remembers == "both"),
    ]
    run("bc", *taught, env=env, out="clone").ok()
    changes = ["train.init_from=clone", *memory]
    train(*changes, agent=agent, env=env, out="whole").ok()
    train(*changes, agent=agent, env=env, options=["--stop-after", 1]).ok()
    assert probed("run") == pytest.approx(probed("clone"), abs=0.15)
    assert probed("run") == pytest.approx(wanted, abs=0.25)
    for name in ("clone", "shown.npz"):
        Path(name).rename(f"gone-{name}")
    rlbuf("train", "--resume", "run", "--stop-after", 33).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "whole")
