"""Opening the envs that a spec describes, and holding them to a checkpoint's spaces."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym

from rlbuf.agents.spaces.tree import Space, brief, space_from_json, space_to_json
from rlbuf.core.data import Array, Nested
from rlbuf.core.errors import InputError, set_option
from rlbuf.core.notes import note
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.collect.episodes import Purpose, episode_seed
from rlbuf.envs.collect.group import Group
from rlbuf.envs.factory import Env, EnvFactory
from rlbuf.envs.games.env import is_game

from ..saved.checkpoints import Checkpoint
from ..spec.model import Spec


class _Borrowed(gym.Wrapper[Nested, Nested, Nested, Nested]):
    def close(self) -> None:
        pass


class _BorrowedVector(gym.vector.VectorWrapper):
    def close(self, **_: object) -> None:
        pass


def borrowed(env: Any) -> Env:
    """One that closing leaves open."""
    if is_game(env):  # whose `close` only ends its rendering
        return env  # type: ignore[no-any-return]
    kind: Any = _BorrowedVector if isinstance(env, gym.vector.VectorEnv) else _Borrowed
    lent: Env = kind(env)
    return lent


def env_factory(spec: Spec, lookups: Mapping[str, Array] | None = None) -> EnvFactory:
    env = spec.env
    return EnvFactory(
        env.id,
        env.kwargs,
        env.wrappers,
        env.imports,
        env.action_bounds,
        spec.env_fn,
        lookups=lookups or {},
        action_mask=env.mask_key,
        entry_point=env.entry_point,
        reset_options=env.reset_options,
        seeks_mask=env.action_mask == "auto",
    )


def for_scoring(factory: EnvFactory, spec: Spec) -> EnvFactory:
    own = spec.eval.env
    factory = replace(factory, kwargs={**factory.kwargs, **own.kwargs}) if own else factory
    if own and own.reset_options is not None:
        factory = replace(factory, reset_options=own.reset_options)
    if own is None or own.wrappers is None:
        return replace(factory, for_scoring=True)
    return replace(factory, wrappers=own.wrappers, for_scoring=True, wrappers_are_task=True)


def open_group(spec: Spec, factory: EnvFactory, count: int) -> Group:
    group = start_group(replace(factory, info_keys=spec.log.info), count, spec.env.workers)
    for text in group.notes:
        note(text)
    return group


def mask_of(spec: Spec, group: Group) -> bool | str:
    """`env.action_mask`, settled by envs that have just been opened. They then observe it."""
    if spec.env.action_mask != "auto":
        return spec.env.action_mask
    envs = range(group.count)
    return group.find_mask(envs, [episode_seed(spec.seed, Purpose.TRAIN, env, 0) for env in envs])


def no_env(checkpoint: Checkpoint) -> InputError:
    return InputError(
        f"{checkpoint.folder} names no env to score it in. Add {set_option('env.id=ID')}; "
        "or score it from data, with estimate."
    )


def spaces_of(group: Group, policies: Sequence[Sequence[str]] | None) -> tuple[Space, Space]:
    """As a `Problem` has them. In a game, each of the `policies` serves those players."""
    if group.cast is None or policies is None:
        return group.observation_space, group.action_space
    pairs = [group.cast.spaces_of(names[0]) for names in policies]
    seen, taken = (gym.spaces.Tuple(own) for own in zip(*pairs, strict=True))
    return pairs[0] if len(pairs) == 1 else (seen, taken)


def check_spaces(checkpoint: Checkpoint, group: Group, free: Sequence[str]) -> None:
    """`free` are the properties of a space that may differ."""

    def outline(node: object) -> object:
        if isinstance(node, dict):
            return {key: outline(part) for key, part in node.items() if key not in free}
        return [outline(part) for part in node] if isinstance(node, list) else node

    if checkpoint.manifest.get("env_fingerprint", group.fingerprint) != group.fingerprint:
        raise InputError(
            f"{group.name} is not fitted on the data that {checkpoint.folder} was trained with: "
            "one of its files or settings has changed."
        )
    game = checkpoint.manifest.get("game")
    if (then := game and game["kinds"]) != (now := group.cast and group.cast.kinds):
        raise InputError(
            f"{group.name} has the players {now or 'of no game'}, but the checkpoint "
            f"{checkpoint.folder} was trained with {then or 'none'}."
        )
    spaces = spaces_of(group, game and game["policies"])
    for name, space in zip(("observation_space", "action_space"), spaces, strict=True):
        saved = checkpoint.manifest[name]
        if outline(saved) != outline(space_to_json(space)):
            raise InputError(
                f"{group.name} has the {name.replace('_', ' ')} {brief(space)}, but the checkpoint "
                f"{checkpoint.folder} was trained on {brief(space_from_json(saved))}."
            )
