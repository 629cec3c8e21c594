"""From a table of tasks, prices and outcomes to a table of prices; and iql's rule."""

import csv
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import rlbuf, sets, toy, train
from workplace import write

from rlbuf.readers.tables.numbers import Numbers
from rlbuf.training import InputError, Worker, load_policy

pytestmark = pytest.mark.filterwarnings("ignore")


def read(path, separator=","):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=separator))


def fit(agent, roles, updates=600, **columns):
    pl.DataFrame(columns, strict=False).write_csv("log.csv")
    spec = write("spec.yaml", f"{{data: {{path: log.csv, map: {roles}}}, agent: {agent}}}")
    return rlbuf("train", spec, "--out", "run", "--json", *sets(f"train.updates={updates}")).json()


def test_a_wide_table_of_plain_numbers_needs_no_query_for_each_column(monkeypatch):
    queries, read = [], Numbers.read
    monkeypatch.setattr(Numbers, "read", lambda *given: queries.append(1) or read(*given))
    columns = {f"obs_{n}": np.arange(4) * n / 8 for n in range(300)}
    fit("bc", "{}", updates=1, action=[0, 1, 0, 1], reward=[1, 0, 1, 0], **columns)
    assert np.load("run/buffer.npz")["obs"].max() == 3 * 299 / 8 and len(queries) < 10


def test_the_worker_prices_new_tasks():
    rng = np.random.default_rng(0)
    hours, rush = rng.uniform(1, 3, 3000), rng.choice(["=no", "rush"], 3000)
    price, best = rng.integers(0, 1000, 3000), 100 * hours + 400 * (rush == "rush")
    roles = "{obs: [hours, kind], action: price, reward: profit}"
    fit("ddpg_worker", roles, 1500, hours=hours, kind=rush, price=price, profit=-abs(price - best))
    write("new.csv", "id;KIND;hours;price\n007;rush;2,5;\nb;=no;1,5;9\n")
    words = ["act", "run", "--input", "new.csv", "--out", "priced.csv"]
    assert rlbuf(*words, "--json").json()["rows"] == 2
    priced = read("priced.csv", ";")
    assert [int(row["policy_price"]) for row in priced] == pytest.approx([650, 150], abs=50)
    assert (priced[0]["id"], priced[1]["KIND"]) == ("007", "'=no")
    rlbuf(*words).ok()  # its own output is replaced

    before = Path("priced.csv").read_bytes()
    for text, cause in [("kind,hours\nslow,1\n", "none of"), ("kind\nrush\n", "no column 'hours'")]:
        write("new.csv", text)
        assert cause in rlbuf(*words).error() and Path("priced.csv").read_bytes() == before
    write("new.csv", "kind,hours\nrush,1\n")
    assert "left as it is" in rlbuf(*words[:-1], "log.csv").error()
    assert "other than the input" in rlbuf(*words[:-1], "new.csv").error()


def test_text_actions_come_back_as_text():
    fit("bc", "{obs: heat, action: do}", heat=[0, 1, 8, 9], do=["warm", "warm", "cool", "cool"])
    rlbuf("act", "run", "--input", write("new.csv", "heat\n9\n0\n"), "--out", "out.csv").ok()
    assert [row["do"] for row in read("out.csv")] == ["cool", "warm"]


def test_a_policy_with_a_memory_follows_each_episode_and_keeps_the_rows_order():
    train("agent.memory=gru", agent="sac").ok()
    write("new.csv", "episode,obs_0,obs_1\na,1,2\nb,1,2\na,3,4\n")
    rlbuf("act", "run", "--input", "new.csv", "--out", "out.csv").ok()
    policy = load_policy("run")
    first, second = policy([1, 2])[0], policy([3, 4])[0]
    assert [float(row["action_0"]) for row in read("out.csv")] == pytest.approx(
        [first, first, second]
    )


def test_iql_reaches_the_expectile_and_weighs_actions_by_their_advantage():
    agent = (
        "{kind: iql, reward_scale: 1, lr: 0.003, lr_final: 0, tau: 0.05, inverse_temperature: 1}"
    )
    result = fit(agent, "{}", 1500, obs=[0, 0], action=[0, 1], reward=[0, 1])
    policy = load_policy("run")
    assert result["backend"] == {"update": "compiled", "reason": None}
    assert policy.value([0]) == pytest.approx(0.7, abs=0.02)
    drawn = policy.batch(np.zeros((4000, 1)), stochastic=True)
    assert drawn.mean() == pytest.approx(np.e / (1 + np.e), abs=0.03)


