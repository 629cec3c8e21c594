"""A row that does not start where its stream's last one ended is joined to nothing before it."""

import numpy as np
import pytest
from buffer_checks import add_episode
from numpy.testing import assert_allclose

from rlbuf.buffers import PSER, Buffer, FrameStack, Hindsight, Sequence

SHAPES = pytest.mark.parametrize("shape", [(), (300,)], ids=["small", "stored once"])


def broken(buffer, shape=()):
    """0 to 2 with no reward, and then 50 to 52 with a large one. No end is flagged."""
    add_episode(buffer, [0, 0], shape=shape)
    return add_episode(buffer, [100, 100], start=50, shape=shape)


def firsts(values):
    return values.reshape(len(values), -1)[:, 0].tolist()


@SHAPES
@pytest.mark.parametrize("reloaded", [False, True])
def test_a_return_is_cut_at_the_break_and_bootstraps(shape, reloaded, tmp_path):
    buffer = broken(Buffer(8, n_step=4, gamma=1), shape)
    if reloaded:
        buffer.save(tmp_path / "buffer.npz")
        buffer = Buffer.load(tmp_path / "buffer.npz")
    batch = buffer.get(buffer.ids)
    assert batch.reward.tolist() == [0, 0, 200, 100]
    assert batch.discount.tolist() == [1] * 4 and firsts(batch.next_obs) == [2, 2, 52, 52]
    assert not buffer.steps().truncated.any()  # the rows stay as they were added


@SHAPES
def test_two_envs_that_take_turns_in_one_stream_keep_their_own_rewards(shape):
    buffer = Buffer(8, n_step=4, gamma=1)
    for step in range(6):  # and round the ring
        add_episode(buffer, [0], start=step, shape=shape)
        add_episode(buffer, [100], start=50 + step, shape=shape)
    batch = buffer.get(buffer.ids)
    assert batch.reward.tolist() == [0, 100] * 4 and (batch.next_obs == batch.obs + 1).all()


@pytest.mark.parametrize("part", ["flag", "place", "far"])
def test_any_part_of_an_observation_can_break_the_chain(part):
    obs = {"flag": np.zeros(3, bool), "place": np.zeros((3, 2)), "far": np.zeros((3, 5), np.int16)}
    next_obs = {name: values.copy() for name, values in obs.items()}
    obs[part].flat[-1] = 1
    buffer = Buffer(4, n_step=3, gamma=1)
    buffer.extend(obs, np.zeros(3), [1, 2, 4], next_obs, stream=0)
    assert buffer.get(buffer.ids).reward.tolist() == [3, 2, 4]


def test_a_missing_value_in_both_observations_is_no_break():
    buffer, obs = Buffer(4, n_step=2, gamma=1), np.full(2, np.nan)
    buffer.extend(obs, np.zeros(2), [1, 2], obs, stream=0)
    assert buffer.get([0]).reward == 3


def test_a_sequence_ends_at_the_break():
    batch = broken(Buffer(8, view=Sequence(4))).get([0])
    assert batch.extras["mask"].tolist() == [[True, True, False, False]]


def test_a_stack_starts_afresh_after_the_break():
    batch = broken(Buffer(8, view=FrameStack(3))).get([2, 3])
    assert batch.obs.tolist() == [[50, 50, 50], [50, 50, 51]]


def test_a_priority_does_not_spread_back_across_the_break():
    buffer = broken(Buffer(8, PSER(alpha=1, beta=1, eps=0, rho=0.5)))
    buffer.update([3], [16])
    assert_allclose(buffer.probabilities() * 26, [1, 1, 8, 16])


def test_hindsight_takes_no_goal_from_beyond_the_break():
    view = Hindsight("final", 1, lambda achieved, desired, info: np.zeros(len(achieved)))
    buffer, places = Buffer(8, view=view, seed=0), np.array([0, 1, 50, 51])
    obs, next_obs = ({"achieved_goal": p, "desired_goal": 0 * p} for p in (places, places + 1))
    buffer.extend(obs, np.zeros(4), np.zeros(4), next_obs, stream=0)
    batch = buffer.sample(32)
    assert (batch.obs["desired_goal"] == np.where(batch.ids < 2, 2, 52)).all()
