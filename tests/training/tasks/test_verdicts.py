"""Verdicts on plants whose truth can be simulated: each interval must hold it."""

import numpy as np
import polars as pl
import pytest
from command_line import metrics, rlbuf, sets
from gymnasium import spaces
from workplace import write

from rlbuf.agents.spaces.actions import Actions
from rlbuf.readers.settings import StepsFile
from rlbuf.readers.steps.dataset import opened
from rlbuf.training import estimate, load_policy
from rlbuf.training.run.selection import trails
from rlbuf.training.tasks.estimates.candidates import Candidate
from rlbuf.training.tasks.estimates.logged import Logged
from rlbuf.training.tasks.estimates.report import Estimator, described, pessimistic

pytestmark = pytest.mark.filterwarnings("ignore")
AMOUNT, CHOICE = Actions(spaces.Box(-50, 50, (1,))), Actions(spaces.Discrete(2))


class Rule(Candidate):
    is_stochastic = False

    def __init__(self, rule, actions=AMOUNT):
        self.rule, self.actions = rule, actions

    def act(self, carry, obs):
        return carry, self.actions.encode(self.rule(obs[:, 0])[:, None] * 1.0)


def estimator(columns, actions=AMOUNT, **roles):
    pl.DataFrame(columns).write_csv("log.csv")
    with opened(StepsFile(path="log.csv", map=roles), "") as data:
        return Estimator(Logged.of(data.record(), actions))


def holds(own, truth):
    low, high = own["interval"]
    return (low is None or low <= truth) and (high is None or truth <= high)


def usual(temperature):
    return 2 + 0.2 * (20 - temperature)


def room(rule, noise=0.0, rows=2000, delay=0, drift=0.0, seed=0):
    """Heat costs now and pays later. A seed gives the same weather to every rule."""
    draws = np.random.default_rng(seed).normal(size=(rows, 3))
    temperature, pipe, load, found = 20.0, [2.0] * delay, 0.0, []
    for jitter, weather, wander in draws.tolist():
        pipe.append(power := float(rule(np.float32(temperature))) + noise * jitter)
        found.append((temperature, power, -abs(temperature - 20) - 0.5 * power))
        load = 0.998 * load + drift * wander
        temperature += 0.1 * (10 - temperature) + 0.5 * pipe.pop(0) + load + 0.2 * weather
    times = np.datetime64("2025-01-01", "ms") + 300_000 * np.arange(rows)
    return dict(zip(("obs", "action", "reward"), np.array(found).T, strict=True)) | {"time": times}


@pytest.mark.parametrize("plant", [{}, {"delay": 3}, {"drift": 0.005}])
def test_a_series_with_delay_or_drift_gets_true_verdicts(plant):
    log = room(usual, 0.5, **plant)
    fitted = estimator(log)
    for rule, verdict in [(usual, "better"), (lambda t: usual(t) + 0.3, "worse")]:
        found, truth = described(*fitted(Rule(rule))), room(rule, **plant)["reward"].mean()
        gain = truth - log["reward"].mean()
        # Whether more heat is worse goes by where the drift has been, which a week cannot tell.
        verdict = "unclear" if "drift" in plant and verdict == "worse" else verdict
        assert (found["verdict"], found["unit"]) == (verdict, "step") and holds(found, truth)
        assert holds(found["difference"], gain)
        assert found["difference"]["value"] == pytest.approx(gain, rel=0.3)
    off = described(*fitted(Rule(lambda t: 0 * t)))
    assert (off["verdict"], off["interval"]) == ("unclear", [None, None])
    assert "vary more" in off["to_settle"]


def test_a_rule_with_no_noise_says_nothing_of_what_heat_does():
    fitted = estimator(room(usual))
    for shift in (0.003, 0.2):
        found = described(*fitted(Rule(lambda t: usual(t) - shift)))  # noqa: B023
        assert found["verdict"] == "unclear"


def test_best_stays_with_the_later_policy_unless_its_lower_bound_trails():
    fitted = estimator(room(usual, 0.5))
    good, same, poor, wild = (
        [pessimistic(*fitted(Rule(rule))).tolist()]
        for rule in (usual, lambda t: usual(t) + 1e-4, lambda t: usual(t) + 0.3, lambda t: 0 * t)
    )
    assert not trails(same, good, 2, [1e-4]) and not trails(good, same, 2, [1e-4])
    assert trails(poor, good, 2, [0]) and trails(wild, poor, 2, [0])


