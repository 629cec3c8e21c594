from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from command_line import rlbuf, toy, train


@pytest.mark.parametrize("name", ["a film.mp4", "-film.gif"])
def test_a_video_has_every_picture_and_leaves_the_score_alone(name):
    train(env=toy("Painted")).ok()
    result = rlbuf("eval", "run", f"--video={name}", "--json").json()
    assert result == rlbuf("eval", "run", "--json").json() | {"video": name}
    _, *frames = imageio_ffmpeg.read_frames(str(Path(name).absolute()))
    brightness = [np.median(np.frombuffer(frame, np.uint8)) for frame in frames]
    assert brightness == pytest.approx([0, 80, 160, 240] * 2, abs=20)


def test_an_env_that_cannot_render_is_named():
    train().ok()
    assert "toy/Drift-v0 cannot render" in rlbuf("eval", "run", "--video", "film.mp4").error()
    assert ".mp4" in rlbuf("eval", "run", "--video", "spec.yaml").error()
    assert not list(Path().glob("*.mp4"))
