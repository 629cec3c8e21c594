"""rlbuf eval"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress
from rich.text import Text

from rlbuf.buffers.audit.histograms import histogram_of

from ..run.scoring import score
from ..terminal.charts import histogram
from ..terminal.output import console, count, number, pairs, plain, print_json, stdout_to_stderr


def evaluate(
    checkpoint: Path,
    assignments: Sequence[str],
    episodes: int | None,
    seed: int | None,
    trust: bool,
    as_json: bool,
) -> int:
    messages = console(stderr=True)
    bar = Progress(
        "evaluating", BarColumn(), MofNCompleteColumn(),
        console=messages, transient=True, disable=not messages.is_terminal,
    )  # fmt: skip
    task = bar.add_task("", total=None)

    def tick(finished: int, total: int) -> None:
        if bar.tasks[task].completed != finished:
            bar.update(task, completed=finished, total=total)

    with stdout_to_stderr(), bar:
        result = score(checkpoint, assignments, episodes, seed, trust, tick)
    if as_json:
        print_json(result)
        return 0
    out = console()
    about = f"  {result['agent']} on {result['env']}, step {result['step']:,}"
    out.print(
        Text.assemble(plain(result["checkpoint"], "bold"), plain(about, "dim")), soft_wrap=True
    )
    out.print(pairs(*score_rows(result)))
    if len(set(result["returns"])) > 1:
        out.print("\nReturns", style="bold")
        bins = histogram_of(result["returns"])
        out.print(histogram(bins["edges"], bins["counts"], out, min(out.width, 72)))
    return 0


def score_rows(result: dict[str, Any]) -> list[tuple[str, object]]:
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
