"""A header is built by real compilers, and its function is held to `load_policy`."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command_line import rlbuf, toy, train
from gymnasium import spaces
from workplace import write

from rlbuf.core.data import leaves
from rlbuf.training import load_policy

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs compilers for C and C++")
STRICT = ["-O2", "-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wdouble-promotion", "-Wshadow"]

OWN = """
    import torch
    from torch import nn
    from rlbuf.agents import Encoder
    from rlbuf.training import register

    @register("mine")
    class Mine(Encoder):
        def __init__(self, space, odd=False):
            super().__init__()
            self.size, self.odd = 6, odd
            self.see = nn.Sequential(
                nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.MaxPool2d(2), nn.AvgPool2d(2),
                nn.Flatten(2), nn.Conv1d(4, 2, 2, padding=1), nn.LeakyReLU(), nn.Dropout(),
                nn.Linear(10, 6), nn.LayerNorm(6), nn.SiLU(), nn.Unflatten(1, (2, 1)),
                nn.Conv2d(2, 4, 3, padding=2, dilation=2), nn.GroupNorm(2, 4), nn.PReLU(4),
                nn.AdaptiveAvgPool2d((1, 4)), nn.Flatten(2), nn.SELU(),
                nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), nn.Linear(4, 6),
            )

        def forward(self, obs):
            seen = nn.functional.normalize(self.see(obs.permute(0, 3, 1, 2) / 255).mean(1).sin())
            return seen.sort().values if self.odd else seen[:, torch.tensor([-1, 0, 1, 2, 3, 4])]
"""


def built(name="policy"):
    """The function, as one that takes arrays."""
    facts = rlbuf("export", "run", "--out", f"{name}.h", "--json", "--trust").json()
    head, _, arguments = facts["function"].partition("(")
    names = ", ".join(part.partition("*")[2] for part in arguments.split(","))
    write("use.c", f'#include "{name}.h"\nvoid use({arguments} {{ {head[5:]}({names}; }}\n')
    for command in (
        ["c++", "-x", "c++", "-std=c++11", "-fsyntax-only"],
        ["cc", "-std=c99", "-shared", "-fPIC", "-o", "use.so"],
    ):
        subprocess.run([*command, *STRICT, "-Werror", "use.c", "-lm"], check=True)
    use = ctypes.CDLL(str(Path("use.so").absolute())).use
    return lambda *arrays: use(*(ctypes.c_void_p(own.ctypes.data) for own in arrays))


def flat(value):
    return np.concatenate([np.ravel(own) for _, own in sorted(leaves(value))]).astype(np.float32)


def assert_acts_alike(draw=None, has_memory=False):
    act, policy, rng = built(), load_policy("run", trust=True), np.random.default_rng(0)
    space, memory = policy.observation_space, np.zeros(100, np.float32)
    space.seed(0)
    for _ in range(40):
        obs, more = draw(rng) if draw else space.sample(), [memory] * has_memory
        seen = dict(obs) if isinstance(space, spaces.Dict) else obs
        if isinstance(obs, dict) and "action_mask" in obs:
            obs["action_mask"][rng.integers(2)] = 1
            more.insert(0, flat(seen.pop("action_mask")))
        expected = flat(policy(obs))
        act(flat(seen), action := np.zeros_like(expected), *more)
        np.testing.assert_allclose(action, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("agent", "obs", "action", "changes"),
    [
        ("sac", "float64", "lopsided", ["env.normalize=true"]),
        ("td7", "choices", "boxes", []),
        ("td3", "uint8", "int8", ["agent.layer_norm=true"]),
        ("dqn", "image_and_more", "choices", ["agent.dueling=true", "agent.quantiles=3"]),
        ("ppo", "mixed", "mixed", ["agent.policy=beta"]),
        ("ppo", "offset", "lopsided", ["agent.angles=[1]"]),
        ("ppo", "image", "offset", ["env.import=own.py", "agent.encoder=mine"]),
    ],
)
def test_it_acts_as_the_policy_does(agent, obs, action, changes):
    write("own.py", OWN)
    env = toy("Spaces", obs=obs, action=action)
    train(*changes, "train.steps=24", "eval.stochastic=false", agent=agent, env=env).ok()
    assert_acts_alike()


@pytest.mark.parametrize("how", ["env.normalize=true", "env.wrappers=NormalizeObservation"])
def test_observations_far_from_zero_lose_nothing(how):
    train(how, env=toy("Drift", offset=10_000)).ok()
    assert_acts_alike(lambda rng: np.float32(10_000 + rng.normal(size=2)))


@pytest.mark.parametrize(
    ("agent", "env", "changes"),
    [
        ("dqn", "Taxi-v4", ["agent.memory={kind: gru, size: 8, length: 4}"]),
        ("ppo", "CartPole-v1", ["agent.memory={kind: lstm, size: 8, length: 4}"]),
        ("ppo", "Pendulum-v1", ["env.wrappers={kind: FrameStackObservation, stack_size: 3}"]),
        ("ppo", "rlbuf/Knapsack-v0", ["agent.encoder=set_attention"]),
    ],
)
def test_masks_and_memory_are_further_arguments(agent, env, changes):
    train(*changes, "eval.stochastic=false", agent=agent, env=env).ok()
    assert_acts_alike(has_memory="Knapsack" not in env)


def test_a_policy_that_samples_takes_its_draws():
    train("eval.stochastic=true", agent="ppo", env=toy("Drift", action="choice")).ok()
    act, obs, chosen = built(), np.zeros(2, np.float32), []
    for draw in (-2, 0, 2):  # its three choices are still about equally likely
        act(obs, action := np.zeros(1, np.float32), np.float32([draw]))
        chosen += action.tolist()
    assert chosen == [0, 1, 2]


def test_the_header_describes_itself_and_replaces_only_its_like():
    train("env.normalize=false").ok()
    built("2 pole-a")
    text = Path("2 pole-a.h").read_text()
    assert "void policy_2_pole_a_act(const float *obs, float *action)" in text
    assert f"{4 * (2 * 8 + 8 + 8 * 2 + 2)} bytes of constants" in text
    assert text.count("#include") == 1
    rlbuf("export", "run", "--out", "2 pole-a.h").ok()
    assert "left as it is" in rlbuf("export", "run", "--out", write("mine.h", "int x;")).error()


def test_an_operation_with_no_c_form_is_named():
    write("own.py", OWN)
    changes = "env.import=own.py", "agent.encoder={kind: mine, odd: true}", "train.steps=2"
    train(*changes, env=toy("Spaces", obs="image")).ok()
    assert "uses sort" in rlbuf("export", "run", "--out", "policy.h", "--trust").error()
    assert not Path("policy.h").exists()
