"""A first spec for a file of steps or a log. It is one that `train` accepts."""

from collections.abc import Sequence
from pathlib import Path

from rlbuf.core.notes import hearing_notes, note
from rlbuf.readers.settings import StepsFile
from rlbuf.readers.steps.columns import FORMULA, SERIES, StepsFormat, choose_roles, left_out, likely
from rlbuf.readers.steps.dataset import opened
from rlbuf.readers.steps.steps_table import format_of
from rlbuf.readers.tables.table import header_of

from ..run.resolve import resolve
from ..run.session import check
from ..spec.commented import CommentedSpec
from ..spec.parts import parts
from ..spec.source import Option, read_changes


def starter_spec(path: Path, agent: str | None, assignments: Sequence[str]) -> CommentedSpec:
    """`assignments` say how the file is read, and have the last word on every setting."""
    spec, said = CommentedSpec("init"), []
    spec.values = {"data": {}} | spec.values
    spec.put("data.path", str(path.absolute()), origin=Option("--data"))
    spec.put("agent.kind", agent or "bc", origin=Option("--agent"))
    changed = spec.apply(read_changes(assignments))
    is_left = not agent and not {("agent",), ("agent", "kind")} & {*changed}
    task, names = resolve(spec).task, dict(spec.get("data", "map") or {})
    given = task.settings if isinstance(task.settings, StepsFile) else None
    header = header_of(path, format_of(given) if given else StepsFormat())
    is_log = parts("task")[task.kind].recognizes(header) or spec.get("data").keys() - {"path"}
    if given or not is_log:
        roles = choose_roles(header, names) | left_out(names, header) if header else {}
        for role in (role for role in ("reward", "action") if header and role not in roles):
            if own := likely([c for c in header if not any(c in n for n in roles.values())], role):
                spec.put(f"data.map.{role}", (roles := roles | {role: own})[role][0])
                said.append(f"Check that {own[0]!r} is the {role}: only its name says so.")
    if isinstance(file := resolve(spec).task.settings, StepsFile):
        with spec.locating(), hearing_notes(said.append), opened(file, "data.path") as data:
            table, has_rewards = data.notes.get("table", {}), data.has_rewards
        for role, own in table.get("roles", {}).items():
            if own and role not in names:
                spec.put(f"data.map.{role}", own if own[1:] or role == "obs" else own[0])
        if FORMULA in table:
            spec.put("data.map.reward", {FORMULA: table[FORMULA]})
        if SERIES in table:
            spec.put("data.map.series", table[SERIES])
        if has_rewards and is_left:
            spec.values["agent"]["kind"] = "iql"
        said += ["Nothing is named as the reward, so the actions are copied."] * (not has_rewards)
        resolve(spec)
    else:
        if is_left and resolve(spec).task.part.usual_agent:
            spec.put("agent.kind", "auto", "the best that we have, sized to the log")
        check(spec)
    spec.heading = [text.removeprefix(f"{path.absolute()}: ") for text in said]
    for text in spec.heading:
        note(text)
    return spec
