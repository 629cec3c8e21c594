"""Where a run under way takes its steps from."""

from collections.abc import Callable, Sequence
from typing import ClassVar, TypeAlias

from rlbuf.agents.team import Team
from rlbuf.buffers import Buffer, Steps
from rlbuf.buffers.files import loader, saver
from rlbuf.core.data import Array, State
from rlbuf.core.data.calls import Calls, Unbound
from rlbuf.envs.collect.episodes import Episode
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.stretch import Stretch

from ..saved.checkpoints import Checkpoint
from ..schedules.base import Schedule

Collected: TypeAlias = tuple[Steps | None, Sequence[Episode]]


class Feed:
    """This one brings no rows, as the buffer has them all. `EnvTask` is one that collects."""

    stores_late: ClassVar[bool] = False
    """Whether `collect` may be called again before the rows that it gave are in the buffer."""
    stride = 1
    """The steps that one `collect` takes."""
    told_share = 1.0
    """Of the episodes that end, those that `collect` tells of."""
    growing_buffers: Sequence[Buffer] = ()
    """Those whose rows a checkpoint must hold, as they cannot be read again."""

    def __init__(self, team: Team, schedules: Sequence[Schedule]) -> None:
        """There is a schedule for each seat, which holds its agent and its buffer."""
        self.team, self.schedules = team, schedules

    def is_starting(self) -> bool:
        """Asked until it is false, before the run's clock starts. It may wait a moment."""
        return False

    def collect(self, step: int) -> Collected | None:
        """New rows and the episodes that they ended, or None if they are not there yet."""
        return None, ()

    def can_stretch(self, step: int) -> bool:
        """Whether this is a time to try `stretch`."""
        return False

    def stretch(self, after: Callable[[Calls, Steps, Array], None]) -> Stretch:
        """What takes many steps in one call. Raises `Unbound` if they need Python."""
        raise Unbound

    @property
    def scores_apart(self) -> bool:
        """Whether scoring leaves training alone, so that a run may validate unasked."""
        return True

    @property
    def open_envs(self) -> Group | None:
        """Those that it steps here, while they are open."""
        return None

    def start_again(self) -> None:
        """Before its first step: reset its envs once more."""

    def figures(self) -> dict[str, float]:
        """Its own metrics, since the last call."""
        return {}

    def settle_weights(self) -> None:
        """The run has ended, and is about to be scored."""

    def finish(self) -> None:
        """Collecting is over for now, so let go of what scoring may need."""

    def state(self) -> State:
        return {"buffer": saver.state_of(self.schedules[0].buffer) | {"view": None}}

    def restore(self, checkpoint: Checkpoint, state: State) -> None:
        loader.restore_state(self.schedules[0].buffer, state["buffer"])
