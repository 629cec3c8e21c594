"""How well a policy did, for people."""

from collections.abc import Iterator

from rich.text import Text

from rlbuf.buffers.audit.histograms import histogram_of
from rlbuf.training.run.outcome import Result, command_for
from rlbuf.training.saved.directory import BUFFER, LATEST

from .charts import histograms
from .output import (
    Facts,
    Row,
    Shown,
    columns,
    count,
    duration,
    number,
    of_findings,
    pairs,
    plain,
    span,
    unwrapped,
)

_WEIGHTINGS = {"ips": "inverse propensity", "snips": "self-normalised", "dr": "doubly robust"}
_METHODS = {
    "model": "the log, replayed under this policy in models fitted to it",
    "table": "a table of what each action led to in each state, from {:,.0f} effective rows",
    "weighting": "doubly robust weighting, from {:,.0f} effective rows",
}
_VERDICTS = {
    "better": ("Better", "green", "this policy earns more than the one that made the data"),
    "worse": ("Worse", "red", "this policy earns less than the one that made the data"),
    "unclear": ("Unclear", "yellow", "the data do not show whether this policy is better"),
}
_UNITS = {"step": "reward a step", "episode": "return", "decision": "reward"}


def of_training(result: Result, resuming: str) -> Shown:
    path, trust, score = result.run_dir, result.imports_code, result.eval or {}
    facts, speed = result.facts, number(result.facts["steps_per_second"])
    work = f"{count(facts['steps'], 'step')} and {count(facts['updates'], 'update')}"
    rows: list[Row] = [("trained", f"{work} in {duration(facts['seconds'])} ({speed} steps/s)")]
    if facts["updates"]:
        way, reason = facts["backend"]["update"], facts["backend"]["reason"]
        rows.append(("updates", f"in torch, as {reason}" if way == "torch" else way))
    rows += _rows_of(score)
    if (best := facts["best_step"]) not in (None, facts["steps"]):
        rows.append(("best", f"step {best:,}; the last weights are in {path / LATEST}"))
    yield ""
    yield Text("Finished", "bold green") if result.finished else Text("Paused", "bold yellow")
    yield pairs(*rows, ("saved in", path))
    yield from _tables_of(score)
    yield from of_findings([*score.get("findings", ()), *facts["findings"]])
    yield from ("", Text("Next", "bold"))
    if not result.finished:
        yield f"  {resuming}"
    if result.used_through:
        yield f"  {command_for('recommend', path, trust)} --user ID"
    elif "held_out_episodes" in score:
        yield f"  {command_for('estimate', path, trust)} --data FILE"
        yield f"  {command_for('act', path, trust)} --input FILE --out FILE"
    elif score:
        yield f"  {command_for('eval', path, trust)}" + " --episodes 100" * ("episodes" in score)
    yield f"  {command_for('inspect', path / BUFFER)}"


def of_import(result: Result) -> Shown:
    path, trust, model = result.run_dir, result.imports_code, result.imported
    yield Text("Imported", "bold green")
    trained = f"{model['algorithm']}, trained for {count(model['steps'], 'step')}"
    yield pairs(("model", trained), *_rows_of(result.eval or {}), ("saved in", path))
    yield from ("", Text("Next", "bold"))
    yield f"  {command_for('eval', path, trust)} --episodes 100"
    yield f"  {command_for('export', path, trust)} --out policy.h"
    yield f"  {command_for('train --resume', path, trust)}"


def of_checkpoint(score: Facts) -> Shown:
    subject = score.get("log") or score.get("env") or score["data"]
    about = plain(f"  {score['agent']} on {subject}, step {score['step']:,}", "not bold dim")
    yield unwrapped(score["checkpoint"], "bold") + about
    yield pairs(*_rows_of(score), *((n, score[n]) for n in ("video", "record") if n in score))
    yield from _tables_of(score)
    yield from of_findings(score.get("findings", ()))
    if len(set(score.get("returns", ()))) > 1:
        yield histograms({"Returns": histogram_of(score["returns"])})


