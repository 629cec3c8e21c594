"""The command line's grammar, and how failures become messages and exit statuses."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from rlbuf.core import privacy
from rlbuf.core.errors import BadValue, InputError, RunError, sentence
from rlbuf.training.run.process import spare_the_collector

app = typer.Typer(
    help="Train reinforcement-learning agents from a YAML spec, and see what is in their buffers.",
    epilog="Start with: rlbuf init > config.yaml && rlbuf train config.yaml",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
Trust = Annotated[
    bool, typer.Option("--trust", help="Allow the checkpoint's spec to import the code it names.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in agent.lr=1e-3."),
]
Reading = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="How to read it: data.map.action=price."),
]
Names = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="ROLE=ARRAY", help="Name a file's array, or a table's column."),
]
ClusterAddress = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="Use this Dask scheduler's workers."),
]
TrustNetwork = Annotated[
    bool,
    typer.Option("--trust-network", help="Allow a cluster on other machines that has no TLS."),
]
Send = Annotated[
    list[Path] | None,
    typer.Option("--send", metavar="PATH", help="A further file or folder that the env needs."),
]
Jobs = Annotated[
    str | None, typer.Option("--jobs", metavar="J", help="Runs at once. Default: one a core.")
]
StudyFolder = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Where to write. Default: under runs/.")
]


@contextlib.contextmanager
def _reporting(out: Path | None = None) -> Iterator[None]:
    """Around a command that writes at `out`. RLBUF_DEBUG=1 shows the traceback behind a message."""
    try:
        try:
            with privacy.guarding(out):
                yield
        finally:
            sys.stdout.flush()
        return
    except (InputError, RunError, OSError) as error:
        # typer ends quietly on a broken pipe, as in `rlbuf list | head`.
        if os.environ.get("RLBUF_DEBUG") or isinstance(error, BrokenPipeError):
            raise
        from .terminal.output import say

        say("error", "bold red", sentence(error) if isinstance(error, BadValue) else error)
        status = 2 if isinstance(error, InputError) else 1
    except SystemExit as error:  # from the user's code, and so no success
        if isinstance(error.__context__, BrokenPipeError):  # or from rich, as quietly
            raise
        from rlbuf.core.errors import describe

        from .terminal.output import say

        say("error", "bold red", f"the run was ended by {describe(error)}.")
        status = 1
    except KeyboardInterrupt:
        status = 130
    raise typer.Exit(status)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rlbuf {version('rlbuf')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


@app.command()
def train(
    spec: Annotated[
        str | None, typer.Argument(metavar="[SPEC]", help="A YAML file, or an example's name.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Which of the file's specs to use.")] = None,
    assignments: Assignments = None,
    seed: Annotated[int | None, typer.Option(help="Short for --set seed=S.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run directory. Default: under runs/.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a run in --out.")] = False,
    resume: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Continue this run from its checkpoint.")
    ] = None,
    stop_after: Annotated[
        str | None, typer.Option(metavar="N", help="Pause at the first step from N on.")
    ] = None,
    cluster: ClusterAddress = None,
    trust_network: TrustNetwork = False,
    send: Send = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Train an agent as a spec describes."""
    with _reporting(resume or out):
        from .commands.train import train

        status = train(
            spec, name, assignments or [], seed, out, overwrite, resume,
            _count("--stop-after", stop_after), trust, as_json, cluster, send or [],
            trust_network,
        )  # fmt: skip
        raise typer.Exit(status)


@app.command("eval")
def evaluate(
    checkpoint: Annotated[
        Path, typer.Argument(help="A checkpoint, or a run directory for its latest.")
    ],
    episodes: Annotated[
        str | None, typer.Option(metavar="N", help="How many. Default: the spec's eval.episodes.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Chooses the episodes. Default: the run's.")
    ] = None,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record episodes: .mp4, .webm or .gif.")
    ] = None,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the episodes as a buffer: an .npz.")
    ] = None,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Sample actions, in place of taking the best.")
    ] = False,
    assignments: Assignments = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a checkpoint's policy."""

    with _reporting(record or video):
        from .commands.evaluate import evaluate

        count = _count("--episodes", episodes)
        raise typer.Exit(
            evaluate(
                checkpoint,
                assignments or [],
                count,
                seed,
                trust,
                as_json,
                video,
                stochastic,
                record,
            )
        )


