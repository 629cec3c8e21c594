"""rlbuf inspect"""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from rlbuf.buffers.audit import excerpts
from rlbuf.buffers.audit.summary import Summary, summarize
from rlbuf.buffers.files.archive import StandIn
from rlbuf.buffers.files.roles import Names
from rlbuf.buffers.storage.memory import format_bytes
from rlbuf.core.errors import InputError, reading
from rlbuf.core.notes import hearing_notes
from rlbuf.readers.steps.formats import BUFFER, as_npz, file_in, form_of, is_table_of_steps
from rlbuf.training.spec.data_options import file_with
from rlbuf.training.spec.source import SpecSource

from ..terminal.charts import histograms
from ..terminal.output import columns, console, count, number, pairs, plain, print_json, say
from . import inspect_run


@dataclass(frozen=True)
class Options:
    """Those that apply to a buffer."""

    names: Sequence[str] = ()
    bounds: str | None = None
    episode: int | None = None
    plot: Path | None = None


def inspect(
    path: Path,
    check: bool,
    as_json: bool,
    assignments: Sequence[str] = (),
    options: Options | None = None,
) -> int:
    options = options or Options()
    if check and options.episode is not None:
        raise InputError("--episode prints rows and audits nothing. Leave out --check, or it.")
    report: dict[str, Any]  # of a buffer, a run or a log
    show: Callable[[Console], None]
    if _holds_steps(path, assignments, options):
        given = path / BUFFER if os.path.isfile(path / BUFFER) else path
        with steps_in(path, assignments, options.names) as (file, names):
            if options.episode is not None:
                return _print_episode(file, names, options, as_json)
            summary = _report_on(file, given, names, options)
        report, show = dict(summary), partial(_show, summary)
        for other in sorted(path.glob("buffer-seat*.npz")):
            with reading(other):
                found = _report_on(other, other, {}, Options(bounds=options.bounds))["findings"]
            report["findings"] += [f | {"message": f"{other.name}: {f['message']}"} for f in found]
        if os.path.isdir(path / "checkpoint"):
            report |= {"kind": "run", "checkpoint": inspect_run.report_on(path)}
            report["findings"] += report["checkpoint"]["findings"]
    elif options != Options():
        raise InputError(
            f"--map, --bounds, --episode and --plot are for a buffer, and {path} is none."
        )
    elif os.path.isdir(path):
        if not any(os.path.isfile(path / name / "manifest.json") for name in ("", "checkpoint")):
            raise InputError(f"{path} is a folder with no buffer.npz and no checkpoint in it.")
        report = inspect_run.report_on(path)
        show = partial(inspect_run.show, report)
    else:
        from . import inspect_log  # which imports polars

        report = inspect_log.report_on(path, assignments)
        show = partial(inspect_log.show, report)
    if as_json:
        print_json(report)
    else:
        out = console()
        if "checkpoint" in report:
            inspect_run.show(report["checkpoint"], out)
            out.print()
        show(out)
        show_findings(report["findings"], out)
        if not report["findings"]:
            out.print("\nNo findings.", style="dim")
    return int(check and any(finding["severity"] == "error" for finding in report["findings"]))


def _holds_steps(path: Path, assignments: Sequence[str], options: Options) -> bool:
    if form_of(file_in(path)) != "table":
        return True
    if os.path.isdir(path):
        return False
    from rlbuf.recsys.reading.names import is_header_of_a_log  # which imports polars

    source = SpecSource({"data": {"map": read_names(options.names)}}, "", Path())
    with contextlib.suppress(InputError):  # which whoever reads the file reports
        source.override(assignments)
    data = source.get("data")
    return isinstance(data, dict) and is_table_of_steps(data, path, is_header_of_a_log)


@contextlib.contextmanager
def steps_in(
    path: Path, assignments: Sequence[str], names: Sequence[str]
) -> Iterator[tuple[Path | StandIn, Names]]:
    """Any file of steps as an .npz, with the map to read it by."""
    file, others = file_with(path, assignments)
    if others:
        raise InputError(f"--set {others[0]} does not say how to read {path}. Leave it out.")
    file = file.model_copy(update={"map": file.map | read_names(names)})
    with (
        reading(file_in(path)),
        hearing_notes(partial(say, "note", "yellow")),
        as_npz(file, needs_obs=False) as found,
    ):
        yield found


def read_names(options: Sequence[str]) -> dict[str, str | list[str] | None]:
    """obs=speed,angle,action=torque gives obs two names, and null says that there is none."""
    found: dict[str, list[str]] = {}
    for option in options:
        role = ""
        for part in option.split(","):
            head, equals, name = (text.strip() for text in part.rpartition("="))
            role = head if equals else role
            if not (role and name):
                raise InputError("--map takes ROLE=ARRAY, as in --map obs=pixels.")
            found[role] = [name] if equals else [*found[role], name]
    return {role: None if own == ["null"] else own for role, own in found.items()}


