"""What the user's own parts keep that a checkpoint cannot, or hold that will never learn."""

from collections.abc import Iterator

from rlbuf.agents import Agent, attributes
from rlbuf.agents.networks.wiring import untrained
from rlbuf.buffers.samplers.base import unsaved

from ..schedules.base import Learner, Schedule


def caveats(learner: Learner) -> Iterator[str]:
    agent, buffer, schedule = learner
    lost = {"agent": [], "sampler": unsaved(buffer.sampler), "schedule": []}
    if type(agent).state is Agent.state:
        attributes.pack_all(agent, lost["agent"])
    if type(schedule).state is Schedule.state:
        schedule.state(lost["schedule"])
    for owner, names in lost.items():
        if names:
            yield (
                f"A checkpoint cannot hold the {owner}'s {', '.join(names[:5])}, so a resumed run "
                "may differ. Saving it takes state() and restore() methods."
            )
    if names := untrained(agent, agent._optimizers):
        yield f"The agent's {', '.join(names)} is in none of its optimisers, so it will not learn."
