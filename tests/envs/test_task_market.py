import gymnasium as gym
import numpy as np
import pytest

import rlbuf.envs  # noqa: F401
from rlbuf.envs.builtin.task_market import TaskMarket

SPECIALISTS = [{"abilities": [1, 0], "price": 0.2}, {"abilities": [0, 1], "price": 0.4}]


def earnings(
    price, payoff=1.0, needs=(0.5, 0.5), rivals=SPECIALISTS, abilities=(0.5, 0.5), cost=0.1
):
    env = TaskMarket(
        skills=2, payoff=payoff, rivals=rivals, learners=[{"abilities": abilities, "cost": cost}]
    )
    situation = env.draw(np.random.default_rng(0), 1)
    situation[0, 1:3] = needs
    return env.pay(situation, np.array([[price]])).item()


@pytest.mark.parametrize(
    ("price", "changes", "expected"),
    [
        # It covers 1 for 0.3, against 0.5 for 0.2: hired first, and alone.
        (0.3, {}, 0.2),
        # At 0.45 the cheap specialist goes first. For the rest, 0.5 / 0.4 beats 0.5 / 0.45.
        (0.45, {}, 0),
        # With the second specialist dearer, it is the second hire: 0.65 in all.
        (0.45, {"rivals": [SPECIALISTS[0], {"abilities": [0, 1], "price": 0.6}]}, 0.35),
        # The same, but the task would lose money.
        (0.45, {"rivals": SPECIALISTS[:1], "payoff": 0.6}, 0),
        # Nobody can cover the second skill.
        (0.1, {"rivals": SPECIALISTS[:1], "needs": (0.5, 0.6)}, 0),
        # Ability beyond the need is worth nothing.
        (0.3, {"needs": (0.1, 0), "abilities": (5, 5)}, 0),
        # A rival never asks below its cost.
        (0.3, {"rivals": [{"price": 0.1, "cost": 0.35}]}, 0.2),
        # Working for nothing loses the cost.
        (0.0, {}, -0.1),
    ],
)
def test_the_manager_hires_by_value_for_money(price, changes, expected):
    assert earnings(price, **changes) == pytest.approx(expected)


def test_a_duel_is_one_task_whose_payoff_is_all_there_is_to_see():
    env = gym.make("rlbuf/TaskMarket-v0", preset="duel")
    payoffs = np.array([env.reset(seed=seed)[0] for seed in range(300)])
    assert payoffs.shape == (300, 1)
    assert 0.2 <= payoffs.min() < 0.22 and 0.98 < payoffs.max() <= 1
    assert env.step([0.1])[2:4] == (True, False)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8, 1.1])
def test_in_a_duel_a_share_s_of_the_payoff_is_hired_with_chance_1_minus_s(share):
    env = TaskMarket("duel")
    situations = env.draw(np.random.default_rng(0), 200_000)
    earned = env.pay(situations, share * env.observe(situations)).mean()
    assert earned == pytest.approx(0.6 * share * max(1 - share, 0), abs=0.001)


def test_the_duels_best_constant_price_is_the_one_that_calculus_gives():
    # Above 0.2, a price p earns p (1 - p + p ln p) / 0.8, which peaks at 0.285.
    assert TaskMarket("duel").best_constant_price == pytest.approx(0.285, abs=0.03)


def test_half_the_payoff_is_offered_as_the_best_demand_only_where_it_is():
    assert "best_demand" in TaskMarket("duel", rivals=1, payoff=(0.2, 0.8)).baselines()
    assert "best_demand" not in TaskMarket("duel", rivals=2).baselines()


@pytest.mark.parametrize("price", [0.1, 0.3, 0.7])
def test_rounding_decides_neither_a_tie_nor_breaking_even(price):
    env = TaskMarket("duel", payoff=price, rivals=[{"price": price}])
    earned = env.pay(env.draw(np.random.default_rng(0), 2000), np.full((2000, 1), price, "f"))
    assert np.mean(earned > 0) == pytest.approx(0.5, abs=0.04)


def test_the_market_has_a_specialist_for_each_skill():
    assert TaskMarket(skills=2).abilities[1:].tolist() == [[1, 0.2], [0.2, 1]]


def test_learners_undercut_each_other_and_win_ties_equally_often():
    env = TaskMarket("duel", learners=2, rivals=0, payoff=1)
    env.reset(seed=0)
    _, reward, _, _, info = env.step(([0.6], [0.5]))
    assert (reward, info["rewards"].tolist()) == (0.5, [0, 0.5])
    same = np.full((4000, 1), 0.5)
    earned = env.pay(env.draw(np.random.default_rng(0), 4000), (same, same))
    assert earned.mean(0) == pytest.approx([0.25, 0.25], abs=0.02)
