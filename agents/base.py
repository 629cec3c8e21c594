"""What every agent has: settings, a way to choose, a way to learn, and state that can be saved."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlbuf.core.data import Array, Batch, Nested, State, Steps
from rlbuf.core.data.extras import ALLOWED, CLONED, IS_REAL, LEARNS, NEXT_ALLOWED, WINDOWS
from rlbuf.core.errors import SpaceError
from rlbuf.core.registry import is_built_in

from . import attributes
from . import settings as common
from .abilities import Abilities
from .compile import Tapes, Wiring, defer
from .devices import as_tensors, seeded_torch
from .network_factory import Networks
from .networks.encoders import MARK
from .networks.mlp import MLP
from .networks.network import foreign_layers, recorded_layers
from .networks.optim import Adam, Target
from .networks.sequences import as_steps, by_step, remembered
from .networks.wiring import join_memory, reconnect, takes_over
from .policy.actor import Actor, evaluating
from .policy.choices import Choice, choice_of
from .policy.held import Held
from .policy.next_masks import NextMasks
from .spaces.actions import Actions, Levels
from .spaces.batch_scaler import BatchScaler
from .spaces.moments import Moments
from .spaces.observations import Observations
from .spaces.tree import Space


@dataclass(frozen=True)
class Context:
    """What an agent is told about its task and where it runs."""

    observation_space: Space
    action_space: Space
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    normalize: bool | Sequence[str] = False
    device: str = "cpu"
    fast: bool = True
    lookups: Mapping[str, Array] = field(default_factory=dict)
    """For the parts of the observation that hold ids, by path: a vector for each id."""
    observations: type[Observations] = Observations
    networks: Callable[..., Networks] = Networks
    has_masks: bool = False
    """Whether the observation's `action_mask` says which actions are allowed."""
    propensities: bool = False
    """Whether its policy gives the chance of each action that it draws, as an extra."""
    levels: Levels = field(default_factory=dict)
    """Those that its data support, to which its policy is held."""
    hold: int = 1
    """The most steps for which a random action is kept."""


@dataclass(slots=True)
class Report:
    """What an update returns: its losses by name, and each row's error for the sampler."""

    losses: dict[str, Tensor]
    errors: Tensor | None = None
    stop: bool | Tensor = False
    """On-policy only: learn no more from this rollout."""


def observations_for(context: Context, settings: common.Settings) -> Observations:
    seen = context.observations(
        context.observation_space, context.normalize, settings.effective_encoder(), context.lookups,
        settings.channels, context.has_masks,
    )  # fmt: skip
    if seen.moments:
        seen.moments.clip = float(settings.clip_obs)
    return seen


