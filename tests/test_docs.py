"""The docs' code runs, and their links lead somewhere."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_line import assert_same_run, rlbuf
from workplace import workplace  # noqa: F401

from rlbuf.buffers import Buffer, FrameStack
from rlbuf.training import load_policy

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_buffer_pages_loop_learns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks("buffer.md", "python"):
        exec(block, {})
    steps = Buffer.load("buffer.npz").steps()
    ended = steps.terminated | steps.truncated
    assert ended[-2000:].sum() < 2000 / 50  # a random policy falls every 22 steps


def test_the_extending_pages_parts_train_from_their_own_file(tmp_path):
    (tmp_path / "parts.py").write_text(*blocks("extending.md", "python"))
    (tmp_path / "spec.yaml").write_text(*blocks("extending.md", "yaml"))
    command = [sys.executable, "-m", "rlbuf_cli", "train", "spec.yaml", "--out", "run", "--json"]
    result = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert result["eval"]["success_rate"] == 1
    with np.load(tmp_path / "run" / "buffer.npz") as file:
        chances = file["rlbuf/probability"]
    assert chances[-20:].mean() > 5 * chances[:20].mean()


def test_the_extending_pages_task_and_schedule_train_resume_and_score(workplace):  # noqa: F811
    Path("more_parts.py").write_text(blocks("extending.md", "py")[-1])
    Path("spec.yaml").write_text(*blocks("extending.md", "yml"))
    result = rlbuf("train", "spec.yaml", "--out", "unbroken", "--json").json()
    assert result["updates"] == 20 * 16 and result["eval"]["accuracy"] > 0.95
    assert "accuracy" in rlbuf("train", "spec.yaml", "--out", "run", "--stop-after", 33).ok().out
    rlbuf("train", "--resume", "run", "--trust").ok()
    assert_same_run("run", "unbroken")
    assert (
        rlbuf("eval", "run", "--trust", "--json").json()["accuracy"] == result["eval"]["accuracy"]
    )
    assert "not what" in rlbuf("eval", "run", "--trust", "--set", "data.rows=9").error()
    assert load_policy("run", trust=True)([0.5]) == 1


def test_the_compiled_envs_page_trains_its_crane(workplace):  # noqa: F811
    Path("crane.py").write_text(*blocks("compiled-envs.md", "python"))
    Path("spec.yaml").write_text(*blocks("compiled-envs.md", "yaml"))
    assert rlbuf("train", "spec.yaml", "--json").json()["eval"]["success_rate"] > 0.8


@pytest.mark.slow
def test_the_offline_page_goes_from_an_export_to_a_verdict(workplace):  # noqa: F811
    exec(blocks("offline.md", "python")[0], {})
    script = "".join(blocks("offline.md", "sh")[:2])
    script = script.replace("rlbuf", f"{sys.executable} -m rlbuf_cli")
    printed = subprocess.check_output(["sh", "-ec", script], text=True)
    assert blocks("offline.md", "text")[0].splitlines()[0] in printed and "6,000 rows" in printed


@pytest.mark.slow
def test_the_walkthrough_goes_as_it_says(workplace):  # noqa: F811
    env, use = blocks("walkthrough.md", "python")
    Path("tank.py").write_text(env)
    script = "".join(blocks("walkthrough.md", "sh")).replace(
        "rlbuf", f"{sys.executable} -m rlbuf_cli"
    )
    printed = subprocess.check_output(["sh", "-ec", script], text=True)
    assert Path("tank.yaml").read_text().endswith(blocks("walkthrough.md", "text")[0])
    assert printed.count("unscaled_observations") == 1 and "(0 terminated, " in printed
    exec(use, {})


@pytest.mark.parametrize("page", ["worker.md", "python.md", "recommenders.md"])
def test_a_pages_own_assertions_hold(page, workplace):  # noqa: F811
    code = "".join(blocks(page, "python"))
    assert "assert" in code
    exec(code, {"__name__": "__main__"})


@pytest.mark.slow
def test_a_model_of_stable_baselines3_balances_a_pole_in_c(workplace):  # noqa: F811
    from stable_baselines3 import PPO

    PPO("MlpPolicy", "CartPole-v1", 1e-3, n_epochs=5, seed=0, device="cpu").learn(24_000).save(
        "pole"
    )
    Path("pole.c").write_text(*blocks("sb3-to-c.md", "c"))
    script = blocks("sb3-to-c.md", "sh")[0].replace("rlbuf", f"{sys.executable} -m rlbuf_cli")
    script += "cc -O2 pole.c -o pole -lm && ./pole"
    assert "balanced for 500 steps" in subprocess.check_output(["sh", "-ec", script], text=True)


@pytest.mark.slow
def test_the_games_page_goes_from_a_game_to_an_opponent_that_wins(workplace):  # noqa: F811
    game, play = blocks("games.md", "python")
    Path("nim.py").write_text(game)
    script = blocks("games.md", "sh")[1].replace("rlbuf", f"{sys.executable} -m rlbuf_cli")
    assert "won" in subprocess.check_output(["sh", "-ec", script], text=True)
    assert "first wins" in subprocess.check_output(
        [sys.executable, "-c", play], input="1\n3\n", text=True
    )


def test_the_formats_page_rebuilds_next_obs(tmp_path):
    buffer = Buffer(4, view=FrameStack(2))
    for step in range(7):
        buffer.add([step], 0, 0.0, [-1 if step == 4 else step + 1], truncated=step == 4)
    buffer.save(tmp_path / "buffer.npz")
    with np.load(tmp_path / "buffer.npz") as file:
        names = {"np": np, "file": file}
        exec(*blocks("formats.md", "python"), names)
    assert names["next_obs"].ravel().tolist() == [4, -1, 6, 7]


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["PATH"].read_text(encoding="utf-8") == script["reference"](), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
