"""Settings that were given, and that the rest of the spec leaves without effect."""

from collections.abc import Iterator

from pydantic import BaseModel

from rlbuf.agents import Agent, Networks, Policy
from rlbuf.buffers import TopK
from rlbuf.core.registry import is_built_in

from ..schedules.sources import can_clone
from ..spec.model import Spec
from ..spec.source import note_on


def note_if_given(spec: Spec, names: str, reason: str) -> None:
    """A name with no section is the agent's. One that is at its default passes."""
    sections: dict[str, BaseModel | None] = vars(spec) | {"data": spec.task.settings}
    # An agent of the user's own may use a setting in any way.
    sections["agent"] = spec.agent.settings if is_built_in(spec.agent.part) else None
    for name in names.split():
        section, _, setting = (name if "." in name else f"agent.{name}").partition(".")
        if (given := sections[section]) is None or setting not in given.model_fields_set:
            continue
        if getattr(given, setting) != type(given).model_fields[setting].default:
            note_on((section, setting), f"{section}.{setting} has no effect {reason}.")


def _rules(spec: Spec) -> Iterator[tuple[object, str, str]]:
    """Whether it holds, the settings that are then idle, and why."""
    agent = spec.agent
    yield from ((name != "buffer.capacity", name, why) for name, why in spec.unused.items())
    playing = "env.kwargs env.wrappers env.num_envs env.workers env.action_bounds log.info"
    playing += " env.reset_options eval.episodes eval.max_steps eval.env"
    yield (
        not spec.env.id,
        " ".join(n for n in playing.split() if n not in spec.unused),
        "without an env",
    )
    yield (
        not spec.eval.episodes,
        "eval.every eval.share eval.metric eval.goal eval.stochastic eval.env",
        "without episodes",
    )
    yield not spec.collects, "eval.share", "on a file. Use eval.every"
    yield (
        not spec.train.init_from or not spec.collects or not can_clone(spec),
        "train.init_cloning train.init_cloning_steps",
        "unless an agent that learns from replay goes on in an env from train.init_from",
    )
    yield spec.env_fn, "env.kwargs", "with env_fn"
    exploring = "noise noise_kind noise_decay noise_floor epsilon epsilon_final explore_fraction"
    yield (
        not spec.collects,
        f"{exploring} cluster.collectors cluster.block_steps cluster.max_lag",
        "on a file",
    )
    is_ranked = isinstance(sampler := spec.sampler.make(), TopK) and sampler.by == "reward"
    yield (
        not agent.part.abilities.values and not is_ranked,
        "data.reward gamma buffer.n_step",
        f"on {agent.kind}, which looks at no reward",
    )
    yield from ((True, name, why) for name, why in agent.settings.idle())


def note_idle_settings(spec: Spec) -> None:
    for holds, names, reason in _rules(spec):
        if holds:
            note_if_given(spec, names, reason)


def note_idle_with(agent: Agent, spec: Spec) -> None:
    """Those that only the agent's spaces and networks show to be idle."""
    if (moments := agent.observations.moments) is not None and not moments.active.any():
        note_if_given(spec, "env.normalize", "on images and discrete observations")
    if not agent.actions.continuous:
        note_if_given(spec, "policy std", "on discrete actions")
    if not Policy(agent).is_stochastic:
        note_if_given(
            spec, "eval.stochastic", f"on {spec.agent.kind}, whose policy is deterministic"
        )
    if not agent.observations.images:
        note_if_given(spec, "channels", "without convolutions")
    if agent.context.networks is Networks:
        note_if_given(spec, "state_encoder dropout negatives", "on this task")
