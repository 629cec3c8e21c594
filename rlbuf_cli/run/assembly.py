"""Making the parts that a spec names, and refusing those that do not fit together."""

import contextlib
import os
import random
from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlbuf.agents import Agent, Context
from rlbuf.agents.devices import generator_states, is_available, set_generator_states
from rlbuf.agents.spaces.catalog import Catalog
from rlbuf.agents.spaces.tree import Space, SpaceError
from rlbuf.agents.team import Team
from rlbuf.buffers import Buffer, Hindsight, Schema
from rlbuf.buffers.data import Array, State
from rlbuf.buffers.data.notes import note
from rlbuf.buffers.storage.memory import format_bytes, total_memory
from rlbuf.envs.collect.episodes import stacked_space
from rlbuf.envs.collect.group import Group, allocate
from rlbuf.envs.collect.workers import start_group
from rlbuf.envs.errors import EnvError, describe
from rlbuf.envs.recipe import Recipe

from ..registry import entries
from ..spec.draft import Draft
from ..spec.model import EvalEnvSpec, Spec, settings_of
from ..spec.resolve import blaming
from ..spec.yaml_text import dotted

WIDE_LAYER = 256


class Draws(IntEnum):
    """The run's independent random streams. Episode seeds have longer keys, and never collide."""

    AGENT = 0
    BUFFER = 1
    GLOBAL = 2
    BASELINES = 3
    COLLECTOR = 4


def generator(seed: int, source: Draws, seat: int = 0) -> np.random.Generator:
    key = (source, seat) if seat else (source,)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def global_generators() -> State:
    """Users' envs and agents often draw from these, so a run seeds and saves them too."""
    numpy = np.random.get_state(legacy=False)  # noqa: NPY002
    version, words, spare = random.getstate()
    return {
        "python": [version, np.array(words), spare],
        "numpy": numpy,
        **generator_states(),
    }


