"""The rlbuf command, put together."""

import contextlib
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from rlbuf.core import startup
from rlbuf.training.run.process import spare_the_collector

from .commands import catalog, compare, files, policies, train
from .running import Reply, as_command

app = typer.Typer(
    help="Train reinforcement-learning agents from a YAML spec, and see what is in their buffers.",
    epilog="Start with: rlbuf init > config.yaml && rlbuf train config.yaml",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS: dict[str, Callable[..., Reply]] = {
    "train": train.train,
    "eval": policies.evaluate,
    "inspect": files.inspect,
    "estimate": policies.estimate,
    "act": policies.act,
    "compare": compare.compare,
    "report": compare.report,
    "sweep": compare.sweep,
    "plot": files.plot,
    "import": train.import_model,
    "export": files.export,
    "recommend": policies.recommend,
    "simulate": policies.simulate,
    "init": catalog.init,
    "list": catalog.list_parts,
}
for name, work in _COMMANDS.items():
    app.command(name)(as_command(work))


@app.callback(invoke_without_command=True)
def options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"rlbuf {metadata.version('rlbuf')}")
        raise typer.Exit


def main() -> None:
    spare_the_collector()
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by whoever started us
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="rlbuf")
    finally:
        # Users' code may still print as the interpreter winds down, and that is no result.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            os.dup2(2, 1)
        startup.leave(sys.exception())
