import agent_tools
import numpy as np
import pytest
import torch
from agent_tools import act, explore, make, random_buffer, set_constant
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

from rlbuf.agents import DDPG, DQN, PPO, SAC, TD3, TD7, DDPGWorker
from rlbuf.agents.learning.losses import regression_loss
from rlbuf.agents.networks.optim import Adam
from rlbuf.agents.policy.noise import Noise
from rlbuf.buffers import Buffer

OFF_POLICY = [DDPG, TD3, SAC, DQN]
AGENTS = [*OFF_POLICY, PPO]
START = np.ones(3, np.float32)
NO_ENTROPY = {SAC: {"entropy": 1e-12, "tune_entropy": False}}


def value_networks(agent):
    """The online networks, and their targets."""
    if isinstance(agent, DQN):
        return [agent.q], [agent.target_q.network]
    return agent.critics.online, [target.network for target in agent.critics.targets]


def one_row(agent, gamma=0.9, **flags):
    buffer = Buffer(1, gamma=gamma)
    buffer.add(START, act(agent, START[None])[0], 1.0, START, **flags)
    return buffer.sample(1)


@pytest.mark.parametrize("kind", OFF_POLICY)
@pytest.mark.parametrize(
    ("terminated", "truncated", "target"), [(False, True, 5.5), (True, False, 1), (True, True, 1)]
)
def test_a_time_limit_bootstraps_and_termination_does_not(kind, terminated, truncated, target):
    agent = make(kind, **NO_ENTROPY.get(kind, {}))
    for online, follower in zip(*value_networks(agent), strict=True):
        set_constant(online, 0)
        set_constant(follower, 5)
    report = agent.learn(one_row(agent, terminated=terminated, truncated=truncated))
    assert report.errors.abs().item() == pytest.approx(target)


@pytest.mark.parametrize("kind", OFF_POLICY)
def test_an_endless_reward_cut_by_a_time_limit_is_valued_as_endless(kind):
    settings = {"target_every": 1} if kind is DQN else NO_ENTROPY.get(kind, {})
    agent = make(kind, lr=5e-3, tau=0.2, hidden=[16], **settings)
    buffer, obs = Buffer(100, gamma=0.8, seed=0), np.tile(START, (100, 1))
    action, _ = explore(agent, obs, "random")
    buffer.extend(obs, action, 1.0, obs, truncated=np.arange(100) % 5 == 4, stream=0)
    for _ in range(500):
        agent.learn(buffer.sample(32))
    batch = agent.tensors(buffer.sample(8))
    inputs = (batch.obs,) if kind is DQN else (batch.obs, batch.action)
    assert value_networks(agent)[0][0](*inputs).mean().item() == pytest.approx(5.0, abs=0.2)


@pytest.mark.parametrize("kind", [TD3, SAC])
def test_targets_take_the_least_critic(kind):
    agent = make(kind, **NO_ENTROPY.get(kind, {}))
    for online, follower, value in zip(*value_networks(agent), (7, 2), strict=True):
        set_constant(online, 0)
        set_constant(follower, value)
    assert agent.learn(one_row(agent)).errors.item() == pytest.approx(1 + 0.9 * 2)


def test_td3_moves_its_actor_on_every_second_update():
    agent = make(TD3)
    batch = random_buffer(agent).sample(8)
    assert ["actor" in agent.learn(batch).losses for _ in range(4)] == [False, True, False, True]


@pytest.mark.parametrize(("double", "next_value"), [(True, 2), (False, 9)])
def test_double_dqn_values_the_online_networks_choice(double, next_value):
    agent = make(DQN, double=double)
    set_constant(agent.q, [0, -1, -1])
    set_constant(agent.target_q.network, [2, 9, 4])
    assert agent.learn(one_row(agent)).errors.abs().item() == pytest.approx(1 + 0.9 * next_value)


