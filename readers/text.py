"""The one place where users' bytes become text."""

from collections.abc import Callable

import chardet

from rlbuf.core.errors import FormatError, naming
from rlbuf.core.findings import Finding, finding, warn_of

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode(data: bytes, tell: Callable[[Finding], None]) -> str:
    """With lines that end in \\n. `tell` hears of an encoding other than UTF-8."""
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    try:
        # Files that were joined have byte-order marks in the middle, and old ones mark their end.
        text = data.decode(found or "utf-8").replace("\ufeff", "").rstrip("\x1a\0")
        if text.startswith("\0"):
            raise UnicodeError
    except UnicodeError:
        raise FormatError(
            "it is not text in UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8."
        ) from None
    if found == "Windows-1252":  # in which nearly any bytes are valid
        cure = "If letters look wrong, save the file as UTF-8."
        tell(finding("encoding", f"Text that is not valid UTF-8 was read as {found}. {cure}"))
    elif found and not found.lower().startswith(("ascii", "utf-8")):
        tell(finding("encoding", f"The text is {found.upper()}.", "info"))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def small_text(data: bytes, name: object) -> str:
    """All of a file, which messages call `name`."""
    with naming(name):
        return decode(data, lambda found: warn_of([found], name))
