"""The real transitions in one step of a gymnasium vector env, whatever its autoreset mode."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlbuf.core.data import Array, Field, Nested, leaves, map_leaves
from rlbuf.core.data.schema import as_array

_MODES = {"nextstep": "next_step", "samestep": "same_step", "disabled": "disabled"}


def autoreset_mode(mode: object) -> str:
    """From gymnasium's `AutoresetMode`, its value, or one of our three spellings."""
    name = str(getattr(mode, "value", mode)).lower().replace("_", "").replace("-", "")
    if name not in _MODES:
        raise ValueError(
            f"autoreset must be one of {', '.join(_MODES.values())}, not {mode!r}: "
            "pass envs.metadata['autoreset_mode']"
        )
    return _MODES[name]


def with_final_obs(next_obs: Nested, ended: Array, info: Mapping[str, Any] | None) -> Nested:
    """In same-step mode, `next_obs` of an ended env is already its reset: put the real one back."""
    finals = (info or {}).get("final_obs")
    next_obs = map_leaves(lambda leaf: as_array(leaf, "next_obs").copy(), next_obs)
    for env in np.flatnonzero(ended):
        if isinstance(finals, Mapping | tuple):
            final = map_leaves(operator.itemgetter(env), finals)
        else:
            final = finals[env] if finals is not None and env < len(finals) else None
        if final is None:
            raise ValueError(
                f"info['final_obs'] is missing for env {env}, whose episode ended. "
                "In same_step mode, pass the step's info."
            )
        values = dict(leaves(final, "next_obs"))
        for name, leaf in leaves(next_obs, "next_obs"):
            field = Field(f"info['final_obs'] for {name}", leaf.shape[1:], leaf.dtype)
            leaf[env] = field.fit(values.get(name))
    return next_obs
