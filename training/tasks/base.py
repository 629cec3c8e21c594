"""What a task is. This base has all of its rows from the start; `EnvTask` collects them."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from rlbuf.agents import Agent, Context
from rlbuf.agents.spaces.tree import Space, space_from_json, space_to_json
from rlbuf.agents.team import Team
from rlbuf.buffers import Batch, Buffer, Steps
from rlbuf.buffers.files import loader, saving
from rlbuf.buffers.views import Sequence as SequenceView
from rlbuf.buffers.views import View
from rlbuf.buffers.window import Window
from rlbuf.core.data import Array, Nested, State, leaves
from rlbuf.core.errors import InputError, RunError, bad_setting, blaming, set_option
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Episode, Policy
from rlbuf.envs.collect.episodes import Purpose as Purpose
from rlbuf.envs.collect.group import fields_of
from rlbuf.envs.collect.playing import Sampling

from ..saved.checkpoints import Checkpoint
from ..schedules.base import PACING, Learner
from ..seeding import Draws, generator
from ..spec.model import Spec, SpecPart

Score: TypeAlias = dict[str, Any]
"""What `rlbuf eval --json` prints. Its numbers are logged under `eval/`."""
Collected: TypeAlias = tuple[Steps | None, Sequence[Episode]]

LOOKUP = "lookup."
_RUNS_OWN = (
    "kind",
    "format",
    "sha256",
    "weights",
    "state",
    "segments",
    "places",
    "observation_space",
    "action_space",
)
_LOGGED = ("info", "episode", "loss", "train", "buffer")
RANKING_ONLY = dict.fromkeys(("eval.k", "eval.max_cases"), "on this task")
ON_A_FILE = dict.fromkeys(
    ("train.steps", *PACING, "buffer.capacity", "buffer.propensities"),
    "on a file. train.updates sets the length",
)


@dataclass(frozen=True)
class Problem:
    """What agents are made from. A checkpoint keeps it, so that a policy needs no env or data."""

    observation_space: Space
    action_space: Space
    seats: int = 1
    """With several, both spaces are tuples with a part for each."""
    tables: Mapping[str, Array] = field(default_factory=dict)
    """Saved beside the weights. Each name starts with the task's `table_prefix`."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """JSON, saved in the manifest. `data.fingerprint` ties a checkpoint to its rows."""

    @property
    def lookups(self) -> dict[str, Array]:
        return {n.removeprefix(LOOKUP): t for n, t in self.tables.items() if n.startswith(LOOKUP)}

    @property
    def carries_wrappers(self) -> bool:
        return bool(self.facts.get("wrappers", {}).get("carries"))

    def to_json(self) -> dict[str, object]:
        names = ("observation_space", "action_space")
        return {
            "seats": self.seats,
            **{n: space_to_json(getattr(self, n)) for n in names},
            **self.facts,
        }

    @classmethod
    def saved_in(cls, checkpoint: Checkpoint, prefix: str = LOOKUP) -> Self:
        tables = {n: array for n, array in checkpoint.weights().items() if n.startswith(prefix)}
        manifest = checkpoint.manifest
        with checkpoint.interpreting():
            seen, taken = (
                space_from_json(manifest[f"{n}_space"]) for n in ("observation", "action")
            )
        facts = {name: part for name, part in manifest.items() if name not in _RUNS_OWN}
        return cls(seen, taken, manifest["seats"], tables, facts)


