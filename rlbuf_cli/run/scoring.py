"""Scoring a saved checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbuf.agents.spaces.tree import SpaceError, space_from_json
from rlbuf.envs.collect.episodes import Purpose
from rlbuf.envs.collect.group import Group
from rlbuf.envs.errors import EnvError

from ..errors import InputError, RunError
from ..spec.resolve import blaming
from . import assembly
from .checkpoints import Checkpoint
from .evaluation import EnvJudge
from .reopening import check_spaces, no_env, reopen
from .sources import LOOKUP
from .watching import Watcher


def score(
    path: Path,
    assignments: Sequence[str] = (),
    episodes: int | None = None,
    seed: int | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
) -> dict[str, Any]:
    """Evaluate a checkpoint. By default on the episodes behind the run's own `eval/` metrics."""
    checkpoint, watcher = Checkpoint(path), watcher or Watcher()
    weights = checkpoint.weights()
    options = {"--episodes": (("eval", "episodes"), episodes), "--seed": (("seed",), seed)}
    given = {name: change for name, change in options.items() if change[1] is not None}
    spec, draft = reopen(checkpoint, assignments, trust, given)
    facts = {"checkpoint": str(checkpoint.folder), "step": checkpoint.manifest["step"]}
    facts |= {"agent": spec.agent["kind"], "seed": spec.seed}
    if spec.on_log:
        from ..logs.using import score_on_log  # only now, as it imports polars

        if given:
            raise InputError(
                "a recommender is scored on the rows that its run held out, so --episodes and "
                "--seed do not apply. --set eval.max_cases=N scores a sample."
            )
        return (
            facts | {"log": spec.subject} | score_on_log(checkpoint, weights, spec, draft, watcher)
        )
    if not spec.env.id:
        raise no_env(checkpoint)
    with checkpoint.interpreting():
        spaces = [
            space_from_json(checkpoint.manifest[f"{n}_space"]) for n in ("observation", "action")
        ]

    def open_group(count: int) -> Group:
        with blaming(draft, ("env",), EnvError):
            group = assembly.make_group(spec, assembly.make_recipe(spec), count)
        try:
            check_spaces(checkpoint, group, bounds=False)
        except InputError:
            group.close()
            raise
        for note in group.notes:
            watcher.note(note)
        return group

    with assembly.configured(spec):
        lookups = {
            k.removeprefix(LOOKUP): weights.pop(k) for k in list(weights) if k.startswith(LOOKUP)
        }
        seats = checkpoint.manifest.get("seats", 1)
        agent = assembly.make_agent(spec, draft, spaces[0], spaces[1], seats, lookups)
        with blaming(draft, ("agent",), ValueError):
            agent.load_weights(weights)
        try:
            judge = EnvJudge(spec, open_group)
            result = judge(
                agent, Purpose.TEST, lambda n: watcher.working("evaluating", n / spec.eval.episodes)
            )
        except (EnvError, SpaceError) as error:
            raise RunError(f"{str(error).rstrip('.')}.") from error
    return facts | {"env": spec.env.id} | result
