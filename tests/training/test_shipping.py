"""A policy from data keeps to what the data support, and `act` withholds where they say nothing."""

from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import onnxruntime as runtime
import polars as pl
import pytest
from command_line import rlbuf, sets
from workplace import write

from rlbuf.agents.spaces.actions import Actions
from rlbuf.training import load_policy, train

pytestmark = pytest.mark.filterwarnings("ignore")
COUNT = 600
RNG = np.random.default_rng(0)
HEAT, LUCK = RNG.uniform(15, 25, COUNT).round(2), RNG.integers(0, 3, COUNT)
OTHERS = [pytest.param(a, marks=pytest.mark.slow) for a in ("bc", "sac", "td7", "ddpg_worker")]
ANYWHERE = np.linspace(-50, 90, 400)[:, None]


def fit(agent, action, form="csv", updates=2, out="run", more={}, **columns):  # noqa: B006
    columns = {"heat": HEAT, "action": action, "reward": -1.0 - LUCK} | columns
    data = {"path": f"log.{form}", "held_out": 0}
    if form == "csv":
        pl.DataFrame(columns).write_csv("log.csv")
        data["map"] = {"obs": [name for name in ("heat", "sky") if name in columns]}
    else:
        obs = columns.pop("heat")[:, None]
        columns |= {"obs": obs, "next_obs": obs, "terminated": np.ones(COUNT, bool)}
        if form == "npz":
            np.savez("log.npz", **columns)
        else:
            with h5py.File("log.h5", "w") as file:
                file.update(columns)
    spec = {"data": data, "agent": agent, "train": {"updates": updates, "backend": "torch"} | more}
    train(spec, out=out)
    return load_policy(out)


def act(text, out="out.csv"):
    return rlbuf("act", "run", "--input", write("new.csv", text), "--out", out, "--json")


def read(separator=","):
    return pl.read_csv("out.csv", separator=separator, infer_schema=False)


@pytest.mark.parametrize("levels", [(0, 1, 3), (0, 10, 100), (0.5, 2.5, 5)])
@pytest.mark.parametrize("agent", ["iql", "dqn", "td3", *OTHERS])
def test_even_an_untrained_policy_takes_only_logged_levels(agent, levels):
    for form in ("csv", "npz", *["h5"] * (agent == "iql")):
        policy = fit(agent, np.array(levels)[LUCK], form, out=form)
        for stochastic in {False, agent in ("bc", "iql", "sac")}:
            assert {*policy.batch(ANYWHERE, stochastic=stochastic).ravel()} <= {*levels}


def test_the_best_dose_is_given_in_its_own_units_and_estimated():
    doses = np.array([0, 10, 100])[LUCK]
    reward = 1.0 * (doses == np.where(HEAT > 20, 100, 10))
    fit({"kind": "iql", "lr": 0.01}, doses, updates=150, reward=reward)
    assert act("heat\n16\n24\n").json()["withheld"] == 0
    assert read().to_dict(as_series=False) == {"heat": ["16", "24"], "action": ["10", "100"]}
    found = rlbuf("estimate", "run", "--data", "log.csv", "--json").json()
    assert found["estimates"]["fqe"]["value"] > 0.85
    pl.read_csv("log.csv").with_columns(pl.col("action").replace(10, 11)).write_csv("other.csv")
    other = rlbuf("estimate", "run", "--data", "other.csv", "--json").json()  # 10 is near 11
    assert other["method"] == "model" and other["value"] > 0.85


@pytest.mark.parametrize("action", [HEAT.round(1), np.where(np.arange(COUNT) < 9, HEAT, 0)])
def test_amounts_that_are_finely_spread_or_seldom_repeated_stay_amounts(action):
    actions = fit("bc", action).agent.actions
    assert actions.continuous == 1 and not actions.snaps


