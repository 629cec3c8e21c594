"""Running jobs side by side, each in a fresh subprocess, here or on a cluster's workers."""

import contextlib
import contextvars
import os
import pickle
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, TypedDict, TypeVar

from rlbuf.buffers.files.archive import move_onto
from rlbuf.core import privacy
from rlbuf.core.errors import InputError, RunError
from rlbuf.core.machine import usable_cores
from rlbuf.core.notes import note

from ..cluster import dask_worker
from ..cluster.code_bundle import CodeBundle, pack_folder, portable, unpack
from ..cluster.connection import Cluster, Dask
from ..cluster.supervised import Cancelled, Supervised
from ..run.process import StopRequest, deferring_signals
from ..saved.checkpoints import relocate
from ..saved.directory import LATEST, MANIFEST
from ..spec.sections import Mapped
from ..tracking.services import SERVICES
from .provenance import disown
from .records import FAILURE, Record
from .results import Trial

T = TypeVar("T")
_TRAIN = f"{__package__}.work:train"


class News(TypedDict, total=False):
    """From a run under way."""

    step: int
    share: float
    validation: float
    note: str


@dataclass
class Job:
    """One run. The thread that minds it updates it, and the display reads it."""

    values: Mapped
    bundle: CodeBundle
    folder: Path
    should_stop: Callable[[int, float], bool] = lambda step, validation: False
    """Hears of each score on the validation cases."""
    state: Literal["waiting", "running", "done", "reused", "failed", "stopped"] = "waiting"
    step: int = 0
    _share: float = 0.0
    pruned_at: float | None = None
    """The score after which it was told to stop."""
    record: Record | None = None

    def __post_init__(self) -> None:
        """A tracker groups it with the other runs of its variant."""
        group, log = "/".join(self.folder.resolve().parts[-3:-1]), dict(self.values["log"])
        for name in filter(log.get, SERVICES):
            log[name] = log[name] | {"group": log[name]["group"] or group}
        self.values = self.values | {"log": log}

    def hear(self, news: News) -> None:
        self.state = "running" if self.state == "waiting" else self.state
        self.step, self._share = news.get("step", self.step), news.get("share", self._share)
        if "note" in news:
            note(news["note"])
        is_judged = "validation" in news and self.state == "running" and self.pruned_at is None
        if is_judged and self.should_stop(self.step, news["validation"]):
            self.pruned_at = news["validation"]

    @property
    def share(self) -> float:
        return self._share if self.state in ("waiting", "running") else 1.0


class Display(Protocol):
    """Is shown the work a few times a second, and stops drawing when a batch of runs has ended."""

    def show_runs(self, variants: Mapping[str, Sequence[Job]]) -> None: ...

    def show_trials(
        self, total: int, ended: Mapping[int, Trial], jobs: Mapping[int, Job]
    ) -> None: ...

    def stop_drawing(self) -> None: ...


@dataclass(eq=False)
class Stopped(Exception):
    """By a signal. The same study goes on from what `out` holds."""

    out: Path
    signal: int


