"""`rlbuf import`: a run at step 0, whose agent is a Stable-Baselines3 model."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rlbuf.agents.settings import OWN_SHAPING, SHAPING
from rlbuf.agents.spaces.observations import Observations
from rlbuf.agents.spaces.tree import Space, brief, space_leaves
from rlbuf.agents.team import Team
from rlbuf.core.data import State
from rlbuf.core.errors import EnvError, InputError, SpaceError, blaming, dotted, set_option
from rlbuf.core.notes import hearing_notes, note
from rlbuf.envs.collect.episodes import stacked_space

from ..auto.advice import BUFFER_BYTES, prepare_atari, stack_frames
from ..auto.survey import is_atari
from ..run import session
from ..run.outcome import Result
from ..run.resolve import resolve
from ..spec.commented import CommentedSpec
from ..spec.source import Option, env_named, read_changes
from ..tasks.groups import env_factory, open_group
from .sb3_files import Model, read_normalizer
from .sb3_weights import Networks
from .zoo import RENAMED

_OF_ALL = ("gamma", "max_grad_norm")
_OF_PPO: tuple[str, ...]
_OF_PPO = ("n_envs", "batch_size", "n_epochs", "gae_lambda", "vf_coef", "ent_coef", "target_kl")
_OF_PPO += ("normalize_advantage",)
_OF_REPLAY = (
    "batch_size", "tau", "n_steps", "policy_delay", "target_policy_noise", "target_noise_clip",
    "exploration_final_eps",
)  # fmt: skip
_MOST_LR, _LATE_LR, _WARM_UP = 3e-4, 3e-5, 5000


def _spaces(spec: CommentedSpec) -> tuple[Space, Space]:
    """Of the env as it is so far."""
    with hearing_notes(lambda text: None), spec.locating():
        known = resolve(spec, to_train=False)
        with (
            blaming("env", EnvError),
            contextlib.closing(open_group(known, env_factory(known), 1)) as group,
        ):
            return stacked_space(group.observation_space, known.frames), group.action_space


def _numbers(values: Any) -> str:
    return np.array2string(np.asarray(values), separator=", ", threshold=8, precision=4)


def _other_env(model: Model, spec: CommentedSpec, difference: str) -> InputError:
    return InputError(
        f"{model.path} was not trained on {spec.source} as it is: {difference}. Give its wrappers "
        f"and arguments too, as in {set_option('env.wrappers=[...]')}."
    )


def _check_actions(model: Model, spec: CommentedSpec, space: Any) -> None:
    kind = str(model.data["action_space"].get(":type:")).rpartition(".")[2].rstrip("'>")
    ours: dict[str, Any] = {"n": getattr(space, "n", None), "nvec": getattr(space, "nvec", None)}
    ours |= {"low": space.low, "high": space.high} if isinstance(space, spaces.Box) else {}
    if kind != type(space).__name__:
        raise _other_env(model, spec, f"its actions are {kind}, and the env's are {brief(space)}")
    for name, own in ours.items():
        theirs = None if own is None else model.of_space("action", name)
        if theirs is not None and not (
            np.size(own) == theirs.size and np.allclose(theirs, np.ravel(own), 1e-6)
        ):
            problem = (
                f"its actions have {name} {_numbers(theirs)}, and the env's are {brief(space)}"
            )
            raise _other_env(model, spec, problem)


def _stack_as_it_did(model: Model, spec: CommentedSpec, space: Any) -> bool:
    """`VecFrameStack` shows in the model's space: as several times the env's, in the same range.

    Returns whether that takes a wrapper.
    """
    shape, high = (model.of_space("observation", name) for name in ("_shape", "high"))
    if shape is None or not isinstance(space, spaces.Box) or shape.prod() == math.prod(space.shape):
        return False
    frames, left = divmod(int(shape.prod()), math.prod(space.shape))
    stacked = np.sort(space.high.repeat(frames))
    if left or not (high is None or np.allclose(np.sort(high), stacked, 1e-6)):
        problem = f"it observes the shape {_numbers(shape.astype(int))}"
        raise _other_env(model, spec, f"{problem}, and the env gives {brief(space)}")
    if is_atari(spec.get("env", "id") or "") and len(space.shape) == 2:
        stack_frames(spec, frames, "")
        return False
    note(f"The model observes {frames} frames, so they are stacked as VecFrameStack does.")
    stack = {"kind": "FrameStackObservation", "stack_size": frames, "padding_type": "zero"}
    spec.wrap([stack], "")
    return True


def _read_as_it_did(model: Model, networks: Networks, spec: CommentedSpec, space: Space) -> None:
    for encoder in ("auto", "mlp", "cnn"):
        with contextlib.suppress(SpaceError):
            seen = Observations(space, encoder=encoder)
            if {image.path for image in seen.images} == networks.images.keys():
                break
    else:
        raise _other_env(model, spec, f"its convolutions do not suit {brief(space)}")
    spec.put("agent.encoder", encoder)
    paths = [
        path for path, _ in space_leaves(space, "the observation") if networks.statistics(path)
    ]
    if networks.images.keys() & set(paths):
        raise model.cannot_rebuild("images that VecNormalize has standardised")
    spec.put("env.normalize", bool(paths) and (not paths[0] or [dotted(path) for path in paths]))


def _go_on_as_it_did(model: Model, spec: CommentedSpec, space: Space) -> None:
    """Its own settings, where they can be read, and a start that is gentle on a trained policy."""
    own = {"PPO": _OF_PPO, "MaskablePPO": _OF_PPO}.get(model.algorithm, ())
    for key in (*_OF_ALL, *(own if model.kind == "ppo" else _OF_REPLAY)):
        if (value := model.get(key)) is not None and (value or key != "max_grad_norm"):
            spec.put(RENAMED[key], value)
    if (rate := model.get("learning_rate")) is None:
        note(f"Its schedule of rates cannot be read, so training goes on at {_LATE_LR:g}.")
    spec.put("agent.lr", _LATE_LR if rate is None else min(rate, _MOST_LR))
    if model.kind == "ppo":
        if own:
            spec.put("agent.rollout_steps", model.get("n_steps"))
            spec.put("agent.clip", model.get("clip_range") or 0.2)
        else:  # its rate was for one step a rollout, and PPO takes hundreds
            spec.put("agent.lr", spec.get("agent", "lr") / 5)
        return
    row = 2 * sum(x.dtype.itemsize * math.prod(x.shape) for _, x in space_leaves(space, ""))
    spec.put("buffer.capacity", int(min(model.get("buffer_size") or 10**6, BUFFER_BYTES // row)))
    spec.put("train.warmup_steps", _WARM_UP)
    steps = (model.get("num_timesteps") or 0) - (model.get("learning_starts") or 0)
    rate = min((model.get("_n_updates") or 0) / max(steps, 1), 4) or 1
    spec.put("train.updates_per_step", float(f"{rate:.2g}"))
    if "her_replay_buffer" in str(model.data.get("replay_buffer_class")):
        spec.put("buffer.view", "hindsight")
    if model.kind == "dqn":
        interval = max(
            (model.get("target_update_interval") or 1) * rate, model.get("gradient_steps") or 1
        )
        spec.put("agent.target_every", max(round(interval), 1))
        spec.put("agent.epsilon", model.get("exploration_final_eps") or 0)
        spec.put("agent.loss", "huber")
    elif model.kind == "sac":
        spec.put("agent.tune_entropy", "log_ent_coef" in model.weights)
        spec.put("agent.entropy", model.get("ent_coef") or 1)
        if "log_ent_coef" in model.weights:
            spec.put("agent.target_entropy", model.get("target_entropy"))
    else:
        spec.put("agent.noise", 0.1)


def run_from(
    path: Path, env: str, statistics: Path | None, trust: bool, assignments: Sequence[str],
    out: Path | None, overwrite: bool,
) -> Result:  # fmt: skip
    model, changes, spec = Model(path), read_changes(assignments), CommentedSpec(env)
    normalizer = statistics and read_normalizer(statistics, trust)
    if not normalizer and model.saw_other_observations:
        raise InputError(
            f"{model.path} was trained under VecNormalize, and acts amiss without its statistics. "
            "Add --normalizer FILE --trust."
        )
    if normalizer and model.had_no_normalizer:
        raise InputError(
            f"{model.path} was not trained under VecNormalize. Leave --normalizer out."
        )
    if not normalizer and model.kind != "ppo":
        for file in sorted(model.path.parent.glob("*[nN]orm*.pkl"))[:1]:
            note(f"If the model was trained under VecNormalize, add --normalizer {file} --trust.")
    fixed = {*SHAPING, *OWN_SHAPING, "kind", "agent"}
    for key, _, option in changes:
        if key == ("env", "normalize") or (key[0] == "agent" and key[-1] in fixed):
            raise InputError(f"{option}: {dotted(key)} is the model's own, and cannot be set.")
    networks = Networks(model, normalizer)
    spec.put("name", f"{model.path.stem}-imported")
    spec.set(("env",), env_named(env) or {"id": env}, Option("--env"))
    spec.put("agent.kind", model.kind)
    spec.put("env.action_mask", False)
    spec.apply([change for change in changes if change[0][0] == "env"])
    if is_atari(env) and networks.images and not spec.get("env", "wrappers"):
        prepare_atari(spec, "")
        note("AtariPreprocessing stands in for AtariWrapper. It does not press FIRE after a reset.")
    seen, taken = _spaces(spec)
    _check_actions(model, spec, taken)
    networks.is_stacked = _stack_as_it_did(model, spec, seen)
    _read_as_it_did(model, networks, spec, seen := _spaces(spec)[0])
    _go_on_as_it_did(model, spec, seen)
    spec.set(("agent",), networks.shape())
    scales = model.kind == "ppo" and bool(normalizer and normalizer.norm_reward)
    spec.put("agent.scale_rewards", scales)
    if scales:
        spec.put("agent.novelty", 0)
    if normalizer and normalizer.norm_obs:
        spec.put("agent.clip_obs", min(float(normalizer.clip_obs), 1e30))
    if model.has_masks:
        spec.put("env.action_mask", "auto")
    spec.apply([change for change in changes if change[0][0] != "env"])

    def adopt(team: Team) -> State:
        try:
            networks.load_into(team.members[0])
        except (ValueError, LookupError) as error:
            if isinstance(error, InputError):
                raise
            raise _other_env(model, spec, str(error).rstrip(".")) from None
        steps = int(model.get("num_timesteps") or 0)
        return {"file": model.path.name, "algorithm": model.algorithm, "steps": steps}

    return session.start(spec, out, overwrite, session.Options(stop_after=0, adopt=adopt))