def set_global_generators(state: State) -> None:
    version, words, spare = state["python"]
    random.setstate((version, tuple(words.tolist()), spare))
    np.random.set_state(state["numpy"])  # noqa: NPY002
    set_generator_states(state)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed the global generators, and put them back afterwards."""
    before = global_generators()
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.manual_seed(seed)
    try:
        yield
    finally:
        set_global_generators(before)


@contextlib.contextmanager
def configured(spec: Spec) -> Iterator[None]:
    """The process as the spec wants it: its threads, and its global generators."""
    threads = torch.get_num_threads()
    torch.set_num_threads(spec.train.threads)
    seed = int(generator(spec.seed, Draws.GLOBAL).integers(2**32))
    try:
        with seeded_globals(seed):
            yield
    finally:
        torch.set_num_threads(threads)


def make_recipe(spec: Spec) -> Recipe:
    env = spec.env
    return Recipe(env.id, env.kwargs, env.wrappers, env.imports, env.action_bounds, spec._env_fn)


def scoring_recipe(spec: Spec) -> Recipe:
    recipe, own = make_recipe(spec), spec.eval.env or EvalEnvSpec.model_validate({})
    wrappers = recipe.wrappers if own.wrappers is None else own.wrappers
    kwargs = {**recipe.kwargs, **own.kwargs}
    return replace(recipe, kwargs=kwargs, wrappers=wrappers, for_scoring=own.wrappers is None)


def make_group(spec: Spec, recipe: Recipe, count: int) -> Group:
    group = start_group(recipe, count, spec.env.workers, spec.log.info)
    for text in group.notes:
        note(text)
    return group


def _too_large(setting: str, needed: int) -> str:
    return f"{setting} needs over {format_bytes(needed)}, more than this machine has. Lower it."


def make_agent(
    spec: Spec,
    draft: Draft,
    observation_space: Any,
    action_space: Any,
    seats: int,
    lookups: Mapping[str, Array] | None = None,
) -> Agent | Team:
    """`observation_space` is that of one frame. With several seats, both spaces are tuples."""
    if seats == 1:
        return _make_member(spec, draft, observation_space, action_space, 0, lookups=lookups or {})
    spaces = zip(observation_space, action_space, strict=True)
    return Team([_make_member(spec, draft, *pair, seat) for seat, pair in enumerate(spaces)])


def make_recommender(spec: Spec, draft: Draft, catalog: Catalog) -> Agent:
    return _make_member(spec, draft, *catalog.spaces(), 0, catalog=catalog)


def _make_member(
    spec: Spec,
    draft: Draft,
    observation_space: Space,
    action_space: Space,
    seat: int,
    **knowledge: Any,
) -> Agent:
    device = spec.train.device
    if device != "auto" and not is_available(device):
        raise draft.error(
            ("train", "device"),
            f"train.device is {device}, which torch {torch.__version__} cannot find here. "
            "Use cpu or auto.",
        )
    hidden = spec.agent["hidden"]
    needed = 32 * sum(a * b for a, b in zip([1, *hidden], hidden, strict=False))
    if needed > total_memory():
        raise draft.error(("agent", "hidden"), _too_large("agent.hidden", needed))

    def make(device: str) -> Agent:
        context = Context(
            stacked_space(observation_space, spec.frames),
            action_space,
            generator(spec.seed, Draws.AGENT, seat),
            spec.env.normalize,
            device,
            fast=spec.train.backend != "torch",
            **knowledge,
        )
        try:
            agent: Agent = entries("agent")[spec.agent["kind"]].factory(
                settings_of(spec.agent), context
            )
        except SpaceError as error:
            key = ("env", "normalize") if str(error).startswith("normalize") else ("agent",)
            raise draft.error(key, f"{spec.subject}: {str(error).rstrip('.')}.") from None
        except Exception as error:
            problem = f"{spec.agent['kind']} could not be made: {describe(error)}"
            raise draft.error(("agent",), f"agent: {problem}.") from error
        return agent

    agent = make("cpu" if device == "auto" else device)
    if (
        device == "auto"
        and spec.train.backend != "compiled"
        and (agent.observations.images or max(hidden, default=0) > WIDE_LAYER)
    ):
        return next((make(gpu) for gpu in ("cuda", "mps") if is_available(gpu)), agent)
    return agent


def new_buffer(spec: Spec, capacity: int, near: Path, seat: int, view: Any = None) -> Buffer:
    """A memory map goes on the disk of `near`."""
    settings = spec.buffer
    sampler = entries("sampler")[settings.sampler["kind"]].factory(**settings_of(settings.sampler))
    if settings.view is not None:
        view = entries("view")[settings.view["kind"]].factory(**settings_of(settings.view))
    return Buffer(
        capacity, sampler, settings.n_step, spec.agent["gamma"],
        seed=generator(spec.seed, Draws.BUFFER, seat),
        view=view,
        storage=settings.storage,
        directory=next(filter(os.path.isdir, (near, *near.absolute().parents))),
    )  # fmt: skip


def complete_view(spec: Spec, draft: Draft, buffer: Buffer, schema: Schema) -> None:
    with blaming(draft, ("buffer", "view"), ValueError, EnvError):
        buffer.view.check(schema)
        if isinstance(buffer.view, Hindsight):
            if not spec.env.id:
                raise EnvError("hindsight needs an env, for its compute_reward")
            _give_goal_functions(buffer.view, make_recipe(spec))


def make_buffer(
    spec: Spec, draft: Draft, group: Group, agent: Agent, near: Path, seat: int
) -> Buffer:
    """An empty buffer for the envs' rows, with its memory reserved."""
    capacity, size_key = spec.buffer.capacity, ("buffer", "capacity")
    if agent.on_policy:
        capacity, size_key = spec.agent["rollout_steps"] * group.count, ("agent", "rollout_steps")
    with blaming(draft, size_key, ValueError):
        buffer = new_buffer(spec, capacity, near, seat)
    sampler = buffer.sampler

    obs, action = allocate(group.obs_fields, 1), allocate(group.action_fields, 1)
    if group.seats > 1:
        obs, action = obs[seat], action[seat]
    with blaming(draft, ("env",), ValueError):
        extras = agent.extras_like() | dict(group.details_like)
        if group.lookups:
            extras["state"] = agent.observations.encode(obs)
        schema = Schema.infer(obs, action, extras, lead_axes=1)
    complete_view(spec, draft, buffer, schema)
    try:
        buffer.reserve(schema)
    except Exception as error:
        is_size = isinstance(error, MemoryError | OSError | OverflowError)
        if is_size or entries("sampler")[sampler.kind].is_builtin:
            problem = str(error).rstrip(".")
            if agent.on_policy:  # which takes neither a capacity nor a storage
                problem = problem.partition(". Lower")[0] + ". Lower it, or env.num_envs"
            raise draft.error(size_key, f"{dotted(size_key)}: {problem}.") from error
        problem = f"{sampler.kind} could not start: {describe(error)}"
        raise draft.error(("buffer", "sampler"), f"buffer.sampler: {problem}.") from error
    needed = spec.agent["batch_size"] * 2 * sum(field.nbytes for field in schema.fields())
    if needed > total_memory() and not agent.on_policy:
        raise draft.error(("agent", "batch_size"), _too_large("agent.batch_size", needed))
    return buffer


def _give_goal_functions(view: Hindsight, recipe: Recipe) -> None:
    """They come from an env of their own, since those that are stepped may be in subprocesses."""
    env: Any = recipe.make()
    if not env.has_wrapper_attr("compute_reward"):
        env.close()
        raise EnvError(f"hindsight needs a goal env with compute_reward, which {recipe.id} lacks")
    view.compute_reward = env.get_wrapper_attr("compute_reward")
    if env.has_wrapper_attr("compute_terminated"):
        view.compute_terminated = env.get_wrapper_attr("compute_terminated")
    layer = env
    while isinstance(layer, gym.Wrapper):
        if isinstance(layer, gym.RewardWrapper):
            raise EnvError(
                f"hindsight takes its rewards from compute_reward, which {type(layer).__name__} "
                "does not change, so the two would be mixed. Remove that wrapper"
            )
        layer = layer.env
    obs, _ = env.reset(seed=0)
    goals = (np.stack([obs[key]] * 2) for key in ("achieved_goal", "desired_goal"))
    try:
        view.outcomes(*goals)
    except Exception as error:
        raise EnvError(
            "hindsight calls compute_reward and compute_terminated with batches of goals and empty "
            f"infos, and with those {recipe.id} fails: {describe(error)}"
        ) from error
