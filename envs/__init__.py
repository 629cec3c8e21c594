"""Sources of experience. Importing this package registers rlbuf's own envs with gymnasium.

Other packages' envs join them through the entry point group `rlbuf.envs`.
"""

import importlib.metadata

import gymnasium

from .compiled.env import CompiledEnv

_OWN = {
    "rlbuf/BlindCliffwalk-v0": "blind_cliffwalk:BlindCliffwalk",
    "rlbuf/BitFlip-v0": "bit_flip:BitFlip",
    "rlbuf/Knapsack-v0": "knapsack:Knapsack",
    "rlbuf/TaskMarket-v0": "task_market:TaskMarket",
    "rlbuf/Precoding-v0": "precoding:Precoding",
}
_TWINS = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
_ORIGINALS = {f"rlbuf/{name}": gymnasium.spec(name) for name in _TWINS}
_OWN |= {name: f"classic_control:{original.name}" for name, original in _ORIGINALS.items()}
_UNBATCHED = ("rlbuf/BlindCliffwalk-v0", "rlbuf/BitFlip-v0", "rlbuf/Knapsack-v0", *_ORIGINALS)

ENTRY_POINTS = {name: f"{__name__}.builtin.{path}" for name, path in _OWN.items()}
ENTRY_POINTS |= {e.name: e.value for e in importlib.metadata.entry_points(group="rlbuf.envs")}

for _name, _path in ENTRY_POINTS.items():
    if _name not in gymnasium.registry:
        _is_batched = _name.startswith("rlbuf/") and _name not in _UNBATCHED
        _vector = _path.replace(":", ":Vector") if _is_batched else None
        _like = _ORIGINALS.get(_name)
        gymnasium.register(
            _name, _path, getattr(_like, "reward_threshold", None), vector_entry_point=_vector,
            max_episode_steps=getattr(_like, "max_episode_steps", None),
        )  # fmt: skip

__all__ = ["CompiledEnv"]
