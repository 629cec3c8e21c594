"""Settings that a run takes from the weights that it goes on from, rather than from defaults."""

import contextlib
from pathlib import Path

from rlbuf.agents.ddpg_worker import ADDED_SETTINGS, WorkerSettings

from ..errors import InputError
from ..registry import entries
from ..run.checkpoints import Checkpoint
from .draft import Draft
from .model import Spec


def inherit_settings(spec: Spec, draft: Draft) -> None:
    """A checkpoint spells out every setting of its day, so one that it lacks came later."""
    if not issubclass(entries("agent")[spec.agent["kind"]].settings, WorkerSettings):
        return
    unset = [name for name in ADDED_SETTINGS if draft.get("agent", name) is None]
    if draft.is_saved:
        spec.agent |= {name: ADDED_SETTINGS[name] for name in unset}
    elif spec.train.init_from is not None:
        with contextlib.suppress(InputError):  # which is reported when the weights are read
            trained = ADDED_SETTINGS | Checkpoint(Path(spec.train.init_from)).draft().get("agent")
            spec.agent |= {name: trained[name] for name in unset}
