"""rlbuf estimate"""

from collections.abc import Sequence
from pathlib import Path

from rlbuf.training.evaluation import estimator

from ..terminal.output import columns, console, count, number, pairs, print_json, stdout_to_stderr
from ..terminal.progress import Display
from .inspect import show_findings

_METHODS = {
    "fqe": "fitted Q evaluation",
    "ips": "inverse propensity",
    "snips": "self-normalised",
    "dr": "doubly robust",
}


def estimate(
    policy: str,
    data: Path,
    assignments: Sequence[str],
    stochastic: bool,
    gamma: float,
    trust: bool,
    as_json: bool,
) -> None:
    with stdout_to_stderr(), Display():
        found = estimator.estimate(policy, data, assignments, stochastic, gamma, trust)
    if as_json:
        return print_json(found)
    out = console()
    if found["findings"]:
        show_findings(found["findings"], out)
        out.print()
    table = columns("return", "value", "95% interval", right=("value",))
    rows = {f"{name}: {_METHODS[name]}": own for name, own in found["estimates"].items()}
    for name, own in (rows | {"the logged policy's": found["logged"]}).items():
        table.add_row(name, number(own["value"]), " to ".join(map(number, own["interval"])))
    out.print(table)
    held = count(found["rows"], "row")
    if found["horizon"] > 1:
        held += f", {count(found['episodes'], 'whole episode')} of up to {found['horizon']:,} steps"
    out.print()
    out.print(pairs(("data", held), ("effective rows", f"{found['effective_rows']:,.1f}")))
