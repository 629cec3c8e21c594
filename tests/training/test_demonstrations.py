"""Demonstrations in an online run, and going on from a cloned policy."""

import numpy as np
import pytest
from command_line import assert_same_run, metrics, rlbuf, sets, toy, train
from workplace import write

from rlbuf.agents import DDPG, Abilities, Agent, Report, Settings, compiled, with_cloning
from rlbuf.agents.spaces.batch_scaler import BatchScaler
from rlbuf.buffers import Buffer
from rlbuf.training import load_policy, register

pytestmark = pytest.mark.filterwarnings("ignore")
PAID = 100


def shown(action=lambda obs: np.full((len(obs), 2), 0.5, "f4"), count=12, paid=PAID):
    """Episodes of four steps for Drift, with a reward that it never pays."""
    seen = np.random.default_rng(0).normal(size=(count + 1, 2)).astype("f4")
    np.savez(
        "shown.npz", obs=seen[:-1], next_obs=seen[1:], action=action(seen[:-1]),
        reward=np.full(count, paid), terminated=np.arange(count) % 4 == 3,
    )  # fmt: skip
    return "buffer.demonstrations.path=shown.npz"


def choice(obs):
    return (obs[:, 0] > 0).astype(int)


@pytest.fixture
def batches(monkeypatch):
    seen, learn = [], DDPG.learn
    monkeypatch.setattr(BatchScaler, "scale", lambda self, rewards: rewards)
    monkeypatch.setattr(DDPG, "learn", lambda self, batch: seen.append(batch) or learn(self, batch))
    return seen


def test_a_share_of_every_batch_with_returns_that_stop_at_their_episodes_end(batches):
    train(shown(), "buffer={capacity: 10, n_step: 3}", "agent.gamma=1").ok()
    assert {np.count_nonzero(batch.reward > 0) for batch in batches} == {2}
    paid = np.concatenate([batch.reward[batch.reward > 0] for batch in batches])
    assert set(paid) == {PAID, 2 * PAID, 3 * PAID}


@pytest.mark.parametrize("envs", [1, 3])
def test_through_the_sampler_they_are_never_evicted(batches, envs):
    changes = ["buffer.demonstrations={share: null, cloning_steps: 9999}", f"env.num_envs={envs}"]
    train(shown(), "buffer.capacity=10", *changes).ok()
    steps = Buffer.load("run/buffer.npz").steps()
    assert (len(steps), np.count_nonzero(steps.reward == PAID)) == (22, 12)
    assert all(((b.extras["cloned"][1] > 0) == (b.reward == PAID)).all() for b in batches)
    rlbuf("inspect", "run/buffer.npz", "--check").ok()


@pytest.mark.parametrize("share", ["0.25", "null"])
@pytest.mark.parametrize(
    ("agent", "change"),
    [
        ("td3", "buffer.sampler=pser"), ("dqn", "buffer.sampler=rank"), ("sac", "agent.memory=gru"),
        ("dqn", "buffer.view={kind: frame_stack, frames: 2}"), ("ddpg", "env.normalize=true"),
    ],
)  # fmt: skip
@pytest.mark.slow
def test_a_run_with_them_resumes_exactly_and_stays_compiled(agent, change, share):
    changes = [shown(choice) if agent == "dqn" else shown(), change, "buffer.capacity=25"]
    changes += [f"buffer.demonstrations={{share: {share}, cloning: 1, cloning_steps: 50}}"]
    result = train(*changes, agent=agent, out="whole").json()
    assert result["backend"] == {"update": "compiled", "reason": None}
    train(*changes, agent=agent, options=["--stop-after", 33]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "whole")
    assert ["loss/cloning" in line for line in metrics() if "buffer/rows" in line][1]


def test_hindsight_gives_them_new_goals_too(batches):
    train(env=toy("Goal"), out="expert").ok()
    rlbuf("eval", "expert", "--record", "goals.npz").ok()
    batches.clear()
    train("buffer={demonstrations: goals.npz, view: hindsight}", env=toy("Goal")).ok()
    assert {0, -1} == {reward for batch in batches for reward in batch.reward[batch.ids < 0]}


class Copier(Agent):
    """A user's own agent, which learns nothing but the cloning term."""

    class Settings(Settings):
        uses_cloning = True

    def build(self):
        self.actor = self.network(self.actions.size)
        self.adam = self.optimizer(self.actor)

    def choose(self, obs, explore):
        return self.actor.infer(obs).clip(-1, 1)

    @compiled
    def learn(self, batch):
        codes, losses = self.actor(batch.obs), {}
        loss = with_cloning(0, batch, losses, lambda shown: (codes - shown).square().mean(1))
        self.adam.minimize(loss)
        return Report(losses)


def test_an_agents_own_cloning_term_pulls_the_policy_to_their_actions():
    register("copier")(Copier)

    def amount(obs):
        return np.tanh(0.87 * obs[:, [0, 0]])

    changes = [shown(amount, 200, -1), "agent={lr: 0.01, gamma: 0}"]
    changes += ["buffer.demonstrations={share: 0.5, cloning: 20, cloning_steps: 9999}"]
    changes += ["agent.batch_size=64", "train={steps: 300, updates_per_step: 1}"]
    train(*changes, agent="copier").ok()
    actions = (
        load_policy("run/checkpoint").batch(np.float32([[-1, 0], [1, 0]])).reshape(2, -1)[:, 0]
    )
    assert actions == pytest.approx([-0.7, 0.7], abs=0.2)


