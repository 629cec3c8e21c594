"""Going on from a policy that `bc` or `iql` learned, with another agent."""

import re
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np

from rlbuf.agents import Agent, Networks, Policy
from rlbuf.agents.learning.cloning import Cloner
from rlbuf.agents.networks.memory import MemorySettings
from rlbuf.agents.networks.wiring import targets_of
from rlbuf.agents.settings import OWN_SHAPING, SHAPING, Settings, memory_of
from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.tree import brief, space_from_json
from rlbuf.buffers import Batch, Buffer
from rlbuf.core.data import Array, Nested, State, map_leaves
from rlbuf.core.data.extras import CLONED, IS_REAL
from rlbuf.core.errors import InputError
from rlbuf.core.notes import note
from rlbuf.core.registry import is_built_in
from rlbuf.readers.settings import StepsFile
from rlbuf.readers.steps.dataset import conformed, in_episodes, opened

from ..saved.checkpoints import Checkpoint
from ..seeding import Draws, generator
from ..spec.model import Choice, Spec, choose
from ..spec.parts import parts
from .sources import Source, acquaint, can_clone, fading_steps

FITTING_STEPS, FITTING_LR, FITTING_ROWS = 1000, 3e-3, 128
_SHAPING_ON_A_LOG = ("state_encoder", "learns_vectors")
_SLACK = 0.05  # of a range, between the bounds that a file showed and the env's


def is_from_clone(spec: Spec, checkpoint: Checkpoint) -> bool:
    theirs = parts("agent", False).get(checkpoint.source().get("agent", "kind"))
    is_clone = theirs and theirs.abilities.offline and is_built_in(theirs)
    return bool(is_clone) and not spec.agent.part.abilities.offline


def _actions(checkpoint: Checkpoint) -> Actions:
    return Actions(space_from_json(checkpoint.manifest["action_space"]))


def suit_to_start(spec: Spec) -> Spec:
    """What the weights of `train.init_from` depend on is taken over, unless the spec says."""
    if not (start := spec.train.init_from):
        return spec
    try:
        checkpoint = Checkpoint.best_of(Path(start))
    except InputError:  # which is reported when the weights are read
        return spec
    trained = checkpoint.source().values
    if spec.env.normalize == "auto":  # a log has none
        spec = spec.changed({"env.normalize": trained["env"].get("normalize", "auto")})
    names = {*SHAPING, *_SHAPING_ON_A_LOG, "standardize", "band_penalty"} & trained["agent"].keys()
    if trained["agent"]["kind"] == spec.agent.kind:  # its values have their units and their head
        names |= {*OWN_SHAPING} & trained["agent"].keys()
    defaults = {name: trained["agent"][name] for name in names}
    if isinstance(memory := defaults.get("memory"), dict):
        defaults["memory"] = MemorySettings(**memory) if spec.agent.part.abilities.memory else None
    if is_from_clone(spec, checkpoint) and spec.collects:
        defaults |= spec.agent.settings.after_clone(_actions(checkpoint))
        if can_clone(spec) and spec.train.init_cloning_steps is None:
            spec = spec.changed({"train.init_cloning_steps": fading_steps(spec)})
    return replace(spec, agent=spec.agent.with_defaults(**defaults))


@np.errstate(invalid="ignore")  # between infinite bounds
def _check_actions(theirs: Actions, ours: Actions) -> None:
    is_alike = (theirs.choices, theirs.size) == (ours.choices, ours.size)
    if not is_alike or (abs(theirs.table - ours.table)[:2] > _SLACK * ours.table[1]).any():
        raise ValueError(
            f"its actions are {brief(theirs.space)}, and the env's are {brief(ours.space)}. Train "
            "it again with env.id set, so that it has the env's"
        )


def take_policy(spec: Spec, agent: Agent, buffer: Buffer, checkpoint: Checkpoint) -> None:
    """By its weights where they fit, and otherwise by its actions. Critics start afresh."""
    ours = Actions(agent.actions.space, agent.abilities.integers_as_choices)
    _check_actions(_actions(checkpoint), ours)
    theirs: Choice[Agent, Settings] = choose("agent", checkpoint.source().get("agent"), ("agent",))
    is_alike = all(getattr(theirs.settings, n) == getattr(agent.settings, n) for n in SHAPING)
    levels = checkpoint.manifest.get("data", {}).get("levels", {})
    try:
        if not is_alike or Actions(ours.space, True, levels).listed != agent.actions.listed:
            raise ValueError(f"its networks differ from {agent.kind}'s. Leave their shape out")
        agent.load_weights(_with_actor(agent, checkpoint.weights()))
    except ValueError:
        if agent.context.networks is not Networks:  # a log's actor can only be copied
            raise
        normalize = checkpoint.source().get("env", "normalize") or False
        context = replace(agent.context, rng=np.random.default_rng(0), normalize=normalize)
        clone = theirs.part(theirs.settings, replace(context, levels=levels))
        clone.load_weights(checkpoint.weights())
        _fit(agent, clone, _rows_of_clone(spec, checkpoint, buffer))
    for target in targets_of(agent):
        target.follow(1.0)


