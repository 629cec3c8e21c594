"""The task of learning from a file of transitions: a saved buffer, ours or another library's."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import Field

from rlbuf.agents import Agent, Context
from rlbuf.agents.spaces.actions import Actions
from rlbuf.buffers import Buffer
from rlbuf.buffers.files import loader
from rlbuf.buffers.files.roles import AS_IS
from rlbuf.core.data import MASK, Array, Nested, leaves, map_leaves
from rlbuf.core.errors import EnvError, FormatError, bad_setting, blaming
from rlbuf.core.findings import listed
from rlbuf.core.notes import note
from rlbuf.core.roles import simplified
from rlbuf.envs.collect.episodes import Player, Purpose
from rlbuf.readers.settings import StepsFile
from rlbuf.readers.steps.dataset import Dataset, conformed, opened
from rlbuf.readers.steps.formats import file_in, form_of
from rlbuf.readers.steps.spaces import (
    amounts_of,
    check_actions,
    numbered,
    refuse_scaled,
    refuse_text_actions,
    spaces_of,
    table_actions,
)
from rlbuf.readers.steps.support import levels_of, ranges_of

from ..saved.checkpoints import Checkpoint
from ..schedules.sources import acquaint
from ..spec.model import Changes, Spec, choose
from ..spec.sections import Mapped
from . import held_out
from .base import ON_A_FILE, RANKING_ONLY, Task, buffer_for_file
from .carried import record_of
from .evaluator import Evaluator
from .groups import env_factory, mask_of, open_group
from .hindsight import complete_view
from .problem import LOOKUP, Problem, Score

SURVEYED_ROWS = 256


def _meaning(table: Mapped) -> list[object]:
    """What a policy's inputs and outputs stand for: each column's categories, or else its name."""
    columns = (*table["roles"]["obs"], *table["roles"]["action"])
    return [table["categories"].get(column) or simplified(column) for column in columns]


class TransitionsSettings(StepsFile):
    held_out: float | None = Field(
        None,
        ge=0,
        le=0.5,
        description="With no env: the share of episodes that score the policy, and choose best.",
    )


class Transitions(Task):
    """Steps in an .npz, HDF5, a table, a run or a Minari dataset. An env may score the policy."""

    kind = "transitions"
    Settings = TransitionsSettings
    settings: TransitionsSettings
    unused = ON_A_FILE | RANKING_ONLY
    _held_out: held_out.HeldOut | None = None
    _unmasked: tuple[Nested, Nested, str] | None = None
    """The env's fields and its name, if it gives masks and the file has none."""

    @classmethod
    def takes(cls, path: Path) -> bool:
        """A table is known by its columns, or by `data.map`."""
        return form_of(file_in(path)) != "table"

    @classmethod
    def implied(cls, spec: Spec) -> Changes:
        metric = spec.eval.metric.removeprefix("eval/")
        if metric in held_out.METRICS:  # unless an env scores it, as when `eval` is given one
            own = {"eval.metric": cls.metrics[0] if spec.env.id else metric}
            changes = super().implied(spec.changed({"eval.metric": cls.metrics[0]})) | own
        else:
            changes = super().implied(spec)
        file = file_in(Path(spec.task.values()["path"]))
        subject = file.parts[-3] if form_of(file) == "minari" else file.name
        return changes | {"data.path": str(file), "subject": subject}

    def open(self, saved: Problem | None) -> Problem:
        spec = self.spec
        with contextlib.ExitStack() as stack:
            data = stack.enter_context(opened(self.settings, "data.path"))
            self._data, self._rows, notes = data, data.rows, data.notes
            assert data.rows.schema is not None
            if not data.has_rewards and spec.agent.part.abilities.needs_rewards:
                raise FormatError(
                    f"{spec.subject} has no rewards, which {spec.agent.kind} needs. Name them in "
                    "data.map, or use bc"
                )
            view = data.state.get("view") or {}
            settled = self._units(data) if saved is None else {}
            if view.get("kind") == "frame_stack" and spec.view is None:
                settled["buffer.view"] = choose("view", view, ("buffer", "view"))
            self._factory = env_factory(spec, saved.lookups if saved else None)
            table = {"table": notes["table"]} if "table" in notes else {}
            facts = {"data": {"fingerprint": data.fingerprint, **table}}
            problem = self._of_env(notes, facts) if spec.env.id else self._of_file(facts, saved)
            kept = saved.facts.get("data", {}) if saved else self._support(problem)
            facts["data"] = kept | facts["data"]
            settled |= problem.settled
            if spec.env.id:
                self.env_evaluator = Evaluator(spec.changed(settled), self._factory)
                carries = saved is None or saved.carries_wrappers
                self.env_evaluator.wrappers = record_of(self._wrapper_effects, carries)
            self._held_out = held_out.plan(spec, self.settings.held_out, data, is_new=saved is None)
            if self._held_out:
                self.metrics = self._held_out.metrics  # type: ignore[misc]
                settled |= self._held_out.settled
            self._file = self._resources.enter_context(stack.pop_all())
        return replace(problem, settled=settled)

    def _units(self, data: Dataset) -> Changes:
        """A table's columns and its rewards come in any units."""
        agent, rows = self.spec.agent.settings, data.rows

        def mean_square() -> float:
            squares = sum(np.square(part, dtype=float).sum() for part in rows.column("reward"))
            return float(squares / max(rows.count, 1))

        settled = {f"agent.{name}": own for name, own in agent.for_rewards(mean_square).items()}
        if "table" in data.notes and self.spec.env.normalize == "auto" and not agent.scales_itself:
            settled["env.normalize"] = True
        return settled

    def _of_file(self, facts: Mapped, saved: Problem | None) -> Problem:
        """The spaces that the file's run noted, or else those that the data shows."""
        rows, agent, notes = self._rows, self.spec.agent, self._data.notes
        assert rows.schema is not None
        (observations, actions), table = spaces_of(rows, notes), notes.get("table")
        chooses, obs = agent.part.abilities.integers_as_choices, rows.schema.obs
        if saved or "action_space" in notes:
            return Problem(observations, saved.action_space if saved else actions, facts=facts)
        if table and agent.part.abilities.actions != "discrete":
            actions = table_actions(rows, table, chooses)
        elif agent.settings.scales_itself:
            actions = amounts_of(rows, rows.schema.action)
        flags = sum(obs[MASK].shape) if isinstance(obs, dict) and MASK in obs else 0
        is_text = table and table["roles"]["action"][0] in table["categories"]
        if isinstance(actions, Discrete) and not is_text:
            actions = numbered(rows, actions, flags, chooses)
        is_open = flags > 1 and self.spec.env.action_mask == "auto"
        is_few = is_open and (actions.dtype == np.int64 or levels_of(rows, actions))
        settled: Changes = {"env.action_mask": True} if is_few else {}
        return Problem(observations, actions, facts=facts, settled=settled)

    def _support(self, problem: Problem) -> Mapped:
        is_open = not (self.spec.env.id or "action_space" in self._data.notes)
        levels = levels_of(self._rows, problem.action_space, amounts_too=is_open)
        for own in (own for part in levels.values() for own in part if own):
            note(f"The policy takes only what was logged: {listed([f'{x:.7g}' for x in own], 8)}.")
        return {"levels": levels, "ranges": ranges_of(self._rows)}

    def context(self, context: Context, problem: Problem) -> Context:
        levels = problem.facts.get("data", {}).get("levels", {})
        return replace(super().context(context, problem), levels=levels)

    def _of_env(self, notes: Mapped, facts: Mapped) -> Problem:
        spec, schema = self.spec, self._rows.schema
        assert schema is not None
        refuse_text_actions(notes, spec.env.id)
        with blaming("env", EnvError), contextlib.ExitStack() as stack:
            group = stack.enter_context(contextlib.closing(open_group(spec, self._factory, 1)))
            mask = mask_of(spec, group)
            self._factory = replace(self._factory, action_mask=mask)
            self._wrapper_effects = group.wrappers()
        if (notes.get("env_fingerprint") or group.fingerprint) != group.fingerprint:
            raise bad_setting(
                "env", ": the file's rows come from a simulator fitted on other data."
            )
        if mask and not (isinstance(schema.obs, dict) and MASK in schema.obs):
            self._unmasked = group.obs_fields, group.action_fields, spec.env.id
        wanted, found = (
            {name: field.shape for name, field in leaves({"obs": obs, "action": action})}
            for obs, action in (
                (group.obs_fields, group.action_fields),
                (schema.obs, schema.action),
            )
        )
        # Some libraries keep a single number as a column.
        squeezed = {n: wanted[n] for n in found if {wanted.get(n), found[n]} == {(), (1,)}}
        if wanted != found | squeezed and not self._unmasked:
            raise bad_setting(
                "env", f": {spec.env.id} has the shapes {wanted}, but the file has {found}."
            )
        check_actions(self._data, group.action_space, spec.env.id)
        tables = {LOOKUP + path: table for path, table in group.lookups.items()}
        spaces = group.observation_space, group.action_space
        return Problem(*spaces, 1, tables, facts, {"env.action_mask": mask})

    def inherited(self, checkpoint: Checkpoint, problem: Problem) -> dict[str, Array] | None:
        was, data = checkpoint.manifest.get("data", {}), problem.facts["data"]
        theirs, ours, levels = was.get("table"), data.get("table"), data["levels"]
        if theirs and ours and (before := _meaning(theirs)) != (now := _meaning(ours)):
            raise ValueError(f"it learned from {before}, and this table has {now}")
        chooses = self.spec.agent.part.abilities.integers_as_choices
        if was.get("levels") != levels and Actions(problem.action_space, chooses, levels).listed:
            raise ValueError(f"this file's actions are a choice among {levels}, and its were not")
        return super().inherited(checkpoint, problem)

    def some_observations(self) -> Nested | None:
        if self._unmasked or self._rows.schema is None:
            return None
        first = next(self._rows.chunks(SURVEYED_ROWS))
        return map_leaves(lambda field: first[field.name], self._rows.schema.obs)

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        assert self._rows.schema is not None
        with self._file:
            steps = (
                self._held_out.take_training_rows(agent, self.spec.frames)
                if self._held_out
                else None
            )
            if self._unmasked:
                with blaming("env", FormatError):
                    steps = conformed(steps or self._data.steps(), *self._unmasked)
            buffer = buffer_for_file(
                self.spec, self._rows.count if steps is None else len(steps), near
            )
            complete_view(buffer, self._rows.schema, self._factory)
            with blaming("data.path", ValueError):
                loader.add_rows(buffer, self._rows) if steps is None else buffer.extend(steps)
        acquaint(agent, buffer)
        return buffer

    def score(self, policy: Player, purpose: Purpose) -> Score:
        if self._held_out:
            return self._held_out.score(policy, purpose)
        return self.env_evaluator(policy, purpose) if self.env_evaluator else {}

    @property
    def no_score(self) -> str | None:
        if self.spec.env.id:
            return super().no_score
        return None if self._held_out else "Name an env, or set data.held_out"

    def reopen(self, checkpoint: Checkpoint, saved: Problem) -> Score:
        with blaming("env", FormatError):
            refuse_text_actions(saved.facts.get("data", {}), self.spec.env.id)
        self.env_evaluator = Evaluator.of_checkpoint(self.spec, checkpoint, saved)
        box = saved.action_space
        if isinstance(box, Box) and not self.settings.map.get(AS_IS):
            with blaming("env", FormatError), contextlib.closing(self.env_evaluator.open(1)) as env:
                if isinstance(own := env.action_space, Box):
                    refuse_scaled((box.low.min(), box.high.max()), (own.low, own.high), env.name)
        return {"env": self.spec.env.id}
