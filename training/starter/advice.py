"""Settings that suit what a survey found, and that no default can know."""

from rlbuf.agents.abilities import Abilities
from rlbuf.agents.spaces.tree import brief

from ..spec.commented import CommentedSpec
from ..spec.parts import parts
from .survey import STEPS, Survey

_BUFFER_BYTES = 2**31


def usual_agent(env: Survey) -> tuple[str, str]:
    """And why."""
    actions, has_goals = env.actions, env.has_goals
    if actions.unbounded:
        return "ppo", "the actions lack bounds; sac, td3 and ddpg would need env.action_bounds"
    if actions.continuous and actions.choices:
        return "ppo", "for actions that are partly continuous and partly discrete"
    if actions.choices and has_goals and len(actions.choices) == 1:
        return "dqn", "for discrete actions, with the replay that hindsight needs"
    if actions.choices:
        return "ppo", "for discrete actions; dqn is the other choice"
    if env.observations.images and not has_goals:
        return "ppo", "on images, its updates cost far less than sac's"
    return "sac", "for continuous actions; ppo takes more steps, and less time for each"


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


def advise(spec: CommentedSpec, env: Survey, is_atari: bool) -> None:
    """Fill in a spec that has its env and its agent's kind."""
    seen, kind = env.observations, spec.get("agent", "kind")
    spec.heading += [
        f"Observations: {brief(seen.seen_space)}",
        f"Actions: {brief(env.actions.space)}",
        f"A place to start, from {env.steps:,} random steps. "
        f"`rlbuf list {kind}` shows the agent's other settings.",
    ]
    if env.solved_at is not None:
        spec.heading.append(
            f"The env counts as solved at {env.solved_at:g}; train.stop_at ends a run there."
        )
    if any("is_success" in episode.info for episode in env.episodes):
        spec.put("eval.metric", "success_rate", "the env reports is_success")
    if env.has_grid:
        spec.put("agent.encoder", "cnn", "the observation looks like a grid; mlp flattens it")
    elif seen.images:
        spec.put("agent.hidden", [512], "after the convolutions that images get")
        spec.put("agent.activation", "relu")
        spec.put("agent.lr", 2.5e-4)
        spec.put("train.steps", 10**7 if is_atari else 10**6, "images take many, and a GPU helps")
        spec.put(*(("agent.batch_size", 32) if replays(spec) else ("agent.epochs", 4)))
    if is_atari:
        stack_frames(spec, 4, "one frame shows no motion")
    else:
        _advise_on_episodes(spec, env)
    if replays(spec) and (rows := _BUFFER_BYTES // (2 * env.obs_bytes)) < 10**6:
        spec.put("buffer.capacity", int(float(f"{rows:.1g}")), "about 2 GB of observations at most")
    if env.has_goals and replays(spec):
        spec.put("buffer.view", "hindsight", "a goal env: also learn from the goals it did reach")
    elif env.has_goals:
        spec.heading.append("It is a goal env, and dqn or sac could learn from it by hindsight.")
    elif not env.has_terminated and len(env.rewards) == 1:
        spec.heading.append(
            f"Every random step paid {min(env.rewards):g}, so there is nothing to learn from until "
            "the agent comes upon another reward. It may need more exploration, or shaped rewards."
        )


def _advise_on_episodes(spec: CommentedSpec, env: Survey) -> None:
    limit = env.time_limit
    if limit and limit < 100 and _abilities(spec).schedule != "one_step":
        gamma = round(1 - 1 / max(limit, 10), 2)
        spec.put("agent.gamma", gamma, f"episodes last {limit} steps at most")
    elif not limit and not env.lengths and env.steps == STEPS and not env.vector_size:
        spec.wrap(
            [{"kind": "TimeLimit", "max_episode_steps": STEPS}],
            f"the env declares no time limit, and no episode ended in {STEPS:,} steps. If its "
            "episodes are just longer, remove this",
        )
    elif not limit:
        longest = max(STEPS, 10 * max(env.lengths, default=STEPS))
        spec.put("eval.max_steps", longest, "the env declares no time limit, and a policy may loop")
