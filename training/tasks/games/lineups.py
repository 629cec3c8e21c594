"""Who shares a policy, and what random play shows of the players' interests."""

import numpy as np

from rlbuf.agents.players import Dice, Lineup, Players, Seat
from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.team import seat_weights
from rlbuf.core.data import Array, Steps
from rlbuf.core.data.turns import CLOSES, REWARD, return_key
from rlbuf.core.errors import EnvError, bad_setting, describe, did_you_mean
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Episode
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import play
from rlbuf.envs.games.env import Cast
from rlbuf.envs.games.openness import is_open
from rlbuf.envs.masks import has_mask_part

from ...spec.model import Changes, Spec
from ...spec.sections import PlayersSpec

_ROUND, _MOST_GAMES, _ENOUGH_STEPS, _LONGEST = 20, 200, 2000, 500
_ALLIED, _OPPOSED = 0.6, 0.5
ENTROPY, HIDDEN_CLIP = 0.15, 0.05
_OF_MATCHES = ("edge", "win_rate")


def random_players(cast: Cast, rng: np.random.Generator) -> Players:
    seats = []
    for kind, (names, (seen, taken)) in enumerate(zip(cast.kinds, cast.spaces, strict=True)):
        dice = Dice(Actions(taken), cast.has_mask and has_mask_part(seen, taken), rng)
        seats.append(Seat(dice, dice.actions, kind, np.ones((1, len(names)), bool)))
    return Players(Lineup(cast.kinds, cast.kinds, []), seats)


def _groups(setting: str, given: list[list[str]], cast: Cast) -> list[list[str]]:
    """Those that are given, and one for each player that is in none."""
    listed = [name for names in given for name in names]
    for name in listed:
        if name not in cast.names:
            problem = f": there is no player {name!r}. {did_you_mean(name, cast.names)}"
            raise bad_setting(setting, problem)
        if listed.count(name) > 1:
            raise bad_setting(setting, f" lists {name} twice.")
    return [*filter(None, given), *([name] for name in cast.names if name not in listed)]


def _policies(share: bool | str | list[list[str]], cast: Cast) -> list[list[str]]:
    if isinstance(share, str):
        return cast.kinds
    policies = _groups("players.share", [cast.names] if share is True else share or [], cast)
    for first, *others in policies:
        for other in others:
            if cast.spaces_of(other) != cast.spaces_of(first):
                problem = f": {first} and {other} cannot share a policy, as their spaces differ."
                raise bad_setting("players.share", problem)
    return policies


def _random_play(group: Group, cast: Cast) -> tuple[Array, Array, float]:
    """Each player's returns; its rewards, if all had as many turns; and a game's mean length."""
    players, episodes = random_players(cast, np.random.default_rng(0)), list[Episode]()
    ticks = list[tuple[Array, Array]]()

    def hear(steps: Steps) -> None:
        ticks.append((steps.stream, steps.next_obs[0].copy()))

    while len(episodes) < _MOST_GAMES and sum(own.length for own in episodes) < _ENOUGH_STEPS:
        seeds = range(len(episodes), len(episodes) + _ROUND)
        episodes += play(group, players, seeds, None, _LONGEST, "playing at random", hear)
    returns = np.array([[own.info[return_key(name)] for own in episodes] for name in cast.names])
    streams, status = map(np.concatenate, zip(*ticks, strict=True))
    by_player = status[np.argsort(streams, kind="stable")].swapaxes(0, 1)
    rewards = [own[own[:, CLOSES] > 0, REWARD] for own in by_player]
    is_level = len({*map(len, rewards)}) == 1 and len(rewards[0]) > 2
    return returns, np.array(rewards) if is_level else returns, len(streams) / len(episodes)


def _standardized(rows: Array) -> Array:
    spreads = np.where(np.ptp(rows, 1) > 1e-9 * abs(rows).max(1), rows.std(1), np.inf)
    return np.asarray((rows - rows.mean(1, keepdims=True)) / spreads[:, None])


def _cancel(paid: Array, sides: list[list[str]], cast: Cast) -> bool:
    own = _standardized(np.array([paid[np.isin(cast.names, side)].mean(0) for side in sides]))
    return bool(own.sum(0).var() < _OPPOSED * own.var(1).sum())


