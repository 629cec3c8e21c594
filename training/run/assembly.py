"""Making a run's parts from its spec, with nothing written."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rlbuf.agents.base import why_torch
from rlbuf.agents.team import Team
from rlbuf.core.errors import bad_setting
from rlbuf.core.extras import require
from rlbuf.core.notes import note
from rlbuf.readers.steps.spaces import refuse_text_actions

from ..saved.checkpoints import Checkpoint
from ..schedules.base import Schedule, schedule_of
from ..schedules.warm_start import is_from_clone, take_policy
from ..seeding import configured, let_torch_use
from ..spec.model import Spec
from ..tasks.base import Problem, Task, task_of
from ..tasks.feed import Feed
from ..tracking.services import SERVICES
from .settle import settle
from .teams import make_team
from .unused_settings import note_idle_with


@contextlib.contextmanager
def assembled(
    spec: Spec,
    near: Path,
    make_task: Callable[[Spec], Task] = task_of,
    checkpoint: Checkpoint | None = None,
) -> Iterator[tuple[Task, Problem, Feed]]:
    """The task, started with its schedules, in a process that is set up as the spec wants."""
    for name in ("tensorboard", *SERVICES):
        if getattr(spec.log, name):
            require(name, name, f"log.{name}")
    with (
        configured(spec.seed, spec.train.threads),
        contextlib.closing(make_task(spec)) as task,
    ):
        problem = task.open(Problem.saved_in(checkpoint, task.table_prefix) if checkpoint else None)
        if checkpoint is not None:
            task.check_same(checkpoint, problem)
        spec = settle(task, problem)
        team = make_team(task, problem)
        if why_torch(*team.members) or (checkpoint and checkpoint.manifest["why_torch"]):
            let_torch_use(spec.train.threads)
        if spec.train.backend == "compiled" and (reason := why_torch(team.members[0])):
            raise bad_setting("train.backend", f" is compiled, and {reason}. Use auto.")
        for guess in team.members[0].observations.guesses:
            note(f"{guess} agent.channels, first or last, settles it.")
        note_idle_with(team.members[0], spec)
        schedules = [
            schedule_of(spec)(spec, agent, task.make_buffer(agent, seat, near))
            for seat, agent in enumerate(team.members)
        ]
        if checkpoint is None and spec.train.init_from is not None:
            _take_weights(task, team, schedules, problem, Path(spec.train.init_from))
        yield task, problem, task.start(team, schedules)


def _take_weights(
    task: Task, team: Team, schedules: Sequence[Schedule], problem: Problem, path: Path
) -> None:
    cause = ""
    try:
        checkpoint = Checkpoint.best_of(path)
        if (weights := task.inherited(checkpoint, problem)) is None:
            return
        if task.spec.env.id:
            refuse_text_actions(checkpoint.manifest.get("data", {}), task.spec.env.id)
        if is_from_clone(task.spec, checkpoint):
            for schedule in schedules:
                take_policy(task.spec, schedule.agent, schedule.buffer, checkpoint)
        else:
            theirs, ours = checkpoint.source().get("agent", "kind"), task.spec.agent.kind
            cause = f"it holds {theirs}, whose networks do not fit {ours}: " * (theirs != ours)
            team.load_weights(weights)
    except ValueError as error:
        raise bad_setting("train.init_from", f": {cause}{str(error).rstrip('.')}.") from None
