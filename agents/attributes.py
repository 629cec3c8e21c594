"""An agent's attributes as arrays and JSON, whatever its author keeps in them.

Networks and trained tensors are weights. All else that can change is state, which is put back into
the objects that `build` made, so that whatever shares them goes on sharing them.
"""

import dataclasses
import enum
import os
import random
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from pydantic import BaseModel
from torch import Tensor, nn

from rlbuf.core.data import Array, State
from rlbuf.core.notes import note
from rlbuf.core.registry import is_built_in

TAG = "$"
_UNCHANGING = {"settings", "context", "rng", "device", "observations", "actions"}
_UNCHANGING |= {"network_factory", "_tapes", "_optimizers", "inference"}
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, deque, set, frozenset)}
_CONSTANTS = (torch.device, torch.dtype, np.dtype, Space, BaseModel, enum.Enum)
_CONSTANTS += (os.PathLike, range, slice, type)  # type: ignore[assignment]


def _inside(name: str, value: object) -> Iterator[tuple[str, nn.Module | Tensor]]:
    if isinstance(value, nn.Module) or (
        isinstance(value, Tensor) and value.requires_grad and value.is_leaf
    ):
        yield name, value
    elif dataclasses.is_dataclass(type(value)) and hasattr(value, "__dict__"):
        yield from _inside(name, vars(value))
    elif isinstance(value, dict | list | tuple | deque):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _inside(f"{name}.{key}", part)


def _attributes(agent: object) -> dict[str, object]:
    return {name: part for name, part in vars(agent).items() if name not in _UNCHANGING}


def modules_of(agent: object) -> list[nn.Module]:
    return [part for part in weight_holders(agent).values() if isinstance(part, nn.Module)]


def parameters_of(parts: Iterable[nn.Module | Tensor]) -> list[Tensor]:
    return [
        p for part in parts for p in (part.parameters() if isinstance(part, nn.Module) else [part])
    ]


def tensors_of(agent: object) -> Iterator[tuple[str, Tensor]]:
    """Its weights, by the names that they are saved under."""
    for name, part in weight_holders(agent).items():
        if isinstance(part, nn.Module):
            yield from part.state_dict(prefix=f"{name}.").items()
        else:
            yield name, part.detach()


def weight_holders(agent: object) -> dict[str, nn.Module | Tensor]:
    """Modules and tensors by name. Those in lists and dicts count too, unless they are repeats."""
    attributes = _attributes(agent)
    found = {n: part for n, part in attributes.items() if isinstance(part, nn.Module | Tensor)}
    seen: set[object] = set()

    def is_new(part: nn.Module | Tensor) -> bool:
        own = {part} if isinstance(part, Tensor) else {*part.modules(), *part.parameters()}
        known = own <= seen
        seen.update(own)
        return not known

    for part in found.values():
        is_new(part)
    for name, value in attributes.items():
        found |= {path: part for path, part in _inside(name, value) if is_new(part)}
    return found


def _is_constant(value: Any) -> bool:
    is_frozen = dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]
    return is_frozen or isinstance(value, _CONSTANTS) or hasattr(value, "__qualname__")


def pack(value: Any, name: str, weights: Collection[int], unsaved: list[str]) -> Any:
    """`weights` are the ids of what is saved as such. `unsaved` gains what cannot be saved."""

    def tagged(kind: str, content: Any) -> dict[str, Any]:
        return {TAG: kind, "value": pack(content, name, weights, unsaved)}

    def at(key: object, part: Any) -> Any:
        return pack(part, f"{name}[{key!r}]", weights, unsaved)

    if isinstance(value, np.generic):
        return tagged("scalar", np.array(value))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value
    if hasattr(value, "state") and hasattr(value, "restore"):
        return value.state()
    parts = value.parameters() if isinstance(value, nn.Module) else [value]
    if all(id(part) in weights for part in parts) or _is_constant(value):
        return {TAG: "kept"}
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, Tensor):  # as bytes, since numpy lacks some of torch's types
        data = torch.empty(value.numel(), dtype=value.dtype).copy_(value.detach().flatten())
        form = [str(value.dtype).removeprefix("torch."), list(value.shape), value.is_cpu]
        return tagged("tensor", [data.view(torch.uint8).numpy(), *form])
    if hasattr(value, "load_state_dict") and not isinstance(value, nn.Module):
        return tagged("state_dict", value.state_dict())
    if isinstance(value, np.random.Generator):
        return tagged("numpy", value.bit_generator.state)
    if isinstance(value, torch.Generator | np.random.RandomState):
        return tagged("generator", value.get_state())
    if isinstance(value, random.Random):
        return tagged("random", value.getstate())
    if isinstance(value, dict):
        return {TAG: "dict", "value": [[at(k, k), at(k, part)] for k, part in value.items()]}
    for kind, sequence in _SEQUENCES.items():
        if isinstance(value, sequence):
            return {TAG: kind, "value": [at(*pair) for pair in enumerate(value)]}
    unsaved.append(f"{name} (a {type(value).__name__})")
    return {TAG: "kept"}


