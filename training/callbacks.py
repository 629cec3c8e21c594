"""Hearing of a run from Python."""

from pathlib import Path
from typing import Any


class Callback:
    """Hears of a run from Python. A method that returns True pauses the run, which then saves."""

    def on_start(self, run: Any) -> bool | None:
        """As it begins or is resumed. `run` has `agent`, `envs`, `spec`, `step` and `set`."""

    def on_episode(self, step: int, episode: dict[str, Any]) -> bool | None:
        """A training episode's `return` and `length`, and the keys of `log.info`."""

    def on_log(self, line: dict[str, Any]) -> bool | None:
        """A line of metrics.jsonl."""

    def on_eval(self, step: int, result: dict[str, Any]) -> bool | None:
        """What `rlbuf eval --json` would print for this step, and any `validation` score."""

    def on_validation(self, step: int, result: dict[str, Any]) -> bool | None:
        """The score on the validation episodes, which is the one to make decisions by."""

    def on_checkpoint(self, step: int, path: Path) -> bool | None:
        """The latest checkpoint has been written."""


EVENTS = [name for name in vars(Callback) if name.startswith("on_")]


def overrides(callback: object, event: str) -> bool:
    method = getattr(callback, event, None)
    return method is not None and getattr(method, "__func__", None) is not vars(Callback)[event]


class TensorBoard(Callback):
    """Writes a copy of the metrics."""

    def __init__(self, run: Path, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Whatever a killed run wrote after its checkpoint is hidden, as it is about to be repeated.
        self._writer: Any = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1)

    def on_log(self, line: dict[str, object]) -> None:
        for key, value in line.items():
            if "/" in key and isinstance(value, int | float):
                self._writer.add_scalar(key, value, line["step"])

    def close(self) -> None:
        self._writer.close()
