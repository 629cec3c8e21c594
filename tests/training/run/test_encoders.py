"""Whole runs with a user's encoder, which torch runs inside the compiled update."""

import os
from pathlib import Path

import pytest
import torch
from command_line import assert_same_run, rlbuf, train
from numpy.testing import assert_allclose
from torch import nn

from rlbuf.agents import Encoder
from rlbuf.training import register
from rlbuf.training.saved.checkpoints import Checkpoint


class Normalizing(Encoder):
    def __init__(self, space):
        super().__init__()
        self.size = 32
        self.layers = nn.Sequential(
            nn.Linear(space.shape[0], 32, bias=False), nn.BatchNorm1d(32), nn.Dropout(0.1)
        )
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, obs):
        if self.training:
            self.calls.data = self.calls + 1
        return self.layers(obs) * (1 + self.calls.item() / 100)


@pytest.fixture(autouse=True)
def _registered():
    register("normalizing")(Normalizing)


def test_threads_change_no_bit(monkeypatch):
    class Steady(Normalizing):
        def forward(self, obs):
            return self.layers(obs)

    register("steady")(Steady)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    for threads in (1, 2):
        settings = "agent={encoder: steady, batch_size: 256}", f"train.threads={threads}"
        reply = train(*settings, "train.steps=30", agent="dqn", out=f"on{threads}")
        assert reply.json()["backend"]["update"] == "compiled"
    assert_same_run("on1", "on2")


def test_under_a_memory_it_resumes_exactly_and_learns_as_in_torch():
    settings = ["agent={encoder: normalizing, memory: {size: 4, length: 4, burn_in: 2}}"]
    assert train(*settings, agent="sac", out="whole").json()["backend"]["update"] == "compiled"
    train(*settings, agent="sac", options=["--stop-after", "33"]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "whole")
    train(*settings, "train.backend=torch", agent="sac", out="plain").ok()
    ours, theirs = (Checkpoint(Path(run)).weights() for run in ("whole", "plain"))
    for name, weights in theirs.items():
        assert_allclose(ours[name], weights, atol=1e-4, err_msg=name)