def test_a_duelling_head_adds_centred_advantages_to_the_value():
    agent = make(DQN, duelling=True)
    set_constant(agent.q, [1, 4, 1, 10])
    assert act(agent, START[None]).tolist() == [1]
    report = agent.learn(one_row(agent, terminated=True))
    assert report.errors.item() == pytest.approx(10 + (4 - 2) - 1)


def test_dqn_numbers_several_choices_as_one():
    agent = make(DQN, actions=spaces.MultiDiscrete([2, 3], start=[0, 10]))
    set_constant(agent.q, [0, 0, 0, 0, 7, 0])
    assert act(agent, START[None]).tolist() == [[1, 11]]
    assert agent.learn(one_row(agent, terminated=True)).errors.item() == pytest.approx(6)


def test_epsilon_falls_to_its_floor_and_explores_evenly():
    agent = make(DQN, epsilon_final=0.3, explore_fraction=0.5)
    set_constant(agent.q, [1, 0, 0])
    for progress, epsilon in ((0, 1), (0.25, 0.65), (0.9, 0.3)):
        agent.advance(progress)
        actions, _ = explore(agent, np.zeros((6000, 3), np.float32))
        assert_allclose(np.bincount(actions)[1:] / 6000, epsilon / 3, atol=0.02)


def test_sac_scores_its_samples_as_a_squashed_gaussian():
    agent = make(SAC)
    set_constant(agent.actor, [0.3, -1, -0.5, 0.2])
    action, log_prob = agent.sample(torch.zeros(50, 3))
    known = torch.distributions
    normal = known.Normal(
        torch.tensor([0.3, -1]).double(), torch.tensor([-0.5, 0.2]).double().exp()
    )
    squashed = known.TransformedDistribution(normal, known.TanhTransform())
    assert_allclose(
        log_prob.detach(), squashed.log_prob(action.detach().double()).sum(1), atol=2e-3
    )


@pytest.mark.parametrize(("target_entropy", "sign"), [(10, 1), (-10, -1)])
def test_sac_moves_its_entropy_weight_towards_the_target(target_entropy, sign):
    agent = make(SAC, target_entropy=target_entropy)
    agent.learn(random_buffer(agent).sample(32))
    assert agent.log_weight.sign().item() == sign


def test_the_loss_weighs_squared_or_huber_errors():
    errors, weight = torch.tensor([0.5, -3.0]), torch.tensor([1.0, 0.5])
    assert regression_loss(errors, weight, "mse") == (0.25 + 4.5) / 2
    assert regression_loss(errors, weight, "huber") == (0.125 + 1.25) / 2


