import errno
import signal
from pathlib import Path

import pytest
import toy_envs
from command_line import (
    AGENTS,
    SAMPLERS,
    assert_same_run,
    metrics,
    rlbuf,
    rlbuf_in_a_new_process,
    rows,
    sets,
    toy,
    train,
)

from rlbuf.training.saved import checkpoints
from rlbuf.training.saved.directory import RunDirectory

EVENTFUL = ("env={num_envs: 2, normalize: true}", "agent.lr_final=0", "eval.every=30")


def resume(*options):
    return rlbuf("train", "--resume", "run", "--json", *options)


def check_pauses_change_nothing(*assignments, agent="ddpg", env=None):
    """They fall in the warmup, in the middle of episodes and rollouts, and at a rollout's end."""
    how = {"agent": agent, "env": env}
    whole = train(*EVENTFUL, *assignments, out="whole", **how).json()
    paused = train(*EVENTFUL, *assignments, options=["--stop-after", 7], **how).json()
    assert (paused["steps"], paused["finished"]) == (8, False)
    for step in (40, 54):
        assert resume("--stop-after", step).json()["steps"] == step
    assert resume().json()["eval"] == whole["eval"]
    assert_same_run("whole", "run")


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.slow
def test_every_agent_resumes_bit_for_bit(agent, backend):
    check_pauses_change_nothing(f"train.backend={backend}", agent=agent)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_resumes_bit_for_bit_after_the_ring_has_wrapped(sampler):
    check_pauses_change_nothing(f"buffer={{sampler: {sampler}, capacity: 17, n_step: 3}}")


@pytest.mark.parametrize(
    ("agent", "env", "assignment"),
    [
        ("dqn", None, "buffer={view: {kind: frame_stack, frames: 3}, capacity: 17}"),
        ("ddpg", toy("Goal"), "buffer.view=hindsight"),
        ("ddpg", None, "buffer.storage=memmap"),
        ("ddpg", None, "agent.noise_kind=ou"),
        ("ppo", None, "buffer.sampler={kind: top_k, by: advantage}"),
        ("ppo", toy("Spaces", obs="image_and_more", action="mixed"), "agent.entropy=0.1"),
        ("sac", toy("Spaces", obs="mixed", action="boxes"), "train.checkpoint_every=5"),
    ],
)
@pytest.mark.slow
def test_other_parts_resume_bit_for_bit(agent, env, assignment):
    check_pauses_change_nothing(assignment, agent=agent, env=env)


@pytest.mark.parametrize(
    "agent", [a if a == "sac" else pytest.param(a, marks=pytest.mark.slow) for a in AGENTS]
)
def test_a_run_resumes_bit_for_bit_in_a_new_process(agent):
    settings = ["train.steps=2000", "agent.rollout_steps=100"]
    if agent != "ppo":
        settings[1:] = ["buffer={capacity: 1500, sampler: pser}", "train.updates_per_step=0.2"]
    how = {"agent": agent, "env": "CartPole-v1" if agent == "dqn" else "Pendulum-v1"}
    train(*settings, **how, out="whole").ok()
    train(*settings, **how, options=["--stop-after", 1037]).ok()
    rlbuf_in_a_new_process("train", "--resume", "run").ok()
    assert_same_run("whole", "run")


def test_number_keys_in_the_envs_arguments_survive_the_checkpoint():
    check_pauses_change_nothing(env=toy("Drift", pay={0: 5}))


def test_a_finished_run_just_reports():
    first = train().json()
    before = {path: path.stat().st_mtime_ns for path in Path("run").rglob("*")}
    again = resume().json()
    assert [again[key] for key in ("steps", "updates", "eval")] == [60, 20, first["eval"]]
    assert {path: path.stat().st_mtime_ns for path in Path("run").rglob("*")} == before


def test_an_extended_run_has_the_schedule_of_its_new_length():
    sampler = "buffer.sampler={kind: prioritized, beta: 0, beta_final: 1}"
    train(sampler, options=["--stop-after", 30]).ok()
    resume(*sets("train.steps=130")).ok()
    betas = {line["step"]: line["buffer/beta"] for line in metrics() if "buffer/beta" in line}
    # A line has its last step's.
    assert [betas[20], betas[40], betas[130]] == pytest.approx([19 / 60, 39 / 130, 129 / 130])


