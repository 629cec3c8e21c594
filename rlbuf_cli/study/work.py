"""What a study's subprocesses do: check specs, or train one run."""

import contextlib
import time
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..remote.child import Parent
from ..remote.luggage import Values
from ..run import session
from ..run.checkpoints import relocate
from ..run.trainer import Trainer
from ..run.watching import Callback, Watcher
from ..spec.draft import Draft

NEWS_SECONDS = 0.5


class _Reporter(Watcher, Callback):
    def __init__(self, parent: Parent, metric: str = "") -> None:
        self.parent, self.callbacks, self._key = parent, [self], f"eval/validation_{metric}"
        self._due = 0.0

    def note(self, text: str) -> None:
        self.parent.tell({"note": text})

    def tick(self, trainer: Trainer, activity: str = "") -> None:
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
            spec, is_scored = session.check(draft, _Reporter(parent))
            if not is_scored:
                cure = "Hold some rows out with data.split" if spec.on_log else "Name an env"
                raise draft.error(("data",), f"this run would get no score. {cure}.")
            parent.answer(spec.to_dict())
        except InputError as error:
            parent.fail(error)


def train(parent: Parent, values: Values, folder: Path) -> None:
    """Goes on from the folder's checkpoint. Without a whole one, the same run starts again."""
    reporter = _Reporter(parent, values["eval"]["metric"])
    with contextlib.suppress(InputError):
        relocate(folder, values)
        session.resume(folder, trust=True, watcher=reporter)
        return
    session.start(Draft(values, values["name"], Path.cwd()), folder, True, watcher=reporter)
