"""A policy that was trained in the simulator, as a recommender for the log's own users."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.agents.spaces.tree import space_leaves
from rlbuf.core.data import Array, Nested
from rlbuf.core.errors import EnvError, InputError, blaming
from rlbuf.envs.collect.batched import own_env
from rlbuf.training.export import onnx_models
from rlbuf.training.export.graph import PolicyGraph
from rlbuf.training.run.loader import Trained
from rlbuf.training.tasks.evaluator import Evaluator

from ..logs import ranking
from ..recommender import Ranked, index_of, users_among
from ..simulator.slate_session import ALIKE_FROM, SHORTLIST, SlateSession
from . import bundle

_INPUTS = """\
- Input `user`, text, (users): one of the `users` in `items.json`. Any other is an error.
- Inputs {responses}, float32, shaped as `history`: 1 where an item had that response."""
_CALL = """\
inputs = {{name: np.zeros(history.shape, np.float32) for name in {names}}}
print(model.run(None, inputs | {{"history": history, "user": np.array([{user}], object)}})[0])"""


class SlateServer:
    def __init__(self, trained: Trained) -> None:
        evaluator = Evaluator.of_checkpoint(trained.task.spec, trained.checkpoint, trained.problem)
        evaluator.open(1).close()  # which refuses another log than the policy's
        with blaming("env", EnvError):
            env = own_env(evaluator.factory)
        assert isinstance(env, SlateSession)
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

    def for_history(self, *arguments: object) -> Iterator[Ranked]:
        raise InputError("a slate policy knows the log's users by id. Use --user or --all.")

    def export(self, k: int, has_scores: bool, out: Path) -> None:
        env, names = self.env, self.env.model.names
        users = np.random.default_rng(0).choice(env.user_model.visitors, onnx_models.CHECKED_ROWS)
        items, responses = env.user_model.past(users, env.history + 1)
        inputs = {"history_numbers": np.where(items, items, -1).astype(np.int64)}
        inputs["user_numbers"] = users.astype(np.int64)
        inputs |= {name: responses[..., n].astype(np.float32) for n, name in enumerate(names)}
        about = {"ids": self.ids[1:].tolist(), "users": env.user_model.user_ids.tolist()}
        guide = {
            "also": ", and its users", "which": "a slate", "rest": "",
            "inputs": _INPUTS.format(responses=", ".join(f"`{name}`" for name in names)),
            "call": _CALL.format(names=names, user=ascii(about["users"][0])),
        }  # fmt: skip
        expected = self._recommend(users, k, None)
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
        (history, users, *responses, allow, exclude), env = inputs, self.env

        def latest(values: Tensor) -> Tensor:
            return nn.functional.pad(values, (env.history, 0))[:, -env.history :]

        past = latest(history.clamp(min=0))
        had = torch.stack([latest(own) * (past > 0) for own in responses], 2)
        seen = env.leaves(users, past, had, torch.tensor)
        leaves = (seen[str(path[-1])] for path, _ in space_leaves(env.observation_space, ""))
        (action,), (count, width) = self.policy(*leaves), self.embeddings.shape
        scores = action[:, :width] @ self.embeddings.T
        scores = scores.masked_fill(bundle.forbidden(allow, exclude, count), -torch.inf)
        scores = scores.scatter(1, nn.functional.pad(past * env.bars_history, (1, 0)), -torch.inf)
        if env.action_mode == "vector":
            worth, best = scores.topk(self.k)
            return best * (worth > -torch.inf), worth
        worth, shortlist = scores.topk(min(max(SHORTLIST, self.k), count))
        boredom, picks, merits = self._boredom(shortlist, past), [], []
        for _ in range(self.k):
            merit, place = (worth - action[:, width:] * boredom).max(1, keepdim=True)
            picks.append(shortlist.gather(1, place) * (merit > -torch.inf))
            merits.append(merit)
            worth = worth.scatter(1, place, -torch.inf)
            boredom = torch.maximum(boredom, self._boredom(shortlist, picks[-1]))
        return torch.cat(picks, 1), torch.cat(merits, 1)
