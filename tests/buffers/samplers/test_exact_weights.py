"""With no parameters, a sampler's weighted draws average to what uniform ones do."""

import itertools

import numpy as np
import pytest
from buffer_checks import SAMPLERS
from numpy.testing import assert_allclose

from rlbuf.buffers import PSER, Buffer, Prioritized


def lottery(sampler, prize, rows=500):
    """One row in 20 wins, and the errors are those of an agent that has learned the mean."""
    buffer, zeros = Buffer(2 * rows, sampler, seed=0), np.zeros(rows)
    rewards = prize * (np.arange(rows) % 20 == 19)
    buffer.extend(zeros, zeros, rewards, zeros, stream=0)
    buffer.update(buffer.ids, rewards - rewards.mean())
    return buffer


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("prize", [0.01, 20, -1e6])
def test_each_row_counts_alike(sampler, prize):
    buffer = lottery(sampler, prize)
    batch, chances = buffer.sample(100_000), buffer.probabilities()
    assert_allclose(batch.weight, 1 / (500 * chances[batch.ids]), rtol=1e-5)
    assert np.mean(batch.weight * batch.reward) == pytest.approx(prize / 20, rel=0.05)
    assert np.mean(batch.weight) == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_so_it_does_in_batches_of_one(sampler):
    buffer = lottery(sampler, 20, rows=20)
    batches = [buffer.sample(1) for _ in range(2000)]
    assert np.mean([b.weight * b.reward for b in batches]) == pytest.approx(1, rel=0.2)


def test_a_row_whose_error_was_zero_is_still_drawn_and_its_weight_is_bounded():
    buffer = lottery(Prioritized(eps=0), 1, rows=4)
    buffer.update(buffer.ids, [0, 0, 0, 1e9])
    batch = buffer.sample(100)
    assert np.bincount(batch.ids).tolist() == [5, 5, 5, 85]
    assert batch.weight.max() == pytest.approx(5)


def test_annealing_alone_starts_from_the_papers_beta():
    assert (Prioritized(beta_final=1).beta_at(0), PSER(beta_final=1).beta_at(0)) == (0.4, 0.5)


def updates_to_learn_a_chain(sampler, seed, length=7):
    """Of many episodes that leave the chain early, one gets to the reward at its end."""
    buffer, values = Buffer(1000, sampler, gamma=0.9, seed=seed), np.zeros((length + 1, 2))
    for stop in [n for n in range(length) for _ in range(2 ** (length - 1 - n))] + [length]:
        states = np.arange(min(stop + 1, length))
        rewards, ends = (states == length - 1) * (stop == length), states == states[-1]
        buffer.extend(states, 1 * (states < stop), 1.0 * rewards, states + 1, ends, stream=0)
    for updates in itertools.count():
        if values[0, 1] > 0.9**length:
            return updates
        row = buffer.sample(1)
        error = row.reward + row.discount * values[row.next_obs].max() - values[row.obs, row.action]
        values[row.obs, row.action] += error / 4
        buffer.update(row.ids, error)


def test_pser_carries_a_reward_back_no_slower_than_prioritized():
    pser, plain = (
        np.median([updates_to_learn_a_chain(sampler, seed) for seed in range(5)])
        for sampler in ("pser", "prioritized")
    )
    assert pser <= 1.25 * plain  # when the reward is first drawn is a matter of luck
