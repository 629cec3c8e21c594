"""What `rlbuf inspect` found, for people."""

from collections.abc import Iterator, Mapping

import numpy as np

from rlbuf.buffers.storage.memory import format_bytes

from .charts import histograms
from .output import Facts, Row, Shown, columns, count, number, of_findings, pairs, plain, unwrapped


def of_report(report: Facts) -> Shown:
    if "checkpoint" in report:
        yield from (*_of_checkpoint(report["checkpoint"]), "")
    describe = {"checkpoint": _of_checkpoint, "log": _of_log}.get(report["kind"], _of_buffer)
    yield from describe(report)
    yield from of_findings(report["findings"])
    if not report["findings"]:
        yield from ("", plain("No findings.", "dim"))


def of_episode(report: Facts) -> Shown:
    steps = report["steps"]
    about = f"stream {steps['stream'][0]}, {count(report['length'], 'step')}"
    ending = "terminated" if steps["terminated"][-1] else "truncated"
    about += f", return {number(report['return'])}, {ending}"
    yield plain(f"Episode {report['episode']}: {about}", "bold")
    shown = ["row", *(n for n in steps if n.startswith(("obs", "action"))), "reward"]
    table = columns(*shown, right=("row", "reward"))
    for values in zip(*(steps[name] for name in shown), strict=True):
        cells = [
            [*map(number, value[:6].tolist()), *["..."] * (value.size > 6)]
            for value in map(np.ravel, values)
        ]
        table.add_row(*map(" ".join, cells))
    yield table


def _settings(part: Mapping[str, object]) -> str:
    given = [f"{k} {v}" for k, v in part.items() if k not in ("kind", "table") and v is not None]
    return str(part["kind"]) + (f" ({', '.join(given)})" if given else "")


def _spread(stats: Mapping[str, float]) -> str:
    return f"mean {number(stats['mean'])}, from {number(stats['min'])} to {number(stats['max'])}"


def _overview(report: Facts) -> Iterator[Row]:
    rows, capacity, endings = report["rows"], report["capacity"], report["endings"]
    if report["source"]:
        yield "from", report["source"]
    held = f"{rows:,}" + (f" of {capacity:,} ({rows / capacity:.0%} full)" if capacity else "")
    if report["first_id"]:
        held += f"; {report['first_id']:,} earlier ones are gone"
    yield "rows", held
    kinds = "({terminated:,} terminated, {truncated:,} truncated), {open:,} open".format(**endings)
    streams = count(report["streams"], "stream")
    if report["is_series"]:
        yield "series", count(report["episodes"], "unbroken piece")
    else:
        yield "episodes", f"{report['episodes']:,} ended {kinds}, in {streams}"
    if report["returns"] and report["lengths"]:
        whole = count(int(report["returns"]["count"]), "whole episode")
        yield "returns", f"{_spread(report['returns'])} over {whole}"
        yield "lengths", _spread(report["lengths"])
    size, on_disk = report["memory"].get("bytes"), format_bytes(report["memory"]["file_bytes"])
    if report["names"]:  # someone else's file
        derived = "" if "next_obs" in report["names"] else "; next_obs is the following obs"
        yield "read as", _roles(report["names"]) + derived
        yield "size", on_disk
        return
    yield "sampler", _settings(report["sampler"])
    if own := report["priorities"]:
        varied = f"as varied as {own['effective_rows']:,.0f} equally likely rows"
        yield "priorities", f"{number(own['min'])} to {number(own['max'])} times uniform; {varied}"
    view = f", {_settings(report['view'])}" if report["view"] else ""
    yield "read as", f"{report['n_step']}-step returns, gamma {report['gamma']}{view}"
    each = f" ({format_bytes(size / rows)} a row)" if rows else ""
    yield "memory", f"{format_bytes(size)}{each}; {on_disk} on disk"


def _roles(names: Mapping[str, str]) -> str:
    return ", ".join(f"{role} = {name}" for role, name in names.items())


def _of_buffer(report: Facts) -> Shown:
    yield unwrapped(report["path"], "bold")
    yield pairs(*_overview(report))
    statistics = ("min", "mean", "max", "sd")
    table = columns("field", "shape", "dtype", *statistics, "size", right=(*statistics, "size"))
    for name, field in report["fields"].items():
        shape, size = " x ".join(map(str, field["shape"])) or "-", format_bytes(field["bytes"])
        figures = (number(field.get(key)) for key in ("min", "mean", "max", "std"))
        table.add_row(plain(name, "cyan"), shape, field["dtype"], *figures, size)
    if report["fields"]:
        yield from ("", table)
    if varied := {title: b for title, b in report["histograms"].items() if len(b["counts"]) > 1}:
        yield histograms(varied)


def _of_log(report: Facts) -> Shown:
    lengths = {key: number(value) for key, value in report["history_lengths"].items()}
    means = {"rating": report["mean_rating"]} | report["responses"]
    yield unwrapped(report["path"], "bold")
    yield pairs(
        ("columns", _roles(report["columns"])),
        *((key, number(report[key])) for key in ("rows", "users", "items")),
        ("histories", "median {median} rows, mean {mean}, from {min} to {max}".format(**lengths)),
        *((name, f"mean {number(mean)}") for name, mean in means.items() if mean is not None),
    )
    yield histograms(report["histograms"])


def _of_checkpoint(report: Facts) -> Shown:
    work = f"{count(report['step'], 'step')} and {count(report['updates'], 'update')}"
    subject, score = report["trained_on"] or "tasks from Python", report["eval"] or {}
    figures = [key for key in ("mean_return", "hit_rate") if key in score]
    use = "can be resumed" if report["resumable"] else "weights only"
    yield unwrapped(report["path"], "bold")
    yield pairs(
        ("holds", f"{report['agent']} on {subject}, after {work}"),
        ("files", f"{format_bytes(report['bytes'])}, whole; {use}"),
        ("format", f"{report['format']}, written by rlbuf {report['rlbuf']}"),
        *((key.replace("_", " "), number(score[key])) for key in figures),
        *(
            ("made from", "{file}, {algorithm}".format(**own))
            for own in filter(None, [report["imported"]])
        ),
        *(
            (f"from step {own['step']:,}", f"{name} = {value}")
            for own in report["changes"]
            for name, value in own["settings"].items()
        ),
        *(("imports", name) for name in report["imports"]),
    )
