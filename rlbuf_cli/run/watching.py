"""How a run reports to whoever is watching it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .trainer import Trainer


class Watcher:
    """This base shows nothing."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def working(self, task: str, share: float) -> None:
        """How far a long task before the training has come."""

    def tick(self, trainer: Trainer, activity: str = "") -> None:
        """Called very often."""
