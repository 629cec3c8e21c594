"""Recording a policy's episodes."""

import contextlib
import dataclasses
import os
import secrets
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar

import gymnasium as gym
import numpy as np

from rlbuf.buffers.files.archive import move_onto
from rlbuf.core.data import Array, Nested
from rlbuf.core.errors import EnvError, InputError, RunError, describe
from rlbuf.core.extras import require
from rlbuf.envs.collect.episodes import Player, Purpose
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import play
from rlbuf.envs.factory import EnvFactory

from ..saved.outputs import MARK, claim, is_marked
from ..seeding import seeded_globals
from ..tasks.evaluator import Evaluator

RECORDED = 3
"""How many episodes, unless `--episodes` says."""
_CODECS = {
    ".mp4": ("libx264", "yuv420p"),
    ".webm": ("libvpx-vp9", "yuv420p"),
    ".gif": ("gif", "rgb8"),
}


_Film = Generator[None, Array | None, None]
"""Is sent each picture."""

T = TypeVar("T")


class _Filmed(gym.Wrapper[Nested, Nested, Nested, Nested]):
    film: _Film

    def reset(self, **options: Any) -> tuple[Nested, dict[str, object]]:
        return self._shoot(self.env.reset(**options))

    def step(self, action: Nested) -> tuple[Nested, SupportsFloat, bool, bool, dict[str, object]]:
        return self._shoot(self.env.step(action))

    def _shoot(self, result: T) -> T:
        self.film.send(np.ascontiguousarray(self.env.render(), np.uint8))
        return result


def _rendering(factory: EnvFactory) -> tuple[_Filmed, Array]:
    """The env, and a first picture from it."""
    kwargs = {**factory.kwargs, "render_mode": "rgb_array"}
    with warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
        try:
            env = stack.enter_context(dataclasses.replace(factory, kwargs=kwargs).make())
            env.reset(seed=0, options=factory.options() or None)
            picture = np.asarray(env.render())
        except Exception as error:
            is_plain = isinstance(error, EnvError | gym.error.Error)
            cause = str(error if is_plain else describe(error)).rstrip(".")
            raise InputError(
                f"--video: {factory.id} cannot render as rgb_array: {cause}."
            ) from None
        if picture.shape[2:] != (3,):
            raise InputError(f"--video: {factory.id} renders no (height, width, 3) picture.")
        stack.pop_all()
    return _Filmed(env), picture


@contextlib.contextmanager
def _film(path: Path, picture: Array, rate: float) -> Iterator[_Film]:
    import imageio_ffmpeg

    codec, pixels = _CODECS[path.suffix.lower()]
    partial = path.absolute().with_name(f".{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
    try:
        film = imageio_ffmpeg.write_frames(
            str(partial), picture.shape[1::-1], fps=rate, codec=codec, pix_fmt_out=pixels,
            macro_block_size=1, ffmpeg_log_level="error",
            output_params=["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-metadata", f"comment={MARK}"],
        )  # fmt: skip
        with contextlib.closing(film):
            film.send(None)
            yield film
        if not partial.stat().st_size:
            raise RunError(f"ffmpeg could not write {path}.")
        if codec == "gif":  # ffmpeg gives it no metadata, so a comment goes before its last byte
            with open(partial, "r+b") as file:
                file.seek(-1, os.SEEK_END)
                file.write(b"!\xfe%c%b\0;" % (len(MARK), MARK.encode()))
        move_onto(partial, path)
    finally:
        partial.unlink(missing_ok=True)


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
        play(group, policy, seeds, spec.frames, evaluator.step_limit(group), task="recording")
