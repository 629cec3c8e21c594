"""rlbuf act"""

from collections.abc import Sequence
from pathlib import Path

from rlbuf.training.evaluation import table_actions

from ..terminal.output import console, count, plain, print_json, stdout_to_stderr
from ..terminal.progress import Display


def act(
    checkpoint: Path, table: Path, out: Path, assignments: Sequence[str], trust: bool, as_json: bool
) -> None:
    with stdout_to_stderr(), Display():
        facts = table_actions.act(checkpoint, table, out, assignments, trust)
    if as_json:
        return print_json(facts)
    text = f"Wrote {out}: {count(facts['rows'], 'row')}, with {', '.join(facts['columns'])} added"
    console().print(plain(text), soft_wrap=True)
