"""The DDPG worker with a buffer of its own, for use inside someone else's simulator."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from rlbuf.agents import Context, DDPGWorker, Settings
from rlbuf.agents.spaces.tree import Space
from rlbuf.agents.team import seat_weights
from rlbuf.buffers import LAP, Buffer, Field, Sampler, Schema, Steps, checks
from rlbuf.buffers.files.archive import withheld_by
from rlbuf.core import privacy
from rlbuf.core.data import Array
from rlbuf.core.data.schema import as_array
from rlbuf.core.errors import InputError, RunError, SpaceError, called_from_python

from .saved import outputs
from .saved.checkpoints import Checkpoint, CheckpointWriter
from .saved.directory import BUFFER, MANIFEST
from .seeding import Draws, generator
from .spec.model import Choice, choose
from .spec.source import SpecSource
from .tasks.problem import Problem

CAPACITY = 100_000


class Worker:
    """Ask it for a demand, report what that earned, and let it learn.

    A task is `task_size` numbers, and a demand one number from `low` to `high`; or give those as
    lists, for a demand of several. `settings` are those of `ddpg_worker` in a spec, but nothing is
    annealed over a run, as there is none. Until `warmup` results have been reported, exploring
    demands are random and `learn` does nothing. Tasks and rewards may be in any unit: they are
    standardised, unless `standardize=False`, and then `normalize` does that for tasks alone.
    """

    def __init__(
        self,
        task_size: int,
        *,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        sampler: Sampler | str | Mapping[str, object] = "uniform",
        capacity: int = CAPACITY,
        warmup: int = 100,
        normalize: bool = False,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        tasks = Box(-np.inf, np.inf, (checks.whole_number("task_size", task_size, 1),))
        ends = [np.atleast_1d(as_array(end, "low or high")).astype(float) for end in (low, high)]
        if {end.shape for end in ends} - {(1,)} - {(max(map(len, ends)),)}:
            raise InputError("low and high must be numbers, or lists of one length.")
        least, most = np.broadcast_arrays(*ends)
        if not (np.isfinite([least, most]).all() and (least <= most).all()):
            raise InputError(f"low and high must be finite and in order, not {least} and {most}.")
        demands = Box(least.copy(), most.copy(), dtype=np.float64)  # so that the bounds are exact
        settings = {k: list(v) if isinstance(v, tuple) else v for k, v in settings.items()}
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
        chosen = Sampler.resolve(sampler)
        if chosen.beta_at(0.0) != chosen.beta_at(1.0) or "lr_final" in settings:
            raise InputError("a Worker has no run to anneal lr_final or beta_final over.")
        if isinstance(chosen, LAP) and not chosen.correct:
            settings.setdefault("loss", "huber")
        self._spec: dict[str, Any] = {
            "seed": checks.whole_number("seed", seed, 0),
            "env": {"normalize": bool(normalize)},
            "agent": settings | {"kind": DDPGWorker.kind},
            "buffer": {"capacity": capacity, "sampler": chosen.describe()},
            "train": {"warmup_steps": checks.whole_number("warmup", warmup, 0)},
        }
        self._build(tasks, demands, chosen)

    def _build(self, tasks: Space, demands: Space, sampler: Sampler | Mapping[str, object]) -> None:
        spec, self._withheld = self._spec, 0
        with (source := SpecSource(spec, "Worker", Path())).locating():
            chosen: Choice[DDPGWorker, Settings] = choose("agent", source.get("agent"), ("agent",))
        spec["agent"], settings = chosen.to_dict(), chosen.settings
        rng = generator(spec["seed"], Draws.AGENT)
        self.agent = DDPGWorker(settings, Context(tasks, demands, rng, spec["env"]["normalize"]))
        rng = generator(spec["seed"], Draws.BUFFER)
        self.buffer = Buffer(spec["buffer"]["capacity"], sampler, gamma=0.0, seed=rng)
        spec["buffer"]["capacity"] = self.buffer.capacity
        assert isinstance(tasks, Box) and isinstance(demands, Box)
        self._task = Field("task", tasks.shape, np.dtype(tasks.dtype))
        self._demand = Field("demand", demands.shape, np.dtype(demands.dtype))
        self._bounds = demands.low, demands.high
        self.buffer.reserve(Schema.infer(tasks.low, demands.low))
        self._reported_before = 0  # for weights that were loaded without their buffer

    @property
    def reports(self) -> int:
        """How many results it has been told, in all."""
        return self._reported_before + self.buffer.ids.stop

    @property
    def _is_warm(self) -> bool:
        return bool(self.reports >= self._spec["train"]["warmup_steps"])

    @staticmethod
    def _checked(field: Field, value: ArrayLike, lead: tuple[int, ...]) -> Array:
        """With an axis of rows. `lead` is the one that it came with, if any."""
        array = as_array(value, field.name)
        if array.dtype.kind in "iu" and field.dtype.kind == "f":
            array = array.astype(float)
        is_one_number = {array.shape, (*lead, *field.shape)} <= {lead, (*lead, 1)}
        array = field.fit(array.reshape((*lead, *field.shape)) if is_one_number else array, lead)
        if not np.isfinite(array).all():
            raise InputError(f"{field.name} must be finite, not {array}.")
        return array if lead else array[None]

    def _lead(self, task: ArrayLike) -> tuple[int, ...]:
        shape = as_array(task, "task").shape
        return shape[:1] if len(shape) > max(len(self._task.shape), 1) else ()

    def demand(self, task: ArrayLike, explore: bool = True) -> Any:
        """A float, or an array for a demand of several numbers. Exploring adds the noise.

        For tasks with an axis of rows, it gives an array with a demand in each row.
        """
        tasks, agent = self._checked(self._task, task, lead := self._lead(task)), self.agent
        if not len(tasks) or (explore and not self._is_warm):
            codes = agent.actions.random(agent.rng, len(tasks))
        else:
            codes = agent.choose(agent.observations.encode(tasks), explore)
        demands = agent.actions.decode(codes)
        if self._demand.shape in ((), (1,)):
            return demands.ravel() if lead else demands.item()
        return demands if lead else demands[0]

    def report(self, task: ArrayLike, demand: ArrayLike, reward: ArrayLike) -> None:
        """What a demand earned, or rows of them. It need not be the worker's own or latest."""
        lead, (low, high) = self._lead(task), self._bounds
        actions = self._checked(self._demand, demand, lead)
        is_inside = np.isclose(actions, actions.clip(low, high), rtol=1e-6, atol=0)  # for float32
        if not is_inside.all():
            action = actions[np.nonzero(~is_inside)[0][0]]
            raise InputError(f"demand {action} is outside the bounds {low} to {high}.")
        seen = self._checked(self._task, task, lead)
        if not lead:
            self.buffer.add(seen[0], actions[0], reward, terminated=True)
        elif np.size(reward) != len(seen):
            raise InputError(f"{len(seen)} tasks need as many rewards, not {np.size(reward)}.")
        else:
            self.buffer.extend(seen, actions, reward, terminated=True, stream=0)
        if len(seen):
            self.agent.observations.absorb(seen)
            self.agent.absorb_outcomes(actions, np.array(reward, np.float32).reshape(-1))

    def learn(self, updates: int = 1) -> dict[str, float]:
        """Returns the last update's losses; nothing if it is still warming up."""
        losses: dict[str, float] = {}
        for _ in range(checks.whole_number("updates", updates, 0)):
            if not (self._is_warm and len(self.buffer)):
                break
            batch = self.buffer.sample(self.agent.settings.batch_size)
            report = self.agent.learn(batch)
            losses = {name: loss.item() for name, loss in report.losses.items()}
            if not np.isfinite(list(losses.values())).all():
                raise RunError(f"the losses became {losses}. Try a lower lr, or smaller rewards.")
            if self.buffer.sampler.uses_errors:
                self.buffer.update(batch.ids, report.errors)
        return losses

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint folder with all of its state. Only a saved worker is replaced."""
        folder, agent = Path(path), self.agent
        with called_from_python():
            outputs.claim(folder, "a saved worker", _is_worker, "path")
        folder.mkdir(parents=True, exist_ok=True)
        facts = Problem(agent.observations.space, agent.actions.space).to_json()
        facts |= {"online": True, "step": self.reports, "updates": agent.critic_optimizer.steps}
        facts |= {"reward_scales": [], "wrappers": {}, "why_torch": None}
        writer, state = CheckpointWriter(folder), {"agent": agent.state()}
        with privacy.guarding(folder):
            privacy.withhold(self._withheld)
            writer.save(self._spec, facts, agent.weights(), state, [self.buffer])

    @classmethod
    def load(cls, path: str | os.PathLike[str], seat: int | None = None) -> Worker:
        """From `save`, or from a `ddpg_worker` run; `seat` picks one of a run's several workers.

        A run gives its best weights, and all of its rows.
        """
        checkpoint = Checkpoint(Path(path))
        weights, problem = Checkpoint.best_of(Path(path)).weights(), Problem.saved_in(checkpoint)
        folder, manifest, spec = checkpoint.folder, checkpoint.manifest, checkpoint.source().values
        if spec["agent"]["kind"] != DDPGWorker.kind:
            raise InputError(f"{folder} holds {spec['agent']['kind']}, not a ddpg_worker.")
        seats = problem.seats
        index = 0 if seat is None and seats == 1 else seat
        if index is None or index not in range(seats):
            raise InputError(f"{folder} holds {seats} workers: pass a seat from 0 to {seats - 1}.")
        tasks, demands = problem.spaces_of(index)
        if not (isinstance(tasks, Box) and isinstance(demands, Box)) or spec["buffer"].get("view"):
            raise SpaceError(f"a Worker takes plain arrays, but {folder} was not trained on them.")

        from_file = spec.pop("data", None) is not None
        logged = _rows_beside(checkpoint) if from_file else None
        if from_file:  # from here on it learns from reports, for which it needs room
            spec["buffer"]["capacity"] = CAPACITY + len(logged or ())
            spec["train"] = {"warmup_steps": 0}

        worker = cls.__new__(cls)
        worker._spec = spec
        worker._build(tasks, demands, spec["buffer"]["sampler"])
        for file in folder.iterdir():
            worker._withheld |= withheld_by(file)
        with checkpoint.interpreting():
            worker.agent.load_weights(seat_weights(weights, index) if seats > 1 else weights)
            if manifest["state"] is not None:
                state = checkpoint.training_state()
                own = state["agent"]
                worker.agent.restore(own["seats"][index] if seats > 1 else own)
                if not from_file:
                    checkpoint.restore_buffer(state, index, worker.buffer)
            worker.agent.advance(0.0)  # a run may have annealed the learning rate to nothing
            if not from_file:  # where a step is an update
                worker._reported_before = manifest["step"] - worker.buffer.ids.stop
        if logged is not None:
            worker.buffer.extend(
                logged.obs.reshape(-1, *tasks.shape), logged.action.reshape(-1, *demands.shape),
                logged.reward, terminated=np.ones(len(logged), bool), stream=0,
            )  # fmt: skip
        return worker


def _is_worker(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and bool(Checkpoint(folder).manifest.get("online"))


def _rows_beside(checkpoint: Checkpoint) -> Steps | None:
    """The rows of a run from a file, which its checkpoints do not hold."""
    path = checkpoint.folder.resolve().parent / BUFFER
    if path.is_file():
        return Buffer.load(path).steps()
    warnings.warn(
        f"{path} is missing, so this worker has none of the rows that it was trained on, and "
        "would learn from new reports alone.",
        stacklevel=3,
    )
    return None