def _rows_of(score: Facts) -> Iterator[Row]:
    if score.get("simulated"):
        yield "simulated", f"{_sessions(score['episodes'], score)}, not of real users"
        if checks := [
            f"{n} {s['auc']:.3f}" for n, s in score["response_model"].items() if s["auc"]
        ]:
            yield "held-out AUC", ", ".join(checks)
    elif "hit_rate" in score:
        yield from _ranking_rows(score)
    elif "returns" in score:
        yield from _return_rows(score)
    elif "verdict" in score and "held_out_episodes" in score:
        own = {"value": score["estimated_return"], "interval": score["interval"]}
        unit, logged = _UNITS[score["unit"]], number(score["logged_return"])
        yield f"estimated {unit}", f"{_figure(own)} (95%: {_bounds(own['interval'])})"
        yield f"logged {unit}", logged
        yield "agreement", number(score["agreement"])
    else:  # a task of the user's own, or one with no rewards
        yield from (
            (k.replace("_", " "), number(v)) for k, v in score.items() if isinstance(v, float)
        )


def _sessions(how_many: int, score: Facts) -> str:
    log = "a synthetic log" if score["synthetic"] else "the log"
    return f"{count(how_many, 'session')} of a user model fitted on {log}"


def _chosen(served: Facts) -> str:
    if served["kind"] != "blend":
        return f"{_name(served['kind'])} alone"
    weights = sorted(served["weights"].items(), key=lambda pair: -abs(pair[1]))
    return "a blend: " + ", ".join(f"{_name(name)} {weight:.2f}" for name, weight in weights)


def _ranking_rows(score: Facts) -> Iterator[Row]:
    cases = f"{count(score['cases'], 'held-out row')}, top {score['k']} of the whole catalogue"
    yield "ranked", "a sample of " * (score["cases"] < score["cases_before_sampling"]) + cases
    misses = f"{score['unknown_item_cases']:,} new to training"
    misses += f", {score['repeat_cases']:,} already seen" * (not score.get("repeats"))
    yield "of which", f"{score['liked_cases']:,} liked; certain misses: {misses}"
    if "served" in score:
        yield "chosen", _chosen(score["served"])
    if score["synthetic"]:
        yield "log", "synthetic: these figures say nothing of real users"


def _return_rows(score: Facts) -> Iterator[Row]:
    spread = (
        f" over {count(score['episodes'], 'episode')} (sd {number(score['std_return'])}, "
        f"from {span((min(score['returns']), max(score['returns'])))})"
    )
    yield "mean return", Text.assemble((number(score["mean_return"]), "bold"), spread)
    yield "mean length", number(score["mean_length"])
    if "players" in score:
        yield "each player", ", ".join(f"{n} {number(x)}" for n, x in score["players"].items())
    if "win_rate" in score:
        yield "against", f"{score['against']}, from each seat in turn"
        for name, word in ("win_rate", "won"), ("draw_rate", "drawn"), ("loss_rate", "lost"):
            ends = " to ".join(f"{end:.1%}" for end in score.get("intervals", {}).get(name, ()))
            yield word, f"{score[name]:.1%}" + f" (95%: {ends})" * bool(ends)
    if "seat_returns" in score:
        yield "each learner", ", ".join(map(number, score["seat_returns"]))
    for name, baseline in score.get("baselines", {}).items():
        about = (" on the same episodes", "dim")
        yield name.replace("_", " "), Text.assemble(number(baseline["mean_return"]), about)
    if "success_rate" in score:
        yield "success rate", f"{score['success_rate']:.1%}"
    yield from ((f"mean {key}", number(value)) for key, value in score.get("info", {}).items())
    if "episodes_cut_short" in score:
        cut = count(score["episodes_cut_short"], "episode")
        yield "cut short", f"{cut} had not ended at the limit, which eval.max_steps sets"


def _name(baseline: str) -> str:
    return baseline.replace("_", "-").replace("knn", "kNN").replace("ease", "EASE")


