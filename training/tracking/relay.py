"""A run's side of its trackers. It waits for none of them until it has ended."""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from pathlib import Path
from typing import Self

from rlbuf.core.errors import InputError, RunError
from rlbuf.core.notes import note
from rlbuf.envs import user_code
from rlbuf.envs.subprocesses import Child

from ..callbacks import Callback
from ..saved.checkpoints import Checkpoint
from ..saved.directory import TRACKERS
from ..saved.named_files import shortened
from ..spec.model import Spec
from .services import SERVICES, Ending, Order

LAST_SECONDS = 20.0
"""The longest that an ended run waits for a tracker that makes no headway."""
# A sender tries again by itself, and nobody has asked it to tell the libraries' makers anything.
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true", "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true",
}  # fmt: skip


class _Sender:
    def __init__(self, order: Order) -> None:
        self.name, self.problems, self.heard_at = order.service, deque[str](), 0.0
        self.is_done = False
        path = [folder for folder in sys.path if folder not in user_code.added_folders]
        self.child = Child(
            f"{__package__}.sender:serve", path, lambda how: RunError(f"it ended with {how}"),
            log=Path(os.devnull), variables=_DEFAULTS | dict(os.environ),
        )  # fmt: skip
        self.child.send(order)
        self.thread = threading.Thread(target=self._listen, daemon=True)
        self.thread.start()

    def _hear(self, problem: str | None) -> None:
        if problem is None:
            self.heard_at = time.monotonic()
        else:
            self.problems.append(problem)

    def _listen(self) -> None:
        try:
            self.is_done = self.child.receive(self._hear)
        except RunError as error:
            self.problems.append(str(error))


class Trackers(Callback):
    """Each has a process that reads the run's directory, and sends what is new."""

    is_over = False
    """Whether the run has finished, and is not just paused."""

    def __init__(self, spec: Spec, path: Path) -> None:
        self._path, self._told, self._senders = path, set[str](), list[_Sender]()
        if names := [name for name in SERVICES if getattr(spec.log, name)]:
            (path / TRACKERS).mkdir(exist_ok=True)
            values = shortened(spec.to_dict())
            self._senders += (_Sender(Order(name, path.absolute(), values)) for name in names)

    def on_checkpoint(self, step: int, path: Path) -> None:
        for sender in self._senders:
            if sender.problems and sender.name not in self._told:
                self._told.add(sender.name)
                note(f"log.{sender.name}: {sender.problems[0]}. It will be tried again.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        files: list[Path] = []
        with contextlib.suppress(InputError):
            files = Checkpoint.best_of(self._path).policy_files() if self._senders else []
        ending = Ending("failed" if kind else "finished" if self.is_over else "paused", files)
        ended_at = time.monotonic()
        for sender in self._senders:
            sender.child.send(ending)
        for sender in self._senders:
            try:
                while (
                    sender.thread.is_alive()
                    and time.monotonic() < max(ended_at, sender.heard_at) + LAST_SECONDS
                ):
                    sender.thread.join(0.1)
            finally:
                problems = list(sender.problems)
                sender.child.kill()
                sender.thread.join()
                sender.child.close(0)
            if not sender.is_done:
                cause = problems[-1] if problems else "it does not answer"
                note(f"log.{sender.name} lacks some of this run: {cause}. Resuming sends the rest.")
