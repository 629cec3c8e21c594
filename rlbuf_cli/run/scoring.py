"""Scoring a saved checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlbuf.agents import Agent
from rlbuf.agents.spaces.tree import SpaceError, space_from_json
from rlbuf.agents.team import Team
from rlbuf.buffers.data import Array
from rlbuf.envs.collect.episodes import Purpose
from rlbuf.envs.collect.group import Group
from rlbuf.envs.errors import EnvError

from ..errors import InputError, RunError, flag, set_option
from ..exchange.video import RECORDED, record
from ..spec.draft import Draft, Option
from ..spec.model import Spec
from ..spec.resolve import blaming
from . import assembly
from .checkpoints import Checkpoint
from .evaluation import EnvJudge
from .reopening import check_spaces, no_env, reopen
from .sources import LOOKUP
from .watching import Watcher


def trained_agent(
    checkpoint: Checkpoint, weights: Mapping[str, Array], spec: Spec, draft: Draft
) -> tuple[Agent | Team, list[Any]]:
    """The agent, and its observation and action spaces, from the checkpoint alone."""
    manifest = checkpoint.manifest
    with checkpoint.interpreting():
        spaces = [space_from_json(manifest[f"{name}_space"]) for name in ("observation", "action")]
    lookups = {k.removeprefix(LOOKUP): w for k, w in weights.items() if k.startswith(LOOKUP)}
    agent = assembly.make_agent(
        spec, draft, spaces[0], spaces[1], manifest.get("seats", 1), lookups
    )
    with blaming(draft, ("agent",), ValueError):
        agent.load_weights({k: w for k, w in weights.items() if not k.startswith(LOOKUP)})
    return agent, spaces


def score(
    path: Path,
    assignments: Sequence[str] = (),
    episodes: int | None = None,
    seed: int | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
    env_fn: Callable[[], Any] | None = None,
    video: Path | None = None,
) -> dict[str, Any]:
    """Evaluate a checkpoint. By default on the episodes behind the run's own `eval/` metrics."""
    checkpoint, watcher = Checkpoint(path), watcher or Watcher()
    weights = checkpoint.weights()
    options = {"episodes": (("eval", "episodes"), episodes), "seed": (("seed",), seed)}
    given = {
        Option(flag(name)): change for name, change in options.items() if change[1] is not None
    }
    spec, draft = reopen(checkpoint, assignments, trust, given, env_fn)
    facts = {"checkpoint": str(checkpoint.folder), "step": checkpoint.manifest["step"]}
    facts |= {"agent": spec.agent["kind"], "seed": spec.seed}
    if spec.on_log:
        from ..logs.using import score_on_log  # only now, as it imports polars

        if video is not None:
            raise InputError("--video records an env, and this recommender has none.")
        if given:
            raise InputError(
                f"a recommender is scored on the rows that its run held out, so {flag('episodes')} "
                f"and {flag('seed')} do not apply. {set_option('eval.max_cases=N')} scores a "
                "sample."
            )
        return (
            facts | {"log": spec.subject} | score_on_log(checkpoint, weights, spec, draft, watcher)
        )
    if not spec.env.id:
        raise no_env(checkpoint)

    def open_group(count: int) -> Group:
        with blaming(draft, ("env",), EnvError):
            group = assembly.make_group(spec, assembly.scoring_recipe(spec), count)
        try:
            check_spaces(checkpoint, group, bounds=False)
        except InputError:
            group.close()
            raise
        return group

    with assembly.configured(spec):
        agent, _ = trained_agent(checkpoint, weights, spec, draft)
        try:
            if video is not None:
                open_group(1).close()  # to check its spaces
                record(agent, spec, episodes or min(spec.eval.episodes, RECORDED), video, watcher)
                facts["video"] = str(video)
            judge = EnvJudge(spec, open_group)
            result = judge(
                agent, Purpose.TEST, lambda n: watcher.working("evaluating", n / spec.eval.episodes)
            )
        except (EnvError, SpaceError) as error:
            raise RunError(f"{str(error).rstrip('.')}.") from error
    return facts | {"env": spec.env.id} | result
