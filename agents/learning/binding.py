"""An agent's update as calls on fixed memory, for a compiled loop to repeat."""

from rlbuf.core.data import MASK, Batch
from rlbuf.core.data.calls import Calls, needs
from rlbuf.core.data.extras import ALLOWED

from ..base import Agent
from ..compile import trees
from ..compile.tapes import Tape


def bind_update(agent: Agent, calls: Calls, tape: Tape, batch: Batch) -> None:
    """An update from one of its tapes, on a raw batch in these arrays."""
    observations, inputs = agent.observations, tape.named_inputs()
    needs(agent.is_steady and observations.can_bind and agent.inference.memory is None)
    needs(all(len(twin) == len(batch.ids) for twin in inputs.values() if twin.ndim))
    calls.while_true(lambda: agent.tapes.holds(tape, agent))
    parts, dials = dict(trees.named(batch, "batch")), agent.dials()
    if observations.has_mask:
        parts[f"batch.extras.{ALLOWED}"] = batch.obs[MASK]
    for path, twin in inputs.items():
        if path in dials:
            calls.dial(dials[path], twin)
        elif path in ("batch.obs", "batch.next_obs"):
            observations.bind(calls, getattr(batch, path.removeprefix("batch.")), twin)
        elif path == "batch.action":
            agent.actions.bind_encode(calls, batch.action, twin)
        else:
            needs(path in parts)
            calls.copy(twin, parts[path])
    tape.bind(calls, agent.rng)


def bind_rates(agent: Agent, calls: Calls) -> None:
    """Those that its `advance` moves."""
    for adam in agent._optimizers if agent.settings.lr_final is not None else ():
        adam.bind_rate(calls)
