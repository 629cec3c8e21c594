"""One fit going on from another: an update from an earlier run, and the refit on every row."""

from pathlib import Path
from typing import Any

from rlbuf.agents.team import Team
from rlbuf.core.notes import hearing_notes
from rlbuf.core.progress import report
from rlbuf.training.run.assembly import assembled
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.spec.model import Changes, Spec
from rlbuf.training.tasks.base import Problem, Task

from .logs.histories import Histories
from .settings import LogTaskSettings

REFIT_SHARE, FEWEST_REFITS = 1 / 3, 25
_SHAPING = ("embedding_size", "frame_size", "max_history")
_SPLITTING = ("split", "held_out", "seed")
_MEANING = ("positive", "reward", "events", "repeats", "min_history", "min_context")


def _data_of(checkpoint: Checkpoint) -> dict[str, Any]:
    values = checkpoint.source().values
    data = dict(values.get("data") or {})
    return data | {"seed": values["seed"] if data.get("seed") is None else data["seed"]}


def taken_over(spec: Spec, earlier: Checkpoint) -> Changes:
    """Unless its spec says, an update has the earlier run's shapes and meanings, and its split."""
    data = _data_of(earlier)
    if "split" not in data:
        return {}
    names = _SHAPING + _SPLITTING * (data["split"] != "none") + _MEANING * (not data["as_is"])
    unsaid = (name for name in names if not spec.gives(f"data.{name}"))
    split = spec.task.values()["split"] if spec.gives("data.split") else data["split"]
    idle = {"users": (), "time": ("seed",)}.get(str(split), ("seed", "held_out"))
    return {f"data.{name}": data[name] for name in unsaid if name not in idle}


def may_have_seen(earlier: Checkpoint, data: LogTaskSettings, seed: int, now: Histories) -> bool:
    """Whether it may have learned from rows that are now held out.

    Unless users are held out, it has not only if the log has just gained later rows.
    """
    theirs, ours, facts = (
        _data_of(earlier),
        data.model_dump() | {"seed": seed},
        earlier.manifest["data"],
    )
    if data.split == "users":
        alike, is_moved = ["seed"], data.as_is
    else:
        alike, end = ["positive", "duplicates"] * (data.split != "time"), facts.get("end")
        is_moved = end is None or now.end is None or now.rows_until(end) != facts["rows"]
    is_wider = data.split != "leave_one_out" and data.held_out > theirs["held_out"]
    return is_wider or is_moved or any(theirs.get(n) != ours[n] for n in ("split", "as_is", *alike))


def refit(spec: Spec, best: Checkpoint) -> tuple[Task, Problem, Team]:
    """On every row, for a part of the updates that the scored fit took.

    An update goes on from what the earlier run served, which knows its held-out rows already.
    """
    done, start = best.manifest["step"], spec.train.init_from
    updates = max(min(done, FEWEST_REFITS), round(done * REFIT_SHARE), 1)
    changes = {"data.split": "none", "train.updates": updates, "train.patience": None}
    changes |= {"train.restore_best": False, "train.keep": None, "train.stop_at": None}
    changes["train.init_from"] = start if start and Path(start).exists() else str(best.folder)
    with (
        hearing_notes(lambda text: None),  # they were said of the scored fit
        assembled(spec.changed(changes), best.folder) as (task, problem, feed),
    ):
        (schedule,) = feed.schedules
        for step in range(updates):
            report("refitting", step / updates)
            schedule.agent.advance(step / updates)
            for batch in schedule.batches(step, step + 1):
                schedule.feed_back(batch, schedule.agent.learn(batch))
    return task, problem, feed.team
