"""The same steps, as other libraries and people save them, read alike."""

import runpy
import shlex
import shutil
import textwrap
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
from command_line import rlbuf, sets
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from workplace import write

from rlbuf.buffers import Buffer
from rlbuf.readers.settings import StepsFile
from rlbuf.readers.steps.dataset import opened
from rlbuf.training.spec.parts import parts

LIBRARIES = Path(__file__).with_name("library_files")
QUIET = pytest.mark.filterwarnings("ignore")


def episodes(lengths=(3, 2)):
    """The first terminates, and the others are truncated. T + 1 observations each."""
    count, rng = sum(lengths), np.random.default_rng(0)
    seen = rng.integers(-99, 99, (count + len(lengths), 2)).astype("f4") / 4
    lasts = np.cumsum(lengths) - 1
    now = np.arange(count) + np.repeat(range(len(lengths)), lengths)
    return {
        "seen": seen, "obs": seen[now], "next_obs": seen[now + 1], "lengths": np.array(lengths),
        "action": np.arange(count) % 2, "reward": np.arange(count, dtype="f4") + 1,
        "terminated": np.arange(count) == lasts[0], "truncated": np.isin(range(count), lasts[1:]),
    }  # fmt: skip


def d4rl(e):
    names = {"observations": "obs", "next_observations": "next_obs", "actions": "action"}
    names |= {"rewards": "reward", "terminals": "terminated", "timeouts": "truncated"}
    with h5py.File("steps.hdf5", "w") as file:
        file["infos/qpos"], file["metadata/algorithm"] = e["obs"], "SAC"
        for theirs, ours in names.items():
            file[theirs] = e[ours]
    return "steps.hdf5"


def groups(e):
    with h5py.File("groups.h5", "w") as file:
        for number, rows in enumerate(np.split(range(len(e["obs"])), e["lengths"].cumsum()[:-1])):
            for name in ("obs", "next_obs", "action", "reward", "terminated", "truncated"):
                file[f"data/demo_{number + 9}/{name}"] = e[name][rows]
    return "groups.h5"


def offsets(e):
    flags = {name: e[name] for name in ("action", "reward", "terminated", "truncated")}
    np.savez("offsets.npz", obs=e["seen"], offsets=e["lengths"].cumsum() - e["lengths"], **flags)
    return "offsets.npz"


def frame(e):
    columns = {"episode": np.repeat([f"run {n}" for n in range(len(e["lengths"]))], e["lengths"])}
    for name in ("obs", "next_obs"):
        columns |= {f"{name}_{k}": e[name][:, k] for k in range(2)}
    return pl.DataFrame(
        columns | {n: e[n] for n in ("action", "reward", "terminated", "truncated")}
    )


def csv(e):
    frame(e).write_csv("steps.csv")
    return "steps.csv"


def spreadsheet(e):
    text = frame(e).write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    Path("sheet.csv").write_bytes(text.encode("utf-16"))
    return "sheet.csv"


def parquet(e):
    frame(e).write_parquet("steps.parquet")
    return "steps.parquet"


def interleaved(e):
    steps = frame(e).with_columns(step=pl.int_range(pl.len()).over("episode"))
    steps.sort("step", descending=False, maintain_order=True).write_ndjson("steps.jsonl")
    return "steps.jsonl"


FORMS = [d4rl, groups, offsets, csv, spreadsheet, parquet, interleaved]


def steps_in(path, **options):
    with opened(StepsFile(path=str(path), **options), "data") as data:
        return data.steps()


@QUIET
@pytest.mark.parametrize("form", FORMS)
@settings(
    suppress_health_check=list(HealthCheck),
    max_examples=8,
    deadline=None,
    derandomize=True,
    database=None,
)
@given(st.lists(st.integers(1, 5), min_size=2, max_size=4))
def test_every_form_holds_the_same_episodes(form, lengths):
    expected = episodes(lengths)
    steps = steps_in(form(expected))
    for name in ("obs", "next_obs", "action", "reward", "terminated", "truncated"):
        assert getattr(steps, name).tolist() == expected[name].tolist(), name


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_inspected_and_trained_on(form):
    path = form(episodes())
    report = rlbuf("inspect", path, "--check", "--json").json()
    assert (report["rows"], report["episodes"], report["returns"]["mean"]) == (5, 2, 7.5)
    spec = write("spec.yaml", f"{{data: {path}, agent: iql, train: {{updates: 4}}}}")
    rlbuf("train", spec, "--out", "run", "--stop-after", 2).ok()
    assert rlbuf("train", "--resume", "run", "--json").json()["updates"] == 4
    assert Buffer.load("run/buffer.npz").steps().reward.tolist() == [1, 2, 3, 4, 5]


