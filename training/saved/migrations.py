"""Upgrading what an earlier release saved, as it is read. No other code knows of older formats.

Format 1 left out the settings that it did not use, so its defaults are spelled out here: a run goes
on as it began, whatever the defaults have become. The files themselves are never rewritten.
"""

import copy
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlbuf.buffers.files import migrations as buffers
from rlbuf.core.data import Array, State
from rlbuf.core.notes import note

from ..spec import yaml_text
from ..spec.sections import Mapped
from . import outputs
from .named_files import keys_of_places

FORMAT_VERSION = 2
SOURCES = "sources.json"
"""Beside the runs of a variant that an earlier release began. See studies/migrations.py."""

_SECTIONS: dict[str, Mapped] = {
    "env": {"entry_point": "", "reset_options": {}, "normalize": False, "action_mask": False},
    "agent": {
        "lr_schedule": "linear", "channels": "short_last", "layer_norm": False, "weight_decay": 0.0,
        "memory": None,
    },
    "buffer": {"demonstrations": None, "propensities": False},
    "train": {"stop_at": None, "patience": None, "keep": None, "restore_best": False},
    "eval": {"share": None, "goal": "max", "stochastic": False, "env": None, "margin": 0.0},
}  # fmt: skip
# A user's subclass has a kind of its own, so each family is known by some of its settings.
_AGENTS: dict[tuple[str, ...], Mapped] = {
    ("target_every", "double", "dueling", "epsilon_final"): {
        "quantiles": 1, "max_grad_norm": 10.0, "bc_weight": 0.0, "scale_rewards": False,
        "explore_fraction": 0.1,
    },
    ("gae_lambda", "clip_final", "mixing_heads"): {"self_imitation": None, "novelty": 0.0},
    ("critics", "tune_entropy", "target_entropy"): {
        "weigh_actor": False, "bc_weight": 0.0, "scale_rewards": False,
    },
    ("noise_kind", "policy_delay", "action_penalty"): {
        "weigh_actor": False, "scale_rewards": False,
    },
    ("target_every", "policy_delay", "target_noise_clip", "bc_weight"): {
        "loss": "huber", "weigh_actor": False, "scale_rewards": False,
    },
}  # fmt: skip
_WORKER: Mapped = {"standardize": False, "band_penalty": 0.0, "weigh_actor": False}
_LOG: Mapped = {
    "repeats": False, "blend": 0.0, "as_is": True, "refit": False, "duplicates": "drop",
}  # fmt: skip


def _fill(section: Mapped, defaults: Mapped) -> None:
    for name, value in defaults.items():
        section.setdefault(name, copy.deepcopy(value))


def upgraded_spec(saved: Mapped) -> Mapped:
    """A resolved spec of format 1, with the defaults of its day."""
    values = copy.deepcopy(saved)
    for name, defaults in _SECTIONS.items():
        _fill(values.setdefault(name, {}), defaults)
    if "data" not in values:
        values["train"].setdefault("steps", 100_000)
    if "warmup_steps" in values["train"]:
        values["train"].setdefault("warmup_hold", 1)
    agent, sampler = values["agent"], values["buffer"]["sampler"]
    for marks, defaults in _AGENTS.items():
        if agent.keys() >= set(marks):
            _fill(agent, defaults)
    if agent.keys() >= {"actor_lr", "noise_decay", "noise_floor"} and "noise_kind" not in agent:
        _fill(agent, _WORKER)
    if agent.keys() >= {"quantiles", "dueling"} and agent["quantiles"] > 1:
        agent["loss"] = "huber"  # whatever it said
    if sampler["kind"] == "lap" and agent.keys() & {"weigh_actor", "quantiles", "expectile"}:
        agent.setdefault("loss", "huber")
    if agent["memory"] or "band_penalty" in agent:  # these had no teacher
        values["train"]["init_cloning_steps"] = None
    buffers.upgrade_sampler(sampler)
    if values.get("data", {}).keys() >= {"split", "frame_size", "embedding_size"}:
        _fill(data := values["data"], _LOG)
        _fill(agent, {"learns_vectors": True} if "state_encoder" in agent else {})
        if not data.get("min_context") and data["split"] != "leave_one_out":
            data["min_context"] = data["frame_size"]
    elif "data" in values and values["data"].get("kind", "transitions") == "transitions":
        _fill(values["data"].setdefault("map", {}), {"as_is": True})
    if shown := values["buffer"]["demonstrations"]:
        _fill(shown.setdefault("map", {}), {"as_is": True})
    return values


