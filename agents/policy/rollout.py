"""PPO's policy, which stands still during a rollout, and so can act with the least overhead."""

import contextlib
import functools
from collections.abc import Iterator

import numba
import numpy as np

from rlbuf.core.data import Array, Nested, kernel

from ..compile.native import doubles, floats
from ..networks.distributions import Gaussian, spread
from ..networks.network import Acting
from ..spaces.actions import rescale
from .base import Decision, Explore, StochasticPolicy

_TICKS = 32  # whose noise is drawn together


@kernel
def _act(means: int, log_std: int, table: int, rows: int, size: int, tick: int) -> None:
    """`Gaussian.draw` and `Actions.decode`. `tick` has noise, to become codes, and then actions."""
    codes, actions = numba.carray(floats(tick), (2, rows, size))
    spread(numba.carray(floats(means), (rows, size)), log_std, codes)
    rescale(codes, numba.carray(doubles(table), (4, size)), actions)


class RolloutPolicy(StochasticPolicy):
    """Keeps what `prepare` needs to work out the exact probability of each action."""

    def absorb(self, obs: Nested) -> None:
        """The statistics stand still during a rollout."""

    def extras(self, carry: Nested, obs: Nested, codes: Array) -> dict[str, Nested]:
        return {"raw_action": codes} | super().extras(carry, obs, codes)

    @contextlib.contextmanager
    def frozen(self, example: Nested) -> Iterator[Explore]:
        """With a Gaussian, a step needs neither torch nor the generator. The bits are the same."""
        agent, rng, encode = self.agent, self.agent.rng, self.agent.observations.encode
        actor, policy, space = vars(agent)["actor"], vars(agent)["policy"], agent.actions.space
        is_plain = (
            type(policy) is Gaussian and space.shape == (policy.size,) and space.dtype == np.float32
        )
        is_plain = is_plain and not (agent._memory or agent.observations.lookups)
        bound = is_plain and isinstance(actor, Acting) and actor.bound(encode(example))
        if not bound:
            with super().frozen(example) as usual:
                yield usual
            return

        inputs, run, means = bound
        fixed = (means.ctypes.data, policy.log_std.data_ptr(), agent.actions.table.ctypes.data)
        act = functools.partial(_act, *fixed, len(means), policy.size)
        ready: list[tuple[int, Array, dict[str, Array]]] = []
        before = rng.bit_generator.state

        def explore(carry: Nested, obs: Nested) -> Decision:
            nonlocal before
            if not ready:
                before, block = rng.bit_generator.state, np.empty((_TICKS, 2, *means.shape), "f")
                block[:, 0] = rng.standard_normal((_TICKS, *means.shape), np.float32)
                starts = range(
                    block.ctypes.data, block.ctypes.data + block.nbytes, block.strides[0]
                )
                extras = ({"raw_action": codes} for codes in block[:, 0])
                ready.extend(reversed(list(zip(starts, block[:, 1], extras, strict=True))))
            start, actions, own = ready.pop()
            inputs[...] = encode(obs)
            run()
            act(start)
            return carry, actions, own

        try:
            yield explore
        finally:
            if ready:  # as if only what was used had been drawn
                rng.bit_generator.state = before
                rng.standard_normal((_TICKS - len(ready), *means.shape), np.float32)
