"""rlbuf recommend"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlbuf.buffers.data.progress import report
from rlbuf.recsys import loading
from rlbuf.recsys.reading import LogError
from rlbuf.recsys.recommender import Recommender
from rlbuf.recsys.titles import read_titles
from rlbuf.recsys.typed_history import read_entries, typed_past
from rlbuf.training import outputs
from rlbuf.training.errors import InputError
from rlbuf.training.run.reopening import reopened
from rlbuf.training.tables import write_csv

from ..terminal.output import columns, console, count, plain, print_json, stdout_to_stderr
from ..terminal.progress import Display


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
        titles = _titles(request.titles, recommender) if request.titles else None
        if request.history_file is not None:
            users, pasts = [""], typed_past(read_entries(request.history_file), recommender)
        elif request.history is not None:
            users, pasts = [""], typed_past(request.history.split(","), recommender)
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


def _titles(path: Path, recommender: Recommender) -> dict[str, str]:
    try:
        titles = read_titles(path)
    except LogError as error:
        raise InputError(f"--titles: {error}") from None
    if titles.keys().isdisjoint(recommender.index):
        raise InputError(f"--titles: the first column of {path} has no item's id.")
    return titles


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
