from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import toy_envs
from command_line import rlbuf, toy, train


@pytest.mark.parametrize("name", ["a film.mp4", "-film.gif"])
def test_a_video_has_every_picture_and_leaves_the_score_alone(name):
    train(env=toy("Painted")).ok()
    result = rlbuf("eval", "run", f"--video={name}", "--json").json()
    assert result == rlbuf("eval", "run", "--json").json() | {"video": name}
    _, *frames = imageio_ffmpeg.read_frames(str(Path(name).absolute()))
    brightness = [np.median(np.frombuffer(frame, np.uint8)) for frame in frames]
    assert brightness == pytest.approx([0, 80, 160, 240] * 2, abs=20)


def test_a_filmed_env_is_reset_with_its_options(monkeypatch):
    given, reset = [], toy_envs.Painted.reset

    def noting(env, *, seed=None, options=None):
        given.append(options)
        return reset(env, seed=seed)

    monkeypatch.setattr(toy_envs.Painted, "reset", noting)
    train("env.reset_options.level=2", env=toy("Painted")).ok()
    rlbuf("eval", "run", "--video=film.gif").ok()
    assert given and all(options == {"level": 2} for options in given)


def test_an_env_that_cannot_render_is_named():
    train().ok()
    assert "toy/Drift-v0 cannot render" in rlbuf("eval", "run", "--video", "film.mp4").error()
    assert ".mp4" in rlbuf("eval", "run", "--video", "spec.yaml").error()
    assert not list(Path().glob("*.mp4"))
