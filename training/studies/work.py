"""What a study's subprocesses do: check specs, or train one run."""

import time
from pathlib import Path

from rlbuf.core import privacy
from rlbuf.core.errors import InputError, RunError, describe, sentence
from rlbuf.envs.subprocesses import Parent

from ..callbacks import Callback
from ..cluster.code_bundle import roots_of
from ..cluster.footprint import Footprint, Usage
from ..cluster.rehearsal import rehearse
from ..run import session
from ..run.resolve import resolve
from ..run.run import Run
from ..saved.checkpoints import relocate
from ..spec.sections import Mapped
from ..spec.source import SpecSource
from .provenance import Recorder
from .records import has_begun
from .runner import News

NEWS_SECONDS = 0.5


class _Reporter(Callback):
    def __init__(self, parent: Parent, metric: str, code: Recorder) -> None:
        self.parent, self._key, self._code = parent, f"eval/validation_{metric}", code
        self.is_under_way, self._due = False, 0.0

    def tick(self, run: Run, activity: str = "") -> None:
        if not self.is_under_way or activity:
            self.is_under_way = True
            self._code.update()
        if (now := time.monotonic()) >= self._due:
            self._due = now + NEWS_SECONDS
            self.parent.tell(News(step=run.at.step, share=run.share))

    def on_log(self, line: Mapped) -> None:
        if line.get(self._key) is not None:
            self.parent.tell(News(step=line["step"], validation=line[self._key]))


def checked(source: SpecSource, footprint: Footprint, rehearses: bool) -> tuple[Mapped, Usage]:
    spec = session.check(source)
    if rehearses:
        rehearse(spec)
    values = spec.to_dict()
    return values, footprint.usage(roots_of(values))


def check(parent: Parent, rehearses: bool) -> None:
    """Answers each spec's source with what is `checked`, or with what is wrong with it."""
    footprint = Footprint()
    for source in parent.requests:
        try:
            parent.answer(checked(source, footprint, rehearses))
        except InputError as error:
            parent.fail(error)


@privacy.guarding()
def train(
    parent: Parent, values: Mapped, folder: Path, spec_folder: Path, root: Path | None
) -> None:
    """Goes on from the folder's checkpoint. Only a run with nothing to lose starts again."""
    is_new = not has_begun(folder)
    code = Recorder(folder, is_new, spec_folder, root)
    reporter = _Reporter(parent, values["eval"]["metric"], code)
    source = SpecSource(values, values["name"], Path.cwd())
    if values["env"].get("workers"):  # what those processes load is not seen from here
        rehearse(resolve(source))
    options = session.Options(callbacks=[reporter], watch=reporter.tick)
    if is_new:
        session.start(source, folder, True, options)
        return
    try:
        relocate(folder, values)
        session.resume(folder, (), True, options)
    except Exception as error:
        if reporter.is_under_way:
            raise
        cause = str(error) if isinstance(error, InputError | RunError) else describe(error)
        raise RunError(
            f"it cannot be resumed, and is left as it is: {sentence(cause)} "
            f"To start it again instead, delete {folder}."
        ) from error