def test_iql_joins_the_good_halves_of_two_poor_episodes():
    rows = {"episode": [0, 0, 1, 1, 2], "obs": [0, 1, 2, 1, 0], "reward": [0, 0, 0, 1, 0.3]}
    agent = "{kind: iql, expectile: 0.9, tau: 0.05, inverse_temperature: 10}"
    fit(agent, "{}", 1000, **rows, action=[0.5, -0.5, 0, 0.5, -0.5])
    assert load_policy("run").batch(np.float32([[0], [1]])).ravel() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("actions", [1, 2])
@pytest.mark.slow
def test_iql_obeys_masks_compiled_as_in_torch(actions):
    env = toy("Cue", wait=0, actions=actions) | {"action_mask": True}
    train(
        "train.warmup_steps=300", "train.steps=300", "buffer.capacity=300", agent="dqn", env=env
    ).ok()
    spec = write("iql.yaml", f"{{data: run, env: {env}, agent: iql, train: {{updates: 200}}}}")
    values = []
    for backend in ("compiled", "torch"):
        result = rlbuf("train", spec, "--out", backend, "--json", *sets(f"train.backend={backend}"))
        assert result.json()["eval"]["mean_return"] == 1 and "torch does" not in result.err
        values.append(load_policy(backend).value([1, 0, 0], mask=[1] * 4 * actions))
    assert values[0] == pytest.approx(values[1], abs=0.01)


def test_a_workers_batch_is_its_rows_one_by_one():
    rng = np.random.default_rng(0)
    tasks, demands, rewards = rng.random((50, 2)), rng.random(50), rng.random(50)
    one, many = (Worker(2, seed=0, warmup=10) for _ in range(2))
    many.report(tasks, demands, rewards)
    for row in zip(tasks, demands, rewards, strict=True):
        one.report(*row)
    assert many.learn(5) == pytest.approx(one.learn(5), rel=1e-3)
    expected = [one.demand(task, explore=False) for task in tasks]
    assert many.demand(tasks, explore=False) == pytest.approx(expected, abs=1e-4)
    assert many.demand(tasks[:1]).shape == (1,) and many.demand(tasks[:0]).shape == (0,)
    for bad in [(demands + 1, rewards), (demands, rewards[:3]), (demands[:3], rewards)]:
        with pytest.raises((InputError, ValueError)):
            many.report(tasks, *bad)
    assert many.reports == 50


def test_a_role_that_the_map_left_out_stays_out():
    columns = {"episode": [0, 0, 1, 1], "action": [0, 1, 0, 1], "reward": [1] * 4, "done": [1] * 4}
    fit("bc", "{obs: null, done: null}", 2, **columns)
    found = rlbuf("estimate", "run", "--data", "log.csv", "--json").json()
    assert found["logged"]["value"] == 2 and found["findings"][-1]["code"] == "trained_on_data"
    rlbuf("act", "run", "--input", "log.csv", "--out", "out.csv").ok()


def test_a_table_of_nothing_but_text_keeps_its_header():
    fit("bc", "{obs: sky, action: take}", sky=["rain", "sun"], take=["coat", "hat"])
    rlbuf("act", "run", "--input", write("new.csv", "sky\nsun\nrain\n"), "--out", "out.csv").ok()
    assert [row["take"] for row in read("out.csv")] == ["hat", "coat"]


def test_a_run_goes_on_from_one_on_a_table_with_the_same_categories():
    fit("iql", "{}", 2, obs=["a", "b"], action=[0, 1], reward=[0, 1])
    words = ["train", "spec.yaml", *sets("train={init_from: run, updates: 2}")]
    rlbuf(*words, "--out", "next").ok()
    write("log.csv", "obs,action,reward\nb,0,0\nc,1,1\n")
    assert "['b', 'c']" in rlbuf(*words, "--out", "other").error()


def test_text_actions_are_not_taken_for_an_envs_numbers():
    fit("bc", "{}", 2, obs_0=[0, 1], obs_1=[0, 1], action=["stop", "go"], reward=[0, 1])
    env = toy("Drift", action="choice")
    for reply in (
        rlbuf("train", "spec.yaml", "--out", "other", *sets(f"env={env}")),
        rlbuf("eval", "run", *sets(f"env={env}")),
        train("buffer.demonstrations=log.csv", agent="dqn", out="shown"),
        train("train.init_from=run", "agent.hidden=[64, 64]", agent="dqn", out="cloned"),
    ):
        assert "'action' are text" in reply.error()
