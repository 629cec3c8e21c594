"""From a file's bytes to blocks of text, whatever its compression, encoding and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from .findings import Findings
from .model import LogError

BLOCK_BYTES = 4 << 20

_FOREIGN = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"PAR1": "a compressed Parquet file. Unpack it",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WINDOWS = {0xDC00 + b: bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(128, 256)}


def _unpacked(file: io.BufferedReader) -> IO[bytes] | Any:
    start = file.peek(10)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        return bz2.open(file)
    return lzma.open(file) if start.startswith(b"\xfd7zXZ\0") else file


def _encoding(start: bytes) -> str:
    for magic, what in _FOREIGN.items():
        if start.startswith(magic):
            raise LogError(f"it is {what}.")
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    start = start[:4096]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", start.replace(b"\x01", b""))) > len(start) / 100:
        raise LogError("it is neither text nor Parquet. Give a CSV, TSV or Parquet file.")
    return "utf-8"


def _as_windows(text: str, findings: Findings) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        message = "Bytes that are not UTF-8 were read as Windows-1252. If ids look wrong, save "
        findings.note("encoding", message + "the file as UTF-8.", "warning")
        return text.translate(_WINDOWS)
    return text


def text_blocks(file: io.BufferedReader, findings: Findings) -> Iterator[str]:
    """Pieces cut anywhere, in which every line end is \\n."""
    try:
        stream = _unpacked(file)
        data = stream.read(BLOCK_BYTES)
        encoding = _encoding(data)
        if encoding != "utf-8":
            findings.note("encoding", f"The text is {encoding.upper()}.")
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
        while data:
            following = stream.read(BLOCK_BYTES)
            text = decoder.decode(data, final=not following)
            if not text.isascii():
                # Files that were joined have byte-order marks in the middle too.
                text = _as_windows(text, findings).replace("\ufeff", "")
            yield text if following else text.rstrip("\x1a\0")
            data = following
    except UnicodeError:
        raise LogError(f"it starts as {encoding.upper()} but is not. Save it as UTF-8.") from None
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise LogError(f"it is cut short or damaged ({error}). Copy it again.") from None
