"""Masks, memory and encoders, each with everything else. `Cue` refuses a forbidden action."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
import toy_envs
from command_line import SAMPLERS, assert_same_run, rlbuf, rows, toy, train
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from torch import nn

from rlbuf.agents import Encoder, SetAttention
from rlbuf.buffers import Buffer
from rlbuf.training import InputError, load_policy, register

MEMORY = "agent.memory={size: 8, length: 4, burn_in: 2}"


def masked(**kwargs):
    return toy("Cue", **kwargs) | {"action_mask": True}


@pytest.mark.parametrize("actions", [1, 2])
@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_each_convention_gives_the_same_compiled_run(agent, actions):
    for offers in ("info", "method", "obs", "legal"):
        key = ["env.action_mask=legal"] * (offers == "legal")
        env = masked(offers=offers, actions=actions)
        more = ["agent.entropy=0.01"] * (agent == "ppo")
        train(*key, *more, "train.backend=compiled", agent=agent, env=env, out=offers).ok()
        assert_same_run(offers, "info")
    assert rlbuf("inspect", "info", "--check").status == 0


def test_a_target_never_takes_a_forbidden_maximum():
    train(agent="dqn", env=masked()).ok()
    agent, batch = load_policy("run").agent, Buffer.load("run/buffer.npz").sample(64)
    for network in (agent.q, agent.target_q.network):
        network.mlp.weights.detach().zero_()
        network.mlp.layers(network.mlp.weights.detach())[-1][1][:] = torch.tensor([0, 0, 5, 9])
    best = np.where(batch.next_obs["action_mask"][:, 3], 9, 5)
    expected = np.array([0, 0, 5, 9])[batch.action - 2] - (batch.reward + batch.discount * best)
    np.testing.assert_allclose(agent.learn(batch).errors, expected, atol=1e-5)


def test_breaches_of_a_mask_are_audited():
    buffer = Buffer(9)
    for action in (0, 1, 1):
        buffer.add({"observation": 0.0, "action_mask": [1, 0]}, action, 0, terminated=True)
    buffer.save("bad.npz")
    found = {f["code"]: f for f in rlbuf("inspect", "bad.npz", "--json").json()["findings"]}
    assert found["forbidden_action"]["rows"] == [1, 2]


@pytest.mark.parametrize(
    ("agent", "env", "settings", "message"),
    [
        ("sac", toy("Drift"), ["env.action_mask=true"], "Discrete and MultiDiscrete"),
        ("dqn", toy("Drift", action="choice"), ["env.action_mask=true"], "finds no action_masks()"),
        ("dqn", masked(), [MEMORY, "buffer.view=frame_stack"], "cannot take frame_stack"),
        ("dqn", None, ["agent.encoder=mine"], "no encoder 'mine'"),
        ("dqn", None, ["agent.encoder={kind: set_attention, depth: 2}"], "argument 'depth'"),
    ],
)
def test_what_cannot_work_is_refused(agent, env, settings, message):
    assert message in train(*settings, agent=agent, env=env).error()


def test_bc_clones_within_the_masks_of_a_file():
    train(agent="dqn", env=masked(actions=2), out="data").ok()
    train("data=data", "train.updates=5", agent="bc", env=masked(actions=2)).ok()
    policy, mask = load_policy("run"), [0, 0, 0, 1, 0, 1, 0, 0]
    assert {tuple(policy([0, 0, 0], mask, stochastic=s)) for s in (False, True)} == {(5, 3)}
    with pytest.raises(InputError, match="mask="):
        policy([0, 0, 0])


CASES = [
    *(
        ("dqn", masked(), [f"buffer.sampler={s}", "buffer.n_step=2"])
        for s in SAMPLERS
        if s != "top_k"
    ),
    (
        "dqn",
        masked(actions=2),
        ["buffer.sampler={kind: top_k, by: reward}", "agent.memory.kind=lstm"],
    ),
    ("ppo", masked(), ["buffer.sampler=top_k", "env.normalize=true"]),
    ("ppo", toy("Spaces", obs="image_and_more", action="mixed"), ["agent.memory.kind=lstm"]),
    ("sac", toy("Drift"), ["buffer.sampler=prioritized", "agent.layer_norm=true"]),
    ("sac", {"id": "rlbuf/TaskMarket-v0", "kwargs": {"learners": 2}}, []),
]


@pytest.mark.parametrize(("agent", "env", "settings"), CASES)
@pytest.mark.slow
def test_a_memory_survives_a_pause_in_mid_episode(agent, env, settings):
    settings = [MEMORY, "env.num_envs=2", *settings]
    expected = train(*settings, agent=agent, env=env, out="unbroken").json()["eval"]["returns"]
    train(*settings, agent=agent, env=env, options=["--stop-after", 42]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "unbroken")
    assert rlbuf("eval", "run", "--json").json()["returns"] == expected


def test_stored_states_start_again_with_each_episode():
    train(MEMORY, agent="dqn", env=masked()).ok()
    assert rows()["extras/memory"].any(1).tolist() == [step % 4 > 0 for step in range(60)]


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        (
            "ppo",
            ["agent={rollout_steps: 32, lr: 0.01, batch_size: 64, epochs: 4}", "train.steps=4096"],
        ),
        (
            "dqn",
            [
                "agent={lr: 0.01, batch_size: 64, target_every: 20, explore_steps: 120}",
                "train={steps: 1200, updates_per_step: 0.125}",
                "buffer.capacity=999",
            ],
        ),
    ],
)
def test_a_cue_is_recalled_and_the_loaded_policy_remembers_it(agent, settings):
    more = ["env.num_envs=8", "eval.episodes=20", "agent.hidden=[16]"]
    assert (
        train(MEMORY, *more, *settings, agent=agent, env=masked()).json()["eval"]["mean_return"]
        == 1
    )
    policy, env = load_policy("run"), gym.make("toy/Cue-v0")
    for seed in range(6):
        policy.reset()
        obs, info = env.reset(seed=seed)
        for _ in range(4):
            value = policy.value(obs, info["action_mask"])
            obs, reward, _, _, info = env.step(policy(obs, info["action_mask"]))
        assert reward == 1 and value == pytest.approx(1, abs=0.4)


def test_a_batch_is_so_many_policies_side_by_side():
    train(MEMORY, agent="sac").ok()
    together, alone = load_policy("run"), [load_policy("run") for _ in range(3)]
    for step, obs in enumerate(np.random.default_rng(0).normal(size=(4, 3, 2))):
        if step == 2:
            together.reset(np.array([False, True, False]))
            alone[1].reset()
        expected = [policy(own) for policy, own in zip(alone, obs, strict=True)]
        np.testing.assert_allclose(together.batch(obs), expected, atol=1e-6)


class Entities(gym.Env):
    action_space = Discrete(2)
    observation_space = Dict(entities=Box(-1, 1, (4, 2)), present=MultiBinary(4), own=Box(0, 1, ()))

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.step(0)[0], {"action_mask": [1, 1]}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {"action_mask": [1, 1]}


def test_an_export_takes_the_mask_and_the_memory_and_holds_the_encoder():
    gym.register("MineSet-v0", Entities, max_episode_steps=5)
    settings = [
        "agent.memory={kind: lstm, size: 4}",
        "agent.encoder={kind: set_attention, size: 4}",
    ]
    train(
        *settings, agent="dqn", env={"id": "MineSet-v0", "action_mask": True, "normalize": ["own"]}
    ).ok()
    rlbuf("export", "run", "--out", "policy.onnx").ok()  # which checks it against the policy
    model = onnxruntime.InferenceSession("policy.onnx")
    assert {"action_mask", "memory"} < {part.name for part in model.get_inputs()}
    assert [part.name for part in model.get_outputs()] == ["action", "next_memory"]


@pytest.mark.parametrize("agent", ["ddpg", "sac", "dqn", "ppo", "ddpg_worker"])
@pytest.mark.slow
def test_any_agent_trains_an_encoder_of_the_users(agent):
    @register("mine")
    class Mine(Encoder):
        def __init__(self, space, width=1):
            super().__init__()
            self.size, self.table = width + 2, nn.Embedding(space["z"].n, width)

        def forward(self, obs):
            return torch.cat([self.table(obs["z"]), obs["a"][0]], 1)

    env = toy("Spaces", obs="mixed", action="choice" if agent == "dqn" else "box")
    settings = ["agent.encoder={kind: mine, width: 5}", "env.normalize=true"]
    tables = []
    for stop in (1, 60):
        train(*settings, agent=agent, env=env, out=stop, options=["--stop-after", stop]).ok()
        tables.append(
            {n: w for n, w in load_policy(str(stop)).agent.weights().items() if "table" in n}
        )
    assert {w.shape for w in tables[0].values()} == {(3, 5)}
    assert any(not np.array_equal(tables[0][name], tables[1][name]) for name in tables[0])


def test_a_set_is_encoded_alike_in_any_order_and_with_any_padding():
    encoder, entities = SetAttention(Entities.observation_space), torch.randn(1, 4, 2)
    obs = {"entities": entities, "present": torch.tensor([[1.0, 1, 0, 0]]), "own": torch.ones(1)}
    other = {
        "entities": torch.cat([torch.randn(1, 2, 2), entities[:, [1, 0]]], 1),
        "present": 1 - obs["present"],
    }
    torch.testing.assert_close(encoder(obs), encoder(obs | other))
    assert not torch.allclose(encoder(obs), encoder(obs | {"present": other["present"]}))
    assert encoder(obs | {"present": torch.zeros(1, 4)}).isfinite().all()


@pytest.mark.parametrize(
    ("shape", "setting", "channels", "says"),
    [
        ((10, 10, 10), "auto", 10, True),
        ((8, 8, 12), "auto", 12, True),
        ((8, 8, 12), "first", 8, False),
        ((4, 9, 9), "auto", 4, False),
    ],
)
def test_channels_are_told_or_guessed_aloud(shape, setting, channels, says, monkeypatch):
    monkeypatch.setitem(toy_envs.SPACES, "grid", Box(0, 1, shape, np.uint8))
    reply = train(
        "agent.encoder=cnn",
        f"agent.channels={setting}",
        "train.steps=2",
        env=toy("Spaces", obs="grid"),
    )
    assert ("channels last" in reply.ok().err) == says
    (image,) = load_policy("run").agent.observations.images
    assert image.shape[0] == channels and image.channels_last == says


def test_an_encoder_under_a_memory_sees_no_padding():
    @register("unit")
    class Unit(Encoder):
        size = 2

        def forward(self, obs):
            return obs / obs.norm(dim=1, keepdim=True)

    assert train(MEMORY, "agent.encoder=unit", agent="sac").json()["updates"] == 20
