"""rlbuf eval"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from rlbuf.buffers.audit.histograms import histogram_of
from rlbuf.training.evaluation.scorer import score

from ..terminal.charts import histogram
from ..terminal.output import (
    columns,
    console,
    count,
    number,
    pairs,
    plain,
    print_json,
    stdout_to_stderr,
)
from ..terminal.progress import Display

Row = tuple[str, object]


def evaluate(
    checkpoint: Path,
    assignments: Sequence[str],
    episodes: int | None,
    seed: int | None,
    trust: bool,
    as_json: bool,
    video: Path | None,
    stochastic: bool,
    record: Path | None,
) -> int:
    with stdout_to_stderr(), Display():
        result = score(
            checkpoint, assignments, episodes, seed, trust, None, video, stochastic, record
        )
    if as_json:
        print_json(result)
        return 0
    out = console()
    subject = result.get("log") or result.get("env") or result["data"]
    about = f"  {result['agent']} on {subject}, step {result['step']:,}"
    out.print(
        Text.assemble(plain(result["checkpoint"], "bold"), plain(about, "dim")), soft_wrap=True
    )
    show_score(
        out, result, after=[(name, result[name]) for name in ("video", "record") if name in result]
    )
    if len(set(result.get("returns", ()))) > 1:
        out.print("\nReturns", style="bold")
        bins = histogram_of(result["returns"])
        out.print(histogram(bins["edges"], bins["counts"], out, min(out.width, 72)))
    return 0


def show_score(
    out: Console,
    result: dict[str, Any] | None,
    before: Sequence[Row] = (),
    after: Sequence[Row] = (),
) -> None:
    """The score, among other rows of a summary."""
    if result and result.get("simulated"):
        _show_sessions(out, result, before, after)
        return
    if result and "hit_rate" not in result and "returns" not in result:  # a task of the user's own
        figures = [
            (k.replace("_", " "), number(v)) for k, v in result.items() if isinstance(v, float)
        ]
        if "estimated_return" in result and "held_out_episodes" in result:
            span = " to ".join(map(number, result["interval"]))
            episodes = count(result["held_out_episodes"], "held-out episode")
            figures.insert(2, ("its 95% interval", f"{span}, from {episodes}"))
        out.print(pairs(*before, *figures, *after))
        return
    if not result or "hit_rate" not in result:
        out.print(pairs(*before, *(_return_rows(result) if result else ()), *after))
        return
    _show_ranking(out, result, before, after)


def _show_ranking(
    out: Console, result: dict[str, Any], before: Sequence[Row], after: Sequence[Row]
) -> None:
    cases = f"{count(result['cases'], 'held-out row')}, top {result['k']} of the whole catalogue"
    label = [("log", "synthetic: these figures say nothing of real users")] * result["synthetic"]
    if result["cases"] < result["cases_before_sampling"]:
        cases = f"a sample of {cases}"
    kinds = f"{result['liked_cases']:,} liked; certain misses: "
    kinds += f"{result['unknown_item_cases']:,} new to training"
    kinds += f", {result['repeat_cases']:,} already seen" * (not result.get("repeats"))
    out.print(pairs(*before, ("ranked", cases), ("of which", kinds), *label, *after))
    headings = ("hit rate", "NDCG", "hits, liked", "hits, by reward", "coverage", "diversity")
    table = columns("", *headings, right=headings)
    for name, own in ({"this policy": result} | result["baselines"]).items():
        figures = [own["hit_rate"], own["ndcg"], own.get("liked", {}).get("hit_rate")]
        figures += [own.get("reward_hit_rate"), own["coverage"], own["diversity"]]
        cells = ("" if figure is None else f"{figure:.3f}" for figure in figures)
        table.add_row(_name(name), *cells, style="bold" if own is result else "")
    out.print()
    out.print(table)
    if lead := result.get("lead"):
        best, (low, high) = lead["baseline"], lead["ndcg"]["interval"]
        verdict = "ahead" if low > 0 else "behind" if high < 0 else "no clear difference"
        out.print(
            f"\nNDCG against {_name(best)}: {lead['ndcg']['value']:+.3f} "
            f"(95%: {low:+.3f} to {high:+.3f}), {verdict}\n",
            highlight=False,
        )
        headings = ("cases", "this policy", _name(best))  # type: ignore[assignment]
        table = columns("NDCG", *headings, right=headings)
        for kind, words in (("by_history", "after {} rows"), ("by_popularity", "{} items")):
            for group, own in result[kind].items():
                theirs = result["baselines"][best][kind][group]
                cells = (f"{one['ndcg']:.3f}" for one in (own, theirs))
                table.add_row(words.format(group), f"{own['cases']:,}", *cells)
        out.print(table)
    for finding in result.get("findings", ()):
        out.print()
        out.print(Text.assemble(("warning: ", "bold yellow"), plain(finding["message"])))


def _name(baseline: str) -> str:
    return baseline.replace("_knn", "-kNN").replace("ease", "EASE")


def _show_sessions(
    out: Console, result: dict[str, Any], before: Sequence[Row], after: Sequence[Row]
) -> None:
    log = "a synthetic log" if result["synthetic"] else "the log"
    about = (
        f"{count(result['episodes'], 'session')} of a user model fitted on {log}, not of real users"
    )
    checks = [f"{name} {s['auc']:.3f}" for name, s in result["response_model"].items() if s["auc"]]
    model = [("held-out AUC", ", ".join(checks))] if checks else []
    out.print(pairs(*before, ("simulated", about), *model, *after))
    headings = ("return", "session depth", "coverage", "diversity")
    table = columns("", *headings, right=headings)
    for name, own in ({"this policy": result} | result["baselines"]).items():
        cells = [f"{own[key]:.1f}" for key in ("mean_return", "mean_length")]
        cells += [f"{own[key]:.3f}" for key in ("coverage", "diversity")]
        table.add_row(name.replace("_", "-"), *cells, style="bold" if own is result else "")
    out.print()
    out.print(table)


def _return_rows(result: dict[str, Any]) -> list[tuple[str, object]]:
    returns = result["returns"]
    spread = (
        f" over {count(result['episodes'], 'episode')} (sd {number(result['std_return'])}, "
        f"from {number(min(returns))} to {number(max(returns))})"
    )
    rows: list[tuple[str, object]] = [
        ("mean return", Text.assemble((number(result["mean_return"]), "bold"), spread)),
        ("mean length", number(result["mean_length"])),
    ]
    if "seat_returns" in result:
        rows.append(("each learner", ", ".join(map(number, result["seat_returns"]))))
    for name, baseline in result.get("baselines", {}).items():
        about = (" on the same episodes", "dim")
        rows.append((name.replace("_", " "), Text.assemble(number(baseline["mean_return"]), about)))
    if "success_rate" in result:
        rows.append(("success rate", f"{result['success_rate']:.1%}"))
    rows += [(f"mean {key}", number(value)) for key, value in result.get("info", {}).items()]
    if "episodes_cut_short" in result:
        cut = count(result["episodes_cut_short"], "episode")
        rows.append(("cut short", f"{cut} had not ended at the limit, which eval.max_steps sets"))
    return rows
