"""From the spec's `data` section to a prepared log, through the cache."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import operator
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from rlbuf.buffers.files.archive import Archive, withheld_by, writing
from rlbuf.core import privacy
from rlbuf.core.digests import digest_arrays, digest_of
from rlbuf.core.errors import FormatError, bad_setting, describe, reading, sentence, set_option
from rlbuf.core.notes import note
from rlbuf.readers.steps.steps_table import hint_for
from rlbuf.training.spec.parts import parts

from ..reading import Log, LogFormat, read_log, read_table
from ..reading.audit import SORTED_BY_ITEM, sorted_by_item
from ..reading.names import is_header_of_a_log
from ..settings import LogTaskSettings
from . import synthetic
from .embedding_files import read_embeddings
from .frames import from_columns, to_frame
from .histories import Histories
from .preparing import prepare

PREPARATION_VERSION = 6
"""Part of the cache's key. Raise it when reading or preparing starts to give other results."""
_AFTER_PREPARING = ("cache", "max_history", "repeats", "min_context", "blend", "refit")


@contextlib.contextmanager
def blaming_data(name: str = "path", file: str = "") -> Iterator[None]:
    """If no log's columns are found in `file`, it may be a table of steps."""
    try:
        with reading(file or f"data.{name}"):
            yield
    except FormatError as error:
        key = ("data", *(error.key if name == "path" and error.key else (name,)))
        hint = hint_for(Path(file), is_header_of_a_log) if key[1] == "columns" else ""
        raise bad_setting(key, f": {sentence(error)}{hint}") from None


def split_seed(data: LogTaskSettings, seed: int) -> int:
    return (seed if data.seed is None else data.seed) * (data.split == "users")


def fingerprint(data: LogTaskSettings, seed: int) -> str:
    """Of the files' contents, not their places, and of the settings that shape the log."""
    unset = {name for name in ("events", "item_features") if getattr(data, name) is None}
    given = data.model_dump(exclude={*_AFTER_PREPARING, *unset, *["as_is"] * data.as_is})
    given["seed"] = split_seed(data, seed)
    for name in ("path", "embeddings", "item_features"):
        if given.get(name) not in (None, synthetic.NAME):
            with blaming_data(name):
                privacy.inherit(getattr(data, name))
                given[name] = digest_of(getattr(data, name))
    whole = hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()
    return f"{given['path']!s:.8}{whole}"  # its start is the log's alone, which reports go by


def _cache_file(data: LogTaskSettings, key: str) -> Path | None:
    """None with steps of the user's own, which may read any file."""
    if data.cache is False or data.path == synthetic.NAME or data.prepare:
        return None
    text = json.dumps([PREPARATION_VERSION, key])
    folder = user_cache_path("rlbuf", appauthor=False) if data.cache is True else Path(data.cache)
    return folder / f"log-{hashlib.sha256(text.encode()).hexdigest()[:24]}.npz"


def read(
    data: LogTaskSettings, format: type[LogFormat] = LogFormat, is_learned: bool = True
) -> Log:
    """The log, after the user's own steps."""
    named = [data.positive] if isinstance(data.positive, str) else list(data.positive or ())
    extra = [name for name in (*named, *(data.reward or ())) if name != "all"]
    others = [name for name in extra if name not in ("rating", "click")]  # a step may add those
    with blaming_data(file=data.path):
        if data.path == synthetic.NAME:
            log = from_columns(synthetic.generate())
        else:
            settings = format(**data.model_dump(include=set(format.model_fields)))
            log = read_log(Path(data.path), settings, others)
    for name in data.prepare:
        try:
            frame = parts("function")[name](to_frame(log))
            findings = [f for f in log.findings if f["code"] != SORTED_BY_ITEM]
            log = dataclasses.replace(from_columns(frame), settled=log.settled)
            log.findings = findings + sorted_by_item(log)  # a step may change the order
        except Exception as error:
            raise bad_setting("data.prepare", f": {name} failed: {describe(error)}.") from error
    for name in extra * is_learned:
        if name not in log.values:
            key = ("data", "reward" if name in (data.reward or ()) else "positive")
            raise bad_setting(key, f": the log has no column {name!r}.")
    return log


def load(data: LogTaskSettings, seed: int) -> tuple[Histories, str]:
    """The prepared log, and its fingerprint once its settings are settled."""
    key = fingerprint(data, seed)
    cached, histories = _cache_file(data, key), None
    if cached is not None:
        privacy.restrict(cached)
        with contextlib.suppress(OSError, FormatError, TypeError), Archive(cached) as archive:
            histories = Histories(**archive.state("log"))
    if histories is None:
        with blaming_data("embeddings"):
            given = read_embeddings(Path(data.embeddings)) if data.embeddings else None
        with blaming_data("item_features"):
            features = read_table(Path(data.item_features)) if data.item_features else None
        seeded = data.model_copy(update={"seed": split_seed(data, seed)})
        with blaming_data(), np.errstate(over="ignore"):
            histories = prepare(read(data), seeded, given, features)
        if cached is not None:
            _store(histories, cached, 0o077 if data.cache is True else withheld_from(data))
    if (settled := data.model_copy(update=histories.settled | {"repeats": data.repeats})) != data:
        key = fingerprint(settled, seed)
        if cached is not None and (other := _cache_file(settled, key)):
            with contextlib.suppress(OSError):  # then `eval` prepares it again
                other.hardlink_to(cached)
    if data.path == synthetic.NAME:
        note(f"This log is synthetic. For a real one, add {set_option('data.path=ratings.csv')}.")
    for finding in histories.findings:
        note(finding["message"])
    if data.prepare:  # the user's code can change what the same file and settings give
        key += digest_arrays(histories.user, histories.item, histories.part, histories.reward)
    return histories, key


def withheld_from(data: LogTaskSettings) -> int:
    """The permission bits of those who cannot read all of its files."""
    paths = filter(None, (data.path, data.embeddings, data.item_features))
    return functools.reduce(operator.or_, (withheld_by(Path(path)) for path in paths))


def _store(histories: Histories, path: Path, withheld: int) -> None:
    names = [field.name for field in dataclasses.fields(histories)]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with writing(path, withheld) as writer:
            writer.state("log", {name: getattr(histories, name) for name in names})
    except OSError as error:
        note(f"The prepared log is not cached: {path.parent}: {error.strerror}.")
