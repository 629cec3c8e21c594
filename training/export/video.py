"""Recording a policy's episodes."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np

from rlbuf.core.data import Array, Nested
from rlbuf.core.errors import InputError, RunError, describe, sentence
from rlbuf.core.extras import require
from rlbuf.envs.collect.episodes import Player, Purpose
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import play
from rlbuf.envs.factory import EnvFactory

from ..saved.outputs import MARK, claim, is_marked
from ..seeding import seeded_globals
from ..tasks.evaluator import Evaluator
from .folders import staged

RECORDED = 3
"""How many episodes, unless `--episodes` says."""
_CODECS = {
    ".mp4": ("libx264", "yuv420p"),
    ".webm": ("libvpx-vp9", "yuv420p"),
    ".gif": ("gif", "rgb8"),
}
_Film = Generator[None, Array | None, None]
"""Is sent each picture."""


class _Filmed(gym.ObservationWrapper[Nested, Nested, Nested]):
    film: _Film

    def observation(self, observation: Nested) -> Nested:
        self.film.send(np.ascontiguousarray(self.env.render(), np.uint8))
        return observation


def _rendering(factory: EnvFactory) -> tuple[_Filmed, Array]:
    """The env, and a first picture from it."""
    kwargs = {**factory.kwargs, "render_mode": "rgb_array"}
    with warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
        try:
            env = stack.enter_context(dataclasses.replace(factory, kwargs=kwargs).make())
            env.reset(seed=0, options=factory.options() or None)
            picture = np.asarray(env.render())
        except Exception as error:
            cause = sentence(error if isinstance(error, gym.error.Error) else describe(error))
            raise InputError(f"--video: {factory.id} cannot render as rgb_array: {cause}") from None
        if picture.shape[2:] != (3,):
            raise InputError(f"--video: {factory.id} renders no (height, width, 3) picture.")
        stack.pop_all()
    return _Filmed(env), picture


@contextlib.contextmanager
def _film(path: Path, picture: Array, rate: float) -> Iterator[_Film]:
    import imageio_ffmpeg

    codec, pixels = _CODECS[path.suffix.lower()]
    with staged(path) as partial:
        film = imageio_ffmpeg.write_frames(
            str(partial), picture.shape[1::-1], fps=rate, codec=codec, pix_fmt_out=pixels,
            macro_block_size=1, ffmpeg_log_level="error",
            output_params=["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-metadata", f"comment={MARK}"],
        )  # fmt: skip
        with contextlib.closing(film):
            film.send(None)
            yield film
        if not partial.exists() or not partial.stat().st_size:
            raise RunError(f"ffmpeg could not write {path}.")
        if codec == "gif":  # ffmpeg gives it no metadata, so a comment goes before its last byte
            with open(partial, "r+b") as file:
                file.seek(-1, os.SEEK_END)
                file.write(b"!\xfe%c%b\0;" % (len(MARK), MARK.encode()))


def record(policy: Player, evaluator: Evaluator, episodes: int | None, path: Path) -> None:
    """The first of the test episodes, one after another."""
    if path.suffix.lower() not in _CODECS:
        raise InputError(f"--video: {path} must end in one of: {', '.join(_CODECS)}.")
    claim(path, "a video that rlbuf recorded", is_marked, "video")
    require("imageio_ffmpeg", "video", "--video")
    evaluator.open(1).close()  # to check its spaces
    spec, (env, picture) = evaluator.spec, _rendering(evaluator.factory)
    seeds = evaluator.seeds(Purpose.TEST, episodes or min(spec.eval.episodes, RECORDED))
    options = evaluator.factory.reset_options
    factory = EnvFactory(spec.env.id, function=lambda: env, reset_options=options)
    with (
        contextlib.closing(Group(factory, 1)) as group,
        _film(path, picture, env.metadata.get("render_fps") or 30) as env.film,
        seeded_globals(seeds[0]),
    ):
        evaluator.prepare(group)
        limit = evaluator.step_limit(group)
        playing = functools.partial(
            play, group, frames=spec.frames, max_steps=limit, task="recording"
        )
        if evaluator.against:
            evaluator.match(playing, policy, [evaluator.against], seeds, Purpose.TEST)
        else:
            playing(policy, seeds)
