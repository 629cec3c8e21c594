"""The one place where users' bytes become text."""

import contextlib
from collections.abc import Callable

from rlbuf.core.errors import FormatError, naming
from rlbuf.core.findings import Finding, finding, warn_of

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NO_TEXT = "not text in UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8."
_CURE = "If letters look wrong, save the file as UTF-8."


def _by_lines(data: bytes, first_line: int, tell: Callable[[Finding], None]) -> str | None:
    """For text that is not all UTF-8. None if no more of it is than chance would have."""
    lines, odd, sound = [], [], 0
    for number, line in enumerate(data.splitlines(keepends=True), first_line):
        try:
            lines.append(line.decode())
            sound += not line.isascii()
        except UnicodeError:
            odd.append(number)
            lines.append(line.decode("cp1252", "replace"))
            if "\ufffd" in lines[-1] or 0 in line:
                raise FormatError(f"line {number} is {_NO_TEXT}") from None
    if odd and 20 * sound > len(odd):
        message = (
            f"Line {odd[0]} and any others that are not valid UTF-8 were read as Windows-1252."
        )
        tell(finding("encoding", f"{message} {_CURE}"))
    return "".join(lines) if 20 * sound > len(odd) else None


def decode(data: bytes, tell: Callable[[Finding], None], first_line: int | None = 1) -> str:
    """With lines that end in \\n. `tell` hears of an encoding other than UTF-8.

    With no `first_line`, all lines are taken to have one encoding.
    """
    found: str | None = "ascii"
    if 0 in data or not data.isascii():
        from chardet import detect  # only now, as it is slow to start

        found = detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    text, is_wide = None, (found or "").lower().startswith(("utf-16", "utf-32"))
    with contextlib.suppress(UnicodeError):
        text = data.decode(found or "utf-8")
    is_odd = not is_wide and (text is None or found == "Windows-1252")
    if first_line and is_odd and (mixed := _by_lines(data, first_line, tell)):
        text, found = mixed, None
    if text is not None:
        # Files that were joined have byte-order marks in the middle, and old ones mark their end.
        text = text.replace("\ufeff", "").rstrip("\x1a\0")
    if text is None or text.startswith("\0"):
        raise FormatError(f"it is {_NO_TEXT}")
    if found == "Windows-1252":  # in which nearly any bytes are valid
        tell(finding("encoding", f"Text that is not valid UTF-8 was read as {found}. {_CURE}"))
    elif is_wide:
        tell(finding("encoding", f"The text is {str(found).upper()}.", "info"))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def small_text(data: bytes, name: object) -> str:
    """All of a file, which messages call `name`."""
    with naming(name):
        return decode(data, lambda found: warn_of([found], name))
