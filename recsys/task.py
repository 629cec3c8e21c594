"""The task of recommending, learned from a log of interactions."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rlbuf.agents import Agent, Context, LogSettings
from rlbuf.agents.team import Team
from rlbuf.buffers import Buffer, History
from rlbuf.core.data import Array
from rlbuf.core.digests import digest_of
from rlbuf.core.errors import InputError, bad_setting, blaming, did_you_mean
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Player, Purpose
from rlbuf.readers.steps.steps_table import hint_for
from rlbuf.training.run.loader import Trained
from rlbuf.training.run.unused_settings import note_if_given
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.schedules.base import Learner
from rlbuf.training.spec.model import Changes, Spec
from rlbuf.training.spec.parts import parts
from rlbuf.training.tasks.base import ON_A_FILE, Problem, Score, Task, buffer_for_file, other_data
from rlbuf.training.tasks.estimates.report import TRAINED_ON_DATA
from rlbuf.training.tasks.feed import Feed

from . import estimating, followers, prepared_log
from .evaluator import RankingEvaluator
from .items import PREFIX, Items, continuing
from .logs import synthetic
from .logs.histories import Histories, Part
from .logs.preparing import check_propensities
from .networks import Catalog, HistoryNetworks, HistoryObservations, SequenceObservations
from .reading.names import is_header_of_a_log
from .recommender import Recommender
from .reinforce import ReinforceSettings
from .settings import LogTaskSettings
from .views import LogView, returns_of

_ROWS_AT_ONCE = 1 << 18
_NO_ENV = "id kwargs num_envs workers normalize wrappers action_bounds action_mask"


def _check_name(role: str, name: object, setting: str) -> None:
    if name not in parts(role):
        what = "step" if role == "function" else "encoder"
        raise bad_setting(
            setting, f": there is no {what} {name!r}. {did_you_mean(name, parts(role))}"
        )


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
        return not any(
            task.takes(path) for task in parts("task").values() if not issubclass(task, LogTask)
        )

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
        super().check(spec)
        if isinstance(agent.settings, ReinforceSettings) and spec.buffer.n_step > 1:
            raise bad_setting("buffer.n_step", ": reinforce sums all that follows. Remove it.")
        if data.split == "leave_one_out":
            note_if_given(spec, "data.held_out", "with split: leave_one_out")
        note_if_given(spec, "encoder channels layer_norm data.map", "on a log")
        if data.embeddings:
            note_if_given(spec, "data.embedding_size", "with data.embeddings")
        if data.split != "users":
            note_if_given(spec, "data.seed", f"with split: {data.split}")
        if data.split == "none":
            idle = (
                "data.held_out eval.every eval.k eval.max_cases train.patience train.restore_best"
            )
            note_if_given(spec, idle, "with split: none")

    @classmethod
    def implied(cls, spec: Spec) -> Changes:
        changes, agent, data = super().implied(spec), spec.agent.settings, spec.task.settings
        assert isinstance(data, LogTaskSettings)
        if changes["eval.metric"] == "loss" and not spec.gives("eval.goal"):
            changes["eval.goal"] = "min"
        if isinstance(agent, ReinforceSettings):
            changes["agent.top_k"] = agent.top_k or spec.eval.k
        if data.split == "none":
            changes |= {"train.patience": None, "train.restore_best": False}
        return changes

    def view(self, items: Items) -> History:
        return History(self.settings.max_history or self.settings.frame_size, items.embeddings)

    def _catalog(self, items: Items) -> Catalog:
        agent = self.spec.agent.settings
        assert isinstance(agent, LogSettings)
        encoder = parts("state_encoder")[agent.state_encoder]
        length = self.view(items).length
        return Catalog(items.embeddings, length, encoder, items.trained, items.look_alikes)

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
            note(f"{self._no_cases.capitalize()}, so nothing can be scored. {self._for_more_cases}")
        facts = {"data": {"fingerprint": fingerprint, "rating_scale": histories.rating_scale}}
        return Problem(*self._catalog(self.items).spaces(), 1, self._tables(saved), facts, settled)

    def _tables(self, saved: Problem | None) -> followers.LateTables:
        tables = followers.LateTables(self.items.tables())
        if saved:
            tables |= {name: own for name, own in saved.tables.items() if name in followers.NAMES}
        elif self.settings.blend:
            tables |= {n: functools.partial(self._followers_table, n) for n in followers.NAMES}
        return tables

    def _followers_table(self, name: str) -> Array:
        return self._followers[name]

    @functools.cached_property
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

    @property
    def _for_more_cases(self) -> str:
        cure = "Lower data.frame_size, or set data.min_context: 1."
        return cure if self.settings.context > 1 else "Try another data.split."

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
        catalog, self._view = self._catalog(items), self.view(items)

        def networks(*arguments: Any) -> HistoryNetworks:
            self.networks = HistoryNetworks(*arguments, catalog=catalog)  # type: ignore[misc]
            return self.networks

        observations = SequenceObservations if catalog.is_attention else HistoryObservations
        return replace(context, observations=observations, networks=networks)

    @functools.cached_property
    def blend(self) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        has_ratings = self._problem.facts["data"]["rating_scale"] is not None
        return followers.blending(self._problem.tables, self.settings.blend, has_ratings)

    def scorer(self, policy: Player) -> Callable[[Array, Array, Array], Array]:
        """From histories, as `History.present` takes them, to (histories, catalogue) scores."""
        table = torch.from_numpy(self.networks.table())

        def scores(items: Array, ratings: Array, mask: Array) -> Array:
            obs = self._view.present(items, ratings, mask)
            queries = policy(policy.start(len(items)), obs, None, "greedy")[1]
            past = torch.from_numpy(items * mask).long(), torch.from_numpy(ratings)
            return self.blend(torch.from_numpy(queries) @ table.T, *past).numpy()

        return scores

    def recommender(self, team: Team, problem: Problem) -> Recommender:
        items, scale = Items.from_tables(problem.tables), problem.facts["data"]["rating_scale"]
        return Recommender(self.settings, items, scale, self.scorer(team.policy), self._view.length)

    def estimate(self, team: Team, problem: Problem, path: Path) -> Score:
        data = self.settings.model_copy(update={"path": str(path)})
        found = estimating.estimate(self.recommender(team, problem), data)
        if problem.facts["data"]["fingerprint"].startswith(digest_of(path)[:8]):
            found["findings"].append(TRAINED_ON_DATA)
        return found

    def buffer_of(self, part: Part, near: Path) -> Buffer:
        histories, agent, returns = self.histories, self.spec.agent, None
        rows, packs = histories.transitions(part), self._catalog(self.items).is_attention
        if isinstance(agent.settings, ReinforceSettings):
            returns = returns_of(histories, rows, self._worth, agent.settings.gamma)
        view = LogView(self.view(self.items), histories, rows, packs, returns)
        buffer = buffer_for_file(self.spec, max(len(rows), 1), near, view)
        with blaming("data.path", ValueError, MemoryError):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                buffer.extend(histories.steps(rows[start : start + _ROWS_AT_ONCE]))
        return buffer

    def start(self, team: Team, learners: Sequence[Learner]) -> Feed:
        if self.networks.catalog.is_attention:  # the batch's size counts steps
            schedule = learners[0].schedule
            schedule.batch_size = -(-schedule.batch_size // self._view.length)
        return super().start(team, learners)

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        return self.buffer_of(Part.TRAIN, near)

    @property
    def no_score(self) -> str | None:
        return "Hold some rows out with data.split" if self.settings.split == "none" else None

    def score(self, policy: Player, purpose: Purpose) -> Score:
        if self.no_score:
            return {}
        score = self.evaluator(self.scorer(policy), self._view.length, purpose)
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
        quick = prepared_log.fingerprint(
            self.settings, self.spec.seed
        )  # the start of the whole one
        if not saved.facts["data"]["fingerprint"].startswith(quick):
            raise other_data(self, checkpoint)
        super().reopen(checkpoint, saved)
        if not len(self.evaluator.cases(Purpose.TEST)):
            raise InputError(f"{self._no_cases}.")
        return {"log": self.spec.subject}


def recommender_of(trained: Trained) -> Recommender | None:
    """None, if it was not trained on a log."""
    task = trained.task
    return task.recommender(trained.team, trained.problem) if isinstance(task, LogTask) else None
