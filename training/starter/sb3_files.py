"""What Stable-Baselines3 saves. Of a model, only the weights and the JSON are read."""

import contextlib
import io
import json
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlbuf.core import privacy
from rlbuf.core.data import Array
from rlbuf.core.errors import InputError, flag, reading

_POLICIES = {
    "stable_baselines3.common.policies": "ppo", "sb3_contrib.common.maskable.policies": "ppo",
    "stable_baselines3.sac.policies": "sac", "stable_baselines3.td3.policies": "td3",
    "stable_baselines3.dqn.policies": "dqn",
}  # fmt: skip
_THEIRS = ("stable_baselines3", "sb3_contrib", "gym", "gymnasium")


def _tensors(archive: zipfile.ZipFile, name: str) -> dict[str, Array]:
    saved = torch.load(io.BytesIO(archive.read(name)), "cpu", weights_only=True)
    return {key: x.detach().double().numpy() for key, x in (saved or {}).items() if x is not None}


def class_name(text: object) -> str:
    """Of what `repr` makes of a class."""
    return str(text).removeprefix("<class '").removesuffix("'>")


class Model:
    def __init__(self, path: Path) -> None:
        self.path = path = path if path.exists() or path.suffix == ".zip" else Path(f"{path}.zip")
        with reading(path):
            content = path.read_bytes()
        privacy.inherit(path)
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                self.data: dict[str, Any] = json.loads(archive.read("data"))
                self.weights = _tensors(archive, "policy.pth")
                if "pytorch_variables.pth" in archive.namelist():
                    self.weights |= _tensors(archive, "pytorch_variables.pth")
            policy, self.options = self.data["policy_class"], dict(self.data["policy_kwargs"])
            module = policy["__module__"]
        except pickle.UnpicklingError:
            raise InputError(
                f"{path} holds more than weights, and rlbuf unpickles none of it."
            ) from None
        except Exception as error:
            cause = str(error).partition("\n")[0].strip("\"'.")
            raise InputError(f"{path} is no whole Stable-Baselines3 model: {cause}.") from None
        if module not in _POLICIES:
            name = re.findall(r"<function (\S+)\.\w+ at", str(policy.get("__init__", policy)))[:1]
            raise self.cannot_rebuild(f"the policy {'.'.join([module, *name])}")
        self.kind, self.has_masks = _POLICIES[module], "maskable" in module
        self.algorithm = "Maskable" * self.has_masks + self.kind.upper()
        if self.kind == "ppo" and "clip_range" not in self.data:
            self.algorithm = "TRPO" if "cg_max_steps" in self.data else "A2C"
        elif self.get("policy_delay") == 1 and self.get("target_noise_clip") == 0:
            self.kind, self.algorithm = "ddpg", "DDPG"

    def cannot_rebuild(self, what: str) -> InputError:
        return InputError(f"{self.path} has {what}, which rlbuf cannot rebuild.")

    def get(self, name: str) -> float | None:
        """A number, or a schedule that stays at one."""
        value = self.data.get(name)
        if isinstance(value, dict):
            found = re.fullmatch(r"ConstantSchedule\(val=(.*)\)", str(value.get("value_schedule")))
            value = found and found[1]
        with contextlib.suppress(TypeError, ValueError):
            return value if isinstance(value, int) else float(value)  # type: ignore[arg-type]
        return None

    def of_space(self, side: str, name: str) -> Array | None:
        """A field of its `observation` or `action` space, if that is written out in full."""
        space = self.data.get(f"{side}_space", {})
        text = str(space.get(name, space.get(name.lstrip("_"), "...")))
        numbers = re.findall(r"-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)", text)
        return None if "..." in text or text == "None" else np.array(numbers, float)

    @property
    def saw_other_observations(self) -> bool:
        """Than its env gave. Only an on-policy model shows that: by two pickles that differ."""
        seen, given = (self.data.get(name) for name in ("_last_obs", "_last_original_obs"))
        return self.kind == "ppo" and bool(seen and given) and seen != given

    @property
    def had_no_normalizer(self) -> bool:
        return bool(self.data.get("_last_obs")) and not self.data.get("_last_original_obs")


class _Attributes:
    """Stands for an object of theirs, so that their packages need not be installed."""

    def __setstate__(self, state: object) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return (
            _Attributes if module.partition(".")[0] in _THEIRS else super().find_class(module, name)
        )


def read_normalizer(path: Path, trust: bool) -> Any:
    """An object with the attributes of a `VecNormalize`."""
    if not trust:
        raise InputError(
            f"{path} is a pickle, which can run any code as it is read. If you trust it, add "
            f"{flag('trust', 'True')}."
        )
    with reading(path):
        content = path.read_bytes()
    privacy.inherit(path)
    with contextlib.suppress(Exception):
        if {"norm_obs", "ret_rms"} <= vars(found := _Unpickler(io.BytesIO(content)).load()).keys():
            return found
    raise InputError(f"{path} is not a file that VecNormalize.save wrote.")
