"""The figures that are wanted from envs' `info`, at an episode's end or over all of its steps."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

SUCCESS = "success"
"""As in Meta-World, an episode has succeeded if this was ever true. `is_success` is read last."""
_MISSING = object()


def _find(info: object, key: str) -> object:
    """`a/b` and `a.b` are both `info["a"]["b"]`, unless there is a key of that very name."""
    if not isinstance(info, Mapping):
        return _MISSING
    if key in info:
        return info[key]
    splits = ((key[: mark.start()], key[mark.end() :]) for mark in re.finditer("[/.]", key))
    found = (_find(info.get(outer), inner) for outer, inner in splits)
    return next((value for value in found if value is not _MISSING), _MISSING)


def plain(value: object) -> Any:
    """An info value as JSON can hold it, or None."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        return None
    if array.size != 1 or array.dtype.kind not in "biufU":
        return None
    item = array.item()
    return item if isinstance(item, str) or np.isfinite(item) else None


def info_of(infos: Mapping[str, Any], env: int) -> dict[str, Any]:
    """One env's share of a batch's info, in which `_key` may mark the envs that have `key`."""
    own = {}
    for key, value in infos.items():
        is_mark = str(key).startswith("_") and key[1:] in infos
        if is_mark or (f"_{key}" in infos and not infos[f"_{key}"][env]):
            continue
        if isinstance(value, Mapping):
            own[key] = info_of(value, env)
        else:
            is_batch = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
            own[key] = value[env] if is_batch and env < len(value) else value
    return own


def widen_infos(env: VectorEnv[Any, Any, Any]) -> None:
    """gymnasium gives each key the dtype of the first env to report it, which cuts the others'."""
    add = env._add_info

    def add_info(batch: dict[str, Any], own: dict[str, Any], index: int) -> dict[str, Any]:
        for key, value in own.items() if batch else ():
            if type(held := batch.get(key)) is np.ndarray and held.dtype.kind in "biuf":
                is_number = isinstance(value, int | float | np.generic | np.ndarray)
                kind = np.asarray(value).dtype if is_number else np.dtype(object)
                if kind != held.dtype and (kind.kind in "biuf" or held.ndim == 1):
                    batch[key] = held.astype(np.result_type(held, kind) if is_number else kind)
        return add(batch, own, index)

    if "_add_info" not in vars(env):
        vars(env)["_add_info"] = add_info


class InfoLog:
    """A key is read from an episode's last step; `sum(key)` and `mean(key)` from all that have it.

    Replaying an episode adds its steps again, so nothing here needs saving.
    """

    def __init__(self, keys: Sequence[str], count: int) -> None:
        self.keys = keys
        calls = (re.fullmatch(r"(sum|mean)\((.+)\)", key) for key in keys)
        self.totals = {call[0]: call.groups() for call in calls if call}
        """If there are any, `add` must hear of every step; or else of those with `SUCCESS`."""
        self._successes: dict[int, bool] = {}
        self._sums: list[dict[str, tuple[float, int]]] = [{} for _ in range(count)]

    def restart(self, envs: Sequence[int]) -> None:
        for env in envs if self.totals or self._successes else ():
            self._sums[env] = {}
            self._successes.pop(env, None)

    def add(self, env: int, info: object) -> None:
        if (success := plain(_find(info, SUCCESS))) in (0, 1):
            self._successes[env] = self._successes.get(env, False) or bool(success)
        for key, (_, inner) in self.totals.items():
            if (value := _find(info, inner)) is not _MISSING:
                total, steps = self._sums[env].get(key, (0.0, 0))
                number = plain(value)  # a step without one leaves the episode without a figure
                total += number if isinstance(number, int | float) else np.nan
                self._sums[env][key] = total, steps + 1

    def figures(self, env: int, info: object) -> dict[str, Any]:
        """Of the episode whose last step had this info."""
        if not self.keys and type(info) is dict and not info and env not in self._successes:
            return {}
        found = {key: _find(info, key) for key in ("is_success", *self.keys)}
        if found["is_success"] is _MISSING and env in self._successes:
            found["is_success"] = self._successes[env]
        for key, (total, steps) in self._sums[env].items():
            found[key] = total / steps if self.totals[key][0] == "mean" else total
        return {key: plain(value) for key, value in found.items() if value is not _MISSING}