class Task(SpecPart):
    """A subclass defines `open`, `rows` and `score`. Its `Settings` are the spec's `data`."""

    role = "task"
    unused: ClassVar[Mapping[str, str]] = (
        ON_A_FILE | RANKING_ONLY | {"eval.episodes": "on this task"}
    )
    metrics: ClassVar[tuple[str, ...]] = (
        "mean_return",
        "success_rate",
        "mean_length",
        "std_return",
    )
    """The figures of a score that `eval.metric` may name. The first is the default."""
    table_prefix: ClassVar[str] = LOOKUP
    always_validates: ClassVar[bool] = False
    """Whether to score the validation cases even where there is only one evaluation."""
    used_through: ClassVar[str] = ""
    """If `load_policy` cannot serve it: what its checkpoint is, and what to use instead."""
    stores_late: ClassVar[bool] = False
    """Whether `collect` may be called again before the rows that it gave are in the buffer."""
    stride = 1
    """The steps that one `collect` takes."""
    scored_wrappers: State | None = None
    """In `score`: the policy's own record of `wrappers`, if it comes from a checkpoint."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.settings = spec, spec.task.settings
        self.resources = contextlib.ExitStack()
        """Closed with the task."""

    @classmethod
    def takes(cls, path: Path) -> bool:
        """Whether it is the task for this `data.path`, where no `data.kind` is given."""
        return False

    @classmethod
    def recognizes(cls, columns: list[str]) -> bool:
        """Whether a table that it takes is surely its own. If not, it may be a table of steps."""
        return True

    @classmethod
    def check(cls, spec: Spec) -> None:
        if "metric" not in spec.eval.model_fields_set:
            spec.eval.metric = cls.metrics[0]
        metric = spec.eval.metric = spec.eval.metric.removeprefix("eval/")  # validation's, always
        if metric not in cls.metrics and metric.partition("/")[0] not in _LOGGED:
            choices = " or ".join(cls.metrics)
            raise bad_setting(
                "eval.metric",
                f" must be {choices} in this run, not {metric}. Or name a logged figure, such as "
                "info/KEY.",
            )
        if (key := metric.removeprefix("info/")) != metric and key not in spec.log.info:
            spec.log.info = [*spec.log.info, key]
        if spec.memory and spec.view:
            raise bad_setting(
                "buffer.view",
                f": agent.memory reads rows as sequences, so it cannot take {spec.view.kind} too.",
            )
        if spec.has_data:
            spec.agent = spec.agent.with_defaults(**spec.agent.settings.on_file)
        if spec.buffer.demonstrations and (spec.has_data or spec.schedule.kind == "rollouts"):
            raise bad_setting(
                "buffer.demonstrations",
                " go beside an env's rows in a replay buffer, as with dqn, sac and td3. For ppo, "
                "train bc on them and name its run in train.init_from.",
            )
        spec.subject = os.path.basename(str(spec.task.get("path") or spec.task.kind))

    # What a subclass defines

    def open(self, saved: Problem | None) -> Problem:
        """Read the data. `saved` is the checkpoint's, when a run is resumed or scored."""
        raise NotImplementedError(f"{type(self).__name__} must define open()")

    def rows(self) -> Steps:
        raise NotImplementedError(f"{type(self).__name__} must define rows()")

    def score(self, policy: Policy, purpose: Purpose) -> Score:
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

    def new_buffer(
        self, capacity: int, near: Path, seat: int = 0, view: View | None = None
    ) -> Buffer:
        """Empty, and as the spec describes it. A memory map goes on the disk of `near`."""
        spec = self.spec
        if (
            spec.has_data
            and "capacity" in spec.buffer.model_fields_set
            and spec.buffer.capacity < capacity
        ):
            raise bad_setting(
                "buffer.capacity",
                f" is {spec.buffer.capacity:,}, which would drop some of the file's {capacity:,} "
                "rows. Remove it: the buffer is sized to the file.",
            )
        if memory := spec.memory:
            view = Window(memory.length, memory.burn_in, stored_state=not spec.has_data)
        return Buffer(
            capacity, spec.sampler.part(**spec.sampler.values()), spec.buffer.n_step,
            spec.agent.settings.gamma, generator(spec.seed, Draws.BUFFER, seat),
            view=spec.view.part(**spec.view.values()) if spec.view else view,
            storage=spec.buffer.storage,
            directory=next(filter(os.path.isdir, (near, *near.absolute().parents))),
        )  # fmt: skip

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        steps = self.rows()
        with blaming("data", ValueError, MemoryError):
            buffer = self.new_buffer(len(steps), near)
            buffer.extend(steps)
            _check_rows(buffer.get(buffer.ids) if self.spec.frames else buffer.steps(), agent)
        acquaint(agent, buffer)
        return buffer

    # During a run

    def start(self, team: Team, learners: Sequence[Learner]) -> None:
        self.team, self.learners = team, learners

    def is_starting(self) -> bool:
        """Asked until it is false, before the run's clock starts. It may wait a moment."""
        return False

    def collect(self, step: int) -> Collected | None:
        """New rows and the episodes that they ended, or None if they are not there yet."""
        return None, ()

    def collect_until(self, step: int, stop: int, deadline: float) -> Iterable[Collected | None]:
        """With `stores_late`: one `collect` or more, up to a step and a `time.perf_counter`."""
        return [self.collect(step)]

    @property
    def scores_apart(self) -> bool:
        """Whether scoring leaves training alone, so that a run may validate unasked."""
        return True

    def figures(self) -> dict[str, float]:
        """Its own metrics, since the last call."""
        return {}

    def wrappers(self) -> State:
        """The record of its env's wrappers as they are now, which a policy's checkpoint keeps."""
        return {}

    def finish(self) -> None:
        """Collecting is over for now, so let go of what scoring may need."""

    @property
    def growing_buffers(self) -> list[Buffer]:
        """Those whose rows a checkpoint must hold, as they cannot be read again."""
        return []

    def state(self) -> State:
        return {"buffer": saving.state_of(self.learners[0].buffer) | {"view": None}}

    def restore(self, checkpoint: Checkpoint, state: State) -> None:
        with checkpoint.interpreting():
            loader.restore_state(self.learners[0].buffer, state["buffer"])

    # Going on from a checkpoint

    def check_same(self, checkpoint: Checkpoint, problem: Problem) -> None:
        """Refuse if this is not the problem that the checkpoint was trained on."""
        saved, now = (
            str(facts.get("data", {}).get("fingerprint"))
            for facts in (checkpoint.manifest, problem.facts)
        )
        if saved != now:
            raise self.other_data(checkpoint)

    def inherited(self, checkpoint: Checkpoint, problem: Problem) -> dict[str, Array]:
        """The weights that `train.init_from` gives a new run. Raises `ValueError` if it cannot."""
        weights = checkpoint.weights()
        for name, table in problem.tables.items():
            if not np.array_equal(weights.get(name, ()), table):
                raise ValueError("its ids or their vectors come from other data")
        return {name: own for name, own in weights.items() if name not in problem.tables}

    def other_data(self, checkpoint: Checkpoint) -> InputError:
        moved = (set_option(f"data.{name}=FILE") for name in self.settings.paths[:1])
        return InputError(
            f"the data is not what {checkpoint.folder} was trained on: the file's contents, the "
            "seed, a data setting or a preparation step has changed."
            + "".join(f" If the file has moved, add {option}." for option in moved)
        )

    def reopen(self, checkpoint: Checkpoint, saved: Problem) -> Score:
        """Get ready to `score` a checkpoint. Returns what to say of the task beside the score."""
        self.check_same(checkpoint, self.open(saved))
        return {"data": self.spec.subject}

    def estimate(self, team: Team, problem: Problem, path: Path) -> Score:
        """For a task whose files are not steps: what `rlbuf estimate` prints. It is not opened."""
        raise NotImplementedError

    def close(self) -> None:
        self.resources.close()


