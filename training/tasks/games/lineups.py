"""Who shares a policy, and what random play shows of the players' interests."""

import numpy as np

from rlbuf.agents.players import Dice, Lineup, Players, Seat
from rlbuf.agents.spaces.actions import Actions
from rlbuf.core.data import Array
from rlbuf.core.data.turns import return_key
from rlbuf.core.errors import EnvError, bad_setting, describe, did_you_mean
from rlbuf.core.notes import note
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import play
from rlbuf.envs.games.env import Cast
from rlbuf.envs.games.openness import is_open
from rlbuf.envs.masks import has_mask_part

from ...spec.model import Changes, Spec
from ...spec.sections import PlayersSpec

_ROUND, _MOST_GAMES, _ENOUGH_STEPS, _LONGEST = 20, 200, 2000, 500
_ALLIED, _OPPOSED = 0.9, 0.5
ENTROPY, HIDDEN_CLIP = 0.15, 0.05
_OF_MATCHES = ("edge", "win_rate")


def random_players(cast: Cast, rng: np.random.Generator) -> Players:
    seats = []
    for kind, (names, (seen, taken)) in enumerate(zip(cast.kinds, cast.spaces, strict=True)):
        dice = Dice(Actions(taken), cast.has_mask and has_mask_part(seen, taken), rng)
        seats.append(Seat(dice, dice.actions, kind, np.ones((1, len(names)), bool)))
    return Players(Lineup(cast.kinds, cast.kinds, []), seats)


def _policies(spec: Spec, cast: Cast) -> list[list[str]]:
    share = spec.players.share if spec.players else "auto"
    if share == "auto":
        return cast.kinds
    shared = [cast.names] if share is True else list(filter(None, share or ()))
    listed = [name for names in shared for name in names]
    for name in listed:
        if name not in cast.names:
            problem = f": there is no player {name!r}. {did_you_mean(name, cast.names)}"
            raise bad_setting("players.share", problem)
        if listed.count(name) > 1:
            raise bad_setting("players.share", f" lists {name} twice.")
    for first, *others in shared:
        for other in others:
            if cast.spaces_of(other) != cast.spaces_of(first):
                problem = f": {first} and {other} cannot share a policy, as their spaces differ."
                raise bad_setting("players.share", problem)
    return shared + [[name] for name in cast.names if name not in listed]


def _random_returns(group: Group, cast: Cast) -> tuple[Array, float]:
    """(players, games), and a game's mean length."""
    players, returns, steps = random_players(cast, np.random.default_rng(0)), list[object](), 0
    while len(returns) < _MOST_GAMES and steps < _ENOUGH_STEPS:
        seeds = range(len(returns), len(returns) + _ROUND)
        for episode in play(group, players, seeds, None, _LONGEST, "playing at random"):
            returns.append([episode.info[return_key(name)] for name in cast.names])
            steps += episode.length
    return np.array(returns, float).T, steps / len(returns)


def lineup_of(spec: Spec, group: Group) -> Lineup:
    """Players whose returns move together are a side. Interests oppose if sides' returns cancel."""
    cast = group.cast
    assert cast is not None
    policies, (returns, length) = _policies(spec, cast), _random_returns(group, cast)
    gaps = returns - returns.mean(1, keepdims=True)
    spreads = np.where(np.ptp(returns, 1) > 1e-9 * abs(returns).max(1), gaps.std(1), np.inf)
    scores, sides = gaps / spreads[:, None], dict[int, list[str]]()
    for at, name in enumerate(cast.names):
        allies = (first for first in sides if np.mean(scores[first] * scores[at]) > _ALLIED)
        sides.setdefault(next(allies, at), []).append(name)
    own = scores[list(sides)]
    is_opposed = bool(own.sum(0).var() < _OPPOSED * own.var(1).sum())
    try:
        is_plain = len(sides) > 1 and group.tell(is_open)[0]
    except Exception as error:
        raise EnvError(f"{group.name} raised as it was played: {describe(error)}") from error
    return Lineup(cast.kinds, policies, list(sides.values()), is_opposed, is_plain, length)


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
            "players.self_play", " needs two sides, and these players share their rewards."
        )
    if not self_play and spec.eval.metric in _OF_MATCHES:
        raise bad_setting("eval.metric", f": {spec.eval.metric} needs players.self_play.")
    changes: Changes = {"players": PlayersSpec(share=lineup.policies, self_play=self_play)}
    if self_play and given == "auto":
        note(
            "The players' interests oppose, so they also train against earlier snapshots. "
            "Training's returns are those against random play."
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
