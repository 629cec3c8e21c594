"""Keeping the episodes of an evaluation as a buffer."""

import copy
from pathlib import Path

from rlbuf.agents.spaces.tree import space_to_json
from rlbuf.buffers import Buffer, FormatError, Steps
from rlbuf.buffers.files.archive import Archive
from rlbuf.buffers.files.saving import STATE

from .. import outputs
from ..errors import InputError, flag
from ..spec.model import Spec
from ..tasks.base import Problem


def _is_recording(path: Path) -> bool:
    try:
        with Archive(path) as archive:
            return "recorded_from" in archive.json(STATE)["notes"]
    except (FormatError, KeyError):
        return False


class Recording:
    def __init__(self, path: Path) -> None:
        if path.suffix != ".npz" or not path.parent.is_dir():
            raise InputError(f"{flag('record')} needs an .npz in a folder that exists, not {path}.")
        outputs.claim(path, "an evaluation that rlbuf recorded", _is_recording, "record")
        self.path = path
        self._steps: list[Steps] = []

    def add(self, steps: Steps) -> None:
        self._steps.append(copy.deepcopy(steps))

    def save(self, spec: Spec, problem: Problem, checkpoint: Path) -> None:
        buffer = Buffer(sum(map(len, self._steps)), gamma=spec.agent.settings.gamma)
        for steps in self._steps:
            buffer.extend(steps)
        buffer.notes = {
            "env": spec.env.id,
            "agent": spec.agent.kind,
            "recorded_from": str(checkpoint),
            "env_fingerprint": problem.facts.get("env_fingerprint"),
            "action_space": space_to_json(problem.action_space),
        }
        if spec.frames is None:
            buffer.notes["observation_space"] = space_to_json(problem.observation_space)
        buffer.save(self.path)