def machine():
    """It earns 1 a step, and fails at a wear of 4. Its keeper seldom services it."""
    rng, found = np.random.default_rng(0), []
    for episode in range(400):
        wear = 0
        while wear < 4:
            service = int(rng.random() < 0.1)
            found.append((episode, wear, service, 1.0, (after := (wear + 1) * (1 - service)) == 4))
            wear = after
    names = ("episode", "obs", "action", "reward", "terminated")
    return dict(zip(names, zip(*found, strict=True), strict=True))


def test_a_policy_may_outlast_every_logged_episode():
    fitted, careful = estimator(machine(), CHOICE), Rule(lambda wear: wear >= 2, CHOICE)
    found = described(*fitted(careful, 0.9))
    assert found["value"] == pytest.approx(10, abs=0.02) and holds(found, 10)
    assert (found["verdict"], found["method"]) == ("better", "table")
    endless = described(*fitted(careful))
    assert endless["interval"][1] is None and endless["verdict"] == "better"


def cart(rule, noise, steps=12):
    rng, found = np.random.default_rng(0), []
    for episode in range(150):
        place = rng.normal(0, 0.5)
        for _ in range(steps):
            push = float(rule(np.float32(place))) + rng.normal(0, noise)
            found.append((episode, place, push, -(place**2)))
            place += 0.5 * push + rng.normal(0, 0.1)
    return dict(zip(("episode", "obs", "action", "reward"), zip(*found, strict=True), strict=True))


def test_a_log_near_the_middle_says_nothing_good_of_driving_away():
    log = cart(lambda x: -x, 1)
    fitted = estimator(log)
    away = described(*fitted(Rule(lambda x: 0 * x + 1)))
    assert (away["verdict"], away["interval"][0]) == ("unclear", None)
    assert away["value"] < away["logged"]["value"]
    assert away["logged"]["value"] == pytest.approx(sum(log["reward"]) / 150, rel=1e-5)
    steady = described(*fitted(Rule(lambda x: -x)))
    assert steady["verdict"] == "better"
    assert holds(steady, sum(cart(lambda x: -x, 0)["reward"]) / 150)


def test_an_episode_that_a_fall_ends_lasts_longer_under_a_steadier_rule():
    def lives(gain, noise):
        rng, found = np.random.default_rng(1), []
        for episode in range(200):
            tilt = rng.normal(0, 0.2)
            for time in range(25):
                push = -gain * tilt + rng.normal(0, noise)
                falls = abs(after := 1.1 * tilt + 0.3 * push + rng.normal(0, 0.1)) > 1
                found.append((episode, tilt, push, 1.0, falls, time == 24 and not falls))
                if falls:
                    break
                tilt = after
        names = ("episode", "obs", "action", "reward", "terminated", "truncated")
        return dict(zip(names, zip(*found, strict=True), strict=True))

    fitted = estimator(lives(0.2, 0.7))
    for gain in (0.3, 1):
        found = described(*fitted(Rule(lambda x: -gain * x)))  # noqa: B023
        assert found["verdict"] == "better" and holds(found, len(lives(gain, 0)["obs"]) / 200)


def test_from_an_export_to_a_verdict_in_three_commands():
    log = room(usual, 0.5, 4000)
    names = {"time": "timestamp", "obs": "temperature", "action": "power", "reward": "comfort"}
    pl.DataFrame(log).rename(names).write_csv("export.csv")
    roles = sets("data.map.action=power", "data.map.reward=comfort")
    write("plant.yaml", rlbuf("init", "--data", "export.csv", *roles).ok().out)
    rlbuf("train", "plant.yaml", "--out", "run", *sets("train.updates=1500", "eval.every=750")).ok()
    policy = load_policy("run")
    truth = room(lambda t: policy([t])[0], rows=4000)["reward"].mean()
    assert truth > log["reward"].mean() and "eval/validation_estimated_return" in metrics()[-1]
    found = estimate("run", "export.csv")
    assert found["verdict"] == "better" and holds(found, truth)
    assert rlbuf("estimate", "run", "--data", "export.csv").ok().out.startswith("Better: ")


