"""What every command has: `--json`, a stdout that holds only its result, and an exit status."""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, NamedTuple

import typer

from rlbuf.core import privacy
from rlbuf.core.errors import BadValue, InputError, RunError, describe, sentence

_JSON = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")],
)
_OUTPUTS = ("resume", "out", "record", "video", "plot")
"""The options that say where a command writes."""


class Reply(NamedTuple):
    facts: object
    """What --json prints."""
    shown: str | Iterable[Any]
    """What people see instead, as `output.show` takes it."""
    status: int = 0


@contextlib.contextmanager
def reporting_failures() -> Iterator[None]:
    """RLBUF_DEBUG=1 shows the traceback behind a message."""
    from .terminal.output import say

    try:
        yield
    except (InputError, RunError, OSError) as error:
        # typer ends quietly on a broken pipe, as in `rlbuf list | head`.
        if os.environ.get("RLBUF_DEBUG") or isinstance(error, BrokenPipeError):
            raise
        say("error", "bold red", sentence(error) if isinstance(error, BadValue) else error)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except SystemExit as error:  # from the user's code, and so no success
        if isinstance(error.__context__, BrokenPipeError):  # or from rich, as quietly
            raise
        say("error", "bold red", f"the run was ended by {describe(error)}.")
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        raise typer.Exit(130) from None


def as_command(work: Callable[..., Reply]) -> Callable[..., None]:
    @functools.wraps(work)
    def command(as_json: bool, **options: Any) -> None:
        from .terminal.output import print_json, show, stdout_to_stderr
        from .terminal.screen import Screen

        out = next(filter(None, map(options.get, _OUTPUTS)), None)
        with reporting_failures(), privacy.guarding(out):
            with stdout_to_stderr(), Screen():
                reply = work(**options)
            print_json(reply.facts) if as_json else show(reply.shown)
            sys.stdout.flush()
        raise typer.Exit(reply.status)

    parameters = [*inspect.signature(work).parameters.values(), _JSON]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command
