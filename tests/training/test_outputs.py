"""A command replaces only what rlbuf wrote, and never its own input."""

import os
import shutil
from pathlib import Path

import pytest
from command_line import rlbuf, sets, toy, train
from released_files import unpack
from workplace import write


def snapshot(folder):
    paths = (path for path in Path(folder).rglob("*") if path.suffix != ".pyc")  # Python's own
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize(
    ("agent", "setting"),
    [
        ("bc", "data.path=own/buffer.npz"),
        ("bc", "data.path=own"),
        ("bc", "data.path=link/buffer.npz"),
        ("ddpg", "train.init_from=own/best"),
        ("ddpg", "env.import=own/code.py"),
        ("ddpg", "env.kwargs.pay={0: 0, 1: own/code.py}"),
    ],
)
def test_a_run_is_not_replaced_by_one_that_reads_from_it(agent, setting):
    train(out="own").ok()
    write("own/code.py", "")
    os.symlink("own", "link")
    before = snapshot("own")
    reply = train(setting, agent=agent, out="own", options=["--overwrite"])
    assert "which is inside own" in reply.error()
    assert snapshot("own") == before


@pytest.mark.parametrize(
    "files",
    [
        {"metrics.jsonl": '{"step": 1, "loss": 2}', "checkpoint/model.pt": "x", "best/a": "x"},
        {"metrics.jsonl": '{"step": 1, "loss": 2}'},
        {"metrics.jsonl": "", "checkpoint/manifest.json": "{}"},
        {"metrics.jsonl": "", "spec.yaml": "env: CartPole-v1"},
    ],
)
@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_another_tools_folder_is_never_emptied(files, options):
    for name, text in files.items():
        write(f"run/{name}", text)
    before = snapshot("run")
    message = train(options=options).error()
    assert "that rlbuf wrote" in message and "--overwrite" not in message
    assert snapshot("run") == before


def test_a_run_is_replaced_wholly_or_not_at_all(monkeypatch):
    train().ok()
    before = snapshot("run")
    os.chmod("run/best", 0o555)
    assert "read-only" in train(options=["--overwrite"]).error()
    os.chmod("run/best", 0o755)

    write("run/best/notes.txt", "mine")
    assert "run/best" in train(options=["--overwrite"]).error()
    os.remove("run/best/notes.txt")

    rename = Path.rename

    def refuse_the_buffer(path, target):
        if path.name == "buffer.npz":
            raise PermissionError(1, "Operation not permitted", str(path))
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", refuse_the_buffer)
        assert "left as it is" in train(options=["--overwrite"]).error()
    assert snapshot("run") == before

    write("run/notes.txt", "mine")
    train("seed=1", options=["--overwrite"]).ok()
    assert snapshot("run").keys() != before.keys() | {Path("run/notes.txt")}
    assert not list(Path("run").glob(".*")) and Path("run/notes.txt").read_text() == "mine"


def test_a_released_run_and_one_that_never_saved_can_be_replaced():
    unpack("0.1.0", "sac_top_k").rename("run")
    train(options=["--overwrite"]).ok()
    for name in ("checkpoint", "best"):
        shutil.rmtree(f"run/{name}")
    train(options=["--overwrite"]).ok()


@pytest.mark.parametrize("name", ["summary.csv", "runs.csv", "curves.png"])
@pytest.mark.slow
def test_a_report_replaces_only_its_own_files(name):
    train().ok()
    for _ in range(2):
        rlbuf("report", "run", "--out", "ours").ok()
    write(f"theirs/{name}", "my,own\n1,2\n")
    assert name in rlbuf("report", "run", "--out", "theirs").error()
    assert snapshot("theirs") == {Path("theirs", name): b"my,own\n1,2\n"}


@pytest.mark.parametrize(
    "command",
    [
        "plot run --out a.png",
        "plot run --out a.pdf",
        "inspect run --plot a.svg",
        "eval run --video a.gif",
        "eval run --video a.mp4",
        "eval run --video a.webm",
        "export run --out a.onnx",
    ],
)
@pytest.mark.slow
def test_a_named_file_is_replaced_only_if_that_command_wrote_it(command):
    train(env=toy("Painted")).ok()
    *_, name = words = command.split()
    write(name, "precious")
    assert "left as it is" in rlbuf(*words).error()
    assert Path(name).read_text() == "precious"
    os.remove(name)
    for _ in range(2):
        rlbuf(*words).ok()


def test_resuming_replaces_no_buffer_but_its_own():
    train(options=["--stop-after", 30]).ok()
    write("run/buffer.npz", "mine")
    assert "left as it is" in rlbuf("train", "--resume", "run").error()


@pytest.mark.parametrize("name", ["summary.csv", "comparison.json", "trials.csv", "best.yaml"])
@pytest.mark.slow
def test_a_study_refuses_before_it_trains(name):
    write("spec.yaml", "{env: CartPole-v1, agent: ppo, sweep: {ranges: {agent.lr: [1e-3, 1e-4]}}}")
    write(f"study/{name}", "mine")
    command = "sweep" if name in ("trials.csv", "best.yaml") else "compare"
    reply = rlbuf(command, "spec.yaml", "--out", "study", "--seeds", 1, *sets("train.steps=8"))
    assert name in reply.error()
    assert snapshot("study") == {Path("study", name): b"mine"}
