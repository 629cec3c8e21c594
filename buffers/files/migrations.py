"""Upgrading a buffer's state of format 1, as it is read. A run's migrations use this too."""

from ..data import State


def upgrade_sampler(described: State) -> None:
    """Spells out the defaults that a sampler had before it had these settings."""
    if described.keys() >= {"alpha", "reset_every"} or described["kind"] == "lap":
        described.setdefault("reset_every", 0)
        described.setdefault("correct", False)


def upgrade_state(state: State) -> None:
    upgrade_sampler(state["sampler"])
    if "reset_every" in state["sampler"] and state.get("priorities"):
        state["priorities"].setdefault("updates", 0)
