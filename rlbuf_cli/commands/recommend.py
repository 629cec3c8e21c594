"""rlbuf recommend"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError, InputError
from rlbuf.core.progress import report
from rlbuf.recsys import prepared_log
from rlbuf.recsys.recommender import Ranked, Recommender
from rlbuf.recsys.simulator.serving import SlateRecommender, is_slate_policy
from rlbuf.recsys.task import recommender_of
from rlbuf.recsys.titles import read_titles
from rlbuf.recsys.typed_history import listed_items, read_entries, typed_past
from rlbuf.training.export.csv_files import write_csv
from rlbuf.training.run.loader import Trained, reopened
from rlbuf.training.saved import outputs

from ..terminal.output import columns, console, count, number, plain, print_json, stdout_to_stderr
from ..terminal.progress import Display

_HEADER = ("user", "rank", "item")


@dataclass
class Request:
    user: str | None
    history: str | None
    history_file: Path | None
    everyone: bool
    k: int | None
    out: Path | None
    titles: Path | None
    allow: Path | None = None
    exclude: Path | None = None
    scores: bool = False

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
        recommender = _recommender(trained)
        if request.out is not None:
            outputs.claim(request.out, "a list of recommendations", outputs.table(_HEADER))
        titles = _titles(request.titles, recommender.index) if request.titles else None
        usual = recommender.env.slate_size if isinstance(recommender, SlateRecommender) else 10
        users, ranked = _ranked(
            recommender, request, k := request.k or usual, trained.task.spec.seed
        )
        lists = (
            (recommender.ids[best[best > 0]].tolist(), own[best > 0].tolist())
            for chunk in ranked
            for best, own in zip(*chunk, strict=True)
        )
        if request.out is None:
            items, scores = next(lists)
        else:
            _write_csv(request.out, users, lists, titles, request.scores)

    if request.out is not None:
        if as_json:
            print_json({"out": str(request.out), "users": len(users), "k": k})
        else:
            console().print(
                plain(f"Wrote {count(len(users), 'list')} to {request.out}"), soft_wrap=True
            )
    elif as_json:
        named = {} if titles is None else {"titles": [titles.get(item) for item in items]}
        print_json({"user": request.user, "items": items, "scores": scores} | named)
    else:
        headings = "rank", "item", "score", *["title"] * (titles is not None)
        table = columns(*headings, right=("rank", "score"))
        for rank, (item, score) in enumerate(zip(items, scores, strict=True), 1):
            title = [] if titles is None else [plain(titles.get(item, ""))]
            table.add_row(str(rank), plain(item, "cyan"), number(score), *title)
        console().print(table)
    return 0


def _recommender(trained: Trained) -> Recommender | SlateRecommender:
    if own := recommender_of(trained):
        return own
    if is_slate_policy(trained):
        return SlateRecommender(trained)
    raise InputError(f"{trained.checkpoint.folder} was not trained on a log, so it has no items.")


def _allowed(request: Request, index: Mapping[str, int]) -> Array | None:
    allowed = listed_items(request.allow, index) if request.allow else None
    if request.exclude:
        allowed = ~listed_items(request.exclude, index) & (True if allowed is None else allowed)
    if allowed is not None and not allowed[1:].any():
        raise InputError("--allow and --exclude leave none of the policy's items.")
    return allowed


def _chosen(ids: Array, user: str | None, cure: str) -> Array:
    numbers = np.arange(len(ids)) if user is None else np.flatnonzero(ids == user)
    if not len(numbers):
        raise InputError(f"the log has no user {user!r}; its ids look like {str(ids[0])!r}.{cure}")
    return numbers


def _ranked(
    recommender: Recommender | SlateRecommender, request: Request, k: int, seed: int
) -> tuple[list[str], Iterator[Ranked]]:
    allowed, is_typed = (
        _allowed(request, recommender.index),
        request.user is None and not request.everyone,
    )
    if isinstance(recommender, SlateRecommender):
        if is_typed:
            raise InputError("a slate policy knows the log's users by id. Use --user or --all.")
        users = _chosen(ids := recommender.env.user_model.user_ids, request.user, "")
        return ids[users].tolist(), recommender.recommend(users, k, allowed)
    if is_typed:
        file = request.history_file
        entries = read_entries(file) if file else str(request.history).split(",")
        return [""], recommender.recommend(typed_past(entries, recommender), k, allowed)
    log = prepared_log.read(recommender.data, seed)
    users = _chosen(log.user_ids, request.user, " For someone new, use --history.")
    pasts = recommender.pasts_in(log, None if request.everyone else users[0])
    return log.user_ids[users].tolist(), recommender.recommend(pasts, k, allowed)


def _titles(path: Path, index: Mapping[str, int]) -> dict[str, str]:
    try:
        titles = read_titles(path)
    except FormatError as error:
        raise InputError(f"--titles: {error}") from None
    if titles.keys().isdisjoint(index):
        raise InputError(f"--titles: the first column of {path} has no item's id.")
    return titles


def _write_csv(
    path: Path,
    users: list[str],
    lists: Iterable[tuple[list[str], list[float]]],
    titles: dict[str, str] | None,
    has_scores: bool,
) -> None:
    def rows() -> Iterable[list[object]]:
        for done, (user, own) in enumerate(zip(users, lists, strict=True)):
            report("recommending", done / len(users))
            for rank, (item, score) in enumerate(zip(*own, strict=True), 1):
                title = [] if titles is None else [titles.get(item, "")]
                yield [user, rank, item, *title, *[round(score, 5)] * has_scores]

    write_csv(path, [*_HEADER, *["title"] * (titles is not None), *["score"] * has_scores], rows())
