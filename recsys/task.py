"""The task of recommending, learned from a log of interactions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rlbuf.agents import Agent, Context, LogSettings
from rlbuf.agents.log_settings import ON_A_LOG
from rlbuf.agents.team import Team
from rlbuf.buffers import Buffer, History
from rlbuf.core.data import Array
from rlbuf.core.digests import digest_of
from rlbuf.core.errors import InputError, bad_setting, blaming, did_you_mean
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Player, Purpose
from rlbuf.readers.steps.steps_table import hint_for
from rlbuf.training.run.unused_settings import note_if_given
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.schedules.base import Schedule
from rlbuf.training.spec.model import Changes, Spec
from rlbuf.training.spec.parts import parts
from rlbuf.training.tasks.base import ON_A_FILE, Problem, Score, Task, buffer_for_file, other_data
from rlbuf.training.tasks.feed import Feed

from . import estimating
from .evaluator import RankingEvaluator
from .logs import followers, prepared_log, synthetic
from .logs.histories import Histories, Part
from .logs.items import PREFIX, Items, continuing
from .logs.preparing import check_propensities
from .logs.views import LogView, returns_of
from .networks import HistoryNetworks, HistoryObservations, history_spaces, reads_sequences
from .reading.names import is_header_of_a_log
from .recommender import Recommender
from .reinforce import ReinforceSettings
from .settings import LogTaskSettings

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
    unused: ClassVar = ON_A_FILE | dict.fromkeys(
        ("eval.episodes", "eval.max_steps", *(f"env.{name}" for name in _NO_ENV.split())),
        "on a log",
    )
    metrics = ("hit_rate", "ndcg", "reward_hit_rate", "loss")
    table_prefix = PREFIX
    always_validates = True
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
        changes, agent, data = super().implied(spec), spec.agent.settings, spec.task.settings
        assert isinstance(data, LogTaskSettings)
        if changes["eval.metric"] == "loss" and not spec.gives("eval.goal"):
            changes["eval.goal"] = "min"
        changes |= {f"agent.{name}": getattr(agent, name) for name in ON_A_LOG}
        if isinstance(agent, ReinforceSettings):
            changes["agent.top_k"] = agent.top_k or spec.eval.k
        if data.split == "none":
            changes |= {"train.patience": None, "train.restore_best": False}
        return changes

    @property
    def _length(self) -> int:
        return self.settings.max_history or self.settings.frame_size

    def _histories(self, saved: Problem | None) -> tuple[Histories, str]:
        histories, fingerprint = prepared_log.load(self.settings, self.spec.seed)
        if saved:
            trained = Items.from_tables(saved.tables)
            if np.array_equal(histories.item_ids, trained.ids[: len(histories.item_ids)]):
                # A fit on another machine may differ.
                histories = replace(histories, item_ids=trained.ids, embeddings=trained.embeddings)
        elif start := self.spec.train.init_from:
            checkpoint = Checkpoint.best_of(Path(start))
            with blaming("train.init_from", ValueError):
                if f"{PREFIX}ids" not in checkpoint.weights():
                    raise ValueError("it was not trained on a log")
                before, count = Items.from_tables(checkpoint.weights()), len(histories.item_ids)
                histories = continuing(histories, before, refits=not self.settings.embeddings)
            if gone := len(histories.item_ids) - count:
                note(f"{gone:,} of its items have no training row now, and stay as they were.")
            is_other = checkpoint.manifest["data"]["fingerprint"] != fingerprint
            earlier, split = checkpoint.source().get("data", "split"), self.settings.split
            if is_other and split != "none" and (split == "users" or split != earlier):
                note(
                    f"The earlier run, with split: {earlier}, may have learned from rows that this "
                    "one holds out, which would flatter its score. Give both runs split: time, or "
                    "both leave_one_out."
                )
        return histories, fingerprint

    def open(self, saved: Problem | None) -> Problem:
        self.histories, fingerprint = self._histories(saved)
        spec, data, histories = self.spec, self.settings, self.histories
        self.items, self._worth = Items.of(histories), histories.reward
        if histories.rating_scale and not (data.reward or data.events):
            mean, deviation, least, _ = histories.rating_scale
            self._worth = histories.reward + np.float32((mean - least) / deviation)
        self.evaluator = RankingEvaluator(spec.eval, data, histories, self._worth)
        agent = spec.agent.settings
        settled = self._for_reinforce(agent) if isinstance(agent, ReinforceSettings) else {}
        if not (saved or self.no_score or len(self.evaluator.cases(Purpose.TEST))):
            cure = "Lower data.frame_size, or set data.min_context: 1."
            cure = cure if data.context > 1 else "Try another data.split."
            note(f"{self._no_cases.capitalize()}, so nothing can be scored. {cure}")
        facts = {"data": {"fingerprint": fingerprint, "rating_scale": histories.rating_scale}}
        spaces = history_spaces(self._length, histories.embeddings.shape[1])
        return Problem(*spaces, 1, self._tables(saved), facts, settled)

    def _tables(self, saved: Problem | None) -> Mapping[str, Array]:
        tables = self.items.tables()
        if saved:
            return tables | {n: own for n, own in saved.tables.items() if n in followers.NAMES}
        return followers.WithFollowers(tables, self._followers) if self.settings.blend else tables

    def _followers(self) -> dict[str, Array]:
        settings = self.evaluator.tuned("recency_knn")[1]
        return followers.count_followers(self.evaluator.rivals, settings)

    def _for_reinforce(self, agent: ReinforceSettings) -> Changes:
        logged = self.histories.propensity
        fits = logged is None if agent.fit_propensities is None else agent.fit_propensities
        if not self._worth.any():
            raise bad_setting("data.reward", ": every reward is 0, so reinforce cannot learn.")
        if not fits:
            if logged is None:
                raise bad_setting("agent.fit_propensities", " is false, and the log has none.")
            with prepared_log.blaming_data():
                check_propensities(logged)
        return {"agent.fit_propensities": fits}

    @property
    def _no_cases(self) -> str:
        if (context := self.settings.context) > 1:
            return f"no held-out row follows a full frame of {context}"
        return "no held-out positive has a row before it"

    def inherited(self, checkpoint: Checkpoint, problem: Problem) -> dict[str, Array]:
        """What was learned for each item follows its id."""
        weights = checkpoint.weights()
        rows = Items.from_tables(weights).rows_of(self.items.ids)
        return {
            name: own[rows] if name.endswith(".vectors.correction") else own
            for name, own in weights.items()
            if not name.startswith(PREFIX)
        }

    def context(self, context: Context, problem: Problem) -> Context:
        if self.settings.blend and followers.NAMES[0] not in problem.tables:
            raise bad_setting("data.blend", ": this policy was trained with none, so must be 0.")
        items, self._problem = Items.from_tables(problem.tables), problem

        def networks(*arguments: Any) -> HistoryNetworks:
            self._networks = HistoryNetworks(*arguments, items, self._length)  # type: ignore[call-arg]
            return self._networks

        return replace(context, observations=HistoryObservations, networks=networks)

    def recommender(self, policy: Player) -> Recommender:
        """`policy` is that of the agent that was last made in this task's `context`."""
        items, scale = self._networks.items, self._problem.facts["data"]["rating_scale"]
        blend = followers.blending(self._problem.tables, self.settings.blend, scale is not None)
        view, table = History(self._length, items.embeddings), self._networks.table()
        return Recommender(self.settings, items, scale, view, policy, table, blend)

    def estimate(self, team: Team, problem: Problem, path: Path) -> Score:
        data = self.settings.model_copy(update={"path": str(path)})
        is_flattered = problem.facts["data"]["fingerprint"].startswith(digest_of(path)[:8])
        return estimating.estimate(self.recommender(team.policy), data, is_flattered)

    def buffer_of(self, part: Part, near: Path) -> Buffer:
        histories, agent, returns = self.histories, self.spec.agent, None
        rows, packs = histories.transitions(part), reads_sequences(agent.settings)
        if isinstance(agent.settings, ReinforceSettings):
            returns = returns_of(histories, rows, self._worth, agent.settings.gamma)
        view = LogView(self._length, histories, rows, packs, returns)
        buffer = buffer_for_file(self.spec, max(len(rows), 1), near, view)
        with blaming("data.path", ValueError, MemoryError):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                buffer.extend(histories.steps(rows[start : start + _ROWS_AT_ONCE]))
        return buffer

    def start(self, team: Team, schedules: Sequence[Schedule]) -> Feed:
        if reads_sequences(self.spec.agent.settings):  # the batch's size counts steps
            schedules[0].batch_size = -(-schedules[0].batch_size // self._length)
        return super().start(team, schedules)

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        return self.buffer_of(Part.TRAIN, near)

    @property
    def no_score(self) -> str | None:
        return "Hold some rows out with data.split" if self.settings.split == "none" else None

    def score(self, policy: Player, purpose: Purpose) -> Score:
        if self.no_score:
            return {}
        score = self.evaluator(self.recommender(policy).scores_for, self._length, purpose)
        if score and purpose is Purpose.TEST:
            score["synthetic"] = self.settings.path == synthetic.NAME
        return score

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
        if not len(self.evaluator.cases(Purpose.TEST)):
            raise InputError(f"{self._no_cases}.")
        return {"log": self.spec.subject}
