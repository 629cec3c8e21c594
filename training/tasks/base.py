"""What a task is. This base has all of its rows from the start; `EnvTask` collects them."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from rlbuf.agents import Agent, Context
from rlbuf.agents.team import Team
from rlbuf.buffers import Batch, Buffer, Steps, Window
from rlbuf.buffers.views import View
from rlbuf.core.data import Array, Nested, State, leaves
from rlbuf.core.errors import InputError, RunError, bad_setting, blaming, set_option
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Player
from rlbuf.envs.collect.episodes import Purpose as Purpose
from rlbuf.envs.collect.playing import Sampling
from rlbuf.envs.fields import fields_of

from ..saved.checkpoints import Checkpoint, Served
from ..schedules.base import PACING, Schedule
from ..schedules.sources import acquaint
from ..seeding import Draws, generator
from ..spec.model import Changes, Spec, TaskPart
from .evaluator import Evaluator
from .feed import Feed
from .problem import LOOKUP
from .problem import Problem as Problem
from .problem import Score as Score

_LOGGED = ("info", "episode", "loss", "train", "buffer")
_OF_EPISODES = ("mean_return", "success_rate", "mean_length", "std_return")
_OWN_CASES = {"eval.episodes": "on this task"}
RANKING_ONLY = dict.fromkeys(("eval.k", "eval.max_cases"), "on this task")
ON_A_FILE = dict.fromkeys(
    ("train.steps", *PACING, "buffer.capacity", "buffer.propensities"),
    "on a file. train.updates sets the length",
)


class Task(TaskPart):
    """A subclass defines `open`, `rows` and `score`. Its `Settings` are the spec's `data`."""

    role = "task"
    unused: ClassVar[Mapping[str, str]] = ON_A_FILE | RANKING_ONLY | _OWN_CASES
    metrics: ClassVar[tuple[str, ...]] = _OF_EPISODES
    """The figures of a score that `eval.metric` may name. The first is the default."""
    table_prefix: ClassVar[str] = LOOKUP
    always_validates: ClassVar[bool] = False
    """Whether to score the validation cases even where there is only one evaluation."""
    validation_share: ClassVar[float | None] = None
    """`eval.share`, for a spec that does not say when to validate."""
    env_evaluator: Evaluator | None = None
    """Once it is open, if an env gives the score."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.settings = spec, spec.task.settings
        self._resources = contextlib.ExitStack()

    @classmethod
    def takes(cls, path: Path) -> bool:
        """Whether it is the task for this `data.path`, where no `data.kind` is given."""
        return False

    @classmethod
    def recognizes(cls, columns: list[str]) -> bool:
        """Whether a table that it takes is surely its own. If not, it may be a table of steps."""
        return True

    @classmethod
    def implied(cls, spec: Spec) -> Changes:
        agent, path = spec.agent, spec.task.values().get("path")
        return metric_of(spec, cls.metrics) | {
            "agent": agent.with_defaults(**agent.settings.on_file),
            "subject": os.path.basename(str(path or spec.task.kind)),
        }

    # What a subclass defines

    def open(self, saved: Problem | None) -> Problem:
        """Read the data. `saved` is the checkpoint's, when a run is resumed or scored."""
        raise NotImplementedError(f"{type(self).__name__} must define open()")

    def rows(self) -> Steps:
        raise NotImplementedError(f"{type(self).__name__} must define rows()")

    def score(self, policy: Player, purpose: Purpose) -> Score:
        """On the validation or the test cases. It must hold the first of `metrics`, or be empty.

        A validation's `by_case`, `{metric: [each case's value]}`, shows how noisy its means are.
        """
        return {}

    @property
    def no_score(self) -> str | None:
        """What to do about it, if `score` will be empty."""
        if not self.spec.eval.episodes and "eval.episodes" not in self.unused:
            return "Set eval.episodes above 0"
        return "Give the task a score method" if type(self).score is Task.score else None

    # Making the parts

    def context(self, context: Context, problem: Problem) -> Context:
        """What to tell an agent besides its spaces, from the problem alone."""
        return replace(context, lookups=problem.lookups)

    def some_observations(self) -> Nested | None:
        """With an axis of rows, to show their scale. None, if there are none to be had."""
        return None

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        steps = self.rows()
        with blaming("data", ValueError, MemoryError):
            buffer = buffer_for_file(self.spec, len(steps), near)
            buffer.extend(steps)
            _check_rows(buffer.get(buffer.ids) if self.spec.frames else buffer.steps(), agent)
        acquaint(agent, buffer)
        return buffer

    def start(self, team: Team, schedules: Sequence[Schedule]) -> Feed:
        return Feed(team, schedules)

    def wrappers(self) -> State:
        """The record of its env's wrappers as they are now, which a policy's checkpoint keeps."""
        return self.env_evaluator.wrappers if self.env_evaluator else {}

    # Going on from a checkpoint

    def check_same(self, checkpoint: Checkpoint, problem: Problem) -> None:
        """Refuse if this is not the problem that the checkpoint was trained on."""
        saved, now = checkpoint.manifest.get("data", {}), problem.facts.get("data", {})
        if str(saved.get("fingerprint")) != str(now.get("fingerprint")):
            raise other_data(self, checkpoint)

    def inherited(self, checkpoint: Checkpoint, problem: Problem) -> dict[str, Array] | None:
        """The weights that `train.init_from` gives, if any. Raises `ValueError` if it cannot."""
        weights = checkpoint.weights()
        for name, table in problem.tables.items():
            if not np.array_equal(weights.get(name, ()), table):
                raise ValueError("its ids or their vectors come from other data")
        return {name: own for name, own in weights.items() if name not in problem.tables}

    def reopen(self, checkpoint: Checkpoint, saved: Problem) -> Score:
        """Get ready to `score` a checkpoint. Returns what to say of the task beside the score."""
        self.check_same(checkpoint, self.open(saved))
        return {"data": self.spec.subject}

    def estimate(self, team: Team, problem: Problem, path: Path) -> Score:
        """For a task whose files are not steps: what `rlbuf estimate` prints. It is not opened."""
        raise NotImplementedError

    def to_serve(self, best: Checkpoint, score: Score) -> Served | None:
        """As a run ends: what its checkpoints are to serve, if not the weights that were scored."""
        return None

    def close(self) -> None:
        self._resources.close()


