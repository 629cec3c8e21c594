"""Logs and side tables, read from files as people save them."""

from .log import read_log
from .model import Log, LogFormat, read_table

__all__ = ["Log", "LogFormat", "read_log", "read_table"]
