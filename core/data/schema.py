"""The shapes and dtypes of a buffer's rows, and the checks that hold values to them."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..errors import BadValue
from .nest import Array, Nested, State, child_name, leaves, map_leaves


def as_array(value: object, name: str) -> Array:
    """A numeric array from an array, a tensor on any device, a number or a list."""
    if value is None:
        raise ValueError(f"{name} is missing")
    try:
        if hasattr(value, "detach"):
            tensor = value.detach().cpu()
            value = (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy()
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{name} is not a regular array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        found = "text" if array.dtype.kind in "SU" else f"a {type(value).__name__} of {array.dtype}"
        raise ValueError(f"{name} must be numbers, not {found}")
    return array


@dataclass(frozen=True, slots=True)
class Field:
    """One array in a row. The name is a path, such as `obs/user_profile/user_id`."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def fit(self, value: object, lead: tuple[int, ...] = ()) -> Array:
        """`value` as an array of this field, behind the leading axes `lead`."""
        array = value if type(value) is np.ndarray else as_array(value, self.name)
        if array.shape != lead + self.shape:
            raise ValueError(
                f"{self.name} has shape {array.shape}, but {lead + self.shape} was expected"
            )
        return array if array.dtype == self.dtype else self._cast(as_array(array, self.name))

    def _cast(self, array: Array) -> Array:
        """Floats may round to a narrower float. Every other value must come through exactly."""
        source, target = array.dtype, self.dtype
        if source.kind == "c" and target.kind != "c":
            raise ValueError(f"{self.name} is stored as {target}, which cannot hold {source}")
        with np.errstate(all="ignore"):
            cast = array.astype(target)
            if source.kind in "fc" and target.kind in "fc":
                lost = np.isfinite(cast) != np.isfinite(array)
            else:
                back = cast.real.astype(source)
                lost = (back != array) | ((cast.real < 0) != (array < 0))
        if lost.any():
            raise BadValue(
                f"{self.name} is stored as {target}, which cannot hold the {source} value "
                f"{array[lost].flat[0]}",
                cure="To store another type, give the buffer `dtypes`.",
            )
        return cast


def fit_nested(
    fields: Nested, value: object, name: str, lead: tuple[int, ...], out: list[Array]
) -> None:
    """Append the checked leaves of `value` to `out`, in the order of `fields`."""
    if type(fields) is Field:
        out.append(fields.fit(value, lead))
    elif type(fields) is tuple:
        if not isinstance(value, tuple | list) or len(value) != len(fields):
            raise ValueError(f"{name} must be a tuple of {len(fields)} parts, as in the first row")
        for index, (part, given) in enumerate(zip(fields, value, strict=True)):
            fit_nested(part, given, f"{name}/{index}", lead, out)
    else:
        if not isinstance(value, Mapping):
            raise ValueError(f"{name} must be a dict with the keys {list(fields)}")
        if value.keys() != fields.keys():
            for key in fields:
                if key not in value:
                    raise ValueError(f"{child_name(name, key)} is missing")
            extra = next(key for key in value if key not in fields)
            raise ValueError(
                f"{child_name(name, extra)} is not in the buffer's schema, "
                f"which the first row set to the keys {list(fields)}"
            )
        for key, part in fields.items():
            fit_nested(part, value[key], f"{name}/{key}", lead, out)


@dataclass(frozen=True)
class Schema:
    """The `Field`s of a row, nested as the values are. Rewards, flags and streams are fixed."""

    obs: Nested
    action: Nested
    extras: dict[str, Nested]

    @functools.cached_property
    def next_obs(self) -> Nested:
        return map_leaves(lambda f: Field(f"next_{f.name}", f.shape, f.dtype), self.obs)

    @classmethod
    def infer(
        cls,
        obs: Nested,
        action: Nested,
        extras: Mapping[str, Nested] | None = None,
        dtypes: Mapping[str, DTypeLike] | None = None,
        lead_axes: int = 0,
    ) -> Schema:
        """Take the schema from an example. A key of `dtypes` covers every field beneath it."""
        overrides = dict(dtypes or {})
        used = set()

        def describe(value: object, name: str) -> Nested:
            if isinstance(value, tuple):
                return tuple(describe(part, f"{name}/{i}") for i, part in enumerate(value))
            if isinstance(value, Mapping):
                if len({str(key) for key in value if type(key) in (str, int)}) < len(value):
                    raise ValueError(f"the keys of {name} must be distinct text or whole numbers")
                return {key: describe(part, child_name(name, key)) for key, part in value.items()}
            array = as_array(value, name)
            dtype: DTypeLike = array.dtype
            paths = (name, f"next_{name}", name.removeprefix("extras/"))
            for key in sorted(overrides, key=len):
                if any(f"{path}/".startswith(f"{key}/") for path in paths):
                    dtype = overrides[key]
                    used.add(key)
            return Field(name, array.shape[lead_axes:], _numeric(dtype, name))

        if not isinstance(extras, Mapping | None):
            raise ValueError("extras must be a dict of named fields")
        schema = cls(
            describe(obs, "obs"), describe(action, "action"), describe(extras or {}, "extras")
        )
        for key in overrides.keys() - used:
            names = ", ".join(field.name for field in schema.fields())
            raise ValueError(f"dtypes names {key!r}, but the fields it can set are: {names}")
        return schema

    def fields(self) -> list[Field]:
        return [field for _, field in leaves((self.obs, self.action, self.extras))]

    def to_json(self) -> State:
        def encode(fields: Nested) -> State:
            if isinstance(fields, Field):
                return {"shape": list(fields.shape), "dtype": fields.dtype.name}
            if isinstance(fields, tuple):
                return {"tuple": [encode(part) for part in fields]}
            return {"dict": [[key, encode(part)] for key, part in fields.items()]}

        return {name: encode(getattr(self, name)) for name in ("obs", "action", "extras")}

    @classmethod
    def from_json(cls, data: State) -> Schema:
        def decode(node: State, name: str) -> Nested:
            if "tuple" in node:
                return tuple(decode(part, f"{name}/{i}") for i, part in enumerate(node["tuple"]))
            if "dict" in node:
                return {key: decode(part, child_name(name, key)) for key, part in node["dict"]}
            shape = tuple(node["shape"])
            if not all(type(size) is int and size >= 0 for size in shape):
                raise ValueError(f"{name} has the impossible shape {shape}")
            return Field(name, shape, _numeric(node["dtype"], name))

        return cls(*(decode(data[name], name) for name in ("obs", "action", "extras")))


def _numeric(dtype: DTypeLike, name: str) -> np.dtype[np.generic]:
    try:
        result = np.dtype(dtype).newbyteorder("=")
    except (TypeError, SyntaxError):
        raise ValueError(f"{dtype!r}, given for {name}, is not a numpy dtype") from None
    if result.kind not in "biufc":
        raise ValueError(f"{name} must be stored as numbers, not as {result}")
    return np.dtype(result.name)
