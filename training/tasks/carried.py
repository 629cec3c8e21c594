"""The wrappers that a policy carries, so that it acts in the bare env.

A checkpoint's record of them has `observation` and `action`: each side's bare space and its rules,
innermost first. `statistics` are for wrappers in an env, and `others` names those not carried.
`settings` and `changing` are what an env to score the policy in is compared with.
"""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlbuf.agents.spaces.tree import Space, pick, space_from_json, space_to_json
from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, State, leaves, map_leaves
from rlbuf.core.errors import InputError
from rlbuf.core.notes import note
from rlbuf.envs.masks import spellings
from rlbuf.envs.wrappers.effects import Effect
from rlbuf.envs.wrappers.packing import pack, unpack

_BRIDGES = ("ReshapeObservation", "DtypeObservation", "TransformObservation")
"""Carried only where they lie outside another that is."""


def record_of(chains: Sequence[Sequence[Effect]], carries: bool = True) -> State:
    """From the wrappers of each env. Their statistics are pooled."""
    effects = [_pooled(effect, chains) for effect in chains[0]]
    record: State = {"carries": carries, "carried": []}
    for side in ("observation", "action") if carries else ():
        if own := _outermost(effects, side):
            rules = [_settled(effect) for effect in own]
            record[side] = {"space": space_to_json(own[0].space), "rules": pack(rules)}
            record["carried"] += [effect.name for effect in own]
    record["others"] = [e.name for e in effects if e.name not in record["carried"]]
    record["statistics"] = {e.name: e.learned for e in effects if e.learned}
    record["settings"] = _settings(effects)
    record["changing"] = [effect.name for effect in effects if effect.changes]
    return record if effects or carries else {}


def _settings(effects: Sequence[Effect]) -> list[str]:
    return [e.setting for e in sorted(effects, key=lambda e: "action" in e.changes) if e.setting]


def _pooled(effect: Effect, chains: Sequence[Sequence[Effect]]) -> Effect:
    found = {id(e): e.moments for c in chains for e in c if e.name == effect.name and e.moments}
    if not found:
        return effect
    means, variances, counts = (np.array(part, float) for part in zip(*found.values(), strict=True))
    mean = np.average(means, 0, counts)
    variance = np.average(variances + (means - mean) ** 2, 0, counts)
    if effect.moments and len(found) == 1:
        mean, variance, _ = effect.moments
    count = float(counts.sum())
    packed = {"obs_rms": pack(SimpleNamespace(mean=mean, var=variance, count=count))}
    return replace(effect, learned=effect.learned | packed, moments=(mean, variance, count))


def _outermost(effects: Sequence[Effect], side: str) -> list[Effect]:
    """Those that can go from the env to the policy: no other changes this side outside them."""
    own: list[Effect] = []
    changes_pace = False
    for effect in reversed(effects):
        if side in effect.changes:
            if effect.rule is None or (changes_pace and effect.rule["kind"] == "stack"):
                break
            own.insert(0, effect)
        changes_pace |= "pace" in effect.changes
    while own and own[0].name.startswith(_BRIDGES):
        del own[0]
    return own


def _settled(effect: Effect) -> State:
    assert effect.rule is not None
    if effect.rule["kind"] != "normalize" or effect.moments is None:
        return effect.rule
    mean, variance = (np.asarray(part, float) for part in effect.moments[:2])
    by = 1 / np.sqrt(variance + effect.rule["epsilon"])
    return {"kind": "scale", "by": by, "plus": -mean * by, "dtype": "float32"}


def check_wrappers(record: State, chains: Sequence[Sequence[Effect]], is_meant: bool) -> None:
    """Refuse to score under wrappers with which the policy is sure to act amiss, and name any
    others that differ from training's, unless that `is_meant`."""

    def missing(names: Sequence[str], among: Sequence[str]) -> str:
        return " and ".join(name for name in names if name not in (*among, "ClipAction"))

    cure = "Wrap that as the training env was, also in any eval.env.wrappers."
    present, settings = [effect.name for effect in chains[0]], _settings(chains[0])
    if lacking := missing(record.get("carried", ()), present):
        raise InputError(
            f"the policy was trained under {lacking}, which the env to score it in lacks. {cure}"
        )
    if record.get("settings", settings) != settings:
        then, now = (", ".join(x) or "no such wrapper" for x in (record["settings"], settings))
        raise InputError(
            f"the policy was trained under {then}, and the env to score it in has {now}. {cure}"
        )
    if "changing" in record and not is_meant:
        changing = [effect.name for effect in chains[0] if effect.changes]
        doubt = "so the score may be false."
        if lacking := missing(record["changing"], present):
            note(f"The policy was trained under {lacking}, which this env lacks, {doubt}")
        if extra := missing(changing, record["carried"] + record["others"]):
            note(f"The policy was trained without {extra}, which this env has, {doubt}")


def name_others(record: State) -> None:
    if others := record.get("others"):
        note(
            "The policy was trained under wrappers that it does not carry, so apply them to the "
            f"env yourself, innermost first: {', '.join(others)}."
        )


def _constant(values: object) -> Tensor:
    return torch.tensor(np.asarray(values, float))