def _allies(returns: Array, cast: Cast) -> list[list[str]]:
    scores, sides = _standardized(returns), dict[int, list[str]]()
    for at, name in enumerate(cast.names):
        allies = (first for first in sides if np.mean(scores[first] * scores[at]) > _ALLIED)
        sides.setdefault(next(allies, at), []).append(name)
    return list(sides.values())


def lineup_of(spec: Spec, group: Group) -> Lineup:
    """Players whose returns move together are a side. Interests oppose if sides' returns cancel.

    So they do if the changes in their rewards cancel, which a steady cost of one's own cannot hide.
    """
    cast, given = group.cast, spec.players or PlayersSpec.model_validate({})
    assert cast is not None
    policies, (returns, rewards, length) = _policies(given.share, cast), _random_play(group, cast)
    if isinstance(given.sides, str):
        sides = _allies(returns, cast)
    else:
        sides = _groups("players.sides", given.sides, cast)
    is_opposed = _cancel(returns, sides, cast) or _cancel(np.diff(rewards), sides, cast)
    if not returns.any() and given.self_play == "auto":
        note(
            f"No player's return was other than 0 in {returns.shape[1]} random games. If they are "
            "rivals, set players.self_play: true."
        )
    try:
        hides_nothing = len(sides) > 1 and group.tell(is_open)[0]
    except Exception as error:
        raise EnvError(f"{group.name} raised as it was played: {describe(error)}") from error
    return Lineup(cast.kinds, policies, sides, is_opposed, hides_nothing, length)


def inherited(weights: dict[str, Array], theirs: Lineup, ours: Lineup) -> dict[str, Array]:
    """Each policy takes that of its first player, by name. A stranger takes the only one."""
    taken: dict[str, Array] = {}
    seats = {name: at for at, names in enumerate(theirs.policies) for name in names}
    for at, (name, *_) in enumerate(ours.policies):
        if len(theirs.policies) > 1 and name not in seats:
            raise ValueError(f"it has no policy for the player {name}")
        own = seat_weights(weights, seats[name]) if len(theirs.policies) > 1 else weights
        prefix = f"seat_{at}." * (len(ours.policies) > 1)
        taken |= {prefix + key: array for key, array in own.items()}
    return taken


def settled_for(spec: Spec, lineup: Lineup | None, cast: Cast | None) -> Changes:
    if lineup is None or cast is None:
        if spec.players or spec.eval.metric in _OF_MATCHES:
            name = "players" if spec.players else "eval.metric"
            raise bad_setting(name, f" is for a PettingZoo env, and {spec.subject} is none.")
        return {}
    given = spec.players.self_play if spec.players else "auto"
    self_play = lineup.is_opposed if given == "auto" else given
    if self_play and len(lineup.sides) < 2:
        raise bad_setting(
            "players.self_play", " needs two sides, and found one. Give players.sides."
        )
    if not self_play and spec.eval.metric in _OF_MATCHES:
        raise bad_setting("eval.metric", f": {spec.eval.metric} needs players.self_play.")
    settled = PlayersSpec(share=lineup.policies, sides=lineup.sides, self_play=self_play)
    changes: Changes = {"players": settled}
    if self_play and given == "auto":
        note(
            f"The sides are {' against '.join(map('+'.join, lineup.sides))}, so they also train "
            "against earlier snapshots. Training's returns are those against random play."
        )
    if self_play and spec.eval.metric == "mean_return":
        changes["eval.metric"] = "edge"
    able = spec.agent.part.abilities
    if self_play and spec.eval.stochastic == "auto":  # a policy that is foreseen can be beaten
        changes["eval.stochastic"] = bool(able.stochastic) and not lineup.is_open
    if self_play:
        # Entropy keeps play varied. With small steps, it also damps the chase of each new reply.
        own = {"entropy": ENTROPY} if not any(Actions(x).continuous for _, x in cast.spaces) else {}
        own |= {} if lineup.is_open else {"clip": HIDDEN_CLIP}
        changes["agent"] = spec.agent.with_defaults(**own if able.scores_samples else {})
    return changes
