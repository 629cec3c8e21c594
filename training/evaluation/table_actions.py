"""Adding a saved policy's action to each row of a table."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from rlbuf.buffers.files.roles import Names
from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, State, leaves, map_leaves
from rlbuf.core.data.nest import select
from rlbuf.core.errors import FormatError, InputError, flag, set_option
from rlbuf.core.findings import listed, quoted
from rlbuf.core.notes import note
from rlbuf.envs.fields import fields_of
from rlbuf.readers.steps import steps_table
from rlbuf.readers.steps.cells import Cells
from rlbuf.readers.steps.columns import choose_roles, left_out, unclear
from rlbuf.readers.steps.dataset import fitted
from rlbuf.readers.steps.formats import form_of
from rlbuf.readers.steps.order import order_of
from rlbuf.readers.steps.support import far_outside

from ..export.answers import SUFFIXES, write_answer
from ..run.loader import Trained, reopened
from ..spec.data_options import file_with
from .policy import LoadedPolicy

_ROWS_AT_ONCE = 4096


def act(
    checkpoint: Path, path: Path, out: Path, changes: Sequence[str], trust: bool, greedy: bool
) -> State:
    file, others = file_with(path, changes)
    if out.suffix.lower() not in SUFFIXES or os.path.realpath(out) == os.path.realpath(path):
        kinds = "a .csv, .tsv, .parquet or .jsonl file"
        raise InputError(f"{flag('out')} must be {kinds} other than the input, not {out}.")
    if form_of(path) != "table":
        raise InputError(f"{flag('input')} must be a table, such as a CSV, and {path} is none.")
    with reopened(checkpoint, others, trust, needs_env=False) as trained:
        if trained.task.used_through:
            raise InputError(f"{trained.checkpoint.folder} is {trained.task.used_through}.")
        trained = trained.of_player()
        trained.team.samples &= not greedy
        table = trained.problem.facts.get("data", {}).get("table", {})
        with steps_table.opened(file, table) as (cells, names):
            actions, reasons = _actions(trained, cells, names)
    added, withheld = pl.DataFrame(_columns(actions, table, cells.columns)), reasons != ""
    facts = {"columns": added.columns, "rows": len(cells), "withheld": int(withheld.sum())}
    (why,) = _unlike({"withheld": reasons}, cells.columns + added.columns)
    if withheld.any():
        added = added.select(pl.when(pl.Series(~withheld)).then(pl.all()))
        added = added.with_columns(pl.Series(why, reasons.tolist()).replace("", None))
    write_answer(out, path, cells, added, why, file.decimal)
    return {"out": str(out)} | facts


def _actions(trained: Trained, cells: Cells, names: Names) -> tuple[Nested, Array]:
    """With the reason for each row whose action is withheld."""
    spec = trained.task.spec
    record = (trained.team.wrappers or {}) if spec.collects else {}  # or its rows are as a file's
    policy, parts = LoadedPolicy(trained, record), []
    roles = choose_roles(cells.columns, names)
    if "obs" not in roles | left_out(names):
        raise FormatError(f"no column is named as its obs. {unclear(cells.columns, roles)}")
    starts = None
    if spec.frames or spec.memory:
        if not (roles.keys() & {"episode", "episode_start", "step", "time"} or names.get("series")):
            cure = set_option("data.map.episode=COLUMN")
            raise FormatError(f"this policy remembers its episode. Name each row's, with {cure}")
        order = order_of(cells, roles)
        rest = np.setdiff1d(np.arange(len(cells)), order.rows)
        cells.keep(np.append(order.rows, rest))
        starts = np.append(order.starts | order.breaks, rest >= 0)
    columns, fields = roles.get("obs", []), fields_of(policy.observation_space, "obs")
    cells.numeric |= {*columns} - cells.categories.keys()
    obs: Nested = cells.observations(columns)
    words = ("cannot be read", "is no known category")
    faults = {(c, words[c in cells.categories]): cells.unreadable(c) for c in columns}
    if np.isnan(obs).any(1).all():
        (column, _), bad = max(faults.items(), key=lambda fault: fault[1].sum())
        known = listed(cells.categories.get(column, []), 10)
        cells.refuse(column, bad, f"which is none of {known}" if known else "and not a number")
    obs, is_read, agent = np.nan_to_num(obs), ~np.isnan(obs).any(1), trained.team.members[0]
    flags = np.hstack([obs[:, :0], *map(cells.numbers, roles.get(MASK, ()))])
    if has_mask := isinstance(fields, dict) and MASK in fields and flags.size:
        obs = {OBSERVATION: obs, MASK: flags == 1}
    obs, choices = fitted(obs, fields, "obs", "the policy"), agent.actions.choices
    if obeys := spec.env.mask_key if has_mask else flags.shape[1] > 1:
        if flags.shape[1] != sum(choices) or agent.actions.continuous or not agent.abilities.masks:
            cure = f"To ignore it, add {set_option(f'data.map.{MASK}=null')}"
            raise FormatError(f"a mask of {flags.shape[1]} flags does not fit this policy. {cure}")
        groups = np.split(flags, np.cumsum(choices[:-1], dtype=int), 1)
        is_open = np.all([np.isin(own, (0, 1)).all(1) & own.any(1) for own in groups], 0)
        faults[roles[MASK][0], "is no mask that allows an action"] = ~is_open
    for column, is_far in far_outside(trained.problem.facts.get("data", {}), obs).items():
        faults[column, "is far outside what the policy learned from"] = is_far & is_read
    reasons, lines = np.full(len(cells), "", object), cells.table.lines.to_numpy()
    for (column, fault), bad in faults.items():
        if bad.any():
            rows = f"{bad.sum():,} of {len(bad):,} rows, in which {quoted(column)} {fault}"
            note(f"Withheld {rows}, as on {cells.given.findings.unit} {lines[bad].min()}.")
            reasons[bad] = [f"{text}; " * bool(text) + f"{column} {fault}" for text in reasons[bad]]
    size = _ROWS_AT_ONCE if starts is None else 1
    for first in range(0, len(cells), size):
        if starts is None or starts[first] or reasons[first - 1]:  # as a hole cuts a series
            policy.reset()
        own, mask = select((obs, flags), slice(first, first + size))
        parts.append(policy.decide(own, None, mask == 1 if obeys else None))
    return map_leaves(lambda *pieces: np.concatenate(pieces), *parts), reasons


def _columns(actions: Nested, table: State, taken: list[str]) -> dict[str, Array]:
    """Under the names that they had in training, with a prefix where the table has those."""
    found: dict[str, Array] = {}
    for name, leaf in leaves(actions, "action"):
        flat = leaf.reshape(len(leaf), -1).T
        found |= {name.replace("/", "_") + f"_{n}" * (len(flat) > 1): c for n, c in enumerate(flat)}
    if len(names := table.get("roles", {}).get("action", ())) == len(found):
        found = dict(zip(names, found.values(), strict=True))
        for name in found.keys() & table["categories"].keys():
            found[name] = np.array(table["categories"][name])[found[name]]
        for name in found.keys() & table.get("percents", ()):
            found[name] = np.char.mod("%.6g%%", 100 * found[name])
    return _unlike(found, taken)


def _unlike(found: dict[str, Array], taken: list[str]) -> dict[str, Array]:
    while found.keys() & taken:
        found = {f"policy_{name}": column for name, column in found.items()}
    return found
