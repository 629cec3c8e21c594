"""A group of envs spread over subprocesses, which give the same results as one process.

Workers are plain child processes and not `multiprocessing`'s, so they never import the user's main
script or torch, and can be started from a daemon. A worker exits when its input closes.
"""

import contextlib
import os
import pickle
import random
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

from rlbuf.buffers.data import Nested, map_leaves
from rlbuf.buffers.data.notes import note

from .. import user_code
from ..errors import EnvError
from ..factory import EnvFactory
from .batched import BatchedGroup, own_env
from .group import Group, Outcome, select

_SHARED = (
    "observation_space",
    "action_space",
    "obs_fields",
    "action_fields",
    "has_time_limit",
    "notes",
)
_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as workers; workers.serve()"


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever the env prints must stay out of the replies
    group = None
    with contextlib.suppress(EOFError, BrokenPipeError):
        # The user's folders join the path only now, as they may shadow modules imported above.
        sys.path[:], python_state, numpy_state = pickle.load(requests)
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        while True:
            method, arguments = pickle.load(requests)
            reply: Any
            try:
                if group is None:
                    group = Group(*arguments)
                    reply = [getattr(group, name) for name in _SHARED]
                else:
                    if method == "reset":  # so that envs that use the global generators repeat too
                        random.seed(arguments[1][0])
                        np.random.seed(arguments[1][0])  # noqa: NPY002
                    reply = getattr(group, method)(*arguments)
            except EnvError as error:
                reply = error
            pickle.dump(reply, replies)
            replies.flush()
    if group is not None:
        group.close()


class ProcessGroup(Group):
    """Env i lives in worker i % workers."""

    def __init__(
        self, factory: EnvFactory, count: int, workers: int, info_keys: Sequence[str] = ()
    ) -> None:
        self.name, self.count = factory.id, count
        self._workers: list[subprocess.Popen[bytes]] = []
        path = [folder for folder in sys.path if folder not in user_code.added_folders]
        setting = pickle.dumps((sys.path, random.getstate(), np.random.get_state()))  # noqa: NPY002
        try:
            for _ in range(workers):
                self._workers.append(
                    subprocess.Popen(
                        [sys.executable, "-c", _START, *path],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        start_new_session=True,  # a signal for the run must not kill its envs first
                    )
                )
            for index in range(workers):
                share = len(range(index, count, workers))
                self._send(
                    index, setting + cloudpickle.dumps(("start", (factory, share, info_keys)))
                )
            replies = [self._receive(index) for index in range(workers)]
        except BaseException:
            self.close()
            raise
        vars(self).update(zip(_SHARED, replies[0], strict=True))

    def _lost(self, index: int) -> EnvError:
        code = self._workers[index].wait()
        how = f"signal {-code}" if code < 0 else f"exit code {code}"
        return EnvError(f"the subprocess that ran {self.name} ended with {how}")

    def _send(self, index: int, message: bytes) -> None:
        pipe = self._workers[index].stdin
        assert pipe is not None
        try:
            pipe.write(message)
            pipe.flush()
        except BrokenPipeError:
            raise self._lost(index) from None

    def _receive(self, index: int) -> Any:
        pipe = self._workers[index].stdout
        assert pipe is not None
        try:
            reply = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            raise self._lost(index) from None
        if isinstance(reply, EnvError):
            raise reply
        return reply

    def _call(self, method: str, envs: Sequence[int], values: Nested) -> tuple[list[Any], Any]:
        """Each worker's reply, and the row of `envs` behind each row of the joined replies."""
        local, owners = np.divmod(envs, len(self._workers))
        shares = {index: np.flatnonzero(owners == index) for index in sorted(set(owners.tolist()))}
        for index, rows in shares.items():
            share = select(values, rows)
            arguments = (local[rows].tolist(), share.tolist() if method == "reset" else share)
            self._send(index, pickle.dumps((method, arguments)))
        return [self._receive(index) for index in shares], list(shares.values())

    @staticmethod
    def _join(parts: Sequence[Nested], shares: Sequence[Any]) -> Nested:
        order = np.concatenate(shares).argsort()
        return map_leaves(lambda *arrays: np.concatenate(arrays)[order], *parts)

    def reset(self, envs: Sequence[int], seeds: Sequence[int]) -> Nested:
        return self._join(*self._call("reset", envs, np.array(seeds)))

    def step(self, envs: Sequence[int], actions: Nested) -> Outcome:
        outcomes, shares = self._call("step", envs, actions)
        infos = {
            int(rows[row]): info
            for outcome, rows in zip(outcomes, shares, strict=True)
            for row, info in outcome.infos.items()
        }
        parts = [(o.obs, o.reward, o.terminated, o.truncated) for o in outcomes]
        obs, reward, terminated, truncated = self._join(parts, shares)
        return Outcome(obs, reward, terminated, truncated, dict(sorted(infos.items())))

    def close(self) -> None:
        for worker in self._workers:
            for pipe in filter(None, (worker.stdin, worker.stdout)):
                with contextlib.suppress(OSError):
                    pipe.close()
        while self._workers:
            worker = self._workers.pop()
            try:
                worker.wait(5)
            except subprocess.TimeoutExpired:
                worker.kill()
                worker.wait()


def start_group(
    factory: EnvFactory, count: int, workers: int, info_keys: Sequence[str] = ()
) -> Group:
    if own_env(factory):  # one array operation, which subprocesses would only slow down
        if workers:
            note(f"env.workers has no effect on {factory.id}, whose envs are stepped as one array.")
        return BatchedGroup(factory, count)
    if workers:
        return ProcessGroup(factory, count, min(workers, count), info_keys)
    return Group(factory, count, info_keys)
