"""How a game's step is laid out, so that an env and a policy that know nothing of each other agree.

Players with equal spaces are of one *kind*. An observation is `(status, *blocks)`. Each kind's
block has what its players last observed. An action has a block for each kind too. `status` has a
row for each player, kind by kind, with these columns.
"""

ACTS, CLOSES, TERMINATED, TRUNCATED, REWARD, COLUMNS = range(6)
"""Whether it is to act now; whether its last action's outcome is now known; and what that is."""


def return_key(player: str) -> str:
    """In the info of a game's last step."""
    return f"return_{player}"
