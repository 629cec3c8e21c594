import re
from pathlib import Path

import numpy as np
import pytest
import toy_envs
from command_line import (
    AGENTS,
    OFF_POLICY,
    SAMPLERS,
    assert_same_run,
    metrics,
    rlbuf,
    rows,
    sets,
    toy,
    train,
)

from rlbuf.buffers import Buffer
from rlbuf.core.data import map_leaves
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.spec import examples

CONTINUOUS = ["float64", "float16", "scalar", "lopsided", "uint8", "int64", "boxes"]
DISCRETE = ["offset", "choices", "choice_grid", "bits", "two_choices"]
EITHER = ["int8", "bool"]
ACTIONS = {"dqn": DISCRETE + EITHER, "ppo": CONTINUOUS + DISCRETE + EITHER + ["mixed", "unbounded"]}


@pytest.mark.parametrize("agent", OFF_POLICY)
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.slow
def test_every_sampler_trains_every_off_policy_agent(sampler, agent):
    n_step = 1 if agent == "ddpg_worker" else 2
    result = train(f"buffer.sampler={sampler}", f"buffer.n_step={n_step}", agent=agent).json()
    assert (result["steps"], result["updates"]) == (60, 20)
    chances = Buffer.load("run/buffer.npz").probabilities()
    assert chances.sum() == pytest.approx(1)
    if sampler != "lap":  # under which all errors below 1 are alike
        assert (np.ptp(chances) > 0) == (sampler != "uniform")


def check_spaces_work(agent, obs, action, *assignments):
    env = toy("Spaces", obs=obs, action=action)
    result = train("train.steps=30", *assignments, agent=agent, env=env).json()
    steps = Buffer.load("run/buffer.npz").steps()
    for name, values in ((obs, steps.obs), (action, steps.action)):
        for row in range(len(steps)):
            assert map_leaves(lambda leaf, row=row: leaf[row, ...], values) in toy_envs.SPACES[name]
    assert result["updates"] > 0
    assert rlbuf("eval", "run", "--json").json()["returns"] == [6, 6]


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("obs", sorted(toy_envs.SPACES.keys() - {"text", "box", "choice"}))
@pytest.mark.slow
def test_every_agent_takes_every_observation_space(obs, agent):
    check_spaces_work(agent, obs, "choice" if agent == "dqn" else "box", "env.normalize=true")


@pytest.mark.parametrize(
    ("agent", "action"),
    [(a, space) for a in AGENTS for space in ACTIONS.get(a, CONTINUOUS + EITHER)],
)
@pytest.mark.slow
def test_every_agent_acts_inside_every_action_space_that_suits_it(agent, action):
    check_spaces_work(agent, "box", action, "env.num_envs=2")


def test_action_bounds_let_ddpg_take_an_unbounded_box():
    env = toy("Spaces", action="unbounded")
    assert "env.action_bounds: [low, high]" in train(env=env).error()
    train("env.action_bounds=[[0, -10], [1, -2]]", "agent.noise=5", env=env).ok()
    actions = rows()["action"]
    assert (actions.min(0).tolist(), actions.max(0).tolist()) == ([0, -10], [1, -2])


@pytest.mark.parametrize("agent", ["ddpg", "ppo"])
def test_envs_of_unequal_length_are_stored_and_logged_truly(agent):
    result = train("env.num_envs=2", "log.info=count", agent=agent, env=toy("Counting")).json()
    assert (rows()["next_obs"] == rows()["obs"] + 1).all()
    lines = [line for line in metrics() if "episode/return" in line]
    logged = [(x["episode/length"], x["episode/return"], x["episode/count"]) for x in lines]
    assert sorted(logged) == [(3, 6, 3)] * 10 + [(5, 15, 5)] * 6
    assert lines[-1]["episode/success_rate"] == 10 / 16
    assert result["eval"] == {
        "episodes": 2, "mean_return": 10.5, "std_return": 4.5, "mean_length": 4,
        "success_rate": 0.5, "info": {"count": 4}, "returns": [6, 15],
    }  # fmt: skip


def test_metrics_have_one_line_a_step_in_order_with_grouped_keys():
    train("env.num_envs=3", "eval.every=25", "buffer.sampler=prioritized").ok()
    steps = [line["step"] for line in metrics()]
    assert steps == sorted(set(steps))
    groups = {key.partition("/")[0] for line in metrics() for key in line}
    assert groups == {"step", "updates", "episode", "loss", "train", "buffer", "eval"}
    assert [line["step"] for line in metrics() if "eval/mean_return" in line] == [27, 51, 60]


@pytest.mark.parametrize(
    ("assignments", "updates"),
    [
        (["train.updates_per_step=2", "env.num_envs=4"], 80),
        (["train.updates_per_step=0.1"], 4),
        (["train.updates_per_step=1", "train.update_every=16"], 32),
        (["train.warmup_steps=0"], 30),
        (["train.warmup_steps=60"], 0),
    ],
)
def test_updates_are_paid_for_by_the_steps_after_the_warmup(assignments, updates):
    assert train(*assignments).json()["updates"] == updates


