"""A log's parts as buffers, for users' own training loops."""

import os
import tempfile
from pathlib import Path
from typing import Any

from rlbuf.buffers import Buffer
from rlbuf.envs.logs.histories import Part

from ..errors import InputError
from ..run.from_data import log_buffer
from ..run.watching import Watcher
from ..spec.draft import Draft
from ..spec.resolve import resolve
from . import loading


def log_buffers(
    path: str | os.PathLike[str],
    *,
    sampler: str | dict[str, Any] = "uniform",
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
        "data": {"path": os.fspath(path), **data},
        "agent": {"kind": "bc", "gamma": gamma},
        "buffer": {"sampler": sampler, "n_step": n_step},
    }
    draft = Draft(values, "log_buffers", Path.cwd())
    spec = resolve(draft)
    if not spec.on_log:
        raise InputError(f"{path} is a saved buffer, not a log. Use Buffer.load.")
    histories, _ = loading.load(spec, draft, Watcher())
    notes = {"item_ids": histories.item_ids.tolist(), "findings": histories.findings}
    buffers = {}
    for part in Part:
        buffer = log_buffer(spec, draft, histories, part, Path(tempfile.gettempdir()))
        buffer.notes, buffers[part.name.lower()] = dict(notes), buffer
    return buffers
