"""Assembling a run that learns from a file: a saved buffer, or a log."""

import contextlib
from pathlib import Path
from typing import Any

from rlbuf.agents import Agent, DDPGWorker
from rlbuf.buffers import Buffer, FormatError
from rlbuf.buffers.data import leaves
from rlbuf.buffers.files import loading
from rlbuf.buffers.files.archive import Archive
from rlbuf.buffers.files.foreign import ForeignRows
from rlbuf.buffers.files.opening import FileRows, caveats, open_rows
from rlbuf.envs.errors import EnvError
from rlbuf.envs.logs.histories import Histories, Part

from ..digests import digest_of
from ..exchange import minari_files
from ..logs import loading as logs
from ..logs.recommender import Items, RankingJudge
from ..registry import entries
from ..spec.draft import Draft
from ..spec.model import Spec
from ..spec.resolve import blaming
from . import assembly
from .evaluation import EnvJudge, Judge
from .file_spaces import amounts_of, check_actions, spaces_of
from .sources import LOOKUP, FileSource
from .watching import Watcher

_ROWS_AT_ONCE = 1 << 18


def assemble(
    spec: Spec, draft: Draft, near: Path, watcher: Watcher
) -> tuple[FileSource, Judge | None]:
    return (_from_log if spec.on_log else _from_buffer)(spec, draft, near, watcher)


def _sized_buffer(spec: Spec, draft: Draft, rows: int, near: Path, view: Any = None) -> Buffer:
    if "capacity" in spec.buffer.model_fields_set and spec.buffer.capacity < rows:
        raise draft.error(
            ("buffer", "capacity"),
            f"buffer.capacity is {spec.buffer.capacity:,}, which would drop some of the file's "
            f"{rows:,} rows. Remove it: the buffer is sized to the file.",
        )
    return assembly.new_buffer(spec, rows, near, 0, view)


def log_buffer(spec: Spec, draft: Draft, histories: Histories, part: Part, near: Path) -> Buffer:
    rows = histories.transitions(part)
    buffer = _sized_buffer(spec, draft, max(len(rows), 1), near, Items.of(histories).view(spec))
    with blaming(draft, ("data", "path"), ValueError, MemoryError):
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            buffer.extend(histories.steps(rows[start : start + _ROWS_AT_ONCE]))
    return buffer


def _from_log(
    spec: Spec, draft: Draft, near: Path, watcher: Watcher
) -> tuple[FileSource, Judge | None]:
    histories, fingerprint = logs.load(spec, draft, watcher)
    items = Items.of(histories)
    agent = assembly.make_recommender(spec, draft, items.catalog(spec))
    buffer = log_buffer(spec, draft, histories, Part.TRAIN, near)
    facts = {"fingerprint": fingerprint, "rating_scale": histories.rating_scale}
    source = FileSource(spec, agent, buffer, facts)
    source.tables = items.weights
    assert spec.data is not None
    if spec.data.split == "none":
        return source, None
    if not len(histories.cases(Part.TEST)):
        watcher.note(
            f"No held-out row follows a full frame of {histories.frame_size}, so nothing can be "
            "scored. Lower data.frame_size."
        )
    return source, RankingJudge(spec, histories, items)


def _from_buffer(
    spec: Spec, draft: Draft, near: Path, watcher: Watcher
) -> tuple[FileSource, Judge | None]:
    assert spec.data is not None
    with contextlib.ExitStack() as stack:
        stack.enter_context(blaming(draft, ("data", "path"), FormatError, MemoryError))
        with logs.blaming_data(draft):
            path = stack.enter_context(minari_files.as_npz(Path(spec.data.path)))
            fingerprint = digest_of(path)
            archive = stack.enter_context(Archive(path))
        rows, state = open_rows(archive, spec.data.map)
        saved_view = (state.get("view") or {}).get("kind")
        if rows.schema is None or not rows.count:
            raise FormatError(f"{archive.path} holds no rows")
        if isinstance(rows, ForeignRows) and rows.untrainable == rows.count:
            raise FormatError(f"no row of {archive.path} has a next observation")
        for caveat in caveats(rows):
            watcher.note(caveat)
        if saved_view == "history":
            raise FormatError(f"{archive.path} holds a log's frames. Train from the log itself")
        if saved_view == "frame_stack" and spec.buffer.view is None:
            spec.buffer.view = state["view"]
        observations, actions, lookups = _spaces(spec, draft, rows, state.get("notes", {}))
        if spec.env.id:
            check_actions(rows, actions, spec.env.id, watcher.note)
        agent = assembly.make_agent(spec, draft, observations, actions, 1, lookups)
        assert isinstance(agent, Agent)
        buffer = _sized_buffer(spec, draft, rows.count, near)
        assembly.complete_view(spec, draft, buffer, rows.schema)
        with blaming(draft, ("data", "path"), ValueError):
            loading.add_rows(buffer, rows)
    if agent.observations.moments is not None:
        for start in range(0, len(buffer), 4096):
            batch = buffer.get(buffer.ids[start : start + 4096])
            agent.observations.absorb(batch.obs)
            if isinstance(agent, DDPGWorker):
                agent.absorb_outcomes(batch.action, batch.reward)
    judge = EnvJudge(spec) if spec.env.id else None
    source = FileSource(spec, agent, buffer, {"fingerprint": fingerprint})
    source.spaces = (observations, actions)
    source.tables = {LOOKUP + path: table for path, table in lookups.items()}
    return source, judge


def _spaces(
    spec: Spec, draft: Draft, rows: FileRows, notes: dict[str, Any]
) -> tuple[Any, Any, Any]:
    """The env's, if the spec has one; else those that the run noted, or that the data shows."""
    schema = rows.schema
    assert schema is not None
    if not spec.env.id:
        observations, actions = spaces_of(rows, notes)
        is_worker = issubclass(entries("agent")[spec.agent["kind"]].factory, DDPGWorker)
        if is_worker and spec.agent.get("standardize") and "action_space" not in notes:
            actions = amounts_of(rows, schema.action)
        return observations, actions, {}
    with blaming(draft, ("env",), EnvError):
        group = assembly.make_group(spec, assembly.make_recipe(spec), 1)
        group.close()
    if (notes.get("env_fingerprint") or group.fingerprint) != group.fingerprint:
        raise draft.error(("env",), "env: the file's rows come from a simulator of another log.")
    wanted, found = (
        {name: field.shape for name, field in leaves({"obs": obs, "action": action})}
        for obs, action in ((group.obs_fields, group.action_fields), (schema.obs, schema.action))
    )
    # Some libraries keep a single number as a column.
    squeezed = {name: () for name in found if (wanted.get(name), found[name]) == ((), (1,))}
    if wanted != found | squeezed:
        raise draft.error(
            ("env",), f"env: {spec.env.id} has the shapes {wanted}, but the file has {found}."
        )
    return group.observation_space, group.action_space, group.lookups
