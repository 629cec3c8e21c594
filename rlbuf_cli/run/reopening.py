"""What resuming and scoring both ask of a checkpoint: trusted code, and an env that still fits."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rlbuf.agents.devices import is_available
from rlbuf.agents.spaces.tree import brief, space_from_json, space_to_json
from rlbuf.buffers.data.notes import note
from rlbuf.envs.collect.group import Group

from ..errors import InputError, flag, set_option
from ..registry import entries
from ..spec.draft import Draft, Option, changes_option
from ..spec.model import Spec
from ..spec.resolve import code_in, resolve
from ..spec.yaml_text import Key, dotted
from .checkpoints import Checkpoint


def resolve_saved(
    draft: Draft, trust: bool, note: Callable[[str], None] = lambda text: None
) -> Spec:
    code = ", ".join(map(os.path.normpath, code_in(draft)))
    if code and not trust:
        raise InputError(
            f"the checkpoint {draft.source} would import and run {code}. If you trust that code, "
            f"add {flag('trust', 'True')}; or name your own copy with "
            f"{set_option('env.import=PATH')}."
        )
    return resolve(draft, note)


def no_env(checkpoint: Checkpoint) -> InputError:
    return InputError(
        f"{checkpoint.folder} names no env to score it in. Add {set_option('env.id=ID')}."
    )


def _no_env() -> None:
    raise InputError("this policy was loaded without its env.")


def reopen(
    checkpoint: Checkpoint,
    assignments: Sequence[str],
    trust: bool,
    options: Mapping[Option, tuple[Key, Any]] | None = None,
    env_fn: Callable[[], Any] | None = None,
    needs_env: bool = True,
) -> tuple[Spec, Draft]:
    """The spec for using a trained policy. `options` are flags that stand for settings."""
    draft = checkpoint.draft()
    changed, device = draft.override(assignments), str(draft.get("train", "device"))
    is_gone = device.startswith(("cuda", "mps")) and not draft.is_from_command_line(
        ("train", "device")
    )
    if is_gone and not is_available(device):
        note(f"It was trained on {device}, which is not here, so it runs on the CPU.")
        draft.set(("train", "device"), "cpu")
    for key in changed:
        if key[0] in ("agent", "buffer") or key == ("data", "max_history"):
            raise InputError(
                f"{changes_option()}: {dotted(key)} is part of what was trained, and cannot change."
            )
    for option, (key, value) in (options or {}).items():
        draft.set(key, value, option)
    draft.env_fn = env_fn
    if not needs_env and not draft.get("data"):
        draft.env_fn = _no_env
    if not needs_env:
        draft.set(("env", "wrappers"), [])
        draft.set(("eval", "env"), None)
        draft.set(("buffer", "sampler"), "uniform")
        if not trust and draft.get("agent", "kind") in entries("agent"):
            draft.set(("env", "import"), [])
        if draft.get("data"):
            draft.set(("env", "id"), "")
    if checkpoint.manifest.get("online") and not (draft.env_fn or draft.get("env", "id")):
        raise no_env(checkpoint)
    return resolve_saved(draft, trust), draft


def check_spaces(checkpoint: Checkpoint, group: Group, bounds: bool = True) -> None:
    def outline(node: Any) -> Any:
        if isinstance(node, dict):
            free = () if bounds else ("low", "high", "dtype")
            return {key: outline(part) for key, part in node.items() if key not in free}
        return [outline(part) for part in node] if isinstance(node, list) else node

    if checkpoint.manifest.get("env_fingerprint", group.fingerprint) != group.fingerprint:
        raise InputError(
            f"{group.name} is not fitted on the data that {checkpoint.folder} was trained with: "
            "the log, a feature table or held_out has changed."
        )
    for name in ("observation_space", "action_space"):
        saved, now = checkpoint.manifest[name], getattr(group, name)
        if outline(saved) != outline(space_to_json(now)):
            raise InputError(
                f"{group.name} has the {name.replace('_', ' ')} {brief(now)}, but the checkpoint "
                f"{checkpoint.folder} was trained on {brief(space_from_json(saved))}."
            )
