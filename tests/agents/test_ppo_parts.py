import agent_tools
import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose
from torch.testing import assert_close

from rlbuf.agents import PPO
from rlbuf.agents.learning.advantages import advantages
from rlbuf.agents.learning.rewards import RewardScaler
from rlbuf.agents.policy.distributions import (
    Beta,
    Categorical,
    Gaussian,
    VonMises,
    distribution_for,
)
from rlbuf.agents.spaces.actions import Actions
from rlbuf.buffers import Buffer, Steps


def rows(reward, terminated, truncated, stream):
    obs = np.zeros((len(reward), 3), np.float32)
    flags = (np.array(flag, bool) for flag in (terminated, truncated))
    return Steps(obs, obs[:, :2], np.array(reward, float), obs, *flags, np.array(stream))


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [(False, True, [0.95, 0.5]), (True, False, [-3.1, -4]), (True, True, [-3.1, -4])],
)
def test_advantages_bootstrap_a_time_limit_and_never_see_the_next_episode(
    terminated, truncated, expected
):
    agent = agent_tools.make(
        PPO, gamma=0.9, gae_lambda=1, scale_rewards=False, normalize_advantages=False
    )
    agent_tools.set_constant(agent.critic, 5)
    steps = rows([1, 1, 1000], [0, terminated, 0], [0, truncated, 0], [0, 0, 0])
    steps.extras = {"raw_action": steps.action}
    buffer = Buffer(3)
    buffer.extend(steps)
    buffer.annotate(**agent.prepare(buffer.steps()))
    batch = buffer.get([0, 1])
    assert_allclose(batch.extras["advantage"], expected, rtol=1e-6)
    assert_allclose(batch.extras["value_target"], np.add(expected, 5), rtol=1e-6)
    assert batch.reward.tolist() == [1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_advantages_of_interleaved_streams_equal_the_sum_that_defines_them(seed):
    rng = np.random.default_rng(seed)
    steps = rows(rng.normal(size=60), *(rng.random((2, 60)) < 0.15), rng.choice([0, 3, 9], 60))
    values, next_values = rng.normal(size=(2, 60))
    deltas = steps.reward + 0.9 * next_values * ~steps.terminated - values
    expected = np.zeros(60)
    for row in range(60):
        later = [r for r in range(row, 60) if steps.stream[r] == steps.stream[row]]
        for k, r in enumerate(later):
            expected[row] += (0.9 * 0.7) ** k * deltas[r]
            if steps.terminated[r] or steps.truncated[r]:
                break
    assert_allclose(advantages(steps, steps.reward, values, next_values, 0.9, 0.7), expected)


def test_rewards_are_scaled_by_returns_that_carry_across_rollouts_and_stop_at_episode_ends():
    scaler = RewardScaler(gamma=0.5)
    scaler.scale(rows([4, 8], [0, 1], [0, 0], [0, 1]))
    scaled = scaler.scale(rows([2, 2], [0, 0], [0, 0], [0, 1]))
    assert_allclose(scaled, 2 / np.std([4, 8, 2 + 0.5 * 4, 2]), rtol=1e-6)


def torch_twin(distribution, outputs):
    """The same distribution from torch, and how to turn codes into its values."""
    known = torch.distributions
    if isinstance(distribution, Categorical):
        return known.Categorical(logits=outputs.view(len(outputs), -1, distribution.count)), 0.0
    if isinstance(distribution, Gaussian):
        return known.Normal(outputs, distribution.log_std.exp()), 0.0
    return known.Beta(*(1 + outputs.exp()).chunk(2, 1)), np.log(2)


@pytest.mark.parametrize(
    "distribution", [Categorical(4), Categorical(3, 2), Gaussian(2, 0.5), Beta(3)], ids=str
)
def test_a_distribution_scores_and_draws_as_torchs_own(distribution):
    rng = np.random.default_rng(0)
    outputs = torch.tensor(rng.normal(size=(20, distribution.inputs)), dtype=torch.float32)
    outputs.requires_grad_()
    twin, stretch = torch_twin(distribution, outputs)
    codes = torch.from_numpy(distribution.draw(outputs.detach().numpy(), rng))
    values = (codes + 1) / 2 if stretch else codes
    for ours, theirs in (
        (distribution.score(outputs, codes), (twin.log_prob(values) - stretch).sum(1)),
        (distribution.entropy(outputs), (twin.entropy() + stretch).sum(1)),
    ):
        assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
        inputs = (outputs, *distribution.parameters())
        grads = [
            torch.autograd.grad(y.square().sum(), inputs, retain_graph=True, materialize_grads=True)
            for y in (ours, theirs)
        ]
        assert_close(*grads, atol=1e-3, rtol=1e-3)

    # The mean surprise of its own samples is its entropy only if it draws what it scores.
    many = outputs.detach()[:1].repeat(20_000, 1)
    samples = torch.from_numpy(distribution.draw(many.numpy(), rng))
    surprise = -distribution.score(many, samples).mean().item()
    assert surprise == pytest.approx(distribution.entropy(many)[0].item(), abs=0.03)


def test_an_angles_density_sums_to_one_over_its_codes_and_matches_its_draws():
    angle, outputs = VonMises(1), torch.tensor([[-0.6, 0.1]]).repeat(20_000, 1)
    grid = torch.linspace(-1, 1, 20_000)[:, None]
    log_density = angle.score(outputs, grid)
    assert 2 * log_density.exp().mean().item() == pytest.approx(1, abs=1e-3)
    entropy = -2 * (log_density.exp() * log_density).mean().item()
    assert angle.entropy(outputs)[0].item() == pytest.approx(entropy, abs=1e-3)
    samples = torch.from_numpy(angle.draw(outputs.numpy(), np.random.default_rng(0)))
    assert -angle.score(outputs, samples).mean().item() == pytest.approx(entropy, abs=0.03)
    mode = grid[log_density.argmax()].item()
    assert angle.mode(outputs[:1]).item() == pytest.approx(mode, abs=1e-3)


def test_angles_name_slices_of_the_actions_first_axis():
    box = Actions(spaces.Box(0, 1, (3, 2)))
    parts = distribution_for(box, "beta", 1.0, [2]).parts
    assert [(type(part), part.size) for part in parts] == [(Beta, 4), (VonMises, 2)]
    with pytest.raises(ValueError, match="angles must be indices"):
        distribution_for(box, "beta", 1.0, [3])


def test_mixed_actions_are_scored_as_independent_parts():
    space = spaces.Tuple([spaces.MultiDiscrete([2, 2, 5]), spaces.Box(-1, 1, (1,))])
    distribution = distribution_for(Actions(space), "gaussian", 1.0)
    score = distribution.score(torch.zeros(1, distribution.inputs), torch.tensor([[0.0, 1, 0, 4]]))
    assert score.item() == pytest.approx(np.log(1 / np.sqrt(2 * np.pi) / 20))


def test_the_clip_stops_the_gradient_only_on_the_side_that_the_advantage_favours():
    for advantage, moves in ((1.0, False), (-1.0, True)):
        agent = agent_tools.make(PPO, value_weight=0)
        batch = agent_tools.random_buffer(agent).sample(16)
        batch.extras["log_prob"] -= 1  # so every ratio is e, far above 1.2
        batch.extras["advantage"][:] = advantage
        before = agent.actor.mlp.weights.clone()
        loss = agent.learn(batch).losses["policy"].item()
        assert loss == pytest.approx(np.e if moves else -1.2, rel=1e-5)
        assert (not torch.equal(before, agent.actor.mlp.weights)) == moves


def test_target_kl_leaves_the_rollout_without_a_step():
    agent = agent_tools.make(PPO, target_kl=0.01)
    batch = agent_tools.random_buffer(agent).sample(16)
    assert not agent.learn(batch).stop
    batch.extras["log_prob"] -= 1
    assert agent.learn(batch).stop
    assert agent.adam.steps == 1


def test_schedules_follow_the_runs_progress():
    agent = agent_tools.make(PPO, lr=1e-3, lr_final=0, clip=0.4, clip_final=0)
    agent.advance(0.75)
    assert agent.adam.lr == pytest.approx(2.5e-4)
    batch = agent_tools.random_buffer(agent).sample(16)
    batch.extras["log_prob"] -= 1
    batch.extras["advantage"][:] = 1
    assert agent.learn(batch).losses["policy"].item() == pytest.approx(-1.1)
