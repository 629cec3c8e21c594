"""Sources of experience. Importing this package registers rlbuf's own envs with gymnasium."""

import gymnasium

_TASKS = {
    "rlbuf/BlindCliffwalk-v0": (
        "blind_cliffwalk:BlindCliffwalk",
        "A chain with one rewarded path, which shows what priorities do.",
    ),
    "rlbuf/BitFlip-v0": ("bit_flip:BitFlip", "Reach a goal pattern of bits: a task for hindsight."),
}

SUMMARIES = {name: summary for name, (_, summary) in _TASKS.items()}

for _name, (_entry_point, _) in _TASKS.items():
    if _name not in gymnasium.registry:
        gymnasium.register(_name, f"{__name__}.tasks.{_entry_point}")

__all__: list[str] = []
