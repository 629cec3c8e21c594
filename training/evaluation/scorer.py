"""Scoring a saved checkpoint."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from rlbuf.core.errors import EnvError, InputError, RunError, SpaceError, flag, sentence, set_option
from rlbuf.core.notes import note
from rlbuf.envs.factory import Env

from ..export.recording import Recording
from ..export.video import record as record_video
from ..run.loader import Trained, reopened
from ..spec.source import Option
from ..tasks.base import Purpose, Score, judged, scored
from ..tasks.games.matches import Rival, at_random


def _rival(trained: Trained, name: str, trust: bool) -> tuple[Rival, bool]:
    """And whether it has any chance in it."""
    lineup, option = trained.problem.lineup, flag("against")
    if lineup is None or len(lineup.sides) < 2:
        what = (
            "its players share their rewards" if lineup else "this run's env is no PettingZoo env"
        )
        raise InputError(f"{option} needs a game with several sides, and {what}.")
    if name == "random":
        return at_random, True
    with reopened(Path(name), (), trust, needs_env=False) as other:

        def spaces(own: Trained) -> dict[str, object]:
            seats = enumerate(own.problem.lineup.policies if own.problem.lineup else ())
            return {
                player: own.problem.spaces_of(seat) for seat, names in seats for player in names
            }

        if other.team.players is None or spaces(other) != spaces(trained):
            raise InputError(f"{option}: {name} was trained with other players or spaces.")
        theirs = other.team.players.in_mode("sample" if other.team.samples else "greedy")
        return lambda ours, rng: theirs, other.team.samples


def _doubt_repeats(result: Score, trained: Trained) -> None:
    """One game that is played again and again is no sample."""
    assert trained.problem.lineup is not None
    if len([*itertools.groupby(result["returns"])]) <= len(trained.problem.lineup.sides):
        note("Neither policy samples, and each side's games ended alike, so there is no interval.")
        del result["intervals"]


def score(
    path: Path,
    assignments: Sequence[str] = (),
    episodes: int | None = None,
    seed: int | None = None,
    trust: bool = False,
    env_fn: Callable[[], Env] | None = None,
    video: Path | None = None,
    stochastic: bool | None = None,
    record: Path | None = None,
    against: str | None = None,
) -> Score:
    """By default on the episodes behind the run's own `eval/` metrics."""
    if episodes == 0:
        raise InputError(f"{flag('episodes')} must be at least 1.")
    given = {("eval", "episodes"): episodes, ("seed",): seed}
    has_flags = episodes is not None or seed is not None
    given["eval", "stochastic"] = stochastic
    options = [(key, n, Option(flag(key[-1]))) for key, n in given.items() if n is not None]
    recording = None if record is None else Recording(record)
    with reopened(path, assignments, trust, options, env_fn, to_score=True) as trained:
        checkpoint, task, spec = trained.checkpoint, trained.task, trained.task.spec
        if spec.eval.stochastic is True and not trained.team.policies[0].is_stochastic:
            note(f"{spec.agent.kind}'s policy is deterministic, so there is nothing to sample.")
        if has_flags and "eval.episodes" in spec.unused:
            problem = f"{flag('episodes')} and {flag('seed')} do not apply."
            if "eval.max_cases" not in spec.unused:
                problem += f" {set_option('eval.max_cases=N')} scores a sample."
            raise InputError(f"this policy is scored on its task's own cases, so {problem}")
        no_env = f"{flag('video' if video else 'record')} records an env, and this run has none."
        if (video or record) and not spec.env.id:
            raise InputError(no_env)
        facts = {"checkpoint": str(checkpoint.folder), "step": checkpoint.manifest["step"]}
        facts |= {"agent": spec.agent.kind, "seed": spec.seed}
        try:
            facts |= task.reopen(checkpoint, trained.problem)
            if not (evaluator := task.env_evaluator) and (video or record):
                raise InputError(no_env)
            if record and trained.problem.lineup:
                raise InputError(
                    f"{flag('record')} saves one player's episodes, and this is a game."
                )
            has_chance = True
            if against is not None:
                rival, has_chance = _rival(trained, against, trust)
                assert evaluator is not None
                evaluator.against, facts["against"] = rival, against
            if evaluator and video is not None:
                with judged(trained.team, spec) as policy:
                    record_video(policy, evaluator, episodes, video)
                facts["video"] = str(video)
            if evaluator and recording is not None:
                trained.team.policies[0].gives_propensities = True
                evaluator.on_steps, facts["record"] = recording.add, str(record)
            result = scored(task, trained.team, Purpose.TEST)
            if not (has_chance or trained.team.samples):
                _doubt_repeats(result, trained)
            if recording is not None:
                recording.save(spec, trained.problem, checkpoint.folder)
            return facts | result
        except (EnvError, SpaceError) as error:
            raise RunError(sentence(error)) from error
