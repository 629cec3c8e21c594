"""Settings that suit what a survey found. docs/auto.md gives each rule's reason."""

import math

from rlbuf.agents.abilities import Abilities
from rlbuf.agents.players import Lineup

from ..spec.commented import CommentedSpec
from ..spec.parts import parts
from .survey import Cost, Survey

BUFFER_BYTES = 2**31
_FEW_ACTIONS = 64
_FEW_INPUTS, LONG_EPISODE, _ROLLOUT = 12, 1000, 2048
_GAME_ROLLOUT = 4096
_OPPOSED = {"epochs": 3, "lr": 2e-3, "gae_lambda": 0.85, "hidden": [512]}
_PACES: dict[str, dict[Cost, tuple[int, float]]] = {
    "ppo": {Cost.COMPILED: (32, 4), Cost.QUICK: (16, 8), Cost.SLOW: (1, 20)},
    "sac": {Cost.COMPILED: (8, 0.25), Cost.QUICK: (4, 0.5), Cost.SLOW: (1, 4)},
    "dqn": {Cost.COMPILED: (16, 0.0625), Cost.QUICK: (8, 0.125), Cost.SLOW: (1, 1)},
}
"""Envs side by side; and epochs over a rollout, or updates for each step."""
_QUICKER: dict[str, dict[str, object]] = {
    "ppo": {"lr": 1e-3, "batch_size": 256, "activation": "relu"},
    "sac": {"batch_size": 128, "tau": 0.01},
    "dqn": {"batch_size": 128, "target_every": 100, "dueling": True},
}


def usual_agent(env: Survey, wants_replay: bool = False) -> tuple[str, str]:
    """And why."""
    actions, is_slow = env.actions, env.is_slow
    if env.lineup and not wants_replay:
        return "ppo", "for several players, as replay would keep rows of how the others once played"
    if actions.unbounded:
        return "ppo", "the actions lack bounds; sac, td3 and ddpg would need env.action_bounds"
    if actions.continuous and actions.choices:
        return "ppo", "for actions that are partly continuous and partly discrete"
    if actions.continuous:
        if env.observations.images and not (env.has_goals or wants_replay or is_slow):
            return "ppo", "on images, its updates cost far less than sac's"
        return "sac", "for continuous actions"
    if wants_replay:
        return "dqn", "for discrete actions, with the replay that the spec asks for"
    if env.has_goals and len(actions.choices) == 1:
        return "dqn", "for discrete actions, with the replay that hindsight needs"
    if env.has_states and math.prod(actions.choices) <= _FEW_ACTIONS:
        return "dqn", "for numbered states, each of which it can value exactly"
    if is_slow and math.prod(actions.choices) <= _FEW_ACTIONS:
        return "dqn", "for discrete actions and slow steps, of which replay makes the most"
    return "ppo", "for discrete actions"


def _abilities(spec: CommentedSpec) -> Abilities:
    able: Abilities = parts("agent")[spec.get("agent", "kind")].abilities
    return able


def replays(spec: CommentedSpec) -> bool:
    return not _abilities(spec).on_policy


def prepare_atari(
    spec: CommentedSpec, why: str, clip_reward: object = True, **arguments: object
) -> None:
    spec.put("env.kwargs.frameskip", 1)
    clipping = [{"kind": "ClipReward", "min_reward": -1, "max_reward": 1}] if clip_reward else []
    spec.wrap([{"kind": "AtariPreprocessing", **arguments}, *clipping], why)


def stack_frames(spec: CommentedSpec, frames: int, why: str) -> None:
    if replays(spec):
        spec.put("buffer.view", {"kind": "frame_stack", "frames": frames}, why)
    else:
        spec.wrap([{"kind": "FrameStackObservation", "stack_size": frames}], why)


def fit_count(spec: CommentedSpec, env: Survey) -> int | None:
    """`env.num_envs`, where the env leaves no choice."""
    if env.is_exclusive:
        spec.put("env.num_envs", 1, "a second one cannot be made while the first is open")
    elif env.vector_size:
        spec.put("env.num_envs", env.vector_size, "it is a VectorEnv")
    return 1 if env.is_exclusive else env.vector_size


def limit_episodes(spec: CommentedSpec, env: Survey, steps: int | None) -> None:
    """`steps` is any `eval.max_steps`. Episodes that never end would show few of the starts."""
    if not env.is_endless:
        return
    why = f"the env declares no time limit, and no episode ended in {env.steps:,} steps"
    if not (env.is_slow or env.vector_size):
        limit = {"kind": "TimeLimit", "max_episode_steps": steps or LONG_EPISODE}
        spec.wrap([limit], f"{why}. If its episodes are just longer, remove this")
    elif not steps:
        spec.put("eval.max_steps", LONG_EPISODE, why)


