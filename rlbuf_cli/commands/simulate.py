"""rlbuf simulate"""

from collections.abc import Sequence
from pathlib import Path

from rlbuf.recsys.simulator import playing

from ..terminal.output import console, count, number, pairs, print_json, stdout_to_stderr
from ..terminal.progress import Display


def simulate(
    policy: str, sessions: int, explore: float, out: Path | None, seed: int,
    assignments: Sequence[str], trust: bool, as_json: bool,
) -> None:  # fmt: skip
    with stdout_to_stderr(), Display():
        found = playing.simulate(policy, sessions, explore, out, seed, assignments, trust)
    if as_json:
        return print_json(found)
    log = "a synthetic log" if found["synthetic"] else "the log"
    rows = [("simulated", f"{count(sessions, 'session')} of a user model fitted on {log}")]
    for name in ("return", "reward_a_row"):
        span = " to ".join(map(number, found[name]["interval"]))
        rows.append((name.replace("_", " "), f"{number(found[name]['value'])} (95%: {span})"))
    console().print(
        pairs(*rows, *[("wrote", f"{count(found['rows'], 'row')} to {out}")] * bool(out))
    )
