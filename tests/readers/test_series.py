"""Records as a plant exports them: series, holes, formulas, and what is left out of the obs."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from command_line import rlbuf, sets
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from workplace import write

from rlbuf.core.errors import InputError
from rlbuf.readers.settings import StepsFile
from rlbuf.readers.steps import steps_table
from rlbuf.readers.steps.dataset import opened
from rlbuf.readers.steps.reading import Reading

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
START, COUNT = datetime(2024, 3, 1, 20), 300


def room(count=COUNT, seed=0, start=START, minutes=5):
    rng, heat, rows = np.random.default_rng(seed), 18.0, []
    for row in range(count):
        power = round(2 + 0.2 * (20 - heat) + rng.normal(0, 0.5), 4)
        rows.append(
            (start + timedelta(minutes=minutes * row), heat, power, -abs(heat - 20) - power)
        )
        heat = round(heat + 0.1 * (10 - heat) + 0.5 * power + rng.normal(0, 0.1), 4)
    return pl.DataFrame(rows, ["timestamp", "temperature", "power", "reward"], orient="row")


def read(source, **names):
    """The record, and the table's roles."""
    if isinstance(source, pl.DataFrame):
        source.write_csv("t.csv")
        source, names = "t.csv", {"action": "power"} | names
    with opened(StepsFile(path=str(source), map=names), "data") as data:
        record = data.record()
        assert data.is_series == record.is_series and len(data.steps()) == record.has_next.sum()
        return record, data.notes.get("table", {}).get("roles")


def moves(source, **names):
    record = read(source, **names)[0]
    steps = record.steps
    assert record.is_series and not record.is_whole.any() and not steps.terminated.any()
    is_joined = np.diff(record.stretch) == 0
    assert np.array_equal(is_joined, (steps.next_obs[:-1] == steps.obs[1:]).all(1))
    return np.column_stack([steps.obs, steps.action, steps.reward, steps.next_obs]).tolist()


def expected(table, without=()):
    rows = table[:, 1:].to_numpy().astype("f4")
    return np.delete(np.c_[rows[:-1], rows[1:, 0]], list(without), 0).tolist()


def stamped(table, pattern):
    return table.with_columns(pl.col("timestamp").dt.to_string(pattern))


def with_cells(table, column, cells):
    return table.with_columns(table[column].cast(pl.String).scatter(list(cells), [*cells.values()]))


TIME = pl.col("timestamp")
JITTER = pl.Series(np.random.default_rng(0).integers(-20, 20, COUNT) * 10**6).cast(
    pl.Duration("us")
)
UNITS = pl.DataFrame({"timestamp": "", "temperature": "°C", "power": "kW", "reward": "-"})
SAVED = {
    "iso": lambda t: t,
    "no time": lambda t: t.drop("timestamp"),
    "step": lambda t: t.rename({"timestamp": "step"}),
    "newest first": lambda t: t.reverse(),
    "newest step first": lambda t: t.drop("timestamp").with_row_index("step").reverse(),
    "minutes": lambda t: t.drop("timestamp").with_columns(minute=pl.int_range(COUNT) * 5).reverse(),
    "one id": lambda t: t.with_columns(episode=1),
    "shuffled": lambda t: t.sample(fraction=1, shuffle=True, seed=0),
    "day first": lambda t: stamped(t, "%d/%m/%Y %H:%M"),
    "month first": lambda t: stamped(t, "%m/%d/%y %I:%M %p"),
    "compact": lambda t: stamped(t, "%Y%m%d%H%M"),
    "time of day": lambda t: stamped(t[:280], "%H:%M").extend(stamped(t[280:], "%H:%M:%S")),
    "apart": lambda t: t.with_columns(Date=TIME.dt.date(), timestamp=TIME.dt.time()).reverse(),
    "epoch": lambda t: t.with_columns(TIME.dt.epoch("ms")).reverse(),
    "serial": lambda t: t.with_columns((TIME.dt.epoch("s") / 86400 + 25569).round(5)).reverse(),
    "jitter": lambda t: t.with_columns(TIME + JITTER),
    "coarse": lambda t: stamped(t, "%Y-%m-%d %H:00").reverse(),
    "overlap": lambda t: pl.concat([t[:200], t[180:]]),
    "units": lambda t: pl.concat([UNITS, t.cast(pl.String)]),
}  # fmt: skip


