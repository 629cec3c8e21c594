"""Logs and side tables, read from files as people save them.

bytes -> text (decoding) -> records (splitting, layout) -> blocks of cells (source) -> Log (log)
"""

from .log import read_log
from .model import Log, LogError, LogFormat
from .numbers import to_numbers
from .table import read_table

__all__ = ["Log", "LogError", "LogFormat", "read_log", "read_table", "to_numbers"]