def test_what_cannot_work_is_refused():
    assert "train.init_from" in train(shown(), agent="ppo").error()
    assert "has the shapes" in train(shown(), env=toy("Counting")).error()
    assert "holds 0.5" in train(shown(lambda obs: 0 * obs[:, 0] + 0.5), agent="dqn").error()
    register("plain")(type("Plain", (Copier,), {"abilities": Abilities(), "Settings": Settings}))
    assert "act()" in train(shown(), "buffer.demonstrations.cloning=1", agent="plain").error()
    assert "cannot read" in train("buffer.demonstrations=none.npz").error()
    train(shown(), options=["--stop-after", 30]).ok()
    shown(count=16)
    assert "has changed" in rlbuf("train", "--resume", "run").error()


def clone(kind, action, *changes):
    shown(choice if action == "choice" else lambda obs: np.tanh(obs), 200)
    env = f"{{id: toy/Drift-v0, kwargs: {{action: {action}}}, normalize: true}}"
    spec = write("clone.yaml", f"{{data: shown.npz, env: {env}, train: {{updates: 50}}}}")
    agent = f"agent={{kind: {kind}, hidden: [8], activation: tanh, lr: 0.02}}"
    rlbuf("train", spec, "--out", "clone", *sets(agent, "eval.episodes=1", *changes)).ok()
    return "train.init_from=clone"


@pytest.mark.parametrize("kind", ["bc", "iql"])
@pytest.mark.parametrize(
    ("agent", "action"),
    [("ppo", "box"), ("ppo", "choice"), ("sac", "box"), ("td3", "box"), ("dqn", "choice")],
)
@pytest.mark.slow
def test_a_run_starts_as_the_clone_and_resumes_without_it(kind, agent, action, tmp_path):
    changes = [clone(kind, action, f"agent.layer_norm={kind == 'iql'}")]
    changes += ["agent.dueling=true"] * (agent == "dqn")
    env, obs = (
        toy("Drift", action=action),
        np.random.default_rng(1).normal(size=(50, 2)).astype("f4"),
    )
    train(*changes, agent=agent, env=env, out="whole").ok()
    train(*changes, agent=agent, env=env, options=["--stop-after", 1]).ok()
    assert load_policy("run").batch(obs) == pytest.approx(load_policy("clone").batch(obs), abs=0.03)
    (tmp_path / "clone").rename(tmp_path / "gone")
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "whole")


@pytest.mark.parametrize(("agent", "action"), [("td3", "box"), ("sac", "box"), ("dqn", "choice")])
def test_the_first_updates_keep_to_the_clone(agent, action):
    changes = [clone("bc", action), "train={steps: 400, init_cloning_steps: 9999}", "agent.lr=0.01"]
    obs, gaps = np.random.default_rng(1).normal(size=(200, 2)).astype("f4"), []
    for weight in (5, 0):
        own = [*changes, f"train.init_cloning={weight}", "agent.batch_size=64"]
        own += ["agent.scale_rewards=false"] * (agent == "dqn")  # so that they pull hard
        train(*own, agent=agent, env=toy("Drift", action=action), out=f"run{weight}").ok()
        gaps.append(
            abs(load_policy(f"run{weight}").batch(obs) - load_policy("clone").batch(obs)).mean()
        )
    assert gaps[0] < 0.15 and gaps[1] > 3 * gaps[0]


def test_a_clone_of_another_shape_is_imitated_on_its_file(tmp_path):
    start, obs = clone("bc", "box"), np.random.default_rng(1).normal(size=(50, 2)).astype("f4")
    changes = start, "agent={activation: relu, layer_norm: true, hidden: [16], policy: beta}"
    train(*changes, agent="ppo", options=["--stop-after", 1]).ok()
    assert abs(load_policy("run").batch(obs) - load_policy("clone").batch(obs)).mean() < 0.05
    assert "env.id set" in train(start, env="Pendulum-v1", out="other").error()
    register("copier")(Copier)
    assert "must define act()" in train(start, agent="copier", out="other").error()
    (tmp_path / "shown.npz").unlink()
    assert "shown.npz is gone" in train(start, agent="td7", out="other").error()


def test_td7_keeps_a_clones_actions_as_its_embeddings_learn():
    changes = clone("bc", "box"), "agent.lr=0.01", "agent.policy_delay=999"
    train(*changes, agent="td7").ok()
    obs = np.random.default_rng(1).normal(size=(50, 2)).astype("f4")
    ours, theirs = (
        load_policy(run).agent.choose(obs, False) for run in ("run/checkpoint", "clone")
    )
    assert abs(ours - theirs).mean() < 0.05


def test_cloning_outlasts_a_long_warm_up():
    for out, cloning in (("run", "null"), ("without", 0)):
        given = [shown(choice, 20, -1), f"buffer.demonstrations.cloning={cloning}"]
        train(*given, "train.warmup_steps=40", agent="dqn", out=out).ok()
    assert metrics("run")[-1]["loss/q"] != metrics("without")[-1]["loss/q"]
