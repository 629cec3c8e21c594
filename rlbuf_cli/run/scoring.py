"""Scoring a saved checkpoint."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rlbuf.agents.spaces.tree import SpaceError, space_from_json
from rlbuf.envs.collect.group import Group
from rlbuf.envs.errors import EnvError

from ..errors import InputError, RunError
from ..spec.resolve import blaming
from ..spec.yaml_text import dotted
from . import assembly
from .checkpoints import Checkpoint
from .evaluation import baselines, evaluate
from .reopening import check_spaces, resolve_saved


def score(
    path: Path,
    assignments: Sequence[str] = (),
    episodes: int | None = None,
    seed: int | None = None,
    trust: bool = False,
    tick: Callable[[int, int], None] = lambda finished, total: None,
) -> dict[str, Any]:
    """Evaluate a checkpoint. By default on the episodes behind the run's own `eval/` metrics."""
    checkpoint = Checkpoint(path)
    weights = checkpoint.weights()
    draft = checkpoint.draft()
    draft.set(("train", "device"), "auto")
    for key in draft.override(assignments):
        if key[0] in ("agent", "buffer"):
            raise InputError(
                f"--set: {dotted(key)} is part of what was trained, and cannot change."
            )
    if episodes is not None:
        draft.set(("eval", "episodes"), episodes, "--episodes")
    if seed is not None:
        draft.set(("seed",), seed, "--seed")
    spec = resolve_saved(draft, trust)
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
        return group

    with assembly.configured(spec):
        agent = assembly.make_agent(
            spec, draft, spaces[0], spaces[1], checkpoint.manifest.get("seats", 1)
        )
        with blaming(draft, ("agent",), ValueError):
            agent.load_weights(weights)
        try:
            result = evaluate(agent, open_group, spec, tick=lambda n: tick(n, spec.eval.episodes))
            result |= baselines(assembly.make_recipe(spec), spec)
        except (EnvError, SpaceError) as error:
            raise RunError(f"{str(error).rstrip('.')}.") from error
    facts = {"checkpoint": str(checkpoint.folder), "step": checkpoint.manifest["step"]}
    return facts | {"env": spec.env.id, "agent": spec.agent["kind"], "seed": spec.seed} | result
