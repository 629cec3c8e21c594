"""What the reader is told, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import Finding
from rlbuf.readers.tables.model import TableFormat

from .names import HEADINGS, best_matches

ROLES = ("user", "item", "rating", "time", "click", "event", "propensity", "request", "position")


@dataclass(frozen=True)
class LogFormat(TableFormat):
    """Each field is a key of one section of the spec. None means detect."""

    row: ClassVar[str] = "interaction"
    noun: ClassVar[str] = "log"
    cells: ClassVar[str] = "a user, an item and so on"
    spreads_vectors: ClassVar[bool] = False
    headings: ClassVar = HEADINGS
    required: ClassVar[tuple[str, ...]] = ("user", "item")

    # role -> a header name, a position counted from 1, or None for "do not use"
    columns: Mapping[str, str | int | None] = field(default_factory=dict)
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_format: str | None = None
    duplicates: str = "drop"
    events: Mapping[str, float | None] | None = None

    def names_roles(self, cells: list[str]) -> bool:
        def named(role: str) -> set[int]:
            given = self.columns.get(role)
            found = {i for group in best_matches(role, cells) for i in group}
            if isinstance(given, str) and not given.isdigit():
                found |= {i for i, cell in enumerate(cells) if cell.casefold() == given.casefold()}
            return found

        user, item = named("user"), named("item")
        return bool(item and user != item and (user or "user" not in self.required))

    def check(self) -> None:
        def require(holds: bool, key: str, what: str) -> None:
            if not holds:
                message = f"{self.section}.{key} must be {what}, not {getattr(self, key)!r}."
                raise FormatError(message, (key,))

        require(isinstance(self.columns, Mapping), "columns", "like {user: NAME, item: NAME}")
        for role, column in self.columns.items():
            key = f"{self.section}.columns.{role}"
            if role not in ROLES:
                message = f"{key} is not a role. Choose from: {', '.join(ROLES)}."
                raise FormatError(message, ("columns",))
            if column is None and role in self.required:
                message = f"{key} cannot be null: every log needs that column."
                raise FormatError(message, ("columns",))
            if not (column is None or type(column) is str or (type(column) is int and column > 0)):
                raise FormatError(
                    f"{key} must be a name, a position counted from 1, or null, not {column!r}.",
                    ("columns",),
                )
        mark = self.separator
        is_usable = isinstance(mark, str) and mark != "" and not set(mark) & set('"\r\n')
        require(mark is None or is_usable, "separator", "text such as ';', '::', tab or space")
        require(self.header is None or type(self.header) is bool, "header", "true or false")
        require(self.decimal in (None, ".", ","), "decimal", "'.' or ','")
        pattern = self.date_format
        is_pattern = isinstance(pattern, str) and "%" in pattern
        require(pattern is None or is_pattern, "date_format", "a pattern such as '%d/%m/%Y %H:%M'")
        require(self.duplicates in ("drop", "keep"), "duplicates", "drop or keep")
        events = self.events or {}
        is_priced = isinstance(events, Mapping) and all(
            type(reward) in (int, float, type(None)) for reward in events.values()
        )
        require(is_priced, "events", "each event's reward, like {view: 0.2, purchase: 1}")


@dataclass
class Log:
    """The rows that were kept, in file order."""

    user: Array  # int32, into user_ids
    item: Array  # int32, into item_ids
    user_ids: Array  # as spelled, sorted as text
    item_ids: Array
    time: Array | None  # int64, in any one unit
    values: dict[str, Array]  # float32, all finite
    columns: dict[str, str]  # role -> the column chosen
    findings: list[Finding]
    request: Array | None = None  # the same number for the rows that were shown together

    @property
    def ratings(self) -> Array | None:
        """Where it has none, its events' rewards stand for them."""
        return self.values.get("rating", self.values.get("event"))
