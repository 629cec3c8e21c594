"""rlbuf recommend"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlbuf.buffers.data.notes import note
from rlbuf.buffers.data.progress import report
from rlbuf.recsys import loading
from rlbuf.recsys.reading import LogError, read_table
from rlbuf.recsys.recommender import Pasts, Recommender
from rlbuf.training import outputs
from rlbuf.training.errors import InputError
from rlbuf.training.run.reopening import reopened
from rlbuf.training.tables import write_csv

from ..terminal.output import columns, console, count, plain, print_json, stdout_to_stderr
from ..terminal.progress import Display

_TITLE_COLUMNS = ("title", "name", "movie_title", "item_name", "product_name")


@dataclass
class Request:
    user: str | None
    history: str | None
    history_file: Path | None
    everyone: bool
    k: int
    out: Path | None
    titles: Path | None

    def __post_init__(self) -> None:
        chosen = (self.user, self.history, self.history_file, self.everyone or None)
        if sum(option is not None for option in chosen) != 1:
            raise InputError("give exactly one of --user, --history, --history-file and --all.")
        if self.everyone and self.out is None:
            raise InputError("--all needs --out FILE, for the CSV that it writes.")


def recommend(
    path: Path, request: Request, assignments: Sequence[str], trust: bool, as_json: bool
) -> int:
    with stdout_to_stderr(), Display(), reopened(path, assignments, trust) as trained:
        recommender = Recommender(trained)
        if request.out is not None:
            outputs.claim(request.out, "a list of recommendations", outputs.table(_HEADER))
        titles = _read_titles(request.titles) if request.titles else None
        if titles is not None and titles.keys().isdisjoint(recommender.index):
            raise InputError(f"--titles: the first column of {request.titles} has no item's id.")
        if request.user is None and not request.everyone:
            users, pasts = [""], _typed_past(request, recommender)
        else:
            log = loading.read(recommender.task.settings, trained.task.spec.seed)
            users = log.user_ids.tolist()
            if request.user is not None and request.user not in users:
                raise InputError(
                    f"the log has no user {request.user!r}; its ids look like {users[0]!r}. "
                    "For someone new, use --history."
                )
            only = None if request.user is None else users.index(request.user)
            users = users if only is None else [users[only]]
            pasts = recommender.pasts_in(log, only)
        lists = recommender.recommend(pasts, request.k)
        if request.out is None:
            items = next(lists)
        else:
            _write_csv(request.out, users, lists, titles)

    if request.out is not None:
        if as_json:
            print_json({"out": str(request.out), "users": len(users), "k": request.k})
        else:
            console().print(
                plain(f"Wrote {count(len(users), 'list')} to {request.out}"), soft_wrap=True
            )
    elif as_json:
        named = {} if titles is None else {"titles": [titles.get(item) for item in items]}
        print_json({"user": request.user, "items": items} | named)
    else:
        table = columns("rank", "item", *["title"] * (titles is not None), right=("rank",))
        for rank, item in enumerate(items, 1):
            title = [] if titles is None else [plain(titles.get(item, ""))]
            table.add_row(str(rank), plain(item, "cyan"), *title)
        console().print(table)
    return 0


def _read_titles(path: Path) -> dict[str, str]:
    """The ids are the first column, and the titles are the second unless another is named so."""
    try:
        table = read_table(path)
    except (LogError, OSError) as error:
        raise InputError(f"--titles: {str(error).rstrip('.')}.") from None
    if table.width < 2:
        raise InputError(f"--titles: {path} needs a column of ids and one of titles.")
    named = [name for name in table.columns[1:] if name.lower() in _TITLE_COLUMNS]
    titles = table[named[0] if named else table.columns[1]].fill_null("")
    return dict(zip(table.to_series(0), titles, strict=True))


def _entries(request: Request) -> list[str]:
    if request.history_file is None:
        return (request.history or "").split(",")
    try:
        data = request.history_file.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is neither UTF-8 nor UTF-16")
        raise InputError(f"cannot read {request.history_file}: {reason}.") from None
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) == 1 and ":" in lines[0]:  # written as for --history
        return lines[0].split(",")
    for line in lines:
        if len(re.split("[;\t]" if re.search("[;\t]", line) else ",", line)) > 2:
            raise InputError(
                f"{request.history_file} has the line {line!r}. Give one ID or ID,RATING a line."
            )
    return lines


def _typed_past(request: Request, recommender: Recommender) -> Pasts:
    items, ratings, unknown = [], [], []
    for entry in filter(None, map(str.strip, _entries(request))):
        name, rating = entry, None
        parts = re.fullmatch(r'"?(.+?)"?\s*[:,;\t]\s*"?([^:;\t"]*)"?', entry)
        if entry not in recommender.index and parts and parts[1] in recommender.index:
            name, rating = parts[1], _rating(parts[2], entry)
        if name in recommender.index:
            items.append(recommender.index[name])
            ratings.append(recommender.scaled(rating))
        else:
            unknown.append(entry)
    if unknown:
        note(f"Skipped, as training never saw them: {', '.join(unknown)}")
    if not items:
        note("With no history to go by, these are the most popular items.")
    return Pasts(
        np.array(items, np.int32), np.array(ratings, np.float32), np.array([0, len(items)])
    )


def _rating(text: str, entry: str) -> float | None:
    try:
        rating = float(text.replace(",", ".")) if text else None
    except ValueError:
        rating = math.nan
    if rating is not None and not abs(rating) < 1e30:
        raise InputError(f"the rating in {entry!r} is not a number. Write ID or ID:RATING.")
    return rating


_HEADER = ("user", "rank", "item")


def _write_csv(
    path: Path,
    users: list[str],
    lists: Iterable[list[str]],
    titles: dict[str, str] | None,
) -> None:
    def rows() -> Iterable[list[object]]:
        for done, (user, items) in enumerate(zip(users, lists, strict=True)):
            report("recommending", done / len(users))
            for rank, item in enumerate(items, 1):
                yield [user, rank, item, *([] if titles is None else [titles.get(item, "")])]

    write_csv(path, [*_HEADER, *["title"] * (titles is not None)], rows())
