"""Adding a saved policy's action to each row of a table."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlbuf.buffers.files.roles import Names
from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, State, leaves, map_leaves
from rlbuf.core.errors import FormatError, InputError, flag, set_option
from rlbuf.core.findings import listed
from rlbuf.envs.collect.group import fields_of
from rlbuf.readers.steps import steps_table
from rlbuf.readers.steps.cells import Cells
from rlbuf.readers.steps.columns import choose_roles, left_out, unclear
from rlbuf.readers.steps.dataset import fitted
from rlbuf.readers.steps.formats import form_of
from rlbuf.readers.steps.order import order_of

from ..export.csv_files import write_csv
from ..run.loader import Trained, reopened
from ..saved import outputs
from ..spec.data_options import file_with
from .policy import LoadedPolicy

_ROWS_AT_ONCE = 4096


def act(checkpoint: Path, path: Path, out: Path, changes: Sequence[str], trust: bool) -> State:
    file, others = file_with(path, changes)
    if out.suffix.lower() != ".csv" or os.path.realpath(out) == os.path.realpath(path):
        raise InputError(f"{flag('out')} must be a .csv file other than the input, not {out}.")
    if form_of(path) != "table":
        raise InputError(f"{flag('input')} must be a table, such as a CSV, and {path} is none.")
    with reopened(checkpoint, others, trust, needs_env=False) as trained:
        if trained.task.used_through:
            raise InputError(f"{trained.checkpoint.folder} is {trained.task.used_through}.")
        table = trained.problem.facts.get("data", {}).get("table", {})
        with steps_table.opened(file, table) as (cells, names):
            actions, withheld = _actions(trained, cells, names)
    added = _columns(actions, table, cells.columns)
    header, order = [*cells.table.header, *added], np.argsort(cells.table.lines.to_numpy())
    outputs.claim(out, "a table of this policy's actions", outputs.table(header))
    given = cells.table.cells[order].iter_rows()
    texts = (np.where(withheld, "", column.astype(str))[order] for column in added.values())
    chosen = zip(*(column.tolist() for column in texts), strict=True)
    write_csv(out, header, (row + own for row, own in zip(given, chosen, strict=True)))
    counts = {"rows": len(order), "withheld": int(withheld.sum())}
    return {"out": str(out), "columns": list(added)} | counts


def _actions(trained: Trained, cells: Cells, names: Names) -> tuple[Nested, Array]:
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
    obs: Nested = cells.observations(roles.get("obs", []))
    withheld = np.isnan(obs).any(1)
    for column in roles.get("obs", []) if withheld.all() else ():
        known = listed(cells.categories.get(column, []), 10)
        problem = f"which is none of {known}" if known else "and not a number"
        cells.refuse(column, cells.unreadable(column), problem)
    obs = np.nan_to_num(obs)
    fields = fields_of(policy.observation_space, "obs")
    if isinstance(fields, dict) and MASK in fields and MASK in roles:
        obs = {OBSERVATION: obs, MASK: np.hstack([cells.flags(column) for column in roles[MASK]])}
    obs = fitted(obs, fields, "obs", "the policy")
    size = _ROWS_AT_ONCE if starts is None else 1
    for first in range(0, len(cells.table.lines), size):
        if starts is None or starts[first] or withheld[first - 1]:
            policy.reset()
        parts.append(policy.batch(map_leaves(lambda x: x[first : first + size], obs)))  # noqa: B023
    return map_leaves(lambda *pieces: np.concatenate(pieces), *parts), withheld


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
    while found.keys() & taken:
        found = {f"policy_{name}": column for name, column in found.items()}
    return found
