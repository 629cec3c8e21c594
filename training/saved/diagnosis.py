"""What went wrong with a run's learning, and what to try. docs/diagnostics.md gives the rules."""

import math

import numpy as np

from rlbuf.core.data.effort import pays_for_effort
from rlbuf.core.findings import Finding, finding

from .checkpoints import Checkpoint
from .history import Episodes, Evidence, leaves_of
from .remedies import remedies

MIN_STEPS = 1000
MIN_STEPS_TO_PROGRESS = 5000
MIN_EPISODES = 5  # in each stretch that is compared
LARGE_OBSERVATION, TINY_OBSERVATION = 50.0, 1e-3
COLLAPSED_CHOICE, COLLAPSED_NUMBER = 0.05, -2.5  # nats; the second is a deviation of 0.02


def findings_of(latest: Checkpoint) -> list[Finding]:
    """From the files of the run whose latest checkpoint this is. Causes come before effects."""
    if not latest.manifest["updates"]:
        return []
    run = Evidence(latest)
    no_signal, fallen = _no_reward_signal(run), _past_peak(run)
    is_judged = not (no_signal or fallen) and _is_due_to_progress(run)
    stuck = _no_progress(run) or _stalled(run) if is_judged else None
    messages = {
        "unscaled_observations": _unscaled_observations(run),
        "value_divergence": _value_divergence(run),
        # A policy that has solved its task may well be sure of itself.
        "entropy_collapse": _entropy_collapse(run) if no_signal or fallen or stuck else None,
        "no_reward_signal": no_signal,
        "no_progress": stuck,
        "past_peak": fallen,
    }
    return [finding(code, text + remedies(code, run)) for code, text in messages.items() if text]


