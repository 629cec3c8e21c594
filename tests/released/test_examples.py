"""The Python in each release's docs still runs as it was written."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rlbuf.buffers import Buffer, FrameStack

from .replaying import rlbuf
from .runs import RELEASES

ROOT = Path(__file__).parent.parent.parent
MOVED = {"agents": "worker"}  # the pages that examples now stand on


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def kept(request):
    """Gives an example's code, and writes its spec.yaml. Skips what test_docs.py runs as it is."""

    def read(name):
        paths = []
        for path in sorted((request.param / "examples").iterdir()):
            stem, _, number = path.name.partition(".")[0].partition("-")
            paths += [path] * (f"{MOVED.get(stem, stem)}-{number}" == name)
        page, texts = f"{name.partition('-')[0]}.md", [path.read_text("utf-8") for path in paths]
        is_tested = f'"{page}"' in (ROOT / "tests" / "test_docs.py").read_text("utf-8")
        if is_tested and not os.environ.get("RLBUF_SLOW_TESTS"):
            today = (ROOT / "docs" / page).read_text("utf-8")
            if all(f"```python\n{t}```" in today or f"```yaml\n{t}```" in today for t in texts):
                pytest.skip(f"unchanged in docs/{page}, which test_docs.py runs")
        code, *spec = texts
        Path("spec.yaml").write_text("".join(spec))
        return code

    return read


@pytest.mark.parametrize("name", ["worker-1", "buffer-2", "python-1", "recommenders-1"])
def test_an_examples_own_assertions_hold(name, kept):
    subprocess.run([sys.executable, "-c", kept(name)], check=True)


def test_the_loop_with_a_buffer_learns(kept):
    exec(kept("buffer-1"), {})
    steps = Buffer.load("buffer.npz").steps()
    ended = steps.terminated | steps.truncated
    assert ended[-2000:].sum() < 2000 / 50  # a random policy falls every 22 steps


def test_the_users_sampler_and_agent_learn(kept):
    Path("parts.py").write_text(kept("extending-1"))
    assert rlbuf("train", "spec.yaml", "--out", "run")["eval"]["success_rate"] == 1
    with np.load("run/buffer.npz") as file:
        chances = file["rlbuf/probability"]
    assert chances[-20:].mean() > 5 * chances[:20].mean()


def test_plain_numpy_rebuilds_next_obs(kept):
    code, buffer = kept("formats-1"), Buffer(4, view=FrameStack(2))
    for step in range(7):
        buffer.add([step], 0, 0.0, [-1 if step == 4 else step + 1], truncated=step == 4)
    buffer.save("buffer.npz")
    with np.load("buffer.npz") as file:
        names = {"np": np, "file": file}
        exec(code, names)
    assert names["next_obs"].ravel().tolist() == [4, -1, 6, 7]


def test_a_buffer_laid_out_as_in_stable_baselines3_is_trained_from(kept):
    rng = np.random.default_rng(0)
    obs = rng.uniform(-1, 1, (21, 1, 3)).astype(np.float32)
    rows = {"observations": obs[:-1], "next_observations": obs[1:], "actions": obs[1:, :, :1]}
    rows |= {"rewards": obs[1:, :, 1], "dones": np.zeros((20, 1)), "timeouts": np.zeros((20, 1))}
    model = SimpleNamespace(replay_buffer=SimpleNamespace(**rows, pos=15, full=False))
    exec(kept("audit-1"), {"np": np, "model": model})
    assert rlbuf("inspect", "buffer.npz")["rows"] == 15
    short = ("--set", "train.updates=2", "--set", "eval.episodes=1")
    assert rlbuf("train", "spec.yaml", *short)["updates"] == 2
