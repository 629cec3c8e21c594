"""rlbuf init and rlbuf list"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from rlbuf.core.errors import InputError, did_you_mean
from rlbuf.training.spec import examples
from rlbuf.training.spec.parts import parts, settings_model, summary

from ..terminal.output import columns, console, pairs, plain, print_json, stdout_to_stderr

if TYPE_CHECKING:
    from pydantic import BaseModel

_ROLES = {f"{role}s": role for role in ("agent", "sampler", "view", "schedule", "task")}
_GROUPS = (*_ROLES, "envs", "examples")


class Setting(TypedDict):
    name: str
    default: object
    required: bool
    description: str


def init(name: str | None, as_json: bool) -> int:
    texts = examples.texts()
    name = next(iter(texts)) if name is None else name
    if name not in texts:
        raise InputError(f"there is no example {name!r}. {did_you_mean(name, texts)}")
    if as_json:
        from rlbuf.training.spec.yaml_text import parse

        print_json(parse(texts[name], name)[0].value)
    else:
        sys.stdout.write(texts[name])
    return 0


def settings_table(model: "type[BaseModel]") -> list[Setting]:
    """The settings of a pydantic model, other than its sub-sections."""
    return [
        {
            "name": field.alias or name,
            "default": None
            if field.is_required()
            else field.get_default(call_default_factory=True),
            "required": field.is_required(),
            "description": field.description or "",
        }
        for name, field in model.model_fields.items()
        if not hasattr(field.annotation, "model_fields")
    ]


def default_text(setting: Setting) -> str:
    return (
        "required"
        if setting["required"]
        else json.dumps(setting["default"], default=str).replace('"', "")
    )


def _members(group: str) -> dict[str, str]:
    if group == "examples":
        return {name: examples.summary(name) for name in examples.texts()}
    if group == "envs":
        import gymnasium

        from rlbuf.envs.factory import own_class

        return {name: getattr(own_class(name), "summary", "") for name in gymnasium.registry}
    return {name: summary(part) for name, part in parts(_ROLES[group]).items()}


def _import(names: Sequence[str]) -> None:
    from rlbuf.core.errors import EnvError
    from rlbuf.envs import user_code

    try:
        with stdout_to_stderr():
            for name in names:
                user_code.load(user_code.locate(name, [Path.cwd()]))
    except EnvError as error:
        raise InputError(f"--import: {error}") from error


def list_parts(what: str | None, imports: Sequence[str], as_json: bool) -> int:
    if imports:
        _import(imports)
    if what is not None and what not in _GROUPS:
        return _describe(what, as_json)
    listing = {group: _members(group) for group in _GROUPS if what in (None, group)}
    if as_json:
        print_json({group: list(members) for group, members in listing.items()})
        return 0
    out = console()
    for group, members in listing.items():
        out.print(group.capitalize(), style="bold")
        table = columns("name", "summary")
        table.show_header, table.columns[0].no_wrap = False, True
        for name, about in members.items():
            if about or group != "envs":
                table.add_row(plain(f"  {name}", "cyan"), plain(about))
        others = [name for name, about in members.items() if not about and group == "envs"]
        if others:
            more = f"and {len(others)} more in gymnasium's registry: `rlbuf list envs`"
            table.add_row("  ...", plain(", ".join(others) if what else more))
        out.print(table)
        out.print()
    out.print(
        "`rlbuf list NAME` shows a part's settings; `rlbuf init NAME` prints an example.",
        style="dim",
    )
    return 0


def _describe(name: str, as_json: bool) -> int:
    known = {kind: part for role in _ROLES.values() for kind, part in parts(role).items()}
    if name not in known:
        raise InputError(
            f"there is nothing called {name!r} to list. {did_you_mean(name, [*_GROUPS, *known])}"
        )
    settings = settings_table(settings_model(known[name]))
    if as_json:
        print_json({"name": name, "summary": summary(known[name]), "settings": settings})
        return 0
    out = console()
    out.print(pairs((name, summary(known[name]))))
    table = columns("setting", "default", "meaning")
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    for setting in settings:
        table.add_row(
            plain(setting["name"], "cyan"),
            plain(default_text(setting)),
            plain(setting["description"]),
        )
    out.print()
    out.print(table if settings else "It has no settings.")
    return 0
