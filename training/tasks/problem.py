"""What a task finds when it is opened, and what it says of a policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from rlbuf.agents.players import Lineup
from rlbuf.agents.spaces.tree import Space, space_from_json, space_to_json
from rlbuf.core.data import Array

from ..saved.checkpoints import Checkpoint
from ..spec.model import Changes

Score: TypeAlias = dict[str, Any]
"""What `rlbuf eval --json` prints. Its numbers are logged under `eval/`."""

LOOKUP = "lookup."
_SPACES = ("observation_space", "action_space")
_RUNS_OWN = {
    "kind",
    "format",
    "sha256",
    "weights",
    "state",
    "segments",
    "places",
    "served",
    *_SPACES,
}


@dataclass(frozen=True)
class Problem:
    """What agents are made from. A checkpoint keeps it, so that a policy needs no env or data."""

    observation_space: Space
    action_space: Space
    seats: int = 1
    """With several, both spaces are tuples with a part for each."""
    tables: Mapping[str, Array] = field(default_factory=dict)
    """Saved beside the weights. Each name starts with the task's `table_prefix`."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """JSON, saved in the manifest. `data.fingerprint` ties a checkpoint to its rows."""
    settled: Changes = field(default_factory=dict)
    """The settings that the env or the data decided, which the run's spec then shows."""

    def spaces_of(self, seat: int) -> tuple[Space, Space]:
        seen: Any = self.observation_space
        taken: Any = self.action_space
        return (seen[seat], taken[seat]) if self.seats > 1 else (seen, taken)

    @property
    def lineup(self) -> Lineup | None:
        """If it is a game."""
        return Lineup(**self.facts["game"]) if self.facts.get("game") else None

    @property
    def lookups(self) -> dict[str, Array]:
        return {n.removeprefix(LOOKUP): t for n, t in self.tables.items() if n.startswith(LOOKUP)}

    @property
    def carries_wrappers(self) -> bool:
        return bool(self.facts.get("wrappers", {}).get("carries"))

    def to_json(self) -> dict[str, object]:
        spaces = {name: space_to_json(getattr(self, name)) for name in _SPACES}
        return {"seats": self.seats, **spaces, **self.facts}

    @classmethod
    def saved_in(cls, checkpoint: Checkpoint, prefix: str = LOOKUP) -> Self:
        tables = {n: array for n, array in checkpoint.weights().items() if n.startswith(prefix)}
        manifest = checkpoint.manifest
        with checkpoint.interpreting():
            seen, taken = (space_from_json(manifest[name]) for name in _SPACES)
        facts = {name: part for name, part in manifest.items() if name not in _RUNS_OWN}
        return cls(seen, taken, manifest["seats"], tables, facts)
