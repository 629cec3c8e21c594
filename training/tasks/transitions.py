"""The task of learning from a file of transitions: a saved buffer, ours or another library's."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from rlbuf.agents import Agent
from rlbuf.buffers import Buffer, FormatError
from rlbuf.buffers.data import MASK, leaves
from rlbuf.buffers.data.notes import note
from rlbuf.buffers.files import loading
from rlbuf.buffers.files.archive import Archive
from rlbuf.buffers.files.foreign import ForeignRows
from rlbuf.buffers.files.opening import caveats, open_rows
from rlbuf.envs.collect.episodes import Policy, Purpose
from rlbuf.envs.errors import EnvError

from ..digests import digest_of
from ..errors import bad_setting, blaming
from ..saved.checkpoints import Checkpoint
from ..saved.directory import BUFFER
from ..spec.model import Spec, choose
from ..spec.sections import Mapped, Section
from . import minari_files
from .base import LOOKUP, ON_A_FILE, RANKING_ONLY, Problem, Score, Task, acquaint
from .evaluator import Evaluator
from .file_spaces import amounts_of, check_actions, spaces_of
from .groups import env_factory, open_group
from .hindsight import complete_view


class FileSettings(Section):
    paths: ClassVar[tuple[str, ...]] = ("path",)

    path: str = Field(description="The file to learn from. `data: PATH` is short for this.")
    map: dict[str, str] = Field({}, description="For another library's .npz: `{role: array}`.")


@contextlib.contextmanager
def reading(setting: str = "data.path") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise bad_setting(setting, f": cannot read {error.filename}: {error.strerror}.") from None


def _file_in(path: Path) -> Path:
    return path / BUFFER if os.path.isfile(path / BUFFER) else minari_files.find(path) or path


class Transitions(Task):
    """A saved buffer: an .npz, a run directory or a Minari dataset. An env may score the policy."""

    kind = "transitions"
    Settings = FileSettings
    settings: FileSettings
    unused = ON_A_FILE | RANKING_ONLY
    evaluator: Evaluator | None = None

    @classmethod
    def takes(cls, path: Path) -> bool:
        file = _file_in(path)
        return file.suffix.lower() == ".npz" or file.parts[-2:] == ("data", minari_files.METADATA)

    @classmethod
    def check(cls, spec: Spec) -> None:
        super().check(spec)
        settings = spec.task.settings
        assert isinstance(settings, FileSettings)
        file = _file_in(Path(settings.path))
        settings.path = str(file)
        spec.subject = file.parts[-3] if file.name == minari_files.METADATA else file.name

    def open(self, saved: Problem | None) -> Problem:
        spec = self.spec
        with contextlib.ExitStack() as stack:
            stack.enter_context(blaming("data.path", FormatError, MemoryError))
            with reading():
                path = stack.enter_context(minari_files.as_npz(Path(self.settings.path)))
                facts = {"data": {"fingerprint": digest_of(path)}}
                archive = stack.enter_context(Archive(path))
            rows, state = open_rows(archive, self.settings.map)
            self._rows = rows
            if rows.schema is None or not rows.count:
                raise FormatError(f"{archive.path} holds no rows")
            if isinstance(rows, ForeignRows) and rows.untrainable == rows.count:
                raise FormatError(f"no row of {archive.path} has a next observation")
            for caveat in caveats(rows):
                note(caveat)
            view = state.get("view") or {}
            if view.get("kind") == "history":
                raise FormatError(f"{archive.path} holds frames of ids. Train from their source")
            if view.get("kind") == "frame_stack" and spec.view is None:
                spec.view = choose("view", view, ("buffer", "view"))
            self._factory = env_factory(spec, saved.lookups if saved else None)
            find = self._of_env if spec.env.id else self._of_file
            problem = find(state.get("notes", {}), facts)
            if spec.env.action_mask is None and f"obs/{MASK}" in {
                f.name for f in rows.schema.fields()
            }:
                note(
                    "The file has action masks, which are not obeyed. To obey them, add "
                    "`action_mask: true` under env; false hides this note."
                )
            self._file = self.resources.enter_context(stack.pop_all())
        return problem

    def _of_file(self, notes: Mapped, facts: Mapped) -> Problem:
        """The spaces that the file's run noted, or else those that the data shows."""
        observations, actions = spaces_of(self._rows, notes)
        if self.spec.agent.get("standardize") and "action_space" not in notes:
            assert self._rows.schema is not None
            actions = amounts_of(self._rows, self._rows.schema.action)
        return Problem(observations, actions, facts=facts)

    def _of_env(self, notes: Mapped, facts: Mapped) -> Problem:
        spec, schema = self.spec, self._rows.schema
        assert schema is not None
        with blaming("env", EnvError):
            (group := open_group(spec, self._factory, 1)).close()
        if (notes.get("env_fingerprint") or group.fingerprint) != group.fingerprint:
            raise bad_setting(
                "env", ": the file's rows come from a simulator fitted on other data."
            )
        wanted, found = (
            {name: field.shape for name, field in leaves({"obs": obs, "action": action})}
            for obs, action in (
                (group.obs_fields, group.action_fields),
                (schema.obs, schema.action),
            )
        )
        # Some libraries keep a single number as a column.
        squeezed = {name: () for name in found if (wanted.get(name), found[name]) == ((), (1,))}
        if wanted != found | squeezed:
            raise bad_setting(
                "env", f": {spec.env.id} has the shapes {wanted}, but the file has {found}."
            )
        check_actions(self._rows, group.action_space, spec.env.id, note)
        self.evaluator = Evaluator(spec, self._factory)
        tables = {LOOKUP + path: table for path, table in group.lookups.items()}
        return Problem(group.observation_space, group.action_space, 1, tables, facts)

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        assert self._rows.schema is not None
        with self._file:
            buffer = self.new_buffer(self._rows.count, near)
            complete_view(buffer, self._rows.schema, self._factory)
            with blaming("data.path", ValueError):
                loading.add_rows(buffer, self._rows)
        acquaint(agent, buffer)
        return buffer

    def score(self, policy: Policy, purpose: Purpose) -> Score:
        return self.evaluator(policy, purpose) if self.evaluator else {}

    @property
    def no_score(self) -> str | None:
        return super().no_score if self.spec.env.id else "Name an env"

    def reopen(self, checkpoint: Checkpoint, saved: Problem) -> Score:
        self.evaluator = Evaluator.of_checkpoint(self.spec, checkpoint, saved)
        return {"env": self.spec.env.id}
