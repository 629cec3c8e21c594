"""A comparison's report, for people."""

from pathlib import Path

from rlbuf.training.studies.folders import PLOT, RUNS, SUMMARY
from rlbuf.training.studies.results import Report, SweepReport
from rlbuf.training.studies.variants import flow

from .output import Row, Shown, columns, count, duration, number, pairs, plain, span

_WORDS = {
    "better": "is better than",
    "worse": "is worse than",
    "within noise": "is within noise of",
}


def status_of(report: Report) -> int:
    return int(any(variant["failed"] for variant in report["variants"]))


def of_sweep(report: SweepReport) -> Shown:
    best, given = report["best"], report["variants"][0]
    outcomes = [trial["outcome"] for trial in report["trials"]]
    tally = ", ".join(f"{outcomes.count(word)} {word}" for word in dict.fromkeys(outcomes))
    yield pairs(
        ("searched", f"{count(len(outcomes), 'trial')}: {tally}"),
        ("winner", f"trial {best['trial']}, {number(best['validation'] or 0)} on validation"),
        *((f"  {key}", flow(value)) for key, value in best["settings"].items()),
        ("its spec", report["spec"]),
    )
    seeds = len(given["scores"]) + len(given["failed"])
    yield from ("", plain(f"On {count(seeds, 'fresh seed')}", "bold"))
    yield from of_comparison(report)


def of_comparison(report: Report) -> Shown:
    from rlbuf.training.studies.report import seeds_needed  # only now, as it imports scipy

    variants = report["variants"]
    baseline = variants[0]["name"] if len(variants[0]["name"]) < 25 else "the first"
    headings = ["runs", "IQM", "95% interval", "area", "time"] + ["wins"] * (len(variants) > 1)
    table = columns("variant", *headings, right=headings)
    for column in table.columns[1:]:
        column.no_wrap = True
    for variant in variants:
        runs, failed = len(variant["scores"]), len(variant["failed"])
        cells = [f"{runs} of {runs + failed}" if failed else str(runs)]
        interval = span(variant["interval"] or ()) if runs > 1 else ""
        cells += [number(variant["iqm"]), interval, number(variant["auc"])]
        cells.append("" if variant["seconds"] is None else duration(variant["seconds"]))
        if variant["verdict"]:
            cells.append(f"{variant['beats_first']:.0%}")
        table.add_row(plain(variant["name"], "bold"), *cells)
    key = f"IQM: the interquartile mean of the final {report['metric']}."
    key += f" Area: the mean {report['curve']}." * bool(report["curve"])
    key += " Wins: the chance that a run beats one of the first variant's." * (len(variants) > 1)
    yield from (table, plain(key, "dim"), "")

    lines = [
        f"{v['name']} {_WORDS[v['verdict']]} {baseline} (p = {v['p_value']:.2g})."
        for v in variants
        if v["verdict"]
    ]
    needed = seeds_needed(len(variants))
    if lines and max(len(v["scores"]) + len(v["failed"]) for v in variants) < needed:
        lines.append(f"With under {needed} seeds, no difference can be told from noise.")
    if any(variant["failed"] for variant in variants):
        lines.append("A failed run counts as the lowest score. Unfinished ones allow no verdict.")
    if len(report["tasks"]) > 1:
        lines.append(f"These scores come from different tasks: {', '.join(report['tasks'])}.")
    yield from map(plain, lines)
    for variant in (variant for variant in variants if variant["failed"]):
        left_out = count(len(variant["failed"]), "run")
        yield plain(f"{variant['name']} has no score from {left_out}:", "red")
        yield from (f"  {run['run']}: {run['error']}" for run in variant["failed"])
    if lines:
        yield ""
    folder = Path(report["out"])
    rows: list[Row] = [("plot", folder / PLOT), ("tables", f"{folder / SUMMARY}, and {RUNS}")]
    if report.get("reused"):
        rows.append(("reused", count(report["reused"], "finished run")))
    yield pairs(*rows)