@pytest.mark.parametrize("how", SAVED)
def test_a_series_reads_alike_however_it_was_saved(how):
    assert moves(SAVED[how](room())) == expected(room())


@settings(suppress_health_check=list(HealthCheck), max_examples=15, deadline=None, derandomize=True)
@given(
    st.dictionaries(st.integers(1, 58), st.sampled_from(["", "Bad", "-9999", "1e30"]), max_size=4),
    st.sampled_from(["temperature", "power", "reward", "timestamp"]),
    st.sets(st.integers(0, 59), max_size=5),
    st.booleans(),
)
def test_a_hole_costs_only_the_steps_that_touch_it(cells, column, missing, is_reversed):
    table = with_cells(room(60), column, cells).filter(~pl.int_range(60).is_in(missing))
    unseen = {*missing, *(cells if column in ("temperature", "timestamp") else ())}
    lost = {*cells, *unseen, *(row - 1 for row in unseen)} & set(range(59))
    assert moves(table.reverse() if is_reversed else table) == expected(room(60), lost)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago"])
@pytest.mark.parametrize("month", [3, 10])
def test_daylight_saving_cuts_nothing(zone, month):
    table = room(800, start=datetime(2024, month, 5, tzinfo=UTC), minutes=60)
    local = [time.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for time in table["timestamp"]]
    assert moves(table.with_columns(timestamp=pl.Series(local)).reverse()) == expected(table)


def test_numbers_are_read_as_a_spreadsheet_shows_them():
    write("t.csv", "obs;action;reward\n21,375;45%;(2,5)\n22,125;0,005;$3\n20,000;7%;1,5-\n")
    steps = read("t.csv")[0].steps
    found = np.c_[steps.obs, steps.action, steps.reward].ravel()
    assert found == pytest.approx([21.375, 0.45, -2.5, 22.125, 0.005, 3, 20, 0.07, -1.5])


def test_a_machines_state_and_a_recipes_step_are_columns_like_others():
    record, roles = read(room().with_columns(State=TIME.dt.hour() % 2, Step=TIME.dt.hour() % 3))
    assert record.is_series and roles["obs"] == ["temperature", "State", "Step"]


def test_a_time_that_cannot_be_read_is_refused():
    with pytest.raises(InputError, match="'timestamp' on line 2 is 'soon'"):
        read(room().with_columns(timestamp=pl.lit("soon")), time="timestamp")


