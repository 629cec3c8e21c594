"""What a run's directory says about its learning, read in time that barely grows with the run."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.buffers.files.archive import Archive
from rlbuf.buffers.files.rows import SavedRows
from rlbuf.core.data import Array, State
from rlbuf.core.data.nest import child_name
from rlbuf.core.errors import FormatError

from .checkpoints import Checkpoint
from .directory import BUFFER, METRICS

_FIRST_LINES, _METRICS_BYTES = 200, 500_000
_STRETCHES, _STRETCH_ROWS, _MAX_COLUMNS = 16, 128, 1024


@dataclass(frozen=True)
class Episodes:
    steps: Array
    returns: Array
    lengths: Array

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, chosen: Array | slice) -> "Episodes":
        return Episodes(self.steps[chosen], self.returns[chosen], self.lengths[chosen])

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    def lead_over(self, other: "Episodes") -> float:
        """How much higher their mean return is, in standard errors."""
        variance = sum(part.returns.var(ddof=1) / len(part) for part in (self, other))
        return float((self.mean - other.mean) / (np.sqrt(variance) + 1e-12))


def leaves_of(space: State, name: str) -> Iterator[tuple[str, str, State]]:
    """The field's name, kind and description, for each leaf of a space as a manifest has it."""
    ((kind, body),) = space.items()
    if kind not in ("dict", "tuple"):
        yield name, kind, body
        return
    for key, part in body if kind == "dict" else enumerate(body):
        yield from leaves_of(part, child_name(name, key))


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    """Every whole line of losses or scores. Of very many episodes, the first and an even share."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        stride = path.stat().st_size // _METRICS_BYTES + 1
        for number, text in enumerate(file):
            is_sampled = number < _FIRST_LINES or not number % stride
            if is_sampled or b'"time/' in text or b'"eval/' in text:
                with contextlib.suppress(ValueError):
                    if isinstance(line := json.loads(text), dict) and "step" in line:
                        yield line


def _rows(path: Path) -> dict[str, Array]:
    """Every reward and ending; and of the other small fields, some stretches of rows."""
    with contextlib.suppress(OSError, FormatError), Archive(path) as archive:
        saved = SavedRows(archive)
        if saved.count:
            starts = np.linspace(0, max(saved.count - _STRETCH_ROWS, 0), _STRETCHES, dtype=int)
            chosen = np.unique(starts[:, None] + np.arange(min(_STRETCH_ROWS, saved.count)))
            small = (f.name for f in saved.fields if 0 < np.prod(f.shape) <= _MAX_COLUMNS)
            rows = {name: archive.take(name, chosen).reshape(len(chosen), -1) for name in small}
            whole = ("reward", "terminated", "truncated")
            return rows | {f"all/{name}": archive.read(name) for name in whole}
    return {}


class Evidence:
    """A file that is missing or damaged gives none. The first seat stands for them all.

    Settings are read by name: a `Spec` would take the run's code, which `inspect` never imports.
    """

    def __init__(self, latest: Checkpoint) -> None:
        self.path, self.manifest = latest.folder.parent, latest.manifest
        self.setting, self.planned = latest.source().get, latest.planned_steps()
        self.step: int = self.manifest["step"]
        self.num_envs: int = self.setting("env", "num_envs") or 1
        is_opposed = self.manifest.get("game", {}).get("is_opposed")
        self.is_contest = bool(self.manifest["seats"] > 1 or is_opposed)
        self.rows = _rows(self.path / BUFFER)
        self._lines = [line for line in _lines(self.path / METRICS) if line["step"] <= self.step]
        steps, returns = self.curve("episode/return")
        self.episodes = Episodes(steps, returns, self.curve("episode/length", "episode/return")[1])

    def curve(self, key: str, where: str | None = None) -> tuple[Array, Array]:
        """Its steps and its values."""
        found = [line for line in self._lines if line.get(where or key) is not None]
        points = np.array([(line["step"], line.get(key)) for line in found], float).reshape(-1, 2)
        return points[:, 0], points[:, 1]

    def during(self, start: float, stop: float = 1.0) -> Episodes:
        """The episodes that ended between these shares of the steps so far."""
        shares = self.episodes.steps / self.step
        return self.episodes[(shares > start) & (shares <= stop)]

    def space(self, role: str) -> State:
        space: State = self.manifest[f"{role}_space"]
        return space["tuple"][0] if self.manifest["seats"] > 1 else space
