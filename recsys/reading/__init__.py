"""Logs and side tables, read from files as people save them."""

from rlbuf.readers.tables.numbers import to_numbers

from .log import read_log
from .model import Log, LogFormat, read_table

__all__ = ["Log", "LogFormat", "read_log", "read_table", "to_numbers"]
