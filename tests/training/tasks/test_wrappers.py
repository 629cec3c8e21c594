"""Wrappers in a score, in a policy, in an export, and across a pause."""

import collections
import dataclasses
import enum
import itertools
import json
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from command_line import assert_same_run, rlbuf, toy
from command_line import train as train_by_command
from gymnasium import wrappers as w
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rlbuf.envs.collect.episodes import Purpose, episode_seed
from rlbuf.training import InputError, evaluate, load_policy, train
from rlbuf.training.saved.checkpoints import Checkpoint

SPEC = {
    "agent": {"kind": "ddpg", "hidden": [8], "batch_size": 8},
    "train": {"steps": 60, "warmup_steps": 20, "updates_per_step": 0.5},
    "eval": {"episodes": 2},
}


class Dial(gym.Env):
    """Ten steps far from zero. Each pays 100, or else tells of the action, from 0 to 200."""

    observation_space, action_space = Box(4000, 6000, (2,)), Box(0, 200, (1,))
    level = 0.0

    def __init__(self, is_flat=False):
        self.is_flat = is_flat

    def _seen(self):
        return np.float32(5000 + self.level + 10 * self.np_random.normal(size=2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(5, 10) if not self.is_flat else 10
        return self._seen(), {}

    def step(self, action):
        self.left -= 1
        reward = 100.0 if self.is_flat else -abs(action[0] - 180) / 100
        return self._seen(), reward, self.left == 0, False, {}


def flat():
    return Dial(is_flat=True)


def clipped(env):
    return w.TransformReward(env, lambda reward: np.clip(reward, -10, 10))


class Tenth(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward / 10, *rest


@pytest.mark.parametrize(
    ("make", "score"),
    [
        (lambda: clipped(w.NormalizeReward(flat())), 1000),
        (lambda: Tenth(w.ClipReward(flat(), -1, 1)), 1000),
        (lambda: w.ClipReward(Tenth(flat()), -1, 1), 100),
        (lambda: clipped(flat()), 100),
        (lambda: w.TimeLimit(w.ClipReward(flat(), -1, 1), 5), 500),
        (lambda: w.MaxAndSkipObservation(w.ClipReward(flat(), -1, 1), 2), 1000),
        (lambda: AsyncVectorEnv([lambda: w.ClipReward(flat(), -1, 1)] * 2), 1000),
        (lambda: w.vector.ClipReward(SyncVectorEnv([lambda: clipped(flat())] * 2), -1, 1), 100),
        (
            lambda: w.vector.TransformReward(
                AsyncVectorEnv([lambda: w.NormalizeReward(flat())] * 2), np.sign
            ),
            1000,
        ),
    ],
)
def test_a_score_is_taken_beneath_every_aid(make, score):
    assert train(SPEC, make, out="run")["eval"]["mean_return"] == score


def test_a_list_of_wrappers_for_evaluation_leaves_a_factorys_aids_out():
    spec = SPEC | {"eval": {"episodes": 1, "env": {"wrappers": []}}}
    result = train(spec, lambda: w.ClipReward(flat(), -1, 1), out="run")
    assert result["eval"]["mean_return"] == 1000


def returns_of(act, env, begin=lambda: None, episodes=2):
    """On the test episodes."""
    returns = []
    for episode in range(episodes):
        obs, is_over = env.reset(seed=episode_seed(0, Purpose.TEST, 0, episode))[0], False
        returns.append(0.0)
        begin()
        while not is_over:
            obs, reward, terminated, truncated, _ = env.step(act(obs))
            returns[-1], is_over = returns[-1] + reward, terminated or truncated
    return returns


def rescaled(env):
    return w.RescaleAction(env, np.float32(-1), np.float32(1))


def as_in_cleanrl(env):
    env = w.NormalizeObservation(w.RecordEpisodeStatistics(w.FlattenObservation(rescaled(env))))
    env = w.TransformObservation(env, lambda obs: np.clip(obs, -1, 1), env.observation_space)
    return clipped(w.NormalizeReward(env))


class Parts(Dial):
    observation_space = Dict(
        [("z", Dial.observation_space), ("b", Discrete(3, start=1)), ("a", MultiDiscrete([2, 3]))]
    )

    def _seen(self):
        z = super()._seen()
        return {"a": np.int64(z) % [2, 3], "b": 1 + int(z[0]) % 3, "z": z}


def stacked_parts(env):
    env = w.FlattenObservation(w.FrameStackObservation(env, 2, padding_type="zero"))
    return w.FrameStackObservation(w.NormalizeObservation(rescaled(env)), 3)


def in_a_vector():
    env = SyncVectorEnv([lambda: w.FrameStackObservation(Dial(), 2)])
    return w.vector.RescaleAction(w.vector.NormalizeObservation(env), -1.0, 1.0)


@pytest.mark.parametrize(
    ("bare", "wrap", "changes"),
    [
        (Dial, as_in_cleanrl, ["env.num_envs=2"]),
        (Dial, as_in_cleanrl, ["buffer.view=frame_stack"]),
        (Dial, lambda e: w.RescaleObservation(rescaled(e), np.float32(-1), np.float32(1)), []),
        (Dial, w.ClipAction, ["env.action_bounds=[-900, -100]"]),
        (Parts, stacked_parts, []),
    ],
)
@pytest.mark.slow
def test_a_loaded_policy_plays_in_the_bare_env_what_evaluation_scored(bare, wrap, changes):
    score = train(SPEC, lambda: wrap(bare()), out="run", changes=changes)["eval"]
    assert evaluate("run", lambda: wrap(bare()))["returns"] == score["returns"]
    policy = load_policy("run")
    assert returns_of(policy, bare(), policy.reset) == pytest.approx(score["returns"], rel=1e-4)
    assert policy.wrappers == []


def inside_and_outside():
    return w.vector.NormalizeObservation(SyncVectorEnv([lambda: w.NormalizeObservation(Dial())]))


@pytest.mark.parametrize("make", [in_a_vector, inside_and_outside])
def test_a_vector_envs_wrappers_are_carried_too(make):
    spec = SPEC | {"eval": {"episodes": 1}}
    score = train(spec, make, out="run")["eval"]
    policy = load_policy("run")
    assert returns_of(policy, Dial(), episodes=1) == pytest.approx(score["returns"], rel=1e-4)


def test_the_best_action_is_given_in_the_envs_own_units():
    spec = {
        "env": {"wrappers": [{"kind": "RescaleAction", "min_action": -1, "max_action": 1}]},
        "agent": {"kind": "sac", "hidden": [16], "gamma": 0, "lr": 0.01, "batch_size": 32},
        "train": {"steps": 600, "warmup_steps": 100},
        "eval": {"episodes": 0},
    }
    train(spec, lambda: w.NormalizeObservation(Dial()), out="run")
    obs = np.float32([5000, 5000])
    assert load_policy("run")(obs) == pytest.approx(180, abs=12)
    assert load_policy("run", wrapped=True)(0 * obs) == pytest.approx(0.8, abs=0.12)


def test_a_batch_of_envs_keeps_a_stack_for_each():
    train(SPEC, lambda: w.FrameStackObservation(w.NormalizeObservation(Dial()), 3), out="run")
    together, alone = load_policy("run"), load_policy("run")
    obs = np.float32(np.random.default_rng(0).normal(5000, 10, (3, 2, 2)))
    together.batch(obs[0]), together.batch(obs[1]), together.reset([False, True])
    expected = [[alone(own) for own in obs[:, 0]][-1], (alone.reset(), alone(obs[2, 1]))[1]]
    np.testing.assert_allclose(together.batch(obs[2]), expected, rtol=1e-5)


@pytest.mark.slow
def test_an_export_acts_in_the_bare_env_with_a_mask_and_a_memory():
    import onnxruntime as runtime

    def make():
        env = w.FlattenObservation(toy_envs.Cue(offers="obs"))
        return w.FrameStackObservation(w.NormalizeObservation(env), 2)

    agent = {"kind": "dqn", "hidden": [8], "batch_size": 8, "memory": {"size": 4, "length": 2}}
    train(SPEC | {"agent": agent}, make, out="run")
    facts = rlbuf("export", "run", "--out", "policy.onnx", "--json").json()
    model, policy = runtime.InferenceSession("policy.onnx"), load_policy("run")
    env, memory = toy_envs.Cue(offers="obs"), np.zeros((1, facts["inputs"]["memory"]["shape"][1]))
    obs = env.reset(seed=0)[0]
    for _ in range(4):
        given = {"obs": obs["observation"][None], "action_mask": obs["action_mask"][None]}
        (action,), memory = model.run(None, given | {"memory": np.float32(memory)})
        assert action == policy(obs)
        obs = env.step(action)[0]


class Shifted(gym.Wrapper):
    """Its class does not tell that it changes observations."""

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return obs + 1, info

    def step(self, action):
        obs, *rest = self.env.step(action)
        return obs + 1, *rest


def test_other_wrappers_are_named_with_those_that_they_hide():
    import onnxruntime as runtime

    def theirs():
        return Shifted(w.NormalizeObservation(Dial()))

    def make():
        env = w.TransformReward(theirs(), lambda reward: 10 * reward)
        return Tenth(rescaled(w.NormalizeObservation(env)))

    score = train(SPEC, make, out="run")["eval"]
    with pytest.warns(UserWarning, match="yourself.*NormalizeObservation, Shifted, Tenth"):
        policy = load_policy("run")
    assert returns_of(policy, policy.prepare(theirs())) == pytest.approx(score["returns"], rel=1e-4)
    facts = rlbuf("export", "run", "--out", "policy.onnx", "--json").json()
    assert facts["wrappers"] == policy.wrappers == ["NormalizeObservation", "Shifted", "Tenth"]
    model = runtime.InferenceSession("policy.onnx")
    exported = returns_of(
        lambda obs: model.run(None, {"obs": obs[None]})[0][0], policy.prepare(theirs())
    )
    assert exported == pytest.approx(score["returns"], rel=1e-4)


class Centred(gym.ObservationWrapper):
    """A user's own running mean."""

    total, count = 0.0, 0

    def observation(self, obs):
        self.total, self.count = self.total + obs, self.count + 1
        return obs - self.total / self.count


@pytest.mark.parametrize(
    ("wrapper", "processes"),
    [(w.NormalizeObservation, False), (w.NormalizeObservation, True), (Centred, False)],
)
def test_evaluation_starts_from_the_trained_statistics(wrapper, processes):
    class Scored(gym.Wrapper):
        """Pays the size of an episode's first observation, which fresh statistics make zero."""

        def reset(self, **options):
            obs, info = self.env.reset(**options)
            self.first = float(np.abs(obs).sum())
            return obs, info

        def step(self, action):
            obs, _, *rest = self.env.step(action)
            return obs, self.first, *rest

    def make():
        one = lambda: Scored(wrapper(flat()))  # noqa: E731
        return AsyncVectorEnv([one] * 2) if processes else one()

    score = train(SPEC | {"eval": {"episodes": 1}}, make, out="run")["eval"]["mean_return"]
    assert score > 1 and evaluate("run", make)["mean_return"] == score


def test_each_checkpoint_has_the_statistics_of_its_own_moment():
    def make():
        return w.NormalizeObservation(rescaled(Dial()))

    spec = SPEC | {"eval": {"episodes": 2, "every": 20}}
    tests, steps = {}, set()
    listener = type("Listener", (), {"on_eval": lambda _, step, r: tests.update({step: r})})()
    train(spec, make, [listener], out="run", changes=["train.keep=3"])
    for folder in [Path("run/best"), *Path("run").glob("**/*[0-9]0")]:
        step, policy = Checkpoint(folder).manifest["step"], load_policy(folder)
        assert evaluate(folder, make)["returns"] == tests[step]["returns"]
        assert returns_of(policy, Dial()) == pytest.approx(tests[step]["returns"], rel=1e-4)
        steps.add(step)
    assert steps == {20, 40, 60}


def test_a_new_run_takes_the_statistics_with_the_weights():
    def make():
        return w.NormalizeObservation(Dial())

    train(SPEC, make, out="first")
    train(SPEC, make, out="run", changes=["train.init_from=first"])
    assert np.abs(np.load("run/buffer.npz")["obs"][0]).sum() > 0.1


def test_an_env_that_lacks_a_carried_wrapper_is_refused():
    train(SPEC, lambda: rescaled(Dial()), out="run")
    with pytest.raises(InputError, match="trained under RescaleAction"):
        evaluate("run", Dial)
    env = toy("Drift") | {"wrappers": [{"kind": "RescaleAction", "min_action": 0, "max_action": 1}]}
    assert "RescaleAction" in train_by_command("eval.env.wrappers=[]", env=env, out="b").error()


class Phase(enum.Enum):
    EASY, HARD = 1, 2


@dataclasses.dataclass
class Plan:
    episodes: int = 0
    key: str = "a secret"


class Curriculum(gym.Wrapper):
    def __init__(self, env, plan=None):
        super().__init__(env)
        self.plan, self.phase, self.history = plan or Plan(), Phase.EASY, []
        self.rng, self.file = np.random.default_rng(0), str(Path.cwd())

    def reset(self, **options):
        self.plan.episodes += 1
        self.history.append(Plan(self.plan.episodes, ""))
        self.phase = Phase.HARD if len(self.history) > 2 else self.phase
        level = self.history[-1].episodes + self.history[0].episodes + self.rng.random()
        self.unwrapped.level = level * self.phase.value
        return self.env.reset(**options)


class Novelty(gym.Wrapper):
    """Its table soon grows too large to copy for each episode."""

    def __init__(self, env):
        super().__init__(env)
        self.visits = collections.Counter()

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        self.visits.update([b"any", *((len(self.visits), n) for n in range(20))])
        return obs, reward + 1 / self.visits[b"any"], *rest


@dataclasses.dataclass(slots=True)
class Tally:
    n: int = 0


class Ordinary(gym.Wrapper):
    Row = collections.namedtuple("Row", "n phase")

    def __init__(self, env):
        super().__init__(env)
        self.rows, self.tally, self.count, self.late = [], Tally(), itertools.count(1, 2), None
        self.table = collections.defaultdict(lambda: collections.defaultdict(int))
        self.windows = collections.defaultdict(lambda: collections.deque(maxlen=2))

    def reset(self, **options):
        self.late = self.late or (collections.Counter(), collections.defaultdict(list))
        self.tally.n += 1
        n = self.tally.n
        self.rows.append(self.Row(n, Phase.HARD))
        self.table[0][n] += 1
        self.late[0][n] += 1
        self.late[1][n].append(n)
        self.windows[0].append(n)
        sizes = len(self.windows[0]), len(self.table[0]), *map(len, self.late)
        self.unwrapped.level += self.rows[0].phase.value + next(self.count) + sum(sizes)
        return self.env.reset(**options)


def test_ordinary_state_is_resumed_and_so_is_the_env_beneath():
    train(SPEC, lambda: Ordinary(Dial()), out="whole")
    train(SPEC, lambda: Ordinary(Dial()), out="run", stop_after=33)
    train("run", lambda: Ordinary(Dial()))
    assert_same_run("run", "whole")


def test_state_that_cannot_be_saved_is_named():
    def make():
        env = Tenth(Dial())
        env.levels, env.function = iter(range(9)), make
        return env

    train(SPEC, make, out="run", stop_after=33)
    with pytest.warns(UserWarning, match="in Tenth.levels cannot be saved"):
        train("run", make)


def test_evaluation_under_other_wrappers_is_refused_or_noted():
    train(SPEC, lambda: Shifted(rescaled(Dial())), out="run")
    train(SPEC, Dial, out="bare")
    for run, make in [
        ("run", lambda: Shifted(w.RescaleAction(Dial(), np.float32(0), np.float32(1)))),
        ("run", lambda: w.NormalizeObservation(Shifted(rescaled(Dial())))),
        ("bare", lambda: w.NormalizeObservation(Dial())),
    ]:
        with pytest.raises(InputError, match="the env to score it in has"):
            evaluate(run, make)
    with pytest.warns(UserWarning, match="under Shifted, which this env lacks"):
        evaluate("run", lambda: rescaled(Dial()))
    with pytest.warns(UserWarning, match="without Centred"):
        evaluate("bare", lambda: Centred(Dial()))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The policy")
        evaluate("run", lambda: rescaled(Dial()), changes=["eval.env.wrappers=[]"])


def test_the_best_policy_holds_no_text_of_a_wrapper():
    class Talks(Centred):
        def observation(self, obs):
            self.token, self.log = "secret", [("secret", 1)]
            self.more = {"file:///secret": 1, "key": b"secret", "plan": Plan(), "mean": 7}
            return super().observation(obs)

    train(SPEC, lambda: Talks(Dial()), out="run")
    text = Path("run/best/manifest.json").read_text()
    assert "secret" not in text and "c2VjcmV0" not in text and '"total"' in text


def harder():
    return w.NormalizeReward(w.NormalizeObservation(Curriculum(Dial())))


def sharing():
    plan = Plan()
    return SyncVectorEnv([lambda: Curriculum(Dial(), plan)] * 3)


@pytest.mark.parametrize(
    ("make", "changes"),
    [
        (harder, ["env.num_envs=3"]),
        (lambda: Novelty(Dial()), []),
        (sharing, []),
        (lambda: AsyncVectorEnv([harder] * 3, autoreset_mode=AutoresetMode.SAME_STEP), []),
        (lambda: w.vector.NormalizeObservation(SyncVectorEnv([harder] * 3)), []),
    ],
)
@pytest.mark.slow
def test_a_resumed_run_has_its_wrappers_state(make, changes):
    spec = SPEC | {"eval": {"episodes": 1}, "train": SPEC["train"] | {"steps": 90}}
    train(spec, make, out="whole", changes=changes)
    train(spec, make, out="run", changes=changes, stop_after=33)
    for step in (36, 42, None):
        train("run", make, stop_after=step)
    assert_same_run("run", "whole")
    state = json.dumps(Checkpoint(Path("run")).training_state()["wrappers"])
    assert "secret" not in state and str(Path.cwd()) not in state


@pytest.mark.slow
def test_wrappers_in_subprocesses_are_restored():
    env = toy("Drift") | {"import": toy_envs.__file__, "wrappers": ["NormalizeObservation"]}
    changes = "env.num_envs=3", "eval.episodes=0"
    train_by_command(*changes, env=env, out="whole").ok()
    train_by_command(*changes, env=env, options=["--stop-after", 33]).ok()
    rlbuf("train", "--resume", "run", "--trust", "--set", "env.workers=2").ok()
    whole, resumed = (Checkpoint(Path(run)) for run in ("whole", "run"))
    assert resumed.manifest["wrappers"] == whole.manifest["wrappers"]
    assert resumed.manifest["weights"] == whole.manifest["weights"]


def test_evaluating_in_the_training_instance_leaves_its_wrappers_as_they_were():
    def make():
        return w.ClipReward(w.NormalizeObservation(Curriculum(Dial())), -0.5, 0)

    spec, only = SPEC | {"eval": {"every": 20, "episodes": 1}}, make()
    train(spec, make, out="apart"), train(spec, lambda: only, out="run")
    apart, run = (Checkpoint(Path(run)).manifest for run in ("apart", "run"))
    assert (run["weights"], run["wrappers"]) == (apart["weights"], apart["wrappers"])