@app.command()
def inspect(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="A file of steps, a run, a checkpoint or a log.")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 1 if an error is found.")
    ] = False,
    assignments: Reading = None,
    names: Names = None,
    bounds: Annotated[
        str | None,
        typer.Option(metavar="LOW,HIGH", help="The actions' bounds, if the file has none."),
    ] = None,
    episode: Annotated[
        int | None, typer.Option(metavar="N", help="Print one episode, from 0.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a one-page report.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Describe and audit a buffer; or describe a run, a checkpoint or a log."""
    with _reporting(plot):
        from .commands.inspect import Options, inspect

        chosen = Options(tuple(names or ()), bounds, episode, plot)
        raise typer.Exit(inspect(path, check, as_json, assignments or [], chosen))


@app.command()
def estimate(
    policy: Annotated[str, typer.Argument(help="A run, a checkpoint, or uniform.")],
    data: Annotated[Path, typer.Option(metavar="FILE", help="Logged steps, in any form.")],
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Sample actions, in place of taking the best.")
    ] = False,
    gamma: Annotated[float, typer.Option(help="Discount the return. 1 is what eval gives.")] = 1.0,
    assignments: Reading = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Estimate a policy's return from logged data, with no env."""
    with _reporting():
        from .commands.estimate import estimate

        estimate(policy, data, assignments or [], stochastic, gamma, trust, as_json)


@app.command()
def act(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint, or a run for its latest.")],
    table: Annotated[Path, typer.Option("--input", metavar="FILE", help="A table, such as a CSV.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV to write.")],
    assignments: Reading = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Add the policy's action to each row of a table."""
    with _reporting(out):
        from .commands.act import act

        act(checkpoint, table, out, assignments or [], trust, as_json)


@app.command()
def compare(
    specs: Annotated[
        list[str], typer.Argument(metavar="SPEC...", help="YAML files, or examples' names.")
    ],
    names: Annotated[
        list[str] | None, typer.Option("--name", help="One of the file's specs, as a variant.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Values to compare. Several make a grid."),
    ] = None,
    seeds: Annotated[str, typer.Option(metavar="N", help="Runs of each variant.")] = "5",
    assignments: Assignments = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
    trust_network: TrustNetwork = False,
    send: Send = None,
    out: StudyFolder = None,
    as_json: Json = False,
) -> None:
    """Run variants over several seeds, and say which differences are real."""

    with _reporting(out):
        from .commands.compare import Where, compare

        where = Where(out, _count("--jobs", jobs), cluster, send or [], trust_network)
        runs = _count("--seeds", seeds) or 1
        raise typer.Exit(
            compare(specs, names or [], vary or [], assignments or [], runs, where, as_json)
        )


@app.command()
def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run directories, or folders of them.")
    ],
    out: StudyFolder = None,
    as_json: Json = False,
) -> None:
    """Report as `compare` does, on runs that exist already."""
    with _reporting(out):
        from .commands.compare import report

        raise typer.Exit(report(runs, out, as_json))


@app.command()
def sweep(
    spec: Annotated[str, typer.Argument(help="A YAML file with a `sweep` section.")],
    name: Annotated[str | None, typer.Option(help="Which of the file's specs to use.")] = None,
    trials: Annotated[
        str | None, typer.Option(metavar="N", help="Short for --set sweep.trials=N.")
    ] = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="N", help="Short for --set sweep.seeds=N.")
    ] = None,
    assignments: Assignments = None,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
    trust_network: TrustNetwork = False,
    send: Send = None,
    out: StudyFolder = None,
    as_json: Json = False,
) -> None:
    """Tune the settings in the spec's sweep.ranges, and confirm the winner on fresh seeds."""

    with _reporting(out):
        from rlbuf.training.spec.source import read_changes

        from .commands.compare import Where, sweep

        changes = read_changes(assignments or [])
        for key, text in {"trials": trials, "seeds": seeds}.items():
            if text is not None:
                changes.append((("sweep", key), _count(f"--{key}", text), f"--{key}"))
        where = Where(out, _count("--jobs", jobs), cluster, send or [], trust_network)
        raise typer.Exit(sweep(spec, name, changes, where, as_json))


