"""A comparison's report, for people."""

from pathlib import Path

from rlbuf.training.studies.files import PLOT, RUNS, SUMMARY
from rlbuf.training.studies.results import Report, SweepReport
from rlbuf.training.studies.variants import flow

from .output import columns, console, count, duration, number, pairs, plain

_WORDS = {
    "better": "is better than",
    "worse": "is worse than",
    "within noise": "is within noise of",
}


def show_sweep(report: SweepReport) -> None:
    out, best, given = console(), report["best"], report["variants"][0]
    outcomes = [trial["outcome"] for trial in report["trials"]]
    tally = ", ".join(f"{outcomes.count(word)} {word}" for word in dict.fromkeys(outcomes))
    rows = pairs(
        ("searched", f"{count(len(outcomes), 'trial')}: {tally}"),
        ("winner", f"trial {best['trial']}, {number(best['validation'] or 0)} on validation"),
        *((f"  {key}", flow(value)) for key, value in best["settings"].items()),
        ("its spec", report["spec"]),
    )
    out.print(rows)
    seeds = len(given["scores"]) + len(given["failed"])
    out.print(f"\nOn {count(seeds, 'fresh seed')}", style="bold")
    show_report(report)


def show_report(report: Report) -> None:
    from rlbuf.training.studies.report import seeds_needed  # only now, as it imports scipy

    out, variants = console(), report["variants"]
    baseline = variants[0]["name"] if len(variants[0]["name"]) < 25 else "the first"
    headings = ["runs", "IQM", "95% interval", "area", "time"] + ["wins"] * (len(variants) > 1)
    table = columns("variant", *headings, right=tuple(headings))
    for column in table.columns[1:]:
        column.no_wrap = True
    for variant in variants:
        runs, failed = len(variant["scores"]), len(variant["failed"])
        cells = [f"{runs} of {runs + failed}" if failed else str(runs)]
        interval = variant["interval"] if runs > 1 else None
        cells += [
            "" if variant["iqm"] is None else number(variant["iqm"]),
            " to ".join(map(number, interval or ())),
            "" if variant["auc"] is None else number(variant["auc"]),
            "" if variant["seconds"] is None else duration(variant["seconds"]),
        ]
        if variant["verdict"]:
            cells.append(f"{variant['beats_first']:.0%}")
        table.add_row(plain(variant["name"], "bold"), *cells)
    out.print(table)
    key = f"IQM: the interquartile mean of the final {report['metric']}."
    key += f" Area: the mean {report['curve']}." * bool(report["curve"])
    key += " Wins: the chance that a run beats one of the first variant's." * (len(variants) > 1)
    out.print(key, style="dim")
    out.print()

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
    for line in lines:
        out.print(plain(line))
    for variant in (variant for variant in variants if variant["failed"]):
        left_out = count(len(variant["failed"]), "run")
        out.print(plain(f"{variant['name']} has no score from {left_out}:", "red"))
        for run in variant["failed"]:
            out.print(plain(f"  {run['run']}: {run['error']}"), soft_wrap=True)
    if lines:
        out.print()
    folder = Path(report["out"])
    rows: list[tuple[str, object]] = [("plot", folder / PLOT)]
    rows.append(("tables", f"{folder / SUMMARY}, and {RUNS}"))
    if report.get("reused"):
        rows.append(("reused", count(report["reused"], "finished run")))
    out.print(pairs(*rows))
