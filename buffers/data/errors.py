"""Errors as values, so that no caller needs to read a message to know what it is about."""

from typing import TypeAlias

Key: TypeAlias = tuple[str | int, ...]
"""The path to a setting."""


class Refusal(Exception):
    """`setting` is the path, from whatever was being made, to the argument at fault.

    A caller whose users cannot apply the `cure` shows `message` with a cure of its own.
    """

    def __init__(self, message: str, setting: Key = (), cure: str = "") -> None:
        super().__init__(f"{message}. {cure}" if cure else message)
        self.message, self.setting = message, setting


class BadValue(Refusal, ValueError):
    pass


class NoRoom(Refusal, MemoryError):
    pass
