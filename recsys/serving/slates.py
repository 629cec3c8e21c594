"""A policy that was trained in the simulator, as a recommender."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlbuf.agents.spaces.observations import Observations, Part
from rlbuf.agents.spaces.tree import space_leaves
from rlbuf.core.data import Array, Nested
from rlbuf.core.errors import EnvError, InputError, blaming
from rlbuf.core.notes import note
from rlbuf.envs.collect.batched import own_env
from rlbuf.training.export.graph import PolicyGraph
from rlbuf.training.export.trials import CHECKED_ROWS
from rlbuf.training.run.loader import Trained, reopened
from rlbuf.training.tasks.evaluator import Evaluator

from ..logs import ranking
from ..recommender import Ranked, index_of, users_among
from ..simulator.features import CODES
from ..simulator.slate_session import ALIKE_FROM, SHORTLIST, USERS, SlateSession
from . import bundle

_RESPONSES = "- Inputs {}, float32, shaped as `history`: 1 where an item had that response."
_PROFILE = """
- Input `user_profile`, float32, (users, {}): from `rlbuf.recsys.serving.slates.profiles(RUN)`."""
_CALL = """\
inputs = {{name: np.zeros(history.shape, np.float32) for name in {}}}{}
print(model.run(None, inputs | {{"history": history}})[0])"""


def _env_of(trained: Trained) -> SlateSession:
    evaluator = Evaluator.of_checkpoint(trained.task.spec, trained.checkpoint, trained.problem)
    evaluator.open(1).close()  # which refuses another log than the policy's
    with blaming("env", EnvError):
        env = own_env(evaluator.factory)
    assert isinstance(env, SlateSession)
    return env


def _encoded(env: SlateSession) -> Array:
    codes = [own for name, own in sorted(env.profiles.items()) if name != "user_id"]
    return np.hstack([*np.eye(CODES, dtype=np.float32)[codes], env.lookups[USERS]])


def profiles(run: str | Path) -> dict[str, Array]:
    """Each user's `user_profile`, for the export of a SlateSession-v0 or v1 policy."""
    with reopened(Path(run)) as trained:
        if (env := _env_of(trained)).has_taste:
            raise InputError(f"the export of {run} takes no profile: it needs only a history.")
    return dict(zip(env.user_model.user_ids.tolist(), _encoded(env), strict=True))


def forget_users(seen: Observations) -> None:
    """Have it take a user's encoded profile, and no longer a number in its table of users."""
    space: Any = seen.space
    if seen.is_whole or space["user_profile"]["user_id"].shape:
        raise InputError("its export could hold the log's users. Train in rlbuf/SlateSession-v2.")
    parts = [part for part in seen.parts if part.path[0] != "user_profile"]
    seen.parts = [*parts, Part(("user_profile",), slice(parts[-1].columns.stop, seen.size))]
    space["user_profile"] = spaces.Box(-np.inf, np.inf, (seen.size - parts[-1].columns.stop,))


