"""Seeding in compiled code. It gives numpy's very streams, from `SeedSequence` and `PCG64`."""

import ctypes

import numpy as np

from rlbuf.core.data import Array, kernel
from rlbuf.core.data.calls import words_at

from .arrays import generator_at

_LOW = 0xFFFFFFFF


def high_word_first() -> int:
    """1 where numpy has no 128-bit integers, and keeps each as a pair of words."""
    bits = np.random.PCG64(0)
    address = ctypes.c_uint64.from_address
    return int(
        address(address(bits.ctypes.state_address).value).value
        == bits.state["state"]["state"] >> 64
    )


@kernel
def _scrambled(value: int, factor: int, growth: int) -> tuple[int, int]:
    grown = factor * growth & _LOW
    value = (value ^ factor) * grown & _LOW
    return value ^ value >> 16, grown


@kernel
def _hash(words: Array, out: Array) -> None:
    """As `SeedSequence(words).generate_state`. The first four words become its pool."""
    factor = 0x43B0D7E5
    for at in range(4):
        words[at], factor = _scrambled(words[at], factor, 0x931E8875)
    for source in range(len(words)):
        for at in range(4):
            if at != source:
                value, factor = _scrambled(words[source], factor, 0x931E8875)
                value = (0xCA01F9DD * words[at] - 0x4973F715 * value) & _LOW
                words[at] = value ^ value >> 16
    factor = 0x8B51F9DD
    for at in range(len(out)):
        out[at], factor = _scrambled(words[at % 4], factor, 0x58F38DED)


@kernel
def seed_generators(flags: Array, seeds: Array, rngs: Array, high: int) -> None:
    """Each that is flagged starts again as `default_rng(seed)` does."""
    words, drawn, own = np.empty(4, np.int64), np.empty(8, np.int64), np.empty(4, np.uint64)
    for env in range(len(flags)):
        if flags[env]:
            words[0], words[1], words[2], words[3] = seeds[env] & _LOW, seeds[env] >> 32, 0, 0
            _hash(words, drawn)
            for at in range(4):
                own[at] = drawn[2 * at] | drawn[2 * at + 1] << 32
            holder, one = words_at(rngs[env, 1]), np.uint64(1)
            step = own[2] << one | own[3] >> np.uint64(63), own[3] << one | one
            state, low = words_at(holder[0]), own[1] + step[1]
            state[1 - high], state[high] = own[0] + step[0] + np.uint64(low < own[1]), low
            state[3 - high], state[2 + high], holder[1] = step[0], step[1], 0
            generator_at(rngs.ctypes.data + env * rngs.strides[0]).random()


@kernel
def next_seeds(flags: Array, keys: Array, seeds: Array) -> int:
    """For each that is flagged: counts an episode in its key's last word, and gives its seed.

    Returns 1 if there was any.
    """
    found = 0
    for env in range(len(flags)):
        if flags[env]:
            keys[env, -1], found = keys[env, -1] + 1, 1
            words = np.empty(keys.shape[1], np.int64)
            for at in range(len(words)):
                words[at] = keys[env, at]
            _hash(words, seeds[env : env + 1])
    return found
