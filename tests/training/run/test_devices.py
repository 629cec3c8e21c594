"""Where a run goes. The tests that need a GPU skip without one."""

import numpy as np
import pytest
import torch
from agent_tools import make
from command_line import AGENTS, assert_same_run, rlbuf, sets, toy, train
from workplace import write

from rlbuf.agents import PPO
from rlbuf.training import load_policy

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def pretend(monkeypatch, is_usable):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_usable)


def test_a_gpu_that_is_counted_but_unusable_is_not_taken(monkeypatch):
    pretend(monkeypatch, False)
    assert "cannot find" in train("train.device=cuda").error()
    assert ", cpu" in train("train.device=auto", "agent.hidden=[300]").ok().err


def test_a_request_for_the_cpu_outlives_the_run(monkeypatch):
    expected = train("agent.hidden=[300]").json()["eval"]["returns"]
    train("agent.hidden=[300]", "train.device=auto", out="anywhere").ok()
    pretend(monkeypatch, True)
    assert rlbuf("eval", "run", "--json").json()["returns"] == expected
    assert load_policy("run").agent.device.type == "cpu"
    assert load_policy("anywhere", device="cpu").agent.device.type == "cpu"


def test_networks_need_neither_qr_nor_a_transposed_linear_on_their_device(monkeypatch):
    """Both fail in some versions on MPS. The meta device stands in for it."""
    qr = torch.linalg.qr
    monkeypatch.setattr(torch.linalg, "qr", lambda a: qr(a) if a.is_cpu else pytest.fail("QR"))
    monkeypatch.setattr(torch.nn.functional, "linear", None)
    assert make(PPO, device="meta").actor(torch.empty(5, 3, device="meta")).shape == (5, 2)


@needs_gpu
def test_the_seed_gives_the_same_first_weights_on_any_device():
    here, there = (make(PPO, device=device).weights() for device in ("cpu", "cuda"))
    assert all(np.array_equal(here[name], there[name]) for name in here)


@needs_gpu
@pytest.mark.parametrize("agent", AGENTS)
def test_a_run_on_the_gpu_repeats_resumes_and_scores_anywhere(agent, monkeypatch):
    expected = train("train.device=cuda", agent=agent, out="unbroken").json()["eval"]["returns"]
    train("train.device=cuda", agent=agent, options=["--stop-after", 41]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "unbroken")
    assert load_policy("run").agent.device.type == "cuda"
    pretend(monkeypatch, False)
    reply = rlbuf("eval", "run", "--json")
    assert (
        reply.json()["returns"] == pytest.approx(expected, rel=1e-3) and "on the CPU" in reply.err
    )


@needs_gpu
@pytest.mark.parametrize("encoder", ["flat", "gru"])
def test_dropout_on_the_gpu_follows_the_seed(encoder):
    spec = write("log.yaml", "{data: synthetic, agent: bc, train: {updates: 20, device: cuda}}")
    for out, options in {"unbroken": [], "run": ["--stop-after", 9]}.items():
        torch.cuda.manual_seed(len(out))
        rlbuf("train", spec, "--out", out, *sets(f"agent.state_encoder={encoder}"), *options).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "unbroken")


@needs_gpu
@pytest.mark.parametrize("agent", ["ppo", "sac"])
def test_images_go_to_the_gpu_and_export(agent):
    reply = train("train.device=auto", agent=agent, env=toy("Spaces", obs="image_and_more"))
    assert "cuda" in reply.json()["backend"]["reason"]
    rlbuf("export", "run", "--out", "policy.onnx").ok()


@needs_gpu
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_masks_and_memory_resume_on_the_gpu(agent):
    settings = ("train.device=cuda", "agent.memory=lstm", "agent.layer_norm=true")
    env = toy("Cue") | {"action_mask": True}
    train(*settings, agent=agent, env=env, out="unbroken").ok()
    train(*settings, agent=agent, env=env, options=["--stop-after", 41]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "unbroken")