class SlateServer:
    def __init__(self, trained: Trained) -> None:
        env = _env_of(trained)
        self.env, self.team, self.ids = env, trained.team, env.item_ids
        self.index, self.usual_k = index_of(self.ids), env.slate_size
        if env.action_mode == "slate":
            raise InputError("with action_mode: slate, a policy gives no scores. Use another mode.")
        if trained.task.spec.memory or trained.task.spec.frames:
            raise InputError("this policy remembers its session, which a history does not hold.")

    def ranked(self, obs: Nested, k: int, allowed: Array | None = None) -> Ranked:
        actions = self.team.policy((), obs, None, "greedy")[1]
        return self.env.ranked(actions, obs["user_history"]["history"], k, allowed)

    def _recommend(self, users: Array, k: int, allowed: Array | None) -> Iterator[Ranked]:
        """After the last items that each has in the fitted part of the log."""
        for part in ranking.in_chunks(len(users), len(self.ids)):
            past = self.env.user_model.past(users[part], self.env.history)
            yield self.ranked(self.env.observe(users[part], *past), k, allowed)

    def for_users(
        self, user: str | None, k: int, allowed: Array | None
    ) -> tuple[list[str], Iterator[Ranked]]:
        users = users_among(ids := self.env.user_model.user_ids, user)
        return ids[users].tolist(), self._recommend(users, k, allowed)

    def _after(self, items: Array, responses: Array, k: int, allowed: Array | None) -> Ranked:
        """For whole histories, where nothing else is seen of a user."""
        size, front = self.env.history, ((0, 0), (self.env.history, 0), (0, 0))
        past = np.pad(items, front[:2])[:, -size:], np.pad(responses, front)[:, -size:]
        obs = self.env.observe(self.env.profile_after(items, responses[..., 0]), *past)
        return self.ranked(obs, k, allowed)

    def for_history(
        self, entries: Iterable[str], k: int, allowed: Array | None
    ) -> Iterator[Ranked]:
        """An id alone had the main response."""
        if not self.env.has_taste:
            raise InputError("this policy knows the log's users by id. Use --user or --all.")
        names, items, had = self.env.model.names, [0], [["none"]]
        for entry in filter(None, map(str.strip, entries)):
            parts = None if entry in self.index else re.fullmatch(r"(.+)[:,;\t]\s*(.+)", entry)
            name, said = (parts[1], parts[2].split("+")) if parts else (entry, names[:1])
            if not set(said) <= {*names, "none"}:
                raise InputError(
                    f"write {entry!r} as ID, ID:none, or such as ID:{'+'.join(names)}."
                )
            if name in self.index:
                items, had = [*items, self.index[name]], [*had, said]
            else:
                note(f"Skipped, as training never saw it: {entry}")
        responses = np.array([[np.isin(names, said) for said in had]])
        return iter([self._after(np.array([items]), responses, k, allowed)])

    def export(self, k: int, has_scores: bool, out: Path) -> None:
        env, names, seen = self.env, self.env.model.names, self.team.members[0].observations
        users = np.random.default_rng(0).choice(env.user_model.visitors, CHECKED_ROWS)
        items, responses = env.user_model.past(users, env.history + 1)
        inputs = {"history_numbers": np.where(items, items, -1).astype(np.int64)}
        inputs |= {name: responses[..., n].astype(np.float32) for n, name in enumerate(names)}
        takes, gives = _RESPONSES.format(", ".join(f"`{name}`" for name in names)), ""
        if env.has_taste:
            expected = [self._after(items, responses, k, None)]
        else:
            expected, given = list(self._recommend(users, k, None)), _encoded(env)[users]
            inputs["user_profile"], takes = given, takes + _PROFILE.format(given.shape[1])
            gives = f'\ninputs["user_profile"] = np.zeros({given[:1].shape}, np.float32)'
            forget_users(seen)
        guide = {"also": "", "which": "a slate", "rest": "", "inputs": takes}
        guide["call"], about = _CALL.format(names, gives), {"ids": self.ids[1:].tolist()}
        bundle.write_folder(out, _Slates(self, k), inputs, expected, has_scores, about, guide)


class _Slates(nn.Module):
    """The env's `observe` and `ranked` in torch, around the policy."""

    def __init__(self, recommender: SlateServer, k: int) -> None:
        super().__init__()
        self.env, self.k, self.policy = recommender.env, k, PolicyGraph(recommender.team.members)
        self.embeddings = torch.tensor(self.env.embeddings)
        self.topics = torch.tensor(self.env.model.topics)

    def _boredom(self, items: Tensor, others: Tensor) -> Tensor:
        alike = self.topics[items] @ self.topics[others].transpose(1, 2)
        return ((alike - ALIKE_FROM) / (1 - ALIKE_FROM)).clamp(0, 1).amax(2)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        (history, *given, allow, exclude), env = inputs, self.env

        def latest(values: Tensor) -> Tensor:
            return nn.functional.pad(values, (env.history, 0))[:, -env.history :]

        past, responses = latest(history.clamp(min=0)), given[: len(env.model.names)]
        had = torch.stack([latest(own) * (past > 0) for own in responses], 2)
        seen, own = env.leaves(past, had, torch.tensor), self.policy.agents[0].observations
        if env.has_taste:
            seen |= env.profile_after(history.clamp(min=0), given[0], torch.tensor)
        else:  # picked, as the axis is traced free in size
            columns = torch.arange(own.size - own.parts[-1].columns.start)
            seen["user_profile"] = given[-1][:, columns]
        leaves = (seen[str(path[-1])] for path, _ in space_leaves(own.space, ""))
        (action,), (count, width) = self.policy(*leaves), self.embeddings.shape
        scores = action[:, :width] @ self.embeddings.T
        scores = scores.masked_fill(bundle.forbidden(allow, exclude, count), -torch.inf)
        scores = scores.scatter(1, nn.functional.pad(past * env.bars_history, (1, 0)), -torch.inf)
        if env.action_mode == "vector":
            worth, best = scores.topk(self.k)
            return best * (worth > -torch.inf), worth
        worth, shortlist = scores.topk(min(max(SHORTLIST, self.k), count))
        boredom, picks, merits = self._boredom(shortlist, past), [], []
        aversion = action[:, width:] + env.usual_aversion
        for _ in range(self.k):
            merit, place = (worth - aversion * boredom).max(1, keepdim=True)
            picks.append(shortlist.gather(1, place) * (merit > -torch.inf))
            merits.append(merit)
            worth = worth.scatter(1, place, -torch.inf)
            boredom = torch.maximum(boredom, self._boredom(shortlist, picks[-1]))
        return torch.cat(picks, 1), torch.cat(merits, 1)