@pytest.mark.parametrize("seed", range(16))
def test_no_log_of_pure_luck_is_too_small_or_odd_and_none_gets_a_verdict(seed):
    rng = np.random.default_rng(seed)
    rows, length = rng.choice([1, 2, 3, 7, 40, 300]), [None, 1, 2, 9][seed % 4]
    draws = (rng.normal(size=rows), rng.integers(3, size=rows), np.zeros(rows))
    columns = {"obs_0": draws[seed % 3], "obs_1": 1e6 * draws[seed // 4 % 3], "step": range(rows)}
    columns |= {"action": rng.normal(size=rows) if seed < 8 else rng.integers(2, size=rows)}
    columns |= {"reward": rng.normal(size=rows)}
    if length:
        columns["episode"] = np.sort(rng.integers(1 + rows // length, size=rows))
    pl.DataFrame(columns).write_csv("log.csv")
    reply = rlbuf("estimate", "uniform", "--data", "log.csv", "--json")
    if rows == 1 and reply.status:
        assert "next observation" in reply.error()
    else:
        found = reply.json()
        assert found["verdict"] == "unclear" and found["to_settle"] and np.isfinite(found["value"])


def plant(rule, step, state, rows=3000):
    """`rule` may remember. `step(state, action, draw)` gives the next state, and a reading."""
    found, seen = [], state
    for draw in np.random.default_rng(0).normal(size=(rows, 3)).tolist():
        found.append((seen, action := rule(seen, draw[0])))
        state, seen = step(state, action, draw[1:])
    obs, action = np.array(found).T
    return {"obs": obs, "action": action, "step": np.arange(rows)}


def test_wear_that_is_slow_and_under_a_sensors_noise_is_not_taken_for_none():
    def step(wear, speed, draws):
        return (wear := wear + (0.5 * speed - wear) / 100), wear + 0.03 * draws[0]

    log = plant(lambda wear, draw: 2 + 0.4 * draw, step, 1.0)
    fitted = estimator(log | {"reward": log["action"] - 4 * log["obs"]})
    found = described(*fitted(Rule(lambda wear: 0 * wear + 2.05)))
    assert found["verdict"] != "better" and holds(found["difference"], -0.05)
    assert found["difference"]["value"] < 0


@pytest.mark.parametrize("shift", [1, -1])
def test_a_cost_on_moving_the_action_counts_on_either_side_of_the_move(shift):
    log = plant(lambda seen, draw: 0.5 * draw, lambda _, push, draws: (0, draws[0]), 0.0)
    log["reward"] = -abs(log["action"] - np.roll(log["action"], shift))
    found = described(*estimator(log, series=True)(Rule(lambda seen: 0 * seen)))
    assert found["verdict"] == "better" and found["value"] == pytest.approx(0, abs=0.1)


def test_a_loop_with_an_integral_and_no_dither_never_tried_another_action():
    errors = []

    def rule(level, draw):
        errors.append(-level)
        return errors[-1] + 0.03 * sum(errors)

    def step(level, flow, draws, leak=[0.0]):  # noqa: B006
        leak[0] = 0.99 * leak[0] + 0.4 * draws[0]
        return (level := level + 0.1 * (flow - leak[0])), level + 0.3 * draws[1]

    log = plant(rule, step, 0.0, 1500)
    found = described(*estimator(log | {"reward": -abs(log["obs"])})(Rule(lambda level: -level)))
    assert (found["verdict"], found["interval"]) == ("unclear", [None, None])


@pytest.mark.parametrize("reward", [0.0, 2.5])
@pytest.mark.parametrize("actions", [AMOUNT, CHOICE])
def test_where_every_action_pays_the_same_no_policy_is_better(reward, actions):
    rng = np.random.default_rng(0)
    log = {"obs": rng.integers(3, size=300), "action": rng.integers(2, size=300)}
    fitted = estimator(log | {"reward": np.full(300, reward)}, actions, series=False)
    found = described(*fitted(Rule(lambda obs: obs > 0, actions)))
    assert found["verdict"] == "unclear" and found["value"] == pytest.approx(reward, abs=1e-3)
