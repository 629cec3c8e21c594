"""Scoring a saved checkpoint."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rlbuf.agents.spaces.tree import SpaceError
from rlbuf.envs.errors import EnvError
from rlbuf.envs.factory import Env

from ..errors import InputError, RunError, flag, sentence, set_option
from ..export.video import record
from ..spec.source import Option
from ..tasks.base import Purpose, Score, scored
from ..tasks.evaluator import Evaluator
from .reopening import reopened


def score(
    path: Path,
    assignments: Sequence[str] = (),
    episodes: int | None = None,
    seed: int | None = None,
    trust: bool = False,
    env_fn: Callable[[], Env] | None = None,
    video: Path | None = None,
) -> Score:
    """By default on the episodes behind the run's own `eval/` metrics."""
    given = {("eval", "episodes"): episodes, ("seed",): seed}
    options = [(key, n, Option(flag(key[-1]))) for key, n in given.items() if n is not None]
    with reopened(path, assignments, trust, options, env_fn) as trained:
        checkpoint, task, spec = trained.checkpoint, trained.task, trained.task.spec
        if options and "eval.episodes" in spec.unused:
            sample = f" {set_option('eval.max_cases=N')} scores a sample." * (
                "eval.max_cases" not in spec.unused
            )
            flags = f"{flag('episodes')} and {flag('seed')}"
            raise InputError(
                f"this policy is scored on its task's own cases, so {flags} do not apply.{sample}"
            )
        if video is not None and not spec.env.id:
            raise InputError("--video records an env, and this run has none.")
        facts = {"checkpoint": str(checkpoint.folder), "step": checkpoint.manifest["step"]}
        facts |= {"agent": spec.agent.kind, "seed": spec.seed}
        try:
            facts |= task.reopen(checkpoint, trained.problem)
            if video is not None:
                evaluator = Evaluator.of_checkpoint(spec, checkpoint, trained.problem)
                record(trained.team.policy, evaluator, episodes, video)
                facts["video"] = str(video)
            return facts | scored(task, trained.team.policy, Purpose.TEST)
        except (EnvError, SpaceError) as error:
            raise RunError(sentence(error)) from error