def _update(folder: Path, arrived: Path) -> None:
    """File by file and in a checkpoint's own order, so that a kill still leaves a whole run."""
    old, new = (
        {file.relative_to(root) for file in root.rglob("*") if file.is_file()}
        for root in (folder, arrived)
    )
    for name in sorted(new, key=lambda name: (name.name == MANIFEST, name.parts[0] == LATEST)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        move_onto(arrived / name, folder / name)
    for name in old - new:
        if name.with_name(MANIFEST) in new:
            (folder / name).unlink()  # of an earlier checkpoint
    shutil.rmtree(arrived)


class Runner:
    def __init__(self, cluster: Cluster | None, at_once: int | None, display: Display) -> None:
        self.cluster, self.at_once, self.display = cluster, at_once, display
        self.stop = StopRequest()
        self._sent: dict[CodeBundle, Dask] = {}
        self._sending = threading.Lock()
        self._is_over = False

    def slots(self, threads: int) -> int:
        """How many runs of so many threads fit at once."""
        total = usable_cores() if self.cluster is None else sum(self.cluster.workers().values())
        return max(1, total // threads)

    @property
    def is_stopping(self) -> bool:
        return self._is_over or self.stop.signal is not None

    def each(
        self, work: Callable[[T], None], items: Iterable[T], at_once: int, show: Callable[[], None]
    ) -> None:
        """Do the work in threads, and call `show` now and then. A signal stops the runs."""
        with deferring_signals(self.stop), futures.ThreadPoolExecutor(at_once) as pool:
            pending = {pool.submit(contextvars.copy_context().run, work, item) for item in items}
            try:
                while pending:
                    done, pending = futures.wait(pending, 0.25, futures.FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    if pending and self.cluster is not None and not self.cluster.workers():
                        note("The cluster has no workers left. Waiting for one.")
                    if pending and self.stop.signal is not None:
                        note("Saving the runs under way. A second Ctrl-C ends them at once.")
                    show()
            except BaseException:
                self._is_over = True
                raise
        self.display.stop_drawing()

    def raise_if_stopped(self, out: Path) -> None:
        if self.stop.signal is not None:
            raise Stopped(out, self.stop.signal)

    def run(self, job: Job) -> None:
        """Unless it has been done already."""
        privacy.restrict(job.folder)
        if (record := Record(job.folder)).is_finished:
            job.record, job.state = record, "reused" if record.problem is None else "failed"
            return
        if self.is_stopping:
            return
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / FAILURE).unlink(missing_ok=True)
        try:
            problem = self._run_there(job, self.cluster) if self.cluster else self._run_here(job)
        except Cancelled:
            job.state = "stopped"
            return
        finally:
            if job.bundle.has_changed:
                disown(job.folder)
        if problem is not None:
            (job.folder / FAILURE).write_text(problem, "utf-8", "replace")
        job.record = Record(job.folder)
        job.state = "failed" if job.record.problem else "done"

    def _is_cancelled(self, job: Job) -> bool:
        return job.pruned_at is not None or self.is_stopping

    def _run_here(self, job: Job) -> str | None:
        child = Supervised(
            _TRAIN, job.values, job.folder, job.bundle.folder, None,
            cancelled=lambda: self._is_cancelled(job), log=job.folder / dask_worker.OUTPUT,
        )  # fmt: skip
        return child.failure(job.hear, lambda: self._is_over)

    def _run_there(self, job: Job, cluster: Cluster) -> str | None:
        topic = f"rlbuf-{secrets.token_hex(8)}"
        with self._sending:  # once, and as a task, which Dask can repeat if its worker is lost
            if job.bundle not in self._sent:
                self._sent[job.bundle] = cluster.submit(bytes, job.bundle.pack())
        context = contextvars.copy_context()  # for notes, which come in a thread of Dask's
        with cluster.watching():
            cluster.client.subscribe_topic(topic, lambda event: context.run(job.hear, event[1]))
        future = cluster.submit(
            dask_worker.train, cluster.version, topic, _TRAIN,
            pickle.dumps(job.bundle.addressed(job.values)), self._sent[job.bundle],
            pack_folder(job.folder),
            *(portable(os.path.abspath(path)) for path in (".", job.folder, job.bundle.folder)),
        )  # fmt: skip
        while not future.done():
            with cluster.watching():
                if self._is_cancelled(job):
                    future.cancel()
                    raise Cancelled
            time.sleep(0.05)
        try:
            with cluster.watching():
                packed, problem = future.result()
        except RunError:
            raise
        except Exception as error:  # as when it has been the end of several workers
            return f"{type(error).__name__}: {error}"
        arrived = job.folder.with_name(f".{job.folder.name}.partial")
        shutil.rmtree(arrived, ignore_errors=True)
        unpack(packed, arrived)
        with contextlib.suppress(InputError):  # it may have failed before its first checkpoint
            relocate(arrived, job.values)
        _update(job.folder, arrived)
        return None if problem is None else str(problem)
