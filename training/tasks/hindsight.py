"""Giving a buffer's view what it needs from the env."""

import contextlib
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from rlbuf.buffers import Buffer, Hindsight, Schema
from rlbuf.buffers.views import GoalFunction
from rlbuf.core.data import MASK, Array, Nested, leaves, map_leaves
from rlbuf.core.data.extras import INFO
from rlbuf.core.data.nest import select
from rlbuf.core.errors import EnvError, blaming, describe
from rlbuf.envs.collect.infos import info_of
from rlbuf.envs.factory import EnvFactory
from rlbuf.envs.fields import row_of
from rlbuf.envs.masks import Masked, any_action, offers_mask
from rlbuf.envs.wrappers.aids import changes_rewards
from rlbuf.envs.wrappers.layers import layers_of

_GOALS = ("achieved_goal", "desired_goal")
_FUNCTIONS = ("compute_reward", "compute_terminated")
_WHOLE_CHECKS = 20


class GoalEnv:
    """What an instance of the env has shown. It is closed again, as it may allow no second."""

    def __init__(self, factory: EnvFactory) -> None:
        with blaming("env", EnvError):
            layers = layers_of(factory.make_any(1))
        if isinstance(layers[-1], SyncVectorEnv):
            layers += layers_of(layers[-1].envs[0])
        found = {n: getattr(e, n) for e in layers[::-1] for n in _FUNCTIONS if hasattr(e, n)}
        self.functions, env = found, layers[0]
        try:
            obs, first = env.reset(seed=0, options=factory.options() or None)
            self.obs: Nested = row_of(obs, 0) if isinstance(env, VectorEnv) else obs
            read = _keys_read(found.values(), self.obs)
            info = (read and _first_info(env, first, factory)) or {}
        except (Exception, SystemExit) as error:
            with blaming("env", EnvError):
                raise EnvError(f"{factory.id} raised at its start: {describe(error)}") from error
        finally:
            if not factory.function:  # which may give the same instance again
                with contextlib.suppress(Exception):  # closing the envs that train reports it
                    env.close()
        self.reward_wrappers = [type(layer).__name__ for layer in layers if changes_rewards(layer)]
        self.info = {key: value for key, value in info.items() if _is_numeric(value)}
        """All the numbers in a step's info, if the functions read any: other goals may differ."""
        shapes = {key: list(np.shape(value)) for key, value in self.info.items()}
        self.kept_info = {key: shapes.get(key, []) for key in sorted({*shapes, *read - set(info)})}
        """The shape of each key to store for them."""


def _is_numeric(value: Nested) -> bool:
    with contextlib.suppress(ValueError, TypeError):
        return np.asarray(value).dtype.kind in "biuf"
    return False


def _keys_read(functions: Iterable[GoalFunction], obs: Nested) -> set[str]:
    """The keys of the info that the functions ask for, whether the goal is reached or not."""
    read: set[str] = set()

    class Watched(dict[str, object]):
        def __missing__(self, key: str) -> object:
            read.add(key)
            raise KeyError(key)

        # Unlike dict's own, these go through `__missing__`.
        get, __contains__ = Mapping.get, Mapping.__contains__  # type: ignore[assignment]

    for function, goal in itertools.product(functions, _GOALS):
        with contextlib.suppress(Exception):
            function(obs[_GOALS[0]], obs[goal], Watched())
        with contextlib.suppress(Exception):
            batch = map_leaves(lambda x: np.stack([x]), obs)
            function(batch[_GOALS[0]], batch[goal], [Watched()])
    return {key for key in read if isinstance(key, str)}  # and not a row of a batch


def _first_info(env: Nested, at_reset: Nested, factory: EnvFactory) -> Nested:
    if not isinstance(env, VectorEnv):
        if not factory.action_mask and offers_mask(env, lambda: at_reset):
            env = Masked(env, True)
        has_mask = factory.action_mask or isinstance(env, Masked)
        flags = env.reset(seed=0, options=factory.options() or None)[0][MASK] if has_mask else None
        return env.step(any_action(env.action_space, flags))[4]
    info = info_of(env.step(any_action(env.action_space))[4], 0)
    return info.get("final_info", info)


