"""Policies as ONNX. A model is written only once onnxruntime has repeated the policy with it."""

import contextlib
import io
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlbuf.agents import Agent
from rlbuf.agents.spaces.tree import Space, assemble, pick, space_leaves
from rlbuf.agents.team import Team
from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, leaves, map_leaves
from rlbuf.core.errors import InputError, RunError
from rlbuf.core.extras import require
from rlbuf.envs.collect.episodes import stacked_space

from ..saved import outputs
from ..tasks.carried import Carried
from .folders import staged
from .graph import PolicyGraph

OPSET, CHECKED_ROWS, TOLERANCE = 18, 64, 1e-3
DRAWS = "draws"
TIES = 1
"""How many of the checked rows may differ, since rounding can tip a tie between two choices."""


def check_installed() -> None:
    if torch.__version__ < "2.10":  # torch compares it as a version, not as text
        raise InputError(f"exporting a policy needs torch 2.10 or newer, not {torch.__version__}.")
    for module in ("onnx", "onnxruntime", "onnxscript"):
        require(module, "onnx", "exporting a policy")


def trace(
    module: torch.nn.Module, inputs: Mapping[str, Array], names: Sequence[str], free_axes: int = 1
) -> Any:
    """The model, with this many leading axes of each input left free in size."""
    free = [torch.export.Dim.DYNAMIC] * free_axes
    shapes = tuple(dict(enumerate(free[: own.ndim])) for own in inputs.values())
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                module.eval(), tuple(map(torch.tensor, inputs.values())),
                input_names=list(inputs), output_names=list(names), opset_version=OPSET,
                dynamic_shapes=(shapes,), dynamo=True, verbose=False,
            )  # fmt: skip
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise RunError(f"torch could not export this policy: {cause}") from error
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def run(model: Any, inputs: Mapping[str, Array]) -> list[Array]:
    import onnxruntime

    options, content = onnxruntime.SessionOptions(), model.SerializeToString()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return list(session.run(None, dict(inputs)))
    except Exception as error:
        raise RunError(f"onnxruntime cannot run the exported model: {error}") from error


def check_agreement(differing: Array) -> None:
    if differing.sum() > TIES:
        raise RunError(
            f"onnxruntime disagrees with the policy on {differing.sum()} of {len(differing)} "
            "trial inputs, so nothing was written."
        )


def _trial_observations(agent: Agent) -> Any:
    """Drawn from the space; where statistics are kept, from around the mean that they hold."""
    parts, own = agent.observations.parts, agent.observations.moments
    centres = {p.path: (own.mean[p.columns], own.scale[p.columns]) for p in parts if own}
    return _drawn(agent.observations.space, centres)


def _drawn(space: Space, centres: Mapping[Any, tuple[Array, Array]]) -> Any:
    """`centres` has the means of some parts, by their paths, and what standardises them."""
    rng, drawn = np.random.default_rng(0), []
    for path, leaf in space_leaves(space, "the observation"):
        leaf.seed(0)
        if isinstance(leaf, spaces.Box) and leaf.dtype.kind == "f":
            mean, scale = centres.get(path, (0, 1))
            values = mean + rng.normal(size=(CHECKED_ROWS, int(np.prod(leaf.shape)))) / scale
            values = values.reshape(-1, *leaf.shape).clip(leaf.low, leaf.high)
        else:
            values = np.stack([leaf.sample() for _ in range(CHECKED_ROWS)])
        drawn.append(values.astype(leaf.dtype))
    return assemble(space, iter(drawn))


def _decided(team: Team, carry: Nested, obs: Nested, draws: Array) -> tuple[Nested, Nested]:
    """The policy's next carry, and its actions: by these draws, if it samples."""
    after, actions, _ = team.policy(carry, obs, None, "greedy")
    if team.samples:
        agent, outputs = team.members[0], torch.tensor(team.policies[0].outputs(carry, obs))
        codes = agent.inference.chooser.sample(outputs, torch.tensor(draws))
        actions = agent.actions.decode(codes.detach().numpy())
    return after, actions