class Agent:
    """A subclass defines `build`, `act` and `learn`.

    Modules and parameters that `build` sets on the agent, in lists and dicts too, are its weights.
    Its other attributes are saved for resuming.
    """

    role: ClassVar[str] = "agent"
    kind: ClassVar[str] = ""
    Settings: ClassVar[type[common.Settings]] = common.Settings
    abilities: ClassVar[Abilities] = Abilities()
    learns_by: ClassVar[str] = abilities.schedule
    takes_sequences: ClassVar[bool] = abilities.sequences
    batch_scaler: BatchScaler | None = None
    """Replay passes each batch's rewards through it, so values and errors are in its units."""
    held_actions: Held | None = None

    def __init_subclass__(cls) -> None:
        """Some abilities have a shorthand, which wins where a class gives it."""
        own = vars(cls)
        said: dict[str, Any] = {}
        for name, short in (("schedule", "learns_by"), ("sequences", "takes_sequences")):
            said |= {name: own[short]} if short in own else {}
        if cls.choose is not Agent.choose:
            said["masks"] = "mask" in inspect.signature(cls.choose).parameters
            said["propensities"] = False
        elif "act" in own and not is_built_in(cls):
            said["stochastic"] = None
        if "Settings" in own and getattr(cls.Settings, "uses_cloning", None) is not None:
            said["cloning"] = cls.Settings.uses_cloning
        cls.abilities = replace(cls.abilities, **said)
        cls.learns_by, cls.takes_sequences = cls.abilities.schedule, cls.abilities.sequences

    def __init__(self, settings: common.Settings | Mapping[str, object], context: Context) -> None:
        self.settings = self.Settings.model_validate(settings)
        self.context, self.rng, self.device = context, context.rng, torch.device(context.device)
        self.observations = observations_for(context, self.settings)
        chooses = self.abilities.integers_as_choices
        obeys_masks = context.has_masks or is_built_in(type(self))
        self.actions = Actions(context.action_space, chooses, context.levels, obeys_masks)
        self.progress = 0.0
        """The share of the run that is done, for schedules."""
        self.network_factory = factory = context.networks(
            self.settings, self.observations, self.actions, self.rng, self.device, context.fast
        )
        if self.settings.scales_batches():
            self.batch_scaler = BatchScaler()
        if context.hold > 1 and not (context.has_masks or context.propensities or context.levels):
            self.held_actions = Held(context.hold)
        self._tapes = Tapes("it is being built")
        self._optimizers: list[Adam] = []
        is_fast = context.fast and self.device.type == "cpu" and type(factory) is Networks
        with seeded_torch(int(self.rng.integers(2**63))):
            _check_spaces(self)
            self.inference = Actor(factory.memory(), is_fast, _users_objects)
            self._memory = self.inference.memory
            self._target_memory: Target | None = None
            self.build()
        if self._memory is not None:
            self._target_memory = join_memory(self, self._memory, self._optimizers)
        reconnect(self, self._optimizers, {})
        self._tapes = Tapes(_obstacle(self), _wiring, _users_objects)
        self.inference.next_masks = _try_choices(self)

    def __setattr__(self, name: str, value: object) -> None:
        """A network that takes another's place takes over its optimiser and its target too."""
        if not (callable(value) or type(value) is Adam) or "_tapes" not in vars(self):
            return super().__setattr__(name, value)
        old, others = vars(self).get(name), [part for n, part in vars(self).items() if n != name]
        super().__setattr__(name, value)
        self.inference.forget()
        self._tapes.forget()
        if not (isinstance(old, nn.Module) and isinstance(value, nn.Module)):
            return
        if self.inference.next_masks:
            self.inference.next_masks.hand_over(old, value)
        if takes_over(value, old, others, self._optimizers):
            reconnect(self, self._optimizers, {id(old): value.to(self.device)})

    # What a subclass defines

    def build(self) -> None:
        """Check the spaces, and make the networks and optimisers."""
        raise NotImplementedError(f"{type(self).__name__} must define build()")

    def act(self, obs: Nested) -> Choice | Tensor:
        """For a batch of encoded observations: action codes (see `Actions`), or a choice of them.

        It draws nothing, and its rows do not affect each other. Every way of acting follows it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define act() or choose()")

    def learn(self, batch: Batch) -> Report:
        """One update."""
        raise NotImplementedError(f"{type(self).__name__} must define learn()")

    def choose(self, obs: Nested, explore: bool, mask: Array | None = None) -> Array:
        """Codes from arrays. A subclass may define it in place of `act`, with no `mask` too."""
        outputs = self.inference.run(self, obs, mask, not explore)
        return self.inference.chooser.draw(outputs, self.rng) if explore else outputs

    def greedy(self, obs: Nested, mask: Tensor | None = None) -> Tensor:
        """`choose` without exploring, in torch. Exports take it."""
        return choice_of(self.act(obs), mask).mode()

    def observe(self, steps: Steps) -> None:
        """Hear what the actions just chosen led to."""

    def acquaint(self, rows: Batch) -> None:
        """Count rows that it did not collect into the statistics that it keeps."""
        self.observations.absorb(rows.obs)

    def prepare(self, rollout: Steps) -> dict[str, Array]:
        """On-policy only: columns, such as advantages, to add to the rollout's rows."""
        raise NotImplementedError(f"{type(self).__name__} must define prepare()")

    def as_own_layer(self, weight: Array, bias: Array) -> tuple[str, Array, Array] | None:
        """Which of its networks can take a clone's actor, and a last layer that acts as this."""

    def before_fitting(self) -> None:
        """Its `act` is about to be fitted to a clone's. After that, its targets catch up."""

    # What a subclass builds with

    def network(
        self, outputs: int, extra_inputs: int = 0, hidden: Sequence[int] | None = None
    ) -> nn.Module:
        """A network from the observation, and any further inputs, as the settings describe it."""
        hidden = self.settings.hidden if hidden is None else hidden
        return self.network_factory.make(outputs, extra_inputs, hidden).to(self.device)

    def optimizer(
        self, *parts: nn.Module | Tensor | None, lr: float | None = None, eps: float = 1e-8
    ) -> Adam:
        """Adam over these parts. Its rate follows `lr_final`, in proportion if `lr` is given."""
        settings, own = self.settings, [part for part in parts if part is not None]
        lr = settings.lr if lr is None else lr
        adam = Adam(own, lr, settings.max_grad_norm, eps, self.context.fast, settings.weight_decay)
        self._optimizers.append(adam)
        return adam

    def act_on(self, batch: Batch) -> Choice:
        """`act` on a batch of tensors, under its masks."""
        return choice_of(self.act(batch.obs), batch.extras.get(ALLOWED))

    def act_after(self, batch: Batch) -> Choice:
        """The same, on its next observations."""
        return choice_of(self.act(batch.next_obs), batch.extras.get(NEXT_ALLOWED))

    def tensors(self, batch: Batch) -> Batch:
        """The batch on the agent's device, with its observations and actions encoded.

        With masks, its extras have `action_mask` and `next_action_mask`. With a memory, its rows
        are the steps of windows, and its observations the memory's features.
        """
        if not isinstance(batch.weight, Tensor):
            batch = self._encoded(batch).to_torch(self.device)
        if self._memory is not None and WINDOWS in batch.extras:
            batch = remembered(batch, self._memory, self._target_memory)
        masks = self.inference.next_masks
        return masks.marked(batch) if masks and NEXT_ALLOWED in batch.extras else batch

    def _encoded(self, batch: Batch) -> Batch:
        if self._memory is None or LEARNS not in batch.extras:
            return self._encoded_steps(batch)
        return as_steps(batch, self._memory, self.observations.encode, self._encoded_steps)

    def _encoded_steps(self, batch: Batch) -> Batch:
        obs: Callable[[Nested], Nested] = self.observations.encode
        action: Callable[[Nested], Nested] = self.actions.encode
        if self.abilities.sequences:
            obs, action = (by_step(encode, batch.extras[IS_REAL]) for encode in (obs, action))
        extras = self._extras(batch)
        if CLONED in extras:
            extras = extras | {CLONED: (action(extras[CLONED][0]), extras[CLONED][1])}
        return Batch(
            obs(batch.obs), action(batch.action), batch.reward, batch.discount, obs(batch.next_obs),
            batch.terminated, batch.truncated, batch.weight, batch.ids, extras,
        )  # fmt: skip

    def _extras(self, batch: Batch) -> dict[str, Nested]:
        if not self.observations.has_mask:
            return batch.extras
        now = self.actions.usable(self.observations.mask(batch.obs))
        then = self.actions.usable(self.observations.mask(batch.next_obs), now > 0)
        return batch.extras | {ALLOWED: now, NEXT_ALLOWED: then}

    def normal(self, *shape: int) -> Tensor:
        """Standard normal noise from the agent's own generator."""
        noise = defer(lambda out: self.rng.standard_normal(None, np.float32, out), shape)
        return noise.to(self.device, non_blocking=self.device.type == "cuda")

    # What the training loop calls

    @property
    def tapes(self) -> Tapes:
        """Its compiled updates, to print."""
        return self._tapes

    @property
    def replay_factor(self) -> float:
        """By which replay has multiplied the rewards that it gives."""
        return float(self.batch_scaler.factor[0]) if self.batch_scaler else 1.0

    @property
    def is_steady(self) -> bool:
        """A user's subclass may do anything, and so is not."""
        return self.abilities.steady and is_built_in(type(self))

    @property
    def period(self) -> int:
        """If it is steady: after so many updates, `learn` replays the same tapes again."""
        return 1

    def replays_ahead(self) -> float:
        """For so many updates, `learn` will do nothing else."""
        return math.inf

    def dials(self) -> dict[str, Callable[[], float]]:
        """What gives each of the numbers that its update takes beside the batch."""
        return {}

    def advance(self, progress: float) -> None:
        self.progress = progress
        settings = self.settings
        if settings.lr_final is not None and settings.lr:
            if settings.lr_schedule == "cosine":
                progress = (1 - math.cos(math.pi * progress)) / 2
            share = common.between(1.0, settings.lr_final / settings.lr, progress)
            for adam in self._optimizers:
                adam.lr = adam.first_lr * share

    def _statistics(self) -> dict[str, Moments]:
        """Those that count as weights, by their prefixes."""
        moments = self.observations.moments
        return {} if moments is None else {"normalizer": moments}

    def weights(self) -> dict[str, Array]:
        """A copy of all that the policy needs: networks and statistics."""
        arrays = {name: tensor.cpu().numpy() for name, tensor in attributes.tensors_of(self)}
        for prefix, moments in self._statistics().items():
            arrays |= {f"{prefix}.{name}": array for name, array in moments.state().items()}
        return {name: np.array(array, order="C") for name, array in arrays.items()}

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        """Raises `ValueError`, and changes nothing, unless every name and shape matches."""
        own = self.weights()
        weights, remade = attributes.placed(self, own, weights)
        for name in sorted({*own, *weights} - {*remade}):
            ours, theirs = (x[name].shape if name in x else "absent" for x in (own, weights))
            if ours != theirs:
                problem = f"{name} is {theirs} in the saved weights, but {ours} in this agent"
                raise ValueError(problem)
        for name in remade:
            setattr(self, name, torch.tensor(weights[name], device=self.device))
            self._tapes.forget()
        for name, tensor in attributes.tensors_of(self):
            tensor.copy_(torch.tensor(weights[name]))
        for prefix, moments in self._statistics().items():
            moments.restore({name: weights[f"{prefix}.{name}"] for name in moments.state()})

    def state(self) -> State:
        """All that training needs besides the weights."""
        state = attributes.pack_all(self, []) | {"rng": self.rng.bit_generator.state}
        return state | ({"_tapes": self._tapes.obstacle} if self._tapes.gave_up else {})

    def restore(self, state: State) -> None:
        for name, saved in state.items():
            if name == "rng":
                self.rng.bit_generator.state = saved
            elif name == "_tapes":
                self._tapes.give_up(saved)
            else:
                current = getattr(self, name, None)
                setattr(self, name, attributes.unpack(saved, current, self.device))
        self._tapes.forget()
        self.inference.forget()
        self.advance(self.progress)


