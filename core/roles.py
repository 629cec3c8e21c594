"""Which of a table's columns, or of a file's arrays, plays which role."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from .errors import FormatError, Key
from .findings import listed, quoted


@functools.lru_cache(2**16)
def simplified(name: str) -> str:
    """userId, "User ID", user_id:token and "user_id (int)" are one name."""
    name = unicodedata.normalize("NFKC", name).casefold()
    name = re.sub(r"(?<=\w)(:(token|float)|\s*\([^()]*\)|\s*\[[^\[\]]*\])$", "", name)
    return re.sub(r"[\W_]", "", name)


@functools.lru_cache(2**16)
def stem(name: str) -> str:
    """obs, for obs_3 and obs[3]."""
    return simplified(re.sub(r"(?<=\D)\d+\]?$", "", name))


class Matcher:
    """Gives each column one role at most: first as the user says, then by the usual names.

    A `wide` role may have many columns. Arrays are named exactly; a table's columns in any
    spelling, by the stem that they are numbered after, or by position from 1. `cure` says how to
    name the column of a {role}, and `key` is the setting that does so.
    """

    def __init__(
        self,
        names: Sequence[str],
        cure: str,
        key: Key = (),
        wide: Collection[str] = (),
        noun: str = "column",
    ) -> None:
        self.names, self._cure, self._key, self._wide, self._noun = names, cure, key, wide, noun
        self._is_table = noun == "column"
        self.roles: dict[str, list[int]] = {}
        self.role_at: dict[int, str] = {}

    def chosen(self) -> dict[str, list[str]]:
        return {role: [self.names[i] for i in own] for role, own in self.roles.items() if own}

    def refusal(self, problem: str, role: str) -> FormatError:
        held = f"Its {self._noun}s are {listed(self.names, 30) or 'none'}"
        return FormatError(f"{problem}. {held}. {self._cure.format(role=role)}.", self._key)

    def ambiguity(self, role: str, rivals: Iterable[int], why: str = "") -> FormatError:
        both = " and ".join(quoted(self.names[i]) for i in sorted(rivals))
        return FormatError(
            f"{both} could each be the {role}{why}. {self._cure.format(role=role)}.", self._key
        )

    def named(self, name: str | int) -> list[int]:
        text = str(name)
        for spell in (str, str.casefold, simplified)[: 3 if self._is_table else 1]:
            found = [i for i, own in enumerate(self.names) if own and spell(own) == spell(text)]
            if found and isinstance(name, str):
                return self._in_order(found)
        if not self._is_table:
            return []
        if text.isdecimal():
            return [int(text) - 1] * (0 < int(text) <= len(self.names))
        family = simplified(text) if self._wide else None
        return self._in_order([i for i, own in enumerate(self.names) if stem(own) == family])

    def give(self, role: str, names: Iterable[str | int], shares_with: str = "") -> None:
        """As the user says. With no names, the role has no column."""
        self.roles[role] = []
        for name in names:
            if not (found := self.named(name)):
                raise self.refusal(f"it has no {self._noun} {quoted(name)} for the {role}", role)
            if len(found) > 1 and role not in self._wide:
                raise self.ambiguity(role, found)
            for i in found:
                if self._is_table and (other := self.role_at.get(i, shares_with)) != shares_with:
                    problem = (
                        f"{quoted(self.names[i])} is named twice, as the {other} and the {role}"
                    )
                    raise FormatError(f"{problem}. Give each column one role.", self._key)
                self.take(role, [i])

    def candidates(
        self, role: str, usual: Collection[str], prefixes: tuple[str, ...] = ()
    ) -> list[int]:
        """The free columns that have one of the role's `usual` names."""
        spell = stem if role in self._wide else simplified if self._is_table else str.lower
        return [
            i
            for i, name in enumerate(self.names)
            if i not in self.role_at and (spell(name) in usual or name.lower().startswith(prefixes))
        ]

    def take(self, role: str, found: list[int]) -> None:
        if len(found) > 1 and role not in self._wide:
            raise self.ambiguity(role, found)
        self.roles.setdefault(role, []).extend(self._in_order(found))
        self.role_at |= dict.fromkeys(found, role)

    def _in_order(self, found: list[int]) -> list[int]:
        """obs_2 comes before obs_10, however the file has them."""
        numbers = {i: int(n[1]) for i in found if (n := re.search(r"(\d+)\]?$", self.names[i]))}
        is_family = len(numbers) == len(found) and len({stem(self.names[i]) for i in found}) == 1
        return sorted(found, key=numbers.__getitem__) if is_family else found