def task_of(spec: Spec) -> Task:
    assert issubclass(spec.task.part, Task)
    return spec.task.part(spec)


def acquaint(agent: Agent, buffer: Buffer) -> None:
    """Show an agent rows that it did not collect, for the statistics that it keeps."""
    view = buffer.view
    buffer.view = View() if isinstance(view, SequenceView) else view
    for start in range(0, len(buffer), 4096):
        agent.acquaint(buffer.get(buffer.ids[start : start + 4096]))
    buffer.view = view


def _check_rows(steps: Steps | Batch, agent: Agent) -> None:
    spaces = {"obs": agent.observations.space, "action": agent.actions.space}
    wanted = {
        name: part.shape for name, part in leaves({n: fields_of(s, n) for n, s in spaces.items()})
    }
    found = {name: part.shape[1:] for name, part in leaves({n: getattr(steps, n) for n in spaces})}
    if wanted != found:
        raise ValueError(f"the task's spaces have the shapes {wanted}, but its rows have {found}")
    codes = agent.actions.encode(steps.action)
    if outside := np.count_nonzero(
        ~np.isclose(agent.actions.encode(agent.actions.decode(codes)), codes, atol=1e-4).all(1)
    ):
        note(f"{outside:,} rows have actions outside the task's action space.")


@contextlib.contextmanager
def judged(team: Team, spec: Spec, purpose: Purpose = Purpose.TEST) -> Iterator[Policy]:
    """The policy to score. If it samples, its draws are the evaluation's, and not training's."""
    if not spec.eval.stochastic:
        yield team.policy
        return
    draws = Draws.TEST_SAMPLES if purpose is Purpose.TEST else Draws.VALIDATION_SAMPLES
    states = [agent.rng.bit_generator.state for agent in team.members]
    for seat, agent in enumerate(team.members):
        agent.rng.bit_generator.state = generator(spec.seed, draws, seat).bit_generator.state
    try:
        yield Sampling(team.policy)
    finally:
        for agent, state in zip(team.members, states, strict=True):
            agent.rng.bit_generator.state = state


def scored(task: Task, team: Team, purpose: Purpose) -> Score:
    """The task's score, as JSON can hold it."""
    task.scored_wrappers = team.wrappers
    with judged(team, task.spec, purpose) as policy:
        score: Score = json.loads(
            json.dumps(task.score(policy, purpose), default=lambda x: x.tolist())
        )
    if score and task.metrics[0] not in score:
        raise RunError(
            f"the task's score has {', '.join(score)}, and not {task.metrics[0]}. "
            "List its figures in the task's `metrics`."
        )
    return score
