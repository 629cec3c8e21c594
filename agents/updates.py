"""`@compiled`: an agent's update, replayed from a tape wherever one can be made."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from rlbuf.buffers.data import Batch, Nested
from rlbuf.buffers.data.registry import is_built_in

from .base import Agent, Report
from .compile import BrokenRule, Tapes, is_recording, trees
from .compile.tapes import as_tensor, is_data
from .sequences import WINDOWS, remembered
from .wiring import MARK, has_opted_in

F = TypeVar("F", bound=Callable[..., object])


def compiled(update: F) -> F:
    """For an agent's method; or for a subclass of one of our agents, to compile what it inherits.

    All that varies between calls must be in the arguments, in tensors, or drawn by `self.normal`.
    A batch comes to the method as `self.tensors` gives it, and an array or a number as a tensor.
    """
    if isinstance(update, type):
        setattr(update, MARK, True)
        return update

    def through_memory(agent: Agent, options: Nested, *arguments: Nested) -> object:
        batch = arguments[0] if arguments else None
        if agent._memory is None or type(batch) is not Batch or WINDOWS not in batch.extras:
            return update(agent, *arguments, **options)
        steps = remembered(batch, agent._memory, agent._target_memory)
        report = update(agent, steps, *arguments[1:], **options)
        if isinstance(report, Report) and report.errors is not None:  # of each window's own row
            return replace(report, errors=report.errors.index_select(0, batch.extras[WINDOWS][-1]))
        return report

    @functools.wraps(update)
    def method(agent: Agent, *arguments: Nested, **options: Nested) -> object:
        tapes = agent._tapes
        if not tapes.is_off and not is_recording():
            encode = agent._encoded if type(agent).tensors is Agent.tensors else agent.tensors
            own = [
                encode(x) if type(x) is Batch and type(x.weight) is np.ndarray else x
                for x in arguments
            ]
            try:
                result = tapes.run(through_memory, agent, (options, *own))
                if result is not NotImplemented:
                    return result
            except BrokenRule as error:
                if has_opted_in(type(agent)):
                    raise
                agent._tapes = Tapes(f"its encoder {error.fault}")
        given = [agent.tensors(x) if type(x) is Batch else x for x in arguments]
        if not is_built_in(update) and not is_recording():  # as they would be on a tape
            given, options = trees.changed(
                (given, options), is_data, lambda x: as_tensor(x).to(agent.device)
            )
        return through_memory(agent, options, *given)

    setattr(method, MARK, True)
    return cast(F, method)
