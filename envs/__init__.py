"""Sources of experience. Importing this package registers rlbuf's own envs with gymnasium."""

import gymnasium

_TASKS = {
    "rlbuf/BlindCliffwalk-v0": (
        "blind_cliffwalk:BlindCliffwalk",
        "A chain with one rewarded path, which shows what priorities do.",
    ),
    "rlbuf/BitFlip-v0": ("bit_flip:BitFlip", "Reach a goal pattern of bits: a task for hindsight."),
    "rlbuf/TaskMarket-v0": (
        "task_market:TaskMarket",
        "Name your price for a task, against rivals.",
    ),
    "rlbuf/Precoding-v0": ("precoding:Precoding", "Aim a base station's antennas at its users."),
    "rlbuf/SlateSession-v0": (
        "slate_session:SlateSession",
        "Show slates to simulated users, whose responses are fitted on a log.",
    ),
}
_BATCHED = ("rlbuf/TaskMarket-v0", "rlbuf/Precoding-v0", "rlbuf/SlateSession-v0")
FILE_ARGUMENTS = {"rlbuf/SlateSession-v0": ("log", "user_features", "item_features")}

SUMMARIES = {name: summary for name, (_, summary) in _TASKS.items()}

for _name, (_entry_point, _) in _TASKS.items():
    if _name not in gymnasium.registry:
        _path = f"{__name__}.tasks.{_entry_point}"
        _vector = _path.replace(":", ":Vector") if _name in _BATCHED else None
        gymnasium.register(_name, _path, vector_entry_point=_vector)

__all__: list[str] = []
