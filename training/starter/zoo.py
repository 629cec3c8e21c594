"""Stable-Baselines3's arguments, as an RL Zoo entry gives them, in our settings."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.core.errors import EnvError, InputError
from rlbuf.envs.factory import find_wrapper

from ..auto.advice import advise, fit_count, prepare_atari, stack_frames, usual_agent
from ..auto.survey import STEPS, Survey
from ..spec.commented import CommentedSpec
from .zoo_files import Entry

_REPLAY = {"buffer_size": 10**6, "learning_starts": 100, "n_steps": 1, "tau": 0.005}
_REPLAY |= {"batch_size": 256, "train_freq": 1, "learning_rate": 1e-3}
# Those of Stable-Baselines3 2.9. An argument that an algorithm has no default for is not its own.
_DEFAULTS: dict[str, dict[str, object]] = {
    "ppo": {
        "learning_rate": 3e-4, "n_steps": 2048, "batch_size": 64, "n_epochs": 10,
        "gae_lambda": 0.95, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5,
        "target_kl": None, "normalize_advantage": None, "policy_kwargs.net_arch": [64, 64],
    },
    "dqn": _REPLAY | {
        "learning_rate": 1e-4, "batch_size": 32, "tau": 1.0, "train_freq": 4, "max_grad_norm": 10,
        "exploration_fraction": 0.1, "exploration_initial_eps": 1.0, "exploration_final_eps": 0.05,
        "policy_kwargs.net_arch": [64, 64], "policy_kwargs.n_quantiles": None,
    },
    "sac": _REPLAY | {
        "learning_rate": 3e-4, "policy_kwargs.n_critics": 2, "policy_kwargs.net_arch": [256, 256],
    },
    "td3": _REPLAY | {
        "policy_delay": 2, "target_policy_noise": 0.2, "target_noise_clip": 0.5,
        "policy_kwargs.n_critics": 2, "policy_kwargs.net_arch": [400, 300],
    },
    "ddpg": _REPLAY | {"policy_kwargs.n_critics": 1, "policy_kwargs.net_arch": [400, 300]},
}  # fmt: skip
_DEFAULTS["a2c"] = {
    name: value
    for name, value in _DEFAULTS["ppo"].items()
    if name not in ("batch_size", "n_epochs")
} | {"learning_rate": 7e-4, "n_steps": 5, "gae_lambda": 1.0, "normalize_advantage": False}
_DEFAULTS["qrdqn"] = _DEFAULTS["dqn"] | {
    "learning_rate": 5e-5, "max_grad_norm": None, "exploration_fraction": 0.005,
    "exploration_final_eps": 0.01, "policy_kwargs.n_quantiles": 200,
}  # fmt: skip
_DEFAULTS["tqc"] = _DEFAULTS["sac"]
RENAMED = {
    "n_timesteps": "train.steps", "n_envs": "env.num_envs", "seed": "seed",
    "device": "train.device", "monitor_kwargs.info_keywords": "log.info", "gamma": "agent.gamma",
    "batch_size": "agent.batch_size", "max_grad_norm": "agent.max_grad_norm",
    "n_epochs": "agent.epochs", "gae_lambda": "agent.gae_lambda", "vf_coef": "agent.value_weight",
    "ent_coef": "agent.entropy", "target_kl": "agent.target_kl",
    "normalize_advantage": "agent.normalize_advantages", "buffer_size": "buffer.capacity",
    "learning_starts": "train.warmup_steps", "n_steps": "buffer.n_step", "tau": "agent.tau",
    "exploration_fraction": "agent.explore_fraction", "exploration_initial_eps": "agent.epsilon",
    "exploration_final_eps": "agent.epsilon_final", "policy_delay": "agent.policy_delay",
    "target_policy_noise": "agent.target_noise", "target_noise_clip": "agent.target_noise_clip",
    "policy_kwargs.n_critics": "agent.critics", "policy_kwargs.n_quantiles": "agent.quantiles",
}  # fmt: skip
_COMMON = dict.fromkeys(("n_timesteps", "n_envs", "seed", "device", "monitor_kwargs.info_keywords"))
# At these values, an argument asks for what rlbuf does anyway.
_AS_OURS = {
    "use_sde": False, "target_update_interval": 1, "policy_kwargs.n_lstm_layers": 1,
    "policy_kwargs.ortho_init": True, "replay_buffer_kwargs.online_sampling": True,
    "optimize_memory_usage": False, "use_rms_prop": True,
}  # fmt: skip
_NEAREST = {"a2c": "ppo", "trpo": "ppo", "qrdqn": "dqn", "tqc": "sac", "crossq": "sac"}
_NEAREST |= {"ars": "ppo"}
_NEEDLESS = ("VecMonitor", "VecCheckNan", "VecTransposeImage")
_ATARI = ("noop_max", "frame_skip", "screen_size", "terminal_on_life_loss", "clip_reward")


class Conversion:
    """In two steps, since the agent's settings depend on the env as the entry makes it."""

    def __init__(self, entry: Entry, spec: CommentedSpec, agent: str | None) -> None:
        self.entry, self.spec = entry, spec
        words = re.findall(r"[a-z0-9]+", entry.path.stem.lower())
        named = next((word for word in words if word in _DEFAULTS | _NEAREST), None)
        theirs = str(agent or named).removesuffix("_lstm")
        if theirs not in _DEFAULTS | _NEAREST:
            problem = f"{theirs} is not converted" if agent else "its name has no algorithm"
            raise InputError(f"{entry.path}: {problem}. Give --agent {' or '.join(_DEFAULTS)}.")
        self.kind = kind = _NEAREST.get(theirs, theirs)
        self.theirs, self._is_named = theirs, bool(agent)
        if named not in (None, theirs):
            entry.lose("the algorithm", named, f"read as {theirs}, with that one's defaults")
        elif theirs == "a2c":
            entry.lose("A2C's RMSprop", "Adam takes its place", "in ppo, with one step a rollout")
        elif theirs == "tqc":
            entry.lose("the algorithm", theirs, "sac takes its place, with plain critics")
        self.policy = str(entry.take("policy", ""))
        if not re.fullmatch(r"((Mlp|Cnn|MultiInput)(Lstm)?Policy)?", self.policy):
            entry.lose("policy", self.policy, "see agent.encoder")
        self.has_memory = kind == "ppo" and "lstm" in f"{self.policy} {words} {agent}".lower()
        self.defaults = _COMMON | {"gamma": 0.99} | _DEFAULTS.get(theirs, {})
        self.defaults |= {"n_steps": 128, "batch_size": 128} if self.has_memory else {}
        self.given = set(entry.left)
        spec.put("agent.kind", kind)

    def _take(self, key: str, default: object = None) -> Any:
        return self.entry.take(key, self.defaults.get(key, default))

    def _number(self, key: str, default: object = None, least: float = -math.inf) -> float:
        return self.entry.number(key, self._take(key, default), least)

    def _put(self, name: str, value: object, key: str, how: str = "") -> None:
        """`key` is the argument that it comes from."""
        theirs = "" if name.endswith(f".{key}") and not how else key
        why = theirs if key in self.given else f"SB3's default {theirs}".strip()
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        self.spec.put(name, value, why + how, self.entry.origin(key))

    def carry_env(self, imports: list[str], has_parts: Callable[[], bool]) -> None:
        """Only the packages in `imports` may supply wrappers, as making one runs its code.

        `has_parts` tells whether the env, as it is so far, observes a Dict.
        """
        self._has_parts = has_parts
        entry, trusted = self.entry, {Path(name).name.partition(".")[0] for name in imports}
        for key in [key for key in entry.left if key.startswith("env_kwargs.")]:
            setting = ("env", "kwargs", key.removeprefix("env_kwargs."))
            self.spec.set(setting, entry.take(key), entry.origin(key))
        for name, _ in entry.wrappers("vec_env_wrapper"):
            if name.rpartition(".")[2] not in _NEEDLESS:
                raise entry.other_task("vec_env_wrapper", name, "rlbuf has no VecEnv")
        for name, arguments in entry.wrappers("env_wrapper"):
            self._wrapper(name, arguments, trusted)

    def _wrapper(self, name: str, arguments: dict[str, object], trusted: set[str]) -> None:
        entry, (module, _, kind) = self.entry, name.rpartition(".")
        package = module.partition(".")[0]
        if kind == "AtariWrapper":
            for key in [key for key in arguments if key not in _ATARI]:
                if value := arguments.pop(key):
                    why = f"AtariPreprocessing has no {key}"
                    raise entry.other_task("env_wrapper", f"{kind}'s {key}: {value}", why)
            own: dict[str, object] = {"terminal_on_life_loss": True} | arguments
            prepare_atari(self.spec, kind, **own)
            entry.lost.append(
                "AtariWrapper's FIRE on reset, its playing on from a lost life (here the game "
                "restarts), and any frames that the env itself skips"
            )
            return
        if package in trusted:
            kind = f"{module}:{kind}"
        elif kind == "TimeFeatureWrapper" and not arguments.get("test_mode"):
            kind, arguments = "TimeAwareObservation", {"normalize_time": True}
            arguments |= {"flatten": False} if self._has_parts() else {}  # so that goals stay goals
        elif kind == "YAMLCompatResizeObservation":
            kind = "ResizeObservation"
        elif package not in ("gym", "gymnasium") or not _is_gymnasiums(kind):
            is_theirs = package in ("gym", "gymnasium", "")
            cure = "gymnasium lacks it" if is_theirs else f"it takes --import {package}"
            raise entry.other_task("env_wrapper", name, cure)
        why = name.rpartition(".")[2]
        self.spec.wrap([{"kind": kind} | arguments], why, entry.origin("env_wrapper"))

    def carry_agent(self, env: Survey) -> None:
        entry = self.entry
        if "n_timesteps" not in entry.left:
            entry.lose("n_timesteps", "missing", "the run goes on while it improves")
        explores = entry.left.get("use_sde") or "ornstein" in str(entry.left.get("noise_type"))
        is_stuck = explores and env.is_blind and env.actions.continuous
        if self.theirs not in _DEFAULTS:
            return self._start_from_ours(env, self.kind, f"rlbuf has no {self.theirs}")
        if is_stuck and self.kind == "ppo":
            kind = self.kind if self._is_named else usual_agent(env)[0]
            return self._start_from_ours(env, kind, "they rely on use_sde to find a rare reward")
        renamed = RENAMED | ({"n_steps": "agent.rollout_steps"} if self.kind == "ppo" else {})
        for key, name in renamed.items():
            if key in self.defaults and (value := self._take(key)) is not None:
                self._put(name, value, key)
        self._schedule("learning_rate", "agent.lr")
        self._network(env)
        self._normalize()
        self._stack_frames()
        if self.kind == "ppo":
            self._ppo(env)
        else:
            self._pace(env)
            self._hindsight()
            {"dqn": self._dqn, "sac": self._sac}.get(self.kind, self._noise)()
        if is_stuck:
            self._explore_as_ours()
        if entry.take("use_sde"):
            entry.lose("use_sde", True, "the agent's own way of exploring takes its place")
        for key, value in entry.left.items():
            if key not in _AS_OURS or _AS_OURS[key] != value:
                entry.lose(key, value)

    def _start_from_ours(self, env: Survey, kind: str, why: str) -> None:
        """The task and the budget are the entry's, and the way of learning is what `auto` has."""
        self.spec.put("agent.kind", kind, why)
        advise(self.spec, env, False, fit_count(self.spec, env))
        for key in (key for key in _COMMON if key != "n_envs"):
            if (value := self._take(key)) is not None:
                self._put(RENAMED[key], value, key)
        self._stack_frames()
        names = ", ".join(self.entry.left) or "its defaults"
        self.entry.lose("the way of learning", names, f"{why}, so this has our defaults for {kind}")

    def _explore_as_ours(self) -> None:
        why = "ours, for a rare reward that the entry's own noise would find"
        self.spec.put("train.warmup_steps", max(self.spec.get("train", "warmup_steps"), 5000), why)
        self.spec.put("buffer.n_step", 3, why)
        self.spec.put("agent.scale_rewards", True, why)
        if self.kind == "sac":
            self.spec.put("agent.tune_entropy", True, why)
        self.entry.lost.append("its way of exploring (a warm-up of held actions takes its place)")

    def _stack_frames(self) -> None:
        if (frames := self._number("frame_stack", 1, least=1)) > 1:
            stack_frames(self.spec, int(frames), "frame_stack")

    def _schedule(self, key: str, name: str, default: object = None) -> None:
        value = str(self._take(key, default))
        self._put(name, self.entry.number(key, value.removeprefix("lin_")), key)
        if value.startswith("lin_"):
            self._put(f"{name}_final", 0, key, f" is {value}")

    def _network(self, env: Survey) -> None:
        entry, key = self.entry, "policy_kwargs.net_arch"
        by_default = bool(env.observations.images)
        convolves = self.policy.startswith("Cnn") or (by_default and "Mlp" not in self.policy)
        if convolves != by_default:
            self._put("agent.encoder", "cnn" if convolves else "mlp", "policy")
        is_nature = convolves and not self.policy.startswith("MultiInput")
        if is_nature:
            self.defaults[key] = [] if self.kind in ("ppo", "dqn") else [256, 256]
        arch = self._take(key)
        layers = arch if isinstance(arch, list) else [arch]
        heads = layers[-1] if layers and isinstance(layers[-1], dict) else {}
        shared = layers[:-1] if heads else layers
        if heads and shared:
            entry.lose(key, arch, "actor and critic each get the shared layers for themselves")
        if convolves:  # its convolutions end in a layer that ours leave to `hidden`
            shared = [512 if is_nature else 256, *shared]
        own: list[Any] = [heads.get("pi", []), heads.get("vf", heads.get("qf", []))]
        if not all(isinstance(sizes, list) for sizes in own):
            raise entry.fault(key, f"{key} must hold lists of sizes, not {arch}.")
        actor, critic = (shared + sizes for sizes in own)
        self._put("agent.hidden", actor, key, ", after the CNN's last layer" * convolves)
        if critic != actor and self.kind == "ppo":
            self._put("agent.critic_hidden", critic, key)
        elif critic != actor:
            entry.lose(f"{key}'s qf", own[1], "critics have the actor's sizes")
        if convolves and self.kind == "ppo" and not self.has_memory:
            entry.lost.append("one CNN for both actor and critic (here each has its own)")

        key = "policy_kwargs.activation_fn"
        usual = "Tanh" if self.kind == "ppo" and not (is_nature and len(actor) == 1) else "ReLU"
        activation = str(written := self._take(key, usual)).rpartition(".")[2].lower()
        if activation not in ("relu", "tanh"):
            entry.lose(key, written, "relu takes its place")
        self._put("agent.activation", "tanh" if activation == "tanh" else "relu", key)

    def _normalize(self) -> None:
        entry = self.entry
        is_on = bool(entry.take("normalize", False))
        keys = entry.take("normalize.norm_obs_keys")
        is_observed = bool(entry.take("normalize.norm_obs", is_on))
        self._put("env.normalize", is_observed and (keys or True), "normalize")
        scales = entry.take("normalize.norm_reward", is_on)
        self._put("agent.scale_rewards", scales, "normalize")

    def _ppo(self, env: Survey) -> None:
        if self.theirs == "a2c":
            rows = self.entry.number("n_steps", self.spec.get("agent", "rollout_steps"), 1)
            rows *= self.entry.number("n_envs", self.spec.get("env", "num_envs") or 1, 1)
            self.spec.put("agent.epochs", 1, "A2C learns once from each rollout")
            self.spec.put("agent.batch_size", int(rows), "the whole rollout")
        else:
            self._schedule("clip_range", "agent.clip", 0.2)
        # With use_sde, log_std_init has another meaning, so our own deviation stays.
        if (count := env.actions.continuous) and not self.entry.left.get("use_sde"):
            key, halves = "policy_kwargs.log_std_init", env.actions.table[1, :count]
            log_std = self._number(key) if key in self.given else 0
            std = float(f"{np.exp(log_std) / halves.mean():.4g}")
            self._put("agent.std", std, key, ", in half action ranges")
            if np.ptp(halves):
                self.entry.lose(key, log_std, "here each action's noise scales with its range")
        if self.has_memory:
            key = "policy_kwargs.lstm_hidden_size"
            self._put("agent.memory", {"kind": "lstm", "size": self._take(key, 256)}, key)
            self.entry.lost.append(
                "the critic's own LSTM, and gradients through a whole rollout (here one memory "
                "serves both, and learns from agent.memory.length steps)"
            )

    def _pace(self, env: Survey) -> None:
        freq = self._take("train_freq")
        count, unit = freq if isinstance(freq, list) and len(freq) == 2 else (freq, "step")
        steps = self.entry.number("train_freq", count, least=1)
        if unit == "episode":
            length = env.time_limit or round(float(np.mean(env.lengths or [STEPS])))
            self.entry.lose("train_freq", freq, f"an episode is taken to be {length} steps")
            steps *= length
        elif unit != "step":
            problem = f"train_freq counts in step or episode, not {unit!r}."
            raise self.entry.fault("train_freq", problem)
        self.every = steps * self.entry.number("n_envs", self.spec.get("env", "num_envs") or 1, 1)
        updates = self._number("gradient_steps", 1)
        self.rate = 1.0 if updates < 0 else updates / self.every
        self._put("train.update_every", self.every, "train_freq", ", over all envs")
        self._put("train.updates_per_step", self.rate, "gradient_steps", ", for each step")

    def _hindsight(self) -> None:
        entry, prefix = self.entry, "replay_buffer_kwargs."
        if not str(entry.left.get("replay_buffer_class")).endswith("HerReplayBuffer"):
            return
        entry.take("replay_buffer_class")
        strategy = str(entry.take(f"{prefix}goal_selection_strategy", "future")).lower()
        if strategy not in ("future", "final"):
            entry.lose(f"{prefix}goal_selection_strategy", strategy, "future takes its place")
            strategy = "future"
        if frames := self.spec.get("buffer", "view", "frames"):
            entry.lose("frame_stack", frames, "it does not combine with hindsight")
        goals = self._number(f"{prefix}n_sampled_goal", 4, least=0)
        view = {"kind": "hindsight", "strategy": strategy, "ratio": goals / (goals + 1)}
        self.spec.put("buffer.view", view, "HerReplayBuffer")

    def _dqn(self) -> None:
        self.spec.put("agent.double", False, "as in SB3")
        self.spec.put("agent.loss", "huber", "as in SB3")
        # Its target moves only while it collects, so never in the midst of a run of updates.
        key = "target_update_interval"
        interval = self._number(key, 10_000, least=1)
        updates = max(round(max(interval, self.every) * self.rate), 1)
        self._put("agent.target_every", updates, key, ", in updates and not in steps")
        tau = self.entry.number("tau", self.spec.get("agent", "tau"))
        if (moves := self.every / interval) > 1 and 0 < tau < 1:
            how = f", for {moves:.3g} moves at once"
            self._put("agent.tau", 1 - (1 - tau) ** moves, "tau", how)

    def _sac(self) -> None:
        weight = str(self._take("ent_coef", "auto"))
        first = weight.removeprefix("auto").removeprefix("_") or 1
        self._put("agent.entropy", self.entry.number("ent_coef", first), "ent_coef")
        self._put("agent.tune_entropy", weight.startswith("auto"), "ent_coef")
        if (target := self._take("target_entropy", "auto")) != "auto":
            self._put("agent.target_entropy", target, "target_entropy")

    def _noise(self) -> None:
        kind = str(self._take("noise_type", ""))
        self._put("agent.noise", self._take("noise_std", 0) if kind else 0, "noise_std")
        self.spec.put("agent.noise_decay", 1, "as in SB3")
        if "ornstein" in kind:
            self._put("agent.noise_kind", "ou", "noise_type")
            self.entry.lose("noise_type", kind, "ours drifts for about 7 steps, and SB3's for 700")
        elif kind and "normal" not in kind:
            self.entry.lose("noise_type", kind, "Gaussian noise takes its place")


def _is_gymnasiums(kind: str) -> bool:
    try:
        return bool(find_wrapper(kind))
    except EnvError:
        return False