@pytest.mark.parametrize("seed", range(10))
def test_codes_decode_to_levels_and_levels_come_back_as_they_were(seed):
    rng = np.random.default_rng(seed)
    levels = [np.unique(rng.normal(0, 50, size).astype("f4")) for size in rng.integers(2, 9, 3)]
    space = gym.spaces.Box(-300, 300, (3,))
    actions = Actions(space, seed % 2 == 0, {"action": [own.tolist() for own in levels]})
    taken = actions.decode(actions.random(rng, 50))
    assert all(map(np.all, map(np.isin, taken.T, levels)))
    assert (actions.decode(actions.encode(taken)) == taken).all()


@pytest.mark.parametrize("levels", [(0, 1, 3), (0, 1, 2), (1, 2, 4), (0, 10, 100), (0.5, 2.5, 5)])
def test_act_obeys_a_mask(levels):
    places = [0, 1, 2] if max(levels) > 4 else [level - levels[0] for level in levels]
    count = 3 if max(levels) > 4 else 4
    fit("iql", np.array(levels)[LUCK], **{f"action_mask_{k}": LUCK * 0 + 1 for k in range(count)})
    masks = [*np.eye(count, dtype=int)[places].tolist(), [0] * count, [1] * (count - 1) + ["?"]]
    header = "heat," + ",".join(f"action_mask_{k}" for k in range(count))
    text = "\n".join([header, *(",".join(map(str, [20, *mask])) for mask in masks)])
    assert act(text).json()["withheld"] == 2
    assert read()["action"].cast(float).to_list() == [*levels, None, None]


def test_a_policy_that_learned_with_no_mask_obeys_one():
    fit("dqn", np.array([0, 1, 3])[LUCK])
    act('heat,action_mask\n20,"[0,1,1,0]"\n20,"[0,0,1,1]"\n20,"[0,0,1,0]"\n').ok()
    assert read()["action"].to_list() == ["1", "3", "2"]
    assert "does not fit" in act('heat,action_mask\n20,"[0,1]"\n').error()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "levels", "flags"),
    [
        ("dqn", (0, 1, 3), 0),
        ("bc", (0, 1, 3), 4),
        ("iql", (0, 10, 100), 0),
        ("td3", (0.5, 2.5, 5), 0),
    ],
)
def test_an_export_takes_only_logged_levels(agent, levels, flags):
    masks = {f"action_mask_{k}": LUCK * 0 + 1 for k in range(flags)}
    fit(agent, np.array(levels)[LUCK], **masks)
    rlbuf("export", "run", "--out", "policy.onnx").ok()
    session = runtime.InferenceSession("policy.onnx")
    inputs = {"obs": ANYWHERE.astype("f4")}
    if flags:
        kind = session.get_inputs()[0].type.removeprefix("tensor(")[:-1]
        inputs["action_mask"] = np.tile([1, 0, 1, 0], (len(ANYWHERE), 1)).astype(kind)
    assert {*session.run(None, inputs)[0].ravel()} <= {*levels}


def test_a_run_starts_only_from_weights_that_choose_among_the_same_levels():
    fit("bc", np.array([0.5, 2.5, 5])[LUCK])
    assert fit("td3", np.array([0.5, 2.5, 5])[LUCK], out="a", more={"init_from": "run"})([20]) > 0
    with pytest.raises(Exception, match="a choice among"):
        fit("bc", np.array([0.5, 3, 5])[LUCK], out="b", more={"init_from": "run"})


@pytest.mark.parametrize("agent", ["dqn", "sac"])
def test_it_keeps_near_a_rule_that_logged_a_narrow_band(agent):
    price = 0.4 * HEAT - 4 + np.random.default_rng(0).normal(0, 0.2, COUNT)
    price = price.round().astype(int) if agent == "dqn" else price
    policy = fit({"kind": agent, "lr": 0.003}, price, updates=300, reward=price - 10)
    assert abs(policy.batch(HEAT[:, None]).ravel() - (0.4 * HEAT - 4)).mean() < 0.8


