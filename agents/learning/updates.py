"""`@compiled`: an agent's update, replayed from a tape wherever one can be made."""

import functools
import inspect
from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
from torch import nn

from rlbuf.core.data import Batch, Nested
from rlbuf.core.registry import is_built_in

from ..base import Agent
from ..compile import asked, is_recording, trees
from ..compile.tapes import as_tensor, is_data
from ..networks.encoders import MARK

F = TypeVar("F", bound=Callable[..., object])


def compiled(update: F) -> F:
    """Lets an agent's method, a subclass of ours or a module be recorded, with all that it calls.

    All that varies between calls must be in the arguments, in tensors, or drawn by `self.normal`.
    A batch comes to the method as `self.tensors` gives it, and an array or a number as a tensor.
    """
    if isinstance(update, type):
        if issubclass(update, nn.Module):
            update.forward = compiled(update.forward)
        else:
            setattr(update, MARK, update.__name__)  # so that a subclass must ask for itself
        return update
    is_ours, is_act = is_built_in(update), update.__name__ == "act"
    names = ["", *list(inspect.signature(update).parameters)[1:]]  # the options come first

    def call(agent: Agent, *arguments: Nested, **options: Nested) -> object:
        if is_ours and getattr(agent, MARK, None) != type(agent).__name__:
            return update(agent, *arguments, **options)
        return asked(update, agent, *arguments, **options)

    def through_memory(agent: Agent, options: Nested, *arguments: Nested) -> object:
        given = (Agent.tensors(agent, x) if type(x) is Batch else x for x in arguments)
        return call(agent, *given, **options)

    @functools.wraps(update)
    def method(agent: Agent, *arguments: Nested, **options: Nested) -> object:
        # A module is held by an agent's tapes, and `act` by those of its `inference`.
        if not isinstance(agent, Agent) or (is_act and agent.abilities.propensities):
            return asked(update, agent, *arguments, **options)
        if is_recording() or (tapes := agent._tapes).is_off:
            given = [agent.tensors(x) if type(x) is Batch else x for x in arguments]
        else:
            encode = agent._encoded if type(agent).tensors is Agent.tensors else agent.tensors
            own = [
                encode(x) if type(x) is Batch and type(x.weight) is np.ndarray else x
                for x in arguments
            ]
            result = tapes.run(through_memory, agent, (options, *own), names)
            if result is not NotImplemented:
                return result
            given = [x.to_torch() if type(x) is Batch else x for x in own]
        if not is_ours and not is_recording():  # as they would be on a tape
            given, options = trees.changed(
                (given, options), is_data, lambda x: as_tensor(x).to(agent.device)
            )
        return through_memory(agent, options, *given)

    setattr(method, MARK, True)
    return cast(F, method)
