"""What goes wrong in an env, in words that point at the user's code rather than at ours."""

import sys
import traceback

from rlbuf.core.errors import Refusal

_NOT_AT_FAULT = {"rlbuf", "rlbuf_cli", *sys.stdlib_module_names}


class EnvError(Refusal):
    """An env could not be made, raised, or returned something that it should not."""


def describe(error: BaseException) -> str:
    """The exception, and the innermost line behind it: in the user's code, or else a library's."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, EnvError):
        return str(error)
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_AT_FAULT
        and not frame.f_code.co_filename.startswith("<")
    ]
    own = [place for place in places if "site-packages" not in place]
    if isinstance(error, SyntaxError) or not places:
        return text
    return f"{text} (at {(own or places)[-1]})"