def test_an_outcome_is_the_next_obs_but_for_its_holes():
    table = room().with_columns(temperature_after=pl.col("temperature").shift(-1))
    assert moves(table) == expected(room())
    assert read(table.with_columns(episode=pl.int_range(COUNT) // 100))[0].has_next.sum() == 299


def test_rows_that_claim_one_time_are_a_hole():
    table = pl.concat([room(), room(seed=1)[50]])
    assert moves(table) == expected(room(), [49, 50])


@pytest.mark.parametrize("name", ["unit", "kiln"])
def test_several_units_are_several_series(name):
    parts = [room(100, seed).with_columns(pl.lit(f"K{seed}").alias(name)) for seed in range(3)]
    wanted = [move for seed in range(3) for move in expected(room(100, seed))]
    assert moves(pl.concat(parts).sort("timestamp")) == wanted
    assert moves(pl.concat(parts).drop(name)) == wanted


@pytest.mark.parametrize("pace", ["steady", "uneven", "daily", "none", "sorted"])
def test_a_pricing_log_stays_single_decisions(pace):
    rng = np.random.default_rng(0)
    size, gaps = (
        rng.uniform(1, 3, 500),
        {"uneven": rng.exponential(600, 500), "daily": [3000] * 500},
    )
    times = [START + timedelta(seconds=int(s)) for s in np.cumsum(gaps.get(pace, [60] * 500))]
    table = pl.DataFrame({"at": times, "size": size, "power": size + rng.random(500)})
    table = table.with_columns(reward=pl.col("power") * rng.integers(0, 2, 500))
    table = table.with_columns(pl.col("at").dt.date()) if pace == "daily" else table
    table = table.drop("at") if pace in ("none", "sorted") else table
    record, roles = read(table.sort("power") if pace == "sorted" else table)
    assert (
        record.steps.terminated.all() and len(record.is_whole) == 500 and roles["obs"] == ["size"]
    )


def test_the_map_overrules_the_data():
    assert read(room(), series=False)[0].steps.terminated.all()
    noise = room().with_columns(pl.exclude("timestamp").shuffle(0))
    assert not read(noise)[0].is_series and moves(noise, series=True) == expected(noise)
    assert (
        read(with_cells(room(), "temperature", {5: "-9999"}), obs="temperature", as_is=True)[
            0
        ].steps.obs.min()
        == -9999
    )


@pytest.mark.parametrize(
    "text",
    [
        "-abs(next(Temp (°C)) - 20) - 0.1 * P1.PV",
        "-abs(next(temp) - 20) - `P1.PV` / 10",
        "-max(next('Temp (°C)') - 20, 20 - next(temp)) - 10^-1 * p1.pv * (temp > -50)",
    ],
)
def test_a_reward_is_worked_out_from_columns_of_any_name(text):
    table = with_cells(room().drop("reward"), "temperature", {7: "Bad"})
    table.rename({"temperature": "Temp (°C)", "power": "P1.PV"}).write_csv("t.csv")
    wanted = np.array(expected(room(), [6, 7]))
    wanted[:, 2] = -abs(wanted[:, 3] - 20) - 0.1 * wanted[:, 1]
    assert moves("t.csv", action="P1.PV", reward={"formula": text}) == pytest.approx(wanted, 1e-4)
    for reward in (f"reward={text}", f"reward={{formula: {text}}}"):
        report = rlbuf("inspect", "t.csv", "--json", "--map", f"{reward},action=P1.PV,series=true")
        assert report.json()["fields"]["reward"]["mean"] == pytest.approx(wanted[:, 2].mean(), 1e-4)


@pytest.mark.parametrize(
    "text",
    ["open('made', 'w')", "power.__class__", "[power][0]", "abs(power, power)", "1 +", "heat"],
)
def test_a_formula_is_only_arithmetic_on_columns(text):
    with pytest.raises(InputError, match="formula"):
        read(room(20), reward={"formula": text})
    assert not Path("made").exists()


def test_the_obs_hold_nothing_that_came_after_or_only_names_the_row():
    heat, rng = pl.col("temperature"), np.random.default_rng(1)
    table = room().with_columns(
        outside=rng.normal(size=COUNT), previous_heat=heat.shift(), next_position=rng.random(COUNT),
        mode=rng.choice(["a", "b"], COUNT), speedAfter=rng.random(COUNT), state_x_after=heat**3,
        seen=heat.shift(-1), rise=heat.shift(-1) - heat, cost=-100 * pl.col("reward"),
        row=pl.int_range(COUNT), sensor_id=7, logged=TIME + timedelta(seconds=3),
        remark=pl.format("seen by {}", pl.int_range(COUNT)),
    )  # fmt: skip
    assert read(table)[1]["obs"] == ["temperature", "outside", "previous_heat", "mode"]
    said = rlbuf("inspect", "t.csv", "--map", "action=power").ok().err
    assert "'remark': free text" in said and "'row': a row counter" in said


def test_columns_that_only_resemble_those_are_observed():
    rng = np.random.default_rng(2)
    speed, walk = rng.normal(size=COUNT), rng.choice([-1, 1], COUNT).cumsum()
    own = {"speed": speed, "position": speed.cumsum() - speed, "cell": walk, "T_return": speed**2}
    own |= {"pressure": 1e6 + rng.random(COUNT), "temp_after_cooler": rng.random(COUNT)}
    table = room().with_columns(power=1e4 + pl.col("power"), **own)
    assert read(table)[1]["obs"] == ["temperature", *own]


def test_a_last_penalty_is_no_sentinel():
    is_last = np.arange(480) % 12 == 11
    table = trips().drop("episode").with_columns(done=is_last, reward=np.where(is_last, -999, 1))
    assert read(table)[0].steps.reward.sum() == 40 * (11 - 999)


def trips(lengths=(12,) * 40):
    ids = np.repeat(range(len(lengths)), lengths)
    return room(len(ids)).drop("timestamp").with_columns(episode=ids, reward=1.0)


def test_episodes_of_one_length_were_cut_by_a_time_limit():
    record = read(trips((12,) * 40 + (5,)))[0]
    assert np.flatnonzero(record.steps.terminated).tolist() == [484] and record.is_whole.all()
    assert np.flatnonzero(~record.has_next).tolist() == list(range(11, 480, 12))
    assert (
        rlbuf("inspect", "t.csv", "--map", "action=power", "--json").json()["returns"]["max"] == 12
    )
    paid_at_end = trips().with_columns(reward=pl.int_range(480) % 12 // 11)
    assert read(paid_at_end)[0].steps.terminated.sum() == 40


def test_an_episode_with_a_hole_is_not_whole():
    table = with_cells(trips((4, 6, 5)), "temperature", {6: "Bad"})
    record = read(table)[0]
    assert record.stretch.tolist() == [0] * 4 + [1] * 2 + [2] * 3 + [3] * 5
    assert record.is_whole.tolist() == [True, False, False, True]
    assert np.flatnonzero(~record.has_next).tolist() == [5] and record.steps.terminated.sum() == 3
    report = rlbuf("inspect", "t.csv", "--map", "action=power", "--json").json()
    assert (report["returns"]["count"], report["returns"]["mean"]) == (2, 4.5)


def test_an_id_with_no_usual_name_is_found():
    record, roles = read(trips().rename({"episode": "room"}))
    assert roles["episode"] == ["room"] and record.is_whole.sum() == 40


def arrays(count=9):
    obs = np.arange(count + 2.0)[:, None] ** 2
    return {
        "obs": obs[:-2],
        "actions": np.linspace(-1, 1, count)[:, None],
        "rewards": np.ones(count),
    }


@pytest.mark.parametrize("path", ["a.npz", "a.h5", "a.csv"])
def test_ends_is_obeyed_in_every_form(path):
    held = arrays() | {"episode": np.repeat([0, 1], [4, 5])}
    np.savez("a.npz", **held)
    pl.DataFrame({name: own.ravel() for name, own in held.items()}).write_csv("a.csv")
    with h5py.File("a.h5", "w") as file:
        file.update(held)
    assert read(path)[0].has_next.all() and read(path, ends="truncated")[0].has_next.sum() == 7
    report = rlbuf("inspect", path, "--map", "ends=truncated", "--json").json()
    assert report["endings"]["truncated"] == 2 and report["returns"]["mean"] == 4.5


def test_arrays_with_no_end_are_a_series_that_a_break_cuts():
    held = arrays(21)
    np.savez("a.npz", next_obs=held["obs"][1:], **{n: own[:-1] for n, own in held.items()})
    assert len(moves("a.npz")) == 20
    np.savez("b.npz", **{name: np.delete(own, 7, 0) for name, own in np.load("a.npz").items()})
    with pytest.warns(UserWarning, match="not the following obs"):
        assert read("b.npz")[0].stretch.tolist() == [0] * 7 + [1] * 12


@pytest.mark.parametrize("shift", [1, 0, -2])
def test_a_next_obs_that_is_out_of_step_is_refused(shift):
    table = trips().with_columns(next_temperature=pl.col("temperature").shift(shift, fill_value=0))
    with pytest.raises(InputError, match="next_obs is not the following obs"):
        read(table)
    assert len(read(table, obs="temperature", as_is=True)[0].steps) == 480


def test_other_libraries_tables_need_no_map():
    seen, ids = np.arange(14, dtype="f4").reshape(7, 2), [0, 0, 0, 1, 1, 1]
    obs, done, ones = seen[:-1].tolist(), [False, False, True] * 2, [1.0] * 6
    printed = [[repr(row) for row in part] for part in (seen[:-1], seen[1:])]
    rllib = {"eps_id": ids, "t": [0, 1, 2] * 2, "obs": printed[0], "new_obs": printed[1]}
    rllib |= {"actions": ids, "rewards": ones, "terminateds": done, "truncateds": [False] * 6}
    pl.DataFrame(rllib)[[2, 0, 1, 3, 5, 4]].write_csv("rllib.csv")
    lerobot = {"observation.state": obs, "action": ids, "episode_index": ids, "next.reward": ones}
    lerobot |= {"frame_index": [0, 1, 2] * 2, "next.done": [False, True, True] * 2}
    pl.DataFrame(lerobot | {"observation.images.top": ["a.mp4"] * 6}).write_parquet("le.parquet")
    Path("folder").mkdir()
    for name, rows in (("9", slice(3)), ("10", slice(3, 6))):
        tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(seen[rows].reshape(3, 2, 1).copy())
        part = pa.table({"obs": tensors, "action": ids[rows], "reward": ones[rows]})
        parquet.write_table(part, f"folder/episode_{name}.parquet")
    for path in ("rllib.csv", "le.parquet", "folder"):
        steps = read(path)[0].steps
        assert (steps.obs.tolist(), steps.terminated.tolist()) == (obs, done), path
        assert rlbuf("inspect", path, "--json").json()["returns"]["mean"] == 3


def test_a_flag_that_stays_up_ends_one_episode():
    with h5py.File("demos.hdf5", "w") as file:
        for number in range(10):
            file.create_group(f"data/demo_{number}").update(arrays() | {"dones": np.arange(9) > 5})
    record = read("demos.hdf5")[0]
    assert record.is_whole.tolist() == [True] * 10 and record.steps.terminated.sum() == 10


def test_scaled_actions_are_not_taken_for_the_envs():
    held = arrays() | {"obs": np.zeros((9, 3)), "pos": 0, "full": True}
    np.savez("sb3.npz", **held | {"actions": held["actions"] / 2})
    spec = write("s.yaml", "{data: sb3.npz, env: Pendulum-v1, agent: bc, train: {updates: 1}}")
    assert "RescaleAction" in rlbuf("train", spec).error()


def test_an_export_goes_from_init_to_act():
    table = with_cells(room().drop("reward"), "temperature", {7: "Bad"}).reverse()
    lines = table.write_csv().splitlines(keepends=True)
    write("export.csv", "".join([lines[0], ",°C,kW\n", *lines[1:]]))
    named = sets("data.map.action=power", "data.map.reward=-abs(next(temperature) - 20)")
    spec = rlbuf("init", "--data", "export.csv", *named, *sets("train.updates=2")).ok().out
    assert "kind: iql" in spec and "series: true" in spec and "1 row with a cell" in spec
    rlbuf("train", write("plant.yaml", spec), "--out", "run").ok()
    assert rlbuf("estimate", "run", "--data", "export.csv", "--json").json()["rows"] == COUNT - 3
    table.drop("power").write_csv("new.csv")
    facts = rlbuf("act", "run", "--input", "new.csv", "--out", "out.csv", "--json").json()
    assert (facts["rows"], facts["withheld"]) == (COUNT, 1)
    assert (
        pl.read_csv("out.csv", infer_schema=False)["power"].is_null().arg_true().item() == COUNT - 8
    )


@pytest.mark.slow
def test_init_prints_a_spec_for_a_log():
    rows = [f"{user},{(user + n) % 30},{n}" for user in range(40) for n in range(15)]
    write("log.csv", "\n".join(["user,item,time", *rows]))
    spec = rlbuf("init", "--data", "log.csv", *sets("train.updates=1", "data.cache=false")).ok().out
    assert "hit_rate" in str(rlbuf("train", write("s.yaml", spec), "--json").json())


@pytest.mark.parametrize("name", ["Batch No", "Unit"])
def test_dated_batches_that_follow_each_other_are_episodes_and_keep_their_last_reward(name):
    ids = np.repeat(np.arange(30), np.arange(30) % 5 + 8)
    table = room().head(len(ids)).with_columns(pl.Series(name, ids))
    record = read(table.with_columns(reward=np.append(ids[1:] != ids[:-1], True) * 60.0))[0]
    assert record.is_whole.sum() == 30 and record.steps.reward.sum() == 30 * 60


def test_three_decimals_after_a_comma_are_decimals_between_semicolons():
    table = room().with_columns(pl.col("power").abs() + 1)
    table.write_csv("eu.csv", separator=";", decimal_comma=True, float_precision=3)
    spec = write("s.yaml", "{data: {path: eu.csv, map: {action: power}}, agent: bc}")
    rlbuf("train", spec, "--out", "run", *sets("train.updates=1")).ok()
    assert np.load("run/buffer.npz")["obs"].max() < 30


def headed(table, header):
    write("t.csv", header + "\n" + table.write_csv(include_header=False))
    return "t.csv"


@pytest.mark.parametrize("how", ["iso", "epoch", "serial", "day first"])
def test_a_time_is_found_under_a_blank_or_repeated_header(how):
    table = SAVED[how](room()).reverse()
    assert moves(headed(table, ",temperature,power,reward"), action="power") == expected(room())
    table = table.insert_column(2, table["timestamp"].alias("again"))
    path = headed(table, "Time,temperature,Time,power,reward")
    assert moves(path, action="power") == moves(path, action="power", time="Time")
    assert moves(path, action="power") == expected(room())


def test_columns_with_no_name_of_their_own_are_named_in_a_note():
    table = room().with_columns(a=TIME.dt.hour(), b=TIME.dt.minute()).with_row_index()
    path = headed(table, ",timestamp,temperature,power,reward,Value,Value")
    said = " ".join(rlbuf("inspect", path, "--map", "action=power").ok().err.split())
    assert "obs are 'temperature'." in said and "'1', 'Value_7'" in said and "'Value':" in said


@pytest.mark.parametrize("modes", [["Run", "Idle"], [0, 1, 2]])
@pytest.mark.parametrize("how", ["iso", "no time", "epoch"])
def test_a_state_that_changes_often_is_not_the_whole_obs(modes, how):
    table = SAVED[how](room().with_columns(State=np.random.default_rng(0).choice(modes, COUNT)))
    assert read(table)[1]["obs"] == ["temperature", "State"]


def test_a_sensor_may_be_named_like_an_outcome():
    rng, heat = np.random.default_rng(3), pl.col("Final Temp")
    own = {name: rng.normal(size=COUNT).cumsum() for name in ("Post Heater Temp", "Return")}
    table = room().drop("reward").rename({"temperature": "Final Temp"}).with_columns(**own)
    table = table.with_columns(end_heat=heat.shift(-1) + rng.normal(0, 0.03, COUNT))
    assert read(table, reward="-abs(next(Final Temp) - 20)")[1]["obs"] == ["Final Temp", *own]
    assert read(table.drop("timestamp"), reward="-next(Final Temp)")[1]["obs"] == ["Final Temp"]


@pytest.mark.parametrize("wild", ["3276.7", "-327.68", "850", "-4000.5"])
def test_a_wild_reading_is_a_hole(wild):
    table = with_cells(room(), "temperature", dict.fromkeys([50, 51, 200], wild))
    assert moves(table) == expected(room(), [49, 50, 51, 199, 200])
    steps = read(table.drop("reward"), reward="-abs(temperature - 20) - power")[0].steps
    assert len(steps) == COUNT - 6 and steps.reward.min() > -10


def test_a_trip_an_excursion_and_a_rare_penalty_are_no_wild_readings():
    for column, cells in [
        ("temperature", {50: "0"}),
        ("temperature", {50: "60", 51: "300", 52: "70"}),
        ("reward", {50: "-500"}),
    ]:
        assert len(moves(with_cells(room(), column, cells))) == COUNT - 1


def test_echoes_of_the_action_or_the_reward_and_totals_are_not_observed():
    power, noise = pl.col("power"), np.random.default_rng(4).normal(0, 0.02, COUNT)
    table = room().with_columns(
        meter=0.98 * power + noise, loop=4 + 3 * power + noise, cost=1 - power**2 + noise,
        comfort=5 + pl.col("reward") + noise, kwh=power.abs().cum_sum(),
    )  # fmt: skip
    assert read(table)[1]["obs"] == ["temperature"]


def test_what_an_action_was_chosen_by_is_no_echo_of_it():
    rng, heat = np.random.default_rng(5), pl.col("temperature")
    flow, noise = 5 + np.sin(np.arange(COUNT) / 9), rng.normal(0, 0.03, COUNT)
    table = room().with_columns(flow=flow, reward=heat - 30)
    for power in (6 - 0.2 * heat, 2 * flow + noise):
        assert read(table.with_columns(power=power))[1]["obs"] == ["temperature", "flow"]
    size = rng.uniform(1, 3, COUNT)
    tight = table.with_columns(temperature=size, power=4 - size, reward=rng.random(COUNT))
    assert read(tight)[1]["obs"] == ["temperature", "flow"]
    table = pl.DataFrame({"size": size, "power": 1.2 * size + noise, "reward": rng.random(COUNT)})
    assert read(table)[1]["obs"] == ["size"]


def test_a_column_of_percentages_is_answered_in_percent():
    table = room().with_columns(pl.format("{}%", (pl.col("power") * 20).round(1)).alias("power"))
    write("t.csv", table.write_csv(separator=";").replace(".", ","))
    spec = write("s.yaml", "{data: {path: t.csv, map: {action: power}}, agent: bc}")
    assert "Percentages" in rlbuf("train", spec, "--out", "run", *sets("train.updates=1")).ok().err
    rlbuf("act", "run", "--input", "t.csv", "--out", "out.csv").ok()
    answers = pl.read_csv("out.csv", separator=";")["policy_power"]
    assert answers.str.contains(r"^\d\d(,\d+)?%$").all()


def test_an_episode_that_is_named_overrules_the_stream_that_a_run_remembers():
    room().with_columns((pl.int_range(COUNT) // 10).alias("Batch No")).write_csv("t.csv")
    names = {"action": "power", "stream": "Batch No", "series": True}
    with opened(StepsFile(path="t.csv", map=names), "data") as data:
        trained = data.notes["table"]
    file = StepsFile(path="t.csv", map={"episode": "batch no"})
    with steps_table.opened(file, trained) as (cells, names):
        reading = Reading(cells, names, True)
    assert reading.roles["episode"] == ["Batch No"] and "stream" not in reading.roles
    assert not reading.is_series
