"""A copy of the metrics for TensorBoard."""

from pathlib import Path
from typing import Any

from rlbuf.core.extras import require

from ..callbacks import Callback

FOLDER = "tensorboard"


def check_installed() -> None:
    require("tensorboard", "tensorboard", "log.tensorboard")


class TensorBoard(Callback):
    def __init__(self, run: Path, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Whatever a killed run wrote after its checkpoint is hidden, as it is about to be repeated.
        self._writer: Any = SummaryWriter(str(run / FOLDER), purge_step=step + 1)

    def on_log(self, line: dict[str, object]) -> None:
        for key, value in line.items():
            if "/" in key and isinstance(value, int | float):
                self._writer.add_scalar(key, value, line["step"])

    def close(self) -> None:
        self._writer.close()
