"""What a spec may say when it has a `data` section, and when it has none."""

import os
from pathlib import Path

from rlbuf.envs.logs.synthetic import NAME as SYNTHETIC

from ..errors import did_you_mean
from ..exchange import minari_files
from ..registry import Role, entries
from .draft import Draft
from .model import Spec
from .yaml_text import Key, dotted


def located(path: str, draft: Draft, key: Key) -> str:
    """A setting's file as an absolute path, so that the saved spec works from anywhere."""
    if path == SYNTHETIC and key[-1] in ("path", "log"):
        return path
    return os.path.normpath(draft.folders(key)[0] / Path(path).expanduser())


def check_without_data(spec: Spec, draft: Draft) -> None:
    kind = spec.agent["kind"]
    if entries("agent")[kind].factory.needs_data:
        raise draft.error(
            ("agent",),
            f"agent: {kind} only learns from a file. Name a buffer or a log in data.path.",
        )
    if "updates" in spec.train.model_fields_set:
        raise draft.error(
            ("train", "updates"), "train.updates is for training from data.path. Use train.steps."
        )
    _check_metric(spec, draft, ("mean_return", "success_rate"))


def check_with_data(spec: Spec, draft: Draft) -> None:
    data, agent = spec.data, entries("agent")[spec.agent["kind"]]
    assert data is not None
    for name in ("path", "embeddings", "cache"):
        if isinstance(value := getattr(data, name), str):
            setattr(data, name, located(value, draft, ("data", name)))
    path = Path(data.path)
    data.path = str(
        path / "buffer.npz"
        if os.path.isfile(path / "buffer.npz")
        else minari_files.find(path) or path
    )
    if agent.factory.on_policy:
        raise draft.error(
            ("agent",),
            f"agent: {agent.name} learns from its own actions, so it cannot train on a fixed file. "
            "Use bc, ddpg or td3; or for a log, the simulator: "
            "env: {id: rlbuf/SlateSession-v0, kwargs: {log: FILE}}.",
        )
    if "bc_weight" in spec.agent and draft.get("agent", "bc_weight") is None:
        spec.agent["bc_weight"] = 1.0
    if spec.on_log:
        _check_log(spec, draft)
        return
    for name in sorted(data.model_fields_set - {"path", "map"}):
        raise draft.error(("data", name), f"data.{name} is for logs, and this is a saved buffer.")
    _check_metric(spec, draft, ("mean_return", "success_rate"))


def _check_log(spec: Spec, draft: Draft) -> None:
    data, agents = spec.data, entries("agent")
    assert data is not None
    if not agents[spec.agent["kind"]].factory.takes_logs:
        able = ", ".join(name for name, entry in agents.items() if entry.factory.takes_logs)
        raise draft.error(
            ("agent",), f"agent: {spec.agent['kind']} cannot learn from a log. Choose from: {able}."
        )
    if not {"state_encoder", "dropout", "negatives"} <= spec.agent.keys():
        raise draft.error(
            ("agent",),
            f"agent: {spec.agent['kind']} sets takes_logs, so its Settings must be a subclass of "
            "rlbuf.agents.LogSettings.",
        )
    unused = {("env", "id"): spec.env.id, ("env", "normalize"): spec.env.normalize}
    for key, value in (unused | {("buffer", "view"): spec.buffer.view}).items():
        if value:
            raise draft.error(key, f"{dotted(key)} does not apply to a log. Remove it.")
    _check_name("encoder", spec.agent["state_encoder"], draft, ("agent", "state_encoder"))
    for name in data.prepare:
        _check_name("step", name, draft, ("data", "prepare"))
    if "metric" not in spec.eval.model_fields_set:
        spec.eval.metric = "hit_rate"
    _check_metric(spec, draft, ("hit_rate", "ndcg"))


def _check_name(role: Role, name: str, draft: Draft, key: Key) -> None:
    if name not in entries(role):
        hint = did_you_mean(name, entries(role))
        raise draft.error(key, f"{dotted(key)}: there is no {role} {name!r}. {hint}")


def _check_metric(spec: Spec, draft: Draft, choices: tuple[str, ...]) -> None:
    if spec.eval.metric not in choices:
        raise draft.error(
            ("eval", "metric"),
            f"eval.metric must be {' or '.join(choices)} in this run, not {spec.eval.metric}.",
        )
