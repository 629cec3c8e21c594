"""Atari's games: scoring its vector env, and seeding a game without loading its ROM again.

A load costs as much as 500 steps. ALE reads its seed only as it loads a ROM, and the seed's one
effect is the state of the generator behind sticky actions. A saved emulator holds that state as
text, so another seed's can be put in.
"""

import contextlib
import struct
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from rlbuf.core.notes import note

if TYPE_CHECKING:
    from ale_py import ALEState
    from ale_py.env import AtariEnv

_VECTOR_AIDS = ("reward_clipping", "episodic_life")
_NOOPS = 20  # a sticky action outlives so many frames with a chance of 1e-12


def _generator_text(seed: int) -> bytes:
    """As C++ prints a Mersenne Twister that has just been seeded."""
    words = np.random.RandomState(seed % 2**32).get_state(legacy=False)["state"]["key"]
    return " ".join(map(str, [*words.tolist(), len(words)])).encode()


def _with_text(saved: bytes, old: bytes, new: bytes) -> bytes:
    """The text ends an inner block, and both are preceded by their lengths."""
    start = saved.index(struct.pack("<i", len(old)) + old)
    stop = start + 4 + len(old)
    block = [struct.unpack_from("<i", saved, at)[0] + at + 4 for at in range(0, 64, 4)].index(
        stop
    ) * 4
    length = struct.pack("<i", stop - block - 4 + len(new) - len(old))
    inner = saved[block + 4 : start] + struct.pack("<i", len(new)) + new
    return saved[:block] + length + inner + saved[stop:]


class _Loader:
    """Stands in for an `AtariEnv`'s `load_game`, once it has been seen to give the same state."""

    def __init__(self, env: "AtariEnv") -> None:
        self._ale, self._load = env.ale, env.load_game
        self._loaded: list[tuple[ALEState, bytes]] = []
        self._is_exact: bool | None = None

    def _reseeded(self, text: bytes) -> "ALEState":
        state, old = self._loaded[0]
        return type(state)(_with_text(state.serialize(), old, text))

    def __call__(self) -> None:
        ale = self._ale
        text = _generator_text(ale.getInt("random_seed"))
        if self._is_exact:
            for _ in range(_NOOPS):  # the last action is not part of a saved state
                ale.act(0)
            ale.restoreState(self._reseeded(text))
            return
        self._load()
        if self._is_exact is None:
            self._loaded.append((ale.cloneState(include_rng=True), text))
        if self._is_exact is None and len(self._loaded) == 2:
            try:
                self._is_exact = self._reseeded(text).serialize() == self._loaded[1][0].serialize()
            except (ValueError, TypeError, struct.error):
                self._is_exact = False
            if not self._is_exact:
                note("This version of ALE has to load its ROM for each episode, which is slow.")


def is_vector(env: object) -> bool:
    return any(kind.__module__ == "ale_py.vector_env" for kind in type(env).__mro__)


@contextlib.contextmanager
def without_aids() -> Iterator[list[list[str]]]:
    """Meanwhile, an `AtariVectorEnv` is made with raw rewards and whole games, wherever that is.

    It keeps no record of its arguments. For each one made, the list gains the aids that it lost.
    """
    made: list[list[str]] = []
    ale: Any = sys.modules.get("ale_py")
    if (interface := getattr(ale, "ALEVectorInterface", None)) is None:
        yield made
        return

    def unaided(*arguments: object, **named: object) -> object:
        made.append([name for name in _VECTOR_AIDS if named.get(name)])
        return interface(*arguments, **named | dict.fromkeys(_VECTOR_AIDS, False))

    ale.ALEVectorInterface = unaided
    try:
        yield made
    finally:
        ale.ALEVectorInterface = interface


def spare_reloading(env: object) -> None:
    """Anything but an Atari game is left as it is."""
    game: Any = getattr(env, "unwrapped", None)
    if type(game).__module__ == "ale_py.env" and not isinstance(game.load_game, _Loader):
        game.load_game = _Loader(game)
