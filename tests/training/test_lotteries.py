"""Whatever the sampler, an agent's defaults find the action with the best mean reward."""

import gymnasium as gym
import numpy as np
import pytest
from command_line import SAMPLERS, metrics

from rlbuf.training import load_policy, train


class Lottery(gym.Env):
    """A sure reward or a ticket. An amount is the chance of taking the ticket.

    Prizes come evenly, so that a short run holds its fair share. No observation ever recurs.
    """

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, sure, prize, chance, amounts):
        self.sure, self.prize, self.chance, self.owed = sure, prize, chance, None
        self.action_space = gym.spaces.Box(0, 1, (1,)) if amounts else gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.owed = self.np_random.random() if self.owed is None else self.owed
        return self.np_random.uniform(-0.1, 0.1, 1).astype(np.float32), {}

    def step(self, action):
        reward = self.sure
        if self.np_random.random() < np.sum(action):
            wins, self.owed = divmod(self.owed + self.chance, 1)
            reward = self.prize * wins
        return np.zeros(1, np.float32), reward, True, False, {}


def takes_the_ticket(lottery, agent, sampler=None, **pace):
    agent = {"hidden": [16], "lr": 1e-2, "lr_final": 0, "batch_size": 64} | agent
    spec = {
        "env": {"num_envs": 20},
        "agent": agent,
        "train": {"steps": 3000} | pace,
        "eval": {"episodes": 0},
    }
    if agent["kind"] != "ppo":
        spec["train"] = {"warmup_steps": 1000, "updates_per_step": 0.25} | spec["train"]
    if sampler:
        spec["buffer"] = {"sampler": sampler}
    amounts = agent["kind"] not in ("dqn", "ppo")
    train(spec, lambda: Lottery(*lottery, amounts), out="run")
    return np.sum(load_policy("run/checkpoint")(np.zeros(1, np.float32))) > 0.5


DQN = {"kind": "dqn", "epsilon_final": 1}
POOR, GOOD = (1, 10, 0.06), (1, 20, 0.1)


@pytest.mark.parametrize(
    ("sampler", "lottery"),
    [(sampler, GOOD if sampler == "lap" else (1, 10, 0.075)) for sampler in SAMPLERS],
    ids=str,
)
def test_dqn_goes_by_the_mean_with_every_sampler(sampler, lottery):
    sure, prize, chance = lottery
    assert takes_the_ticket(lottery, DQN, sampler) == (prize * chance > sure)


@pytest.mark.parametrize(
    ("lottery", "sampler"),
    [
        ((1, 1000, 0.004), "uniform"),
        ((100, 1000, 0.06), "prioritized"),
        ((-1, -10, 0.06), "rank"),
    ],
    ids=str,
)
def test_so_it_does_at_other_scales(lottery, sampler):
    sure, prize, chance = lottery
    assert takes_the_ticket(lottery, DQN, sampler) == (prize * chance > sure)


@pytest.mark.parametrize("lottery", [(0.1, 0.8, 0.1), (1, 200, 0.01)], ids=str)
def test_so_do_quantiles(lottery):
    sure, prize, chance = lottery
    assert takes_the_ticket(lottery, DQN | {"quantiles": 32, "batch_size": 32}) == (
        prize * chance > sure
    )


@pytest.mark.parametrize(
    ("agent", "sampler", "lottery"),
    [
        ("td7", None, GOOD),
        ("ddpg_worker", "prioritized", (1, 20, 0.03)),
        ("sac", "rank", (1, 20, 0.03)),
    ],
    ids=str,
)
def test_so_do_actors(agent, sampler, lottery):
    agent = {"kind": agent, "lr": 3e-3} | ({} if agent == "td7" else {"actor_lr": 1e-2})
    found = takes_the_ticket(lottery, agent, sampler, warmup_steps=2000, updates_per_step=0.6)
    assert found == (lottery[1] * lottery[2] > lottery[0])


@pytest.mark.parametrize(
    ("sampler", "lured"), [("top_k", False), ({"kind": "top_k", "correct": False}, True)]
)
def test_only_plain_top_k_draws_ppo_to_the_worse_arm(sampler, lured):
    ppo = {"kind": "ppo", "rollout_steps": 50, "batch_size": 250}
    assert takes_the_ticket((1, 3, 0.25), ppo, sampler) == lured


def test_the_papers_rule_is_one_setting_away():
    assert takes_the_ticket(POOR, DQN, {"kind": "prioritized", "beta": 0.4})


@pytest.mark.parametrize(("patience", "first"), [(None, 0.25), (3, 1)])
def test_weights_are_exact_from_the_middle_or_throughout_if_the_run_may_end_early(patience, first):
    spec = {
        "agent": DQN,
        "buffer": {"sampler": "prioritized"},
        "train": {"steps": 80, "warmup_steps": 10, "patience": patience},
        "eval": {"episodes": 1, "every": 40},
        "log": {"every": 20},
    }
    train(spec, lambda: Lottery(*POOR, False), out="run")
    betas = [line["buffer/beta"] for line in metrics() if "buffer/beta" in line]
    assert betas == pytest.approx([first, 1, 1, 1], abs=0.05)
