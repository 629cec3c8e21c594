"""Under Windows's rules for files, imitated here."""

import os
import sys
import threading
from pathlib import Path

import pytest
from command_line import rlbuf, sets, train

from rlbuf.training.saved.directory import RunDirectory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def refuse_if_open(path):
    place = Path(os.path.realpath(path))
    if any(
        Path(os.path.realpath(n)).is_relative_to(place) for n in Path("/proc/self/fd").iterdir()
    ):
        raise PermissionError(13, "it is being used by another process", path)


@pytest.fixture(autouse=True)
def rules(workplace, monkeypatch):
    replace, unlink = os.replace, os.unlink

    def strict_replace(source, target):
        if os.path.isdir(target):
            raise PermissionError(13, "Access is denied", target)
        refuse_if_open(source)
        refuse_if_open(target)
        replace(source, target)

    def strict_rename(source, target):
        if os.path.lexists(target):
            raise FileExistsError(17, "it already exists", target)
        strict_replace(source, target)

    def strict_unlink(path, **options):
        refuse_if_open(path)
        unlink(path, **options)

    monkeypatch.setattr(os, "replace", strict_replace)
    monkeypatch.setattr(os, "rename", strict_rename)
    monkeypatch.setattr(os, "unlink", strict_unlink)


def test_a_run_is_replaced_and_resumed_while_others_read_it():
    train().ok()
    train(options=["--overwrite"]).ok()
    with open(next(Path("run/checkpoint").glob("weights-*"))), open("run/spec.yaml") as spec:
        threading.Timer(0.5, spec.close).start()
        rlbuf("train", "--resume", "run", *sets("train.steps=70")).ok()


def test_an_export_takes_the_place_of_an_empty_folder():
    train().ok()
    Path("set-v0").mkdir()
    rlbuf("export", "run/buffer.npz", "--out", "set-v0").ok()
    assert Path("set-v0/data/metadata.json").exists()


def test_a_run_is_locked_there_too(monkeypatch):
    train().ok()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        held = RunDirectory(Path("run"))
    assert "another process" in rlbuf("train", "--resume", "run").error()
    held.close()
