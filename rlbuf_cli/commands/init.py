"""rlbuf init --env"""

import sys
from collections.abc import Sequence
from pathlib import Path

from rlbuf.training.starter.first_spec import starter_spec

from ..terminal.output import print_json, stdout_to_stderr
from ..terminal.progress import Display


def init_for_env(
    env_id: str,
    agent: str | None,
    zoo: Path | None,
    imports: list[str],
    assignments: Sequence[str],
    as_json: bool,
) -> int:
    with stdout_to_stderr(), Display():
        spec = starter_spec(env_id, agent, zoo, imports, assignments)
    if as_json:
        print_json(spec.filled())
    else:
        sys.stdout.write(spec.text())
    return 0
