"""What an agent can take. It says so once, and nobody asks which class it is."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Abilities:
    actions: Literal["any", "continuous", "discrete"] = "any"
    """Continuous ones must have bounds, and include boxes of integers."""
    masks: bool = True
    memory: bool = True
    schedule: str = "replay"
    """The name of the one that it learns by, where rows come from envs."""
    normalized: bool = False
    """Whether `env.normalize: auto` may rescale what it sees. A rule may count on raw values."""
    sequences: bool = False
    """Whether it takes the sequence view, in place of single transitions."""
    cloning: bool = False
    """Whether its update calls `with_cloning`."""
    logs: bool = False
    """Whether it can learn from a log of users and items."""
    needs_rewards: bool = False
    values: bool = True
    """Whether it learns from what its actions earn, so that its errors are those of values."""
    head_start: bool = False
    """Whether it can unlearn an early bias of priorities. An actor may stick where that led it."""
    stochastic: bool | None = False
    """Whether it explores by sampling what it has learned. None leaves that to its `act`."""
    propensities: bool = True
    """Whether its actions are those of its `act`, and so have known chances."""
    scores_samples: bool = False
    """Whether `prepare` scores each unclipped sample, and only then counts the observations."""
    self_imitation: bool = False
    """Whether it has that setting, and `returns` for the rows of its best episodes."""
    steady: bool = False
    """Whether a compiled loop may stand in for its Python, as `learn` only replays tapes."""

    @property
    def on_policy(self) -> bool:
        return self.schedule == "rollouts"

    @property
    def offline(self) -> bool:
        return self.schedule == "offline"

    @property
    def clones_by_act(self) -> bool:
        """Whether a `Cloner` can teach it: its actions follow its `act`, on single rows."""
        return self.propensities and not self.sequences

    @property
    def integers_as_choices(self) -> bool:
        return self.actions != "continuous"