def trained(kind, **options):
    agent = make(kind, **options)
    buffer = random_buffer(agent)
    for _ in range(6):
        batch = buffer.sample(32)
        batch.weight[::2] = 0.3
        agent.learn(batch)
    return agent.weights()


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_plain_torch_learns_the_same_weights_as_the_compiled_path(kind, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    fast, plain, start = (
        trained(kind),
        trained(kind, fast=False, device=device),
        make(kind).weights(),
    )
    for name, weights in fast.items():
        assert_allclose(weights, plain[name], atol=2e-5, err_msg=name)
    assert any(np.abs(fast[name] - start[name]).max() > 1e-3 for name in fast)


@pytest.mark.parametrize("kind", AGENTS)
def test_a_seed_repeats_and_another_differs(kind):
    first, again, other = trained(kind), trained(kind), trained(kind, seed=1)
    for name in first:
        assert_array_equal(first[name], again[name])
    assert any((first[name] != other[name]).any() for name in first)


def test_weights_of_another_shape_are_refused_and_change_nothing():
    agent = make(DDPG)
    before = agent.weights()
    with pytest.raises(ValueError, match=r"actor.mlp.0.bias is \(8,\)"):
        agent.load_weights(make(DDPG, hidden=[8, 64]).weights())
    np.testing.assert_equal(agent.weights(), before)


@pytest.mark.parametrize("noise_kind", ["gaussian", "ou"])
def test_noise_stays_inside_an_asymmetric_box(noise_kind):
    box = spaces.Box(np.float32([0, -10]), np.float32([1, -2]))
    agent = agent_tools.make(DDPG, actions=box, noise=5, noise_kind=noise_kind)
    actions, _ = explore(agent, np.zeros((500, 3), np.float32))
    assert (actions.min(0).tolist(), actions.max(0).tolist()) == ([0, -10], [1, -2])


def test_noise_decays_by_its_factor_for_each_row_down_to_the_floor():
    noise, rng = Noise("gaussian", 0.8, 0.5, 0.05), np.random.default_rng(0)
    noise.draw(np.zeros((2, 1), np.float32), rng)
    assert noise.sigma == 0.2
    noise.draw(np.zeros((9, 1), np.float32), rng)
    assert noise.draw(np.zeros((4000, 1), np.float32), rng).std() == pytest.approx(0.05, rel=0.05)


def test_ou_noise_drifts_with_the_stated_deviation_and_restarts_with_its_episode():
    noise, rng = Noise("ou", 0.1, 1, 0), np.random.default_rng(0)
    still = np.zeros((4000, 1), np.float32)
    *_, before, after = (noise.draw(still, rng)[:, 0] for _ in range(40))
    assert after.std() == pytest.approx(0.1, rel=0.05)
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(0.85, abs=0.02)
    noise.restart(np.ones(4000, bool))
    assert abs(np.corrcoef(after, noise.draw(still, rng)[:, 0])[0, 1]) < 0.05


@pytest.mark.parametrize("fast", [True, False])
def test_weight_decay_is_adamws(fast):
    ours, theirs = (torch.nn.Parameter(torch.arange(4.0)) for _ in range(2))
    adam = Adam([ours], 0.1, fast=fast, weight_decay=0.3)
    reference = torch.optim.AdamW([theirs], 0.1, weight_decay=0.3)
    for _ in range(5):
        adam.minimize(ours.sin().sum())
        theirs.grad = theirs.detach().cos()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_a_cosine_schedule_starts_and_ends_slowly():
    agent, rates = make(DQN, lr=1.0, lr_final=0.0, lr_schedule="cosine"), []
    for progress in (0, 1 / 3, 0.5, 1):
        agent.advance(progress)
        rates.append(agent.adam.lr)
    assert rates == pytest.approx([1, 0.75, 0.5, 0])


@pytest.mark.parametrize("dueling", [False, True])
def test_quantiles_are_learned_in_order_and_the_best_mean_is_taken(dueling):
    agent = make(DQN, actions=spaces.Discrete(2), quantiles=4, dueling=dueling, lr=0.02, hidden=[8])
    buffer, obs, arm = Buffer(400, seed=0), np.tile(START, (400, 1)), np.arange(400) % 2
    reward = np.where(arm, np.repeat([0, 0, 0, 20], 100), 3)  # the risky arm averages 5
    buffer.extend(obs, arm, reward, obs, terminated=True, stream=0)
    for _ in range(600):
        agent.learn(buffer.sample(128))
    both = agent._quantiles(agent.q(torch.ones(2, 3)), torch.tensor([[0], [1]]))
    assert_allclose(both.detach(), [[3, 3, 3, 3], [0, 0, 0.5, 19.5]], atol=0.7)
    assert act(agent, START[None]) == [1]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (DDPG, {"bc_weight": 1, "action_penalty": 0.1}),
        (SAC, {}),
        (TD7, {"bc_weight": 1, "policy_delay": 1}),
        (DDPGWorker, {}),
    ],
)
def test_a_row_without_weight_reaches_no_loss(kind, settings):
    losses = []
    for change in (0, 0.5):
        agent = make(kind, fast=False, hidden=[8], **settings)
        batch = random_buffer(agent).sample(8)
        batch.weight[4:] = 0
        for column in (batch.obs, batch.action, batch.reward, batch.next_obs):
            column[4:] *= 1 - change
        losses.append({name: loss.item() for name, loss in agent.learn(batch).losses.items()})
    assert losses[0] == pytest.approx(losses[1])
