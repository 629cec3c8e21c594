import gymnasium as gym
import numpy as np
import pytest
from buffer_checks import refused
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rlbuf.buffers import Buffer
from rlbuf.core.data import leaves


class Counter(gym.Env):
    """Episode e counts up from 100 e, in one reused array, and pays the count it reaches."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, length, terminates, nested):
        self.length, self.terminates, self.nested = length, terminates, nested
        self.count, self.episode = np.zeros(1, np.float32), -1
        box = gym.spaces.Box(0, 10_000, (1,))
        parts = gym.spaces.Tuple([gym.spaces.Discrete(10_000), box])
        self.observation_space = gym.spaces.Dict({"count": box, "parts": parts}) if nested else box

    def _obs(self):
        if self.nested:
            return {"parts": (int(self.count[0]), self.count), "count": self.count}
        return self.count

    def reset(self, *, seed=None, options=None):
        self.episode += 1
        self.count = np.full(1, 100 * self.episode, np.float32)
        return self._obs(), {}

    def step(self, action):
        self.count += 1
        ended = bool(self.count[0] % 100 == self.length)
        terminated, truncated = ended and self.terminates, ended and not self.terminates
        return self._obs(), float(self.count[0]), terminated, truncated, {}


@pytest.mark.parametrize("lengths", [(3, 5), (1, 1), (2,)])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_stores_the_same_real_transitions(mode, nested, lengths):
    makers = [lambda n=n, i=i: Counter(n, i == 0, nested) for i, n in enumerate(lengths)]
    envs = SyncVectorEnv(makers, autoreset_mode=mode)
    buffer = Buffer(100)
    obs, _ = envs.reset(seed=0)
    for _ in range(24):
        action = np.zeros(len(lengths), int)
        next_obs, reward, terminated, truncated, info = envs.step(action)
        buffer.add_step(
            obs, action, reward, next_obs, terminated, truncated, info,
            autoreset=envs.metadata["autoreset_mode"], extras={"echo": reward},
        )  # fmt: skip
        obs = next_obs
        if mode == AutoresetMode.DISABLED and (terminated | truncated).any():
            obs, _ = envs.reset(options={"reset_mask": terminated | truncated})

    steps = buffer.steps()
    for stream, length in enumerate(lengths):
        rows = np.flatnonzero(steps.stream == stream)
        assert len(rows) == (24 - 24 // (length + 1) if mode == AutoresetMode.NEXT_STEP else 24)
        episode, step = np.divmod(np.arange(len(rows)), length)
        counts, last = 100 * episode + step, step == length - 1
        for _, leaf in leaves(steps.obs):
            assert (leaf[rows].ravel() == counts).all()
        for _, leaf in leaves((steps.next_obs, steps.reward, steps.extras)):
            assert (leaf[rows].ravel() == counts + 1).all()
        assert (steps.terminated[rows] == last & (stream == 0)).all()
        assert (steps.truncated[rows] == last & (stream == 1)).all()


def step(**changes):
    return {
        "obs": np.array([0, 10]),
        "action": np.array([0, 0]),
        "reward": np.array([1.0, 1.0]),
        "next_obs": np.array([1, 11]),
        "terminated": np.array([False, False]),
        "truncated": np.array([False, False]),
        "autoreset": "next_step",
    } | changes


def test_a_loaded_buffer_remembers_which_env_is_resetting(tmp_path):
    buffer = Buffer(8)
    buffer.add_step(**step(terminated=[True, False]))
    buffer.save(tmp_path / "buffer.npz")
    buffer = Buffer.load(tmp_path / "buffer.npz")
    buffer.add_step(**step())
    assert buffer.steps().stream.tolist() == [0, 1, 1]


def test_after_cut_the_next_step_of_an_env_is_real():
    buffer = Buffer(8)
    buffer.add_step(**step(terminated=[True, True]))
    buffer.cut(0)
    buffer.add_step(**step())
    assert buffer.steps().stream.tolist() == [0, 1, 0]


def ending(final_obs):
    return {"autoreset": "same_step", "truncated": [False, True], "info": {"final_obs": final_obs}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"autoreset": None}, "autoreset must be one of"),
        ({"info": {"final_obs": [None, None]}}, "same_step"),
        ({"info": [{}, {}]}, "info must be"),
        ({"reward": [1.0, np.nan]}, "reward"),
        ({"terminated": None}, "terminated is missing"),
        ({"next_obs": None}, "next_obs is missing"),
        ({"action": np.zeros(3, int)}, "action has shape"),
        (ending(None), "final_obs.*missing for env 1"),
        (ending([3]), "final_obs.*missing for env 1"),
        (ending([None, [1, 2]]), "final_obs.*shape"),
        (ending([None, 2.5]), "final_obs.*2.5"),
    ],
)
def test_a_bad_step_is_refused_while_an_env_is_resetting(changes, message):
    buffer = Buffer(8)
    buffer.add_step(**step(terminated=[True, False]))
    with refused(buffer, message):
        buffer.add_step(**step(**changes))


def test_the_callers_next_obs_still_holds_the_reset():
    buffer, values = Buffer(8), step(**ending([None, 77]))
    buffer.add_step(**values)
    assert buffer.steps().next_obs.tolist() == [1, 77]
    assert values["next_obs"].tolist() == [1, 11]
