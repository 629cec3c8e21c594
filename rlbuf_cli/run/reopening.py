"""What resuming and scoring both ask of a checkpoint: trusted code, and an env that still fits."""

import os
from collections.abc import Callable
from typing import Any

from rlbuf.agents.spaces.tree import brief, space_from_json, space_to_json
from rlbuf.envs.collect.group import Group

from ..errors import InputError
from ..spec.draft import Draft
from ..spec.model import Spec
from ..spec.resolve import code_in, resolve
from .checkpoints import Checkpoint


def resolve_saved(
    draft: Draft, trust: bool, note: Callable[[str], None] = lambda text: None
) -> Spec:
    code = ", ".join(map(os.path.normpath, code_in(draft)))
    if code and not trust:
        raise InputError(
            f"the checkpoint {draft.source} would import and run {code}. If you trust that code, "
            "add --trust; or name your own copy with --set env.import=PATH."
        )
    return resolve(draft, note)


def check_spaces(checkpoint: Checkpoint, group: Group, bounds: bool = True) -> None:
    def outline(node: Any) -> Any:
        if isinstance(node, dict):
            return {k: outline(v) for k, v in node.items() if bounds or k not in ("low", "high")}
        return [outline(part) for part in node] if isinstance(node, list) else node

    for name in ("observation_space", "action_space"):
        saved, now = checkpoint.manifest[name], getattr(group, name)
        if outline(saved) != outline(space_to_json(now)):
            raise InputError(
                f"{group.name} has the {name.replace('_', ' ')} {brief(now)}, but the checkpoint "
                f"{checkpoint.folder} was trained on {brief(space_from_json(saved))}."
            )
