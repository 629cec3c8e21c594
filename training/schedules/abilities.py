"""Holding a spec to what its agent says that it can take."""

from rlbuf.core.errors import InputError, bad_setting

from ..spec.model import Spec
from .base import Replay

_REPLAYS = ("replay", "one_step", "offline")


def check_abilities(spec: Spec) -> None:
    """Spaces and masks are known only later, and the agent checks those as it is made."""
    able, chosen, is_file = spec.agent.part.abilities, spec.schedule.kind, not spec.collects

    def refusal(setting: str, problem: str) -> InputError:
        return bad_setting(setting, f": {spec.agent.kind} {problem}")

    if chosen in (_REPLAYS if able.on_policy else ("rollouts",)):
        raise refusal("train.schedule", f"learns by {able.schedule}, not by {chosen}.")
    if able.offline and not is_file:
        raise refusal("agent", "only learns from a file. Name one in data.path.")
    if chosen == "rollouts" and is_file:
        cure = "Use iql, bc or td3; or a simulator of the file: see `rlbuf list envs`."
        problem = "learns from its own actions, so it cannot train on a fixed file."
        raise refusal("agent", f"{problem} {cure}")
    if spec.buffer.demonstrations and (is_file or chosen == "rollouts"):
        raise bad_setting(
            "buffer.demonstrations",
            " go beside an env's rows in a replay buffer, as with dqn, sac and td3. For ppo, "
            "train bc on them and name its run in train.init_from.",
        )
    if able.schedule == "one_step" and spec.buffer.n_step > 1:
        raise refusal("buffer.n_step", "learns the reward of a single step, so n_step must be 1.")
    if spec.memory and not able.memory:
        raise refusal("agent.memory", "cannot have a memory. Remove it.")
    if able.schedule not in _REPLAYS:
        return
    is_sequence = spec.view is not None and spec.view.kind == "sequence"
    if able.sequences and not is_sequence:
        cure = "Set it to {kind: sequence, length: N}."
        raise refusal("buffer.view", f"learns from sequences. {cure}")
    if is_sequence and not able.sequences:
        problem = "learns from single transitions and cannot take the sequence view."
        raise refusal("buffer.view", f"{problem} Set agent.memory, or use frame_stack.")
    if not issubclass(spec.schedule.part, Replay):
        Replay.check(spec)  # which holds under any schedule that replays
