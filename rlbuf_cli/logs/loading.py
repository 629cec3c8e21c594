"""From the spec's `data` section to a prepared log, through the cache."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.buffers import FormatError
from rlbuf.buffers.files.archive import Archive, writing
from rlbuf.envs.errors import describe
from rlbuf.envs.logs import synthetic
from rlbuf.envs.logs.digests import digest_arrays
from rlbuf.envs.logs.embedding_files import read_embeddings
from rlbuf.envs.logs.frames import from_columns, to_frame
from rlbuf.envs.logs.histories import Histories
from rlbuf.envs.logs.preparing import Plan, prepare
from rlbuf.envs.logs.reading import Log, LogError, LogFormat, read_log
from rlbuf.envs.logs.reading.suspicions import SORTED_BY_ITEM, sorted_by_item

from ..digests import digest_of
from ..registry import entries
from ..run.watching import Watcher
from ..spec.draft import Draft
from ..spec.model import DataSpec, Spec
from ..spec.yaml_text import dotted

PREPARATION_VERSION = 2
"""Part of the cache's key. Raise it when reading or preparing starts to give other results."""


@contextlib.contextmanager
def blaming_data(draft: Draft, name: str = "path") -> Iterator[None]:
    try:
        yield
    except LogError as error:
        key = ("data", *(error.setting if name == "path" and error.setting else (name,)))
        raise draft.error(key, f"{dotted(key)}: {str(error).rstrip('.')}.") from None
    except OSError as error:
        message = f"data.{name}: cannot read {error.filename}: {error.strerror}."
        raise draft.error(("data", name), message) from None


def _data(spec: Spec) -> DataSpec:
    assert spec.data is not None
    return spec.data


def _pick(kind: Any, values: dict[str, Any]) -> Any:
    return kind(**{field.name: values[field.name] for field in dataclasses.fields(kind)})


def _plan(spec: Spec) -> Plan:
    data = _data(spec)
    seed = spec.seed if data.seed is None else data.seed
    plan: Plan = _pick(Plan, data.model_dump() | {"seed": seed * (data.split == "users")})
    return plan


def fingerprint(spec: Spec, draft: Draft) -> str:
    """Of the files' contents, not their places, and of the settings that shape the log."""
    data = _data(spec)
    parts = data.model_dump(exclude={"cache", "max_history"}) | {"seed": _plan(spec).seed}
    for name in ("path", "embeddings"):
        if parts[name] not in (None, synthetic.NAME):
            with blaming_data(draft, name):
                parts[name] = digest_of(getattr(data, name))
    whole = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    return f"{parts['path']!s:.8}{whole}"  # its start is the log's alone, which reports go by


def _cache_file(data: DataSpec, key: str) -> Path | None:
    if data.cache is False or data.path == synthetic.NAME:
        return None
    steps = [inspect.getsourcefile(entries("step")[name].factory) for name in data.prepare]
    if not all(source and os.path.isfile(source) for source in steps):
        return None  # nothing would tell us when such a step changes
    text = json.dumps([PREPARATION_VERSION, key, *(digest_of(str(source)) for source in steps)])
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rlbuf")
    folder = home if data.cache is True else Path(data.cache)
    return folder / f"log-{hashlib.sha256(text.encode()).hexdigest()[:24]}.npz"


def read(spec: Spec, draft: Draft, watcher: Watcher) -> Log:
    """The log, after the user's own steps."""
    data, extra = _data(spec), _plan(spec).columns()
    with blaming_data(draft):
        if data.path == synthetic.NAME:
            log = from_columns(synthetic.generate())
        else:
            progress = functools.partial(watcher.working, "reading the log")
            log = read_log(Path(data.path), _pick(LogFormat, data.model_dump()), extra, progress)
    for name in data.prepare:
        try:
            frame = entries("step")[name].factory(to_frame(log))
            findings = [f for f in log.findings if f["code"] != SORTED_BY_ITEM]
            log = from_columns(frame)
            log.findings = findings + sorted_by_item(log)  # a step may change the order
        except Exception as error:
            message = f"data.prepare: {name} failed: {describe(error)}."
            raise draft.error(("data", "prepare"), message) from error
    for name in extra:
        if name not in log.values:
            key = ("data", "reward" if name in (data.reward or ()) else "positive")
            raise draft.error(key, f"{dotted(key)}: the log has no column {name!r}.")
    return log


def load(spec: Spec, draft: Draft, watcher: Watcher) -> tuple[Histories, str]:
    """The prepared log, and its fingerprint."""
    data, key = _data(spec), fingerprint(spec, draft)
    cached, histories = _cache_file(data, key), None
    if cached is not None:
        with contextlib.suppress(OSError, FormatError, TypeError), Archive(cached) as archive:
            histories = Histories(**archive.state("log"))
    if histories is None:
        with blaming_data(draft, "embeddings"):
            progress = functools.partial(watcher.working, "reading the embeddings")
            given = read_embeddings(Path(data.embeddings), progress) if data.embeddings else None
        progress = functools.partial(watcher.working, "fitting embeddings")
        with blaming_data(draft), np.errstate(over="ignore"):
            histories = prepare(read(spec, draft, watcher), _plan(spec), given, progress)
        if cached is not None:
            _store(histories, cached, watcher)
    if data.path == synthetic.NAME:
        watcher.note("This log is synthetic. For a real one, add --set data.path=ratings.csv.")
    tell(histories.findings, watcher)
    if data.prepare:  # the user's code can change what the same file and settings give
        key += digest_arrays(histories.user, histories.item, histories.part, histories.reward)
    return histories, key


def tell(findings: list[dict[str, Any]], watcher: Watcher) -> None:
    for finding in findings:
        watcher.note(finding["message"])


def _store(histories: Histories, path: Path, watcher: Watcher) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with writing(path) as writer:
            writer.state("log", histories.state())
    except OSError as error:
        watcher.note(f"The prepared log is not cached: {path.parent}: {error.strerror}.")
