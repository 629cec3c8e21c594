"""Playing a little of an env in this process, so that it loads what it loads only when used."""

import contextlib
import time

import numpy as np

from ..saved.named_files import code_of
from ..seeding import seeded_globals
from ..spec.model import Spec
from ..tasks.groups import env_factory

SECONDS, MOST_STEPS = 2.0, 1000


def rehearse(spec: Spec) -> None:
    """One episode of random actions, or its start. Any failure is left for the run to report."""
    if not spec.env.id or not code_of(spec.to_dict()):
        return
    with (
        contextlib.suppress(Exception),
        seeded_globals(0),
        contextlib.closing(env_factory(spec).make_any(1)) as env,
    ):
        env.reset(seed=0, options=dict(spec.env.reset_options) or None)
        env.action_space.seed(0)
        deadline = time.monotonic() + SECONDS
        for _ in range(MOST_STEPS):
            if np.any(env.step(env.action_space.sample())[2:4]) or time.monotonic() > deadline:
                break
