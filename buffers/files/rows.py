"""The rows of a file that rlbuf wrote, checked against its own description of them."""

import contextlib
from collections.abc import Iterator

import numpy as np

from rlbuf.core.data import Array, Field, Schema
from rlbuf.core.errors import FormatError

from ..checks import whole_number
from ..storage.layout import HEADER_FIELDS, flat
from .archive import Archive
from .saver import FORMAT_VERSION, REFERENCES, ROWS, SIDE, STATE


@contextlib.contextmanager
def interpreting(archive: Archive) -> Iterator[None]:
    """Whatever goes wrong while following a file's description of itself means it is damaged."""
    try:
        yield
    except FormatError:
        raise
    except KeyError as error:
        raise archive.damaged(f"its description lacks {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as e:
        raise archive.damaged(e) from None


class SavedRows:
    """Where observations were stored once, `references` stands in for `next_obs`.

    A row of it numbers the row's earlier frames, its obs and its next_obs: below `count`, the obs
    of that row of the file, and from there on, the side table.
    """

    # Only in the files of others is anything named otherwise, lacking or in doubt.
    names, derives_next_obs, untrainable = None, False, 0
    doubts: tuple[tuple[str, str], ...] = ()

    def __init__(self, archive: Archive, is_segment: bool = False) -> None:
        self.archive = archive
        if ROWS not in archive.members:
            raise FormatError(f"{archive.path} is an .npz, but not a buffer that rlbuf saved")
        if STATE not in archive.members and not is_segment:
            raise FormatError(
                f"{archive.path} is one segment of a checkpoint: give the run's buffer.npz"
            )
        with interpreting(archive):
            header = archive.json(ROWS)
            self.format = whole_number("its format", header["format"], 1)
            if self.format > FORMAT_VERSION:
                raise FormatError(
                    f"{archive.path} has buffer format {header['format']}, and this rlbuf reads "
                    f"up to {FORMAT_VERSION}. Upgrade rlbuf."
                )
            self.first_id = whole_number("its first id", header["first_id"], 0)
            self.has_wrapped = self.first_id > 0  # so an episode may have lost its start
            self.count = whole_number("its count of rows", header["rows"], 0)
            self.schema = None if header["schema"] is None else Schema.from_json(header["schema"])
            self.references: Array | None = None
            self.fields: list[Field] = []
            if self.schema is not None:
                self._check(self.schema)
            elif self.count:
                raise ValueError("it has rows and no schema")

    def _check(self, schema: Schema) -> None:
        archive = self.archive
        self.fields = [*HEADER_FIELDS, *schema.fields()]
        if REFERENCES in archive.members:
            self.references = references = archive.read(REFERENCES)
            if references.dtype != np.int64 or references.shape[0] != self.count:
                raise ValueError("its references do not match its rows")
            if references.ndim != 2 or references.shape[1] < 2:
                raise ValueError("its references are not a table")
            for field in flat(schema.obs):
                side = archive.member(f"{SIDE}/{field.name}").shape[0]
                self._check_member(f"{SIDE}/{field.name}", field, side)
                if self.count and not 0 <= references.min() <= references.max() < self.count + side:
                    raise ValueError("it refers to observations that it does not hold")
        else:
            self.fields += flat(schema.next_obs)
        for field in self.fields:
            self._check_member(field.name, field, self.count)

    def _check_member(self, name: str, field: Field, count: int) -> None:
        member = self.archive.member(name)
        if member.shape != (count, *field.shape) or member.dtype != field.dtype:
            raise ValueError(
                f"{name} is {member.dtype} of shape {member.shape}, "
                f"but should be {field.dtype} of shape {(count, *field.shape)}"
            )

    def column(self, name: str, rows: int | None = None) -> Iterator[Array]:
        """One of `fields`, a piece at a time."""
        return self.archive.chunks(name, rows)

    def observations(self, field: Field, numbers: Array) -> Array:
        """An obs field of the observations that `references` numbers so."""
        own = numbers < self.count
        out = np.empty((len(numbers), *field.shape), field.dtype)
        out[own] = self.archive.take(field.name, numbers[own])
        out[~own] = self.archive.take(f"{SIDE}/{field.name}", numbers[~own] - self.count)
        return out

    def chunks(self, rows: int) -> Iterator[dict[str, Array]]:
        """Every field by name, `next_obs` included, `rows` at a time."""
        pooled = flat(self.schema.obs) if self.schema and self.references is not None else []
        readers = {field.name: self.column(field.name, rows) for field in self.fields}
        for start in range(0, self.count, rows):
            chunk = {name: next(reader) for name, reader in readers.items()}
            if self.references is not None:
                numbers = self.references[start : start + rows, -1]
                chunk |= {f"next_{f.name}": self.observations(f, numbers) for f in pooled}
            yield chunk
        for field in pooled:
            for _ in self.archive.chunks(f"{SIDE}/{field.name}"):  # verifies its checksum
                pass
