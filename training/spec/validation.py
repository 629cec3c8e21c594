"""Holding part of a source to a settings model, with errors that say where, what and what to do."""

import re
import reprlib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rlbuf.core.errors import InputError, Key, bad_setting, did_you_mean, dotted

from .sections import Document
from .source import is_from_command_line

M = TypeVar("M", bound=BaseModel)

_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "list": "a list",
    "dict": "a mapping",
    "model": "a mapping of settings",
}

# What other libraries call our settings.
_SYNONYMS = {
    "learning_rate": "agent.lr",
    "discount": "agent.gamma",
    "net_arch": "agent.hidden",
    "n_epochs": "agent.epochs",
    "ent_coef": "agent.entropy",
    "clip_range": "agent.clip",
    "buffer_size": "buffer.capacity",
    "n_envs": "env.num_envs",
    "total_timesteps": "train.steps",
    "learning_starts": "train.warmup_steps",
}


def validate(model: type[M], values: dict[str, object], at: Key, owner: str) -> M:
    """`values` are those at `at` in the spec. `owner` names them in an error."""
    _drop_unset(model, values, at)
    try:
        result = model.model_validate(values)
    except ValidationError as error:
        raise _explain(error, model, values, at, owner) from None
    _refuse_booleans(values, result.model_dump(by_alias=True), at)
    return result


def _fields(model: Any) -> dict[str, Any]:
    model = next(iter(getattr(model, "__args__", ())), model)  # an optional section
    is_model = isinstance(model, type) and issubclass(model, BaseModel)
    return {f.alias or name: f for name, f in model.model_fields.items()} if is_model else {}


def _drop_unset(model: Any, values: dict[str, object], at: Key) -> None:
    """`--set key=null` returns a setting to its default, where null is not a value of it."""
    for name, field in _fields(model).items():
        key, value = (*at, name), values.get(name, "")
        if isinstance(value, dict):
            _drop_unset(field.annotation, value, key)
        nullable = type(None) in getattr(field.annotation, "__args__", ())
        if value is None and not nullable and is_from_command_line(key):
            del values[name]


def _refuse_booleans(given: Any, result: Any, key: Key) -> None:
    """pydantic would read `true` as 1."""
    if isinstance(given, bool) and not isinstance(result, bool | dict | None):
        raise bad_setting(key, f" must be a number, not {str(given).lower()}.")
    if isinstance(given, dict) and isinstance(result, dict):
        for name in given.keys() & result.keys():
            _refuse_booleans(given[name], result[name], (*key, name))
    elif isinstance(given, list) and isinstance(result, list | tuple):
        for index, (item, read) in enumerate(zip(given, result, strict=False)):
            _refuse_booleans(item, read, (*key, index))


def _explain(error: ValidationError, model: Any, values: Any, at: Key, owner: str) -> InputError:
    problems = error.errors()
    # A misspelt key also makes the real one missing; the misspelling is the cause.
    problem = min(problems, key=lambda p: p["type"] not in ("extra_forbidden", "invalid_key"))
    kind, inner = problem["type"], _present(problem["loc"], values)
    key = (*at, *inner)
    if kind == "missing":
        return bad_setting((*at, *problem["loc"]), " is missing. `rlbuf init` prints a whole spec.")
    if kind in ("extra_forbidden", "invalid_key"):
        for name in inner[:-1]:
            model, owner = getattr(_fields(model).get(name), "annotation", None), name
        hint = _elsewhere(key) or did_you_mean(key[-1], _fields(model), "It takes")
        return bad_setting(key, f" is not a setting of {owner}. {hint}")
    if kind == "value_error":
        return bad_setting(key, f": {problem['ctx']['error']}")
    wanted = [_wanted(p) for p in problems if _present(p["loc"], values) == inner]
    value = problem["input"]
    shown = "empty" if value is None else reprlib.repr(value)
    shown = shown.lower() if isinstance(value, bool) else shown
    hint = ""
    if isinstance(value, str) and re.fullmatch(r"-?[\d.]+(,\d+)+", value):
        hint = " Write decimals with a point, and thousands as 100_000."
    return bad_setting(key, f" must be {' or '.join(dict.fromkeys(wanted))}, not {shown}.{hint}")


def _present(location: Key, values: Any) -> Key:
    """The start of pydantic's location that is a path in the values; the rest names types."""
    for length, name in enumerate(location):
        is_index = isinstance(values, list) and isinstance(name, int)
        if not is_index and not (isinstance(values, dict) and name in values):
            return location[:length]
        values = values[name]
    return location


def _wanted(problem: Any) -> str:
    if problem["type"] in ("too_short", "too_long"):
        return "a list of " + str(re.findall(r"at \w+ \d+ items?", problem["msg"])[0])
    text = _WANTED.get(problem["type"].partition("_")[0]) or problem["msg"]
    text = text.removeprefix("Input should be ").replace("greater than or equal to", "at least")
    return str(text.replace("less than or equal to", "at most"))


def _elsewhere(key: Key) -> str:
    """For a real setting under the wrong heading, or by another library's name."""
    from rlbuf.agents import Settings

    if key[-1] in _SYNONYMS:
        return f"Did you mean {_SYNONYMS[key[-1]]}?"
    top = _fields(Document)
    homes = {"": top} | {name: _fields(field.annotation) for name, field in top.items()}
    if key[0] != "agent":
        homes["agent"] = _fields(Settings)
    for section, names in homes.items():
        home = dotted((section, key[-1])).lstrip(".")
        if key[-1] in names and home != dotted(key):
            return f"Did you mean {home}?" if section else f"Did you mean {home}, at the top level?"
    return ""