def test_episode_starts_mark_first_steps():
    rewards, starts = [1, 1, 10, 10, 100, 100], [1, 0, 1, 0, 1, 0]
    rest = {"obs": np.arange(6.0)[:, None], "actions": np.zeros(6, int), "rewards": rewards}
    np.savez("a.npz", episode_starts=starts, **rest)
    np.savez("b.npz", fresh=starts, **rest)
    for given_as in (["a.npz"], ["b.npz", "--map", "episode_start=fresh"]):
        found = [rlbuf("inspect", *given_as, "--episode", n, "--json").json() for n in range(3)]
        assert [episode["return"] for episode in found] == [2, 20, 200]
    (finding,) = rlbuf("inspect", "b.npz", "--json").json()["findings"]
    assert "episode_start=NAME for a flag on first steps" in finding["message"]


def test_without_rewards_only_bc_trains():
    e = episodes()
    np.savez("shown.npz", obs=e["obs"], acts=e["action"], dones=e["terminated"] | e["truncated"])
    spec = write("spec.yaml", "{data: shown.npz, agent: bc, train: {updates: 2}}")
    rlbuf("train", spec, "--out", "run").ok()
    for agent in parts("agent").keys() - {"bc", "ppo", "reinforce"}:
        refusal = rlbuf("train", spec, *sets(f"agent={agent}")).error()
        assert f"no rewards, which {agent} needs" in refusal
    assert "no rewards" in rlbuf("estimate", "run", "--data", "shown.npz").error()


def converted(name):
    """By the lines that the refusal gives."""
    message = rlbuf("inspect", name).error()
    assert "pickled" in message
    exec(textwrap.dedent(message.split("\n\n")[1]), {})
    return name.replace(".npz", "-plain.npz")


@QUIET
@pytest.mark.parametrize(
    ("name", "envs", "ticks"),
    [
        ("tianshou.hdf5", 1, 60), ("tianshou_vector.hdf5", 3, 50), ("sb3.npz", 3, 50),
        ("cpprb.npz", 3, 60),
    ],
)  # fmt: skip
def test_a_librarys_own_buffer_is_read_whole_with_no_false_break(name, envs, ticks):
    shutil.copy(LIBRARIES / name, name)
    path = converted(name) if name == "cpprb.npz" else name
    report = rlbuf("inspect", path, "--check", "--json").json()
    assert report["streams"] == envs and not report["findings"]
    steps, names = (
        steps_in(path),
        ("obs", "action", "reward", "next_obs", "terminated", "truncated"),
    )
    for field, column in zip(names, runpy.run_path(LIBRARIES / "make.py")["steps"](), strict=True):
        for env in range(envs):
            found = getattr(steps, field)[steps.stream == env]
            assert found.ravel().tolist() == column[-ticks:, env].ravel().tolist(), field


def test_d3rlpys_episodes_keep_their_endings():
    _, _, _, _, terminated, truncated = runpy.run_path(LIBRARIES / "make.py")["steps"]()
    report = rlbuf("inspect", LIBRARIES / "d3rlpy.h5", "--check", "--json").json()
    expected = {"terminated": terminated[:, 0].sum(), "truncated": truncated[:, 0].sum(), "open": 0}
    assert report["endings"] == expected


def test_pickled_episodes_of_unequal_length_convert():
    def ragged(values):
        return np.array([values[:3], values[3:]], object)

    e = episodes()
    np.savez("own.npz", **{name: ragged(e[name]) for name in ("obs", "action", "reward")})
    assert rlbuf("inspect", converted("own.npz"), "--json").json()["returns"]["max"] == 9