class _InBareEnv(torch.nn.Module):
    """One agent's graph in its carried wrappers. One memory has their stacks, then its own."""

    def __init__(self, agent: Agent, carried: Carried, frames: int | None, samples: bool) -> None:
        super().__init__()
        self.policy, self.carried, self.frames = PolicyGraph([agent], samples), carried, frames
        self.seen = agent.observations.space
        self.actions = len(agent.actions.parts)

    def observe(self, obs: Nested, memory: Tensor) -> tuple[Nested, Tensor]:
        if not self.frames:
            return self.carried.observe(obs, memory)
        obs = self.carried.observe(map_leaves(lambda x: x.flatten(0, 1), obs), memory)[0]
        return map_leaves(lambda x: x.reshape(-1, self.frames, *x.shape[1:]), obs), memory

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        draws = given[-1:] if self.policy.samples else ()
        inputs: Any = iter(given[: len(given) - len(draws)])
        obs, size = assemble(self.carried.space, inputs), self.carried.memory_size
        memory = next(inputs, torch.zeros(0, 0))
        obs, stacks = self.observe(obs, memory[:, :size])
        seen = [pick(obs, path) for path, _ in space_leaves(self.seen, "")]
        outputs = self.policy(*seen, *[memory[:, size:]] * (memory.shape[1] > size), *draws)
        kept = [*[stacks] * bool(size), *outputs[self.actions :]]
        actions = map(self.carried.act, outputs[: self.actions])
        return (*actions, torch.cat(kept, 1)) if kept else tuple(actions)

    def trials(
        self, team: Team, carry: Nested, draws: Array
    ) -> tuple[Nested, Nested, Nested, Nested]:
        """Observations and memories, and the policy's actions and next memories for them."""
        carried, centres = self.carried, {}
        if carried.observing and (rule := carried.observing[0])["kind"] == "scale":
            by, plus = (np.tile(np.ravel(rule[n]), self.frames or 1) for n in ("by", "plus"))
            by = np.where(by == 0, 1, by)
            centres = dict.fromkeys([(), (OBSERVATION,)], (-plus / by, by))
        obs = _drawn(stacked_space(carried.space, self.frames), centres)
        earlier = map_leaves(lambda x: torch.tensor(x).roll(1, 0), obs)
        stacks = self.observe(earlier, torch.zeros(CHECKED_ROWS, carried.memory_size))[1]
        stacks[::4] = 0  # as at an episode's start
        seen, later = self.observe(map_leaves(torch.tensor, obs), stacks)
        after, actions = _decided(team, carry, map_leaves(Tensor.numpy, seen), draws)
        if carried.acting:
            actions = carried.act(torch.tensor(actions)).numpy()
        if carried.memory_size:
            carry = np.hstack([stacks.numpy(), *(own for _, own in leaves(carry))])
            after = np.hstack([later.numpy(), *(own for _, own in leaves(after))])
        return obs, carry, actions, after


def _is_policy(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:
        return False
    names = {value.name.partition("/")[0] for value in (*model.graph.input, *model.graph.output)}
    is_ours = names - {MASK, "memory", "next_memory", DRAWS} == {"obs", "action"}
    return is_ours and any(opset.version == OPSET for opset in model.opset_import)


def write_policy(team: Team, carried: Carried, frames: int | None, out: Path) -> dict[str, Any]:
    outputs.claim(out, "a policy that rlbuf exported", _is_policy)
    members = team.members
    if type(members[0]).greedy is Agent.greedy and type(members[0]).act is Agent.act:
        raise InputError(f"{members[0].kind} must define act() or greedy() to be exported.")
    if team.samples and not (len(members) == 1 and team.policies[0].can_sample):
        raise InputError("this policy samples in a way that has no export. Add --greedy.")
    if frames and carried.memory_size:
        raise InputError("a policy with both frame_stack and FrameStackObservation has no export.")
    rng, start = np.random.default_rng(0), team.policy.start(CHECKED_ROWS)
    carry = map_leaves(lambda x: rng.uniform(-1, 1, x.shape).astype(x.dtype), start)
    draws = rng.standard_normal((CHECKED_ROWS, members[0].actions.size), np.float32)
    graph: torch.nn.Module
    if carried.observing or carried.acting:
        graph = _InBareEnv(members[0], carried, frames, team.samples)
        obs, carry, actions, after = graph.trials(team, carry, draws)
    else:
        graph, seats = PolicyGraph(members, team.samples), tuple(map(_trial_observations, members))
        obs = seats if len(seats) > 1 else seats[0]
        after, actions = _decided(team, carry, obs, draws)
    inputs = dict([*leaves(obs, "obs"), *leaves(carry, "memory")])
    expected = dict([*leaves(actions, "action"), *leaves(after, "next_memory")])
    if members[0].observations.has_mask:  # under the names that the env's user knows
        plain = {f"obs/{OBSERVATION}": "obs"} if len(inputs.keys() - {"memory"}) == 2 else {}
        inputs = {(plain | {f"obs/{MASK}": MASK}).get(name, name): x for name, x in inputs.items()}
    inputs |= {DRAWS: draws} if team.samples else {}
    model = trace(graph, {n: x[:5] for n, x in inputs.items()}, list(expected))
    differing = np.zeros(CHECKED_ROWS, bool)
    for ours, theirs in zip(expected.values(), run(model, inputs), strict=True):
        slack = TOLERANCE * max(float(np.abs(ours).max()), 1e-3) * (ours.dtype.kind == "f")
        differing |= ~np.isclose(theirs, ours, 0, slack).reshape(CHECKED_ROWS, -1).all(1)
    check_agreement(differing)
    if carried.others:
        model.metadata_props.add(key="wrappers", value=", ".join(carried.others))
    with staged(out) as partial:
        partial.write_bytes(model.SerializeToString())
    sides = {"inputs": _described(inputs), "outputs": _described(expected)}
    return sides | {"wrappers": carried.others}


def _described(arrays: Mapping[str, Array]) -> dict[str, Any]:
    return {n: {"shape": ["batch", *x.shape[1:]], "dtype": x.dtype.name} for n, x in arrays.items()}
