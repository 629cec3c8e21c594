"""Any .npz of transitions, ours or not."""

from typing import TypeAlias

from rlbuf.core.data import State
from rlbuf.core.errors import FormatError
from rlbuf.core.notes import note

from .archive import Archive
from .foreign import ForeignRows
from .roles import AS_IS, Names
from .rows import SavedRows
from .saver import ROWS, STATE

NOTES = "rlbuf/notes"
"""Where a file that was converted from another format gives its spaces, and its `doubts`."""

FileRows: TypeAlias = SavedRows | ForeignRows


def open_rows(archive: Archive, names: Names | None) -> tuple[FileRows, State]:
    """The rows, and the saved state without its arrays; for another's file, only its notes."""
    if ROWS not in archive.members:
        notes = archive.json(NOTES) if NOTES in archive.members else {}
        foreign = ForeignRows(archive, names)
        foreign.doubts += notes.get("doubts", {}).items()
        foreign.has_wrapped |= notes.get("has_wrapped", False)
        return foreign, {"notes": notes}
    if set(names or ()) - {AS_IS}:
        raise FormatError(f"{archive.path} is rlbuf's own, and needs no map of names")
    return SavedRows(archive), archive.json(STATE)


def note_doubts(rows: FileRows) -> None:
    """For whoever trains on these rows, or exports them."""
    if lost := rows.untrainable:
        note(f"{lost:,} rows have no next observation, and are left out.")
    for _, text in rows.doubts:
        note(text)