def test_act_withholds_where_a_row_is_unlike_the_log_and_names_the_column():
    heat = np.append(HEAT[1:], 900)  # one wild reading vouches for nothing
    policy = fit("bc", HEAT / 10, heat=heat, sky=np.array(["sun", "rain", "fog"])[LUCK])
    rows = ["20,sun", "-9999,sun", "68,sun", "27,fog", "Bad,sun", "20,hail", ",rain", "12,rain"]
    reply = act("\n".join(["heat,sky", *rows]))
    assert reply.json()["withheld"] == 6 and "1 of 8 rows, in which 'sky' is no" in reply.err
    assert read()["action"].is_not_null().arg_true().to_list() == [0, 3]
    named = read()["withheld"].str.extract(r"(\w+)").to_list()
    assert named == [None, "heat", "heat", None, "heat", "sky", "heat", "heat"]
    assert act("heat,sky\n68,sun\n").json()["withheld"] == 1
    assert act("heat,sky\n20,sun\n").ok() and read().columns == ["heat", "sky", "action"]
    assert "not a number" in act("heat,sky\nBad,sun\n").error()
    asked = ([20, 1, 0, 0], [68, 1, 0, 0], [np.nan, 0, 0, 7], [np.inf, 0, 1, 0])
    assert list(map(policy.unfamiliar, asked)) == [[], ["heat"], ["heat", "sky"], ["heat"]]


def test_a_run_on_arrays_has_ranges_and_keeps_them_when_resumed():
    fit("bc", np.array([0.5, 2.5, 5])[LUCK], "npz")
    rlbuf("train", "--resume", "run", *sets("train.updates=4")).ok()
    policy = load_policy("run")
    assert policy.unfamiliar([68]) == ["obs_0"] and policy([20]) in (0.5, 2.5, 5)


def test_a_withheld_row_leaves_no_trace_in_a_memory():
    fit({"kind": "bc", "memory": "gru"}, HEAT / 10, episode=np.arange(COUNT) // 20)
    act("episode,heat\na,18\na,5000\na,22\nb,22\n").ok()
    _, withheld, after, fresh = read()["action"]
    assert withheld is None and after == fresh


def test_act_answers_in_the_form_that_is_given_or_named():
    policy = fit("bc", HEAT / 10)
    text = "id;heat;flow\n;°C;l/s\n007;20,50;-1.234,5\n8;-9999;-\n9;17;3\n"
    act(text).ok()
    lines = Path("out.csv").read_text("utf-8").splitlines()
    assert [line.rsplit(";", 2)[0] for line in lines] == text.splitlines()
    assert read(";")["action"][1] == str(policy([20.5])[0]).replace(".", ",")
    for name, reader in (("out.parquet", pl.read_parquet), ("out.jsonl", pl.read_ndjson)) * 2:
        act(text, name).ok()
        assert reader(name).select("id", "heat").rows() == [("007", 20.5), ("8", -9999), ("9", 17)]
        assert reader(name)["action"].is_null().to_list() == [False, True, False]
    given = pl.DataFrame({"heat": [20.0, 18.0], "day": [1, 2]}).cast({"day": pl.Date})
    given.write_parquet("new.parquet")
    rlbuf("act", "run", "--input", "new.parquet", "--out", "typed.parquet").ok()
    assert pl.read_parquet("typed.parquet").drop("action").equals(given)
    assert "left as it is" in act(text, "new.parquet").error()


def test_a_clone_of_scaled_actions_is_not_scored_in_an_env_with_other_bounds():
    obs, action = RNG.normal(size=(COUNT, 3)), RNG.uniform(-1, 1, (COUNT, 1))
    ends = {"reward": np.ones(COUNT), "terminated": np.ones(COUNT, bool)}
    np.savez("log.npz", obs=obs, next_obs=obs, action=action, **ends)
    train({"data": "log.npz", "agent": "bc", "train": {"updates": 2}}, out="run")
    words = ["eval", "run", "--episodes", 1, "--set", "env.id=Pendulum-v1"]
    assert "RescaleAction" in rlbuf(*words).error()
    wrapper = "env.wrappers=[{kind: RescaleAction, min_action: -1, max_action: 1}]"
    rlbuf(*words, "--set", wrapper).ok()
