"""The task of recommending, learned from a log of interactions."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rlbuf.agents import Agent, Context, LogSettings
from rlbuf.agents.log_settings import ON_A_LOG
from rlbuf.agents.team import Team
from rlbuf.buffers import Buffer, History
from rlbuf.core.data import Array, State
from rlbuf.core.digests import digest_of
from rlbuf.core.errors import InputError, bad_setting, blaming, did_you_mean
from rlbuf.core.findings import listed
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Player, Purpose
from rlbuf.readers.steps.steps_table import hint_for
from rlbuf.training.run.teams import acts_by_state, trained_team
from rlbuf.training.run.unused_settings import note_if_given
from rlbuf.training.saved.checkpoints import Checkpoint, Served
from rlbuf.training.schedules.base import Schedule
from rlbuf.training.spec.model import Changes, Spec
from rlbuf.training.spec.parts import parts
from rlbuf.training.tasks.base import ON_A_FILE, Problem, Score, Task, buffer_for_file, other_data
from rlbuf.training.tasks.feed import Feed

from . import estimating, fits
from .blends.blend import ALONE, BEST_SELLERS, DISLIKED, Blend, given_weights
from .blends.choosing import Chooser
from .blends.followers import PREFIXES
from .evaluator import RankingEvaluator
from .logs import prepared_log, synthetic
from .logs.cases import Cases
from .logs.histories import Histories, Part
from .logs.items import PREFIX, Items, continuing
from .logs.preparing import check_propensities
from .logs.views import LogView, returns_of
from .networks import HistoryNetworks, HistoryObservations, history_spaces, reads_sequences
from .reading.names import is_header_of_a_log
from .recommender import Recommender
from .reinforce import ReinforceSettings
from .settings import LogTaskSettings

USUAL_AGENT = {
    "state_encoder": "attention", "hidden": [128], "negatives": 512, "weight_decay": 1.0,
    "lr": 5e-3, "lr_final": 0.0,
}  # fmt: skip
USUAL_HISTORY, EPOCHS, MOST_LEARNED_VECTORS = 50, 6, 100_000
_ROWS_AT_ONCE = 1 << 18
_NO_ENV = "id kwargs num_envs workers normalize wrappers action_bounds action_mask"
_IDLE_BY_SPLIT = {
    "time": "data.seed",
    "leave_one_out": "data.seed data.held_out",
    "none": "data.seed data.held_out eval.every eval.k eval.max_cases train.patience "
    "train.restore_best",
}


def _check_name(role: str, name: object, setting: str) -> None:
    if name not in parts(role):
        what, cure = "step" if role == "function" else "encoder", did_you_mean(name, parts(role))
        raise bad_setting(setting, f": there is no {what} {name!r}. {cure}")


class LogTask(Task):
    """A log of who rated or clicked what, or `synthetic` for a generated one."""

    kind = "log"
    Settings = LogTaskSettings
    settings: LogTaskSettings
    _earlier: Checkpoint | None
    """The fit that this one goes on from."""
    unused: ClassVar = ON_A_FILE | dict.fromkeys(
        ("eval.episodes", "eval.max_steps", *(f"env.{name}" for name in _NO_ENV.split())),
        "on a log",
    )
    metrics = ("hit_rate", "ndcg", "reward_hit_rate", "loss")
    table_prefix = PREFIX
    always_validates = True
    usual_agent = "bc"
    used_through = "a recommender: use `rlbuf recommend`"

    @classmethod
    def takes(cls, path: Path) -> bool:
        """Any file that no other task knows may be a log."""
        others = (task for task in parts("task").values() if not issubclass(task, LogTask))
        return not any(task.takes(path) for task in others)

    @classmethod
    def recognizes(cls, columns: list[str]) -> bool:
        return is_header_of_a_log(columns)

    @classmethod
    def check(cls, spec: Spec) -> None:
        agent, data = spec.agent, spec.task.settings
        assert isinstance(data, LogTaskSettings)
        if not agent.part.abilities.logs:
            able = ", ".join(name for name, part in parts("agent").items() if part.abilities.logs)
            hint = hint_for(Path(data.path), cls.recognizes)
            raise bad_setting(
                "agent", f": {agent.kind} cannot learn from a log. Choose from: {able}.{hint}"
            )
        given = {
            "env.id": spec.env.id,
            "env.normalize": spec.env.normalize not in (False, "auto"),
            "buffer.view": spec.view,
            "agent.memory": spec.memory,
        }
        for name in filter(given.get, given):
            raise bad_setting(name, " does not apply to a log. Remove it.")
        assert isinstance(agent.settings, LogSettings)
        _check_name("state_encoder", agent.settings.state_encoder, "agent.state_encoder")
        for name in data.prepare:
            _check_name("function", name, "data.prepare")
        if isinstance(agent.settings, ReinforceSettings) and spec.buffer.n_step > 1:
            raise bad_setting("buffer.n_step", ": reinforce sums all that follows. Remove it.")
        note_if_given(spec, "encoder channels layer_norm data.map", "on a log")
        note_if_given(spec, _IDLE_BY_SPLIT.get(data.split, ""), f"with split: {data.split}")
        if data.embeddings:
            note_if_given(spec, "data.embedding_size", "with data.embeddings")

    @classmethod
    def implied(cls, spec: Spec) -> Changes:
        if spec.is_auto:
            spec = replace(spec, agent=spec.agent.with_defaults(**USUAL_AGENT))
        changes, agent, data = super().implied(spec), spec.agent.settings, spec.task.settings
        assert isinstance(data, LogTaskSettings)
        if reads_sequences(agent) and not spec.gives("data.max_history"):
            changes["data.max_history"] = max(USUAL_HISTORY, data.frame_size)
        with contextlib.suppress(InputError):  # which is reported when its weights are read
            if start := spec.train.init_from:
                changes |= fits.taken_over(spec, Checkpoint.best_of(Path(start)))
        if changes["eval.metric"] == "loss" and not spec.gives("eval.goal"):
            changes["eval.goal"] = "min"
        changes |= {f"agent.{name}": getattr(agent, name) for name in ON_A_LOG}
        if isinstance(agent, ReinforceSettings):
            changes["agent.top_k"] = agent.top_k or spec.eval.k
        if data.split == "none":
            changes |= {"train.patience": None, "train.restore_best": False}
        return changes

    def _going_on(self, histories: Histories, fingerprint: str, start: str) -> Histories:
        """A fit that is to be scored starts afresh, if the earlier one may know its test rows."""
        earlier, data = Checkpoint.best_of(Path(start)), self.settings
        earlier = earlier.in_use() if data.split == "none" else earlier
        with blaming("train.init_from", ValueError):
            if f"{PREFIX}ids" not in earlier.weights():
                raise ValueError("it was not trained on a log")
            before = Items.from_tables(earlier.weights())
            joined = continuing(histories, before, refits=not data.embeddings)
        is_other = earlier.manifest["data"]["fingerprint"] != fingerprint and data.split != "none"
        seed = self.spec.seed if data.seed is None else data.seed
        settled = data.model_copy(update=histories.settled)
        if is_other and fits.may_have_seen(earlier, settled, seed, histories):
            note(
                "The earlier run may have learned from rows that this one holds out. So the fit "
                "that is scored starts afresh, and only the one that is served goes on from it."
            )
            return histories
        if gone := len(joined.item_ids) - len(histories.item_ids):
            note(f"{gone:,} of its items have no training row now, and stay as they were.")
        self._earlier = earlier
        return joined

    def open(self, saved: Problem | None) -> Problem:
        spec, data, self._earlier = self.spec, self.settings, None
        histories, fingerprint = prepared_log.load(data, spec.seed)
        if saved:
            trained = Items.from_tables(saved.tables)
            if np.array_equal(histories.item_ids, trained.ids[: len(histories.item_ids)]):
                # A fit on another machine may differ.
                own: State = {"embeddings": trained.embeddings, "private": trained.private}
                histories = replace(histories, item_ids=trained.ids, **own)
        elif spec.train.init_from:
            histories = self._going_on(histories, fingerprint, spec.train.init_from)
        self.histories, self.items, agent = histories, Items.of(histories), spec.agent.settings
        settled = self._meaning(is_new=not saved) | (self._sized() if spec.is_auto else {})
        if getattr(agent, "learns_vectors", True) is None:
            settled["agent.learns_vectors"] = len(self.items.ids) <= MOST_LEARNED_VECTORS
        settled |= self._for_reinforce(agent) if isinstance(agent, ReinforceSettings) else {}
        if not (saved or self.no_score or len(histories.cases(Part.TEST, data.min_context or 1))):
            note(
                f"{self._no_cases.capitalize()}, so nothing can be scored. Try another data.split."
            )
        facts: State = {
            "data": {"fingerprint": fingerprint, "rating_scale": histories.rating_scale}
        }
        facts["data"] |= {"end": histories.end, "rows": len(histories.item)}
        spaces = history_spaces(data.length, histories.embeddings.shape[1])
        tables = {**(saved.tables if saved else {}), **self.items.tables()}
        tables |= {} if histories.disliked is None else {DISLIKED: np.array([histories.disliked])}
        return Problem(*spaces, 1, tables, facts, settled)

    def _meaning(self, is_new: bool) -> Changes:
        data, found = self.settings, dict(self.histories.settled)
        if data.repeats != "auto":
            del found["repeats"]
        elif found["repeats"] and is_new:
            note("Users come back to items, so lists may have those that they know (data.repeats).")
        if not data.positive and isinstance(rule := found.get("positive"), dict) and is_new:
            note(f"Ratings below {rule['rating']:g} count as dislikes (data.positive).")
        return {f"data.{name}": value for name, value in found.items()}

    def _sized(self) -> Changes:
        """A few passes over the rows, or fewer for an update, within bounds."""
        spec, rows = self.spec, np.count_nonzero(self.histories.part == Part.TRAIN)
        size = spec.agent.settings.batch_size
        if not spec.gives("agent.batch_size"):
            size = 400 * 2 ** int(np.searchsorted([30_000, 300_000, 1_000_000], rows))
        updates = int(np.clip(EPOCHS * rows / size, 100, 3000) / (3 if self._earlier else 1))
        sizes = {"agent.batch_size": size, "train.updates": updates, "log.every": updates // 10}
        return {name: value for name, value in sizes.items() if not spec.gives(name)}

    @functools.cached_property
    def chooser(self) -> Chooser:
        """Once the spec is settled, and the agent is made."""
        spec, data = self.spec, self.settings
        context, repeats = data.min_context or 1, data.repeats is True
        cases = Cases(self.histories, spec.eval.k, repeats, context, spec.eval.max_cases)
        gamma = spec.agent.settings.gamma if spec.agent.part.abilities.values else None
        return Chooser(cases, data, self._problem.tables, gamma)

    def _worth(self, rows: Array) -> Array:
        return self.histories.worth(rows, bool(self.settings.reward or self.settings.events))

    def _for_reinforce(self, agent: ReinforceSettings) -> Changes:
        logged = self.histories.propensity
        fits = logged is None if agent.fit_propensities is None else agent.fit_propensities
        if not self._worth(np.arange(len(self.histories.item))).any():
            raise bad_setting("data.reward", ": every reward is 0, so reinforce cannot learn.")
        if not fits:
            if logged is None:
                raise bad_setting("agent.fit_propensities", " is false, and the log has none.")
            with prepared_log.blaming_data():
                check_propensities(logged)
        return {"agent.fit_propensities": fits}

    @property
    def _no_cases(self) -> str:
        if (context := self.settings.min_context or 1) > 1:
            return f"no held-out row follows {context} others (data.min_context)"
        return "no held-out positive has a row before it"

    def inherited(self, checkpoint: Checkpoint, problem: Problem) -> dict[str, Array] | None:
        """What was learned for each item follows its id."""
        if self._earlier is None:
            return None
        weights = self._earlier.weights()
        rows = Items.from_tables(weights).rows_of(self.items.ids)
        return {
            name: own[rows] if name.endswith(".vectors.correction") else own
            for name, own in weights.items()
            if not name.startswith(PREFIX)
        }

    def context(self, context: Context, problem: Problem) -> Context:
        items, self._problem = Items.from_tables(problem.tables), problem

        def networks(*arguments: Any) -> HistoryNetworks:
            self._networks = HistoryNetworks(*arguments, items, self.settings.length)  # type: ignore[call-arg]
            return self._networks

        return replace(context, observations=HistoryObservations, networks=networks)

    def _recommender(self, policy: Player) -> Recommender:
        """Its network alone. `policy` is that of the agent that was last made in its `context`."""
        items, scale = self._networks.items, self._problem.facts["data"]["rating_scale"]
        blend = Blend(self._problem.tables, self.settings, scale is not None)
        view, table = History(self.settings.length, items.embeddings), self._networks.table()
        return Recommender(self.settings, items, scale, view, policy, table, blend, ALONE)

    def recommender(self, policy: Player) -> Recommender:
        """As it is served."""
        own = self._recommender(policy)
        weights = given_weights(self.settings) or self._problem.facts["data"].get("weights")
        if weights and not (weights.keys() & PREFIXES) - own.blend.followers.keys():
            return replace(own, weights=weights)
        note("Its run has not finished, or kept no counts to blend, so this is its network alone.")
        return own

    def to_serve(self, best: Checkpoint, score: Score) -> Served:
        weights = score["served"]["weights"] if score else self.chooser.unchosen
        settings, problem = self.chooser.settings(weights), self._problem
        if self.settings.refit and not self.no_score:
            for holder, name in (self, "chooser"), (self.histories, "neighbours"):
                vars(holder).pop(name, None)  # to make room
            task, problem, team = fits.refit(self.spec, best)
        else:
            task, team = self, trained_team(best, self, problem)
        assert isinstance(task, LogTask)
        tables = task.chooser.tables(settings)
        if len(hits := task.items.ids[np.flatnonzero(tables.get(BEST_SELLERS, []))]):
            note(f"Many of the latest users took {listed(hits.tolist(), 5)}, so lists favour that.")
        facts = {"data": problem.facts["data"] | {"weights": weights}}
        state = {"agent": team.state()} if acts_by_state(self.spec) else None
        return Served(facts, team.weights() | tables, state)

    def estimate(self, team: Team, problem: Problem, path: Path) -> Score:
        data = self.settings.model_copy(update={"path": str(path)})
        is_flattered = problem.facts["data"]["fingerprint"].startswith(digest_of(path)[:8])
        return estimating.estimate(self.recommender(team.policy), data, is_flattered)

    def buffer_of(self, part: Part, near: Path) -> Buffer:
        histories, agent, returns = self.histories, self.spec.agent, None
        rows, packs = histories.transitions(part), reads_sequences(agent.settings)
        if isinstance(agent.settings, ReinforceSettings):
            returns = returns_of(histories, rows, self._worth(rows), agent.settings.gamma)
        view = LogView(self.settings.length, histories, rows, packs, returns)
        buffer = buffer_for_file(self.spec, max(len(rows), 1), near, view)
        with blaming("data.path", ValueError, MemoryError):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                buffer.extend(histories.steps(rows[start : start + _ROWS_AT_ONCE]))
        return buffer

    def start(self, team: Team, schedules: Sequence[Schedule]) -> Feed:
        if reads_sequences(self.spec.agent.settings):  # the batch's size counts steps
            schedules[0].batch_size = -(-schedules[0].batch_size // self.settings.length)
        return super().start(team, schedules)

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        return self.buffer_of(Part.TRAIN, near)

    @property
    def no_score(self) -> str | None:
        return "Hold some rows out with data.split" if self.settings.split == "none" else None

    def score(self, policy: Player, purpose: Purpose) -> Score:
        if self.no_score:
            return {}
        network, evaluator = self._recommender(policy).network, RankingEvaluator(self.chooser)
        if purpose is not Purpose.TEST:
            return evaluator.validate(network)
        score = evaluator.test(network)
        return score and score | {"synthetic": self.settings.path == synthetic.NAME}

    def check_same(self, checkpoint: Checkpoint, problem: Problem) -> None:
        super().check_same(checkpoint, problem)
        if not np.array_equal(self.items.ids, Items.from_tables(checkpoint.weights()).ids):
            raise InputError(
                f"the log now reads with other items than when {checkpoint.folder} was trained, "
                "perhaps as rows that were dropped can now be read. Train again to score on it."
            )

    def reopen(self, checkpoint: Checkpoint, saved: Problem) -> Score:
        if self.no_score:
            raise InputError(
                f"{checkpoint.folder} was trained with split: none, so no row is held out."
            )
        quick = prepared_log.fingerprint(self.settings, self.spec.seed)  # how the whole one starts
        if not saved.facts["data"]["fingerprint"].startswith(quick):
            raise other_data(self, checkpoint)
        super().reopen(checkpoint, saved)
        if not len(self.chooser.cases.test):
            raise InputError(f"{self._no_cases}.")
        return {"log": self.spec.subject}
