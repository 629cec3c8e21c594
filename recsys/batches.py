"""A log's parts as buffers, for users' own training loops."""

import os
import tempfile
from pathlib import Path
from typing import Any

from rlbuf.buffers import Buffer
from rlbuf.core.errors import InputError, called_from_python
from rlbuf.core.notes import hearing_notes
from rlbuf.training.run.resolve import resolve
from rlbuf.training.spec.source import SpecSource

from .logs.histories import Part
from .logs.prepared_log import withheld_from
from .task import LogTask


@called_from_python()
def log_buffers(
    path: str | os.PathLike[str],
    *,
    sampler: str | dict[str, object] = "uniform",
    n_step: int = 1,
    gamma: float = 0.99,
    seed: int = 0,
    **data: Any,
) -> dict[str, Buffer]:
    """The `train`, `validation` and `test` frames of a log. `data` are a spec's `data` settings.

    Each buffer's `notes["item_ids"]` gives the log's own id for each item number.
    """
    values = {
        "seed": seed,
        "data": {"kind": LogTask.kind, "path": os.fspath(path), **data},
        "agent": {"kind": "bc", "gamma": gamma},
        "buffer": {"sampler": sampler, "n_step": n_step},
    }
    source, buffers = SpecSource(values, "log_buffers", Path.cwd()), {}
    with source.locating(), hearing_notes(lambda text: None):  # the findings are in the notes
        if not LogTask.takes(Path(path)):
            raise InputError(f"{path} is a saved buffer, not a log. Use Buffer.load.")
        task = LogTask(resolve(source))
        task.open(None)
        notes = {"item_ids": task.items.ids.tolist(), "findings": task.histories.findings}
        for part in Part:
            buffer = buffers[part.name.lower()] = task.buffer_of(part, Path(tempfile.gettempdir()))
            buffer.withheld, buffer.notes = withheld_from(task.settings), dict(notes)
    return buffers
