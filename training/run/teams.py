"""Making a run's agents: new ones, or those of a checkpoint."""

import contextlib

import torch

from rlbuf.agents import Agent, Context, Networks
from rlbuf.agents.base import observations_for
from rlbuf.agents.devices import is_available
from rlbuf.agents.learning.advantages import RewardScaler
from rlbuf.agents.spaces.scales import to_normalize
from rlbuf.agents.spaces.tree import Space
from rlbuf.agents.team import Team
from rlbuf.core.data import Nested
from rlbuf.core.errors import InputError, SpaceError, bad_setting, blaming, describe, sentence
from rlbuf.core.registry import is_built_in
from rlbuf.envs.collect.episodes import FrameStacker, stacked_space

from ..saved.checkpoints import Checkpoint
from ..seeding import Draws, generator
from ..tasks.base import Problem, Task
from ..tasks.env import check_fits

WIDE_LAYER = 256


def make_team(task: Task, problem: Problem) -> Team:
    spec, spaces = task.spec, [(problem.observation_space, problem.action_space)]
    device, hidden = spec.train.device, spec.agent.settings.hidden
    if device != "auto" and not is_available(device):
        where = f"torch {torch.__version__} cannot find here"
        raise bad_setting("train.device", f" is {device}, which {where}. Use cpu or auto.")
    check_fits("agent.hidden", 32 * sum(a * b for a, b in zip([1, *hidden], hidden, strict=False)))
    if problem.seats > 1:
        spaces = list(zip(*spaces[0], strict=True))  # type: ignore[call-overload]

    def on(device: str) -> Team:
        if device.startswith("cuda"):  # until then its generators cannot be saved and put back
            torch.cuda.init()
        return Team([_make(task, problem, *own, seat, device) for seat, own in enumerate(spaces)])

    if spec.env.normalize == "auto":
        spec.env.normalize = _to_normalize(task, problem, *spaces[0])
    team = on("cpu" if device == "auto" else device)
    is_large = team.members[0].observations.images or max(hidden, default=0) > WIDE_LAYER
    if device == "auto" and spec.train.backend != "compiled" and is_large:
        return next((on(gpu) for gpu in ("cuda", "mps") if is_available(gpu)), team)
    return team


def _to_normalize(task: Task, problem: Problem, seen: Space, taken: Space) -> bool | list[str]:
    """An agent written from scratch may count on the raw values. A worker scales its own."""
    spec, agent = task.spec, task.spec.agent
    context = _context(task, problem, seen, taken, 0, "cpu")
    is_ours = any(map(is_built_in, agent.part.__mro__[: agent.part.__mro__.index(Agent)]))
    if not is_ours or context.networks is not Networks or agent.get("standardize") is not None:
        return False

    def sample() -> Nested | None:
        obs = task.some_observations() if problem.seats == 1 else None
        return obs if obs is None else FrameStacker(obs, spec.frames).shown

    with contextlib.suppress(SpaceError):  # which is reported when the agent is made
        return to_normalize(observations_for(context, agent.settings), sample)
    return False


def _context(
    task: Task, problem: Problem, seen: Space, taken: Space, seat: int, device: str
) -> Context:
    spec, normalize = task.spec, task.spec.env.normalize
    context = Context(
        stacked_space(seen, spec.frames), taken, generator(spec.seed, Draws.AGENT, seat),
        False if normalize == "auto" else normalize, device, spec.train.backend != "torch",
        has_masks=bool(spec.env.mask_key),
        propensities=spec.buffer.propensities and spec.schedule.kind != "rollouts",
    )  # fmt: skip
    return task.context(context, problem)


def _make(task: Task, problem: Problem, seen: Space, taken: Space, seat: int, device: str) -> Agent:
    spec = task.spec
    try:
        context = _context(task, problem, seen, taken, seat, device)
        return spec.agent.part(spec.agent.settings, context)
    except SpaceError as error:
        raise InputError(f"{spec.subject}: {sentence(error)}", error.key or ("agent",)) from None
    except Exception as error:
        raise bad_setting(
            "agent", f": {spec.agent.kind} could not be made: {describe(error)}."
        ) from error


def load_weights(team: Team, checkpoint: Checkpoint, problem: Problem) -> None:
    weights = checkpoint.weights_for(team.weights() | dict(problem.tables))
    team.load_weights({name: own for name, own in weights.items() if name not in problem.tables})
    team.wrappers = checkpoint.manifest["wrappers"]


def _scalers(team: Team) -> list[RewardScaler]:
    return [
        p for agent in team.members for p in vars(agent).values() if isinstance(p, RewardScaler)
    ]


def reward_scales(team: Team) -> list[float]:
    """What critics' values are measured in. It is no weight, and yet `policy.value` needs it."""
    return [float(scaler.moments.scale[0]) for scaler in _scalers(team)]


def trained_team(checkpoint: Checkpoint, task: Task) -> tuple[Team, Problem]:
    """From the checkpoint alone: the task is not opened."""
    problem = Problem.saved_in(checkpoint, task.table_prefix)
    team = make_team(task, problem)
    with blaming("agent", ValueError):
        load_weights(team, checkpoint, problem)
    if not is_built_in(task.spec.agent.part) and checkpoint.manifest["state"] is not None:
        with checkpoint.interpreting():  # it may keep what it has learned in any attribute
            team.restore(checkpoint.training_state()["agent"])
    for scaler, scale in zip(_scalers(team), checkpoint.manifest["reward_scales"], strict=False):
        scaler.moments.scale[0] = scale
    return team, problem
