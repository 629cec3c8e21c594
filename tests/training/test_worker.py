import re
from pathlib import Path

import numpy as np
import pytest
from command_line import assert_same_run, metrics, rlbuf, sets, train

from rlbuf.buffers import Buffer
from rlbuf.training import InputError, Worker

DUEL = {"id": "rlbuf/TaskMarket-v0", "kwargs": {"preset": "duel"}, "num_envs": 2}
THREE = {"id": "rlbuf/TaskMarket-v0", "kwargs": {"learners": 3, "tasks": 7}, "num_envs": 2}


def work(worker, rng, tasks):
    """The best demand is the task itself, and every reward is negative."""
    demands = []
    for task in rng.uniform(0.2, 0.8, tasks):
        demands.append(worker.demand([task]))
        worker.report([task], demands[-1], -1 - 10 * (demands[-1] - task) ** 2)
        worker.learn()
    return demands


@pytest.mark.parametrize("sampler", ["uniform", "pser"])
def test_online_it_learns_from_rewards_that_are_all_negative(sampler):
    worker = Worker(1, sampler=sampler, seed=0, batch_size=64, lr=0.01, actor_lr=2e-3)
    demands = work(worker, rng := np.random.default_rng(0), 1100)
    assert min(demands) >= 0 and max(demands) <= 1
    tasks, found = np.array([0.3, 0.5, 0.7]), []
    for _ in range(5):  # at a constant rate, the policy now and then jumps and comes back
        work(worker, rng, 100)
        found.append(worker.demand(tasks[:, None], explore=False))
    assert np.median(found, 0) == pytest.approx(tasks, abs=0.03)


def test_its_noise_is_in_prices_and_decays_at_each_demand_to_the_floor():
    worker = Worker(1, warmup=0, seed=0, noise=0.2, noise_decay=0.5)
    worker.demand([0.0])
    assert worker.agent.noise.sigma / 2 == 0.1
    assert np.std([worker.demand([0.0]) for _ in range(2000)]) == pytest.approx(0.05, rel=0.06)


def test_the_critic_regresses_the_reward_with_no_bootstrap():
    from agent_tools import set_constant

    agent, buffer = Worker(1).agent, Buffer(1, gamma=0.9)
    set_constant(agent.critics.online[0], 5)
    buffer.add(np.zeros(1), np.zeros(1), 1.0, np.zeros(1))
    assert agent.learn(buffer.sample(1)).errors.item() == 4


def test_a_loaded_worker_goes_on_exactly_as_the_saved_one():
    worker = Worker(
        1, low=-2, high=3, sampler="prioritized", capacity=50, warmup=10, normalize=True
    )
    for _ in range(2):  # saving over itself
        work(worker, np.random.default_rng(0), 40)
        worker.save("saved/worker")
    loaded = Worker.load("saved/worker")
    assert loaded.reports == 80
    assert work(loaded, np.random.default_rng(1), 20) == work(worker, np.random.default_rng(1), 20)


def test_demands_never_leave_bounds_that_float32_cannot_hold():
    worker = Worker(1, low=0.1, high=0.3, warmup=0, noise=5, hidden=(4, 4), seed=0)
    demands = [worker.demand([0.0]) for _ in range(50)]
    assert (min(demands), max(demands)) == pytest.approx((0.1, 0.3))
    assert min(demands) >= 0.1 and max(demands) <= 0.3


def test_normalisation_learns_from_what_is_reported():
    worker = Worker(1, normalize=True)
    for task in (200, 1000):
        worker.report([task], 0.5, 1.0)
    assert worker.agent.observations.encode(np.array([[1000.0]])).item() == pytest.approx(1)


def test_a_worker_from_an_annealed_run_learns_at_its_full_rate():
    train("agent.lr=0.01", "agent.lr_final=0", agent="ddpg_worker", env=DUEL).ok()
    assert Worker.load("run").agent.critic_optimizer.lr == 0.01


