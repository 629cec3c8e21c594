"""Each finding about learning, on a run with that fault planted."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from command_line import rlbuf, train
from gymnasium.spaces import Box, Discrete

from rlbuf import training


class Match(gym.Env):
    """Pays for naming the sign that it shows. An episode has 10 steps."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, scale=1.0, pay=1.0):
        self.scale, self.pay = scale, pay

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 10
        return self.show(), {}

    def show(self):
        self.sign = int(self.np_random.random() < 0.5)
        return np.float32([self.scale * (2 * self.sign - 1)])

    def step(self, action):
        reward, self.left = self.pay * float(action == self.sign), self.left - 1
        return self.show(), reward, False, self.left == 0, {}


class Quit(Match):
    """Each step costs 1 and action 1 another 5, but five of those in a row win 50."""

    def step(self, action):
        self.streak = action * (1 + (self.left < 10 and self.streak))
        self.left, won = self.left - 1, self.streak == 5
        return np.float32([0]), 50 * won - 1 - 5 * action, won, self.left == 0, {}


def learn(*changes, agent="ppo", env=Match, steps=5000, out="run", **options):
    spec = {
        "env": {"num_envs": 10},
        "agent": {"kind": agent, "hidden": [8], "lr": 0.01, "gamma": 0.5},
        "train": {"steps": steps},
        "eval": {"episodes": 5},
    }
    if agent == "ppo":
        spec["agent"] |= {"rollout_steps": 20, "epochs": 2}
    else:
        spec["train"] |= {"warmup_steps": 200, "updates_per_step": 0.1}
        spec["agent"] |= {"target_every": 20, "explore_steps": 500}
    return messages(training.train(spec, env, out=out, changes=changes, **options))


def messages(report):
    assert all(found["severity"] == "warning" for found in report["findings"])
    return {found["code"]: found["message"] for found in report["findings"]}


def inspected(run="run"):
    return messages(rlbuf("inspect", f"{run}/checkpoint", "--json").json())


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_run_that_learns_raises_nothing(agent):
    assert learn("eval.every=1000", agent=agent) == {}


def test_a_short_run_is_not_blamed_for_having_learned_nothing():
    assert learn("agent.lr=0", steps=2000) == {}
    assert learn("agent.lr=0", steps=100_000, stop_after=5000, out="paused") == {}


def test_rewards_that_never_vary_are_reported_by_train_and_by_inspect():
    car = {"id": "MountainCar-v0"}
    found = messages(train("train.steps=1000", "log.every=500", agent="dqn", env=car).json())
    assert list(found) == ["no_reward_signal"] and found == inspected()
    assert "Every episode returned -200, and only the time limit" in found["no_reward_signal"]
    assert "warning no_reward_signal: Every" in rlbuf("train", "--resume", "run").ok().out
    assert "warning no_reward_signal: Every" in rlbuf("inspect", "run", "--check").ok().out
    assert inspected() and not messages(rlbuf("inspect", "run/best", "--json").json())


def test_a_reward_that_only_charges_for_effort_is_no_signal():
    car = {"id": "MountainCarContinuous-v0", "kwargs": {"max_episode_steps": 50}}
    found = messages(
        train("train.steps=1000", "agent.rollout_steps=100", agent="ppo", env=car).json()
    )
    assert "cost of the action" in found["no_reward_signal"]


def test_an_agent_that_cannot_learn_makes_no_progress():
    found = learn("agent.lr=0")
    assert list(found) == ["no_progress"]
    assert found["no_progress"].endswith(
        "Try agent.lr: 0.001, or agent.gamma: 0.99, or train.steps: 20000."
    )


def test_what_a_run_has_already_is_not_advised():
    found = learn("agent={lr: 0, gamma: 0.999}")
    assert found["no_progress"].endswith("Try agent.lr: 0.001, or train.steps: 20000.")
    found = learn(env=lambda: Match(pay=0), steps=1000, out="unpaid")
    assert found["no_reward_signal"].endswith("Check the env's reward.")


def test_the_short_first_episodes_of_many_envs_are_not_taken_for_a_worse_policy():
    found = learn("agent.lr=0", "env.num_envs=32", env=lambda: gym.make("CartPole-v1"), steps=10**4)
    assert list(found) == ["no_progress"]


def test_better_returns_are_no_progress_if_the_agent_only_runs_out_the_clock():
    found = learn("agent.gamma=0", "train.warmup_steps=1000", agent="dqn", env=Quit)
    assert "time limit of 10 steps" in found["no_progress"]


@pytest.mark.parametrize("every", [0, 1000])
def test_a_policy_that_unlearns_is_past_its_peak(every):
    """Halfway, the training envs start to pay for the wrong answer."""

    class Treacherous(Match):
        steps = 0

        def step(self, action):
            self.steps += 1
            return super().step(1 - action if self.steps > 200 else action)

    class Failing(Match):
        """Or, for a run with no validation, they pay less and less."""

        def step(self, action):
            self.pay -= 0.002
            return super().step(action)

    env = Treacherous if every else Failing
    found = learn(f"eval.every={every}", "agent.entropy=0.2", env=env)
    if every:
        best = json.loads(Path("run/best/manifest.json").read_text())["step"]
        assert best < 5000 and f"best weights, of step {best:,}" in found["past_peak"]
    else:
        assert "best weights" not in found["past_peak"]


def test_a_policy_that_is_sure_of_a_poor_answer_has_collapsed():
    found = learn("agent.lr=3", "env.normalize=false", env=lambda: gym.make("CartPole-v1"))
    cause, effect = found  # which effect shows depends on the processor's rounding
    assert cause == "entropy_collapse" and effect in ("no_progress", "past_peak")


def test_values_that_run_away_are_found_from_q_or_else_from_the_loss():
    hasty = ["agent.gamma=1", "agent.lr=30", "agent.target_every=1", "agent.double=false"]
    assert "expects a return" in learn(*hasty, agent="dqn", steps=3000)["value_divergence"]
    file = Path("run/metrics.jsonl")
    file.write_text(file.read_text().replace("train/q", "unknown"))
    assert "TD error" in inspected()["value_divergence"]


@pytest.mark.parametrize("scale", [1e4, 1e-5])
def test_observations_far_from_1_are_unscaled_if_normalising_is_turned_off(scale):
    found = learn("env.normalize=false", env=lambda: Match(scale), steps=200)
    assert list(found) == ["unscaled_observations"] and "obs[0]" in found["unscaled_observations"]
    assert learn(env=lambda: Match(scale), steps=200, out="cured") == {}


def test_a_run_that_lost_its_metrics_and_buffer_can_still_be_inspected():
    learn(env=lambda: Match(pay=0), steps=1000)
    assert list(inspected()) == ["no_reward_signal"]
    Path("run/metrics.jsonl").write_text('{"step": 1, "episode/re')
    Path("run/buffer.npz").unlink()
    assert inspected() == {}