@pytest.mark.parametrize("command", ["inspect", "bc", "ddpg_worker"])
def test_unclear_columns_get_a_map_that_works(command):
    write("plant.csv", "speed,Tilt angle,torque,profit,batch_run\n1,2,0.5,1,a\n2,3,0.1,2,a\n")
    spec = write("spec.yaml", f"{{data: plant.csv, agent: {command}, train: {{updates: 2}}}}")
    words = ["inspect", "plant.csv"] if command == "inspect" else ["train", spec, "--out", "run"]
    guess = next(line for line in rlbuf(*words).error().splitlines() if "data.map=" in line).strip()
    assert 'obs: [speed, "Tilt angle"]' in guess and "action: torque" in guess
    rlbuf(*words, *shlex.split(guess)).ok()


@QUIET
def test_text_is_categories_and_the_last_row_may_be_only_an_observation():
    write("t.csv", "episode,kind,x,action,reward\n1,hot,1,cool,1\n1,cold,2,heat,2\n1,mild,3,,\n")
    steps = steps_in("t.csv", map={"obs": ["kind", "x"], "ends": "truncated"})
    assert steps.obs.tolist() == [[0, 1, 0, 1], [1, 0, 0, 2]] and steps.action.tolist() == [0, 1]
    assert steps.next_obs[1].tolist() == [0, 0, 1, 3] and steps.truncated.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("obs,action,reward\n1,0,1\n2,1,\n3,0,\n", "'reward' on line 3 is empty"),
        ("obs,action,reward,done\n1,0,1,0\n2,1,1,2\n", "not 0 or 1"),
        ("obs,action,reward,episode,step\n1,0,1,a,0\n2,1,1,a,0\n", "another row of its episode"),
        ("obs,action,reward\n", "no rows"),
        ('obs,action,reward\n"{""x"": 1}",0,1\n', "not one value"),
        ("obs,action,reward\n1,0,[1 2]\n", "not one number"),
        ("episode,obs,action,reward\na,1,0,0\na,2,,5\n", "'reward' on line 3 is '5'"),
        ("obs,action,mask_0,mask_1\n1,stop,1,0\n2,go,0,1\n", "in the order 'go', 'stop'"),
    ],
)
def test_a_bad_cell_is_named(text, cause):
    assert cause in rlbuf("inspect", write("t.csv", text)).error()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("obs,action\nhot,$3\nHOT,$4\n", "'obs' is read as categories: 'HOT', 'hot'"),
        ("obs,action\nhot,3 l\nHOT,4 l\n", "'action' is read as categories: '3 l', '4 l'"),
        ("obs,action\n[],0\n", "'obs' is read as categories: '[]'"),
        ("step,obs,action\n0,1,0\n1,2,1\n0,3,0\n", "does not rise. That makes 2"),
        ("obs,action,reward\n1,0,1\nn/a,1,1\n3,0,2\n", "('obs' on line 3 is 'n/a')"),
        ("obs,action,reward\nhot,0,1\n,1,1\n", "('obs' on line 3 is empty)"),
        ("episode,obs,action,reward\na,1,0,1\nTotal,1,0,1\n", "line 3, as units or totals"),
    ],
)
def test_a_doubtful_reading_is_noted(text, said):
    assert said in rlbuf("inspect", write("t.csv", text)).ok().err


@QUIET
def test_lists_of_flags_are_a_mask():
    table = pl.DataFrame({"obs": [[1, 2], [3, 4]], "action": [0, 1], "reward": [0, 1]})
    table = table.with_columns(mask=pl.Series([[True, False], [True, True]]))
    table.write_parquet("t.parquet")
    table.write_ndjson("t.jsonl")
    for path in ("t.parquet", "t.jsonl"):
        assert steps_in(path).obs["action_mask"].tolist() == [[1, 0], [1, 1]]


def test_a_map_says_that_a_table_holds_steps_even_if_it_has_no_header():
    words = ["inspect", "t.csv", "--json", *sets("data.map={obs: 1, action: 2, reward: 3}")]
    assert "cannot read" in rlbuf(*words).error()
    write("t.csv", "1,0,2\n2,1,4\n")
    assert rlbuf(*words).json()["returns"]["mean"] == 3


def test_a_damaged_hdf5_file_is_refused():
    path = Path(d4rl(episodes()))
    path.write_bytes(path.read_bytes()[:900])
    assert "not a readable HDF5" in rlbuf("inspect", path).error()


def test_any_form_is_exported_to_minari():
    facts = rlbuf("export", csv(episodes()), "--out", "set-v0", "--format", "minari", "--json")
    assert (facts.json()["rows"], facts.json()["episodes"]) == (5, 2)
