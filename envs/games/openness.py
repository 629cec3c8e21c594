"""Whether a game hides anything. If not, some policy that never samples is as good as any."""

import copy
from typing import Any

import numpy as np

from rlbuf.core.data import MASK, leaves

from ..masks import any_action, as_flags, choices_of, mask_in
from .env import game_in

_TRIES = 8


def _view(game: Any, name: Any) -> bytes:
    return b"".join(np.asarray(x).tobytes() for key, x in leaves(game.observe(name)) if key != MASK)


def _a_move(game: Any, mask_key: str, number: int) -> Any:
    """Of those that are allowed, another for each number."""
    (obs, *_, info), space = game.last(), copy.deepcopy(game.action_space(game.agent_selection))
    space.seed(number)
    if (mask := mask_in(mask_key, obs, info)) is None or not choices_of(space):
        return space.sample()
    flags = as_flags(mask, choices_of(space))
    return any_action(space, flags * (1 + np.random.default_rng(number).random(len(flags))))


def is_open(env: Any) -> bool:
    """Its players take turns, none is dealt anything of its own, and the first move is seen."""
    own = game_in(env)
    if own is None or not own.takes_turns:
        return False
    game, deals, moves, replies = own.game, set(), set(), set()
    for number in range(_TRIES):
        game.reset(seed=number)
        deals.add(tuple(_view(game, name) for name in game.agents))
        game.reset(seed=0)
        moves.add(repr(move := _a_move(game, own.mask_key, number)))
        mover = game.agent_selection
        game.step(move)
        replies.add(
            repr(move) if game.agent_selection == mover else _view(game, game.agent_selection)
        )
    is_dealt = len(deals) > 1 and any(len(set(views)) > 1 for views in deals)
    return not is_dealt and (len(replies) > 1 or len(moves) == 1)
