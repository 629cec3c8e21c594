"""What the displays of work under way have in common."""

import contextlib
from typing import Self

from rich.console import RenderableType
from rich.live import Live

from rlbuf.core.notes import hearing_notes

from .output import console, say


class Screen(contextlib.ExitStack):
    """While it is open it says each note once, above whatever it draws."""

    def __init__(self) -> None:
        super().__init__()
        self.console = console(stderr=True)
        self.is_live = self.console.is_terminal and not self.console.is_dumb_terminal
        self._live: Live | None = None
        self._noted: set[str] = set()

    def __enter__(self) -> Self:
        self.enter_context(hearing_notes(self.note))
        self.callback(self.stop_drawing)
        return self

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            say("note", "yellow", text, self.console)

    def draw(self, content: RenderableType, transient: bool = True) -> None:
        self._live = self._live or Live(console=self.console, auto_refresh=False)
        self._live.transient = transient
        self._live.start()
        self._live.update(content, refresh=True)

    def stop_drawing(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None
