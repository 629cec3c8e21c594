"""Holding a spec to what its agent says that it can take."""

from rlbuf.core.errors import bad_setting
from rlbuf.core.registry import is_built_in

from ..spec.model import Spec
from ..spec.parts import parts

_REPLAYS = ("replay", "one_step", "offline")


def check_abilities(spec: Spec) -> None:
    """Spaces and masks are known only later, and the agent checks those as it is made."""
    name, able, chosen = spec.agent.kind, spec.agent.part.abilities, spec.schedule
    is_on_policy = chosen.kind == "rollouts"
    is_sequence = spec.view is not None and spec.view.kind == "sequence"

    def refuse(setting: str, problem: str, if_so: object) -> None:
        if if_so:
            raise bad_setting(setting, f": {name} {problem}")

    refuse(
        "train.schedule",
        f"learns by {able.schedule}, not by {chosen.kind}.",
        is_built_in(chosen.part) and is_on_policy != able.on_policy,
    )
    refuse(
        "agent",
        "only learns from a file. Name one in data.path.",
        able.offline and spec.collects,
    )
    refuse(
        "agent",
        "learns from its own actions, so it cannot train on a fixed file. "
        "Use iql, bc or td3; or a simulator of the file: see `rlbuf list envs`.",
        is_on_policy and not spec.collects,
    )
    refuse(
        "buffer.n_step",
        "learns the reward of a single step, so n_step must be 1.",
        able.schedule == "one_step" and spec.buffer.n_step > 1,
    )
    refuse("agent.memory", "cannot have a memory. Remove it.", spec.memory and not able.memory)
    if able.schedule not in _REPLAYS:
        return
    refuse(
        "buffer.view",
        "learns from sequences. Set it to {kind: sequence, length: N}.",
        able.sequences and not is_sequence,
    )
    refuse(
        "buffer.view",
        "learns from single transitions and cannot take the sequence view. "
        "Set agent.memory, or use frame_stack.",
        is_sequence and not able.sequences,
    )
    if not issubclass(chosen.part, replay := parts("schedule")["replay"]):
        replay.check(spec)  # which holds under any schedule that replays
