"""What a spec can use, and each part's settings."""

import json
from typing import Any

from pydantic import BaseModel

from rlbuf.core.errors import InputError, did_you_mean
from rlbuf.training.spec import examples
from rlbuf.training.spec.parts import parts, settings_model, summary

from .running import Reply
from .terminal.output import columns, pairs, plain

_ROLES = {f"{role}s": role for role in ("agent", "sampler", "view", "schedule", "task")}
GROUPS = (*_ROLES, "envs", "examples")


def settings_table(model: type[BaseModel]) -> list[dict[str, Any]]:
    """The settings of a pydantic model, other than its sub-sections."""
    return [
        {
            "name": own.alias or name,
            "default": None if own.is_required() else own.get_default(call_default_factory=True),
            "required": own.is_required(),
            "description": own.description or "",
        }
        for name, own in model.model_fields.items()
        if not hasattr(own.annotation, "model_fields")
    ]


def default_text(setting: dict[str, Any]) -> str:
    text = json.dumps(setting["default"], default=str).replace('"', "")
    return "required" if setting["required"] else text


def _members(group: str) -> dict[str, str]:
    if group == "examples":
        return {name: examples.summary(name) for name in examples.texts()}
    if group == "envs":
        import gymnasium

        from rlbuf.envs.factory import own_class

        return {name: getattr(own_class(name), "summary", "") for name in gymnasium.registry}
    return {name: summary(part) for name, part in parts(_ROLES[group]).items()}


def of_groups(only: str | None) -> Reply:
    listing, shown = {group: _members(group) for group in GROUPS if only in (None, group)}, []
    for group, members in listing.items():
        table = columns("name", "summary")
        table.show_header, table.columns[0].no_wrap = False, True
        others = [name for name, about in members.items() if not about and group == "envs"]
        for name, about in members.items():
            if name not in others:
                table.add_row(plain(f"  {name}", "cyan"), plain(about))
        if others:
            more = f"and {len(others)} more in gymnasium's registry: `rlbuf list envs`"
            table.add_row("  ...", plain(", ".join(others) if only else more))
        shown += [plain(group.capitalize(), "bold"), table, ""]
    tip = "`rlbuf list NAME` shows a part's settings; `rlbuf init NAME` prints an example."
    return Reply({group: list(own) for group, own in listing.items()}, [*shown, plain(tip, "dim")])


def of_part(name: str) -> Reply:
    known = {kind: part for role in _ROLES.values() for kind, part in parts(role).items()}
    if name not in known:
        raise InputError(
            f"there is nothing called {name!r} to list. {did_you_mean(name, [*GROUPS, *known])}"
        )
    about, settings = summary(known[name]), settings_table(settings_model(known[name]))
    table = columns("setting", "default", "meaning")
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    for own in settings:
        table.add_row(
            plain(own["name"], "cyan"), plain(default_text(own)), plain(own["description"])
        )
    shown = [pairs((name, about)), "", table if settings else "It has no settings."]
    return Reply({"name": name, "summary": about, "settings": settings}, shown)