def task_of(spec: Spec) -> Task:
    assert issubclass(spec.task.part, Task)
    return spec.task.part(spec)


def metric_of(spec: Spec, metrics: Sequence[str]) -> Changes:
    """`eval.metric`, as one of these or a logged figure; and what must be logged for it."""
    metric = spec.eval.metric.removeprefix("eval/") if spec.gives("eval.metric") else metrics[0]
    if metric not in metrics and metric.partition("/")[0] not in _LOGGED:
        problem = f" must be {' or '.join(metrics)} in this run, not {metric}."
        raise bad_setting("eval.metric", f"{problem} Or name a logged figure, such as info/KEY.")
    if (key := metric.removeprefix("info/")) != metric and key not in spec.log.info:
        return {"eval.metric": metric, "log.info": [*spec.log.info, key]}
    return {"eval.metric": metric}


def other_data(task: Task, checkpoint: Checkpoint) -> InputError:
    moved = (set_option(f"data.{name}=FILE") for name in task.settings.paths[:1])
    return InputError(
        f"the data is not what {checkpoint.folder} was trained on: the file's contents, the "
        "seed, a data setting or a preparation step has changed."
        + "".join(f" If the file has moved, add {option}." for option in moved)
    )


def new_buffer(
    spec: Spec, capacity: int, near: Path, seat: int = 0, view: View | None = None
) -> Buffer:
    """Empty, and as the spec describes it. A memory map goes on the disk of `near`."""
    if memory := spec.memory:
        view = Window(memory.length, memory.burn_in, stored_state=spec.collects)
    return Buffer(
        capacity, spec.sampler.make(), spec.buffer.n_step, spec.agent.settings.gamma,
        generator(spec.seed, Draws.BUFFER, seat), view=spec.view.make() if spec.view else view,
        storage=spec.buffer.storage,
        directory=next(filter(os.path.isdir, (near, *near.absolute().parents))),
    )  # fmt: skip


def buffer_for_file(spec: Spec, rows: int, near: Path, view: View | None = None) -> Buffer:
    if spec.gives("buffer.capacity") and spec.buffer.capacity < rows:
        raise bad_setting(
            "buffer.capacity",
            f" is {spec.buffer.capacity:,}, which would drop some of the file's {rows:,} rows. "
            "Remove it: the buffer is sized to the file.",
        )
    return new_buffer(spec, rows, near, view=view)


def _check_rows(steps: Steps | Batch, agent: Agent) -> None:
    fields = {"obs": fields_of(agent.observations.space, "obs")}
    fields["action"] = fields_of(agent.actions.space, "action")
    wanted = {name: field.shape for name, field in leaves(fields)}
    found = {name: part.shape[1:] for name, part in leaves({n: getattr(steps, n) for n in fields})}
    if wanted != found:
        raise ValueError(f"the task's spaces have the shapes {wanted}, but its rows have {found}")
    codes = agent.actions.encode(steps.action)
    clipped = agent.actions.encode(agent.actions.decode(codes))
    if outside := np.count_nonzero(~np.isclose(clipped, codes, atol=1e-4).all(1)):
        note(f"{outside:,} rows have actions outside the task's action space.")


@contextlib.contextmanager
def judged(team: Team, spec: Spec, purpose: Purpose = Purpose.TEST) -> Iterator[Player]:
    """The policy to score. If it samples, its draws are the evaluation's, and not training's."""
    if not (team.samples if spec.eval.stochastic == "auto" else spec.eval.stochastic):
        yield team.policy
        return
    draws = Draws.TEST_SAMPLES if purpose is Purpose.TEST else Draws.VALIDATION_SAMPLES
    with contextlib.ExitStack() as stack:
        for seat, agent in enumerate(team.members):
            bits = agent.rng.bit_generator
            stack.callback(setattr, bits, "state", bits.state)
            bits.state = generator(spec.seed, draws, seat).bit_generator.state
        yield Sampling(team.policy)


def scored(task: Task, team: Team, purpose: Purpose) -> Score:
    """The task's score, as JSON can hold it."""
    if task.env_evaluator:
        task.env_evaluator.wrappers = team.wrappers or task.wrappers()
    with judged(team, task.spec, purpose) as policy:
        found = task.score(policy, purpose)
    score: Score = json.loads(json.dumps(found, default=lambda x: x.tolist()))
    if score and task.metrics[0] not in score:
        raise RunError(
            f"the task's score has {', '.join(score)}, and not {task.metrics[0]}. "
            "List its figures in the task's `metrics`."
        )
    return score