def upgraded_manifest(saved: Mapped) -> Mapped:
    """It keeps the `format` that it was written in."""
    if saved["format"] == FORMAT_VERSION:
        return saved
    values = upgraded_spec(yaml_text.parse(saved["spec"], "the spec", False)[0].value)
    scoring, seats = values["eval"], saved.get("seats", 1)
    is_validated = bool(scoring.get("every") or scoring["share"])
    absent: Mapped = {
        "seats": 1,
        "stopped_early": False,
        "why_torch": None,
        "in_torch": None,
        "reward_scales": [math.nan] * seats,
        "score": saved.get("eval"),
        "is_validated": is_validated,
        # In an unfinished run that validated only at times, `best` may be far older than the last.
        "stands_for": "best"
        if is_validated and (scoring.get("every") or saved.get("eval"))
        else "checkpoint",
        "served": None,
        "samples": False,
        "changes": [],
        "imported": None,
        "wrappers": {},  # so its policy carries none, and acts in the wrapped env
        "places": keys_of_places(values),
    }
    if table := saved.get("data", {}).get("table"):
        saved = saved | {"data": saved["data"] | {"table": table | {"as_is": True}}}
    return absent | saved | {"spec": yaml_text.dump(values)}


def upgraded_state(state: State, manifest: Mapped) -> State:
    if manifest["format"] == FORMAT_VERSION:
        return state
    _upgrade_parts(state)
    if "position" not in state:  # as of a Worker, or of `best`
        return state
    values = yaml_text.parse(manifest["spec"], "the spec", False)[0].value
    spent = state.pop("rollout_spent", [False])
    state.setdefault("schedules", [{"is_spent": is_spent} for is_spent in spent])
    if "data" not in values:
        _fill(state, dict.fromkeys(("streams", "stride"), values["env"]["num_envs"]))
        state["wrappers"] = []
    rank, latest = state["position"].pop("best_score"), state["position"]["evaluation"]
    if rank and "selection" not in state and latest and values["eval"]["metric"] not in latest:
        rank[0] = -1e308  # it had the usual figure in the place of the one that was missing
    state["position"]["score"], state["metrics"]["rare_variance"] = None, 0.0
    state["position"]["has_run_out"], state["plateau"] = False, None
    cases = [[figure] for figure in rank or ()]
    state["selection"] = state.get("selection", {}) | {"highest": cases, "best": cases}
    return state


def _upgrade_parts(node: Any) -> None:
    """Optimisers and buffers, wherever they lie."""
    if isinstance(node, dict) and node.keys() == {"steps", "moments"}:
        node["grad_norm"] = math.nan
    elif isinstance(node, dict) and node.keys() >= {"sampler", "ring"}:
        buffers.upgrade_state(node)
    elif isinstance(node, dict | list):
        for part in node.values() if isinstance(node, dict) else node:
            _upgrade_parts(part)


def upgraded_weights(
    saved: Mapping[str, Array], manifest: Mapped, own: Mapping[str, Array]
) -> dict[str, Array]:
    """0.1.0 saved no network that an agent kept in a list or a dict. `own` are the new agent's."""
    held = {name.partition(".")[0] for name in saved}
    lacking = {name.partition(".")[0] for name in own} - held - {"normalizer"}
    if manifest["rlbuf"] != "0.1.0" or not lacking or not saved.keys() <= own.keys():
        return dict(saved)
    note(f"The checkpoint has no weights for {', '.join(sorted(lacking))}, which stay untrained.")
    return {name: w for name, w in own.items() if name.partition(".")[0] in lacking} | dict(saved)


def score_in_study(run: Path, manifest: Mapped) -> Mapped | None:
    """A comparison that an earlier release began scores all of its runs by their last weights."""
    score: Mapped | None = manifest["score"]
    return manifest["eval"] if score and (run.parent / SOURCES).exists() else score


def is_plot_of_study(path: Path) -> bool:
    """0.1.0 left no mark in it, so the summary beside it vouches for it."""
    is_drawn = outputs.starting(rb"\x89PNG.*Matplotlib version")
    is_summary = outputs.table(("variant", "metric", "runs", "failed", "iqm"))
    return is_drawn(path) and is_summary(path.with_name("summary.csv"))
