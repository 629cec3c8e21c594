"""How a run reports to whoever is watching it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .trainer import Trainer


class Callback:
    """Hears of a run from Python. A method that returns True pauses the run, which then saves."""

    def on_log(self, line: dict[str, Any]) -> bool | None:
        """A line of metrics.jsonl."""

    def on_eval(self, step: int, result: dict[str, Any]) -> bool | None:
        """What `rlbuf eval --json` would print for this step."""

    def on_checkpoint(self, step: int, path: Path) -> bool | None:
        """The latest checkpoint has been written."""


class Watcher:
    """This base shows nothing."""

    callbacks: Sequence[Callback] = ()

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def working(self, task: str, share: float) -> None:
        """How far a long task before the training has come."""

    def tick(self, trainer: Trainer, activity: str = "") -> None:
        """Called very often."""
