"""What a study's subprocesses do: check specs, or train one run."""

import time
from pathlib import Path
from typing import Any

from rlbuf.envs.errors import describe

from ..errors import InputError, RunError
from ..remote.child import Parent
from ..remote.luggage import Values
from ..run import session
from ..run.checkpoints import relocate
from ..run.trainer import Trainer
from ..run.watching import Callback, Watcher
from ..spec.draft import Draft
from .provenance import Recorder
from .records import has_begun

NEWS_SECONDS = 0.5


class _Notes(Watcher):
    def __init__(self, parent: Parent) -> None:
        self.parent = parent

    def note(self, text: str) -> None:
        self.parent.tell({"note": text})


class _Reporter(_Notes, Callback):
    def __init__(self, parent: Parent, metric: str, code: Recorder) -> None:
        super().__init__(parent)
        self.callbacks, self._key, self._code = [self], f"eval/validation_{metric}", code
        self.is_under_way, self._due = False, 0.0

    def tick(self, trainer: Trainer, activity: str = "") -> None:
        if not self.is_under_way or activity:
            self.is_under_way = True
            self._code.update()
        if (now := time.monotonic()) >= self._due:
            self._due = now + NEWS_SECONDS
            self.parent.tell({"step": trainer.at.step})

    def on_log(self, line: dict[str, Any]) -> None:
        if line.get(self._key) is not None:
            self.parent.tell({"step": line["step"], "validation": line[self._key]})


def check(parent: Parent) -> None:
    """Answers each draft with its resolved spec, or with what is wrong with it."""
    while True:
        draft = parent.receive()
        try:
            spec, is_scored = session.check(draft, _Notes(parent))
            if not is_scored:
                cure = "Hold some rows out with data.split" if spec.on_log else "Name an env"
                raise draft.error(("data",), f"this run would get no score. {cure}.")
            parent.answer(spec.to_dict())
        except InputError as error:
            parent.fail(error)


def train(parent: Parent, values: Values, folder: Path) -> None:
    """Goes on from the folder's checkpoint. Only a run with nothing to lose starts again."""
    is_new = not has_begun(folder)
    reporter = _Reporter(parent, values["eval"]["metric"], Recorder(folder, is_new))
    if is_new:
        session.start(Draft(values, values["name"], Path.cwd()), folder, True, watcher=reporter)
        return
    try:
        relocate(folder, values)
        session.resume(folder, trust=True, watcher=reporter)
    except Exception as error:
        if reporter.is_under_way:
            raise
        cause = str(error) if isinstance(error, InputError | RunError) else describe(error)
        raise RunError(
            f"it cannot be resumed, and is left as it is: {cause.rstrip('.')}. "
            f"To start it again instead, delete {folder}."
        ) from error
