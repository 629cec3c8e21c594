"""All that the slate simulator knows from a log: its users, its items, and how they respond."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.digests import digest_arrays, version_of
from rlbuf.core.errors import EnvError, FormatError, InputError
from rlbuf.core.notes import hearing_notes
from rlbuf.training.spec.validation import validate

from ..logs import synthetic
from ..logs.frames import from_columns
from ..reading import Log, LogFormat, read_log
from .features import read_features
from .responses import Features, ResponseModel, sigmoid


def generate(users: int = 600, items: int = 500, rows: int = 60_000) -> dict[str, Array]:
    """Likes of random items, whose log-odds hold the product of a user's and an item's 4 traits."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(users, size=rows), rng.integers(items, size=rows)
    ours, theirs = rng.normal(size=(users, 5))[user], rng.normal(size=(items, 5))[item]
    logits = 0.5 * (ours[:, 0] + theirs[:, 0] + (ours * theirs)[:, 1:].sum(1) - 1)
    like = rng.random(rows) < sigmoid(logits)
    return {"user": user, "item": np.char.add("v", item.astype(str)), "like": like}


class _Reading(LogFormat):
    section = "env.kwargs.reading"


class UserModel:
    """Items are numbered from 1, and 0 is padding."""

    def __init__(self, log: Log, features: Features, held_out: float, has_taste: bool) -> None:
        self.user_ids, self.item_ids = log.user_ids, np.append("", log.item_ids)
        self.user_features, self.item_features = features
        self.model = model = ResponseModel(log, features, held_out, has_taste)
        rows = model.fitted[np.argsort(log.user[model.fitted], kind="stable")]
        self._items, self._labels = log.item[rows] + 1, model.labels[rows]
        self._starts = log.user[rows].searchsorted(np.arange(len(log.user_ids) + 1))
        self.notes = [finding["message"] for finding in log.findings]
        if has_taste and not model.taste:
            self.notes.append("The log shows no taste, so expect one list to suit all its users.")
        codes = [column for table in features for column in table.values()]
        self.fingerprint = digest_arrays(
            self.user_ids, self.item_ids, self._starts, self._items, self._labels, *codes
        )
        self.visitors = log.user[model.fitted]
        """A user for each fitted row, so that the active ones come more often."""

    def past(self, users: Array, length: int) -> tuple[Array, Array]:
        """Each user's last items in the fitted part, newest last, and the responses to them."""
        rows = self._starts[users + 1, None] + np.arange(-length, 0)
        real = rows >= self._starts[users, None]
        rows = np.maximum(rows, 0)
        return self._items[rows] * real, self._labels[rows] & real[..., None]


def load_user_model(
    files: Mapping[str, str | None], held_out: float, reading: Mapping[str, object], has_taste: bool
) -> UserModel:
    """`files` are the log, user_features and item_features. A fit is shared within a process."""
    stamps = []
    for name, path in files.items():
        if path is not None and (name, path) != ("log", synthetic.NAME):
            if not os.path.isfile(path):
                raise EnvError(f"{name} names {path}, and there is no such file", (name,))
            stamps.append((os.path.abspath(path), version_of(path)))
    try:
        format = validate(_Reading, dict(reading), ("reading",), "reading")
    except InputError as error:
        raise EnvError(str(error), ("reading",)) from None
    return _fit(tuple(files.items()), held_out, has_taste, format.model_dump_json(), tuple(stamps))


@functools.lru_cache(maxsize=2)
def _fit(
    files: tuple[tuple[str, str | None], ...], held_out: float, has_taste: bool, reading: str,
    stamps: object,
) -> UserModel:  # fmt: skip
    paths, name = dict(files), "log"
    notes: list[str] = []
    try:
        if paths["log"] == synthetic.NAME:
            log = from_columns(generate() if has_taste else synthetic.generate())
        else:
            log = read_log(Path(str(paths["log"])), _Reading.model_validate_json(reading))
        features, sides = [], (log.user_ids, np.append("", log.item_ids))
        for name, ids in zip(("user_features", "item_features"), sides, strict=True):
            with hearing_notes(notes.append):  # to be said by each env that shares this fit
                features.append(read_features(Path(own), ids) if (own := paths[name]) else {})
        name = "log"
        user_model = UserModel(log, (features[0], features[1]), held_out, has_taste)
    except FormatError as error:
        raise EnvError(f"{name} cannot be used: {error}", (name,)) from None
    user_model.notes += notes
    return user_model
