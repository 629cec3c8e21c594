"""A checked connection to a Dask scheduler."""

from __future__ import annotations

import contextlib
import importlib.metadata
import ipaddress
import json
import logging
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from rlbuf.core.errors import InputError, RunError, sentence
from rlbuf.core.extras import require

CONNECT_SECONDS, WORKER_SECONDS = 6, 5
T = TypeVar("T")

Dask: TypeAlias = Any
"""A client, a worker or a future of Dask's, which is optional and has few annotations."""


def root_cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else root_cause(error.__cause__)


def _address_in(scheduler_file: str) -> str:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        return str(json.loads(Path(scheduler_file).read_bytes())["address"])
    return ""


def _exposure(who: str, address: str) -> str | None:
    """Why what goes to this address could be read on its way. No name is looked up."""
    from distributed.comm.addressing import parse_address

    scheme, place = parse_address(address)
    host = place.rpartition(":")[0].strip("[]")
    if scheme in ("tls", "wss", "inproc") or host.lower() == "localhost":
        return None
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return None
    return (
        f"{who} {address} is not on the loopback address and has no TLS, so others on the network "
        "could read your code and data, and run their own code here. Use tls://, or add "
        "--trust-network if the network is private."
    )


class Cluster:
    """`address` is the scheduler's, or the path of its scheduler file."""

    def __init__(self, address: str, trust_network: bool = False) -> None:
        require("distributed", "cluster", "--cluster")
        import distributed

        for name in ("distributed", "distributed.client"):  # we word their failures
            logging.getLogger(name).setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", "Sending large graph")
        self.version, self._trust_network = importlib.metadata.version("rlbuf"), trust_network
        self.address = _address_in(address) if os.path.isfile(address) else address
        if not self.address.rpartition(":")[2].isdigit():
            raise InputError(
                f"--cluster takes a scheduler's address, as in tcp://127.0.0.1:8786, or its "
                f"scheduler file, and {address!r} is neither."
            )
        self._refuse_exposed("the scheduler", [self.address])
        self.client: Dask = object.__new__(distributed.Client)
        try:
            self.client.__init__(self.address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            self.client.status = "closed"  # or its finaliser waits for the scheduler once more
            cause = sentence(str(root_cause(error)) or "it does not answer")
            raise InputError(
                f"cannot reach a Dask scheduler at {address}: {cause} "
                "Check that `dask scheduler` runs there, and the TLS settings if it uses them."
            ) from error
        try:
            self._check()
        except BaseException:
            self.close()
            raise

    def _refuse_exposed(self, who: str, addresses: Iterable[str]) -> None:
        for address in () if self._trust_network else addresses:
            if problem := _exposure(who, address):
                raise InputError(problem)

    def _check(self) -> None:
        deadline = time.monotonic() + WORKER_SECONDS
        while not (workers := self.workers()):
            if time.monotonic() > deadline:
                raise InputError(
                    f"the scheduler at {self.address} has no workers. "
                    f"Start some with `dask worker {self.address}`."
                )
            time.sleep(0.2)
        try:  # Dask's scheduler reads the tasks that it hands out
            found = self.client.run_on_scheduler(importlib.metadata.version, "rlbuf")
        except importlib.metadata.PackageNotFoundError as error:
            found = error
        problems = [*self.unfit(list(workers)).values(), self._problem("the scheduler", found)]
        for problem in filter(None, problems):
            raise InputError(problem)

    def _problem(self, who: str, found: object) -> str | None:
        if found == self.version:
            return None
        has = f"rlbuf {found}" if isinstance(found, str) else "no rlbuf"
        if not isinstance(found, str | ImportError):
            return f"{who} does not answer: {found}"
        return f"{who} has {has}, and this is rlbuf {self.version}. Install the same version there."

    def unfit(self, workers: Sequence[str]) -> dict[str, str]:
        """What is wrong with those of the workers that cannot do our work."""
        with self.watching():
            found = self.client.run(
                importlib.metadata.version, "rlbuf", workers=workers, on_error="return"
            )
        problems = {name: self._problem(f"the worker {name}", found[name]) for name in found}
        return {name: problem for name, problem in problems.items() if problem}

    def ask_workers(self, question: Callable[..., T], *arguments: object) -> list[T]:
        """The answers of those that give one."""
        with self.watching():
            answers = self.client.run(question, *arguments, on_error="ignore")
        return list(answers.values())

    def workers(self) -> dict[str, int]:
        """Each worker's address, and its threads."""
        with self.watching():
            workers = dict(self.client.nthreads())
        self._refuse_exposed("the worker", workers)
        return workers

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        from distributed.client import FutureCancelledError

        try:
            if self.client.status != "running":
                raise OSError
            yield
        except (OSError, FutureCancelledError) as error:
            raise RunError(f"the scheduler at {self.address} has gone.") from error

    def submit(self, task: Callable[..., object], *arguments: object, **options: object) -> Dask:
        with self.watching():
            return self.client.submit(task, *arguments, pure=False, **options)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.client.close(timeout=2)
