"""Keeping the episodes of an evaluation as a buffer."""

import copy
from pathlib import Path

from rlbuf.buffers import Buffer, Steps
from rlbuf.core.errors import InputError, flag

from ..saved import outputs
from ..saved.buffer_notes import notes_for, notes_in
from ..spec.model import Spec
from ..tasks.base import Problem


class Recording:
    def __init__(self, path: Path) -> None:
        if path.suffix != ".npz" or not path.parent.is_dir():
            raise InputError(f"{flag('record')} needs an .npz in a folder that exists, not {path}.")
        what = "an evaluation that rlbuf recorded"
        outputs.claim(path, what, lambda file: "recorded_from" in notes_in(file), "record")
        self.path, self._steps = path, list[Steps]()

    def add(self, steps: Steps) -> None:
        self._steps.append(copy.deepcopy(steps))

    def save(self, spec: Spec, problem: Problem, checkpoint: Path) -> None:
        buffer = Buffer(sum(map(len, self._steps)), gamma=spec.agent.settings.gamma)
        for steps in self._steps:
            buffer.extend(steps)
        spaces = problem.observation_space, problem.action_space
        buffer.notes = notes_for(spec, problem.facts, *spaces, recorded_from=str(checkpoint))
        buffer.save(self.path)
