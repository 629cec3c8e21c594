"""A run's random generators: its own streams, and the global ones that users' code draws from."""

import contextlib
import random
from collections.abc import Iterator
from enum import IntEnum

import numpy as np
import torch

from rlbuf.agents.compile import using_threads
from rlbuf.agents.devices import generator_states, set_generator_states
from rlbuf.core.data import State
from rlbuf.core.machine import usable_cores


class Draws(IntEnum):
    """The run's independent random streams. Episode seeds have longer keys, and never collide."""

    AGENT = 0
    BUFFER = 1
    GLOBAL = 2
    BASELINES = 3
    COLLECTOR = 4
    VALIDATION_SAMPLES = 5
    TEST_SAMPLES = 6
    DEMONSTRATIONS = 7
    HELD_OUT = 8
    SURVEY = 9
    LEAGUE = 10
    RIVALS = 11


def generator(seed: int, source: Draws, seat: int = 0) -> np.random.Generator:
    key = (source, seat) if seat else (source,)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def global_generators() -> State:
    """Users' envs and agents often draw from these, so a run seeds and saves them too."""
    numpy = np.random.get_state(legacy=False)  # noqa: NPY002
    version, words, spare = random.getstate()
    return {"python": [version, np.array(words), spare], "numpy": numpy, **generator_states()}


def set_global_generators(state: State) -> None:
    version, words, spare = state["python"]
    random.setstate((version, tuple(words.tolist()), spare))
    np.random.set_state(state["numpy"])  # noqa: NPY002
    set_generator_states(state)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed the global generators, and put them back afterwards."""
    before = global_generators()
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.manual_seed(seed)
    try:
        yield
    finally:
        set_global_generators(before)


def let_torch_use(threads: int) -> None:
    """For updates that are not compiled. A thread with no core of its own would only slow them."""
    torch.set_num_threads(min(threads, usable_cores()))


@contextlib.contextmanager
def configured(seed: int, threads: int) -> Iterator[None]:
    """The process as a spec wants it: its threads, and its global generators.

    Torch has one thread, since with more it rounds otherwise, until `let_torch_use` says.
    """
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    seed = int(generator(seed, Draws.GLOBAL).integers(2**32))
    try:
        with seeded_globals(seed), using_threads(min(threads, usable_cores())):
            yield
    finally:
        torch.set_num_threads(usual)