def unpack(saved: Any, current: Any, device: torch.device) -> Any:
    """The value to keep in the place of `current`: if it can be, `current` itself, changed."""
    if hasattr(current, "state") and hasattr(current, "restore"):
        current.restore(saved)
        return current
    if not (isinstance(saved, dict) and TAG in saved):
        return saved
    kind, content = saved[TAG], saved.get("value", ())
    if kind == "kept" or _is_lost(saved, current):
        return current
    if kind == "dict":
        old, new = dict(current) if isinstance(current, dict) else {}, {}
        for key, part in content:
            key = unpack(key, None, device)
            if not _is_lost(part, old.get(key)):
                new[key] = unpack(part, old.get(key), device)
        return _refilled(current, new, dict)
    if kind in _SEQUENCES:
        olds = iter(current if isinstance(current, list | tuple | deque) else ())
        pairs = ((part, next(olds, None)) for part in content)
        parts = [unpack(part, old, device) for part, old in pairs if not _is_lost(part, old)]
        return _refilled(current, parts, _SEQUENCES[kind])
    content = unpack(content, current.state_dict() if kind == "state_dict" else None, device)
    if kind == "scalar":
        return content[()]
    if kind == "tensor":
        data, dtype, shape, is_cpu = content
        tensor = torch.tensor(data).view(getattr(torch, dtype)).view(shape)
        return tensor if is_cpu else tensor.to(device)
    if kind == "numpy":
        current.bit_generator.state = content
    else:
        methods = {"state_dict": "load_state_dict", "generator": "set_state", "random": "setstate"}
        getattr(current, methods[kind])(content)
    return current


def _is_lost(saved: object, current: object) -> bool:
    """Whether only `build` could have made the object that this state belongs in, and did not."""
    kind = saved.get(TAG) if isinstance(saved, dict) else None
    if current is not None or kind not in ("kept", "state_dict", "numpy", "generator", "random"):
        return False
    note("The agent made some objects during training, and not in build(), so they start afresh.")
    return True


def placed(
    agent: object, own: Mapping[str, Array], saved: Mapping[str, Array]
) -> tuple[dict[str, Array], list[str]]:
    """The saved weights, less those that have no place; and the plain tensors to set anew."""
    remade, late = [], []
    for name, array in () if is_built_in(type(agent)) else saved.items():
        held = getattr(agent, name.partition(".")[0], None)
        if "." not in name and (held is None or type(held) is Tensor):
            if name not in own or own[name].shape != array.shape:
                remade.append(name)
        elif name not in own and not isinstance(held, nn.Module | Tensor):
            late.append(name)
    if not (late and own.keys() <= saved.keys()):
        return dict(saved), remade
    names = ", ".join(sorted({name.partition(".")[0] for name in late}))
    note(f"Networks that were added to {names} in training, and not in build(), are left out.")
    return {name: array for name, array in saved.items() if name not in late}, remade


def _refilled(current: Any, content: Any, kind: Any) -> Any:
    """A defaultdict keeps its default, a deque its limit, and a named tuple its names."""
    if not isinstance(current, kind) or kind in (tuple, frozenset):
        return getattr(current, "_make", kind)(content)
    current.clear()
    (current.extend if kind in (list, deque) else current.update)(content)
    return current


def pack_all(agent: object, unsaved: list[str]) -> State:
    weights = set(map(id, parameters_of(weight_holders(agent).values())))
    return {name: pack(part, name, weights, unsaved) for name, part in _attributes(agent).items()}
