"""The task of acting in envs: rows are collected as the run goes, and episodes give the score."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import ClassVar

from rlbuf.agents import Agent, Policy
from rlbuf.agents.players import Lineup
from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.tree import brief
from rlbuf.agents.team import Team
from rlbuf.buffers import Buffer, Hindsight, Schema
from rlbuf.buffers.storage.memory import format_bytes, total_memory
from rlbuf.core.data import MASK, PROPENSITY, Array, Nested, State, Steps, leaves
from rlbuf.core.data.batch import joined
from rlbuf.core.data.calls import Calls
from rlbuf.core.errors import (
    EnvError,
    InputError,
    NoRoom,
    SpaceError,
    bad_setting,
    blaming,
    describe,
    sentence,
    worded,
)
from rlbuf.core.notes import note
from rlbuf.envs.collect.collector import MAX_REPLAY_ROWS, MAX_REPLAY_STEPS, collector_for
from rlbuf.envs.collect.compiled_group import CompiledGroup
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.collect.episodes import FrameStacker, Memoryless, Mode, Player, Purpose
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import play
from rlbuf.envs.collect.stretch import Stretch
from rlbuf.envs.factory import Env
from rlbuf.envs.fields import allocate, fields_of
from rlbuf.envs.wrappers.edits import without
from rlbuf.envs.wrappers.state import adopt

from ..saved.checkpoints import Checkpoint
from ..schedules.base import Schedule, schedule_of
from ..schedules.demonstrations import Demonstrations
from ..schedules.sources import acquaint, can_clone, fading_steps
from ..schedules.warm_start import Teacher
from ..seeding import Draws, generator, seeded_globals
from ..spec.model import Changes, Spec
from ..spec.sections import USUAL_STEPS
from .base import RANKING_ONLY, Task, metric_of, new_buffer
from .carried import check_wrappers, record_of
from .evaluator import Evaluator
from .feed import Collected, Feed
from .games.league import AGAINST_RANDOM, League
from .games.lineups import inherited, lineup_of, settled_for
from .groups import borrowed, check_spaces, env_factory, mask_of, open_group, spaces_of
from .hindsight import GoalEnv, complete_view
from .problem import LOOKUP, Problem, Score

SURVEYED_EPISODES, SURVEYED_STEPS = 8, 5


def check_fits(setting: str, needed: int) -> None:
    if needed > total_memory():
        size = format_bytes(needed)
        raise bad_setting(setting, f" needs over {size}, more than this machine has. Lower it.")


def _needs_length(spec: Spec) -> bool:
    """Whether it asks for a rate that moves over the run."""
    beta_at = spec.sampler.make().beta_at
    return spec.agent.settings.follows_progress() or beta_at(0) != beta_at(1)


class EnvTask(Task, Feed):
    kind = "env"
    collects, validation_share = True, 0.05
    env_evaluator: Evaluator
    metrics: ClassVar = (*Task.metrics, "edge", "win_rate")
    unused: ClassVar = RANKING_ONLY | {"train.updates": "on an env"}
    stores_late: ClassVar[bool] = True
    _is_open = _takes_turns = _is_shared = _has_reopened = False
    _first_made: object = None
    _shown: Demonstrations | None = None
    _league: League | None = None
    _wrappers: State = {}  # noqa: RUF012
    _wrapper_states: Sequence[State] = ()

    @classmethod
    def check(cls, spec: Spec) -> None:
        if spec.gives("train.updates"):
            raise bad_setting("train.updates", " is for training from data.path. Use train.steps.")

    @classmethod
    def implied(cls, spec: Spec) -> Changes:
        module, _, name = spec.env.entry_point.rpartition(":")
        is_bare = name in ("env", "raw_env", "parallel_env")  # as each of PettingZoo's is called
        subject = Path(module).name.removesuffix(".py").rpartition(".")[2] if is_bare else ""
        changes = metric_of(spec, cls.metrics) | {"subject": subject or spec.env.id}
        if spec.is_open_ended and _needs_length(spec):
            changes["train.steps"] = USUAL_STEPS
        if (shown := spec.buffer.demonstrations) and shown.cloning is None:
            changes["buffer.demonstrations.cloning"] = float(can_clone(spec))
        if shown and not shown.cloning_steps:
            changes["buffer.demonstrations.cloning_steps"] = fading_steps(spec)
        return changes

    def open(self, saved: Problem | None) -> Problem:
        spec = self.spec
        self.factory = env_factory(spec, saved.lookups if saved else None)
        if spec.env_fn and not spec.env.workers:
            self.factory = replace(self.factory, function=self._make_own)
        self._is_open, scoring = True, self.factory
        # These two come first, as the env may allow only one instance.
        has_goals = spec.view and issubclass(spec.view.part, Hindsight)
        goals = self._goal_env = GoalEnv(self.factory) if has_goals else None
        if spec.eval.env:
            with blaming("eval.env", EnvError), closing(Evaluator(spec, scoring).open(1)) as trial:
                if mask_of(spec, trial):  # which shows only in what it returns
                    trial.reset([0], [0])
                scoring_wrappers = trial.wrappers()
        # A run goes on storing what it has stored.
        kept = saved.facts.get("kept_info") if saved else goals and goals.kept_info
        self.factory = replace(self.factory, kept_info=kept or {})
        with blaming("env", EnvError):
            self.group = group = open_group(spec, self.factory, spec.env.num_envs)
            self._resources.callback(self.pause)
            self._take_statistics(saved)
            mask = mask_of(spec, group)
        settled: Changes = {"env.action_mask": mask, "env.num_envs": group.count}
        lineup = saved.lineup if saved else self._lineup(group)
        settled |= settled_for(spec, lineup, group.cast)
        self.factory = replace(self.factory, action_mask=mask)
        self.env_evaluator = Evaluator(spec.changed(settled), replace(scoring, action_mask=mask))
        if spec.eval.env:
            if (trial.obs_fields, trial.action_fields) != (group.obs_fields, group.action_fields):
                problem = " must keep the shapes of the env's spaces, and it has"
                spaces = f"{brief(trial.observation_space)} and {brief(trial.action_space)}"
                raise bad_setting("eval.env", f"{problem} {spaces}.")
            check_wrappers(self.wrappers(), scoring_wrappers, is_meant=True)
        self._suit(group)
        self.stride = self._streams = group.count  # more streams, if the run has been on a cluster
        facts = {"env_fingerprint": group.fingerprint, "kept_info": kept}
        facts["game"] = lineup and asdict(lineup)
        self._problem = Problem(
            *spaces_of(group, lineup.policies if lineup else None),
            len(lineup.policies) if lineup else group.seats,
            {LOOKUP + path: table for path, table in group.lookups.items()},
            {name: fact for name, fact in facts.items() if fact}, settled,
        )  # fmt: skip
        return self._problem

    def _lineup(self, group: Group) -> Lineup | None:
        """Its games are reset for training later, so random play in them leaves no trace."""
        with blaming("env", EnvError, SpaceError), seeded_globals(0):
            return lineup_of(self.spec, group) if group.cast else None

    def inherited(self, checkpoint: Checkpoint, problem: Problem) -> dict[str, Array] | None:
        weights = super().inherited(checkpoint, problem)
        if weights and problem.lineup and (theirs := Problem.saved_in(checkpoint).lineup):
            return inherited(weights, theirs, problem.lineup)
        return weights

    def _take_statistics(self, saved: Problem | None) -> None:
        """A run goes on carrying what it has carried. A new one takes `init_from`'s statistics."""
        self._carries = saved is None or saved.carries_wrappers
        if saved is None and (start := self.spec.train.init_from):
            with suppress(InputError):  # which is reported when the weights are read
                record = Checkpoint.best_of(Path(start)).manifest.get("wrappers", {})
                self.group.tell(functools.partial(adopt, statistics=record.get("statistics", {})))

    def _read_wrappers(self) -> None:
        """While the envs are there to be asked: evaluation may close them, or play in them."""
        if self._is_open:
            self._wrapper_states = self.group.wrapper_states()
            self._wrappers = record_of(self.group.wrappers(), self._carries)

    def wrappers(self) -> State:
        self._read_wrappers()
        return self._wrappers

    def _suit(self, group: Group) -> None:
        """A vector env may have a size of its own, and steps in which an env gives no row."""
        env = self.spec.env
        if group.count != env.num_envs and self.spec.gives("env.num_envs"):
            problem = f" is {env.num_envs}, but {group.name} holds {group.count} envs."
            raise bad_setting("env.num_envs", problem)
        if group.skips_rows and self.spec.agent.settings.has_drifting_noise:
            raise bad_setting(
                "agent.noise_kind",
                f": ou needs a row from each env at every step, and {group.name} spends a step on "
                "each reset. Use gaussian, or another autoreset mode.",
            )

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        """Empty, with its memory reserved."""
        spec, group = self.spec, self.group
        capacity, setting = schedule_of(spec).capacity(spec)
        if (lineup := self._problem.lineup) and setting != "buffer.capacity":
            capacity *= len(lineup.policies[seat])
        obs, action = (allocate(fields_of(own, ""), 1) for own in self._problem.spaces_of(seat))
        with blaming("env", ValueError):
            extras = Policy(agent).extras_like(FrameStacker(obs, spec.frames).shown)
            if extras.get(PROPENSITY, 0) is None:
                problem = f": {spec.agent.kind} cannot say how likely its actions are"
                cure = ". Use dqn, sac or ppo, Gaussian noise above 0, or an agent with act()."
                raise bad_setting("buffer.propensities", problem + cure)
            schema = Schema.infer(obs, action, extras | dict(group.details_like), lead_axes=1)
        if spec.buffer.demonstrations:
            self._shown = Demonstrations(
                spec, agent, self._problem.seats, schema.obs, schema.action
            )
            capacity += self._shown.room
        try:
            buffer = new_buffer(spec, capacity, near, seat)
        except ValueError as error:
            raise bad_setting(setting, f": {sentence(error)}") from error
        complete_view(buffer, schema, self.factory, self._goal_env)
        try:
            buffer.reserve(schema)
        except (MemoryError, OSError, OverflowError) as error:
            if isinstance(error, NoRoom) and setting != "buffer.capacity":
                problem = f": {error.message}. Lower it, or env.num_envs."
                raise bad_setting(setting, problem) from error
            raise bad_setting(setting, f": {sentence(error)}") from error
        except Exception as error:
            problem = f": {spec.sampler.kind} could not start: {describe(error)}."
            raise bad_setting("buffer.sampler", problem) from error
        if setting == "buffer.capacity":  # a rollout's batches are no larger than it is
            row_bytes = sum(field.nbytes for field in schema.fields())
            check_fits("agent.batch_size", 2 * agent.settings.batch_size * row_bytes)
        if self._shown:
            acquaint(agent, self._shown.join(buffer))
        return buffer

    def start(self, team: Team, schedules: Sequence[Schedule]) -> Feed:
        Feed.__init__(self, team, schedules)
        self.growing_buffers, train = [schedule.buffer for schedule in schedules], self.spec.train
        for schedule in schedules:
            if self._shown:
                schedule.wrap(self._shown)
            if train.init_from and train.init_cloning_steps and can_clone(self.spec):
                schedule.wrap(Teacher(self.spec, schedule.agent))
        if team.players:
            for schedule, names in zip(schedules, team.players.lineup.policies, strict=True):
                schedule.players = len(names)
            if self.spec.has_self_play:
                self._league = self.env_evaluator.league = League(self.spec, team)
                self.told_share = AGAINST_RANDOM
        self.start_collecting()
        return self

    def start_collecting(self) -> None:
        spec = self.spec
        if spec.cluster:
            note(f"cluster has no effect without {worded('--cluster', 'a cluster')}.")
        with blaming("env", EnvError):
            kind = collector_for(self.group)
            self.collector = kind(
                self.group, self.team.players or self.team.policy, spec.seed, spec.frames
            )

    @property
    def open_envs(self) -> Group | None:
        return self.group if self._is_open else None

    def start_again(self) -> None:
        self.collector.skip_to(0)

    def mode_at(self, step: int) -> Mode:
        return "random" if self.schedules[0].acts_at_random(step) else "explore"

    def can_stretch(self, step: int) -> bool:
        if not (self.stores_late and self._is_open) or self.group.cast:
            return False
        if self.mode_at(step) == "random":
            return False
        return isinstance(self.group, CompiledGroup) or not self.collector.ends_often

    def stretch(self, after: Callable[[Calls, Steps, Array], None]) -> Stretch:
        return Stretch(self.collector, after)

    def collect(self, step: int) -> Collected | None:
        if not self._is_open:
            if not self._has_reopened:
                self._has_reopened = True
                note(
                    "The env cannot be opened twice, so training gives it up for each evaluation, "
                    "and then replays the open episode."
                )
            self._resources.callback(self.group.close)  # if it is the first use of a shared env
            self.group, self._is_open = open_group(self.spec, self.factory, self.group.count), True
            self._cut_lost(self.collector.move_to(self.group, self._wrapper_states))
        if self._league:
            self._league.advance(step)
        steps, episodes = self.collector.step(self.mode_at(step))
        self.stride = len(steps.reward)
        return steps, self._league.telling(steps, episodes) if self._league else episodes

    def pause(self) -> None:
        self._is_open = False
        self.group.close()

    def settle_weights(self) -> None:
        if self._league:
            self._league.average()

    def finish(self) -> None:
        self._read_wrappers()
        if self.spec.env_fn is None:  # which may give one instance, to be closed only once
            self.pause()

    @contextmanager
    def _spare_env(self) -> Iterator[Group]:
        seed, workers, factory = self.spec.seed, self.spec.env.workers, self.env_evaluator.factory
        with seeded_globals(seed), closing(start_group(factory, 1, workers)) as group:
            if self._is_shared:
                raise EnvError("env_fn gives the instance that training holds")
            yield group

    def some_observations(self) -> Nested | None:
        """From a little random play in an env of its own, which training knows nothing of."""
        rng, rows = generator(self.spec.seed, Draws.SURVEY), list[Steps]()
        with suppress(EnvError, SpaceError), self._spare_env() as group:
            actions = Actions(group.action_space)

            def act(obs: Nested) -> Nested:
                mask = obs[MASK] if self.factory.action_mask else None
                return actions.decode(actions.random(rng, len(next(leaves(obs))[1]), mask))

            count = group.count if group.in_lockstep else SURVEYED_EPISODES
            seeds = rng.integers(2**31, size=count).tolist()
            play(group, Memoryless(act), seeds, None, SURVEYED_STEPS, "surveying", rows.append)
            return joined(rows).obs
        return None

    @functools.cached_property
    def scores_apart(self) -> bool:
        if self.spec.env_fn is None:
            return True
        with suppress(EnvError), self._spare_env():
            return True
        return False

    def _make_own(self) -> Env:
        """`env_fn`. If it gives the same instance again, only the first use may close that."""
        assert self.spec.env_fn is not None
        env = self.spec.env_fn()
        inner = getattr(env, "unwrapped", env)
        if inner is self._first_made:
            self._is_shared = True
            return borrowed(env)
        self._first_made = inner if self._first_made is None else self._first_made
        return env

    def score(self, policy: Player, purpose: Purpose) -> Score:
        self._read_wrappers()
        if self._takes_turns:
            self.pause()
        try:
            return self.env_evaluator(policy, purpose)
        except EnvError:  # perhaps as a robot or a port that training holds
            if not self._is_open:
                raise
            self._takes_turns = True
            return self.score(policy, purpose)
        finally:
            if self._is_shared:  # evaluation has played in the training env
                self._is_open = False

    def cut(self, streams: Iterable[int]) -> None:
        lost, players = list(streams), self.team.players
        for seat, schedule in enumerate(self.schedules):
            schedule.cut(players.streams_of(seat, lost) if players else lost)

    def _cut_lost(self, lost: Sequence[int]) -> None:
        if lost:
            self.cut(lost)
            limit = (
                f", and a VectorEnv to have taken at most {MAX_REPLAY_ROWS:,} steps "
                f"({MAX_REPLAY_STEPS:,} for each env) since all its envs were last reset together"
            )
            note(
                f"{len(lost)} of {self.group.count} envs could not be restored by replaying their "
                "seed and actions, which needs all their randomness to come from self.np_random, "
                "and what lasts from one episode to the next to be in a wrapper's plain attributes"
                f"{limit * self.group.in_lockstep}. Their episodes are cut as truncated, and the "
                "run goes on."
            )

    def state(self) -> State:
        self._read_wrappers()
        return {
            "collector": self.collector.state(),
            "wrappers": self._wrapper_states,
            "streams": self._streams,
            "stride": self.stride,
            "league": self._league and self._league.state(),
        }

    def restore(self, checkpoint: Checkpoint, state: State) -> None:
        self._streams = state["streams"]
        self.stride = state["stride"]  # for an evaluation that is still due
        if self._league:
            self._league.restore(state["league"])
        with blaming("env", EnvError):
            if "collector" in state and not self.spec.steers("env"):
                return self._cut_lost(self.collector.restore(state["collector"], state["wrappers"]))
            given = {name.removeprefix("env.kwargs.") for name in self.spec.steered}
            self.group.restore_wrappers([without(own, given) for own in state["wrappers"]])
            self.cut(range(self._streams))
            if "collector" in state:  # whose open episodes were of another env
                return self.collector.follow_on(state["collector"])
            self.collector.skip_to(checkpoint.manifest["step"] + 1)
        cure = worded(" Add --cluster to go back.", "")
        note(f"The run was on a cluster, and goes on here.{cure}")

    def check_same(self, checkpoint: Checkpoint, problem: Problem) -> None:
        check_spaces(checkpoint, self.group, ("low", "high") * self.spec.steers("env"))

    def reopen(self, checkpoint: Checkpoint, saved: Problem) -> Score:
        self.env_evaluator = Evaluator.of_checkpoint(self.spec, checkpoint, saved)
        return {"env": self.spec.subject or self.spec.env.id}
