"""From a file to blocks of text, whatever its compression."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from itertools import chain

from rlbuf.core.errors import FormatError

from ..text import WINDOWS, WINDOWS_WARNING, NotText, decoded
from .account import Findings

BLOCK_BYTES = 4 << 20

_FOREIGN = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"PAR1": "a compressed Parquet file. Unpack it",
}


def _unpacked(file: io.BufferedReader) -> io.BufferedIOBase:
    start = file.peek(10)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        return bz2.open(file)
    return lzma.open(file) if start.startswith(b"\xfd7zXZ\0") else file


def text_blocks(file: io.BufferedReader, findings: Findings) -> Iterator[str]:
    """Pieces cut anywhere, in which every line end is \\n."""

    def tell(encoding: str) -> None:
        if encoding == WINDOWS:
            findings.note("encoding", WINDOWS_WARNING, "warning")
        else:
            findings.note("encoding", f"The text is {encoding.upper()}.")

    try:
        stream = _unpacked(file)
        first = stream.read(BLOCK_BYTES)
        for magic, what in _FOREIGN.items():
            if first.startswith(magic):
                raise FormatError(f"it is {what}.")
        for text in decoded(chain([first], iter(lambda: stream.read(BLOCK_BYTES), b"")), tell):
            yield text.replace("\ufeff", "")  # files that were joined have marks in the middle
    except NotText as error:
        raise FormatError(str(error)) from None
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise FormatError(f"it is cut short or damaged ({error}). Copy it again.") from None
