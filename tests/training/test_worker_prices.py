"""Pricing tasks worth 1,000 to 5,000 against a rival who asks a uniform share: half is best."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from command_line import rlbuf, sets, train
from numpy.testing import assert_allclose
from released_files import unpack
from workplace import write

from rlbuf.buffers import Buffer
from rlbuf_cli import Worker

DUEL = {"id": "rlbuf/TaskMarket-v0", "kwargs": {"preset": "duel"}}
WORTHS = np.array([1500.0, 3000.0, 4500.0])


def shares(worker, unit=1.0):
    return np.array([worker.demand([v], explore=False) / v for v in WORTHS * unit])


def logged(least, most, rival_asks=(0, 1), unit=1.0, rows=1500):
    """Worths, prices between two shares of them, and rewards."""
    rng = np.random.default_rng(0)
    worths = rng.uniform(1000, 5000, rows) * unit
    prices = worths * rng.uniform(least, most, rows)
    return worths, prices, prices * (prices < worths * rng.uniform(*rival_asks, rows))


def train_on(tasks, prices, rewards, *changes):
    buffer = Buffer(len(rewards))
    buffer.extend(tasks, prices, rewards, terminated=np.ones(len(rewards), bool))
    buffer.save("prices.npz")
    write("spec.yaml", "{data: prices.npz, agent: ddpg_worker, train: {updates: 700}}")
    rlbuf("train", "spec.yaml", "--out", "run", "--overwrite", *sets(*changes)).ok()


def bid(tasks, unit=1.0, offset=0.0):
    """The greedy shares after learning online. The offset is on tasks, prices and rewards."""
    worker = Worker(1, low=offset, high=offset + 5000 * unit, seed=0)
    rng = np.random.default_rng(0)
    for worth in rng.uniform(1000, 5000, tasks) * unit:
        demand = worker.demand([worth + offset])
        price = demand - offset
        worker.report([worth + offset], demand, offset + price * (price < worth * rng.random()))
        worker.learn()
    return [(worker.demand([v + offset], explore=False) - offset) / v for v in WORTHS * unit]


def test_with_prices_in_thousands_it_asks_about_half_the_worth():
    assert_allclose(bid(1500), 0.5, atol=0.13)


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e-12, 0), (1e6, 0), (1e-3, -1000)])
def test_it_learns_the_same_in_any_unit(unit, offset):
    assert_allclose(bid(200, unit, offset), bid(200), atol=0.005)


def test_a_run_learns_the_same_in_any_unit():
    write(
        "units.py",
        "import gymnasium as gym\n"
        "class Scaled(gym.Wrapper):\n"
        "    def __init__(self, env, unit):\n"
        "        super().__init__(env)\n"
        "        self.unit, self.observation_space = unit, gym.spaces.Box(0, unit, (1,))\n"
        "    def reset(self, **options):\n"
        "        obs, info = self.env.reset(**options)\n"
        "        return obs * self.unit, info\n"
        "    def step(self, action):\n"
        "        obs, reward, *rest = self.env.step(action)\n"
        "        return obs * self.unit, (reward + 3) * self.unit, *rest\n",
    )
    demands = []
    for unit in (1, 5000):
        env = DUEL | {"wrappers": [{"kind": "units.py:Scaled", "unit": unit}]}
        train("train.steps=200", agent="ddpg_worker", env=env, out=f"run{unit}").ok()
        demands.append(Worker.load(f"run{unit}").demand([0.7 * unit], explore=False))
    assert demands[0] == pytest.approx(demands[1], abs=1e-4)


# Within the band, the higher the price the better; or else the lower.
@pytest.mark.parametrize("rival_asks", [(0.9, 1), (0.3, 0.6)])
@pytest.mark.parametrize("route", ["reports", "file", "file and env"])
@pytest.mark.slow
def test_from_a_narrow_log_demands_stay_near_its_band(route, rival_asks):
    unit = 1 / 5000 if route == "file and env" else 1
    worths, prices, rewards = logged(0.4, 0.6, rival_asks, unit)
    if route == "reports":
        worker = Worker(1, high=5000, seed=0)
        for worth, price, reward in zip(worths, prices, rewards, strict=True):
            worker.report([worth], price, reward)
        worker.learn(700)
    else:
        env = [f"env={DUEL}", "eval.episodes=2"] if route == "file and env" else []
        train_on(worths[:, None], prices[:, None], rewards, *env)
        worker = Worker.load("run")
    assert_allclose(shares(worker, unit), 0.5, atol=0.15)


def test_from_a_wide_log_it_finds_the_best_price_far_from_the_usual_one():
    worths, prices, rewards = logged(0.05, 0.95, rival_asks=(0.75, 0.9))
    train_on(worths, prices.astype(int), rewards)  # plain numbers, and whole prices
    assert_allclose(shares(Worker.load("run")), 0.73, atol=0.08)


def test_each_number_of_a_logged_demand_has_its_own_unit():
    worths, prices, rewards = logged(0.4, 0.6, rows=100)
    train_on(worths, np.stack([prices, prices / 1e6], 1), rewards, "train.updates=1")
    large, small = Worker.load("run").demand(3000, explore=False)
    assert small == pytest.approx(large / 1e6, rel=0.3)


@pytest.mark.parametrize("folder", ["run", "run/best"])
@pytest.mark.parametrize("sampler", ["uniform", "pser"])
def test_a_run_from_a_file_loads_with_its_rows_and_goes_on(folder, sampler):
    worths, prices, rewards = logged(0.4, 0.6, rows=50)
    buffer = Buffer(50)
    buffer.extend(worths, prices, rewards, terminated=np.ones(50, bool), stream=0)
    buffer.save("prices.npz")
    write("spec.yaml", "{data: prices.npz, agent: ddpg_worker, train: {updates: 5}}")
    rlbuf("train", "spec.yaml", "--out", "run", *sets(f"buffer.sampler={sampler}")).ok()
    Path("prices.npz").unlink()

    def go_on(worker):
        worker.report(2000.0, demand := worker.demand([2000.0]), 900.0)
        return demand, worker.learn(2)

    worker = Worker.load(folder)
    assert_allclose(worker.buffer.steps().action, prices)
    assert go_on(worker)[1] and len(worker.buffer) == worker.reports == 51
    worker.save("saved")
    assert go_on(Worker.load("saved")) == go_on(worker)


def test_a_checkpoint_without_its_runs_rows_says_so():
    train_on(*logged(0.4, 0.6, rows=50), "train.updates=5")
    shutil.copytree("run/checkpoint", "copy")
    with pytest.warns(UserWarning, match="none of the rows"):
        worker = Worker.load("copy")
    assert shares(worker).tolist() == shares(Worker.load("run")).tolist()


def test_a_seat_of_the_best_checkpoint_goes_on():
    train(agent="ddpg_worker", env={"id": DUEL["id"], "kwargs": {"learners": 2}}).ok()
    worker, task = Worker.load("run/best", seat=1), [1, 0.5, 0.5, 0.5]
    worker.report(task, worker.demand(task), 0.1)
    assert worker.learn()
    worker.save("saved")
    assert Worker.load("saved").demand(task) == worker.demand(task)


def test_a_released_worker_learns_by_the_rule_of_its_day():
    worker = Worker.load(unpack("0.1.0", "saved_worker"))
    for task in range(100):
        worker.report([task], 0.5, 1000.0)
    losses = worker.learn()
    assert losses.keys() == {"critic", "actor"} and losses["critic"] > 1e5


def test_a_run_may_start_from_a_released_workers_weights():
    released = unpack("0.1.0", "saved_worker")
    changes = (f"train.init_from={released}", "agent.hidden=[4]", "agent.actor_lr=0")
    train(*changes, agent="ddpg_worker", env=DUEL).ok()
    before, after = (Worker.load(path).demand([0.5], explore=False) for path in (released, "run"))
    assert after == pytest.approx(before)
