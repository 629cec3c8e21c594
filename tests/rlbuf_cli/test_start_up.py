"""The short cuts that `rlbuf train` takes in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

WATCHED = """
import atexit, json, sys
from rlbuf_cli.app import main
atexit.register(lambda: json.dump(list(sys.modules), open("modules.json", "w")))
main()
"""
OWN_CODE = """
import torch
assert "torch._meta_registrations" in __import__("sys").modules
log = open("log.txt", "w")
log.write("never flushed")
"""


def modules_of_training(*arguments):
    command = [sys.executable, "-c", WATCHED, "train", "cartpole-ppo", "--set=train.steps=512"]
    command += ["--set=env=rlbuf/CartPole-v1", "--out=run", "--overwrite", "--json", *arguments]
    assert json.loads(subprocess.check_output(command))["steps"] == 512
    return set(json.loads(Path("modules.json").read_text()))


def test_a_second_run_imports_neither_compiler():
    modules_of_training()
    slow = {"numba.np.arraymath", "torch._meta_registrations", "torch._dynamo", "chardet"}
    assert not slow & modules_of_training()


def test_a_users_code_finds_torch_whole_and_the_usual_exit():
    Path("own.py").write_text(OWN_CODE)
    modules_of_training("--set=env.import=[own.py]")
    assert Path("log.txt").read_text() == "never flushed"
