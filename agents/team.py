"""Independent agents, one for each seat of an env that several play at once."""

from collections.abc import Mapping, Sequence

from rlbuf.buffers.data import Array, Nested, State, Steps

from .base import Agent, check_weights


def seat_weights(weights: Mapping[str, Array], seat: int) -> dict[str, Array]:
    prefix = f"seat_{seat}."
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


class Team:
    """Acts as one agent would, on tuples with a part for each seat. Its members share nothing."""

    def __init__(self, members: Sequence[Agent]) -> None:
        self.members = members
        self.device = members[0].device

    def act(self, obs: Nested) -> Nested:
        return tuple(agent.act(own) for agent, own in zip(self.members, obs, strict=True))

    def explore(self, obs: Nested, rows: int, at_random: bool = False) -> tuple[Nested, Nested]:
        pairs = zip(self.members, obs, strict=True)
        actions, extras = zip(*(a.explore(own, rows, at_random) for a, own in pairs), strict=True)
        return actions, {"seats": extras}

    def overhear(self, obs: Nested, rows: int, at_random: bool) -> None:
        for agent, own in zip(self.members, obs, strict=True):
            agent.overhear(own, rows, at_random)

    def split(self, steps: Steps) -> list[Steps]:
        """Each member's own view of the steps, with its own rewards."""
        return [
            Steps(
                steps.obs[seat], steps.action[seat], steps.extras["rewards"][:, seat],
                steps.next_obs[seat], steps.terminated, steps.truncated, steps.stream,
                steps.extras["seats"][seat],
            )
            for seat in range(len(self.members))
        ]  # fmt: skip

    def advance(self, progress: float) -> None:
        for agent in self.members:
            agent.advance(progress)

    def weights(self) -> dict[str, Array]:
        return {
            f"seat_{seat}.{name}": array
            for seat, agent in enumerate(self.members)
            for name, array in agent.weights().items()
        }

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        check_weights(self.weights(), weights)
        for seat, agent in enumerate(self.members):
            agent.load_weights(seat_weights(weights, seat))

    def state(self) -> State:
        return {"seats": [agent.state() for agent in self.members]}

    def restore(self, state: State) -> None:
        for agent, own in zip(self.members, state["seats"], strict=True):
            agent.restore(own)


def members_of(agent: Agent | Team) -> Sequence[Agent]:
    return agent.members if isinstance(agent, Team) else [agent]