@app.command()
def plot(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run directories.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .pdf or .svg.")] = Path(
        "plot.png"
    ),
    keys: Annotated[
        list[str] | None,
        typer.Option("--key", metavar="KEY", help="Draw this metric, or a group such as train."),
    ] = None,
    smooth: Annotated[
        int | None, typer.Option(metavar="N", help="Draw moving means of this many points.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw returns by episode and by step, and losses."""

    with _reporting(out):
        from rlbuf.training.export import plots

        from .terminal.output import console, plain, print_json

        plots.claim(out)
        plots.run_curves(runs, out, keys or (), smooth)
        if as_json:
            print_json({"out": str(out)})
        else:
            console().print(plain(f"Wrote {out}"), soft_wrap=True)


@app.command()
def export(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(help="A checkpoint, a run directory or a buffer.")],
    out: Annotated[Path, typer.Option(metavar="PATH", help="The file or folder to write.")],
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="onnx, bundle or minari. Default: what SOURCE suggests.",
        ),
    ] = None,
    k: Annotated[
        str, typer.Option("-k", metavar="N", help="Items that a bundle gives, if not a slate's.")
    ] = "10",
    scores: Annotated[bool, typer.Option("--scores", help="A bundle gives scores too.")] = False,
    names: Names = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Write a policy as ONNX, a recommender as a bundle, or a buffer as a Minari dataset."""

    with _reporting(out):
        from .commands.export import export

        raise typer.Exit(
            export(source, out, form, _length(context, k), scores, names or [], trust, as_json)
        )


@app.command()
def recommend(
    context: typer.Context,
    checkpoint: Annotated[Path, typer.Argument(help="A run on a log, or in the slate simulator.")],
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="For this user of the log.")
    ] = None,
    history: Annotated[
        str | None, typer.Option(metavar="ID[:RATING],...", help="For these items, oldest first.")
    ] = None,
    history_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For the items in this file, one a line.")
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="For every user. Needs --out.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a CSV here.")] = None,
    k: Annotated[str, typer.Option("-k", metavar="N", help="Items, if not a slate's.")] = "10",
    allow: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only these items, one id a line.")
    ] = None,
    exclude: Annotated[Path | None, typer.Option(metavar="FILE", help="Never these items.")] = None,
    scores: Annotated[bool, typer.Option("--scores", help="The CSV has scores too.")] = False,
    titles: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of item ids and their titles.")
    ] = None,
    assignments: Assignments = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Recommend items for a user, a history, or everyone."""

    with _reporting(out):
        from .commands.recommend import Request, recommend

        request = Request(
            user,
            history,
            history_file,
            everyone,
            _length(context, k),
            out,
            titles,
            allow,
            exclude,
            scores,
        )
        raise typer.Exit(recommend(checkpoint, request, assignments or [], trust, as_json))


@app.command()
def simulate(
    policy: Annotated[str, typer.Argument(help="A recommender's run, or a baseline's name.")],
    sessions: Annotated[str, typer.Option(metavar="N", help="How many to play.")] = "500",
    explore: Annotated[float, typer.Option(help="The chance that an item is a random one.")] = 0.0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the log, as CSV.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the users and their luck.")] = 0,
    assignments: Assignments = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Play a recommender in the slate simulator, for its true return or for a log."""
    with _reporting(out):
        from .commands.simulate import simulate

        count = _count("--sessions", sessions) or 1
        simulate(policy, count, explore, out, seed, assignments or [], trust, as_json)


@app.command()
def init(
    name: Annotated[str | None, typer.Argument(help="See `rlbuf list examples`.")] = None,
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="Try this env, and write a spec that suits it.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="KIND", help="Default: one that suits the env.")
    ] = None,
    zoo: Annotated[
        Path | None,
        typer.Option("--from-zoo", metavar="FILE", help="Convert the env's RL Zoo entry."),
    ] = None,
    imports: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="CODE", help="A file or module that registers the env."),
    ] = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Print a spec to start from: an example, or one for your env."""
    with _reporting():
        if env is not None and name is not None:
            raise InputError("give an example's name or --env, not both.")
        if env is not None:
            from .commands.init import init_for_env

            raise typer.Exit(
                init_for_env(env, agent, zoo, imports or [], assignments or [], as_json)
            )
        given = {"--agent": agent, "--from-zoo": zoo, "--import": imports, "--set": assignments}
        for option in filter(given.get, given):
            raise InputError(f"{option} needs --env ID.")
        from .commands.catalog import init

        raise typer.Exit(init(name, as_json))


@app.command("list")
def list_parts(
    what: Annotated[
        str | None,
        typer.Argument(help="A group, such as agents or examples, or one part's name."),
    ] = None,
    imports: Annotated[
        list[str] | None,
        typer.Option(
            "--import", metavar="CODE", help="Include what this file or module registers."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """List what a spec can use, or one part's settings."""
    with _reporting():
        from .commands.catalog import list_parts

        raise typer.Exit(list_parts(what, imports or [], as_json))


def _count(option: str, text: str | None) -> int | None:
    """Counts are written as in a spec, so 1e5 and 100_000 both work."""
    if text is None:
        return None
    try:
        value = float(text)
    except ValueError:
        value = 0.0
    if value < 1 or not value.is_integer():
        raise InputError(f"{option} must be a whole number of at least 1, not {text!r}.")
    return int(value)


def _length(context: typer.Context, k: str) -> int | None:
    """None unless -k was typed, since a slate policy has a length of its own."""
    source = context.get_parameter_source("k")
    return None if source and source.name == "DEFAULT" else _count("-k", k)


def main() -> None:
    spare_the_collector()
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by whoever started us
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="rlbuf")
    finally:
        # Users' code may still print as the interpreter winds down, and that is no result.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            os.dup2(2, 1)
