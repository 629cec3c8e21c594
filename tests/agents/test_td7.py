import numpy as np
import pytest
import torch
from agent_tools import act, make, random_buffer
from numpy.testing import assert_array_equal

from rlbuf.agents import TD7
from rlbuf.buffers import LAP, Buffer


def test_the_encoders_lag_by_one_period_and_by_two():
    agent = make(TD7, hidden=[8], target_every=3, lr=0.01)
    buffer, obs, history = random_buffer(agent), torch.ones(1, 3), []
    for _ in range(7):
        agent.learn(buffer.sample(8))
        history.append(agent.encoder(obs).detach())
    assert_array_equal(agent.fixed_encoder(obs), history[5])
    assert_array_equal(agent.target_encoder(obs), history[2])
    assert history[6].abs().mean() == pytest.approx(1)


@pytest.mark.parametrize(("end", "value"), [("truncated", 1.75), ("terminated", 1)])
def test_values_are_clipped_to_the_targets_of_earlier_periods(end, value):
    agent = make(TD7, hidden=[8], target_every=2, lr=0)
    for critic in agent.critics:
        critic.rest[-1].bias.data += 1000
    buffer = Buffer(1, gamma=0.5)
    buffer.add(np.ones(3), np.zeros(2), 1.0, np.ones(3), **{end: True})
    for _ in range(6):  # 1, then 1 + 1 / 2, then 1 + 1.5 / 2
        agent.learn(buffer.sample(1))
    assert agent.limits.tolist() == [1, value]


def test_it_learns_the_best_action_and_its_value():
    agent = make(TD7, hidden=[16], lr=5e-3, target_every=10)
    buffer, obs = Buffer(500, gamma=0.5, seed=0), np.ones((500, 3), np.float32)
    action = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    buffer.extend(obs, action, 1 - ((action - 0.4) ** 2).sum(1), obs, truncated=True, stream=0)
    for _ in range(800):
        agent.learn(buffer.sample(64))
    assert act(agent, obs[:1])[0] == pytest.approx([0.4, 0.4], abs=0.15)
    assert agent.state_value(torch.ones(1, 3)).item() == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(("every", "share"), [(2, 1 / 3), (0, 16 / 18)])
def test_lap_forgets_its_largest_priority_when_asked_even_across_a_file(every, share, tmp_path):
    buffer = Buffer(3, LAP(alpha=1, reset_every=every, correct=False))
    for _ in range(2):
        buffer.add([0.0], 0, 0.0, [0.0])
    buffer.update([0], [16.0])
    buffer.save(tmp_path / "buffer.npz")
    buffer = Buffer.load(tmp_path / "buffer.npz")
    buffer.update([0], [1.0])
    buffer.add([0.0], 0, 0.0, [0.0])
    assert buffer.probabilities()[2] == pytest.approx(share)
