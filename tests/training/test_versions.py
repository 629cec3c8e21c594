"""What the lower bounds in pyproject.toml are there for."""

from pathlib import Path

import torch
from command_line import rlbuf, rlbuf_in_a_new_process, train
from torch.torch_version import TorchVersion


def test_export_names_the_torch_that_it_needs(monkeypatch):
    train().ok()
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.9.1+cpu"))
    message = rlbuf("export", "run", "--out", "policy.onnx").error()
    assert "torch 2.10 or newer, not 2.9.1" in message
    assert not Path("policy.onnx").exists()


def test_a_missing_argument_is_a_usage_error():
    reply = rlbuf_in_a_new_process("eval")
    assert reply.status == 2 and "Missing argument" in reply.err