OWN_NETWORKS = "this task has networks of its own"


def why_torch(*agents: Agent, has_learned: bool = False) -> str | None:
    """Why their updates are not compiled. Some causes only show once there has been an update."""
    if has_learned and not any(agent._tapes.calls or agent._tapes.is_off for agent in agents):
        return "learn has called no @compiled method"
    return next(filter(None, (agent._tapes.obstacle for agent in agents)), None)


def _check_spaces(agent: Agent) -> None:
    name = agent.kind or type(agent).__name__
    observations, actions = agent.observations, agent.actions
    if agent.abilities.actions == "discrete":
        actions.require_discrete(name)
    has_own_head = type(agent.network_factory).head is not Networks.head
    if agent.abilities.actions == "continuous" and not has_own_head:
        actions.require_continuous(name)
    if not observations.has_mask:
        return
    if not agent.abilities.masks:
        cure = "Use ppo, dqn or bc; or give your agent an act() in place of its choose()"
        cure += "; or, to let it take forbidden actions, set env.action_mask: false"
        raise SpaceError(f"{name} cannot obey action masks. {cure}", ("env", "action_mask"))
    if (size := observations.mask_shape[-1]) != sum(actions.choices) or actions.continuous:
        problem = f"a mask of {size} flags does not fit {actions.space}"
        cure = "Use an agent that chooses, such as iql, or set env.action_mask: false"
        raise SpaceError(f"{problem}. {cure}", ("env", "action_mask"))