def _n(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _learns_afresh(run: Evidence) -> bool:
    """From an env. A policy that starts out trained may have nothing left to gain."""
    return not (run.setting("data") or run.setting("train", "init_from"))


def _starts(run: Evidence) -> list[Episodes]:
    """The first episodes, in several numbers, since learning may be quick or slow."""
    early = run.during(0, 0.25)
    if len(early) < MIN_EPISODES:
        return []
    # Of envs that start together, the first episodes to end are the shortest, and no fair sample.
    least = 4 * run.num_envs if np.ptp(early.lengths) else 0
    return [early[: max(count, least)] for count in (10, 40, 160, len(early))]


def _no_reward_signal(run: Evidence) -> str | None:
    if run.step < max(MIN_STEPS, 100 * run.num_envs) or not _learns_afresh(run):
        return None
    episodes, rewards = run.episodes, run.rows.get("all/reward")
    never_ended = rewards is not None and not run.rows["all/terminated"].any()
    is_constant = rewards is not None and not np.ptp(rewards)
    late = run.during(0.5)
    if len(episodes) >= MIN_EPISODES and not np.ptp(episodes.returns) and is_constant:
        evidence = f"Every episode returned {_n(episodes.mean)}"
        evidence += ", and only the time limit ended any" * never_ended
    elif rewards is not None and is_constant and never_ended and len(episodes) < MIN_EPISODES:
        evidence = f"Every reward is {_n(rewards[0])}, and no episode ended by itself"
    elif len(late) >= MIN_EPISODES and not np.ptp(late.lengths) and _pays_for_effort_alone(run):
        evidence = (
            "In the run's second half only the time limit ended episodes, and rewards were just a "
            f"cost of the action, so doing nothing earns most (the mean return is {_n(late.mean)})"
        )
    else:
        return None
    return f"{evidence}: nothing shows the agent the way to a goal. Check the env's reward."


def _pays_for_effort_alone(run: Evidence) -> bool:
    """Whether the sizes of the actions account for rewards that are never above 0."""
    if "action" not in run.rows or run.rows["action"].dtype.kind != "f":
        return False
    going = ~run.rows["terminated"][:, 0]
    actions, rewards = run.rows["action"][going], run.rows["reward"][going, 0]
    return bool(going.mean() >= 0.9 and rewards.var() and pays_for_effort(actions, rewards))


def _is_due_to_progress(run: Evidence) -> bool:
    """Seats that compete can all learn while their returns stand still."""
    warmup = run.setting("train", "warmup_steps") or 0
    is_long = run.step >= max(MIN_STEPS_TO_PROGRESS, run.planned / 4, 4 * warmup)
    has_episodes = min(len(run.during(0, 0.25)), len(run.during(0.75))) >= MIN_EPISODES
    return is_long and has_episodes and _learns_afresh(run) and not run.is_contest


def _no_progress(run: Evidence) -> str | None:
    # Demonstrations may teach everything within the first episodes.
    if run.setting("buffer", "demonstrations"):
        return None
    starts, late = _starts(run), run.during(0.75)
    if any(late.lead_over(start) > 3 for start in starts):
        return None
    early, score = starts[-1], run.manifest["eval"] or {}
    is_off_policy = run.setting("agent", "rollout_steps") is None
    if is_off_policy and score.get("mean_return", -math.inf) > early.returns.max():
        return None  # exploring hid the progress
    return (
        f"The mean return was {_n(early.mean)} in the run's first quarter and {_n(late.mean)} in "
        f"its last: no gain beyond chance in {run.step:,} steps."
    )


def _stalled(run: Evidence) -> str | None:
    """It pays to finish an episode, and the agent has settled for running out the clock."""
    episodes, late = run.episodes, run.during(0.75)
    limit = episodes.lengths.max()
    finished, timed_out = episodes[episodes.lengths < limit], late[late.lengths == limit]
    if not len(finished) or len(timed_out) < max(len(late) / 2, MIN_EPISODES):
        return None
    if np.median(finished.returns) <= np.median(timed_out.returns):
        return None
    if not np.any(run.rows.get("all/truncated", False)):  # the longest ones ended by themselves
        return None
    return (
        f"{len(timed_out) / len(late):.0%} of the episodes in the run's last quarter ran into the "
        f"time limit of {limit:,.0f} steps, for a mean return of {_n(timed_out.mean)}. Those that "
        f"ever ended sooner returned {_n(finished.mean)}: the agent has not learned to finish."
    )


def _past_peak(run: Evidence) -> str | None:
    if run.is_contest or not (fall := _scores_fall(run) or _returns_fall(run)):
        return None
    if (best := run.manifest["best_step"]) in (None, run.step):
        return fall
    return f"{fall} The run stands for its best weights, of step {best:,}."


def _scores_fall(run: Evidence) -> str | None:
    metric = run.setting("eval", "metric")
    steps, values = run.curve(f"eval/validation_{metric}")
    if len(values) < 2 or run.step < MIN_STEPS:
        return None
    sign = -1 if run.setting("eval", "goal") == "min" else 1
    gains, top = sign * values, int(np.argmax(sign * values))
    if (metric, sign) == ("mean_return", 1) and (starts := _starts(run)):
        floor, noise = starts[0].mean, starts[0].returns.std()
    else:
        floor, noise = gains.min(), 0.3 * (1 if metric == "success_rate" else abs(gains[top]))
    rise, fall = gains[top] - floor, gains[top] - gains[-1]
    if rise <= noise or fall <= max(rise / 3, noise):
        return None
    return (
        f"On validation, {metric} was {_n(values[top])} at step {steps[top]:,.0f} and "
        f"{_n(values[-1])} at step {steps[-1]:,.0f}."
    )


def _returns_fall(run: Evidence) -> str | None:
    tenths = [run.during(tenth / 10, (tenth + 1) / 10) for tenth in range(10)]
    last, starts = tenths[-1], _starts(run)
    if len(last) < MIN_EPISODES or not starts or run.step < MIN_STEPS:
        return None
    peak = max((part for part in tenths if len(part) > 1), key=lambda part: part.mean)
    rise, fall = peak.mean - starts[0].mean, peak.mean - last.mean
    if peak.lead_over(starts[0]) < 4 or peak.lead_over(last) < 4 or fall <= rise / 2:
        return None
    return (
        f"The mean return in training was {_n(peak.mean)} around step {peak.steps.mean():,.0f}, "
        f"and {_n(last.mean)} in the run's last tenth."
    )


def _entropy_collapse(run: Evidence) -> str | None:
    steps, values = max(map(run.curve, ("train/entropy", "loss/entropy")), key=lambda c: len(c[0]))
    floor = sum(
        math.prod(body["shape"])
        * (COLLAPSED_NUMBER if kind == "box" and "float" in body["dtype"] else COLLAPSED_CHOICE)
        for _, kind, body in leaves_of(run.space("action"), "action")
    )
    if not len(values) or (latest := float(np.median(values[-3:]))) >= floor:
        return None
    return (
        f"The policy's entropy was under {_n(floor)} by step {steps[values < floor][0]:,.0f}, and "
        f"is {_n(latest)}: it has stopped exploring, short of a good policy."
    )


def _value_divergence(run: Evidence) -> str | None:
    if (rewards := run.rows.get("all/reward")) is None:
        return None
    horizon = 1 / max(1 - run.setting("agent", "gamma"), 1e-3)
    reward = max(float(abs(rewards).max()), 1.0)
    realized = abs(run.curve("train/realized_return")[1])
    is_scaled = run.setting("agent", "scale_rewards") and run.manifest["reward_scales"]
    unit = 1 / run.manifest["reward_scales"][0] if is_scaled else 1.0  # of the losses
    weights = unit * run.curve("loss/entropy_weight")[1]  # SAC's values include its entropy
    bonus = horizon * weights.max(initial=0) * abs(run.curve("loss/entropy")[1]).max(initial=0)
    most = max(reward * horizon, realized.max(initial=0))
    limit = min(3 * most, 20 * max(realized.max(), reward) if len(realized) else math.inf) + bonus
    signs = {
        "The agent expects a return of": run.curve("train/q")[1],
        "The typical TD error is": unit * np.sqrt(abs(run.curve("loss/q")[1])),
        "The critic's typical error is": unit * np.sqrt(abs(run.curve("loss/critic")[1])),
    }
    for what, values in signs.items():
        if len(values) and abs(latest := float(np.median(values[-3:]))) > limit:
            seen = f"; realised returns stayed within {_n(realized.max())}" if len(realized) else ""
            largest = _n(abs(rewards).max())
            return f"{what} {_n(latest)}, where no reward is larger than {largest}{seen}."
    return None


def _unscaled_observations(run: Evidence) -> str | None:
    normalize, encoder = run.setting("env", "normalize"), run.setting("agent", "encoder")
    if normalize is True or run.setting("agent", "standardize"):
        return None
    if encoder not in ("auto", "mlp", "cnn"):  # which may do its own scaling
        return None
    scaled = [f"/{key.replace('.', '/')}/" for key in normalize or ()]
    columns = {
        f"{name}[{index}]": column
        for name, kind, body in leaves_of(run.space("observation"), "obs")
        if kind == "box" and body["dtype"] != "uint8" and name in run.rows
        if not any(key in f"/{name.replace('.', '/')}/" for key in scaled)
        for index, column in enumerate(run.rows[name].T.astype(float))
    }
    sizes = {name: float(np.sqrt(np.square(column).mean())) for name, column in columns.items()}
    if not sizes:
        return None
    name = max(sizes, key=sizes.__getitem__)
    if not (sizes[name] > LARGE_OBSERVATION or 0 < sizes[name] < TINY_OBSERVATION):
        return None
    return (
        f"The largest input, {name}, runs from {_n(columns[name].min())} to "
        f"{_n(columns[name].max())}, and networks learn best from values near 1."
    )
