"""Filling in a spec that leaves its agent to rlbuf. What the spec gives is kept."""

import contextlib
import copy
from collections.abc import Callable
from pathlib import Path

from rlbuf.core.errors import InputError
from rlbuf.core.notes import hearing_notes, note

from ..saved.checkpoints import Checkpoint
from ..spec.commented import CommentedSpec
from ..spec.model import Spec
from ..spec.parts import parts
from ..spec.source import SpecSource
from .advice import advise, prepare_atari, usual_agent
from .survey import Survey, is_atari

_OF_REPLAY = ("demonstrations", "view", "n_step", "capacity", "storage")


def _wants_replay(spec: Spec, source: SpecSource) -> bool:
    named = source.get("agent") or {}
    is_foreign = named.keys() - parts("agent")["ppo"].Settings.model_fields.keys() - {"kind"}
    gives_buffer = any(source.get("buffer", name) for name in _OF_REPLAY)
    return bool(is_foreign) or gives_buffer or spec.sampler.part.uses_errors


def _earlier_agent(spec: Spec) -> str | None:
    """That of `train.init_from`, if it can go on in an env."""
    with contextlib.suppress(InputError):  # which is reported when its weights are read
        if start := spec.train.init_from:
            kind = Checkpoint.best_of(Path(start)).source().get("agent", "kind")
            if kind in parts("agent") and not parts("agent")[kind].abilities.offline:
                return str(kind)
    return None


def _take(source: SpecSource, advice: CommentedSpec) -> list[str]:
    """Returns the settings that were taken, as `--set` would have them."""
    taken = []
    for section, settings in advice.values.items():
        for name, value in settings.items():
            if name != "kind" and name not in (source.get(section) or ()):
                source.set((section, name), value, "agent: auto")
                taken.append(f"{section}.{name}={value}".replace(" ", "").replace("'", ""))
    return taken


def with_agent(source: SpecSource, read: Callable[[SpecSource], Spec]) -> SpecSource:
    """`read` resolves a source as far as its env."""
    filled = copy.copy(source)
    filled.values = copy.deepcopy(source.values)
    given = filled.get("agent") or {}

    def as_ppo() -> Spec:
        filled.values["agent"] = {"kind": "ppo"}
        return read(filled)

    advice, spec = CommentedSpec("auto"), as_ppo()
    if has_frames := is_atari(spec.env.id) and not (spec.env.wrappers or spec.env.kwargs):
        prepare_atari(advice, "")
        _take(filled, advice)
    with hearing_notes(lambda text: None):  # the run says them all
        env = Survey(as_ppo())
    kind, why = usual_agent(env, _wants_replay(spec, source))
    if earlier := _earlier_agent(spec):
        kind, why = earlier, "as in train.init_from"
    advice.put("agent.kind", kind)
    advise(advice, env, has_frames, source.get("env", "num_envs"))
    if spec.train.init_from:  # whose networks have their shapes
        for name in ("hidden", "encoder", "activation", "dueling"):
            advice.values["agent"].pop(name, None)
    if has_frames:  # which now include a stack of them
        del filled.values["env"]["wrappers"]
    filled.values["agent"] = given | {"kind": kind}
    taken = _take(filled, advice)
    note(f"auto chose {kind} ({why}), with {', '.join(taken)}.")
    return filled
