"""A run's agents: one, or one for each seat. In a game, a seat may serve several players."""

from collections.abc import Mapping, Sequence

from rlbuf.core.data import Array, Nested, State, Steps

from .acting import Decision, Mode, Policy
from .base import Agent
from .players import Lineup, Players


def seat_weights(weights: Mapping[str, Array], seat: int) -> dict[str, Array]:
    prefix = f"seat_{seat}."
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


class Seats(tuple[Policy, ...]):
    """Several policies as one, on tuples with a part for each seat."""

    def start(self, rows: int) -> Nested:
        return tuple(policy.start(rows) for policy in self)

    def __call__(self, carry: Nested, obs: Nested, mask: Array | None, mode: Mode) -> Decision:
        seats = zip(self, carry, obs, strict=True)
        decisions = [policy(memory, seen, mask, mode) for policy, memory, seen in seats]
        carry, actions, extras = zip(*decisions, strict=True)
        return carry, actions, {"seats": extras}


class Team:
    """Its members share nothing. One that is alone has no seat, in spaces or in names."""

    def __init__(
        self, members: Sequence[Agent], lineup: Lineup | None = None, frames: int | None = None
    ) -> None:
        self.members, self._is_alone = members, len(members) == 1
        self.policies = [Policy(agent) for agent in members]
        self.players = Players.of(lineup, self.policies, frames) if lineup else None
        """In a game: those that training has act. A league adds its rivals to them."""
        self.policy = self.players or (self.policies[0] if self._is_alone else Seats(self.policies))
        self.wrappers: State | None = None
        """While its weights are a checkpoint's: that one's record of the env's wrappers."""
        self.samples = False
        """Whether the policy that it stands for samples its actions."""

    @property
    def is_stochastic(self) -> bool:
        return all(policy.is_stochastic for policy in self.policies)

    def parts(self, value: Nested) -> Sequence[Nested]:
        """Each member's part of an observation or an action."""
        return [value] if self._is_alone else list(value)

    def split(self, steps: Steps) -> list[Steps]:
        """Each member's own view of the steps, with its own rewards."""
        if self.players:
            return self.players.split(steps)
        if self._is_alone:
            return [steps]
        return [
            Steps(
                steps.obs[seat], steps.action[seat], steps.extras["rewards"][:, seat],
                steps.next_obs[seat], steps.terminated, steps.truncated, steps.stream,
                steps.extras["seats"][seat],
            )
            for seat in range(len(self.members))
        ]  # fmt: skip

    def weights(self) -> dict[str, Array]:
        return {
            name if self._is_alone else f"seat_{seat}.{name}": array
            for seat, agent in enumerate(self.members)
            for name, array in agent.weights().items()
        }

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        seats = len({name.partition(".")[0] for name in weights if name.startswith("seat_")})
        if not self._is_alone and seats != len(self.members):
            raise ValueError(f"the weights are not those of {len(self.members)} learners")
        for seat, agent in enumerate(self.members):
            agent.load_weights(weights if self._is_alone else seat_weights(weights, seat))

    def state(self) -> State:
        states = [agent.state() for agent in self.members]
        return states[0] if self._is_alone else {"seats": states}

    def restore(self, state: State) -> None:
        states = [state] if self._is_alone else state["seats"]
        for agent, own in zip(self.members, states, strict=True):
            agent.restore(own)
