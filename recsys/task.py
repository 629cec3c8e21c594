"""The task of recommending, learned from a log of interactions."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from rlbuf.agents import Agent, Context, LogSettings
from rlbuf.buffers import Buffer, History
from rlbuf.buffers.data.notes import note
from rlbuf.envs.collect.episodes import Policy, Purpose
from rlbuf.training.datasets.steps_table import hint_for
from rlbuf.training.errors import InputError, bad_setting, blaming, did_you_mean
from rlbuf.training.idle import note_if_given
from rlbuf.training.registry import parts
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.spec.model import Spec
from rlbuf.training.tasks.base import ON_A_FILE, Problem, Score, Task

from . import loading
from .evaluator import RankingEvaluator
from .items import PREFIX, Items
from .logs import synthetic
from .logs.histories import Part
from .networks import Catalog, HistoryNetworks, HistoryObservations
from .reading.names import is_header_of_a_log
from .settings import LogTaskSettings

_ROWS_AT_ONCE = 1 << 18
_NO_ENV = "id kwargs num_envs workers normalize wrappers action_bounds action_mask"


def _takes_logs(agent: type[Agent]) -> bool:
    return getattr(agent, "takes_logs", issubclass(agent.Settings, LogSettings))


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
    metrics = ("hit_rate", "ndcg")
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
        if not _takes_logs(agent.part):
            able = ", ".join(name for name, part in parts("agent").items() if _takes_logs(part))
            hint = hint_for(Path(data.path), cls.recognizes)
            raise bad_setting(
                "agent", f": {agent.kind} cannot learn from a log. Choose from: {able}.{hint}"
            )
        if not all(name in agent.values() for name in ("state_encoder", "dropout", "negatives")):
            raise bad_setting(
                "agent",
                f": {agent.kind} sets takes_logs, so its Settings must be a subclass of "
                "rlbuf.agents.LogSettings.",
            )
        given = {
            "env.id": spec.env.id,
            "env.normalize": spec.env.normalize,
            "buffer.view": spec.view,
        }
        for name in filter(given.get, given):
            raise bad_setting(name, " does not apply to a log. Remove it.")
        _check_name("state_encoder", agent.get("state_encoder"), "agent.state_encoder")
        for name in data.prepare:
            _check_name("function", name, "data.prepare")
        super().check(spec)
        note_if_given(spec, "encoder channels layer_norm data.map", "on a log")
        if data.embeddings:
            note_if_given(spec, "data.embedding_size", "with data.embeddings")
        if data.split != "users":
            note_if_given(spec, "data.seed", f"with split: {data.split}")
        if data.split == "none":
            note_if_given(
                spec, "data.held_out eval.every eval.k eval.max_cases", "with split: none"
            )

    def view(self, items: Items) -> History:
        return History(self.settings.max_history or self.settings.frame_size, items.embeddings)

    def _catalog(self, items: Items) -> Catalog:
        encoder = parts("state_encoder")[str(self.spec.agent.get("state_encoder"))]
        return Catalog(items.embeddings, self.view(items).length, encoder)

    def open(self, saved: Problem | None) -> Problem:
        self.histories, fingerprint = loading.load(self.settings, self.spec.seed)
        histories, trained = self.histories, saved and Items.from_tables(saved.tables)
        if trained and np.array_equal(histories.item_ids, trained.ids):
            histories.embeddings = trained.embeddings  # a fit on another machine may differ
        self.items = Items.of(histories)
        self.evaluator = RankingEvaluator(self.spec.eval, histories, self.view(self.items))
        if not (saved or self.no_score or len(histories.cases(Part.TEST))):
            note(
                f"No held-out row follows a full frame of {histories.frame_size}, so nothing can "
                "be "
                "scored. Lower data.frame_size."
            )
        facts = {"data": {"fingerprint": fingerprint, "rating_scale": histories.rating_scale}}
        return Problem(*self._catalog(self.items).spaces(), 1, self.items.tables(), facts)

    def context(self, context: Context, problem: Problem) -> Context:
        catalog = self._catalog(Items.from_tables(problem.tables))
        networks = functools.partial(HistoryNetworks, catalog=catalog)
        return replace(
            context, catalog=catalog, observations=HistoryObservations, networks=networks
        )

    def buffer_of(self, part: Part, near: Path) -> Buffer:
        rows = self.histories.transitions(part)
        buffer = self.new_buffer(max(len(rows), 1), near, view=self.view(self.items))
        with blaming("data.path", ValueError, MemoryError):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                buffer.extend(self.histories.steps(rows[start : start + _ROWS_AT_ONCE]))
        return buffer

    def make_buffer(self, agent: Agent, seat: int, near: Path) -> Buffer:
        return self.buffer_of(Part.TRAIN, near)

    @property
    def no_score(self) -> str | None:
        return "Hold some rows out with data.split" if self.settings.split == "none" else None

    def score(self, policy: Policy, purpose: Purpose) -> Score:
        score = {} if self.no_score else self.evaluator(policy, purpose)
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
        quick = loading.fingerprint(self.settings, self.spec.seed)  # the start of the whole one
        if not saved.facts["data"]["fingerprint"].startswith(quick):
            raise self.other_data(checkpoint)
        super().reopen(checkpoint, saved)
        if not len(self.evaluator.cases(Purpose.TEST)):
            raise InputError(
                f"no held-out row follows a full frame of {self.histories.frame_size}."
            )
        return {"log": self.spec.subject}