def test_shortening_a_run_to_its_pause_finishes_it():
    train(options=["--stop-after", 30]).ok()
    assert resume(*sets("train.steps=30")).json()["finished"]
    assert "eval/mean_return" in metrics()[-1] and Path("run/best").is_dir()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (sets("seed=1"), "seed cannot change"),
        (sets("train.steps=10"), "below the 30 already done"),
        (["--seed", 1], "leave out --seed"),
        (["spec.yaml"], "leave out a SPEC"),
    ],
)
def test_a_resumed_run_keeps_its_settings(options, message):
    train(options=["--stop-after", 30]).ok()
    assert message in resume(*options).error()


def test_the_best_checkpoint_cannot_be_resumed():
    train().ok()
    assert "Give the run directory" in rlbuf("train", "--resume", "run/best").error()


def test_an_env_that_cannot_be_replayed_has_its_episode_cut():
    train("eval.max_steps=2", env=toy("Unseeded"), options=["--stop-after", 30]).ok()
    assert "1 of 1 envs could not be restored" in resume().ok().err
    assert rows()["truncated"].nonzero()[0].tolist() == [29]


def test_two_processes_cannot_write_one_run():
    train(options=["--stop-after", 30]).ok()
    before, holder = metrics(), RunDirectory(Path("run"))
    assert "another process" in resume().error()
    assert "another process" in train(options=["--overwrite"]).error()
    holder.close()
    assert metrics() == before
    resume().ok()


def check_it_ends_as_an_unbroken_run(monkeypatch, *assignments):
    monkeypatch.setattr(toy_envs.Faulty, "armed", False)
    resume().ok()
    train(*assignments, env=toy("Faulty", fault=None), out="whole").ok()
    assert_same_run("whole", "run")


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_saves_the_run_and_says_how_to_go_on(name, status, monkeypatch):
    handler = signal.getsignal(getattr(signal, name))
    reply = train(env=toy("Faulty", fault=name, at=33))
    assert reply.status == status
    assert "saved at step 33" in reply.err and "rlbuf train --resume run" in reply.err
    assert signal.getsignal(getattr(signal, name)) == handler
    check_it_ends_as_an_unbroken_run(monkeypatch)


def test_an_evaluation_that_a_signal_interrupts_is_made_on_resuming(monkeypatch):
    # Training takes only 60 steps, so the evaluation's env is the first to reach its 70th.
    assert train("eval.episodes=20", env=toy("Faulty", fault="SIGINT", at=70)).status == 130
    check_it_ends_as_an_unbroken_run(monkeypatch, "eval.episodes=20")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raises", "raised in step: RuntimeError"),
        ("nan_obs", "non-finite value (nan) in the observation"),
        ("nan_reward", "non-finite reward"),
        ("huge_reward", "loss/critic became"),
    ],
)
def test_a_failure_names_its_source_and_leaves_the_last_checkpoint_whole(
    fault, message, monkeypatch
):
    env = toy("Faulty", fault=fault, at=39)
    raw = "agent={batch_size: 256, scale_rewards: false}"  # or no reward would be too large
    error = train("train.checkpoint_every=30", raw, env=env).error(1)
    assert message in error and "checkpoint of step 30 is whole" in error
    assert rlbuf("inspect", "run/buffer-at-failure.npz", "--json").json()["rows"] >= 38
    check_it_ends_as_an_unbroken_run(monkeypatch, raw)
    assert not Path("run/buffer-at-failure.npz").exists()


def test_a_disk_that_fills_during_a_save_leaves_the_last_checkpoint_whole(monkeypatch):
    real = checkpoints.saver.save_segment

    def save_segment(buffer, ids, path):
        if ids.start:
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        real(buffer, ids, path)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.saver, "save_segment", save_segment)
        error = train("train.checkpoint_every=25", env=toy("Faulty", fault=None)).error(1)
    assert "No space left" in error and "step 25 is whole" in error
    check_it_ends_as_an_unbroken_run(monkeypatch)
    assert not list(Path("run").rglob("*.partial"))
