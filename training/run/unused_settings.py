"""Settings that were given, and that the rest of the spec leaves without effect."""

import functools

from rlbuf.agents import Agent, Networks, Policy
from rlbuf.buffers import TopK
from rlbuf.core.registry import is_built_in

from ..schedules.sources import can_clone
from ..spec.model import Spec
from ..spec.source import note_on

_PLAYING = (
    "env.kwargs env.wrappers env.num_envs env.workers env.action_bounds env.reset_options log.info "
    "eval.episodes eval.max_steps eval.env"
)
_SCORING = "eval.every eval.share eval.metric eval.goal eval.stochastic eval.env"
_COLLECTING = (
    "noise noise_kind noise_decay noise_floor epsilon epsilon_final explore_fraction explore_steps "
    "cluster.collectors cluster.block_steps cluster.max_lag"
)


def note_if_given(spec: Spec, names: str, reason: str) -> None:
    """A name with no section is the agent's. One that is at its default passes."""
    for name in (name if "." in name else f"agent.{name}" for name in names.split()):
        # An agent of the user's own may use a setting in any way.
        if spec.departs(name) and (is_built_in(spec.agent.part) or not name.startswith("agent.")):
            note_on(tuple(name.split(".")), f"{name} has no effect {reason}.")


def note_idle_settings(spec: Spec) -> None:
    idle, agent = functools.partial(note_if_given, spec), spec.agent
    for name, why in (*spec.unused.items(), *agent.settings.idle()):
        if name != "buffer.capacity":
            idle(name, why)
    if not spec.env.id:
        idle(" ".join(n for n in _PLAYING.split() if n not in spec.unused), "without an env")
    if not spec.eval.episodes:
        idle(_SCORING, "without episodes")
    if is_file := not spec.collects:
        idle("eval.share", "on a file. Use eval.every")
        idle(_COLLECTING, "on a file")
    if is_file or not spec.train.init_from or not can_clone(spec):
        why = "unless an agent that learns from replay goes on in an env from train.init_from"
        idle("train.init_cloning train.init_cloning_steps", why)
    if spec.env_fn:
        idle("env.kwargs", "with env_fn")
    is_ranked = isinstance(sampler := spec.sampler.make(), TopK) and sampler.by == "reward"
    if not agent.part.abilities.values and not is_ranked:
        idle("data.reward gamma buffer.n_step", f"on {agent.kind}, which looks at no reward")


def note_idle_with(agent: Agent, spec: Spec) -> None:
    """Those that only the agent's spaces and networks show to be idle."""
    if (moments := agent.observations.moments) is not None and not moments.active.any():
        note_if_given(spec, "env.normalize", "on images and discrete observations")
    if not agent.actions.continuous:
        note_if_given(spec, "policy std", "on discrete actions")
    if not Policy(agent).is_stochastic:
        why = f"on {spec.agent.kind}, whose policy is deterministic"
        note_if_given(spec, "eval.stochastic" * (spec.eval.stochastic is True), why)
    if not agent.observations.images:
        note_if_given(spec, "channels", "without convolutions")
    if agent.context.networks is Networks:
        note_if_given(spec, "state_encoder dropout negatives", "on this task")
