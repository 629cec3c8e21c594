"""The two kinds of recommender, which answer the same calls."""

from rlbuf.training.run.loader import Trained
from rlbuf.training.saved.checkpoints import Checkpoint

from ..task import LogTask
from .from_logs import LogServer
from .slates import SlateServer


def is_slate_policy(checkpoint: Checkpoint) -> bool:
    return str(checkpoint.source().get("env", "id")).startswith("rlbuf/SlateSession")


def server_of(trained: Trained) -> LogServer | SlateServer | None:
    if isinstance(trained.task, LogTask):
        return LogServer(trained.task.recommender(trained.team.policy), trained.team.members[0])
    return SlateServer(trained) if is_slate_policy(trained.checkpoint) else None
