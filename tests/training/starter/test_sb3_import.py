"""Models that Stable-Baselines3 has trained act and score here as they do there."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from command_line import metrics, rlbuf, sets
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from workplace import write

from rlbuf.envs.collect.episodes import Purpose, episode_seed
from rlbuf.training import load_policy

ENVS = """
    import gymnasium as gym, numpy as np
    from gymnasium.spaces import *

    def picture(*shape):
        return Box(0, 255, shape, np.uint8)

    SPACES = {
        "box": Box(np.float32([0, -10]), np.float32([1, -2])), "choice": Discrete(3),
        "choices": MultiDiscrete([2, 3]), "bits": MultiBinary(3), "bytes": picture(5),
        "last": picture(36, 40, 3), "first": picture(2, 36, 36), "small": picture(5, 4, 2),
        "grid": Box(-1, 1, (3, 2)), "codes": picture(4, 3),
        "floats": Box(0, 1, (1, 36, 36)),
        "parts": Dict([("z", Box(-5, 5, (2, 2))), ("eye", picture(36, 36, 1)), ("a", Discrete(3))]),
    }

    class Any(gym.Env):
        def __init__(self, obs, action):
            self.observation_space, self.action_space = SPACES[obs], SPACES[action]

        def reset(self, seed=None, options=None):
            self.observation_space.seed(seed)
            self.left = 6
            return self.observation_space.sample(), {}

        def step(self, action):
            self.left -= 1
            return self.observation_space.sample(), float(np.sum(action)), not self.left, False, {}