def _with_actor(agent: Agent, saved: dict[str, Array]) -> dict[str, Array]:
    """The agent's weights, with a clone's actor, memory and statistics of the observations."""
    layers = [int(n[1]) for name in saved if (n := re.fullmatch(r"actor\.mlp\.(\d+)\.bias", name))]
    last = [f"actor.mlp.{max(layers)}.{part}" for part in ("weight", "bias")]
    if not (fitted := agent.as_own_layer(saved[last[0]], saved[last[1]])):
        raise ValueError(f"{agent.kind} has no such actor")
    own, *layer = fitted
    weights = {name: w for name, w in agent.weights().items() if not name.startswith("normalizer.")}
    for name, array in (saved | dict(zip(last, layer, strict=True))).items():
        holder, _, rest = name.partition(".")
        if holder in ("actor", "normalizer", "_memory"):
            weights[f"{own}.{rest}" if holder == "actor" else name] = array
    return weights


def _rows_of_clone(spec: Spec, checkpoint: Checkpoint, like: Buffer) -> Buffer:
    given = checkpoint.source().get("data")
    file = StepsFile.model_validate({n: given[n] for n in StepsFile.model_fields if n in given})
    if not Path(file.path).exists():
        raise ValueError(
            f"{spec.agent.kind} cannot take its weights, and so must learn its actions on the file "
            f"that it learned from, but {file.path} is gone"
        )
    assert like.schema is not None
    with opened(file, "train.init_from") as data:
        steps = conformed(data.steps(), like.schema.obs, like.schema.action, spec.subject)
    rows = Buffer(len(steps), seed=generator(spec.seed, Draws.DEMONSTRATIONS), view=like.view)
    rows.extend(replace(in_episodes(steps)[0], extras={}))
    return rows


def _fit(agent: Agent, clone: Agent, rows: Buffer) -> None:
    if not agent.abilities.clones_by_act:
        raise ValueError(f"to start from a clone, {agent.kind} must define act(), and no choose()")
    note(f"{agent.kind} cannot take the clone's weights, and so first learns to act as it does.")
    acquaint(agent, rows)
    agent.before_fitting()
    cloner, policy, memory = Cloner(agent), Policy(clone), memory_of(agent.settings)
    size = max(FITTING_ROWS // (memory.length if memory else 1), 8)
    for step in range(FITTING_STEPS):
        cloner.clone(taught(rows.sample(size), policy, 1), FITTING_LR * (1 - step / FITTING_STEPS))


def taught(batch: Batch, policy: Policy, weight: float) -> Batch:
    """With the policy's actions to copy, in the rows that have none yet."""
    if IS_REAL in batch.extras:  # sequences, whose padding may lie outside the space
        real, carry, each = batch.extras[IS_REAL], policy.start(len(batch)), []
        for step in range(real.shape[1]):
            at = np.arange(len(real)), step * real[:, step]
            carry, action, _ = policy(carry, map_leaves(itemgetter(at), batch.obs), None, "greedy")
            each.append(action)
        actions = map_leaves(lambda *steps: np.stack(steps, 1), *each)
    else:
        actions = policy(policy.start(len(batch)), batch.obs, None, "greedy")[1]
    shown, weights = batch.extras.get(CLONED) or (actions, np.zeros(batch.reward.shape, np.float32))

    def merged(own: Array, other: Array) -> Nested:
        return np.where((weights > 0).T, own.T, other.T).T

    every = np.where(weights > 0, weights, np.float32(weight))
    batch.extras[CLONED] = map_leaves(merged, shown, actions), every
    return batch


class Teacher(Source):
    """The policy that a run began with. Batches carry its actions, for a fading cloning term."""

    name = "teacher"
    clones = has_policy = True

    def __init__(self, spec: Spec, agent: Agent) -> None:
        context = replace(agent.context, rng=np.random.default_rng(0))
        self._train, self._agent = spec.train, type(agent)(agent.settings, context)
        self._agent.load_weights(agent.weights())
        self._policy = Policy(self._agent)

    def sample(self, size: int, beta: float | None) -> Batch:
        batch = super().sample(size, beta)
        weight = self.faded(self._train.init_cloning, self._train.init_cloning_steps)
        return taught(batch, self._policy, weight) if weight else batch

    def state(self) -> State:
        return {"weights": self._agent.weights(), "step": self.step}

    def restore(self, state: State) -> None:
        self._agent.load_weights(state["weights"])
        self.step = state["step"]