def _tables_of(score: Facts) -> Shown:
    """A recommender beside its baselines."""
    if is_simulated := score.get("simulated"):
        headings = ["return", "session depth", "coverage", "diversity"]
    elif "hit_rate" in score:
        headings = ["hit rate", "NDCG", "hits, liked", "hits, by reward", "coverage", "diversity"]
    else:
        return
    table = columns("", *headings, right=headings)
    network = {"its network": score["network"]} if "network" in score else {}
    for name, own in ({"this policy": score} | network | score["baselines"]).items():
        if is_simulated:
            cells = [f"{own[key]:.1f}" for key in ("mean_return", "mean_length")]
        else:
            liked = own.get("liked", {}).get("hit_rate")
            figures = own["hit_rate"], own["ndcg"], liked, own.get("reward_hit_rate")
            cells = ["" if figure is None else f"{figure:.3f}" for figure in figures]
        cells += [f"{own[key]:.3f}" for key in ("coverage", "diversity")]
        table.add_row(_name(name), *cells, style="bold" if own is score else "")
    yield from ("", table)
    if "lead" in score:
        yield from _against_the_best(score)


def _against_the_best(score: Facts) -> Shown:
    best, lead = score["lead"]["baseline"], score["lead"]["ndcg"]
    low, high = lead["interval"]
    verdict = "ahead" if low > 0 else "behind" if high < 0 else "no clear difference"
    gap = f"{lead['value']:+.3f} (95%: {low:+.3f} to {high:+.3f})"
    headings = ("cases", "this policy", _name(best))
    table = columns("NDCG", *headings, right=headings)
    for kind, words in (("by_history", "after {} rows"), ("by_popularity", "{} items")):
        for group, own in score[kind].items():
            cells = (f"{one['ndcg']:.3f}" for one in (own, score["baselines"][best][kind][group]))
            table.add_row(words.format(group), f"{own['cases']:,}", *cells)
    yield from ("", f"NDCG against {_name(best)}: {gap}, {verdict}", "", table)


def _bounds(interval: list[float | None]) -> str:
    low, high = interval
    if low is not None and high is not None:
        return span((low, high))
    if low is None and high is None:
        return "the data cannot say"
    return f"at most {number(high)}" if low is None else f"at least {number(low)}"


def _figure(estimate: Facts) -> str:
    """A guess that nothing bounds is not shown."""
    return number(estimate["value"]) if estimate["interval"] != [None, None] else "unknown"


def of_estimate(found: Facts) -> Shown:
    word, colour, meaning = _VERDICTS[found["verdict"]]
    yield Text.assemble((f"{word}:", f"bold {colour}"), f" {meaning}. {found['to_settle'] or ''}")
    yield from of_findings(found["findings"])
    table = columns(_UNITS[found["unit"]], "value", "95% interval", right=("value",))
    rows = {"this policy": found, "the logged policy": found["logged"]}
    rows["difference"] = found["difference"]
    if found["method"] == "weighting":
        rows |= {f"{name}: {_WEIGHTINGS[name]}": own for name, own in found["estimates"].items()}
    for name, own in rows.items():
        table.add_row(name, _figure(own), _bounds(own["interval"]))
    held = count(found["rows"], "row")
    if found["unit"] == "episode":
        held += f", {count(found['episodes'], 'whole episode')} of up to {found['horizon']:,} steps"
    method = _METHODS[found["method"]].format(found["effective_rows"])
    yield from ("", table, "", pairs(("data", held), ("method", method)))


def of_simulation(found: Facts) -> Shown:
    rows = [("simulated", _sessions(found["sessions"], found))]
    for name in ("return", "reward_a_row"):
        value, interval = number(found[name]["value"]), span(found[name]["interval"])
        rows.append((name.replace("_", " "), f"{value} (95%: {interval})"))
    if "out" in found:
        rows.append(("wrote", f"{count(found['rows'], 'row')} to {found['out']}"))
    yield pairs(*rows)


def of_items(found: Facts) -> Shown:
    has_titles = "titles" in found
    table = columns("rank", "item", "score", *["title"] * has_titles, right=("rank", "score"))
    for at, item in enumerate(found["items"]):
        title = [plain(found["titles"][at] or "")] if has_titles else []
        table.add_row(str(at + 1), plain(item, "cyan"), number(found["scores"][at]), *title)
    yield table