"""


def trained(algorithm, env, policy="MlpPolicy", steps=48, sde=False, **network):
    quick = {"n_steps": 16} if algorithm in ("PPO", "A2C") else {"buffer_size": 200}
    quick |= {} if "n_steps" in quick else {"learning_starts": steps - 12}
    quick |= ({} if algorithm == "A2C" else {"batch_size": 8}) | ({"use_sde": True} if sde else {})
    kind = getattr(sb3, algorithm)
    model = kind(policy, env, 1e-3, seed=0, device="cpu", policy_kwargs=network, **quick)
    model.learn(steps).save("model")
    return model


def imported(env, *options):
    return rlbuf("import", "model.zip", "--env", env, "--out", "run", "--json", *options)


def any_env(obs, action):
    exec(write("any.py", ENVS).read_text(), own := {})
    return own["Any"](obs, action), sets(f"env.kwargs={{obs: {obs}, action: {action}}}")


def assert_acts_alike(model, space, seen=lambda obs: obs):
    policy, _ = load_policy("run"), space.seed(0)
    actions = model.action_space
    span = actions.high - actions.low if hasattr(actions, "low") else 0
    for obs in (space.sample() for _ in range(30)):
        expected = model.predict(seen(obs), deterministic=True)[0]
        assert np.all(abs(policy(obs) - expected) <= 1e-5 * span)


@pytest.mark.parametrize("algorithm", ["PPO", "A2C", "SAC", "TD3", "DDPG", "DQN"])
def test_it_scores_the_same_and_can_be_trained_on(algorithm):
    name = "CartPole-v1" if algorithm in ("A2C", "DQN") else "Pendulum-v1"
    model, env, returns = trained(algorithm, name, steps=200, net_arch=[16, 8]), gym.make(name), []
    for number in range(2):
        obs, ends = env.reset(seed=episode_seed(0, Purpose.TEST, 0, number))[0], [False]
        returns.append(0.0)
        while not any(ends):
            obs, reward, *ends, _ = env.step(model.predict(obs, deterministic=True)[0])
            returns[-1] += reward
    found = imported(name, *sets("eval.episodes=2")).json()
    assert found["imported"]["algorithm"] == algorithm
    assert found["eval"]["returns"] == pytest.approx(returns, rel=1e-3)
    assert rlbuf("eval", "run", "--json").json()["returns"] == found["eval"]["returns"]
    assert_acts_alike(model, env.observation_space)
    more = ["train.steps=90"] + ["train.warmup_steps=50"] * (algorithm not in ("PPO", "A2C"))
    assert rlbuf("train", "--resume", "run", *sets(*more), "--json").json()["updates"]
    assert metrics()[0]["eval/mean_return"] == found["eval"]["mean_return"]


@pytest.mark.parametrize(
    ("algorithm", "policy", "obs", "action", "network"),
    [
        ("PPO", "Mlp", "choices", "bits", {"net_arch": {"pi": [4], "vf": [5, 6]}}),
        ("PPO", "Mlp", "bytes", "box", {"activation_fn": torch.nn.ReLU}),
        ("PPO", "Mlp", "box", "box", {"sde": True, "squash_output": True}),
        ("PPO", "Cnn", "last", "choices", {}),
        ("A2C", "MultiInput", "parts", "box", {"share_features_extractor": False}),
        ("A2C", "Mlp", "small", "box", {}),
        ("PPO", "Cnn", "floats", "box", {"normalize_images": False}),
        ("DQN", "Cnn", "first", "choice", {"features_extractor_kwargs": {"features_dim": 9}}),
        ("SAC", "MultiInput", "parts", "box", {"net_arch": {"pi": [4], "qf": [5]}, "n_critics": 3}),
        ("SAC", "Mlp", "bytes", "box", {"sde": True, "net_arch": [8]}),
        ("TD3", "Cnn", "last", "box", {"net_arch": [8]}),
    ],
)
def test_every_stock_network_acts_alike(algorithm, policy, obs, action, network):
    env, options = any_env(obs, action)
    model = trained(algorithm, env, f"{policy}Policy", 16, **network)
    imported("any.py:Any", *options).ok()
    assert_acts_alike(model, env.observation_space)


@pytest.mark.parametrize(("algorithm", "clip"), [("PPO", 10), ("SAC", 1.5)])
def test_statistics_are_taken_only_on_trust_and_values_keep_their_units(algorithm, clip):
    env = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]), clip_obs=clip)
    model = trained(algorithm, env, net_arch=[8])
    env.save("norm.pkl")
    if algorithm == "PPO":
        assert "--normalizer" in imported("Pendulum-v1").error()
    assert "--trust" in imported("Pendulum-v1", "--normalizer", "norm.pkl").error()
    assert not Path("run").exists()
    imported("Pendulum-v1", "--normalizer", "norm.pkl", "--trust").ok()
    assert_acts_alike(model, env.observation_space, env.normalize_obs)
    seen = torch.tensor(env.normalize_obs(obs := np.float32([0.6, 0.8, 1])))[None]
    if algorithm == "PPO":
        value = model.policy.predict_values(seen)
    else:
        value = min(model.critic(seen, model.actor(seen, deterministic=True)))
    expected = value.item() * env.ret_rms.var**0.5
    assert load_policy("run").value(obs) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("obs", "policy"),
    [*((x, "MlpPolicy") for x in ("box", "grid", "codes", "small")), ("last", "CnnPolicy")],
)
def test_a_stack_of_frames_is_found(obs, policy):
    env, options = any_env(obs, "box")
    stack = VecFrameStack(DummyVecEnv([lambda: env]), 3)
    model = trained("PPO", stack, policy, 16)
    imported("any.py:Any", *options).ok()
    ours, seen = load_policy("run"), stack.reset()
    for _ in range(4):
        action = model.predict(seen, deterministic=True)[0]
        newest = seen[0][..., -env.observation_space.shape[-1] :]
        np.testing.assert_allclose(ours(newest), action[0], atol=1e-5)
        seen = stack.step(action)[0]


class Doubling(FlattenExtractor):
    def forward(self, obs):
        return 2 * obs


@pytest.mark.parametrize(
    ("network", "env", "cause"),
    [
        ({"features_extractor_class": Doubling}, "Pendulum-v1", "Doubling"),
        ({"activation_fn": torch.nn.GELU}, "Pendulum-v1", "GELU"),
        ({}, "CartPole-v1", "its actions are Box"),
        ({}, "MountainCarContinuous-v0", "its actions have low [-2.]"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused_by_name(network, env, cause):
    trained("PPO", "Pendulum-v1", steps=16, **network)
    assert cause in imported(env).error()
    assert not Path("run").exists()


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("exploded"),)


def test_nothing_in_the_archive_is_unpickled():
    trained("DQN", "CartPole-v1", steps=16)
    with zipfile.ZipFile("model.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    data = json.loads(files["data"])
    for field in data.values():
        if isinstance(field, dict) and ":serialized:" in field:
            field[":serialized:"] = base64.b64encode(pickle.dumps(Bomb())).decode()
    torch.save({"weight": Bomb()}, "bomb.pth")
    for changed, status in ({"policy.pth": Path("bomb.pth").read_bytes()}, 2), ({}, 0):
        with zipfile.ZipFile("model.zip", "w") as archive:
            for name, content in (files | {"data": json.dumps(data)} | changed).items():
                archive.writestr(name, content)
        assert imported("CartPole-v1").status == status
    assert not Path("exploded").exists()


def test_other_commands_point_to_import_and_compare_what_it_made():
    trained("PPO", "CartPole-v1", steps=16)
    for command in ("eval", "train", "inspect", "plot", "report", "compare", "train --resume"):
        assert "rlbuf import model.zip" in rlbuf(*command.split(), "model.zip").error()
    assert "rlbuf import model.zip" in rlbuf("export", "model", "--out", "x.h").error()
    score = imported("CartPole-v1").json()["eval"]["mean_return"]
    rlbuf("train", "CartPole-v1", *sets("train.steps=64", "agent=ppo"), "--out", "ours").ok()
    variants = rlbuf("compare", "run", "ours", "--json").json()["variants"]
    assert len(variants) == 2 and variants[0]["scores"] == [score]
    assert "PPO" in rlbuf("inspect", "run").ok().out