def complete_view(
    buffer: Buffer, schema: Schema, factory: EnvFactory, env: GoalEnv | None = None
) -> None:
    with blaming("buffer.view", ValueError, EnvError):
        buffer.view.check(schema)
        if not isinstance(buffer.view, Hindsight):
            return
        if not factory.id:
            raise EnvError("hindsight needs an env, for its compute_reward")
        env = env or GoalEnv(factory)
        _give_goal_functions(buffer.view, env, factory.id, INFO in schema.extras)


class _ForBatches:
    """Calls a function with whole batches for as long as that gives what it gives row by row.

    One that was written for a single goal may take a batch, and even return the right shape.
    """

    def __init__(self, function: GoalFunction, goals: Nested, infos: Sequence[Nested]) -> None:
        self._function, self._calls = function, 0
        self._takes_rows = self._takes_batches = False
        with contextlib.suppress(Exception):
            self._takes_batches = np.size(function(goals[0], goals[1], infos)) == len(infos)
        with contextlib.suppress(*[Exception] if self._takes_batches else []):
            self._by_rows(goals[0], goals[1], infos, range(len(infos)))
            self._takes_rows = True

    def _by_rows(
        self, achieved: Nested, desired: Nested, infos: Sequence[Nested], rows: Sequence[int]
    ) -> Array:
        values = [self._function(select(achieved, r), select(desired, r), infos[r]) for r in rows]
        return np.array([np.asarray(value, float).item() for value in values])

    def __call__(self, achieved: Nested, desired: Nested, infos: Sequence[Nested]) -> Nested:
        if not self._takes_rows:
            return self._function(achieved, desired, infos)
        count = len(infos)
        if self._takes_batches and count:
            self._calls += 1
            # Each of the first batches is checked whole, and later ones at two rows.
            rows = range(count) if self._calls <= _WHOLE_CHECKS else [0, self._calls % count]
            with contextlib.suppress(Exception):
                values = np.asarray(self._function(achieved, desired, infos), float).reshape(count)
                expected = self._by_rows(achieved, desired, infos, rows)
                if (np.abs(values[list(rows)] - expected) <= 1e-6 + 1e-5 * np.abs(expected)).all():
                    return values
            self._takes_batches = False
        return self._by_rows(achieved, desired, infos, range(count))


def _give_goal_functions(view: Hindsight, env: GoalEnv, name: str, has_info: bool) -> None:
    if "compute_reward" not in env.functions:
        raise EnvError(f"hindsight needs a goal env with compute_reward, which {name} lacks")
    if env.reward_wrappers:
        raise EnvError(
            f"hindsight takes its rewards from compute_reward, which {env.reward_wrappers[0]} "
            "does not change, so the two would be mixed. Remove that wrapper"
        )
    pair = tuple(env.obs[key] for key in _GOALS)
    # More rows than any axis of a goal, so that a result for each axis cannot pass for a batch.
    rows = 1 + max(max(np.shape(leaf), default=1) for _, leaf in leaves(pair))
    goals = map_leaves(lambda leaf: np.stack([leaf] * rows), pair)
    infos = [dict(env.info) if has_info else {}] * rows
    try:
        view.compute_reward = _ForBatches(env.functions["compute_reward"], goals, infos)
        with contextlib.suppress(NotImplementedError):  # as a base class of goal envs leaves it
            if ends := env.functions.get("compute_terminated"):
                view.compute_terminated = _ForBatches(ends, goals, infos)
        view.outcomes(goals[0], goals[1], infos)
    except Exception as error:
        keys = ", ".join(infos[0])
        given = f"the numbers in a step's info ({keys})" if keys else "empty infos"
        raise EnvError(
            f"hindsight calls compute_reward and compute_terminated with goals and {given}, "
            f"and with those {name} fails: {describe(error)}"
        ) from error