def _try_choices(agent: Agent) -> NextMasks | None:
    """Calls a user's `act` once, where it must give several choices or obey masks."""
    actions, seen, has_mask = agent.actions, agent.observations, agent.observations.has_mask
    is_ours = is_built_in(agent.act) and is_built_in(agent.learn)
    if is_ours or not agent.abilities.propensities or not (has_mask or len(actions.choices) > 1):
        return None
    with evaluating(agent), seeded_torch(0), torch.no_grad():
        features = as_tensors(seen.encode(seen.example()), agent.device)
        if (memory := agent.inference.memory) is not None:
            features, _ = memory.step(features, as_tensors(memory.start(1), agent.device))
        choice = choice_of(agent.act(features), None)
        if (count := choice.mode().shape[-1]) != actions.size:
            raise SpaceError(
                f"act() makes {count} of the {actions.size} choices in {actions.space}. "
                "Pass choices=self.actions.choices to softmax() or epsilon_greedy()"
            )
        is_unknown = has_mask and not is_built_in(agent.learn)
        return NextMasks(agent, features, choice) if is_unknown else None


def _obstacle(agent: Agent) -> str | None:
    if not agent.context.fast:
        return "train.backend is torch"
    if agent.device.type != "cpu":
        return f"it runs on {agent.device}"
    if type(agent.network_factory) is not Networks:
        return OWN_NETWORKS
    if any(isinstance(part, Optimizer) for part in vars(agent).values()):
        return "it has one of torch's optimisers, and not self.optimizer"
    if not any(hasattr(x, MARK) for kind in type(agent).__mro__ for x in vars(kind).values()):
        return f"{type(agent).__name__} is an agent of your own, without @compiled"
    return None


def _layers(agent: Agent) -> list[nn.Module]:
    networks = attributes.modules_of(agent)
    return list({x: x for network in networks for x in recorded_layers(network)})


def _wiring(agent: Agent) -> Wiring:
    holders = attributes.weight_holders(agent).values()
    return Wiring(_layers(agent), [part for part in holders if isinstance(part, Tensor)])


def _users_objects(agent: Agent) -> list[object]:
    """Those that a tape reads, and users' code may change. None, where all the code is ours."""
    if is_built_in(type(agent)) and not any(map(foreign_layers, attributes.modules_of(agent))):
        return []
    layers = [layer for layer in _layers(agent) if type(layer) is not MLP]
    return [agent, *agent._optimizers, *layers]


def untrained_parts(agent: Agent) -> list[str]:
    """Its networks that could learn, and have no weight in any optimiser that it holds."""
    trained = {weights for adam in agent._optimizers for weights in adam.parameters}
    if not agent._optimizers or any(isinstance(x, Optimizer) for x in vars(agent).values()):
        return []
    return [
        name
        for name, part in attributes.weight_holders(agent).items()
        if (own := {w for w in attributes.parameters_of([part]) if w.requires_grad})
        and not own & trained
    ]
