"""Filling in a spec that leaves its agent to rlbuf. What the spec gives is kept."""

import contextlib
import copy
from collections.abc import Callable
from pathlib import Path

from rlbuf.agents.settings import OWN_SHAPING, SHAPING
from rlbuf.core.errors import InputError
from rlbuf.core.notes import hearing_notes, note

from ..saved.checkpoints import Checkpoint
from ..spec.commented import CommentedSpec
from ..spec.model import Spec
from ..spec.parts import parts
from ..spec.source import SpecSource
from .advice import LONG_EPISODE, advise, limit_episodes, prepare_atari, usual_agent
from .survey import Survey, is_atari

_OF_REPLAY = ("demonstrations", "view", "n_step", "capacity", "storage")


def _kind(spec: Spec, source: SpecSource, env: Survey) -> tuple[str, str]:
    """And why. The settings that are given may call for another than the usual."""
    with contextlib.suppress(InputError):  # which is reported when its weights are read
        if start := spec.train.init_from:
            kind = Checkpoint.best_of(Path(start)).source().get("agent", "kind")
            if kind in parts("agent") and not parts("agent")[kind].abilities.offline:
                return kind, "as in train.init_from"
    needs_replay = spec.sampler.part.uses_errors or any(source.get("buffer", n) for n in _OF_REPLAY)
    usual, named = usual_agent(env, needs_replay), set(source.get("agent") or ()) - {"kind"}
    others = [(own, "as it has these settings") for own in (usual_agent(env, True)[0], "ppo")]
    fitting = (
        x for x in (usual, *others) if named <= {*parts("agent")[x[0]].Settings.model_fields}
    )
    return next(fitting, usual)


def _take(source: SpecSource, advice: CommentedSpec) -> list[str]:
    """Wrappers go outside those that are given. Returns what was taken, as `--set` has it."""
    taken = []
    for section, settings in advice.values.items():
        for name, value in settings.items():
            if name == "wrappers" or name not in (source.get(section) or ()):
                given = source.get(section, name)
                source.set((section, name), given + value if given else value, "agent: auto")
                taken.append(f"{section}.{name}={value}".replace("'", ""))
    return taken


def with_agent(source: SpecSource, read: Callable[[SpecSource], Spec]) -> SpecSource:
    """`read` resolves a source as far as its env."""
    filled = copy.copy(source)
    filled.values = copy.deepcopy(source.values) | {"agent": {"kind": "ppo"}}
    spec, taken = read(filled), []
    if has_frames := is_atari(spec.env.id) and not (spec.env.wrappers or spec.env.kwargs):
        prepare_atari(advice := CommentedSpec("auto"), "")
        taken = _take(filled, advice)
    with hearing_notes(lambda text: None):  # the run says them all
        env = Survey(read(filled) if has_frames else spec)
    advice, (kind, why) = CommentedSpec("auto"), _kind(spec, source, env)
    advice.put("agent.kind", kind)
    advise(advice, env, has_frames, source.get("env", "num_envs"))
    limit_episodes(advice, env, spec.eval.max_steps)
    if spec.train.init_from:  # whose networks have their shapes
        for name in (*SHAPING, *OWN_SHAPING):
            advice.values["agent"].pop(name, None)
    filled.values["agent"] = (source.get("agent") or {}) | {"kind": kind}
    note(f"auto chose {kind} ({why}), with {', '.join(taken + _take(filled, advice))}.")
    if env.is_endless:
        note(
            f"No episode ended in {env.steps:,} steps, so those that are scored are cut at "
            f"{spec.eval.max_steps or LONG_EPISODE:,}. If they are just longer, set eval.max_steps."
        )
    return filled