def advise(spec: CommentedSpec, env: Survey, is_atari: bool, envs: int | None) -> None:
    """Fill in a spec that has its agent's kind. `envs` is their count, if that is given."""
    kind = spec.get("agent", "kind")
    envs = envs or fit_count(spec, env)
    if kind in _QUICKER:  # the others are as their papers have them
        _pace(spec, env, envs)
        for name, value in _QUICKER[kind].items():
            spec.put(f"agent.{name}", value, "it learns sooner so")
        {"ppo": _ppo, "sac": _sac, "dqn": _dqn}[kind](spec, env)
    if env.lineup and kind == "ppo":
        _game(spec, env, env.lineup, envs)
    if env.has_grid:
        spec.put("agent.encoder", "cnn", "the observation is a large grid; mlp flattens it")
    elif env.observations.images:
        _images(spec)
    if is_atari:
        stack_frames(spec, 4, "one frame shows no motion")
    elif _abilities(spec).schedule != "one_step":
        _horizon(spec, env)
    if replays(spec) and (rows := BUFFER_BYTES // (2 * env.obs_bytes)) < 10**6:
        spec.put("buffer.capacity", int(float(f"{rows:.1g}")), "about 2 GB of observations at most")
    if env.has_goals and replays(spec):
        spec.put("buffer.view", "hindsight", "a goal env: also learn from the goals it did reach")


def _pace(spec: CommentedSpec, env: Survey, envs: int | None) -> None:
    kind, cost, why = spec.get("agent", "kind"), env.cost, f"for {env.cost.value} steps"
    count, work = _PACES[kind][Cost.SLOW if env.is_slow else cost]
    if envs is None:
        spec.put("env.num_envs", envs := count, why)
    if replays(spec):
        spec.put("train.updates_per_step", work, why)
        if not env.is_slow and (env.is_blind or _has_many_inputs(env)):
            why = "rewards show no way" if env.is_blind else f"for over {_FEW_INPUTS} inputs"
            spec.put("train.warmup_steps", 5000, why)
    else:
        spec.put("agent.rollout_steps", max(_ROLLOUT // envs, 16), f"{_ROLLOUT:,} rows in all")
        spec.put("agent.epochs", work, why)


def _has_many_inputs(env: Survey) -> bool:
    return env.observations.size + env.actions.size > _FEW_INPUTS


def _ppo(spec: CommentedSpec, env: Survey) -> None:
    if not env.actions.continuous:
        spec.put("agent.entropy", 0.01, "or a choice is made for good too soon")


def _game(spec: CommentedSpec, env: Survey, lineup: Lineup, envs: int | None) -> None:
    if envs is None and not env.is_slow:
        spec.put("env.num_envs", envs := 64, "games side by side share the cost of taking turns")
    players = max(map(len, lineup.policies))
    spec.put("agent.rollout_steps", max(_GAME_ROLLOUT // (envs or 1) // players, 8), "rows in all")
    if not lineup.is_opposed:
        spec.put("agent.gae_lambda", 0.7, "the other players' moves make returns noisy")
        spec.put("agent.hidden", [128, 128], "it must also learn what the others do")
        return
    spec.values["agent"].pop("entropy", None)  # which self-play settles
    for name, value in _OPPOSED.items():
        spec.put(f"agent.{name}", value, "many games, each learned from briefly, serve best")
    gamma = round(min(max(1 - 1 / lineup.length, 0.9), 0.995), 3)
    spec.put("agent.gamma", gamma, "for the length of a game")
    games = min(max(round(8000 / lineup.length), 20), 400)
    spec.put("eval.episodes", games, "a game shows little more than who won")


def _sac(spec: CommentedSpec, env: Survey) -> None:
    if _has_many_inputs(env):
        spec.put("agent.hidden", [128, 128], f"for over {_FEW_INPUTS} inputs")
    if (env.has_terminated or env.is_blind) and not env.has_goals:
        spec.put("buffer.n_step", 3, "an episode's outcome has far to go back")


def _dqn(spec: CommentedSpec, env: Survey) -> None:
    if env.has_states:  # longer returns would count the cost of exploring
        spec.put("agent.target_every", 20, "values go back a state at each move of the target")
    elif not env.has_goals:
        spec.put("buffer.n_step", 3, "an episode's outcome has far to go back")


def _images(spec: CommentedSpec) -> None:
    spec.put("agent.hidden", [512], "after the convolutions that images get")
    spec.put("agent.activation", "relu")
    spec.put("agent.lr", 2.5e-4)
    spec.put(*(("agent.batch_size", 32) if replays(spec) else ("agent.epochs", 4)))


def _horizon(spec: CommentedSpec, env: Survey) -> None:
    limit = env.time_limit
    if 0 < limit < 100:
        gamma = round(1 - 1 / max(limit, 10), 2)
        spec.put("agent.gamma", gamma, f"episodes last {limit} steps at most")
    elif limit >= LONG_EPISODE and env.has_terminated:
        spec.put("agent.gamma", 0.995, f"an episode may take {limit:,} steps to come to its end")
