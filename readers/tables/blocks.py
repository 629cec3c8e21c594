"""From a file to blocks of text, whatever its compression."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator

from rlbuf.core.errors import FormatError

from ..text import decode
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


def text_blocks(file: io.BufferedReader, findings: Findings, is_literal: bool) -> Iterator[str]:
    """Whole lines, each of which ends in \\n."""
    try:
        stream, line = _unpacked(file), 1
        block = stream.read(BLOCK_BYTES)
        for magic, what in _FOREIGN.items():
            if block.startswith(magic):
                raise FormatError(f"it is {what}.")
        while block:
            # UTF-16 has zero bytes, and cannot be cut at a newline's before it is decoded.
            block += stream.read() if 0 in block else stream.readline()
            text = decode(block, findings.add, None if is_literal else line)
            line += text.count("\n")
            for lines in re.finditer(rf"(?s).{{1,{2 * BLOCK_BYTES}}}[^\n]*\n?", text):
                yield lines[0] + "\n" * (not lines[0].endswith("\n"))
            block = stream.read(BLOCK_BYTES)
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise FormatError(f"it is cut short or damaged ({error}). Copy it again.") from None
