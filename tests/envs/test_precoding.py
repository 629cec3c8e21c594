import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rlbuf.envs  # noqa: F401
from rlbuf.envs.builtin.precoding import Precoding, to_complex


def pay(channel, amplitudes, phases, **settings):
    """The reward for one channel, with phases in [0, 1]."""
    channel = np.array(channel, complex)
    env = Precoding(*channel.shape, **settings)
    return env.pay(channel[None, None], np.array([[amplitudes, phases]], float)).item()


ZERO_PHASE = [[0.5, 0.5], [0.5, 0.5]]


def test_users_on_separate_antennas_share_the_power_and_hear_no_interference():
    # Each stream has power 1/2, so the SINRs are 1/2 x 10 and 4/2 x 10.
    arguments = (np.diag([1, 2]), 0.3 * np.eye(2), ZERO_PHASE)
    assert pay(*arguments) == pytest.approx(np.log2(6) + np.log2(21))
    assert pay(*arguments, snr_db=0) == pytest.approx(np.log2(1.5) + np.log2(3))
    assert pay(*arguments, reward="fairness") == pytest.approx(np.log(np.log2(6) * np.log2(21)))


def test_a_user_hears_the_others_streams_through_its_own_column():
    # User 0's channel is (1, 0) and user 1's is (2, 1). Only user 1 hears the other: 4/2.
    expected = np.log2(1 + 0.5 / 0.1) + np.log2(1 + 0.5 / (2 + 0.1))
    assert pay([[1, 2], [0, 1]], np.eye(2), ZERO_PHASE) == pytest.approx(expected)


def test_the_channel_is_conjugated():
    channel, both = [[1], [1j]], [[1], [1]]
    assert pay(channel, both, [[0.5], [0.75]]) == pytest.approx(np.log2(1 + 2 * 10))
    assert pay(channel, both, [[0.5], [0.25]]) == pytest.approx(0)


def test_all_zeros_earn_nothing_and_are_no_way_out_of_fairness():
    zeros = np.zeros((2, 2))
    assert pay(np.eye(2), zeros, zeros) == 0
    assert pay(np.eye(2), zeros, zeros, reward="fairness") == pytest.approx(2 * np.log(1e-6))


def test_a_step_is_paid_on_the_channel_that_was_observed_and_20_make_an_episode():
    env = gym.make("rlbuf/Precoding-v0")
    env.action_space.seed(0)
    obs, _ = env.reset(seed=0)
    assert obs.shape == env.action_space.shape == (2, 32, 4)
    for step in range(1, 21):
        action, channel = env.action_space.sample(), obs[0] * np.exp(1j * obs[1])
        obs, reward, terminated, truncated, _ = env.step(action)
        assert reward == pytest.approx(pay(channel, *action), rel=1e-4)
        assert (terminated, truncated) == (False, step == 20)


@pytest.mark.parametrize(
    ("name", "rate"), [("random", 1.6), ("maximum_ratio", 14.1), ("zero_forcing", 24.6)]
)
def test_the_reference_precoders_earn_their_known_rates(name, rate):
    env, rng = Precoding(), np.random.default_rng(0)
    situations = env.draw(rng, 2000)
    actions = env.baselines()[name](env.observe(situations), rng)
    assert env.pay(situations, actions).mean() == pytest.approx(rate, abs=0.1)


@pytest.mark.parametrize(
    ("settings", "like"),
    [({"snr_db": 60}, "zero_forcing"), ({"snr_db": -40}, "maximum_ratio"), ({"antennas": 4}, None)],
)
def test_regularized_zero_forcing_meets_each_rival_at_its_best_and_leads_between(settings, like):
    env, rng = Precoding(**settings), np.random.default_rng(0)
    situations = env.draw(rng, 500)
    obs = env.observe(situations)
    rates = {name: env.pay(situations, f(obs, rng)).mean() for name, f in env.baselines().items()}
    own = rates.pop("regularized_zero_forcing")
    assert own == pytest.approx(rates[like], rel=0.01) if like else own > 1.2 * max(rates.values())


def test_a_rician_channel_puts_its_share_of_unit_power_in_a_steady_path():
    channel = Precoding(channel="rician", k_factor=4).draw(np.random.default_rng(0), 3000)[:, 0]
    assert np.mean(np.abs(channel) ** 2) == pytest.approx(1, abs=0.01)
    assert_allclose(np.abs(channel.mean(0)) ** 2, 4 / 5, atol=0.05)


def test_mismatch_is_the_share_of_the_observed_power_that_is_wrong():
    env = Precoding(mismatch=0.36)
    situations = env.draw(np.random.default_rng(0), 500)
    observed = to_complex(env.observe(situations))
    assert np.mean(observed * situations[:, 0].conj()) == pytest.approx(0.8, abs=0.02)
    assert np.mean(np.abs(observed) ** 2) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("action", [np.zeros((2, 4, 32)), np.full((2, 32, 4), np.nan)])
def test_a_malformed_action_is_refused(action):
    env = Precoding()
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"finite numbers of shape \(2, 32, 4\)"):
        env.step(action)
