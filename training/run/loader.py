"""Using what a run saved: trusting its code, and getting its policy back."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlbuf.agents.devices import is_available
from rlbuf.agents.team import Team
from rlbuf.core.errors import InputError, Key, dotted, flag, set_option
from rlbuf.core.notes import hearing_notes, note
from rlbuf.envs.factory import Env

from ..saved.checkpoints import Checkpoint
from ..saved.named_files import is_code, leaves
from ..seeding import configured, let_torch_use
from ..spec.model import Spec
from ..spec.parts import parts
from ..spec.sections import EvalSpec
from ..spec.source import Change, SpecSource, changes_option
from ..tasks.base import Problem, Task, task_of
from ..tasks.groups import no_env
from .resolve import resolve
from .settle import settle
from .teams import trained_team


def _code_in(source: SpecSource) -> Iterator[str]:
    """What resolving the source would import, other than what the command line itself names."""
    for key, value in leaves(source.values).items():
        may_name = is_code(key) or key == ("env", "id")
        if value and may_name and not source.is_from_command_line(key):
            yield str(value) if key[:2] == ("env", "import") else str(value).rpartition(":")[0]


def resolve_saved(source: SpecSource, trust: bool, to_train: bool = True) -> Spec:
    code = ", ".join(os.path.normpath(name) for name in _code_in(source) if name)
    if code and not trust:
        entry = os.path.normpath(str(source.get("env", "entry_point")).rpartition(":")[0])
        own = "env.entry_point=PATH:NAME" if code == entry else "env.import=PATH"
        raise InputError(
            f"the checkpoint {source.source} would import and run {code}. If you trust that code, "
            f"add {flag('trust', 'True')}; or name your own copy with {set_option(own)}."
        )
    return resolve(source, to_train)


def _no_env() -> Env:
    raise InputError("this policy was loaded without its env.")


@dataclass(frozen=True)
class Trained:
    checkpoint: Checkpoint
    task: Task
    """Not opened."""
    team: Team
    problem: Problem

    def of_player(self, name: str | None = None) -> "Trained":
        """With one policy alone, if it is a game's or a `name` is given."""
        problem, lineup = self.problem, self.problem.lineup
        if lineup is None and name is None:
            return self
        if lineup is None and problem.seats == 1:
            raise InputError(
                f"{self.checkpoint.folder} has one player, so leave {flag('player')} out."
            )
        seats = lineup.policies if lineup else [[f"learner_{n}"] for n in range(problem.seats)]
        names = {player: seat for seat, players in enumerate(seats) for player in players}
        if str(name) not in names and (name is not None or len(seats) > 1):
            cause = "several policies" if name is None else f"no player {name!r}"
            cure = f"Set {flag('player')} to one of: {', '.join(names)}."
            raise InputError(f"{self.checkpoint.folder} has {cause}. {cure}")
        team = Team([self.team.members[seat := names.get(str(name), 0)]])
        team.samples, team.wrappers = self.team.samples, self.team.wrappers
        seen, taken = problem.spaces_of(seat)
        own = Problem(seen, taken, 1, problem.tables, {**problem.facts, "game": None})
        return Trained(self.checkpoint, self.task, team, own)


@contextlib.contextmanager
def reopened(
    path: Path,
    assignments: Sequence[str] = (),
    trust: bool = False,
    options: Sequence[Change] = (),
    env_fn: Callable[[], Env] | None = None,
    needs_env: bool = True,
    to_score: bool = False,
) -> Iterator[Trained]:
    """`options` are flags that stand for settings."""
    checkpoint = Checkpoint.best_of(path)
    checkpoint = checkpoint if to_score else checkpoint.in_use()
    checkpoint.weights()  # first, since a run that is under way may move its manifest on
    source = checkpoint.source()
    changed = source.override(assignments) + source.apply(options)
    device, key = str(source.get("train", "device")), ("train", "device")
    if device.startswith(("cuda", "mps")) and key not in changed and not is_available(device):
        note(f"It was trained on {device}, which is not here, so it runs on the CPU.")
        source.set(key, "cpu")
    _refuse_changes(changed, lambda key: key[0] in ("agent", "buffer"))
    source.env_fn = env_fn
    if not needs_env:
        _leave_env_out(source, trust)
    has_env = source.env_fn or source.get("env", "id") or source.get("env", "entry_point")
    if checkpoint.manifest.get("online") and not has_env:
        raise no_env(checkpoint)
    with hearing_notes(lambda text: None):  # they were said when it was trained
        spec = resolve_saved(source, trust, to_train=False)
    _refuse_changes(changed, lambda key: key[0] == "data" and key[-1] in spec.task.settings.trained)
    if to_score and not spec.eval.episodes:
        spec = spec.changed({"eval.episodes": EvalSpec.model_fields["episodes"].default})
    with (
        source.locating(),
        configured(spec.seed, spec.train.threads),
        contextlib.closing(task_of(spec)) as task,
    ):
        problem = Problem.saved_in(checkpoint, task.table_prefix)
        settle(task, problem, to_train=False)
        trained = Trained(checkpoint, task, trained_team(checkpoint, task, problem), problem)
        if checkpoint.manifest["why_torch"]:
            let_torch_use(spec.train.threads)
        yield trained


def _refuse_changes(keys: Sequence[Key], is_trained: Callable[[Key], bool]) -> None:
    for key in filter(is_trained, keys):
        problem = f"{dotted(key)} is part of what was trained, and cannot change."
        raise InputError(f"{changes_option()}: {problem}")


def _leave_env_out(source: SpecSource, trust: bool) -> None:
    """And with it all code, unless the agent or the task is the user's own."""
    source.set(("env", "wrappers"), [])
    source.set(("eval", "env"), None)
    source.set(("buffer", "sampler"), "uniform")
    task, encoder = source.get("data", "kind"), source.get("agent", "encoder")
    is_ours = (
        (encoder in (None, "auto", "mlp", "cnn") or str(encoder) in parts("encoder"))
        and source.get("agent", "kind") in parts("agent")
        and (not task or task in parts("task"))
    )
    if is_ours or source.get("env", "import"):  # or else the env's own file must register them
        source.set(("env", "entry_point"), "")
    if is_ours and not trust:
        source.set(("env", "import"), [])
    if source.get("data"):
        source.set(("env", "id"), "")
    else:
        source.env_fn = _no_env