def _bounds(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        low, high = map(float, text.split(","))
        if low <= high:
            return low, high
    raise InputError(f"--bounds takes LOW,HIGH, as in --bounds=-1,1, not {text!r}.")


def _report_on(path: Path | StandIn, given: Path, names: Names, options: Options) -> Summary:
    if options.plot is not None:
        from rlbuf.training.export import plots

        plots.claim(options.plot, "plot")
    report = summarize(path, names, _bounds(options.bounds))
    report["path"] = str(given)
    if options.plot is not None:
        plots.buffer_report(report, excerpts.sample(path, names), options.plot)
    return report


def _print_episode(path: Path | StandIn, names: Names, options: Options, as_json: bool) -> int:
    if options.plot is not None:
        raise InputError("--plot draws the whole buffer: leave out --episode.")
    steps = excerpts.episode(path, names, options.episode or 0)
    total, length = float(steps["reward"].sum(dtype=float)), len(steps["row"])
    if as_json:
        facts = {"kind": "episode", "episode": options.episode, "return": total, "length": length}
        print_json(facts | {"steps": {name: column.tolist() for name, column in steps.items()}})
        return 0
    ending = "terminated" if steps["terminated"][-1] else "truncated"
    out = console()
    about = (
        f"stream {steps['stream'][0]}, {count(length, 'step')}, return {number(total)}, {ending}"
    )
    out.print(f"Episode {options.episode}: {about}", style="bold")
    shown = ["row", *(n for n in steps if n.startswith(("obs", "action"))), "reward"]
    table = columns(*shown, right=("row", "reward"))
    for values in zip(*(steps[name] for name in shown), strict=True):
        cells = [
            [*map(number, value.ravel()[:6].tolist()), *["..."] * (value.size > 6)]
            for value in values
        ]
        table.add_row(*map(" ".join, cells))
    out.print(table)
    return 0


def _settings(part: Mapping[str, object]) -> str:
    settings = ", ".join(
        f"{k} {v}" for k, v in part.items() if k not in ("kind", "table") and v is not None
    )
    return str(part["kind"]) + (f" ({settings})" if settings else "")


def _spread(stats: Mapping[str, float]) -> str:
    return f"mean {number(stats['mean'])}, from {number(stats['min'])} to {number(stats['max'])}"


def _overview(report: Summary) -> list[tuple[str, object]]:
    rows, capacity, endings = report["rows"], report["capacity"], report["endings"]
    held = f"{rows:,}" + (f" of {capacity:,} ({rows / capacity:.0%} full)" if capacity else "")
    if report["first_id"]:
        held += f"; {report['first_id']:,} earlier ones are gone"
    lines: list[tuple[str, object]] = [("rows", held)]
    if report["source"]:
        lines.insert(0, ("from", report["source"]))
    lines.append((
        "episodes",
        f"{report['episodes']:,} ended ({endings['terminated']:,} terminated, "
        f"{endings['truncated']:,} truncated), {endings['open']:,} open, "
        f"in {count(report['streams'], 'stream')}",
    ))  # fmt: skip
    if report["returns"] and report["lengths"]:
        whole = count(int(report["returns"]["count"]), "whole episode")
        lines.append(("returns", f"{_spread(report['returns'])} over {whole}"))
        lines.append(("lengths", _spread(report["lengths"])))
    if report["names"]:
        names = ", ".join(f"{role} = {name}" for role, name in report["names"].items())
        derived = "" if "next_obs" in report["names"] else "; next_obs is the following obs"
        return [
            *lines,
            ("read as", names + derived),
            ("size", format_bytes(report["memory"]["file_bytes"])),
        ]
    assert report["sampler"] is not None  # only the files of others have none
    lines.append(("sampler", _settings(report["sampler"])))
    if priorities := report["priorities"]:
        lines.append((
            "priorities",
            f"{number(priorities['min'])} to {number(priorities['max'])} times uniform; "
            f"as varied as {priorities['effective_rows']:,.0f} equally likely rows",
        ))  # fmt: skip
    view = f", {_settings(report['view'])}" if report["view"] else ""
    lines.append(("read as", f"{report['n_step']}-step returns, gamma {report['gamma']}{view}"))
    memory = report["memory"]
    used = format_bytes(memory["bytes"]) + (
        f" ({format_bytes(memory['bytes'] / rows)} a row)" if rows else ""
    )
    return [*lines, ("memory", f"{used}; {format_bytes(memory['file_bytes'])} on disk")]


def _show(report: Summary, out: Console) -> None:
    out.print(plain(report["path"], "bold"), soft_wrap=True)
    out.print(pairs(*_overview(report)))

    statistics = ("min", "mean", "max", "sd")
    table = columns("field", "shape", "dtype", *statistics, "size", right=(*statistics, "size"))
    for name, field in report["fields"].items():
        shape = " x ".join(map(str, field["shape"])) or "-"
        figures = [field.get(key) for key in ("min", "mean", "max", "std")]
        table.add_row(
            plain(name, "cyan"), shape, field["dtype"],
            *("" if figure is None else number(figure) for figure in figures),
            format_bytes(field["bytes"]),
        )  # fmt: skip
    if report["fields"]:
        out.print()
        out.print(table)
    if varied := {title: b for title, b in report["histograms"].items() if len(b["counts"]) > 1}:
        out.print(histograms(varied, out))


def show_findings(findings: list[dict[str, Any]], out: Console) -> None:
    for finding in findings:
        style = {"error": "bold red", "info": "dim"}.get(finding["severity"], "bold yellow")
        out.print()
        label = f"{finding['severity']} {finding['code']}: "
        out.print(Text.assemble((label, style), plain(finding["message"])))
        if "harm" in finding:
            rows = ", ".join(map(str, finding["rows"])) + ", ..." * (
                finding["count"] > len(finding["rows"])
            )
            advice = [("  why it harms", finding["harm"]), ("  usual cause", finding["cause"])]
            out.print(pairs(*[("  rows", rows)] * bool(finding["rows"]), *advice))