def test_saving_never_replaces_anything_else():
    train(agent="ddpg_worker", env=DUEL).ok()
    for path in ("run", "run/checkpoint", "spec.yaml"):
        with pytest.raises(InputError, match="not a saved worker"):
            Worker(1).save(path)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda worker: worker.demand([1.0]), "task"),
        (lambda worker: worker.demand([1.0, np.nan]), "task"),
        (lambda worker: worker.report([1, 2], 1.5, 0.0), "demand"),
        (lambda worker: worker.report([1, 2], 0.5, np.inf), "reward"),
        (lambda worker: Worker(2, high=np.inf), "low and high"),
        (lambda worker: Worker(2, nois=0.1), "Did you mean 'noise'"),
        (lambda worker: Worker(2, gamma=0.9), "gamma"),
        (lambda worker: Worker(2, low=[0, 0], high=[1, 1, 1]), "low and high"),
        (lambda worker: Worker(2, lr_final=0), "lr_final"),
        (lambda worker: Worker(2, n_step=3), "n_step"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(call, name):
    worker = Worker(2)
    with pytest.raises(ValueError, match=name):
        call(worker)
    assert worker.reports == 0


def test_a_spec_with_n_step_above_one_is_refused():
    assert "n_step must be 1" in train("buffer.n_step=2", agent="ddpg_worker", env=DUEL).error()


@pytest.mark.slow
def test_eval_shows_the_reference_policies_on_the_agents_own_episodes():
    trained = train(agent="ddpg_worker", env=DUEL).json()
    assert rlbuf("eval", "run", "--json").json()["baselines"] == trained["eval"]["baselines"]
    result = rlbuf("eval", "run", "--episodes", 3000, "--json").json()
    assert result["baselines"]["best_demand"]["mean_return"] == pytest.approx(0.15, abs=0.012)
    assert re.search(r"best demand +0\.\d+ on the same", rlbuf("eval", "run", "--episodes", 50).out)


@pytest.mark.parametrize("agent", ["ddpg_worker", "ppo"])
def test_several_learners_keep_their_own_buffers_and_resume_exactly(agent):
    result = train(agent=agent, env=THREE, out="whole").json()
    assert sum(result["eval"]["seat_returns"]) == pytest.approx(result["eval"]["mean_return"])
    train("env.workers=2", agent=agent, env=THREE, options=["--stop-after", 37]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("whole", "run")
    for name in ("buffer-seat1.npz", "buffer-seat2.npz"):
        assert Path("whole", name).read_bytes() == Path("run", name).read_bytes()


def test_each_learner_is_paid_for_its_own_price_and_loads_on_its_own():
    train("train.steps=98", agent="ddpg_worker", env=THREE).ok()
    workers = [Worker.load("run", seat) for seat in range(3)]
    for seat, worker in enumerate(workers):
        steps = worker.buffer.steps()
        hired = steps.reward != 0
        assert hired.any()
        np.testing.assert_allclose(steps.reward[hired], steps.action[hired, 0] - 0.05, atol=1e-6)
        logged = sum(line.get(f"episode/return_{seat}", 0) for line in metrics())
        assert logged == pytest.approx(steps.reward.sum(), abs=1e-4)
    assert len({worker.demand([1, 0.5, 0.5, 0.5], explore=False) for worker in workers}) == 3
    with pytest.raises(InputError, match="pass a seat from 0 to 2"):
        Worker.load("run")


def test_several_learners_cannot_be_wrapped():
    changes = "env.wrappers=[{kind: TimeLimit, max_episode_steps: 3}]"
    assert "several learners" in train(changes, agent="ddpg_worker", env=THREE).error()


def test_the_shared_head_learns_to_aim_antennas():
    changes = ("env.kwargs={antennas: 8, users: 1}", "train.steps=12000", "agent.lr=1e-2")
    result = rlbuf("train", "precoding-ppo-topk", "--json", *sets(*changes)).json()["eval"]
    assert result["mean_return"] > 0.9 * result["baselines"]["maximum_ratio"]["mean_return"]
