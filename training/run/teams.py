"""Making a run's agents: new ones, or those of a checkpoint."""

from collections.abc import Iterator

import torch

from rlbuf.agents import Agent, Context, attributes
from rlbuf.agents.base import untrained_parts
from rlbuf.agents.devices import is_available
from rlbuf.agents.learning.rewards import RewardScaler
from rlbuf.agents.spaces.batch_scaler import BatchScaler
from rlbuf.agents.team import Team
from rlbuf.buffers.samplers.base import unsaved
from rlbuf.core.errors import InputError, SpaceError, bad_setting, blaming, describe, sentence
from rlbuf.core.registry import is_built_in
from rlbuf.envs.collect.episodes import stacked_space
from rlbuf.envs.masks import has_mask_part

from ..saved.checkpoints import Checkpoint
from ..schedules.base import Schedule
from ..seeding import Draws, generator
from ..spec.model import Spec
from ..tasks.base import Problem, Task
from ..tasks.env import check_fits

WIDE_LAYER = 256


def make_team(task: Task, problem: Problem) -> Team:
    spec = task.spec
    device, hidden = spec.train.device, spec.agent.settings.hidden
    if device != "auto" and not is_available(device):
        where = f"torch {torch.__version__} cannot find here"
        raise bad_setting("train.device", f" is {device}, which {where}. Use cpu or auto.")
    check_fits("agent.hidden", 32 * sum(a * b for a, b in zip([1, *hidden], hidden, strict=False)))

    def on(device: str) -> Team:
        if device.startswith("cuda"):  # until then its generators cannot be saved and put back
            torch.cuda.init()
        members = [_make(task, problem, seat, device) for seat in range(problem.seats)]
        return Team(members, problem.lineup, spec.frames)

    team = on("cpu" if device == "auto" else device)
    is_large = team.members[0].observations.images or max(hidden, default=0) > WIDE_LAYER
    if device == "auto" and spec.train.backend != "compiled" and is_large:
        return next((on(gpu) for gpu in ("cuda", "mps") if is_available(gpu)), team)
    return team


def context_for(spec: Spec, task: Task, problem: Problem, seat: int, device: str) -> Context:
    (seen, taken), normalize = problem.spaces_of(seat), spec.env.normalize
    context = Context(
        stacked_space(seen, spec.frames), taken, generator(spec.seed, Draws.AGENT, seat),
        False if normalize == "auto" else normalize, device, spec.train.backend != "torch",
        has_masks=bool(spec.env.mask_key) and (not problem.lineup or has_mask_part(seen, taken)),
        propensities=spec.buffer.propensities and spec.schedule.kind != "rollouts",
        hold=1 if "train.warmup_hold" in spec.unused else spec.train.warmup_hold,
    )  # fmt: skip
    return task.context(context, problem)


def _make(task: Task, problem: Problem, seat: int, device: str) -> Agent:
    spec = task.spec
    try:
        return spec.agent.part(spec.agent.settings, context_for(spec, task, problem, seat, device))
    except SpaceError as error:
        raise InputError(f"{spec.subject}: {sentence(error)}", error.key or ("agent",)) from None
    except Exception as error:
        cause = f": {spec.agent.kind} could not be made: {describe(error)}."
        raise bad_setting("agent", cause) from error


def load_weights(team: Team, checkpoint: Checkpoint, problem: Problem) -> None:
    weights = checkpoint.weights_for(team.weights() | dict(problem.tables))
    team.load_weights({name: own for name, own in weights.items() if name not in problem.tables})
    team.wrappers, team.samples = checkpoint.manifest["wrappers"], checkpoint.manifest["samples"]


def _scalers(team: Team) -> list[RewardScaler | BatchScaler]:
    held = (part for agent in team.members for part in vars(agent).values())
    return [part for part in held if isinstance(part, RewardScaler | BatchScaler)]


def reward_scales(team: Team) -> list[float]:
    """What critics' values are measured in. It is no weight, and yet `policy.value` needs it."""
    return [float(scaler.factor[0]) for scaler in _scalers(team)]


def acts_by_state(spec: Spec) -> bool:
    """A user's agent may keep what it has learned in any attribute, and not just in weights."""
    return not is_built_in(spec.agent.part)


def trained_team(checkpoint: Checkpoint, task: Task, problem: Problem) -> Team:
    """From the checkpoint and its own problem: the task need not be open."""
    team = make_team(task, problem)
    with blaming("agent", ValueError):
        load_weights(team, checkpoint, problem)
    if acts_by_state(task.spec) and checkpoint.manifest["state"] is not None:
        with checkpoint.interpreting():
            team.restore(checkpoint.training_state()["agent"])
    for scaler, scale in zip(_scalers(team), checkpoint.manifest["reward_scales"], strict=False):
        scaler.factor[0] = scale
    return team


def caveats(schedule: Schedule) -> Iterator[str]:
    """What the user's own parts keep that a checkpoint cannot, or hold that will never learn."""
    agent = schedule.agent
    lost = {"agent": [], "sampler": unsaved(schedule.buffer.sampler), "schedule": []}
    if type(agent).state is Agent.state:
        attributes.pack_all(agent, lost["agent"])
    if type(schedule).state is Schedule.state:
        schedule.state(lost["schedule"])
    for owner, names in lost.items():
        if names:
            yield (
                f"A checkpoint cannot hold the {owner}'s {', '.join(names[:5])}, so a resumed run "
                "may differ. Saving it takes state() and restore() methods."
            )
    if names := untrained_parts(agent):
        yield f"The agent's {', '.join(names)} is in none of its optimisers, so it will not learn."
