"""PettingZoo's envs: each player's transitions, self-play, and what works for one player."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy_games
from command_line import AGENTS, assert_same_run, metrics, rlbuf, rows, tiny_spec, train
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec
from workplace import write

import rlbuf.training as api
from rlbuf.envs.games.market import parallel_env as market
from rlbuf.training import InputError, load_policy
from rlbuf.training.saved.checkpoints import Checkpoint

TIC_TAC_TOE = {"entry_point": "pettingzoo.classic.tictactoe_v3:raw_env", "num_envs": 4}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def game(name, num_envs=1, **kwargs):
    return {"entry_point": f"{toy_games.__file__}:{name}", "kwargs": kwargs, "num_envs": num_envs}


def evaluate(*options):
    return rlbuf("eval", "run", "--trust", "--json", *options)


def setting(*key):
    return Checkpoint(Path("run")).source().get(*key)


def other_rows(seat=1):
    with np.load(f"run/buffer-seat{seat}.npz") as file:
        return dict(file)


def test_a_transition_closes_with_what_was_paid_off_the_players_turn():
    changes = "players={self_play: false, share: false}", "train.steps=3000", "agent.lr=0.01"
    changes += "agent.target_every=20", "agent.explore_steps=500", "agent.batch_size=32"
    train(*changes, "buffer.capacity=9999", agent="dqn", env=game("Matching", 4)).ok()
    first, second = rows(), other_rows()
    assert len(first["reward"]) == len(second["reward"]) == 1500
    matches = first["action"] == second["action"]
    assert (first["reward"] == np.where(matches, -1, np.where(first["action"], 1, 0.5))).all()
    assert (second["reward"] == matches).all() and first["terminated"].all()
    assert load_policy("run/checkpoint", player="a").value(2) < -0.8


@pytest.mark.parametrize(("name", "steps"), [("Leaving", 8), ("leaving_in_turns", 15)])
@pytest.mark.parametrize("is_ours", [False, True])
def test_players_end_one_by_one_and_only_the_one_that_is_cut_bootstraps(name, steps, is_ours):
    env = game(name, limit=99, max_episode_steps=steps) if is_ours else game(name)
    score = train(f"train.steps={steps}", agent="dqn", env=env).json()["eval"]
    assert score["players"] == {"p0": 2, "p1": 5, "p2": 8} and score[
        "mean_return"
    ] == pytest.approx(5)
    stored = rows()
    assert np.bincount(stored["stream"]).tolist() == [2, 5, 8] and (stored["reward"] == 1).all()
    assert stored["stream"][stored["terminated"]].tolist() == [0, 1]
    assert stored["stream"][stored["truncated"]].tolist() == [2]
    assert (stored["next_obs"] == stored["obs"] + 1).all()


def test_a_player_that_joins_begins_its_episode_there():
    train(
        "train.steps=16",
        "train.warmup_steps=0",
        "players.share=false",
        agent="dqn",
        env=game("Leaving", joins=3),
    ).ok()
    assert other_rows(2)["obs"].ravel().tolist() == [3, 4, 5, 6, 7] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("name", "agent"), [("Hands", "auto"), ("hands_in_turns", "ppo")])
def test_no_fixed_reply_beats_self_play_at_rock_paper_scissors(name, agent):
    api.train(
        {"agent": agent, "train": {"steps": 100_000 if agent == "auto" else 20_000}},
        getattr(toy_games, name),
        out="run",
    )
    policy = load_policy("run")
    assert policy.stochastic and setting("players", "self_play")
    assert np.bincount(policy.batch(np.zeros(3000, int))).max() < 0.45 * 3000


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_nobody_makes_an_illegal_move_and_a_match_is_played_from_both_seats(agent):
    train("train.steps=400", agent=agent, env=TIC_TAC_TOE).ok()  # whose raw env raises at one
    sides = [["player_1"], ["player_2"]]
    assert setting("players") == {"share": [sides[0] + sides[1]], "sides": sides, "self_play": True}
    assert not load_policy("run").stochastic  # as the game hides nothing
    score = evaluate("--against", "random", "--episodes", 100).json()
    returns = np.array(score["returns"])
    for name, paid in ("win_rate", 1), ("draw_rate", 0), ("loss_rate", -1):
        low, high = score["intervals"][name]
        assert low <= score[name] == np.mean(returns == paid) <= high < low + 0.21
    itself = evaluate("--against", "run", "--episodes", 10).json()
    assert itself["win_rate"] == itself["loss_rate"] and itself["mean_return"] == 0
    assert "intervals" not in itself  # as it is two games, five times each
    assert "won" in rlbuf("eval", "run", "--trust").ok().out


def test_a_mask_in_the_info_is_obeyed_too():
    train("train.steps=200", agent="ppo", env=game("Matching", forbids=True)).ok()
    assert not rows()["action"].any()


def test_a_game_that_takes_its_players_out_at_once_still_pays_them():
    from rlbuf.envs.games.env import GameEnv

    env = GameEnv(toy_games.Abrupt(), False, None, {})
    env.reset()
    info = [env.step((np.array([1, 1]),)) for _ in range(2)][-1][-1]
    assert info == {"return_a": -1, "return_b": 1, "won": 0.5, "is_success": False}


@pytest.mark.parametrize("kwargs", [{"noise": 0.2}, {"leaves": True}, {"cost": 3}])
def test_teams_are_found_through_noise_costs_of_their_own_and_early_leaving(kwargs):
    sides = [["r0", "r1"], ["b0", "b1"]]
    given = [f"players.sides={sides}"] if "cost" in kwargs else []
    train(*given, "train.steps=50", agent="ppo", env=game("Teams", 4, **kwargs)).ok()
    assert setting("players", "sides") == sides and setting("players", "self_play")


def test_a_new_run_takes_each_players_policy_by_name():
    red, blue, env = ["r0", "r1"], ["b0", "b1"], game("Teams", 4)
    train(f"players.share={[red, blue]}", "train.steps=50", agent="ppo", env=env, out="old").ok()
    changes = "train.init_from=old", "agent.lr=0", "train.steps=50"
    train(*changes, f"players.share={[blue]}", agent="ppo", env=env).ok()
    old, new = Checkpoint.best_of(Path("old")).weights(), Checkpoint(Path("run")).weights()
    for was, now in (1, 0), (0, 1), (0, 2):
        name = "actor.mlp.0.weight"
        np.testing.assert_allclose(new[f"seat_{now}.{name}"], old[f"seat_{was}.{name}"], atol=1e-6)


def test_a_masked_game_of_several_choices_is_seen_to_hide_a_move():
    from rlbuf.envs.games.env import GameEnv
    from rlbuf.envs.games.openness import is_open

    assert not is_open(GameEnv(parallel_to_aec(toy_games.TwoHands()), "legal", None, {}))


def test_players_with_different_spaces_get_their_own_policies():
    spec = write(
        "spec.yaml", f"env: {game('Unlike')}\ntrain: {{steps: 300}}\neval: {{episodes: 2}}"
    )
    assert list(rlbuf("train", spec, "--out", "run", "--json").json()["eval"]["players"]) == [
        "chooser",
        "mover",
    ]
    with pytest.raises(InputError, match="chooser, mover"):
        load_policy("run")
    assert load_policy("run", player="chooser")([0.5]) in (0, 1, 2)
    assert load_policy("run", player="mover")([0.5]).shape == (2,)
    assert "--player" in rlbuf("export", "run", "--out", "p.h").error()
    facts = rlbuf("export", "run", "--out", "p.h", "--player", "mover", "--json").json()
    assert facts["outputs"]["action"]["shape"] == ["batch", 2]


@pytest.mark.parametrize(
    ("env", "change", "cause"),
    [
        (game("Unlike"), "players.share=true", "spaces differ"),
        (game("Leaving"), "players.share=[[p0, p9]]", "no player 'p9'"),
        (game("Leaving"), "env.wrappers=ClipAction", "cannot wrap a game"),
        (game("Teams"), "players.sides=[[r0, r0]]", "lists r0 twice"),
        (game("Teams", pays=["red"]), "seed=0", "'red', who is not among"),
        (game("OneFlag"), "seed=0", "each a dict by player"),
        ("CartPole-v1", "players.self_play=true", "PettingZoo"),
    ],
)
def test_what_cannot_work_is_refused(env, change, cause):
    assert cause in train(change, agent="ppo", env=env).error()


MARKET = {"entry_point": "rlbuf.envs.games.market:parallel_env", "kwargs": {"tasks": 7}}
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("agent", "env", "changes"),
    [
        ("ppo", TIC_TAC_TOE, ["eval.every=100"]),
        ("ppo", TIC_TAC_TOE, ["agent.memory={size: 4, length: 3}", "players.share=false"]),
        (
            "dqn",
            TIC_TAC_TOE,
            ["buffer={sampler: pser, n_step: 2, view: {kind: frame_stack, frames: 2}}"],
        ),
        ("ppo", game("Leaving", 2, joins=3), ["buffer.sampler=top_k"]),
        pytest.param("dqn", TIC_TAC_TOE, ["env.workers=2", "buffer.propensities=true"], marks=SLOW),
        *(pytest.param(agent, MARKET, [], marks=SLOW) for agent in AGENTS if agent != "dqn"),
    ],
)
def test_it_resumes_exactly(agent, env, changes):
    for out, options in ("whole", []), ("run", ["--stop-after", 91]):
        train(*changes, "train.steps=200", agent=agent, env=env, out=out, options=options).ok()
    assert "restored" not in rlbuf("train", "--resume", "run", "--trust").ok().err
    assert_same_run("run", "whole")


def test_a_players_frames_are_its_own_as_in_the_buffer():
    from rlbuf.buffers import Buffer

    changes = "buffer.view={kind: frame_stack, frames: 2}", "train.warmup_steps=0", "agent.lr=0"
    changes += "agent.epsilon=0", "agent.epsilon_final=0", "players.self_play=false"
    train(*changes, "train.steps=100", agent="dqn", env=TIC_TAC_TOE).ok()
    buffer, policy = Buffer.load("run/buffer.npz"), load_policy("run")._team.policy
    stored = buffer.get(buffer.ids)
    assert (policy((), stored.obs, None, "greedy")[1] == stored.action).all()


@SLOW
def test_a_killed_self_play_run_resumes_bit_for_bit():
    changes = [
        "train.steps=9000",
        "train.checkpoint_every=1000",
        "eval.every=3000",
        "log.every=500",
    ]
    tiny_spec("ppo", TIC_TAC_TOE)
    api.train("spec.yaml", changes=changes, out="whole")
    killed = """
        import os, sys
        from rlbuf.training import Callback, train
        class Killer(Callback):
            def on_log(self, line):
                line["step"] > 5600 and os.kill(os.getpid(), 9)
        train("spec.yaml", callbacks=[Killer()], out="run", changes=sys.argv[1:])
    """
    done = subprocess.run([sys.executable, write("killed.py", killed), *changes], check=False)
    assert done.returncode == -signal.SIGKILL
    api.train("run", trust=True)
    assert_same_run("run", "whole")
    assert len(Checkpoint(Path("run")).training_state()["league"]["snapshots"]) == 5
    assert any("eval/validation_edge" in line for line in metrics())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("learners", [1, 3])
def test_the_market_passes_pettingzoos_own_tests(learners):
    parallel_api_test(market(learners), 50)
    parallel_seed_test(lambda: market(learners))
    api_test(parallel_to_aec(market(learners)), 50)


def test_the_market_pays_the_same_by_either_interface():
    changes = "agent.lr=0", "env.normalize=false", "train.steps=7", "env.kwargs.learners=2"
    ours = train(*changes, env={"id": "rlbuf/TaskMarket-v0", "kwargs": {"tasks": 7}}, out="id")
    theirs = train(*changes, "players={share: false, self_play: false}", env=MARKET)
    assert list(theirs.json()["eval"]["players"].values()) == pytest.approx(
        ours.json()["eval"]["seat_returns"]
    )
    assert (rows("id")["reward"] == rows()["reward"]).all()