def test_ppo_leaves_its_last_rollout_in_the_buffer():
    result = train("env.num_envs=2", agent="ppo").json()
    assert result["updates"] == 3 * 2 * 3  # rollouts of 20 rows, epochs, batches of up to 8
    assert rows()["stream"].tolist() == [0, 1] * 10 and "extras/advantage" in rows()


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.slow
def test_evaluating_and_saving_on_the_way_do_not_change_training(agent):
    train("env.normalize=true", agent=agent, out="plain").ok()
    train("env.normalize=true", "eval.every=15", "train.checkpoint_every=7", agent=agent).ok()
    for name in ("obs", "action"):
        assert (rows("plain")[name] == rows()[name]).all()
    assert metrics("plain")[-1]["eval/mean_return"] == metrics()[-1]["eval/mean_return"]


def test_a_seed_repeats_even_if_the_env_draws_from_the_global_generators():
    env = toy("Unseeded", max_episode_steps=9)
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(env=env, out=out, options=["--seed", seed]).ok()
    assert_same_run("a", "b")
    assert not np.isin(rows("a")["obs"], rows("c")["obs"]).any()


def test_workers_give_the_same_run_as_one_process():
    settings = (f"env.import={toy_envs.__file__}", "env.num_envs=3", "eval.episodes=4")
    train(*settings, out="here").ok()
    train(*settings, "env.workers=2", out="there").ok()
    assert_same_run("here", "there")


def test_a_memory_map_gives_the_same_run_and_leaves_no_scratch_file():
    train("buffer.capacity=25", out="memory").ok()
    train("buffer.capacity=25", "buffer.storage=memmap").ok()
    assert metrics("memory") == metrics() and (rows("memory")["action"] == rows()["action"]).all()
    assert {path.name for path in Path().iterdir()} == {"spec.yaml", "memory", "run"}


@pytest.mark.parametrize("agent", OFF_POLICY)
@pytest.mark.parametrize("obs", ["image", "mixed"])
@pytest.mark.slow
def test_a_frame_stack_stores_single_frames(obs, agent):
    env = toy("Spaces", obs=obs, action="choice" if agent == "dqn" else "box")
    train("train.steps=26", "buffer.view={kind: frame_stack, frames: 3}", agent=agent, env=env).ok()
    name, shape = ("obs", (26, 16, 16, 3)) if obs == "image" else ("obs/a/0", (26, 2))
    assert rows()[name].shape == shape
    rlbuf("eval", "run").ok()


def test_hindsight_uses_the_envs_reward_function_and_stores_the_true_goals():
    train("buffer.view=hindsight", env=toy("Goal")).ok()
    assert (rows()["obs/desired_goal"] == 9).all() and (rows()["reward"] == -1).all()


def test_wrappers_apply_to_training_and_to_evaluation():
    wrappers = "[{kind: TimeLimit, max_episode_steps: 2}, FlattenObservation]"
    result = train(f"env.wrappers={wrappers}", env=toy("Spaces", obs="mixed")).json()
    assert rows()["obs"].shape == (60, 9) and rows()["truncated"].tolist() == [False, True] * 30
    assert result["eval"]["returns"] == rlbuf("eval", "run", "--json").json()["returns"] == [2, 2]


@pytest.mark.parametrize(
    ("assignment", "note"),
    [
        ("log.info=sped", "no plain value for 'sped'"),
        ("train.warmup_steps=60", "learn nothing"),
    ],
)
def test_a_setting_that_will_not_do_what_was_meant_gets_a_note(assignment, note):
    assert note in train(assignment).ok().err


def test_evaluation_cuts_an_endless_episode_and_says_so():
    result = train("eval.max_steps=7", env=toy("Unseeded")).json()["eval"]
    assert (result["returns"], result["episodes_cut_short"]) == ([7, 7], 2)


@pytest.mark.parametrize("name", examples.texts())
@pytest.mark.slow
def test_every_example_trains(name):
    Path("example.yaml").write_text(rlbuf("init", name).ok().out)
    brief = sets("train.steps=48", "train.warmup_steps=32", "eval={episodes: 1, max_steps: 5}")
    if "\ndata:" in examples.texts()[name]:
        brief = sets("train.updates=48", "agent.batch_size=4", "data.embedding_size=8")
    reply = rlbuf("train", "example.yaml", "--json", *brief)
    if simulator := re.search("Box2D|MuJoCo|minatar", reply.err * bool(reply.status)):
        pytest.skip(f"{simulator[0]} is not among the requirements")
    assert reply.json()["steps"] >= 48
    assert examples.texts()[name].startswith("# "), "its first line is its summary"


LAP = {"kind": "lap", "reset_every": 7, "correct": True}


@pytest.mark.parametrize(
    ("changes", "sampler"),
    [
        ([], LAP | {"alpha": 0.4}),
        (["buffer.sampler={kind: lap, alpha: 1}"], LAP | {"alpha": 1}),
        (["buffer.sampler=uniform"], {"kind": "uniform"}),
    ],
)
def test_td7s_sampler_is_lap_unless_another_is_named(changes, sampler):
    train("agent.target_every=7", "train.steps=1", *changes, agent="td7").ok()
    assert Checkpoint(Path("run")).source().get("buffer", "sampler") == sampler


def test_td7_clones_a_little_from_a_file():
    train(out="source").ok()
    train("data=source/buffer.npz", "train.updates=4", agent="td7").ok()
    assert Checkpoint(Path("run")).source().get("agent", "bc_weight") == 0.1
