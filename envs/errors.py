"""What goes wrong in an env, in words that point at the user's code rather than at ours."""

import traceback


class EnvError(Exception):
    """An env could not be made, raised, or returned something that it should not."""

    def __init__(self, message: str, setting: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.setting = setting
        """The part of the recipe that is at fault, where that is known."""


def describe(error: BaseException) -> str:
    """The exception and the innermost line of Python behind it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith("<")
    ]
    own = [frame for frame in frames[1:] if "site-packages" not in frame.filename]
    if isinstance(error, SyntaxError) or len(frames) < 2:
        return text
    last = (own or frames)[-1]
    return f"{text} (at {last.filename}:{last.lineno})"
