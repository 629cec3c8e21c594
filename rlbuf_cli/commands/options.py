"""The kinds of option, and those that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import CallbackParam, Option

from rlbuf.core.errors import InputError

from ..running import reporting_failures


def valued(metavar: str, help: str, *flags: str) -> Any:
    """With no `flags`, it is named as its parameter is."""
    return Option(*flags, metavar=metavar, help=help)


def counting(help: str, *flags: str) -> Any:
    return Option(*flags, metavar="N", help=help, parser=str, callback=_read_count)


def _read_count(option: CallbackParam, text: str | None) -> int | None:
    """Counts are written as in a spec, so 1e5 and 100_000 both work."""
    if text is None:
        return None
    try:
        value = float(text)
    except ValueError:
        value = 0.0
    if value < 1 or not value.is_integer():
        with reporting_failures():
            problem = f"must be a whole number of at least 1, not {text!r}."
            raise InputError(f"{option.opts[0]} {problem}")
    return int(value)


Trust = Annotated[
    bool, Option("--trust", help="Allow the checkpoint's spec to import the code it names.")
]
Assignments = Annotated[
    list[str], valued("KEY=VALUE", "Change a setting, as in agent.lr=1e-3.", "--set")
]
Reading = Annotated[
    list[str], valued("KEY=VALUE", "How to read it: data.map.action=price.", "--set")
]
SpecName = Annotated[str | None, Option(help="Which of the file's specs to use.")]
ClusterAddress = Annotated[str | None, valued("ADDRESS", "Use this Dask scheduler's workers.")]
TrustNetwork = Annotated[
    bool, Option("--trust-network", help="Allow a cluster on other machines that has no TLS.")
]
Send = Annotated[list[Path], valued("PATH", "A further file or folder that the env needs.")]
Greedy = Annotated[
    bool, Option("--greedy", help="Take the best action, though the policy samples.")
]
