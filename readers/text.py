"""The one place where users' bytes become text. chardet names the encoding."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise

from rlbuf.core.errors import InputError
from rlbuf.core.notes import note

WINDOWS = "Windows-1252"
"""Nearly any bytes are valid in it, so whoever reads it must say so."""
WINDOWS_WARNING = (
    f"The text is not valid UTF-8, so all of it was read as {WINDOWS}. If letters look wrong, "
    "save the file as UTF-8."
)

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Exports separate or end their cells with these, and chardet takes them for signs of binary data.
_SEPARATORS = bytes.maketrans(b"\x01\x1a\x1c\x1d\x1e\x1f", b"\t" * 6)


class NotText(ValueError):
    """The message follows a file's name."""


def _encoding(data: bytes) -> str:
    import chardet  # most files are ASCII, and need not wait for it

    sample = data.translate(_SEPARATORS)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample) + 1)
    if found["encoding"] is None:
        raise NotText(f"it is not text in UTF-8, UTF-16, UTF-32 or {WINDOWS}. Save it as UTF-8.")
    return found["encoding"]


def decoded(blocks: Iterable[bytes], tell: Callable[[str], None]) -> Iterator[str]:
    """Each block as text whose lines end in \\n. `tell` hears of an encoding other than UTF-8.

    ASCII reads alike in UTF-8 and Windows-1252, so the first block that is more settles which.
    UTF-16 without a mark may be all ASCII bytes, half of them zero.
    """
    encoding, decoder = "ascii", codecs.getincrementaldecoder("ascii")()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for number, (block, following) in enumerate(pairwise(chain(blocks, [b""]))):
        if encoding == "ascii" and (not block.isascii() or (not number and 0 in block[:1024])):
            encoding = _encoding(block + following)
            decoder = codecs.getincrementaldecoder(encoding)()
            if not encoding.lower().startswith(("ascii", "utf-8")):
                tell(encoding)
        try:
            text = newlines.decode(decoder.decode(block, not following), not following)
            if not number and text.startswith("\0"):  # as UTF-32 does, if cut short
                raise UnicodeError
        except UnicodeError:
            message = f"it looks like {encoding.upper()}, but part of it is not. Save it as UTF-8."
            raise NotText(message) from None
        yield text if following else text.rstrip("\x1a\0")  # old ends of a file


def decode(data: bytes, name: object) -> str:
    """All of a small file, which messages call `name`."""

    def tell(encoding: str) -> None:
        if encoding == WINDOWS:
            note(f"{name}: {WINDOWS_WARNING}")

    try:
        return "".join(decoded([data], tell))
    except NotText as error:
        raise InputError(f"{name}: {error}") from None
