"""Logs and side tables, read from files as people save them.

bytes -> text (unpacking) -> records (splitting, layout) -> blocks of cells (source) -> Log (log)
"""

from .log import read_log
from .model import Finding, Log, LogError, LogFormat
from .numbers import to_numbers
from .table import read_table

__all__ = ["Finding", "Log", "LogError", "LogFormat", "read_log", "read_table", "to_numbers"]
