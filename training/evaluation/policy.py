"""A trained policy, for the user's own loop."""

from collections.abc import Mapping

import numpy as np
import torch

from rlbuf.agents import Agent
from rlbuf.agents.team import Team
from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, State, leaves, map_leaves
from rlbuf.core.data.schema import fit_nested
from rlbuf.core.errors import InputError
from rlbuf.envs.collect.episodes import FrameStacker, Mode, with_rows
from rlbuf.envs.factory import Env
from rlbuf.envs.fields import allocate, fields_of, row_of, write_row
from rlbuf.envs.masks import as_flags, mask_in
from rlbuf.envs.wrappers.state import freeze
from rlbuf.readers.steps.support import far_outside

from ..run.loader import Trained
from ..tasks.carried import Carried, name_others


class LoadedPolicy:
    """The bare env's observations in, its actions out. It keeps any frames and memory itself."""

    def __init__(self, trained: Trained, record: State) -> None:
        """`record` is that of the wrappers to carry, as a checkpoint has it."""
        spec, self._team = trained.task.spec, trained.team
        name_others(record)
        mask_key, members = spec.env.mask_key, trained.team.members
        self._carried = carried = Carried(record, trained.problem.observation_space, mask_key)
        self.agent: Agent | Team = members[0] if len(members) == 1 else trained.team
        self.observation_space = carried.space
        self.wrappers = carried.others
        """Those that it was trained under and does not carry, innermost first."""
        self.stochastic = trained.team.samples
        """Whether it samples its actions, unless a call says."""
        self._fields, self._frames = fields_of(carried.space, "the observation"), spec.frames
        self._mask_key = mask_key if isinstance(mask_key, str) else MASK
        self._has_mask = self._team.members[0].observations.has_mask
        self._data = trained.problem.facts.get("data", {})
        self.reset()

    def prepare(self, env: Env) -> Env:
        """Give the wrappers that you have applied their statistics from training, frozen."""
        freeze(env, self._carried.statistics)
        return env

    def reset(self, ended: Array | None = None) -> None:
        """Call this as an episode starts. After `batch`, `ended` flags the rows that do."""
        if ended is None or self._stacker is None:
            self._stacker: FrameStacker | None = None
            self._carry: Nested = ()
            self._stacks = np.zeros(0)
            self._fresh: list[int] = []
        else:
            self._fresh = sorted({*self._fresh, *np.flatnonzero(ended).tolist()})

    def __call__(self, obs: Nested, mask: object = None, stochastic: bool | None = None) -> Nested:
        """The action for one observation."""
        action = row_of(self.decide(self._one(obs, mask), stochastic), 0)
        return map_leaves(lambda x: x.item() if isinstance(x, np.integer) else x, action)

    def batch(
        self, obs: Nested, mask: Array | None = None, stochastic: bool | None = None
    ) -> Nested:
        """Actions for observations with a leading axis, whose rows are envs."""
        rows = len(next(leaves(obs))[1])
        obs, values = self._with_mask(obs, mask, rows), list[Array]()
        if isinstance(self._fields, dict):
            obs = {key: obs.get(key) for key in self._fields}
        fit_nested(self._fields, obs, "the observation", (rows,), values)
        parts = iter(values)
        fitted = map_leaves(lambda field: next(parts).astype(field.dtype), self._fields)
        return self.decide(fitted, stochastic)

    def value(self, obs: Nested, mask: object = None) -> float:
        """The discounted return that the agent expects from here. It changes no memory."""
        if len(self._team.policies) > 1:
            raise InputError("a team has a value for each of its seats, and none as a whole.")
        stacker, carry, _ = self._next(self._one(obs, mask))
        if np.isnan(value := float(self._team.policies[0].value(carry, stacker.shown)[0])):
            raise InputError("this checkpoint does not say what its values are measured in.")
        return value

    def unfamiliar(self, obs: Nested) -> list[str]:
        """The columns of one observation that are far outside its file's range, or not finite."""
        mask = np.ones(sum(self._team.members[0].actions.choices)) if self._has_mask else None
        seen = self._one(obs, mask)
        if self._carried.observing:
            seen = self._carried.on_arrays(seen, np.zeros((1, self._carried.memory_size)))[0]
        return list(far_outside(self._data, seen))

    def _with_mask(self, obs: Nested, mask: object, rows: int | None) -> Nested:
        if not self._has_mask:
            if mask is None:
                return obs
            raise InputError("this policy was trained without env.action_mask, and takes no mask.")
        obs = dict(obs) if isinstance(obs, Mapping) else {OBSERVATION: obs}
        if (mask := mask_in(self._mask_key, obs) if mask is None else mask) is None:
            raise InputError("this policy was trained with action masks: call it with mask=.")
        choices = self._team.members[0].actions.choices
        try:
            flags = [as_flags(own, choices) for own in ([mask] if rows is None else mask)]  # type: ignore[union-attr]
        except ValueError as error:
            raise InputError(f"{error}.") from None
        return obs | {MASK: flags[0] if rows is None else np.stack(flags)}

    def _one(self, obs: Nested, mask: object) -> Nested:
        batch = allocate(self._fields, 1)
        write_row(self._fields, batch, 0, self._with_mask(obs, mask, None))
        return batch

    def _next(self, obs: Nested) -> tuple[FrameStacker, Nested, Array]:
        """The frames and the carry with which to act on these, and the stacks after them."""
        policy, rows, old = self._team.policy, len(next(leaves(obs))[1]), self._stacker
        start, stacks = policy.start(rows), np.zeros((rows, self._carried.memory_size))
        if not (self._frames or stacks.size or list(leaves(start))):
            old = None
        if old and rows != (before := len(next(leaves(old.obs))[1])):
            raise InputError(
                f"the policy remembers {before} envs, and got {rows}. Call reset() first."
            )
        if self._carried.observing:
            stacks = with_rows(self._stacks, self._fresh, stacks[self._fresh]) if old else stacks
            obs, stacks = self._carried.on_arrays(obs, stacks)
        stacker = FrameStacker(obs, self._frames)
        if old is None:
            return stacker, start, stacks
        stacker.shown = old.shown
        stacker.advance(obs)
        stacker.restart(self._fresh, map_leaves(lambda x: x[self._fresh], obs))
        return stacker, with_rows(self._carry, self._fresh, policy.start(len(self._fresh))), stacks

    def decide(self, obs: Nested, stochastic: bool | None, mask: Array | None = None) -> Nested:
        """`batch`, for arrays that fit the space. `mask` serves a policy that had none."""
        stochastic = self.stochastic if stochastic is None else stochastic
        if stochastic and not self._team.is_stochastic:
            raise InputError(f"{self._team.members[0].kind} has no stochastic policy.")
        (self._stacker, carry, self._stacks), self._fresh = self._next(obs), []
        mode: Mode = "sample" if stochastic else "greedy"
        self._carry, actions, _ = self._team.policy(carry, self._stacker.shown, mask, mode)
        return self._carried.act(torch.tensor(actions)).numpy() if self._carried.acting else actions
