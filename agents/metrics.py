"""What an agent can say about its own learning. Asking never changes what it learns."""

import contextlib
from collections.abc import Iterator

from rlbuf.core.data import Batch
from rlbuf.core.registry import is_built_in

from .algorithms.dqn import DQN, epsilon_at
from .algorithms.ppo import PPO, policy_figures
from .base import Agent, users_objects, why_torch
from .devices import seeded_torch
from .networks.optim import Adam
from .policy.base import evaluating


def _holds(agent: Agent, method: str) -> bool:
    """Whether the method is ours, and no subclass has changed what the networks mean."""
    for kind in type(agent).__mro__:
        if vars(kind).keys() & {method, "build", "choose", "prepare"}:
            return method in vars(kind) and is_built_in(kind)
    return False


@contextlib.contextmanager
def _undisturbed(agent: Agent) -> Iterator[None]:
    """Users' networks may draw noise even when evaluated. Ours never do."""
    may_draw = why_torch(agent) or users_objects(agent)
    with evaluating(agent), seeded_torch(0) if may_draw else contextlib.nullcontext():
        before = agent.rng.bit_generator.state
        yield
        agent.rng.bit_generator.state = before


def of_updates(agent: Agent) -> dict[str, float]:
    """Each optimiser's gradient norm."""
    return {
        f"train/{name}_grad_norm".replace("adam_", "").replace("optimizer_", ""): float(norm)
        for name, part in vars(agent).items()
        if isinstance(part, Adam) and (norm := part.grad_norm) is not None
    }


def of_exploring(agent: Agent) -> dict[str, float]:
    if isinstance(agent, DQN) and type(agent).choose is DQN.choose:
        return {"train/epsilon": epsilon_at(agent.settings, agent.progress)}
    return {}


def of_values(agent: Agent, rows: Batch) -> dict[str, float]:
    """The return that the agent expects from these rows, and what followed them.

    The rows' rewards are sums over many steps. Where one stops before its episode's end, the rest
    is taken to be like the mean of them all, so the realised return owes nothing to the agent.
    """
    figures = {}
    if (seen := 1 - float(rows.discount.mean())) > 0:
        figures["train/realized_return"] = float(rows.reward.mean()) / seen
    if _holds(agent, "state_value"):
        policy = agent.policy_class(agent)
        carry = rows.extras["memory"] if "memory" in rows.extras else policy.start(len(rows.ids))
        with _undisturbed(agent):
            figures["train/q"] = float(policy.value(carry, rows.obs).mean())
    return figures


def of_rollout(agent: Agent, rows: Batch) -> dict[str, float]:
    """For rows of a rollout that has been learned from."""
    if not (isinstance(agent, PPO) and _holds(agent, "_log_probs")):
        return {}
    with _undisturbed(agent):
        return policy_figures(agent, rows)
