"""The commands that put a policy to work: eval, estimate, act, recommend and simulate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rlbuf.core.errors import InputError

from ..running import Reply
from .options import Assignments, Greedy, Reading, Trust, counting, valued

Checkpoint = Annotated[Path, Argument(help="A checkpoint, or a run directory for its latest.")]
Stochastic = Annotated[
    bool, Option("--stochastic", help="Sample actions, in place of taking the best.")
]


def evaluate(
    checkpoint: Checkpoint,
    episodes: Annotated[
        int | None, counting("How many. Default: the spec's eval.episodes.")
    ] = None,
    seed: Annotated[int | None, Option(help="Chooses the episodes. Default: the run's.")] = None,
    video: Annotated[Path | None, valued("FILE", "Record episodes: .mp4, .webm or .gif.")] = None,
    record: Annotated[
        Path | None, valued("FILE", "Save the episodes as a buffer: an .npz.")
    ] = None,
    stochastic: Annotated[
        bool | None,
        Option("--stochastic/--greedy", help="Default: as the policy does."),
    ] = None,
    against: Annotated[
        str | None, valued("RUN", "In a game: play this run, or random, from each seat.")
    ] = None,
    assignments: Assignments = [],
    trust: Trust = False,
) -> Reply:
    """Score a checkpoint's policy."""
    from rlbuf.training.evaluation.scorer import score

    from ..terminal import progress, scores

    with progress.Display():
        found = score(
            checkpoint, assignments, episodes, seed, trust, None, video, stochastic, record, against
        )
    return Reply(found, scores.of_checkpoint(found))


def estimate(
    policy: Annotated[str, Argument(help="A run, a checkpoint, or uniform.")],
    data: Annotated[Path, valued("FILE", "Logged steps, in any form.")],
    stochastic: Stochastic = False,
    gamma: Annotated[float, Option(help="Discount the return. 1 is what eval gives.")] = 1.0,
    assignments: Reading = [],
    trust: Trust = False,
) -> Reply:
    """Estimate a policy's return from logged data, with no env."""
    from rlbuf.training.evaluation import estimator

    from ..terminal import progress, scores

    with progress.Display():
        found = estimator.estimate(policy, data, assignments, stochastic, gamma, trust)
    return Reply(found, scores.of_estimate(found))


def act(
    checkpoint: Checkpoint,
    table: Annotated[Path, valued("FILE", "A table, such as a CSV.", "--input")],
    out: Annotated[Path, valued("FILE", "The CSV, Parquet or JSON Lines file to write.")],
    greedy: Greedy = False,
    assignments: Reading = [],
    trust: Trust = False,
) -> Reply:
    """Add the policy's action to each row of a table."""
    from rlbuf.training.evaluation import table_actions

    from ..terminal import output, progress

    with progress.Display():
        facts = table_actions.act(checkpoint, table, out, assignments, trust, greedy)
    rows = output.count(facts["rows"], "row")
    rows += f" ({facts['withheld']:,} withheld)" * bool(facts["withheld"])
    return Reply(facts, [f"Wrote {out}: {rows}, with {', '.join(facts['columns'])} added"])


def recommend(
    checkpoint: Annotated[Path, Argument(help="A run on a log, or in the slate simulator.")],
    user: Annotated[str | None, valued("ID", "For this user of the log.")] = None,
    history: Annotated[
        str | None, valued("ID[:RATING],...", "For these items, oldest first.")
    ] = None,
    history_file: Annotated[
        Path | None, valued("FILE", "For the items in this file, one a line.")
    ] = None,
    everyone: Annotated[bool, Option("--all", help="For every user. Needs --out.")] = False,
    out: Annotated[Path | None, valued("FILE", "Write CSV, Parquet or JSON Lines.")] = None,
    exact: Annotated[
        bool | None, Option("--exact-ids/--marked-ids", help="In a CSV, for ids such as -Mh5.")
    ] = None,
    k: Annotated[int | None, counting("Items in a list. Default: 10, or a slate's.", "-k")] = None,
    allow: Annotated[Path | None, valued("FILE", "Only these items, one id a line.")] = None,
    exclude: Annotated[Path | None, valued("FILE", "Never these items.")] = None,
    with_scores: Annotated[bool, Option("--scores", help="The file has scores too.")] = False,
    titles: Annotated[Path | None, valued("FILE", "A table of item ids and their titles.")] = None,
    assignments: Assignments = [],
    trust: Trust = False,
) -> Reply:
    """Recommend items for a user, a history, or everyone."""
    if sum(own is not None for own in (user, history, history_file, everyone or None)) != 1:
        raise InputError("give exactly one of --user, --history, --history-file and --all.")
    if everyone and out is None:
        raise InputError("--all needs --out FILE, for the lists that it writes.")
    from rlbuf.recsys.serving import item_files, servers
    from rlbuf.training.run.loader import reopened

    from ..terminal import output, progress, scores

    with progress.Display(), reopened(checkpoint, assignments, trust) as trained:
        if (server := servers.server_of(trained)) is None:
            folder = trained.checkpoint.folder
            raise InputError(f"{folder} was not trained on a log, so it has no items.")
        if out is not None:
            item_files.claim(out)
        named = item_files.read_titles(titles, server.index) if titles else None
        allowed, k = item_files.allowed_by(allow, exclude, server.index), k or server.usual_k
        if user is None and not everyone:
            typed = (
                item_files.read_entries(history_file, server.index)
                if history_file
                else item_files.split_entries(str(history), server.index)
            )
            users, ranked = [""], server.for_history(typed, k, allowed)
        else:
            users, ranked = server.for_users(user, k, allowed)
        lists = item_files.as_ids(ranked, server.ids)
        if out is not None:
            if exact is None:
                offered = server.ids if allowed is None else server.ids[allowed]
                item_files.check_ids(out, [*users, *offered.tolist()])
            item_files.write_lists(out, users, lists, named, with_scores, bool(exact))
            wrote = f"Wrote {output.count(len(users), 'list')} to {out}"
            return Reply({"out": str(out), "users": len(users), "k": k}, [wrote])
        items, worth = next(lists)
    found: dict[str, object] = {"user": user, "items": items, "scores": worth}
    if named is not None:
        found["titles"] = [named.get(item) for item in items]
    return Reply(found, scores.of_items(found))


def simulate(
    policy: Annotated[str, Argument(help="A recommender's run, or a baseline's name.")],
    sessions: Annotated[int, counting("How many to play.")] = 500,
    explore: Annotated[float, Option(help="The chance that an item is a random one.")] = 0.0,
    out: Annotated[Path | None, valued("FILE", "Write the log, as CSV.")] = None,
    seed: Annotated[int, Option(min=0, help="Chooses the users and their luck.")] = 0,
    assignments: Assignments = [],
    trust: Trust = False,
) -> Reply:
    """Play a recommender in the slate simulator, for its true return or for a log."""
    from rlbuf.recsys.serving import playing

    from ..terminal import progress, scores

    with progress.Display():
        found = playing.simulate(policy, sessions, explore, out, seed, assignments, trust)
    return Reply(found, scores.of_simulation(found))
