"""Upgrading a buffer's state of format 1, as it is read. A run's migrations use this too."""

from rlbuf.core.data import State

_SAMPLERS: dict[str, State] = {
    "prioritized": {"beta": 0.4},
    "rank": {"beta": 0.5},
    "pser": {"alpha": 0.5, "beta": 0.5, "eta": 0.7},
    "lap": {"reset_every": 0, "correct": False},
    "top_k": {"correct": False},
}


def upgrade_sampler(described: State) -> None:
    """Spells out the defaults of its day. A user's subclass of `lap` is known by its settings."""
    kind = "lap" if described.keys() >= {"alpha", "reset_every"} else described["kind"]
    for name, value in _SAMPLERS.get(kind, {}).items():
        described.setdefault(name, value)


def upgrade_state(state: State) -> None:
    upgrade_sampler(state["sampler"])
    if "reset_every" in state["sampler"] and state.get("priorities"):
        state["priorities"].setdefault("updates", 0)
