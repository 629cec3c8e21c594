"""Settings that were given, and that the rest of the spec leaves without effect."""

from collections.abc import Iterator

from pydantic import BaseModel

from rlbuf.agents import Agent

from ..registry import entries
from .draft import Draft
from .model import Spec
from .yaml_text import Key

_PACING = "train.warmup_steps train.updates_per_step train.update_every"
_EXPLORING = "noise noise_kind noise_decay noise_floor epsilon epsilon_final explore_fraction"


def _rules(spec: Spec) -> Iterator[tuple[object, str, str]]:
    """Whether it holds, the settings that are then idle, and why. A bare name is the agent's."""
    agent, data, env, kind = spec.agent, spec.data, spec.env, spec.agent["kind"]
    yield spec.on_policy, _PACING, f"on {kind}"
    yield data, f"train.steps {_PACING}", "on a file. train.updates sets the length"
    yield data, f"{_EXPLORING} cluster.collectors cluster.block_steps cluster.max_lag", "on a file"
    yield (
        not spec.on_log,
        "state_encoder dropout negatives eval.k eval.max_cases",
        "except on a log",
    )
    playing = "env.kwargs env.wrappers env.num_envs env.workers env.action_bounds log.info"
    yield not env.id, f"{playing} eval.episodes eval.max_steps eval.env", "without an env"
    yield spec._env_fn, "env.kwargs", "with env_fn"
    yield spec.on_log, "encoder data.map", "on a log"
    if data is not None and spec.on_log:
        yield data.embeddings, "data.embedding_size", "with data.embeddings"
        yield data.split != "users", "data.seed", f"with split: {data.split}"
        unscored = "data.held_out eval.every eval.k eval.max_cases"
        yield data.split == "none", unscored, "with split: none"
    ranks_by_reward = spec.buffer.sampler.get("by") == "reward"
    is_cloning = kind == "bc" and not ranks_by_reward
    yield is_cloning, "data.reward gamma buffer.n_step", "on bc, which looks at no reward"
    yield agent.get("target_noise") == 0, "target_noise_clip", "without agent.target_noise"
    yield agent.get("tune_entropy") is False, "target_entropy", "without agent.tune_entropy"
    yield agent.get("policy") == "beta", "std", "on a Beta policy"


def idle_settings(spec: Spec, draft: Draft) -> Iterator[tuple[Key, str]]:
    """One at its default is passed over, since a saved spec spells all of them out."""
    agent = entries("agent")[spec.agent["kind"]]
    for holds, names, reason in _rules(spec):
        for name in names.split() if holds else ():
            section, _, setting = (name if "." in name else f"agent.{name}").partition(".")
            given: BaseModel | dict[str, object] | None = getattr(spec, section)
            if draft.get(section, setting) is None or given is None:
                continue
            if isinstance(given, BaseModel):
                model, value = type(given), getattr(given, setting)
            elif agent.is_builtin:  # the user's own may use a setting in any way
                model, value = agent.settings, given[setting]
            else:
                continue
            if value != model.model_fields[setting].default or name == "train.steps":
                yield (section, setting), reason


def idle_with(agent: Agent, spec: Spec) -> Iterator[tuple[Key, str]]:
    """Those that only the agent's spaces show to be idle."""
    moments = agent.observations.moments
    if moments is not None and not moments.active.any():
        yield ("env", "normalize"), "on images and discrete observations"
    if spec.agent["kind"] == "ppo" and not agent.actions.continuous:
        for name, default in (("policy", "gaussian"), ("std", 1)):
            if spec.agent[name] != default:
                yield ("agent", name), "on discrete actions"
    if spec.train.threads > 1 and not agent.why_torch:
        yield ("train", "threads"), "on compiled updates"
