"""Atari's games: scoring its vector env, and seeding a game without loading its ROM again.

A load costs as much as 500 steps. ALE reads its seed only as it loads a ROM, and the seed's one
effect is the state of the generator behind sticky actions. A saved emulator holds that state as
text, so another seed's can be put in.
"""

import contextlib
import struct
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlbuf.core.notes import note

from .wrappers.layers import intercept

_VECTOR_AIDS = ("reward_clipping", "episodic_life")
_NOOPS = 20  # a sticky action outlives so many frames with a chance of 1e-12


def _generator_text(ale: Any) -> bytes:
    """As C++ prints a Mersenne Twister that has just been given the emulator's seed."""
    generator = np.random.RandomState(ale.getInt("random_seed") % 2**32)
    words = generator.get_state(legacy=False)["state"]["key"]
    return " ".join(map(str, [*words.tolist(), len(words)])).encode()


def _with_text(saved: bytes, old: bytes, new: bytes) -> bytes:
    """The text ends an inner block, and both are preceded by their lengths."""
    start = saved.index(struct.pack("<i", len(old)) + old)
    stop = start + 4 + len(old)
    ends = {struct.unpack_from("<i", saved, at)[0] + at + 4: at for at in range(60, -1, -4)}
    block = ends[stop]
    length = struct.pack("<i", stop - block - 4 + len(new) - len(old))
    inner = saved[block + 4 : start] + struct.pack("<i", len(new)) + new
    return saved[:block] + length + inner + saved[stop:]


def spare_reloading(env: object) -> None:
    """From its first load on, if that gives the state that we would. Other envs are left alone."""
    game: Any = getattr(env, "unwrapped", None)
    if type(game).__module__ != "ale_py.env" or "load_game" in vars(game):
        return
    ale, load = game.ale, game.load_game
    fresh, text = ale.cloneState(include_rng=True), _generator_text(ale)  # it loaded as it was made

    def reseeded() -> Any:
        return type(fresh)(_with_text(fresh.serialize(), text, _generator_text(ale)))

    def restore() -> None:
        for _ in range(_NOOPS):  # the last action is not part of a saved state
            ale.act(0)
        ale.restoreState(reseeded())

    def load_and_compare() -> None:
        load()
        is_exact = False
        with contextlib.suppress(LookupError, ValueError, TypeError, struct.error):
            is_exact = reseeded().serialize() == ale.cloneState(include_rng=True).serialize()
        game.load_game = restore if is_exact else load
        if not is_exact:
            note("This game has to load its ROM for each episode, which is slow.")

    game.load_game = load_and_compare


def is_vector(env: object) -> bool:
    return any(kind.__module__ == "ale_py.vector_env" for kind in type(env).__mro__)


@contextlib.contextmanager
def without_aids() -> Iterator[list[list[str]]]:
    """Meanwhile, an `AtariVectorEnv` is made with raw rewards and whole games, wherever that is.

    It keeps no record of its arguments. For each one made, the list gains the aids that it lost.
    """
    made: list[list[str]] = []

    def unaided(interface: Any, *arguments: object, **named: object) -> object:
        made.append([name for name in _VECTOR_AIDS if named.get(name)])
        return interface(*arguments, **named | dict.fromkeys(_VECTOR_AIDS, False))

    with contextlib.ExitStack() as stack:
        if hasattr(ale := sys.modules.get("ale_py"), "ALEVectorInterface"):
            stack.callback(intercept(ale, "ALEVectorInterface", unaided))
        yield made
