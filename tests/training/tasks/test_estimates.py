"""`rlbuf estimate`, on data whose answers can be worked out."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import metrics, rlbuf, rows, sets, toy, train
from workplace import write

from rlbuf.buffers import Buffer
from rlbuf.training import estimate, load_policy

pytestmark = pytest.mark.filterwarnings("ignore")
BANDIT = Path(__file__).parents[4] / "shared/data/open-bandit-men/thompson.csv.gz"


def table(name="log.csv", **columns):
    pl.DataFrame(columns).write_csv(name)
    return name


def cloned(out, **columns):
    """A policy that does what this table says."""
    spec = write("clone.yaml", f"{{data: {{path: {table('shown.csv', **columns)}, held_out: 0}}}}")
    rlbuf(
        "train", spec, "--out", out, *sets("agent={kind: bc, lr: 0.01}", "train.updates=300")
    ).ok()
    return out


def codes(found):
    return [finding["code"] for finding in found["findings"]]


def holds(own, truth):
    return own["interval"][0] <= truth <= own["interval"][1]


def test_weighting_by_hand():
    log = table(action=[0, 0, 0, 1], reward=[1, 0, 1, 2], propensity=[0.8, 0.8, 0.8, 0.2])
    found = rlbuf("estimate", "uniform", "--data", log, "--json").json()
    weights = np.array([0.625, 0.625, 0.625, 2.5])
    assert found["estimates"]["ips"]["value"] == pytest.approx(6.25 / 4)
    assert found["estimates"]["snips"]["value"] == pytest.approx(6.25 / weights.sum())
    assert found["effective_rows"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert found["logged"]["value"] == 1 and "few_effective_rows" in codes(found)
    text = rlbuf("estimate", "uniform", "--data", log).ok().out
    assert text.index("few_effective_rows") < text.index("ips")


def test_doubly_robust_survives_wrong_propensities_and_they_are_reported():
    rng = np.random.default_rng(0)
    action = (rng.random(4000) < 0.2).astype(int)
    log = table(action=action, reward=1 + 2 * action, propensity=np.where(action, 0.1, 0.4))
    found = estimate("uniform", log)
    assert found["estimates"]["dr"]["value"] == pytest.approx(2) and "weights_off" in codes(found)
    assert not holds(found["estimates"]["ips"], 2)


def test_a_learned_policy_on_logged_choices():
    rng = np.random.default_rng(1)
    x, action = rng.uniform(-1, 1, 3000), (rng.random(3000) < 0.3).astype(int)
    reward = (action == (x > 0)) + rng.normal(0, 0.3, 3000)
    log = table(obs=x, action=action, reward=reward, propensity=np.where(action, 0.3, 0.7))
    found = estimate(cloned("run", obs=x, action=(x > 0).astype(int)), log)
    assert not codes(found) and found["estimates"].keys() == {"ips", "snips", "dr"}
    assert all(own["value"] == pytest.approx(1, abs=0.07) for own in found["estimates"].values())


def test_amounts_are_weighted_by_their_densities():
    rng = np.random.default_rng(2)
    x, price = rng.uniform(3, 7, 4000), rng.uniform(0, 10, 4000)
    log = table(obs=x, action=price, reward=9 - abs(price - x), propensity=np.full(4000, 0.1))
    near = np.append(x + 1, [0, 10])
    found = estimate(cloned("run", obs=np.append(x, [5, 5]), action=near), log)
    assert all(own["value"] == pytest.approx(8, abs=0.7) for own in found["estimates"].values())
    assert found["estimates"]["dr"]["value"] == pytest.approx(8, abs=0.1)


def chain(seed, count, chance=0.5):
    """Three steps. Action 1 pays a noisy 1, and action 0 ends the episode half of the time."""
    rng, found = np.random.default_rng(seed), []
    for episode in range(count):
        for state in range(3):
            action = int(rng.random() < chance)
            is_over = state == 2 or (not action and rng.random() < 0.5)
            found.append((episode, state, action, action * rng.normal(1, 1), is_over))
            if is_over:
                break
    names = ("episode", "obs", "action", "reward", "terminated")
    return table(**dict(zip(names, zip(*found, strict=True), strict=True)))


def test_fitted_q_finds_the_return_and_its_interval_is_as_wide_as_its_error():
    run = cloned("run", obs=[0, 1, 2, 9], action=[1, 1, 1, 0])
    found = [estimate(run, chain(seed, 200))["estimates"]["fqe"] for seed in range(40)]
    values = [own["value"] for own in found]
    assert np.mean(values) == pytest.approx(3, abs=0.1)
    assert sum(holds(own, 3) for own in found) >= 35
    width = np.mean([np.diff(own["interval"]) for own in found])
    assert width == pytest.approx(3.92 * np.std(values), rel=0.25)
    log = chain(0, 3000)
    assert holds(estimate(run, log, gamma=0.5)["estimates"]["fqe"], 1.75)
    assert holds(estimate("uniform", log)["estimates"]["fqe"], 0.5 * (1 + 0.75 + 0.75**2))


def test_actions_that_the_log_lacks_are_said_first():
    found = estimate(cloned("run", obs=[0, 1, 2, 9], action=[1, 1, 1, 0]), chain(0, 50, chance=0))
    assert codes(found)[0] == "actions_far_from_data" and found["far_share"] == 1


def test_a_policys_own_episodes_give_back_its_score():
    train().ok()
    played = rlbuf("eval", "run", "--episodes", 30, "--record", "own.npz", "--json").json()
    found = estimate("run", "own.npz")
    assert found["logged"]["value"] == pytest.approx(played["mean_return"])
    assert found["estimates"]["fqe"]["value"] == pytest.approx(played["mean_return"], rel=0.15)


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_our_own_buffers_have_propensities(agent):
    changes = ["agent.rollout_steps=2000"] if agent == "ppo" else ["buffer.capacity=2000"]
    changes += ["train.steps=2000", "buffer.propensities=true", "agent.batch_size=200"]
    changes += ["agent.epsilon_final=0.5", "train.updates_per_step=0.05"] * (agent == "dqn")
    train(*changes, agent=agent, env=toy("Arms")).ok()
    found = estimate("uniform", "run")
    assert not codes(found) and found["estimates"]["ips"]["value"] == pytest.approx(0.875, abs=0.1)


@pytest.mark.parametrize("agent", ["sac", "td3", "td7", "ddpg_worker", "ppo"])
@pytest.mark.slow
def test_recorded_densities_integrate_to_the_length_of_a_range(agent):
    changes = ["train.steps=3000", "train.updates_per_step=0", "buffer.capacity=3000"]
    train(*[*changes, "buffer.propensities=true"] * (agent != "ppo"), agent=agent).ok()
    path = "run/buffer.npz"
    if agent == "ppo":
        rlbuf("eval", "run", "--stochastic", "--episodes", 300, "--record", path := "own.npz").ok()
    steps = Buffer.load(path).steps()
    middle = np.median(steps.action, 0)
    is_inside = (abs(steps.action - middle) < 0.15).all(1)
    volume = 0.3 ** steps.action.shape[1]
    assert np.mean(is_inside / steps.extras["propensity"]) == pytest.approx(volume, rel=0.3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_masked_dqns_propensities_are_shared_among_the_allowed_actions():
    changes = "env.action_mask=true", "buffer.propensities=true", "agent.epsilon_final=1"
    train(*changes, agent="dqn", env="rlbuf/Knapsack-v0").ok()
    steps = Buffer.load("run/buffer.npz").steps()
    assert steps.extras["propensity"] == pytest.approx(1 / steps.obs["action_mask"].sum(1))


def test_drifting_noise_has_no_propensities():
    assert "cannot say" in train("buffer.propensities=true", "agent.noise_kind=ou").error()


def test_masks_limit_uniform_and_recorded_chances():
    train("env.action_mask=true", agent="ppo", env=toy("Cue", wait=0)).ok()
    rlbuf("eval", "run", "--stochastic", "--episodes", 600, "--record", "own.npz").ok()
    assert holds(estimate("uniform", "own.npz")["estimates"]["snips"], 1 / 3)
    assert estimate("run", "own.npz", stochastic=True)["effective_rows"] == pytest.approx(600)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--gamma", "2"], "from 0 to 1"), (sets("agent.lr=1"), "does not say how to read"),
        (sets("data.map.propensity=reward", "data.map.reward=null"), "no rewards"),
        (sets("data.map.propensity=other"), "such as 1.5"), (sets("data.mapp=1"), "'map'"),
    ],
)  # fmt: skip
def test_bad_input_is_named(words, cause):
    log = table(action=[0, 1], reward=[1, 0], other=[0.5, 1.5])
    assert cause in rlbuf("estimate", "uniform", "--data", log, *words).error()


def test_data_of_another_shape_is_refused_and_a_memory_is_followed():
    train("agent.memory=gru", agent="sac").ok()
    assert "has the shapes" in rlbuf("estimate", "run", "--data", chain(0, 5)).error()
    played = rlbuf("eval", "run", "--episodes", 30, "--record", "own.npz", "--json").json()
    assert estimate("run", "own.npz")["value"] == pytest.approx(played["mean_return"], rel=0.05)


def test_held_out_episodes_choose_best_and_are_not_learned_from():
    spec = write("spec.yaml", f"{{data: {chain(0, 300)}, agent: iql, train: {{updates: 400}}}}")
    result = rlbuf("train", spec, "--out", "run", "--json").json()
    assert result["eval"]["held_out_episodes"] == 30 and rows()["terminated"].sum() == 270
    assert [load_policy("run/best")([state]) for state in range(3)] == [1, 1, 1]
    assert estimate("run", "log.csv")["episodes"] == 30  # whose luck it has not learned
    rlbuf("train", spec, "--out", "paused", "--stop-after", 130).ok()
    assert "estimated" in rlbuf("train", "--resume", "paused").ok().out
    assert metrics("paused") == metrics()


@pytest.mark.skipif(not BANDIT.exists(), reason="needs the Open Bandit Dataset")
def test_the_open_bandit_figures():
    found = estimate("uniform", BANDIT)
    assert found["estimates"]["ips"]["value"] == pytest.approx(0.0030086, abs=1e-7)
    assert found["estimates"]["snips"]["value"] == pytest.approx(0.0031894, abs=1e-7)
    assert found["effective_rows"] == pytest.approx(655.7, abs=0.05)


def test_uniform_over_masked_choices_that_are_numbered_from_1():
    log = table(action=[1, 2], reward=[0, 1], propensity=[1.0, 0.5], mask_1=[1, 1], mask_2=[0, 1])
    found = rlbuf("estimate", "uniform", "--data", log, "--json").json()
    assert found["estimates"]["ips"]["value"] == 0.5
