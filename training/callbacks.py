"""Hearing of a run from Python."""

from pathlib import Path
from typing import Any


class Callback:
    """Hears of a run from Python. A method that returns True pauses the run, which then saves."""

    def on_log(self, line: dict[str, Any]) -> bool | None:
        """A line of metrics.jsonl."""

    def on_eval(self, step: int, result: dict[str, Any]) -> bool | None:
        """What `rlbuf eval --json` would print for this step, and any `validation` score."""

    def on_validation(self, step: int, result: dict[str, Any]) -> bool | None:
        """The score on the validation episodes, which is the one to make decisions by."""

    def on_checkpoint(self, step: int, path: Path) -> bool | None:
        """The latest checkpoint has been written."""
