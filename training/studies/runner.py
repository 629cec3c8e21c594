"""Running jobs side by side, each in a fresh subprocess, here or on a cluster's workers."""

import contextlib
import os
import pickle
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from ..cluster import code_bundle as luggage
from ..cluster import dask_worker as tasks
from ..cluster.child import Cancelled, Child
from ..cluster.code_bundle import CodeBundle, Values
from ..cluster.connection import Cluster
from ..errors import InputError, RunError
from ..interrupts import StopRequest, deferring_signals
from ..saved.checkpoints import length_of, relocate
from ..saved.directory import LATEST, MANIFEST, lock
from . import files
from .provenance import Auditor
from .records import FAILURE, Record, has_begun

T = TypeVar("T")
MAX_SUBMITTED = 256


@dataclass
class Job:
    """One run. The thread that minds it updates it, and the display reads it."""

    values: Values
    luggage: CodeBundle
    folder: Path
    state: Literal["waiting", "running", "done", "reused", "failed", "stopped"] = "waiting"
    step: int = 0
    record: Record | None = None
    should_stop: Callable[[int, float], bool] = field(default=lambda step, validation: False)
    """Hears of each score on the validation cases."""

    @property
    def share(self) -> float:
        is_open = self.state in ("waiting", "running")
        return min(self.step / length_of(self.values), 1) if is_open else 1.0


@contextlib.contextmanager
def holding(out: Path, names: Iterable[str]) -> Iterator[None]:
    """The study's folder, made and locked, for writing the files of these names."""
    files.claim(out, names)
    try:
        out.mkdir(parents=True, exist_ok=True)
        file = open(out / ".lock", "ab")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot write the folder {out}: {error.strerror}.") from None
    with file:
        if not lock(file):
            raise InputError(f"another process is working in {out}. Wait for it, or stop it.")
        yield


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _update(folder: Path, arrived: Path) -> None:
    """File by file and in a checkpoint's own order, so that a kill still leaves a whole run."""
    old, new = (
        {file.relative_to(root) for file in root.rglob("*") if file.is_file()}
        for root in (folder, arrived)
    )
    for name in sorted(new, key=lambda name: (name.name == MANIFEST, name.parts[0] == LATEST)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (arrived / name).replace(folder / name)
    for name in old - new:
        if name.with_name(MANIFEST) in new:
            (folder / name).unlink()  # of an earlier checkpoint
    shutil.rmtree(arrived)


class Runner:
    def __init__(self, cluster: Cluster | None, note: Callable[[str], None]) -> None:
        self.cluster, self.note, self.stop = cluster, note, StopRequest()
        self._sent: dict[CodeBundle, Any] = {}
        self._sending = threading.Lock()
        self._is_over = False
        self._auditor = Auditor()

    def slots(self, threads: int) -> int:
        """How many runs of so many threads fit at once."""
        total = _cores() if self.cluster is None else sum(self.cluster.workers().values())
        return max(1, total // threads)

    @property
    def is_stopping(self) -> bool:
        return self._is_over or self.stop.signal is not None

    def each(
        self, work: Callable[[T], None], items: Iterable[T], at_once: int, show: Callable[[], None]
    ) -> None:
        """Do the work in threads, and call `show` now and then. A signal stops the runs."""
        with deferring_signals(self.stop), futures.ThreadPoolExecutor(at_once) as pool:
            pending = {pool.submit(work, item) for item in items}
            try:
                while pending:
                    done, pending = futures.wait(pending, 0.25, futures.FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    if pending and self.cluster is not None and not self.cluster.workers():
                        self.note("The cluster has no workers left. Waiting for one.")
                    if pending and self.stop.signal is not None:
                        self.note("Saving the runs under way. A second Ctrl-C ends them at once.")
                    show()
            except BaseException:
                self._is_over = True
                raise

    def note_other_code(self, folder: Path) -> None:
        if has_begun(folder) and (doubt := self._auditor.doubt(folder)):
            self.note(doubt)

    def run(self, job: Job) -> None:
        """Unless it has been done already."""
        self.note_other_code(job.folder)
        if (record := Record.read(job.folder)).is_finished:
            job.record, job.state = record, "reused" if record.problem is None else "failed"
            return
        if self.is_stopping:
            return
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / FAILURE).unlink(missing_ok=True)
        is_pruned = False

        def hear(news: dict[str, Any]) -> None:
            nonlocal is_pruned
            if job.state == "waiting":
                job.state = "running"
            job.step = news.get("step", job.step)
            if "note" in news:
                self.note(news["note"])
            if "validation" in news and job.state == "running" and not is_pruned:
                is_pruned = job.should_stop(news["step"], news["validation"])

        try:
            place = self._run_here if self.cluster is None else self._run_there
            problem = place(job, hear, lambda: is_pruned or self.is_stopping)
        except Cancelled:
            job.state = "stopped"
            return
        if problem is not None:
            (job.folder / FAILURE).write_text(problem, "utf-8", "replace")
        job.record = Record.read(job.folder)
        job.state = "stopped" if is_pruned else "failed" if job.record.problem else "done"

    def _run_here(
        self, job: Job, hear: Callable[[Any], None], cancelled: Callable[[], bool]
    ) -> str | None:
        log = job.folder / tasks.OUTPUT
        child = Child("rlbuf.training.studies.work:train", job.values, job.folder, log=log)
        try:
            child.result(hear, cancelled)
        except (InputError, RunError) as error:
            return str(error)
        finally:
            child.close(lambda: self._is_over)
        return None

    def _run_there(
        self, job: Job, hear: Callable[[Any], None], cancelled: Callable[[], bool]
    ) -> str | None:
        cluster, topic = self.cluster, f"rlbuf-{secrets.token_hex(8)}"
        assert cluster is not None
        with self._sending:  # once, and as a task, which Dask can repeat if its worker is lost
            if job.luggage not in self._sent:
                self._sent[job.luggage] = cluster.submit(bytes, job.luggage.pack())
        with cluster.watching():
            cluster.client.subscribe_topic(topic, lambda event: hear(event[1]))
        future = cluster.submit(
            tasks.train, cluster.version, topic, pickle.dumps(job.values), os.getcwd(),
            self._sent[job.luggage], luggage.pack_folder(job.folder), str(job.folder),
        )  # fmt: skip
        while not future.done():
            with cluster.watching():
                if cancelled():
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
        luggage.unpack(packed, arrived)
        with contextlib.suppress(InputError):  # it may have failed before its first checkpoint
            relocate(arrived, job.values)
        _update(job.folder, arrived)
        return None if problem is None else str(problem)