def scaled(x: Tensor, by: Array, plus: Array) -> Tensor:
    """x * by + plus, in a way that float32 would also get right where x is far from 0."""
    by = np.asarray(by, float)
    centre = (-plus / np.where(by, by, np.inf)).astype(np.float32)
    return (x - _constant(centre)) * _constant(by) + _constant(plus + centre * by)


def _apply(rule: State, x: Any) -> Tensor:
    if rule["kind"] == "clip":
        low, high = _constant(rule["low"]), _constant(rule["high"])
        return torch.minimum(torch.maximum(x.double(), low), high).to(x.dtype)
    if rule["kind"] == "scale":
        x = scaled(x.double(), rule["by"], rule["plus"])
    elif rule["kind"] == "recast":
        x = x.reshape(-1, *rule["shape"])
    else:
        x = torch.cat([_columns(pick(x, path), *codes) for path, *codes in rule["parts"]], 1)
    return x.to(getattr(torch, rule["dtype"]))  # type: ignore[no-any-return]


def _columns(values: Tensor, counts: Any, starts: Any) -> Tensor:
    values = values[..., None].flatten(1)
    return values.double() if counts is None else one_hot(values, counts, starts)


def one_hot(values: Tensor, counts: Array, starts: Array) -> Tensor:
    """A flag for each choice of each column."""
    owners = np.repeat(np.arange(len(counts)), counts)
    choices = np.concatenate([np.arange(count) for count in counts]) + starts[owners]
    return (values.long()[:, torch.tensor(owners)] == torch.tensor(choices)).double()


def _stack(rule: State, obs: Nested, memory: Tensor) -> tuple[Nested, Tensor]:
    """`memory` has a flag for an episode that is under way, and then each part's earlier frames."""
    has_begun, start, earlier = memory[:, :1] > 0, 1, rule["size"] - 1
    stacks, kept = {}, [torch.ones_like(memory[:, :1])]
    for name, frame in sorted(leaves(obs)):
        now = frame[..., None].flatten(1).to(memory.dtype)
        stop = start + earlier * now.shape[1]
        first = _constant(rule["padding"][name]).reshape(1, -1).to(now) if rule["padding"] else now
        padding = first[:, torch.arange(stop - start) % now.shape[1]]
        frames = torch.cat([torch.where(has_begun, memory[:, start:stop], padding), now], 1)
        stacks[name] = frames.reshape(-1, rule["size"], *frame.shape[1:]).to(frame.dtype)
        kept.append(frames[:, now.shape[1] :])
        start = stop
    ordered = (stacks[name] for name, _ in leaves(obs))
    return map_leaves(lambda _: next(ordered), obs), torch.cat(kept, 1)


class Carried:
    """On batches of tensors. With no record, it changes nothing."""

    def __init__(self, record: State, wrapped: Space, mask_key: bool | str = False) -> None:
        """`wrapped` is the space that the agent observes, with any mask."""
        seen, taken = record.get("observation"), record.get("action")
        self.others: list[str] = record.get("others", [])
        self.statistics: State = record.get("statistics", {})
        self.observing: list[State] = unpack(seen["rules"]) if seen else []
        self.acting: list[State] = unpack(taken["rules"])[::-1] if taken else []
        if taken:  # rounding must take no action beyond its bounds
            actions: Any = space_from_json(taken["space"])
            self.acting.append({"kind": "clip", "low": actions.low, "high": actions.high})
        self._bare: Any = space_from_json(seen["space"]) if seen else wrapped
        self._mask_key = mask_key if isinstance(mask_key, str) else mask_key and MASK
        self.space: Space = self._bare
        """What the policy observes in the bare env, with any mask."""
        if seen and mask_key:
            bare = self._bare
            parts = dict(bare.spaces) if isinstance(bare, spaces.Dict) else {OBSERVATION: bare}
            self.space = spaces.Dict(parts | {MASK: wrapped[MASK]})  # type: ignore[index]
        self.memory_size = sum(rule.get("memory", 0) for rule in self.observing)
        """The numbers that stacks keep for each env. They are zeros as an episode starts."""

    def observe(self, given: Nested, memory: Tensor) -> tuple[Nested, Tensor]:
        """What the wrappers would show, and the next memory."""
        if not self.observing:
            return given, memory
        obs, kept, start = given, list[Tensor](), 0
        if self._mask_key:
            is_dict = isinstance(self._bare, spaces.Dict)
            obs = {key: given[key] for key in self._bare} if is_dict else given[OBSERVATION]
        for rule in self.observing:
            if size := rule.get("memory"):
                obs, after = _stack(rule, obs, memory[:, start : start + size])
                kept, start = [*kept, after], start + size
            else:
                obs = _apply(rule, obs)
        if self._mask_key:
            parts = obs if isinstance(obs, dict) else {OBSERVATION: obs}
            obs = {k: parts[k] for k in parts if k not in spellings(self._mask_key)}
            obs[MASK] = given[MASK]
        return obs, torch.cat(kept, 1) if kept else memory

    def on_arrays(self, given: Nested, memory: Array) -> tuple[Nested, Array]:
        """`observe`, in numpy."""
        seen = self.observe(*map_leaves(torch.tensor, (given, memory)))
        return map_leaves(Tensor.numpy, seen)  # type: ignore[no-any-return]

    def act(self, action: Tensor) -> Tensor:
        """What the wrappers would pass on."""
        for rule in self.acting:
            action = _apply(rule, action)
        return action
