"""The process that sends a run's metrics to one tracker, as they are written."""

import contextlib
import json
import os
import re
import threading
from typing import Any

import filelock
from platformdirs import user_cache_path

from rlbuf.envs.subprocesses import Parent

from ..saved import outputs
from ..saved.directory import METRICS, TRACKERS
from .services import SERVICES, UNSENT, Ending, Line, Order, Service

POLL_SECONDS, RETRY_SECONDS = 1.0, 15.0
MOST_EPISODES = 2000
"""Of those that have ended since the last sending. More are thinned out evenly."""
_BYTES_AT_ONCE, _LAST_TRIES = 1 << 24, 3


def _without_keys(error: Exception) -> str:
    text = re.sub(r"//[^/\s]*@", "//", f"{type(error).__name__}: {error}".partition("\n")[0])
    for name, value in os.environ.items():
        if re.fullmatch(r"(WANDB|MLFLOW|DATABRICKS)_.*(KEY|TOKEN|PASSWORD)", name) and value:
            text = text.replace(value, name)
    return text[:300].rstrip(".")


def _in_turn(order: Order) -> contextlib.AbstractContextManager[object]:
    """A study's runs start together, and would each make the same local store."""
    store = order.settings.get("tracking_uri") or os.environ.get("MLFLOW_TRACKING_URI", "")
    if order.service != "mlflow" or store.startswith(("http", "databricks")):
        return contextlib.nullcontext()
    return filelock.FileLock(user_cache_path("rlbuf", ensure_exists=True) / "mlflow.lock")


class _Feed:
    def __init__(self, order: Order, parent: Parent) -> None:
        self._order, self._parent = order, parent
        self._file = order.run / TRACKERS / f"{order.service}.json"
        self._kept: dict[str, Any] = {"folder": os.getcwd(), "sent": UNSENT}
        """The tracked run's `id`, and the place of the last line that it is sure to have."""
        with contextlib.suppress(OSError, ValueError):
            self._kept |= json.loads(self._file.read_bytes())
        with contextlib.suppress(OSError):  # where a local store lies, if its path is relative
            os.chdir(self._kept["folder"])
        self._service: Service | None = None
        self._offset, self._place = 0, UNSENT
        """Of the last line that was read. A place is a step, and a count of that step's lines."""

    def _keep(self, **facts: object) -> None:
        self._kept |= facts
        outputs.write(self._file, json.dumps(self._kept))

    def _new_lines(self) -> tuple[list[Line], int]:
        with open(self._order.run / METRICS, "rb") as file:
            file.seek(self._offset)
            text = file.read(_BYTES_AT_ONCE).rpartition(b"\n")[0]
        texts = text.splitlines()
        stride, lines = len(texts) // MOST_EPISODES + 1, []
        for at, own in enumerate(texts):
            if not at % stride or re.search(rb'"(time/|eval/|changes")', own):
                with contextlib.suppress(ValueError):
                    lines.append(json.loads(own))
        return lines, len(text) + bool(text)

    def tries(self, ending: Ending | None) -> bool:
        try:
            self._send(ending)
        except Exception as error:
            self._parent.tell(_without_keys(error))
            return False
        return True

    def _send(self, ending: Ending | None) -> None:
        if self._service is None:
            kind = SERVICES[self._order.service]
            with _in_turn(self._order):
                self._service = kind(self._order, self._kept.get("id"), self._keep)
        while True:
            self._parent.tell(None)
            (lines, size), place, fresh = self._new_lines(), self._place, []
            for line in lines:
                place = [line["step"], 1 + place[1] if line["step"] == place[0] else 1]
                if place > self._kept["sent"]:
                    fresh.append(line)
            self._service.send(fresh)
            self._offset, self._place = self._offset + size, place
            if fresh and self._service.confirms:
                self._keep(sent=place)
            if not (ending and size):
                break
        if ending:
            self._service.end(ending)
            self._keep(sent=max(self._place, self._kept["sent"]))


def serve(parent: Parent) -> None:
    """Answers whether all was sent. Its news are problems, and None for headway."""
    order: Order = next(parent.requests)
    endings: list[Ending] = []

    def listen() -> None:
        endings.append(next(parent.requests, Ending("killed", [])))
        if endings[0].status == "killed":  # so nobody is left to end it, if the tracker hangs
            threading.Timer(RETRY_SECONDS, os._exit, [1]).start()

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    # The sender of a run that was killed may still be at work.
    with filelock.FileLock(order.run / TRACKERS / f"{order.service}.lock"):
        feed = _Feed(order, parent)
        while not endings:
            listener.join(POLL_SECONDS if feed.tries(None) else RETRY_SECONDS)
        parent.answer(any(feed.tries(endings[0]) for _ in range(_LAST_TRIES)))
