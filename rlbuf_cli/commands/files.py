"""The commands that describe or convert what is saved: inspect, plot and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rlbuf.core.errors import InputError, did_you_mean

from ..running import Reply
from .options import Greedy, Reading, Trust, counting, valued

FORMATS = ("onnx", "c", "bundle", "minari")
Names = Annotated[
    list[str], valued("ROLE=ARRAY", "Name a file's array, or a table's column.", "--map")
]


def inspect(
    path: Annotated[
        Path, Argument(metavar="FILE", help="A file of steps, a run, a checkpoint or a log.")
    ],
    check: Annotated[
        bool, Option("--check", help="Exit with status 1 if an error is found.")
    ] = False,
    assignments: Reading = [],
    names: Names = [],
    bounds: Annotated[
        str | None, valued("LOW,HIGH", "The actions' bounds, if the file has none.")
    ] = None,
    episode: Annotated[int | None, valued("N", "Print one episode, from 0.")] = None,
    plot: Annotated[Path | None, valued("FILE", "Draw a one-page report.")] = None,
) -> Reply:
    """Describe and audit a buffer; or describe a run, a checkpoint or a log."""
    from .. import inspection
    from ..terminal.inspection import of_episode, of_report

    if check and episode is not None:
        raise InputError("--episode prints rows and audits nothing. Leave out --check, or it.")
    if not inspection.holds_steps(path, assignments, names):
        if names or (bounds, episode, plot) != (None, None, None):
            raise InputError(
                f"--map, --bounds, --episode and --plot are for a buffer, and {path} is none."
            )
        report = inspection.of_other(path, assignments)
    elif episode is None:
        report = inspection.of_steps(path, assignments, names, bounds, plot)
    elif plot is None:
        report = inspection.of_episode(path, assignments, names, episode)
        return Reply(report, of_episode(report))
    else:
        raise InputError("--plot draws the whole buffer: leave out --episode.")
    has_error = any(finding["severity"] == "error" for finding in report["findings"])
    return Reply(report, of_report(report), int(check and has_error))


def plot(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run directories.")],
    out: Annotated[Path, valued("FILE", "A .png, .pdf or .svg.")] = Path("plot.png"),
    key: Annotated[
        list[str], valued("KEY", "Draw this metric, or a group such as train.", "--key")
    ] = [],
    smooth: Annotated[int | None, valued("N", "Draw moving means of this many points.")] = None,
) -> Reply:
    """Draw returns by episode and by step, and losses."""
    from rlbuf.training.export import plots

    plots.claim(out)
    plots.run_curves(runs, out, key, smooth)
    return Reply({"out": str(out)}, [f"Wrote {out}"])


def export(
    source: Annotated[Path, Argument(help="A checkpoint, a run directory or a buffer.")],
    out: Annotated[Path, valued("PATH", "The file or folder to write.")],
    format: Annotated[
        str | None, valued("NAME", "onnx, c, bundle or minari. Default: what SOURCE suggests.")
    ] = None,
    k: Annotated[
        int | None, counting("Items that a bundle gives. Default: 10, or a slate's.", "-k")
    ] = None,
    scores: Annotated[bool, Option("--scores", help="A bundle gives scores too.")] = False,
    names: Names = [],
    greedy: Greedy = False,
    player: Annotated[str | None, valued("NAME", "In a game: whose policy.")] = None,
    trust: Trust = False,
) -> Reply:
    """Write a policy as ONNX or C, a recommender as a bundle, or a buffer as a Minari dataset."""
    if format not in (None, *FORMATS):
        raise InputError(f"--format: there is no {format!r}. {did_you_mean(format, FORMATS)}")
    is_buffer = format == "minari" or (format is None and source.suffix.lower() == ".npz")
    if scores and (is_buffer or format in ("onnx", "c") or out.suffix in (".onnx", ".h")):
        raise InputError("--scores is for a recommender's bundle. Leave it out.")
    from .. import exporting
    from ..terminal.progress import Display

    with Display():
        if is_buffer:
            return exporting.of_buffer(source, names, out)
        return exporting.of_policy(source, out, format, k, scores, trust, greedy, player)
