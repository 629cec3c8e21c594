"""A group of envs spread over subprocesses, which give the same results as one process."""

import operator
import pickle
import random
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector import VectorEnv

from rlbuf.core.data import Array, Nested
from rlbuf.core.data.nest import concatenated, select
from rlbuf.core.errors import EnvError
from rlbuf.core.notes import note

from .. import user_code
from ..factory import EnvFactory
from ..subprocesses import Child, Message, Parent
from .batched import BatchedGroup, own_env
from .compiled_group import compiled_if_alike
from .group import Group, Outcome, T
from .vector import VectorGroup

_SHARED = "observation_space", "action_space", "has_time_limit", "notes", "details_like", "cast"
_SEEDED = Group.reset, Group.find_mask


def serve(parent: Parent) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for path, python_state, numpy_state, packed, share in parent.requests:
        sys.path[:] = path  # only now, as the user's folders may shadow modules imported above
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        try:
            group = Group(pickle.loads(packed), share)
        except EnvError as error:
            return parent.fail(error)
        parent.answer(None)
        for method, *arguments in parent.requests:
            # So that envs that use the global generators repeat too.
            if method in _SEEDED and not group.begun:
                random.seed(seed := arguments[1][0])
                np.random.seed(seed)  # noqa: NPY002
            try:
                parent.answer(method(group, *arguments))
            except EnvError as error:
                parent.fail(error)
        group.close()


class ProcessGroup(Group):
    """Env i lives in process i % processes. None of them imports torch."""

    def __init__(self, factory: EnvFactory, count: int, processes: int) -> None:
        self.name, self.count = factory.id, count
        self._processes: list[Child] = []
        path = [folder for folder in sys.path if folder not in user_code.added_folders]
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        packed = cloudpickle.dumps(factory)

        def died(how: str) -> EnvError:
            return EnvError(f"the subprocess that ran {factory.id} ended with {how}")

        try:
            self._processes += (Child(f"{__name__}:serve", path, died) for _ in range(processes))
            for index, process in enumerate(self._processes):
                share = len(range(index, count, processes))
                process.send((sys.path, *states, packed, share))
            for process in self._processes:
                process.receive()
            self._copy_shared()
        except BaseException:
            self.close()
            raise

    def _ask(self, index: int, *request: object) -> Message:
        self._processes[index].send(request)
        return self._processes[index].receive()

    def _copy_shared(self) -> None:
        vars(self).update(zip(_SHARED, self._ask(0, operator.attrgetter(*_SHARED)), strict=True))
        self._take_spaces(self.observation_space, self.action_space)

    def _call(
        self, method: Callable[..., object], envs: Sequence[int], values: Nested
    ) -> tuple[list[Message], list[Array]]:
        """Each process's reply, and the row of `envs` behind each row of the joined replies."""
        local, owners = np.divmod(envs, len(self._processes))
        shares = {index: np.flatnonzero(owners == index) for index in sorted(set(owners.tolist()))}
        for index, rows in shares.items():
            share = select(values, rows)
            given = share.tolist() if method in _SEEDED else share
            self._processes[index].send((method, local[rows].tolist(), given))
        return [self._processes[index].receive() for index in shares], list(shares.values())

    def _join(self, parts: Sequence[Nested], shares: Sequence[Array]) -> Nested:
        return select(concatenated(parts), np.concatenate(shares).argsort())

    def reset(self, envs: Sequence[int], seeds: Sequence[int]) -> Nested:
        return self._join(*self._call(Group.reset, envs, np.array(seeds)))

    def find_mask(self, envs: Sequence[int], seeds: Sequence[int]) -> bool:
        has_mask = all(self._call(Group.find_mask, envs, np.array(seeds))[0])
        self._copy_shared()
        return has_mask

    def step(self, envs: Sequence[int], actions: Nested) -> Outcome:
        outcomes, shares = self._call(Group.step, envs, actions)
        infos = {
            int(rows[row]): info
            for outcome, rows in zip(outcomes, shares, strict=True)
            for row, info in outcome.infos.items()
        }
        parts = [(o.obs, o.reward, o.terminated, o.truncated, o.details) for o in outcomes]
        obs, reward, terminated, truncated, details = self._join(parts, shares)
        return Outcome(obs, reward, terminated, truncated, dict(sorted(infos.items())), details)

    def tell(self, *jobs: Callable[[Any], T]) -> list[T]:
        each, count = [jobs[env % len(jobs)] for env in range(self.count)], len(self._processes)
        replies = [self._ask(index, Group.tell, *each[index::count]) for index in range(count)]
        return [replies[env % count][env // count] for env in range(self.count)]

    def totals(self, env: int) -> Message:
        local, owner = divmod(env, len(self._processes))
        return self._ask(owner, Group.totals, local)

    def close(self) -> None:
        for process in self._processes:  # all first, so that they end side by side
            process.let_go()
        while self._processes:
            self._processes.pop().close(grace_seconds=5)


def start_group(factory: EnvFactory, count: int, workers: int) -> Group:
    if own_env(factory):  # one array operation, which subprocesses would only slow down
        if workers:
            note(f"env.workers has no effect on {factory.id}, whose envs are stepped as one array.")
        return BatchedGroup(factory, count)
    if workers:
        return ProcessGroup(factory, count, min(workers, count))
    first = factory.make_any(count)
    if isinstance(first, VectorEnv):
        return VectorGroup(factory, int(getattr(first, "num_envs", 0)), first)
    return compiled_if_alike(Group(factory, count, first))
