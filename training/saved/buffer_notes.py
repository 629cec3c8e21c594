"""What a run, or an evaluation, says in a buffer file about where its rows came from."""

from collections.abc import Mapping
from pathlib import Path

from gymnasium import Space

from rlbuf.agents.spaces.tree import space_to_json
from rlbuf.buffers.files.archive import Archive
from rlbuf.buffers.files.saver import STATE
from rlbuf.core.data import Nested, State
from rlbuf.core.errors import FormatError

from ..spec.model import Spec


def notes_for(
    spec: Spec,
    facts: Mapping[str, object],
    observations: Space[Nested],
    actions: Space[Nested],
    **others: object,
) -> State:
    notes = {"env": spec.subject or spec.env.id, "agent": spec.agent.kind, **others}
    notes["env_fingerprint"] = facts.get("env_fingerprint")
    notes["action_space"] = space_to_json(actions)
    return notes | ({} if spec.frames else {"observation_space": space_to_json(observations)})


def notes_in(path: Path) -> State:
    """Empty, unless it is a buffer."""
    try:
        with Archive(path) as archive:
            return dict(archive.json(STATE)["notes"])
    except (OSError, FormatError, KeyError):
        return {}
